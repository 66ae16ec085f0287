"""The settings of the sweep."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from sonomatch.experiments.settings import FrozenNetworkSettings
from sonomatch.imaging.preprocessing import Preprocessing

DEFENCES = ("none", "train-across", "standardise", "equalise", "average")
GAMMAS = (0.8, 0.9, 1.1, 1.25)
TRAINING = (
    "hold_out",
    "preset",
    "backbone",
    "weights",
    "defence",
    "folds",
    "c",
    "target_sensitivity",
)


class SweepSettings(FrozenNetworkSettings, frozen=True):
    """Which models are made, or which is audited, and the scanner settings that they meet.

    Each field is an argument, and a flag of `sonomatch sweep`; see docs/sweep.md.

    Example:
        >>> SweepSettings(defence=("equalise", "none")).defences
        ['none', 'equalise']
    """

    PAPER: ClassVar[dict[str, Any]] = {
        "backbone": ("vgg19", "inception_v3", "inception_resnet_v2"),
        "defence": ("none",),
        "gain_db": (),
        "gamma": (),
        "jitters": 0,
        "preprocessing": {"median_px": 1, "margin_mm": 5.0, "interpolation": "bicubic"},
    }

    folds: int | None = Field(  # type: ignore[assignment]
        None, ge=2, description="Patient-grouped folds.  [default: leave one patient out]"
    )
    preprocessing: Preprocessing = Preprocessing(shifts_px=(0,), flip=False, normalise="none")
    model: Path | None = Field(None, description="Audit this saved model, and train nothing.")
    defence: tuple[
        Literal["none", "train-across", "standardise", "equalise", "average", "all"], ...
    ] = Field(
        ("none", "equalise"),
        min_length=1,
        description="A defence to compare; repeat the flag for several.",
    )
    c: float = Field(
        3.0, ge=1e-3, le=1e4, description="The regression's C, for features of total variance 1."
    )
    threshold_db: tuple[Annotated[int, Field(ge=10, le=120)], ...] = Field(
        tuple(range(45, 56)), description="A threshold to test at, beside 50; repeat it."
    )
    gain_db: tuple[Annotated[float, Field(ge=-40, le=40)], ...] = Field(
        (-4, -2, 2, 4), description="A gain to test at; repeat it. 0 alone skips this sweep."
    )
    gamma: tuple[Annotated[float, Field(ge=0.1, le=10)], ...] = Field(
        GAMMAS, description="A gamma to test at; repeat it. 1 alone skips this sweep."
    )
    jitters: int = Field(4, ge=0, le=100, description="How many jittered outlines to test with.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_fields_set
        if self.model and (
            unused := [name for name in (*TRAINING, "preprocessing") if name in given]
        ):
            raise ValueError(
                f"an audit (--model) trains nothing, so leave out: {', '.join(unused)}"
            )
        if not set(self.threshold_db) - {50}:
            raise ValueError("expected a threshold besides 50 dB, which is always tested")
        crops = self.preprocessing
        normalises = "normalise" in crops.model_fields_set and crops.normalise != "none"
        if normalises or crops.reconstructions != (1.0,):
            raise ValueError(
                "preprocessing's `normalise` and `reconstructions` are defences here; "
                "choose them with --defence"
            )
        return self

    @property
    def defences(self) -> list[str]:
        return [name for name in DEFENCES if {name, "all"} & set(self.defence)]

    @property
    def sweeps(self) -> dict[str, tuple[float, ...]]:
        """Each sweep's values. A defence always meets gamma, which it can't undo so easily."""
        return {
            "threshold": self.threshold_db,
            "gain": self.gain_db,
            "gamma": self.gamma or (() if self.model or self.defences == ["none"] else GAMMAS),
            "jitter": tuple(range(1, self.jitters + 1)),
        }
