"""Numbers such as 999 and −9, which statistics packages and registries write for "unknown"."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from sonomatch.data.tables.cells import column_key, has_decimal_commas, has_words, parse_number
from sonomatch.errors import InputError
from sonomatch.stats.age import check_age, is_age
from sonomatch.stats.subgroups import MOST_NUMBERS

NO_CODES = "none"
USUAL_CODE = re.compile(r"-?(9+[78]?|([678])\2+)(\.9+)?")
MOST_CODES = 3  # At each end of a column: unknown, refused and not done.
ENOUGH = 10  # Values, to show a column's range.


def without_codes(
    table: pd.DataFrame, missing: Sequence[str], columns: Iterable[str]
) -> pd.DataFrame:
    """Blank what `--missing` names in `columns`. Each entry is CODE or COLUMN=CODE."""
    table = table.copy()
    for name in columns:
        if codes := _stated(missing, name) - {NO_CODES}:
            texts = [text for text in table[name].unique() if _spelling(text) in codes]
            table[name] = table[name].replace(texts, "")
    return table


def doubtful_cells(column: pd.Series, missing: Sequence[str] = ()) -> dict[str, str]:
    """Why each of a numeric column's cells can't be taken at face value, by the cell's text."""
    name, texts = str(column.name), column.unique().tolist()
    decimal_comma, numbers = has_decimal_commas(texts), {}
    for text in texts:
        with suppress(InputError):  # Whoever reads the cell reports it.
            if not math.isnan(value := parse_number(text, decimal_comma=decimal_comma)):
                numbers[text] = value
    values = column.map(numbers).dropna().to_numpy(float)
    codes = set() if NO_CODES in _stated(missing, name) else likely_codes(values)
    percentages = any(text.endswith("%") for text in numbers)
    doubts: dict[str, str] = {}
    if not (codes or percentages or is_age(name)):
        return doubts
    for text, value in numbers.items():
        remedy = f"If it stands for a missing value, give --missing {name}={value:.15g}"
        try:
            check_age(name, value)
        except InputError as error:
            doubts[text] = f"{error} {remedy}."
            continue
        if value in codes:
            doubts[text] = (
                f"{text} lies far from the column's other values, as a code would. {remedy}; "
                f"if it is real, --missing {name}={NO_CODES}."
            )
        elif percentages and value and not text.endswith("%"):
            doubts[text] = (
                f"Expected a % sign on every number of the column or on none, found {text} among "
                f"percentages. Write them alike. {remedy}."
            )
    return doubts


def is_measurement(column: pd.Series) -> bool:
    """Whether a subgroup's numbers are quantities. Among few levels, a code is just one more."""
    if is_age(str(column.name)) and not column.isin(["0", "1"]).sum() > len(column) / 5:
        return True  # Else its numbers name age bands.
    return not has_words(column) and column.nunique() > MOST_NUMBERS


def likely_codes(values: np.ndarray) -> set[float]:
    """The most values at the ends of `values` that all look like codes beside the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    ends = product(range(MOST_CODES + 1), repeat=2)
    for low, high in sorted(ends, key=sum, reverse=True):
        top = len(distinct) - high
        if low < top:
            outside = [*range(low), *range(top, len(distinct))]
            rest, size = distinct[low:top], counts[low:top].sum()
            if all(_is_code(distinct[i], counts[i], rest, int(size)) for i in outside):
                return set(distinct[outside].tolist())
    return set()


def _is_code(value: float, count: int, rest: np.ndarray, size: int) -> bool:
    """`rest` holds the other distinct values, ascending, of `size` cells."""
    usual = USUAL_CODE.fullmatch(f"{value:.15g}")
    if not (usual or value.is_integer()):
        return False
    span, gap = rest[-1] - rest[0], max(rest[0] - value, value - rest[-1])
    beyond_percentages = not 0 <= value <= 100
    if usual and gap >= span and (beyond_percentages or size >= ENOUGH):
        return True
    if size < ENOUGH:
        return False
    if rest[0] >= 0 and rest[-1] <= 1 and len(rest) > 3:  # Probabilities.
        return not 0 <= value <= 1
    if value < 0 <= rest[0] and len(rest) > 4:
        return True
    return beyond_percentages and len(rest) > 1 and gap > (3 if count > 1 else 100) * span


def _stated(missing: Sequence[str], name: str) -> set[str | float]:
    entries = (entry.rpartition("=") for entry in missing)
    return {_spelling(code) for column, _, code in entries if column_key(column) in ("", name)}


def _spelling(text: str) -> str | float:
    """999, 999.0 and 999,0 are one code."""
    with suppress(InputError):
        if not math.isnan(value := parse_number(text, decimal_comma=True)):
            return value
    return text.strip().casefold()
