"""What the text in a table's cells means."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import pandas as pd

from sonomatch.errors import InputError
from sonomatch.stats.birads import parse_birads

MISSING = frozenset(
    {
        *("", "-", "--", "---", "–", "—", "?", ".", "..", "unknown", "unk", "missing", "none"),
        *("na", "n/a", "n.a.", "n.a", "n/d", "n.d.", "not available", "not applicable"),
        # As R, pandas, databases and spreadsheets write a gap.
        *("<na>", "nan", "nat", "null", "\\n", "#n/a", "#null!", "#div/0!", "#value!", "#num!"),
    }
)
# Among numbers these mark a gap. Among words they are a finding, as in palpable: + or -.
ABSENT = ("none", "-", "–", "—")
# The typographic minus, and the full-width signs of East Asian keyboards.
PLAIN_SIGNS = str.maketrans("−－＋．，％０１２３４５６７８９", "--+.,%0123456789")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,4})?(\s*%)?", re.IGNORECASE)
SIMPLE_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
ROUNDED_ID = re.compile(r"\d[.,]\d+E\+[1-9]\d")


def column_key(header: str) -> str:
    """One name for a header however it was typed: "BI-RADS (Reader 1)" is birads_reader_1."""
    key = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).casefold()).strip("_")
    return re.sub(r"^birads(?=\d)", "birads_", key.replace("bi_rads", "birads"))


def is_missing(text: str) -> bool:
    return text.strip().casefold() in MISSING


def plain_id(patient: str) -> str:
    """A spreadsheet drops leading zeros, and typists differ: 007 may be 7, or 7.0."""
    plain = "".join(unicodedata.normalize("NFKC", patient).casefold().split())
    return re.sub(r"(?<!\d)0+(?=\d)|\.0$", "", plain)


def parse_id(text: str) -> str:
    """The id, unless a spreadsheet has rounded it, which makes many people one."""
    if ROUNDED_ID.fullmatch(text):
        raise InputError(
            f"Expected an id, found {text}: a spreadsheet has rounded it. Export the table again "
            "with that column formatted as text."
        )
    return unicodedata.normalize("NFC", text)


def parse_rating(text: str) -> str:
    """A BI-RADS category, "" where there is none."""
    if is_missing(text):
        return ""
    try:
        return parse_birads(text)
    except InputError as error:
        raise InputError(f'{error} If it stands for no rating, give --missing "{text}".') from None


def parse_number(text: str, *, decimal_comma: bool = False) -> float:
    """A finite number with a decimal point or comma, or NaN for a missing one. 5% is 0.05.

    "1,234" is refused unless the column is known to have decimal commas.
    """
    if SIMPLE_NUMBER.fullmatch(text):  # Nearly every cell of a long table.
        return float(text)
    if is_missing(text):
        return math.nan
    plain = text.strip().translate(PLAIN_SIGNS)
    if THOUSANDS.fullmatch(plain) and not decimal_comma:
        raise InputError(
            f"The comma in {text!r} could mark decimals or thousands. Write a decimal point, and "
            "no separator for thousands."
        )
    if NUMBER.fullmatch(plain):
        digits = plain.replace(",", ".")
        value = float(Decimal(digits[:-1]) / 100 if digits.endswith("%") else digits)
        if math.isfinite(value):
            return value
    if GROUPED.fullmatch(plain):
        raise InputError(f"Expected a number without a separator for thousands, found {text!r}.")
    raise InputError(f"Expected a plain number, without units, found {text!r}.")


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Whether some number has a comma that can only be decimal."""
    return any(
        "," in cell and NUMBER.fullmatch(cell) and not THOUSANDS.fullmatch(cell) for cell in cells
    )


def has_words(cells: Iterable[str]) -> bool:
    return not all(is_missing(c) or NUMBER.fullmatch(c.translate(PLAIN_SIGNS)) for c in cells)


def parse_level(text: str, *, worded: bool) -> str:
    """A subgroup's value, "" if missing. `worded` is `has_words` of its column."""
    if is_missing(text) and not (worded and text.casefold() in ABSENT):
        return ""
    return text.replace(",", ".") if NUMBER.fullmatch(text) else unicodedata.normalize("NFC", text)


def one_spelling(levels: pd.Series) -> pd.Series:
    """Levels that differ only in case are one, spelt as it first appears."""
    return levels.groupby(levels.str.casefold()).transform("first")


def parse_numbers(column: pd.Series) -> pd.Series:
    """`parse_number` down a column of `read_table`. An error names the row and the column."""
    cells = column.tolist()  # pandas is slow to hand its strings over one by one.
    decimal_comma, values = has_decimal_commas(cells), []
    for row, text in zip(column.index, cells, strict=True):
        try:
            values.append(parse_number(text, decimal_comma=decimal_comma))
        except InputError as error:
            raise InputError(f"row {row}, column {column.name}: {error}") from None
    return pd.Series(values, index=column.index, name=column.name, dtype=float)
