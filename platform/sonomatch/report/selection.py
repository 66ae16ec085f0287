"""What a page shows: some models and their readers, on one cohort, at some threshold."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from typing import Any, Self

from sonomatch.report.blocks import Block, Chart, Marks, Scope, Text
from sonomatch.report.canvas import Drawing
from sonomatch.report.cohorts import HeldOutCohort
from sonomatch.report.library import Library
from sonomatch.report.run_entry import RunEntry, stats_options
from sonomatch.report.wording import number, with_readers_named
from sonomatch.stats import comparison
from sonomatch.stats.align import share_masses, with_ratings
from sonomatch.stats.panel import KEY, Panel
from sonomatch.stats.seeds import seed_repeats
from sonomatch.stats.summary import summarise_panel
from sonomatch.stats.verdict import no_answer_notes, seed_notes

RUNS_OWN = [*KEY, "crop", "outline_source", "split", "hold_out"]  # Columns of cases.csv.


class Selection:
    """Each statistic is computed when first shown.

    Options and seed are the newest run's, under any options that a saved comparison was given.
    Ratings and groups are the cohort's, so they are the same whichever models are selected.

    Attributes:
        panel: what tables hold. Its ids and crops are those of the leading model's run.
        drawn: what figures hold, which can be fewer models.
        leading: the model whose cases are traced. It is never picked by its results.
        threshold: the one picked through `at`, or None for those that were fixed beforehand.
    """

    def __init__(
        self,
        library: Library,
        models: Sequence[str],
        cohort: HeldOutCohort | None = None,
        *,
        drawn: Sequence[str] | None = None,
    ) -> None:
        self.library = library
        self._runs = {name: library.models[name][0] for name in models}
        self.entries = {run: library.entries[run] for run in self._runs.values()}
        self.cohort = cohort or library.cohort_of(list(self.entries))
        self.names, self.pens, self.marks = library.names, library.pens, marks_of(self.entries)
        self.from_tables = [name for name in models if self.entry_of(name).is_table]
        self.threshold: float | None = None
        repeats = seed_repeats(
            {run: entry.run.info for run, entry in self.entries.items()},
            {library.models[name]: name for name in models},
        )
        self._drawn = drawn or models
        self.leading = min(self._drawn, key=lambda n: (n in self.from_tables, n in repeats))
        whole, saved = _panel_of(library, self.cohort)
        raters = {name: whole.raters[name] for name in (*models, *whole.readings)}
        self.panel = _as_in_run(
            replace(whole, raters=raters, repeats=repeats), self.entry_of(self.leading), self.cohort
        )
        newest = max(self.entries.values(), key=lambda entry: entry.rank).run
        self.options, self.seed = stats_options(newest), newest.info.get("seed", 0)
        for entry in saved:
            given = stats_options(entry.run).model_dump(exclude_defaults=True)
            self.options = self.options.model_copy(update=given)

    @property
    def drawn(self) -> Panel:
        raters = self.panel.raters
        shown = [name for name in raters if name in self._drawn or name not in self._runs]
        return replace(self.panel, raters={name: raters[name] for name in shown})

    def drawing(self, models: Sequence[str]) -> Self:
        """The same, with other models in its figures. Statistics already computed are shared."""
        other = copy(self)
        other._drawn = models
        return other

    def at(self, threshold: float | None) -> Self:
        """The same with every call made at `threshold`, or itself if that is None."""
        if threshold is None:
            return self
        other = copy(self)
        other.threshold, other.panel = threshold, self.panel.at(threshold)
        for statistic in "results", "pairs", "metrics":
            vars(other).pop(statistic, None)
        return other

    def entry_of(self, model: str) -> RunEntry:
        return self.entries[self._runs[model]]

    @cached_property
    def results(self) -> dict[str, dict[str, Any]]:
        return comparison.results(self.panel, prevalence=self.options.prevalence)

    @cached_property
    def pairs(self) -> list[dict[str, Any]]:
        return comparison.pairs(self.panel, margin=self.options.margin)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """metrics.json, which takes a bootstrap. The paper-style table has its own section."""
        options = self.options.model_copy(update={"paper_style": False})
        return summarise_panel(self.panel, options, seed=self.seed)

    def chart(self, title: str, drawing: Drawing, caption: str = "") -> Chart:
        return Chart(title, drawing, caption, self.marks)

    def heading(self) -> list[Block]:
        """Which patients, models and threshold are shown, and their marks."""
        everyone = self.library.models_of(self.cohort.entries)
        models = f"all {len(everyone)}" if [*self._runs] == everyone else ", ".join(self._runs)
        facts = [("Patients", self.cohort.title), ("Models", models)]
        if len(self._runs) == 1:
            facts[1:] = [("Model", self.leading), ("Run", self._runs[self.leading])]
        designs = ", ".join(dict.fromkeys(entry.design for entry in self.entries.values()))
        facts += [("Test", designs), ("Threshold", self._thresholds())]
        return [Scope(facts), Marks(self.marks)]

    @property
    def threshold_source(self) -> str:
        """Such as "fixed on validation patients"."""
        return " or ".join(dict.fromkeys(e.threshold_source for e in self.entries.values()))

    def _thresholds(self) -> str:
        if self.threshold is not None:
            return f"{self.threshold:g}, picked on these test patients"
        calling = {n: m for n, m in self.panel.models.items() if m.thresholds is not None}
        if not calling:
            return "none was fixed beforehand"
        source = self.threshold_source
        if len(self._runs) > 1:
            return f"each model's own, {source}"
        values = calling[self.leading].distinct_thresholds
        if len(values) == 1:
            return f"{number(values[0])}, {source}"
        each = "" if self.from_tables else " in each fold"
        return f"{number(values[0])} to {number(values[-1])}, {source}{each}"

    def preamble(self) -> list[Block]:
        """What a reader must know before any figure."""
        notes = [
            *self._cohort_notes(),
            *no_answer_notes(self.results),
            *seed_notes(self.panel.repeats),
        ]
        if self.from_tables:
            notes.append(
                f"The scores of {', '.join(self.from_tables)} came from a table. sonomatch cannot "
                "check that these patients were held out for them."
            )
        return [*self.heading(), *(Text(note, "warning") for note in notes)]

    def _cohort_notes(self) -> list[str]:
        cohort, notes = self.cohort, []
        if larger := [run for run in self.entries if run not in cohort.own]:
            sizes = ", ".join(f"the run {r} tested {len(self.entries[r].tested):,}" for r in larger)
            notes.append(
                f"Only these {len(cohort.masses):,} masses are shown, though {sizes}. A run's full "
                "result is under its own cohort."
            )
        if cohort.relabelled:
            counts = ", ".join(f"{run} ({n:,})" for run, n in cohort.relabelled.items())
            notes.append(
                f"Some of these masses have another label in {counts}. Each run is measured "
                "against its own labels, so those results are under another cohort. Repeat the "
                "run whose labels are out of date."
            )
        return [*notes, *cohort.aligned.notes]


def whole_cohort(library: Library, cohort: HeldOutCohort) -> Selection:
    """Every model of a cohort, as the headline of Compare and of the report weighs them."""
    models = library.models_of(cohort.entries)
    return Selection(library, models, cohort, drawn=library.leading(cohort))


def marks_of(entries: Mapping[str, RunEntry]) -> list[str]:
    """The runs' marks. One that only some of them have names those."""
    marked: dict[str, list[str]] = {}
    for run, entry in entries.items():
        for mark in entry.marks:
            marked.setdefault(mark, []).append(run)
    return [
        mark if len(runs) == len(entries) else f"{mark} in {', '.join(runs)} only"
        for mark, runs in marked.items()
    ]


@lru_cache(maxsize=32)
def _panel_of(library: Library, cohort: HeldOutCohort) -> tuple[Panel, list[RunEntry]]:
    """All of a cohort's models and readers, and the saved comparisons that add to them."""
    aligned = cohort.aligned
    shown = {aligned.names[library.models[n]]: n for n in library.models_of(cohort.entries)}
    saved = [entry for entry in library.saved if share_masses(aligned.cases, entry.cases)]
    newest_first = (entry.cases for entry in reversed(saved))
    cases = reduce(with_ratings, newest_first, aligned.cases)
    predictions = aligned.predictions.assign(model=aligned.predictions["model"].map(shown))
    return with_readers_named(Panel.from_tables(predictions, cases), library.names), saved


def _as_in_run(panel: Panel, entry: RunEntry, cohort: HeldOutCohort) -> Panel:
    """With the ids and crops that this run gave the masses."""
    masses = cohort.entries[cohort.reference].masses
    rows = entry.masses.get_indexer(masses[masses.isin(cohort.masses)])
    own = entry.cases.iloc[rows].filter(RUNS_OWN).reset_index(drop=True)
    return replace(panel, cases=own.join(panel.cases.drop(columns=RUNS_OWN, errors="ignore")))
