"""Models' results within the levels of a column."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from sonomatch.report import cells
from sonomatch.report.blocks import Block, Chart, Table, Text, side_by_side
from sonomatch.report.figures.clinical import forest
from sonomatch.report.sections.compare import MEASURES, measures
from sonomatch.report.selection import Selection
from sonomatch.report.wording import column_title
from sonomatch.stats.panel import KEY, Panel
from sonomatch.stats.reading import is_reader
from sonomatch.stats.subgroups import LEAST_TESTED, subgroup_table, subgroup_tests

BOOKKEEPING = {*KEY, "group", "label", "images", "fingerprint", "crop", "split", "hold_out"}


def subgroup_columns(cases: pd.DataFrame) -> list[str]:
    """The columns that the user asked the runs to keep, then the readers'."""
    columns = [name for name in cases if name not in BOOKKEEPING and cases[name].nunique() > 1]
    return sorted(columns, key=is_reader)


def subgroup_title(column: str, selection: Selection) -> str:
    """A reader's ratings divide the masses here. The results are still the model's."""
    title = column_title(column, selection.names)
    return f"rating from {title}" if is_reader(column) else title


class Subgroups:
    """Levels of fewer than `least_groups` patients are left out."""

    def __init__(
        self, selection: Selection, column: str, models: Iterable[str], least_groups: int = 1
    ) -> None:
        self.selection, self.column, self.least_groups = selection, column, least_groups
        raters = {name: selection.panel.raters[name] for name in models}
        self.panel = replace(selection.panel, raters=raters)
        self.cuts, self.title = selection.options.cuts_of(column), subgroup_title(column, selection)

    def blocks(self, threshold: float | None = None) -> list[Block]:
        """With calls made at `threshold`, or at those that were fixed beforehand."""
        panel = self.panel if threshold is None else self.panel.at(threshold)
        levels, left_out = self._levels(panel)
        title = f"Subgroups by {self.title}"
        if not levels:
            return [Text(f"{title}: no level has {self.least_groups} patients.", "note")]
        rows = [
            {"Level": row["level"], "Model": row["name"]}
            | {"Masses": row["n"], "Malignant": row["malignant"]}
            | measures(row)
            for row in levels
        ]
        tested = [
            {"Level": "p between levels", "Model": name, "Masses": "", "Malignant": ""}
            | {MEASURES[key]: cells.p_value(test["p"], "p") for key, test in tests.items()}
            for name, tests in subgroup_tests(panel, self.column, self.cuts).items()
            if any(test["p"] is not None for test in tests.values())
        ]
        frame, several = pd.DataFrame(rows + tested), len(panel.raters) > 1
        caption = (
            ("" if several else f"The results of {next(iter(panel.raters))}. ")
            + ("" if threshold is None else f"Calls are at a threshold of {threshold:g}. ")
            + f"An AUC needs at least {LEAST_TESTED} patients of each outcome. Subgroups are "
            "small, so treat any difference as exploratory."
        )
        if left_out:
            caption += f" Levels of fewer than {self.least_groups} patients are left out."
        if tested:
            caption += (
                " The tests are Cochran's Q for AUCs and Fisher's exact test for calls, with no "
                "correction for multiple tests."
            )
        frame = frame if several else frame.drop(columns="Model")
        table = Table(title, frame, caption, self.selection.pens, names=1 + several)
        return side_by_side(self._chart, table) if self._chart else [table]

    def _levels(self, panel: Panel) -> tuple[list[dict[str, Any]], bool]:
        """The rows to show, and whether any is left out."""
        table = subgroup_table(panel, self.column, self.cuts, least_for_auc=LEAST_TESTED)
        kept = [row for row in table if row["groups"] >= self.least_groups]
        return kept, len(kept) < len(table)

    @cached_property
    def _chart(self) -> Chart | None:
        """Drawn once, since no threshold changes an AUC."""
        levels = self._levels(self.panel)[0]
        if all(row["auc"] is None for row in levels):
            return None
        whose = "Each model's" if len(self.panel.raters) > 1 else "The model's"
        return self.selection.chart(
            f"{whose} AUC by {self.title}",
            lambda: forest(levels, self.selection.pens, self.title),
        )
