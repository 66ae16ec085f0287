"""One run's results, read once and checked, so that a damaged run costs only itself."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from sonomatch.errors import InputError
from sonomatch.runs.run import Run
from sonomatch.stats.align import identities
from sonomatch.stats.options import StatsOptions
from sonomatch.stats.panel import KEY, Panel, has_no_answer, rows_of

RESTORE = "Restore it from a copy, or repeat the run."


@dataclass(frozen=True, eq=False)
class RunEntry:
    """A readable run. Only a finished one has tables: another's results are not to be trusted."""

    run: Run
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    cases: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def read(cls, folder: Path) -> RunEntry:
        run = Run.open(folder)
        if not run.finished:
            return cls(run)
        predictions, cases = run.table("predictions"), run.table("cases")
        if predictions is None or cases is None:
            raise InputError(f"It lacks predictions.csv or cases.csv. {RESTORE}")
        entry = cls(run, predictions, cases)
        _check(entry)
        return entry

    @cached_property
    def started(self) -> str:
        return str(self.run.info.get("started", ""))

    @cached_property
    def marks(self) -> tuple[str, ...]:
        return tuple(map(str, self.run.info.get("marks", ())))

    @cached_property
    def data(self) -> dict[str, Any]:
        return dict(self.run.info.get("data", {}))

    @cached_property
    def panel(self) -> Panel:
        """Its own models and readers, on all the masses that it tested."""
        return Panel.from_tables(self.predictions, self.cases)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.panel.models) if len(self.predictions) else ()

    @cached_property
    def masses(self) -> pd.Index:
        """For each row of `cases`, a name that any run gives to the same scans and label."""
        pairs = zip(identities(self.cases), self.cases["label"].astype(int), strict=True)
        return pd.Index([f"{scans}:{label}" for scans, label in pairs], dtype=object)

    @cached_property
    def scored(self) -> pd.Index:
        """For each row of `predictions`, its name in `masses`."""
        return self.masses[rows_of(self.predictions, self.cases)]

    @cached_property
    def tested(self) -> frozenset[str]:
        return frozenset(self.scored.tolist())

    @property
    def is_table(self) -> bool:
        """Whether it holds a user's table, saved by `compare`. Its scores may have any scale."""
        return self.run.info.get("experiment") == "compare"

    @property
    def is_locked(self) -> bool:
        """Whether it tested a saved model as it was, and so has no folds and no validation."""
        return (self.run.path / "model_card.json").is_file()

    @property
    def rank(self) -> tuple[bool, str]:
        """Where runs disagree, the highest counts. A saved table only copied an earlier run."""
        return not self.is_table, self.started

    @property
    def main_model(self) -> str:
        """The one that the run has heat maps of, which it never picks by test scores."""
        explained = self.run.info.get("explained")
        return explained if explained in self.models else self.models[0]

    @property
    def design(self) -> str:
        """How its models were kept from the masses that they were tested on."""
        if self.is_table:
            return "scores from a table"
        if self.is_locked:
            return "outside test"
        if column := self.run.info.get("settings", {}).get("hold_out"):
            return f"each {'data set' if column == 'set' else column} held out"
        return "test split" if "split" in self.cases else "cross-validation"

    @property
    def threshold_source(self) -> str:
        """Ends the words "a threshold that was"."""
        if self.is_table:
            return "given with the table"
        if self.is_locked:
            return "locked in the saved model"
        return "fixed on validation patients"


def stats_options(run: Run) -> StatsOptions:
    """Those that the run was made with."""
    settings = run.info.get("settings", {})
    settings = {"paper_style": settings.get("preset") == "paper"} | settings
    return StatsOptions(**{k: settings[k] for k in StatsOptions.model_fields if k in settings})


def _check(entry: RunEntry) -> None:
    predictions, cases = entry.predictions, entry.cases
    for column in cases.columns.intersection([*KEY, "group", "label", "fingerprint"]):
        _expect("cases.csv", f"a value in {column}", cases[column].notna() & (cases[column] != ""))
    _expect("cases.csv", "a label of 0 or 1", cases["label"].isin((0, 1)))
    if not entry.is_table:
        if predictions.empty:
            raise InputError(f"predictions.csv: expected results, found none. {RESTORE}")
        sound = predictions["probability"].between(0, 1) | has_no_answer(predictions)
        _expect("predictions.csv", "a probability from 0 to 1", sound)
    # Whatever else is wrong must raise here, and not later among the sound runs.
    _ = entry.marks, entry.data, entry.panel, entry.design, stats_options(entry.run)
    _ = entry.models and entry.tested


def _expect(file: str, what: str, sound: pd.Series) -> None:
    if not sound.all():
        row = int(sound.to_numpy().argmin()) + 2
        raise InputError(f"{file}, row {row}: expected {what}, found none. {RESTORE}")
