"""The exported report: one HTML file, with each figure and table as files beside it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from sonomatch.errors import InputError
from sonomatch.progress import say, track
from sonomatch.report.assets import FORMATS, write_assets
from sonomatch.report.blocks import (
    TEMPLATES,
    Block,
    Chart,
    Marks,
    Text,
    file_stem,
    leaves,
    side_by_side,
    stylesheet,
    to_html,
)
from sonomatch.report.crops import pictured_flips
from sonomatch.report.library import (
    DAMAGE,
    Library,
    describe_damage,
    refuse_table,
    stamps,
    stats_options,
)
from sonomatch.report.sections import compare, decide, describe, methods
from sonomatch.report.sections.cases import Cases
from sonomatch.report.sections.robustness import Robustness, is_swept, swept_models
from sonomatch.report.sections.search import search
from sonomatch.report.selection import Selection, whole_cohort
from sonomatch.runs.atomic import write_bytes
from sonomatch.stats.reading import Reading, is_reader

EXAMPLES = 4
LEAST_SUBGROUP = 5  # Patients. A smaller level's name, such as an accession number, may be an id.
COLUMN_MM = (60, 190)
Part = Callable[[], Sequence[Block]]


class Chapter(NamedTuple):
    title: str
    marks: Sequence[str]
    parts: Sequence[Part]


def assets_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}_files")


def write_report(
    runs: Sequence[Path | str],
    out: Path | str,
    *,
    paper_style: bool = False,
    column_mm: float = 85,
    names: Mapping[str, str] | None = None,
) -> Path:
    """Write the report on `runs`, and return its path.

    Figures and tables go into a folder beside it. Neither holds a patient's or a mass's id.
    A run that is unfinished or damaged is left out, and the report says so.

    Args:
        runs: run folders, or folders of them, with any that `compare` has saved.
        out: the HTML file to write.
        paper_style: add the papers' tables, which otherwise only runs that asked for them get.
        column_mm: the journal's column width. A figure of several panels takes two columns.
        names: your own for models, readers and columns; and for files, by a figure's title.

    Example:
        >>> write_report(["runs/svm", "runs/train"], "report.html", names={"recommended": "Ours"})
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(
            f"{out}: expected an HTML file's name for the report, such as report.html."
        )
    if not COLUMN_MM[0] <= column_mm <= COLUMN_MM[1]:
        raise InputError(
            f"--column-mm: expected a width from {COLUMN_MM[0]} to {COLUMN_MM[1]} mm, found "
            f"{column_mm:g}. Most journals' columns are 80 to 90 mm."
        )
    library, left_out = _open(runs, names or {})
    built = [
        (chapter, [b for part in chapter.parts for b in _build(chapter.title, part, column_mm)])
        for chapter in track(list(_chapters(library, paper_style)), "Report")
    ]
    marks = list(dict.fromkeys(m for entry in library.entries.values() for m in entry.marks))
    notices = [
        Text(f"The run {name} is left out: it is {why}.", "warning")
        for name, why in left_out.items()
    ]
    page = TEMPLATES.get_template("report.html").render(
        style=stylesheet(),
        version=version("sonomatch"),
        assets=assets_folder(out).name,
        opening=to_html([Marks(marks), *notices]),
        chapters=[(chapter.title, to_html(blocks)) for chapter, blocks in built],
    )
    marked = [(block, chapter.marks) for chapter, blocks in built for block in leaves(blocks)]
    write_assets(assets_folder(out), marked, _file_names(library, marked))
    write_bytes(out, page.encode())
    return out


def _open(runs: Sequence[Path | str], names: Mapping[str, str]) -> tuple[Library, dict[str, str]]:
    for folder in runs:
        refuse_table(Path(folder))
        if not stamps([Path(folder)]):
            raise InputError(
                f"{folder}: expected a run or a folder of runs, found no run.json. "
                "Name an experiment's --out."
            )
    library = Library(stamps(map(Path, runs)), names)
    unfinished = {
        name: f"not finished ({entry.run.state})"
        for name, entry in library.entries.items()
        if not entry.models
    }
    reasons = [f"{name}: {why}" for name, why in (unfinished | library.damaged).items()]
    if not library.models:
        raise InputError("Expected a finished run to report on, found none.\n" + "\n".join(reasons))
    for reason in reasons:
        say(f"Left out {reason}")
    return library, unfinished | dict.fromkeys(library.damaged, "damaged")


def _build(chapter: str, part: Part, column_mm: float) -> Sequence[Block]:
    """The part with its figures drawn. Why it failed goes to the terminal, as it may hold an id."""
    try:
        blocks = part()
        for block in leaves(blocks):
            if isinstance(block, Chart):
                block.encode(*FORMATS, column_mm=column_mm)
    except DAMAGE as error:
        say(f"Left out a part of “{chapter}”: {describe_damage(error)}")
        return [Text("A part is left out here, since a run's files are damaged.", "warning")]
    return blocks


def _chapters(library: Library, paper_style: bool) -> Iterator[Chapter]:
    selections = [whole_cohort(library, cohort) for cohort in library.cohorts]
    for selection in selections:
        suffix = f": {', '.join(selection.entries)}" if len(selections) > 1 else ""
        cohort = (describe.flow, partial(describe.characteristics, least_patients=LEAST_SUBGROUP))
        yield Chapter(f"Patients{suffix}", selection.marks, [partial(p, selection) for p in cohort])
        parts: list[Part] = [
            partial(compare.overview, selection),
            partial(compare.details, selection),
        ]
        if paper_style or selection.options.paper_style:
            parts.append(partial(compare.paper_style, selection))
        yield Chapter(f"Comparison{suffix}", selection.marks, parts)
        yield Chapter(f"Clinical worth{suffix}", selection.marks, _worth(selection))
    finished = {name: entry for name, entry in library.entries.items() if entry.models}
    for name, entry in finished.items():
        if is_swept(entry.run):
            parts = [partial(_robustness, library, name, paper_style)]
            yield Chapter(f"Robustness: {name}", entry.marks, parts)
    for name, entry in finished.items():
        if entry.is_table:
            yield Chapter(f"Table: {name}", entry.marks, [partial(_outside, library, name)])
            continue
        own = (methods.methods, methods.data_check, methods.partitions, methods.missing_inputs)
        parts = [partial(part, entry.run) for part in own]
        parts += [partial(part, library, name) for part in (_own_curves, _failures, search)]
        yield Chapter(f"Run: {name}", entry.marks, [*parts, partial(methods.provenance, entry.run)])


def _worth(selection: Selection) -> list[Part]:
    models = list(selection.drawn.models)
    columns = [c for c in decide.subgroup_columns(selection.panel.cases) if not is_reader(c)]
    return [
        partial(decide.at_fixed_thresholds, selection),
        partial(decide.worth, selection),
        *(partial(decide.distributions, selection, model) for model in models),
        partial(decide.reader_agreement, selection),
        *(
            partial(decide.subgroups, selection, column, models, least_groups=LEAST_SUBGROUP)
            for column in columns
        ),
    ]


def _robustness(library: Library, name: str, paper_style: bool) -> list[Block]:
    run = library.entries[name].run
    view = Robustness(run, library.pens_of(name, swept_models(run)))
    return [
        *(block for kind in view.sweeps for block in view.sweep(kind)),
        *view.flipped(pictured_flips(run)),
        *view.defences(),
        *view.paired_tests(),
        *(view.paper_style() if paper_style or stats_options(run).paper_style else []),
        *side_by_side(*view.physics()),
        *view.emulation(),
    ]


def _own_curves(library: Library, name: str) -> list[Block]:
    models = library.models_of([name])
    return [compare.roc_chart(Selection(library, models))] if len(models) > 1 else []


def _outside(library: Library, name: str) -> list[Block]:
    said = " ".join(library.entries[name].run.info.get("methods", ()))
    return [Text(said), *_own_curves(library, name)]


def _failures(library: Library, name: str) -> list[Block]:
    """The most confident errors of the model that the run has heat maps of."""
    model = library.main_model(name)
    cases = Cases(Selection(library, [model]))
    blocks: list[Block] = []
    for kind in ("Missed cancers", "False alarms"):
        rows = cases.rows(kind)
        title = f"{kind} of {model}: {len(rows)}"
        if len(rows) > EXAMPLES:
            title += f", of which the {EXAMPLES} most confident"
        blocks.append(
            cases.gallery(title, rows[:EXAMPLES], ids=False)
            if len(rows)
            else Text(f"{kind} of {model}: none.")
        )
    return blocks


def _file_names(library: Library, blocks: Sequence[tuple[Block, Sequence[str]]]) -> dict[str, str]:
    """Those of the user's names that are for figures' files. One that fits nothing is refused."""
    tables = [entry.cases for entry in (*library.saved, *library.entries.values())]
    columns = [name for cases in tables for name in cases if name not in decide.BOOKKEEPING]
    people = [reading.reader for reading in map(Reading.of, columns) if reading]
    known = list(dict.fromkeys(filter(None, [*library.usual_names, *people, *columns])))
    titles = {file_stem(block.title) for block, _ in blocks if isinstance(block, Chart)}
    files = {old: new for old, new in library.names.items() if old not in known}
    for old in files:
        if file_stem(old) not in titles:
            raise InputError(
                f"--name: expected a figure's title or one of {', '.join(known)}; found {old!r}."
            )
    return {file_stem(old): new for old, new in files.items()}
