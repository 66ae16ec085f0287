"""The exported report: one HTML file, with each figure and table as files beside it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from sonomatch.errors import InputError
from sonomatch.progress import say
from sonomatch.report.assets import write_assets
from sonomatch.report.blocks import (
    TEMPLATES,
    Block,
    Chart,
    Items,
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
    Library,
    refuse_table,
    stamps,
)
from sonomatch.report.parts import Part, build_parts
from sonomatch.report.run_entry import stats_options
from sonomatch.report.sections import across_cohorts, compare, decide, describe, methods
from sonomatch.report.sections.cases import Cases
from sonomatch.report.sections.robustness import Robustness, is_swept, swept_models
from sonomatch.report.sections.search import search
from sonomatch.report.sections.subgroups import BOOKKEEPING, Subgroups, subgroup_columns
from sonomatch.report.selection import Selection, marks_of, whole_cohort
from sonomatch.runs.atomic import write_bytes
from sonomatch.runs.run import Run
from sonomatch.stats.reading import Reading, is_reader

EXAMPLES = 4
LEAST_SUBGROUP = 5  # Patients. A smaller level's name, such as an accession number, may be an id.
COLUMN_MM = (60, 190)


class Chapter(NamedTuple):
    """`selection` is what its tables are about, unless they name that row by row."""

    title: str
    selection: Selection | None
    parts: Sequence[Part]

    @property
    def facts(self) -> dict[str, str]:
        """What a table's file must say, since it travels without its chapter."""
        if self.selection is None:
            return {}
        marks = "; ".join(self.selection.marks)
        return {"Cohort": self.selection.cohort.title} | ({"Marks": marks} if marks else {})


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
    chapters = list(_chapters(library, paper_style))
    drawn = build_parts([(chapter.title, chapter.parts) for chapter in chapters], column_mm)
    built = list(zip(chapters, drawn, strict=True))
    notices = [
        Text(f"The run {name} is left out: it is {why}.", "warning")
        for name, why in left_out.items()
    ]
    page = TEMPLATES.get_template("report.html").render(
        style=stylesheet(),
        version=version("sonomatch"),
        assets=assets_folder(out).name,
        opening=to_html([*_opening(library), *notices]),
        chapters=[(chapter.title, to_html(blocks)) for chapter, blocks in built],
    )
    marked = [(block, chapter.facts) for chapter, blocks in built for block in leaves(blocks)]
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


def _opening(library: Library) -> list[Block]:
    """Marks head the report only if they hold for all of it."""
    cohorts = []
    for cohort in library.cohorts:
        marks = "; ".join(marks_of(cohort.entries))
        runs = ", ".join(cohort.own or cohort.entries)
        cohorts.append(f"{cohort.title}. Runs: {runs}." + f" Marked: {marks}." * bool(marks))
    first, *others = (entry.marks for entry in library.entries.values() if entry.models)
    common = [mark for mark in first if all(mark in marks for marks in others)]
    return [Marks(common), Items("Who was tested", cohorts)]


def _chapters(library: Library, paper_style: bool) -> Iterator[Chapter]:
    for cohort in library.cohorts:
        suffix = f": {cohort.name}" if len(library.cohorts) > 1 else ""
        yield from _cohort_chapters(whole_cohort(library, cohort), suffix, paper_style)
    finished = {name: entry for name, entry in library.entries.items() if entry.models}
    if len(library.cohorts) > 1 or any(entry.is_locked for entry in finished.values()):
        across = (across_cohorts.internal_and_outside, across_cohorts.every_result)
        yield Chapter("Across cohorts", None, [partial(part, library) for part in across])
    alone = {name: Selection(library, library.models_of([name])) for name in finished}
    for name, entry in finished.items():
        if is_swept(entry.run):
            parts: list[Part] = [partial(_robustness, library, name, paper_style)]
            yield _chapter(f"Robustness: {name}", alone[name], parts)
    for name, entry in finished.items():
        curves = partial(_own_curves, alone[name])
        if entry.is_table:
            yield _chapter(f"Table: {name}", alone[name], [partial(_origin, entry.run), curves])
            continue
        own = (methods.methods, methods.data_check, methods.partitions, methods.missing_inputs)
        parts = [*(partial(part, entry.run) for part in own), curves]
        parts += [partial(part, library, name) for part in (_failures, search)]
        parts.append(partial(methods.provenance, entry.run))
        yield _chapter(f"Run: {name}", alone[name], parts)


def _chapter(title: str, selection: Selection, parts: Sequence[Part]) -> Chapter:
    """One that opens by saying what it is about."""
    return Chapter(title, selection, [selection.heading, *parts])


def _cohort_chapters(selection: Selection, suffix: str, paper_style: bool) -> Iterator[Chapter]:
    """The masses that some runs merely share get the comparison alone."""
    whole = bool(selection.cohort.own)
    if whole:
        table = partial(describe.characteristics, selection, least_patients=LEAST_SUBGROUP)
        yield _chapter(f"Patients{suffix}", selection, [partial(describe.flow, selection), table])
    parts: list[Part] = [partial(part, selection) for part in (compare.overview, compare.details)]
    if paper_style or selection.options.paper_style:
        parts.append(partial(compare.paper_style, selection))
    yield Chapter(f"Comparison{suffix}", selection, parts)
    if whole:
        yield _chapter(f"Clinical worth{suffix}", selection, _worth(selection))


def _worth(selection: Selection) -> list[Part]:
    models = list(selection.drawn.models)
    columns = [c for c in subgroup_columns(selection.panel.cases) if not is_reader(c)]
    return [
        partial(decide.at_fixed_thresholds, selection),
        partial(decide.worth, selection),
        *(partial(decide.distributions, selection, model) for model in models),
        partial(decide.reader_agreement, selection),
        *(Subgroups(selection, column, models, LEAST_SUBGROUP).blocks for column in columns),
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


def _own_curves(selection: Selection) -> list[Block]:
    return [compare.roc_chart(selection)] if len(selection.panel.models) > 1 else []


def _origin(run: Run) -> list[Block]:
    return [Text(" ".join(run.info.get("methods", ())))]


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


def _file_names(library: Library, blocks: Sequence[tuple[Block, object]]) -> dict[str, str]:
    """Those of the user's names that are for figures' files. One that fits nothing is refused."""
    tables = [entry.cases for entry in (*library.saved, *library.entries.values())]
    columns = [name for cases in tables for name in cases if name not in BOOKKEEPING]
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
