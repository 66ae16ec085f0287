"""What a user assumes in planning a study's size."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

HIGHEST_AUC = 0.99  # Above it, so few pairs are ranked wrongly that no normal approximation holds.


class PlannedStudy(BaseModel):
    """A model and a rival that will score the same masses. Each field is an argument.

    Example:
        >>> PlannedStudy(auc=0.9, margin=0.05, prevalence=0.3)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    auc: float = Field(
        ge=0.5, le=HIGHEST_AUC, description="The AUC expected of the rival, such as a reader."
    )
    difference: float = Field(0.0, description="The model's true AUC minus the rival's.")
    margin: float | None = Field(
        None, gt=0, lt=0.5, description="Show non-inferiority at this margin, not a difference."
    )
    prevalence: float = Field(
        gt=0, lt=1, description="The share of the study's masses that will be cancers."
    )
    correlation: float = Field(
        0.5,
        ge=0,
        le=0.95,
        description="The correlation of the two scores, among masses of one class.",
    )
    power: float = Field(
        0.8,
        ge=0.5,
        lt=1,
        description="The chance that the study shows the difference, or non-inferiority.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0.5 <= round(self.aucs[1], 9) <= HIGHEST_AUC:
            raise ValueError(
                f"expected --auc plus --difference from 0.5 to {HIGHEST_AUC}, found "
                f"{self.aucs[1]:g}"
            )
        if self.gap < 1e-4:
            raise ValueError(
                "expected a --difference to show, or a --margin larger than the model's true loss"
            )
        return self

    @property
    def aucs(self) -> tuple[float, float]:
        """The rival's and the model's."""
        return self.auc, self.auc + self.difference

    @property
    def gap(self) -> float:
        """From the true difference to the one that is to be ruled out."""
        return abs(self.difference) if self.margin is None else self.difference + self.margin

    @property
    def benign_ratio(self) -> float:
        return (1 - self.prevalence) / self.prevalence
