"""How numbers and names are written for people."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from sonomatch.stats.options import SIZE
from sonomatch.stats.panel import Panel
from sonomatch.stats.reading import Reading

MISSING = "–"


def number(value: Any, form: str = ".3f") -> str:
    if pd.isna(value):
        return MISSING
    text = format(value, form)
    # Rounding must not hide the one cancer that was missed.
    if form.endswith("%") and float(text[:-1]) in (0, 100) and value not in (0, 1):
        text = format(value, ".2%")
    return text.replace("-", "−")


def apart(probability: float, threshold: float) -> tuple[str, str]:
    """Both numbers, with enough decimals to show which is higher."""
    places = next((n for n in range(3, 9) if f"{probability:.{n}f}" != f"{threshold:.{n}f}"), 3)
    return number(probability, f".{places}f"), number(threshold, f".{places}f")


def share(value: Any) -> str:
    return number(value, ".1%")


def limits(values: Mapping[str, Any], key: str, form: str = ".3f") -> str:
    low, high = values.get(f"{key}_low"), values.get(f"{key}_high")
    return "" if low is None else f"{number(low, form)} to {number(high, form)}"


def column_title(column: str, names: Mapping[str, str] | None = None) -> str:
    """A column of cases.csv as people say it, or as the user's `names` do."""
    names = names or {}
    if column in names or not (reading := Reading.of(column)):
        return names.get(column, "Size (mm)" if column == SIZE else column)
    person = f"Radiologist {reading.reader.replace('_', ' ').title()}".strip()
    scale = f", {reading.scale}" * (reading.scale != "birads")
    return names.get(reading.reader, person) + scale + ", aided" * reading.aided


def with_readers_named(panel: Panel, names: Mapping[str, str] | None = None) -> Panel:
    """Two columns that would get one title keep their own names."""
    titles = {column: column_title(column, names) for column in panel.readings}
    uses = Counter([*titles.values(), *panel.models])
    return panel.renamed({column: title for column, title in titles.items() if uses[title] == 1})
