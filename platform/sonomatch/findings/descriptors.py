"""BI-RADS descriptors of a mass, from linear heads on the features that the classifier reads."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np

from sonomatch.imaging.preprocessing import PREPROCESSING_VERSION
from sonomatch.imaging.scan import Scan
from sonomatch.models.features.context_extractor import ContextExtractor
from sonomatch.models.features.feature_extractor import Blocks
from sonomatch.models.saved.model import Model
from sonomatch.runs.atomic import write_bytes

PACKAGED_HEADS = Path(__file__).with_name("descriptors.npz")
LEAST_KAPPA = 0.4
OUTLINES = ("drawn", "found")
# What is said where each descriptor's head is negative, and where it is positive.
TERMS = {
    "shape": ("oval or round", "irregular"),
    "margin": ("circumscribed", "not circumscribed"),
    **dict.fromkeys(
        ("shadowing", "enhancement", "halo", "anechoic", "hypoechoic", "calcifications"),
        ("no", "yes"),
    ),
}


@dataclass(frozen=True, eq=False)
class DescriptorHeads:
    """A linear head for each descriptor, with its held-out agreement with the reader.

    Attributes:
        names: [k], keys of `TERMS`.
        coefficients: [k, d], on the `blocks` side by side.
        intercepts: [k], so that a positive score means that the sign is there.
        kappas: [k, 2, 3]: for each of `OUTLINES`, Cohen's kappa and its 95% interval.
        positives: [k], the masses in which the reader saw the sign.
        masses: [2], how many each of `OUTLINES` was tested on.
        blocks, weights, preprocessing: the features' names, and the backbone's digest and the
            version of the preprocessing that made them.

    Example:
        >>> packaged_heads().shown("drawn")["shape"] > 0.4
        True
    """

    names: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    kappas: np.ndarray
    positives: np.ndarray
    masses: np.ndarray
    blocks: np.ndarray
    weights: np.ndarray
    preprocessing: np.ndarray

    def save(self, file: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        np.savez(stream := io.BytesIO(), allow_pickle=False, **arrays)
        write_bytes(file, stream.getvalue())

    @classmethod
    def load(cls, file: Path) -> DescriptorHeads:
        with np.load(file, allow_pickle=False) as arrays:
            return cls(**arrays)

    def suits(self, model: Model) -> bool:
        """Whether the model's features are those that the heads were trained on."""
        # A finder holds the published backbone as converted on the machine that trained the
        # model, where the last bits, and so the digest, may have come out otherwise.
        published = {self.weights.item()}
        if model.finder:
            published.add(model.finder.weights.at("float32").digest)
        return self.preprocessing.item() == PREPROCESSING_VERSION and any(
            isinstance(each, ContextExtractor)
            and each.mirror
            and each.weights.at("float32").digest in published
            and each.blocks.keys() >= set(self.blocks.tolist())
            for each in model.extractors
        )

    def shown(self, outline: str) -> dict[str, float]:
        """The kappa of each descriptor that is good enough with a "drawn" or "found" outline."""
        kappas = zip(self.names, self.kappas[:, OUTLINES.index(outline), 0], strict=True)
        return {str(name): float(kappa) for name, kappa in kappas if kappa >= LEAST_KAPPA}

    def describe(self, scans: Sequence[Scan], features: Sequence[Blocks]) -> dict[str, str]:
        """The terms for a mass, from each of its views' features."""
        kinds = {scan.outline_kind for scan in scans}
        if not kinds <= {"mask", "found"}:
            return {}
        shown = self.shown("found" if "found" in kinds else "drawn")
        rows = np.vstack([np.hstack([own[name] for name in self.blocks]) for own in features])
        present = self.coefficients @ rows.mean(axis=0) + self.intercepts > 0
        signs = zip(self.names.tolist(), present.tolist(), strict=True)
        return {name: TERMS[name][sign] for name, sign in signs if name in shown}


@cache
def packaged_heads() -> DescriptorHeads:
    return DescriptorHeads.load(PACKAGED_HEADS)
