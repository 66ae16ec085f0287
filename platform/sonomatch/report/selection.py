"""Some models and their readers, on the masses that all the models were tested on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

from sonomatch.report.blocks import Block, Chart, Marks, Text
from sonomatch.report.canvas import Drawing
from sonomatch.report.library import Library, RunEntry, stats_options
from sonomatch.report.wording import with_readers_named
from sonomatch.stats import comparison
from sonomatch.stats.align import align, share_masses, with_ratings
from sonomatch.stats.panel import Panel
from sonomatch.stats.seeds import seed_repeats
from sonomatch.stats.summary import summarise_panel
from sonomatch.stats.verdict import no_answer_notes, seed_notes


class Selection:
    """Each statistic is computed when first shown.

    Options and seed are the newest run's, under any options that a saved comparison was given.
    Tables hold all of `panel`; figures hold `drawn`, which can have fewer models.
    """

    def __init__(
        self, library: Library, models: Sequence[str], *, drawn: Sequence[str] | None = None
    ) -> None:
        shown: dict[str, dict[str, str]] = {}
        for name in models:
            run, own = library.models[name]
            shown.setdefault(run, {})[own] = name
        self.entries = {run: library.entries[run] for run in shown}
        self._runs = {name: library.models[name][0] for name in models}
        self.outside = [name for name in models if self.entry_of(name).is_outside]
        tables = {}
        for run, entry in self.entries.items():
            predictions = entry.predictions.assign(model=entry.predictions.model.map(shown[run]))
            tables[run] = predictions.dropna(subset="model"), entry.cases
        self.aligned = align(tables)
        repeats = seed_repeats(
            {run: entry.run.info for run, entry in self.entries.items()},
            {library.models[name]: name for name in models},
        )
        saved = [entry for entry in library.saved if share_masses(self.aligned.cases, entry.cases)]
        cases = reduce(with_ratings, (entry.cases for entry in saved), self.aligned.cases)
        self.library, self.names = library, library.names
        panel = Panel.from_tables(self.aligned.predictions, cases, repeats)
        self.panel = with_readers_named(panel, self.names)
        hidden = set(models) - set(drawn or models)
        raters = {name: rater for name, rater in self.panel.raters.items() if name not in hidden}
        self.drawn = replace(self.panel, raters=raters)
        # The one whose cases are traced: never picked by its results, and a run's own if any is.
        self.leading = min(
            drawn or models, key=lambda name: (name in self.outside, name in repeats)
        )
        self.pens = library.pens
        self.marks = list(dict.fromkeys(m for entry in self.entries.values() for m in entry.marks))
        newest = max(self.entries.values(), key=lambda e: (not e.is_outside, e.started)).run
        self.options, self.seed = stats_options(newest), newest.info.get("seed", 0)
        for entry in saved:
            given = stats_options(entry.run).model_dump(exclude_defaults=True)
            self.options = self.options.model_copy(update=given)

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

    def preamble(self) -> list[Block]:
        """What a reader must know before any figure."""
        marks = []
        for mark in self.marks:
            runs = [run for run, entry in self.entries.items() if mark in entry.marks]
            marks.append(mark if len(runs) == len(self.entries) else f"{mark}: {', '.join(runs)}")
        notes = [
            *self.aligned.notes,
            *no_answer_notes(self.results),
            *seed_notes(self.panel.repeats),
        ]
        if self.outside:
            notes.append(
                f"The scores of {', '.join(self.outside)} came from a table. sonomatch cannot "
                "check that these patients were held out for them."
            )
        return [Marks(marks), *(Text(note, "warning") for note in notes)]
