"""The models that a sweep compares: each backbone with each defence."""

from dataclasses import dataclass
from typing import Any

from sonomatch.experiments.features import Features, Request
from sonomatch.experiments.study import Study
from sonomatch.experiments.sweep.grid import Grid
from sonomatch.experiments.sweep.settings import SweepSettings
from sonomatch.models.features.feature_extractor import FeatureExtractor

# What each defence changes in the preprocessing. A model's first crop is the image as it came.
PREPROCESSING: dict[str, dict[str, Any]] = {
    "standardise": {"normalise": "standardise"},
    "equalise": {"normalise": "equalise"},
    "average": {"reconstructions": (1.0, 0.9, 1.1)},
}


@dataclass(frozen=True)
class SweepArm:
    """One model to fit, with the features of every mass at each setting.

    Attributes:
        features: one for each of the grid's perturbations; any more are only scored.
        trained: which of them it is trained on, the regular one first.
    """

    defence: str
    grid: Grid
    extractor: FeatureExtractor
    features: tuple[Features, ...]
    trained: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"{self.extractor.backbone}-fc" + (
            "" if self.defence == "none" else f"-{self.defence}"
        )

    @property
    def block(self) -> str:
        return f"{self.extractor.backbone}.fc"


def trained_columns(defence: str, grid: Grid) -> tuple[int, ...]:
    return (0, *grid.extremes.values()) if defence == "train-across" else (0,)


def make_arms(study: Study, settings: SweepSettings, grid: Grid) -> list[SweepArm]:
    """Extract the features. Arms with the same preprocessing share theirs."""
    plan = []
    for backbone, spec in settings.specs.items():
        weights = study.weights(spec, settings.weights_of(backbone))
        for defence in settings.defences:
            changes = {"normalise": "none"} | PREPROCESSING.get(defence, {})
            extractor = FeatureExtractor(
                backbone=backbone,
                weights=weights,
                preprocessing=settings.preprocessing.model_copy(update=changes),
                poolings=("fc",),
            )
            plan.append((defence, extractor))
    requests = [
        Request(extractor, change) for _, extractor in plan for change in grid.perturbations
    ]
    with study.run.timed("features"):
        features = iter(study.features(requests))
    return [
        SweepArm(
            defence,
            grid,
            extractor,
            tuple(next(features) for _ in grid.perturbations),
            trained_columns(defence, grid),
        )
        for defence, extractor in plan
    ]
