"""The one type of model that every experiment makes, and that evaluation and serving use."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Discriminator, Field, Tag

from sonomatch.errors import InputError
from sonomatch.imaging.scan import OutlineKind, Scan
from sonomatch.models.features.context_extractor import ContextExtractor
from sonomatch.models.features.feature_extractor import Blocks, FeatureExtractor, Runtime
from sonomatch.models.fields import Array
from sonomatch.models.finder.finder import Finder, without_missed
from sonomatch.models.finder.ready_made import ready_made_finders
from sonomatch.models.saved.calibrated_classifier import CalibratedClassifier
from sonomatch.models.saved.out_of_distribution import DistributionCheck
from sonomatch.stats.age import check_age

MODEL_FORMAT = 2
MISSING_INPUT = {
    "outline": "No drawn outline was given; the classifier trained on boxes answered.",
    "covariates": "No covariate was given; the classifier trained without them answered.",
}
FRAMED_OTHERWISE = {
    False: "The model was trained with outlines; the whole image stood in for one.",
    True: "The model was trained on images cropped by hand; this one was cropped by its outline.",
}
NOT_FOUND = "no mass found"
NO_ANSWER = {
    NOT_FOUND: "No mass was found, so there is no answer. That does not rule out a cancer: if you "
    "see a mass, give a point in it, its box or its outline.",
    "unlike the training data": "The image is unlike the training data, so the model gives no "
    "answer. Check that it is B-mode breast ultrasound.",
    "inverted": "The image's greys look inverted, so the model gives no answer. Export it with "
    "echoes bright on black.",
    "upside-down": "The image looks upside-down, so the model gives no answer. Export it with the "
    "skin at the top.",
}


def _kind_of(extractor: Any) -> str:
    return dict(extractor).get("kind", "crop")


Extractor = Annotated[
    Annotated[ContextExtractor, Tag("context")] | Annotated[FeatureExtractor, Tag("crop")],
    Discriminator(_kind_of),
]


@dataclass(frozen=True)
class Mass:
    """One or more views of one mass, with the patient's covariates (NaN or absent if unknown)."""

    scans: Sequence[Scan]
    covariates: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Prediction:
    """The label is "indeterminate" where either number is None.

    Attributes:
        probability: None if the model gives no answer.
        threshold: None if the model's validation was too weak for calls.
        no_answer: the reason for giving none, as a key of `NO_ANSWER`.
    """

    probability: float | None
    label: Literal["benign", "malignant", "indeterminate"]
    threshold: float | None
    model: str
    warnings: tuple[str, ...]
    no_answer: str | None = None


def columns_of(predictions: Sequence[Prediction]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Probabilities and thresholds, NaN where there is none, and the reasons for no answer."""
    probabilities = np.array([each.probability for each in predictions], float)
    thresholds = np.array([each.threshold for each in predictions], float)
    return probabilities, thresholds, [each.no_answer or "" for each in predictions]


def inputs_of(kinds: Iterable[OutlineKind]) -> frozenset[str]:
    """What all of a mass's views share: a drawn "outline", being "cropped", or being "missed"."""
    names, given = {"mask": "outline", "none": "cropped", "missed": "missed"}, set(kinds)
    return frozenset(name for kind, name in names.items() if given == {kind})


class Model(BaseModel, frozen=True):
    """A trained model, as `load_model` returns it.

    Feature extractors describe a scan, and the first classifier whose needs are met makes the
    probability.

    Attributes:
        classifiers: from the most demanding to one that needs nothing.
        covariates: the order of the "covariates" block.
        cropped: whether it was trained on images that were already cropped to the mass.
        near_field_mm: the depth that its RF frames' maximum was sought below.
        finder: its own, which also turns boxes into outlines. A model without one takes boxes as
            they are, and borrows the ready-made finder for points and bare scans.
        signatures: one for each training image, to refuse being tested on them.
        card: the model card.

    Example:
        >>> model = load_model("pretrained")
        >>> model.card["training_data"]["name"]
        'BrEaST + BUSI'
    """

    format_version: int = MODEL_FORMAT
    name: str
    extractors: tuple[Extractor, ...] = Field(min_length=1)
    classifiers: tuple[CalibratedClassifier, ...] = Field(min_length=1)
    covariates: tuple[str, ...] = ()
    cropped: bool = False
    near_field_mm: float = 0
    finder: Finder | None = None
    distribution_check: DistributionCheck | None = None
    signatures: Array | None = None
    card: dict[str, Any] = {}

    def __repr__(self) -> str:
        facts: dict[str, object] = {
            "networks": ", ".join(dict.fromkeys(each.backbone for each in self.extractors)),
            "covariates": ", ".join(self.covariates) or "none",
            "threshold": self.classifiers[0].doubt or f"{self.classifiers[0].threshold:.3f}",
        }
        if data := self.card.get("training_data"):
            facts["trained on"] = f"{data['masses']} masses of {data['name']}"
        if score := self.card.get("held_out", {}).get("auc"):
            facts["held-out AUC"] = f"{score:.3f}"
        return "\n  ".join([f"Model {self.name!r}", *(f"{k}: {v}" for k, v in facts.items())])

    __str__ = __repr__

    def near_field(self, given: float | None) -> float:
        """Another depth would brighten or darken the whole reconstruction."""
        return self.near_field_mm if given is None else given

    def find(self, scan: Scan, runtime: Runtime) -> list[Scan]:
        """The scan with an outline; and if it came bare, once more for each further mass."""
        if not scan.needs_finder(boxes=self.finder is not None):
            return [scan]
        return (self.finder or ready_made_finders(runtime.folder).full).find(scan, runtime)

    def predict(self, mass: Mass, runtime: Runtime | None = None) -> Prediction:
        """Thread-safe. A mass's answer never depends on what else is being predicted."""
        if not mass.scans:
            raise InputError("Expected at least one image of the mass, found none.")
        self.check_covariates(mass.covariates)
        runtime = runtime or Runtime()
        scans = without_missed([self.find(scan, runtime)[0] for scan in mass.scans])
        features = [self.features(scan, runtime) for scan in scans]
        notes = [note for scan in scans for note in scan.notes]
        inputs = inputs_of(scan.outline_kind for scan in scans)
        return self.answer(features, inputs, mass.covariates, notes)

    def check_covariates(self, covariates: Mapping[str, float]) -> None:
        for name, value in covariates.items():
            if name not in self.covariates:
                known = ", ".join(self.covariates) or "none"
                raise InputError(
                    f"The model takes no covariate {name!r} (it takes: {known}). Leave it out."
                )
            if math.isinf(value):
                raise InputError(f"Expected a finite number for {name}, found {value}.")
            check_age(name, value)
            # A year of birth, or an age in days, would otherwise settle the answer on its own.
            low, high = self.card.get("covariate_limits", {}).get(name, (-math.inf, math.inf))
            if value < low or value > high:
                raise InputError(
                    f"Expected {name} between {low:g} and {high:g}, near the training data, found "
                    f"{value:g}. Check its unit, or leave it out."
                )

    def features(self, scan: Scan, runtime: Runtime) -> Blocks:
        return {
            name: block
            for extractor in self.extractors
            for name, block in extractor.features(scan, runtime).items()
        }

    def can_use(
        self,
        classifier: CalibratedClassifier,
        inputs: frozenset[str],
        covariates: Mapping[str, float],
    ) -> bool:
        """Whether a mass with these inputs meets the classifier's needs."""
        known = any(not math.isnan(covariates.get(name, math.nan)) for name in self.covariates)
        return (inputs | {"covariates"} if known else inputs).issuperset(classifier.needs)

    def classifier_for(
        self, inputs: frozenset[str], covariates: Mapping[str, float]
    ) -> CalibratedClassifier:
        return next(each for each in self.classifiers if self.can_use(each, inputs, covariates))

    def answer(
        self,
        features: Sequence[Blocks],
        inputs: frozenset[str],
        covariates: Mapping[str, float],
        notes: Sequence[str] = (),
    ) -> Prediction:
        """The prediction from each scan's features, whether fresh or cached."""
        classifier = self.classifier_for(inputs, covariates)
        warnings = [f"This model was made with {mark}." for mark in self.card.get("marks", ())]
        warnings += dict.fromkeys(notes)
        if self.cropped != ("cropped" in inputs):
            warnings.append(FRAMED_OTHERWISE[self.cropped])
        threshold = None if classifier.doubt else classifier.threshold
        if reason := self._reason_to_decline(features, inputs):
            warned = (*warnings, NO_ANSWER[reason])
            return Prediction(None, "indeterminate", threshold, self.name, warned, reason)
        warnings += [
            MISSING_INPUT[need]
            for need in self.classifiers[0].needs
            if need not in classifier.needs
        ]
        values = np.array([[covariates.get(name, math.nan) for name in self.covariates]])
        if "covariates" in classifier.needs and np.isnan(values).any():
            warnings.append("A covariate is missing; its training mean stood in for it.")
        score = classifier.mass_score([{**blocks, "covariates": values} for blocks in features])
        probability = float(classifier.probability(np.asarray(score)))
        label: Any = "malignant" if probability >= classifier.threshold else "benign"
        if classifier.doubt:
            label = "indeterminate"
            warnings.append(
                f"This model makes no calls: {classifier.doubt}. Train on more patients."
            )
        return Prediction(probability, label, threshold, self.name, tuple(warnings))

    def _reason_to_decline(self, features: Sequence[Blocks], inputs: frozenset[str]) -> str | None:
        if check := self.distribution_check:
            for blocks in features:
                if complaint := check.complaint(blocks[check.block][0]):
                    return complaint
        return NOT_FOUND if "missed" in inputs else None
