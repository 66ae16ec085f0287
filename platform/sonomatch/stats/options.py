"""What a user may set about the statistics."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

SIZE = "size_mm"
SIZE_CUTS = (10.0, 20.0)  # The limits of T1b and T1c in TNM staging.


class StatsOptions(BaseModel):
    """Options of the statistics. Each field's description says what it does.

    Example:
        >>> compare("scores.csv", StatsOptions(prevalence=0.05, margin=0.05))
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    prevalence: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="The clinic's share of cancers, such as 0.05, for predictive values and "
        "decision curves.",
    )
    margin: float | None = Field(
        default=None,
        gt=0,
        lt=0.5,
        description="Test non-inferiority: the largest loss of AUC that would not matter, "
        "such as 0.05.",
    )
    cut: tuple[str, ...] = Field(
        default=(),
        description="Make subgroups of a numeric column at these values, as in age=40,60. "
        "Repeatable.",
    )
    replicates: int = Field(default=2000, ge=20, le=100_000, description="Bootstrap replicates.")
    paper_style: bool = Field(
        default=False,
        description="Add the papers' table, which is optimistic and only for comparison with them. "
        "`--preset paper` turns it on.",
    )

    @field_validator("cut", mode="before")
    @classmethod
    def _as_cuts(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            lists = {k: v if isinstance(v, list | tuple) else [v] for k, v in given.items()}
            return [f"{name}={','.join(map(str, cuts))}" for name, cuts in lists.items()]
        return [given] if isinstance(given, str) else given

    @field_validator("cut")
    @classmethod
    def _check_cuts(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        if len({_plain(_parse_cut(entry)[0]) for entry in entries}) < len(entries):
            raise ValueError("expected each column once, with all its values, as in age=40,60")
        return entries

    def cut_columns(self, besides: Iterable[str] = ()) -> list[str]:
        known = set(map(_plain, besides))
        return [name for name, _ in map(_parse_cut, self.cut) if _plain(name) not in known]

    def cuts_of(self, column: str) -> tuple[float, ...]:
        """Where the user cuts a column, however its name was typed. Empty if nowhere."""
        cuts = {_plain(name): values for name, values in map(_parse_cut, self.cut)}
        return cuts.get(_plain(column)) or cuts.get("size" if column == SIZE else "", ())


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _parse_cut(entry: str) -> tuple[str, tuple[float, ...]]:
    name, _, text = entry.rpartition("=")
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        values = (math.nan,)
    rising = list(values) == sorted(set(values)) and all(map(math.isfinite, values))
    if not (name.strip() and rising):
        raise ValueError(
            "expected a column and rising numbers with decimal points, as in size_mm=7.5,20"
        )
    return name.strip(), values
