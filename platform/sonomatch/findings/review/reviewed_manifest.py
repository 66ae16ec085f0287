"""reviewed.csv: the manifest with the readers' outlines and categories."""

from sonomatch.findings.review.decisions import Decisions, OutlineDecision
from sonomatch.findings.review.worklist import Worklist

REVIEWED = "reviewed.csv"
NO_OUTLINE = dict.fromkeys(("mask", "mask_orientation"), "")


def write_reviewed(worklist: Worklist, decisions: Decisions) -> None:
    """Every row of the manifest, reviewed or not, but for the outlines that were rejected."""
    readers = [name for name, reader in decisions.readers.items() if reader.ratings]
    rows = {id(cells): cells for cells in worklist.rows}
    for mass in worklist.masses:
        ratings = {}
        for reader in readers:
            rating = decisions.rating(reader, mass)
            ratings[f"birads_{reader}"] = rating.unaided
            ratings[f"birads_{reader}_aided"] = rating.aided.get(mass.advice, "")
        for view in mass.views:
            outline = decisions.outlines.get(view.key)
            rows[id(view.cells)] = view.cells | ratings | (_cells(outline) if outline else {})
    for view in decisions.left_out(worklist.masses):
        del rows[id(view.cells)]
    columns = dict.fromkeys([*worklist.columns, "review", *(k for r in rows.values() for k in r)])
    del columns["record"]
    worklist.folder.write_csv(REVIEWED, list(columns), rows.values())


def _cells(outline: OutlineDecision) -> dict[str, str]:
    cells: dict[str, str] = {"review": outline.verdict}
    if outline.mask:
        cells |= {"mask": outline.mask, "mask_orientation": "shown", "outline_source": "drawn"}
    elif outline.box:
        cells |= NO_OUTLINE | {"box": outline.box, "outline_source": "box"}
    elif outline.verdict == "rejected":
        cells |= NO_OUTLINE | {"outline_source": "none"}
    return cells
