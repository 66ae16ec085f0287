"""Why a model answered as it did, and how firmly."""

from dataclasses import dataclass

import numpy as np

from sonomatch.imaging.bmode import SWEEP_DB
from sonomatch.imaging.crop import make_crops, resize
from sonomatch.imaging.display import Display
from sonomatch.imaging.perturb import Perturbation, perturb
from sonomatch.imaging.pictures import PICTURE_PX, overlay, picture_crop, png
from sonomatch.models.backbones import get_backbone
from sonomatch.models.features.feature_extractor import FeatureExtractor, Runtime
from sonomatch.models.saved.model import Mass, Model, inputs_of


@dataclass(frozen=True)
class ThresholdSweep:
    """The probability at each reconstruction threshold that got an answer, for one outline.

    The thresholds are `emulated` where there was no RF.
    """

    thresholds_db: tuple[float, ...]
    probabilities: tuple[float, ...]
    low: float
    high: float
    emulated: bool


def evidence_map(model: Model, mass: Mass, runtime: Runtime) -> np.ndarray:
    """The networks' evidence for malignancy [224, 224] over the first scan's first view."""
    inputs = inputs_of(scan.outline_kind for scan in mass.scans)
    heads = model.classifier_for(inputs, mass.covariates).heads
    used = [extractor for extractor in model.extractors if extractor.blocks.keys() & heads.keys()]
    maps = [extractor.evidence(mass.scans[0], heads, runtime) for extractor in used]
    shape = (PICTURE_PX, PICTURE_PX)
    return np.sum([resize(each, shape, "bilinear") * each.size for each in maps], 0) / PICTURE_PX**2


def heat_map(model: Model, mass: Mass, runtime: Runtime) -> bytes:
    """A PNG: orange where the crop looks malignant to the networks, blue where benign."""
    return heat_map_of(model, mass, evidence_map(model, mass, runtime))


def heat_map_of(model: Model, mass: Mass, evidence: np.ndarray) -> bytes:
    grey = picture_crop(mass.scans[0], model.extractors[0].preprocessing).pixels
    return png(overlay(grey, evidence))


def matched_colours(model: Model, mass: Mass) -> np.ndarray | None:
    """RGB [224, 224, 3]: the crop as the matching layer colours it, if the model has one."""
    for extractor in model.extractors:
        if isinstance(extractor, FeatureExtractor) and extractor.matching:
            crop = make_crops(mass.scans[0], extractor.preprocessing.unaugmented(), PICTURE_PX)[0]
            return extractor.matching.colours(crop.pixels, get_backbone(extractor.backbone))
    return None


def colour_image(model: Model, mass: Mass) -> bytes | None:
    """`matched_colours` as a PNG."""
    colours = matched_colours(model, mass)
    return None if colours is None else png(colours)


def colour_layer(model: Model, mass: Mass, display: Display) -> bytes | None:
    """`matched_colours` as a PNG to lay over a display of the first scan."""
    if (colours := matched_colours(model, mass)) is None:
        return None
    opaque = np.dstack([colours, np.ones(colours.shape[:2])])
    return display.layer(opaque, model.extractors[0].preprocessing)


def threshold_sweep(model: Model, mass: Mass, runtime: Runtime) -> ThresholdSweep:
    answers = {}
    for threshold in SWEEP_DB:
        scans = [perturb(scan, Perturbation("threshold", threshold)) for scan in mass.scans]
        probability = model.predict(Mass(scans, mass.covariates), runtime).probability
        if probability is not None:
            answers[threshold] = probability
    values, emulated = tuple(answers.values()), any(scan.decibels is None for scan in mass.scans)
    return ThresholdSweep(tuple(answers), values, min(values), max(values), emulated)
