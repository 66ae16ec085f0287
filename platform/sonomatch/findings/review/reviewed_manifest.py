"""reviewed.csv: the manifest with the readers' outlines and categories."""

from collections import defaultdict

from sonomatch.findings.review.decisions import Decisions, OutlineDecision
from sonomatch.findings.review.worklist import ListedMass, Worklist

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
    for cells in _left_out(worklist.masses, decisions):
        del rows[id(cells)]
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


def _left_out(masses: list[ListedMass], decisions: Decisions) -> list[dict[str, str]]:
    """A case with no outline left keeps its first mass's rows, or a study could lose a cancer."""
    cases = defaultdict(list)
    for mass in masses:
        cases[mass.case].append(mass)
    left_out = []
    for own in cases.values():
        emptied = all(set(decisions.verdicts(mass)) == {"rejected"} for mass in own)
        for mass in sorted(own, key=lambda mass: mass.number)[emptied:]:
            views = zip(mass.views, decisions.verdicts(mass), strict=True)
            left_out += [view.cells for view, verdict in views if verdict == "rejected"]
    return left_out
