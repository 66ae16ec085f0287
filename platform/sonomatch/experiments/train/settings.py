"""The settings of the recommended model. None needs choosing."""

from typing import Literal

from pydantic import Field

from sonomatch.experiments.settings import BackboneSettings

RECOMMENDED = "dinov2_small"


class TrainSettings(BackboneSettings, frozen=True):
    """For `train`. Each field is also a flag, and `sonomatch train --help` describes them all.

    Example:
        >>> TrainSettings(covariates=("age",), hold_out="hospital")
    """

    backbone: tuple[str, ...] = Field(
        (RECOMMENDED,),
        min_length=1,
        description="Replaces the recipe's network: `tiny` for a quick trial, another built-in "
        "name, FILE.onnx or hf:OWNER/NAME. Repeat it for several.",
    )
    precision: Literal["int8", "float32"] = Field(
        "int8",
        description="DINOv2's arithmetic, which the model keeps. int8 is faster on CPUs. Only "
        "float32 can use a GPU, and other networks always use it.",
    )
    repeats: int = Field(
        1, ge=1, le=100, description="Cross-validate this often, with other folds, and pool them."
    )
    learning_curve: bool = Field(
        False, description="Also train on fewer patients, to show whether more would help."
    )

    def precision_of(self, backbone: str) -> Literal["int8", "float32"]:
        return self.precision if backbone == RECOMMENDED else "float32"
