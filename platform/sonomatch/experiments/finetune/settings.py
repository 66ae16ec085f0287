"""The settings of `sonomatch finetune`."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, field_validator

from sonomatch.experiments.settings import PaperSettings

Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]

PAPER_DECAY = 1e-5  # What the paper's rate loses each epoch, and where it stops falling.
# For simulated patients, who show that everything works and prove nothing.
BRIEF: dict[str, Any] = {
    "folds": 2,
    "learning_rates": (3e-5, 1e-4),
    "epochs": 1,
    "matching_epochs": 2,
    "preprocessing": {"shifts_px": (0,)},
}


class FinetuneSettings(PaperSettings, frozen=True):
    """The flags of `sonomatch finetune`, which docs/finetune.md explains.

    Args:
        preset: "paper" brings the paper's settings, and its head, optimiser and schedule.
        backbone: the pretrained network.
        learning_rates: the rates to search.
        epochs: the most epochs that a rate is trained for.

    Example:
        >>> FinetuneSettings(learning_rates=(3e-5, 1e-4), epochs=8)
    """

    PAPER: ClassVar[dict[str, Any]] = {
        "backbone": "vgg19",
        "learning_rates": (1e-3,),
        "epochs": 100,
        "patience": 100,
        "batch_size": 40,
        "views_per_epoch": 6,
        "preprocessing": {"normalise": "none"},
    }

    backbone: str = Field("resnet18", description="The pretrained network.")
    folds: int = Field(5, ge=2, description="Patient-grouped folds, unless there is a split.")
    learning_rates: tuple[Rate, ...] = Field(
        (1e-5, 3e-5, 1e-4, 3e-4), min_length=1, description="A rate to search; repeat the flag."
    )
    epochs: int = Field(4, ge=1, description="The most epochs that a rate is trained for.")
    batch_size: int = Field(16, ge=1, description="Crops in a step of training.")
    views_per_epoch: int = Field(
        1,
        ge=1,
        description="How many of an image's augmentations an epoch shows. Scoring uses all.",
    )
    matching_epochs: int = Field(
        20,
        ge=1,
        description="The most epochs that the matching layer learns for, outside the preset.",
    )
    patience: int = Field(
        4, ge=1, description="Training stops after this many epochs with no better validation."
    )

    @field_validator("learning_rates")
    @classmethod
    def _each_once(cls, rates: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(rates)))

    def rate_at(self, rate: float, epoch: int) -> float:
        """The rate in this epoch, counted from 1, of a trial that began at `rate`."""
        if not self.paper:
            return rate
        return max(rate - PAPER_DECAY * (epoch - 1), min(rate, PAPER_DECAY))
