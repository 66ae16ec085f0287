"""What the user states about the data."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator


class TableOptions(BaseModel):
    """What a table's own words and codes mean. Each field's description says what it does.

    Example:
        >>> TableOptions(map={"bénin": "benign", "malin": "malignant"}, missing=999)
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    map: tuple[str, ...] = Field(
        default=(),
        description="What a label means, as WORD=benign, malignant, normal or exclude; or a table "
        "of word and label. Repeatable.",
    )
    missing: tuple[str, ...] = Field(
        default=(),
        description="A code for a missing value, such as 999 or age=-9. COLUMN=none says that a "
        "column's far values are real. Repeatable.",
    )

    @field_validator("map", "missing", mode="before")
    @classmethod
    def _as_entries(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return [f"{key}={value}" for key, value in given.items()]
        given = [given] if isinstance(given, str | PathLike | int | float) else given
        return [str(entry) for entry in given] if isinstance(given, list | tuple) else given

    @field_validator("map")
    @classmethod
    def _read_files(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        """A run records the meanings themselves, and no path."""
        if not entries:
            return ()
        from sonomatch.data.tables.labels import read_label_map  # pandas is slow to import.

        return tuple(f"{word}={label}" for word, label in read_label_map(entries).items())


class DataOptions(TableOptions):
    """How a manifest is read. Each field's description says what it does.

    Example:
        >>> options = DataOptions(map={"IDC": "malignant"}, missing={"age": 999}, subgroup=["age"])
        >>> cohort = load_cohort("study/manifest.csv", options)
    """

    one_image_per_patient: bool = Field(
        default=False,
        description="No patient appears twice, so the manifest needs no patient column.",
    )
    cropped: bool = Field(
        default=False, description="Images without a mask or box are already cropped to the mass."
    )
    near_field_mm: float = Field(
        default=0.0,
        ge=0,
        allow_inf_nan=False,
        description="Depth of RF, in mm, to ignore when finding a frame's strongest echo.",
    )
    subgroup: tuple[str, ...] = Field(
        default=(), description="A column to break the results down by."
    )
    covariates: tuple[str, ...] = Field(
        default=(), description="A numeric column, such as age, to give to the model."
    )
