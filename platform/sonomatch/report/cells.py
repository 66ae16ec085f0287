"""A table's numbers. A page shows each cell's text, and a CSV file gives each number a column."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sonomatch.report import wording


@dataclass(frozen=True)
class Cell:
    """`numbers` are unrounded, by what each adds to the column's title: "" for the value itself."""

    text: str
    numbers: Mapping[str, Any]

    def __str__(self) -> str:
        return self.text


def number(value: Any, form: str = ".3f") -> Cell:
    return Cell(wording.number(value, form), {"": value})


def share(value: Any) -> Cell:
    return number(value, ".1%")


def out_of(count: int, total: int) -> Cell:
    return Cell(f"{count:,} of {total:,}", {"": count, "out of": total})


def interval(values: Mapping[str, Any], key: str, form: str = ".3f") -> Cell:
    """Such as "0.912 (0.871 to 0.943)"."""
    value, bounds = wording.number(values.get(key), form), wording.limits(values, key, form)
    numbers = {
        "": values.get(key),
        "95% low": values.get(f"{key}_low"),
        "95% high": values.get(f"{key}_high"),
    }
    return Cell(f"{value} ({bounds})" if bounds else value, numbers)


def deviation(values: Mapping[str, Any], key: str) -> Cell:
    """Such as "0.895 ± 0.031", as the papers print it."""
    value, spread = values.get(key), values.get(f"{key}_sd")
    if spread is None:
        return number(value)
    return Cell(f"{wording.number(value)} ± {wording.number(spread)}", {"": value, "SD": spread})


def p_value(p: float | None, part: str = "") -> Cell:
    """`part` sets it apart in a column that holds other numbers."""
    return Cell("< 0.001" if p is not None and p < 0.001 else wording.number(p), {part: p})


def for_spreadsheet(frame: pd.DataFrame) -> pd.DataFrame:
    """With a column for each number of its cells. What is unknown is blank."""
    columns = {}
    for title, column in frame.items():
        cells = [cell.numbers if isinstance(cell, Cell) else {"": cell} for cell in column]
        for part in dict.fromkeys(["", *(part for cell in cells for part in cell)]):
            columns[f"{title}, {part}" if part else title] = [cell.get(part) for cell in cells]
    return pd.DataFrame(columns, dtype=object)  # Counts beside blanks stay whole numbers.
