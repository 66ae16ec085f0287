"""Reading the columns of a table of scores or ratings. Each error names its row and column."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from sonomatch.data.cohorts.columns import IDS, standard_names
from sonomatch.data.cohorts.options import TableOptions
from sonomatch.data.tables.cells import (
    has_words,
    is_missing,
    one_spelling,
    parse_level,
    parse_numbers,
)
from sonomatch.data.tables.labels import CLASSES, Labels
from sonomatch.data.tables.long_table import widen
from sonomatch.data.tables.missing_codes import doubtful_cells, is_measurement, without_codes
from sonomatch.data.tables.ratings import rating_parser
from sonomatch.data.tables.read_table import name_of, read_table
from sonomatch.errors import InputError
from sonomatch.runs.formulas import unescape

CASE = re.compile(r"(case|image|exam|study)(_?(id|no|nr|number))?")


@dataclass
class ScoreCells:
    """`path` is what messages call `table`, which is as `read_table` gives it."""

    path: Path
    table: pd.DataFrame
    options: TableOptions

    @classmethod
    def read(
        cls,
        source: Path | pd.DataFrame,
        options: TableOptions,
        patient: str | None,
        *,
        aided: str | None = None,
        subgroups: Sequence[str] = (),
    ) -> Self:
        """A table with a row for each reader and case gets a column for each reader.

        Args:
            patient: the column of patients' ids, if it has no usual name.
            aided: as for `widen`.
            subgroups: columns that such a table must keep.
        """
        expect = ("label", "truth", "birads", "patient_id", *IDS, *filter(None, [patient]))
        cells = cls(name_of(source), read_table(source, expect=expect), options)
        table = cells.table
        if patient:
            cells.require([patient])
            table = table.drop(columns=[patient, "patient"], errors="ignore").assign(
                patient=table[patient]
            )
        table = standard_names(table, cells.path)
        if "label" not in table:
            table = table.rename(columns={"truth": "label"})
        case = next(filter(CASE.fullmatch, table.columns), None) if "lesion" not in table else None
        names = [*IDS, "model", "label", *filter(None, [case])]
        for column in table.columns.intersection(names):
            table[column] = table[column].map(unescape)  # They may come from a run's own files.
        cells.table = widen(
            without_codes(table, options.missing, table.columns.difference(names)),
            cells.path,
            [name for name in (*IDS, case) if name and name in table],
            needed=["label", *subgroups],
            aided=aided,
            label_map=options.map,
        )
        if cells.table.attrs.get("long") and case and "patient" not in table:
            cells.table = cells.table.rename(columns={case: "lesion"})
        return cells

    def require(self, columns: Sequence[str]) -> None:
        if absent := [column for column in columns if column not in self.table]:
            raise InputError(
                f"{self.path}: expected a column {absent[0]!r}, found {', '.join(self.table)}. "
                "Name one of those."
            )

    def parse(self, name: str, parse: Callable[[str], Any]) -> pd.Series:
        parsed, distinct = {}, self.table[name].drop_duplicates()
        for row, text in zip(distinct.index, distinct.tolist(), strict=True):
            try:
                parsed[text] = parse(text)
            except InputError as error:
                raise InputError(f"{self.path}, row {row}, column {name}: {error}") from None
        return self.table[name].map(parsed)

    def labels(self) -> pd.Series:
        """0 or 1, and NaN for a row that is normal or excluded."""
        return self.parse("label", Labels(self.table["label"], self.options.map).meaning).map(
            CLASSES
        )

    def numbers(self, name: str) -> pd.Series:
        try:
            values = parse_numbers(self.table[name])
        except InputError as error:
            remedy = f"If it stands for a missing value, name it with --missing {name}=CODE."
            raise InputError(f"{self.path}, {error} {remedy}") from None
        self._refuse_codes(name)
        return values

    def ratings(self, names: Sequence[str]) -> pd.DataFrame:
        parsers = {name: rating_parser(name, self.options.map) for name in names}
        parsed = {name: self.parse(name, parser) for name, parser in parsers.items()}
        headers = self.table.attrs["headers"]
        spelt = {
            n: headers[n]
            for n in names
            if headers[n].startswith("birads_") and headers[n].lower() == n
        }
        return pd.DataFrame(parsed, index=self.table.index).rename(columns=spelt)

    def no_answer(self) -> pd.Series:
        """Each row's reason for having no score, or ""."""
        if "no_answer" not in self.table:
            return pd.Series("", self.table.index)
        reasons = self.table["no_answer"]
        answered = reasons.map(is_missing) | reasons.str.casefold().isin(["0", "no", "false"])
        return reasons.where(~answered, "")

    def levels(self, names: Sequence[str]) -> pd.DataFrame:
        levels = pd.DataFrame(index=self.table.index)
        for name in names:
            if is_measurement(column := self.table[name]):
                self._refuse_codes(name)
            levels[name] = one_spelling(column.map(parse_level, worded=has_words(column)))
        return levels

    def _refuse_codes(self, name: str) -> None:
        column = self.table[name]
        if doubts := list(doubtful_cells(column, self.options.missing).items())[:5]:
            raise InputError(
                "\n".join(
                    f"{self.path}, row {(column == text).idxmax()}, column {name}: {doubt}"
                    for text, doubt in doubts
                )
            )
