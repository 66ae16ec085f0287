"""The settings that experiments share. Flags, YAML files and Python all make these objects."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from sonomatch.data.cohorts.options import DataOptions
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.stats.options import StatsOptions

if TYPE_CHECKING:  # The networks' modules are imported late, so that --help stays quick.
    from sonomatch.models.backbones import Backbone


class StudySettings(DataOptions, StatsOptions, frozen=True):
    """How the data are read and the results summarised. Each field is an argument.

    Example:
        >>> settings = StudySettings(subgroup=("scanner",), prevalence=0.1)
    """

    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the folds, training and bootstrap.")

    @model_validator(mode="after")
    def _keep_cut_columns(self) -> Self:
        """A column that is cut is a subgroup."""
        if new := self.cut_columns(besides=self.subgroup):
            object.__setattr__(self, "subgroup", (*self.subgroup, *new))
        return self

    def digests(self, storage: Path | None = None) -> dict[str, str]:
        """Of the networks that the user supplies. A resumed run must have the same."""
        return {}


class CalibrationSettings(StudySettings, frozen=True):
    """For `calibrate`.

    Example:
        >>> settings = CalibrationSettings(target_sensitivity=0.9, confidence=0.95)
    """

    target_sensitivity: float = Field(
        0.95, gt=0, lt=1, description="The share of patients whose cancers must be found."
    )
    confidence: float = Field(
        0.9,
        ge=0.5,
        lt=1,
        description="The confidence with which the threshold must reach that sensitivity.",
    )


class ExperimentSettings(StudySettings, frozen=True):
    """What every experiment that trains a model takes. Each field is an argument.

    Example:
        >>> ExperimentSettings(hold_out="scanner", target_sensitivity=0.98).hold_out_design
        'Each level of scanner was tested on a model trained on the others.'
    """

    folds: int = Field(10, ge=2, description="Patient-grouped folds, unless there is a split.")
    hold_out: str | None = Field(
        None,
        description="In place of folds, test each level of this column on a model trained on the "
        "other levels. `set` stands for the data set.",
    )
    target_sensitivity: float = Field(
        0.95,
        gt=0,
        le=1,
        description="The sensitivity that the threshold must reach on validation patients.",
    )

    @property
    def hold_out_design(self) -> str | None:
        """A sentence for a paper's methods, if levels of a column are held out."""
        level = "data set" if self.hold_out == "set" else f"level of {self.hold_out}"
        return self.hold_out and f"Each {level} was tested on a model trained on the others."


class WeightsSettings(ExperimentSettings, frozen=True):
    """An experiment on a network, which may have the user's own weights."""

    backbone: str | tuple[str, ...]
    weights: Path | None = Field(
        None, description="Your own weights for the built-in backbone; among several, for VGG19."
    )

    @property
    def specs(self) -> dict[str, str]:
        """Each backbone as it was typed, by the name that its models get."""
        from sonomatch.models.backbones import backbone_name

        given = [self.backbone] if isinstance(self.backbone, str) else self.backbone
        return {backbone_name(spec): spec for spec in given}

    def weights_of(self, name: str) -> Path | None:
        """The user's file of weights for one of the `specs`."""
        return self.weights if name == "vgg19" or [*self.specs.values()] == [name] else None

    def title_of(self, backbone: Backbone) -> str:
        """How a paper's methods name one of the backbones."""
        if file := self.weights_of(backbone.name):
            return f"{backbone.title.removesuffix(' (untrained)')} with the weights in {file.name}"
        return str(backbone)

    def digests(self, storage: Path | None = None) -> dict[str, str]:
        """Fetches them into the `storage`, so that a mistake is found before a run begins."""
        from sonomatch.models.weights import fetch_weights
        from sonomatch.runs.cache import Cache, cache_root, named_storage

        digests = {}
        for name, spec in self.specs.items():
            if (file := self.weights_of(name)) or name != spec:
                folder = Cache(named_storage(storage) or cache_root()).weights
                digests[f"{name}_digest"] = fetch_weights(spec, folder, file=file).digest
        return digests


class BackboneSettings(WeightsSettings, frozen=True):
    """An experiment on the features of one or more networks that it does not train.

    Args:
        backbone: one or several, each a built-in name, an ONNX file or "hf:OWNER/NAME".
        weights: a file of your own weights for a built-in backbone.

    Example:
        >>> BackboneSettings(backbone=("resnet50", "hf:facebook/dinov2-base")).specs
        {'resnet50': 'resnet50', 'hf_dinov2_base': 'hf:facebook/dinov2-base'}
    """

    backbone: tuple[str, ...] = Field(
        ("resnet18",),
        min_length=1,
        description="The frozen network: a built-in name, FILE.onnx or hf:OWNER/NAME. Repeat it "
        "for several.",
    )

    @field_validator("backbone", mode="before")
    @classmethod
    def _as_specs(cls, given: Any) -> Any:
        """One backbone needs no tuple, and a file may be a `Path`."""
        given = [given] if isinstance(given, str | Path) else given
        if not isinstance(given, list | tuple):
            return given
        return [str(spec) if isinstance(spec, Path) else spec for spec in given]

    @field_serializer("backbone", when_used="json")
    def _without_folders(self, specs: tuple[str, ...]) -> list[str]:
        from sonomatch.models.backbones import onnx_path

        return [file.name if (file := onnx_path(spec)) else spec for spec in specs]

    @model_validator(mode="after")
    def _check_backbones(self) -> Self:
        from sonomatch.models.backbones import onnx_path

        if len(self.specs) < len(self.backbone):
            raise ValueError(
                "expected each backbone once, and files or hub models of different names, found "
                + ", ".join(self.backbone)
            )
        for file in filter(None, map(onnx_path, self.backbone)):
            if not file.is_file():
                raise ValueError(f"expected an ONNX file at {file.absolute()}, found none")
        if self.weights and not any(map(self.weights_of, self.specs)):
            raise ValueError(
                "--weights is for the only backbone, if that is built in, or for VGG19 among "
                f"several; found {', '.join(self.backbone)}"
            )
        return self


class PaperSettings(WeightsSettings, frozen=True):
    """An experiment from one of the papers. `PAPER` holds what `preset="paper"` sets."""

    PAPER: ClassVar[dict[str, Any]] = {}

    preset: Literal["paper"] | None = Field(
        None, description="Use the paper's settings. Any other flag overrides them."
    )
    preprocessing: Preprocessing = Preprocessing()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("covariates") and not given.get("model"):  # An audited model may use them.
            raise ValueError("only `train` takes covariates; leave them out here")
        preset = {"paper_style": True, **cls.PAPER} if given.get("preset") == "paper" else {}
        merged = preset | given
        if isinstance(changes := merged.get("preprocessing"), Preprocessing):
            changes = changes.model_dump(exclude_unset=True)
        if isinstance(changes, dict):
            usual = cls.model_fields["preprocessing"].default.model_dump()
            merged["preprocessing"] = usual | preset.get("preprocessing", {}) | changes
        return merged

    @property
    def paper(self) -> bool:
        return self.preset == "paper"


class FrozenNetworkSettings(BackboneSettings, PaperSettings, frozen=True):
    """An experiment from one of the papers, on frozen networks."""
