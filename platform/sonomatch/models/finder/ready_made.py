"""The finder that ships in the package, with the variants that keep a study's figures honest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from sonomatch.models.backbones.dinov2 import DINOV2_SMALL
from sonomatch.models.finder.finder import Finder
from sonomatch.models.weights import Precision, Weights, fetch_weights

PACKAGED = Path(__file__).parents[1] / "pretrained"
ALL_SETS = "all"


@dataclass(frozen=True)
class Finders:
    """One finder trained on several data sets, and one for each set that never saw it.

    Attributes:
        full: trained on all the sets.
        without: by the name of the set that was left out.
        signatures: of each set's images.
    """

    full: Finder
    without: Mapping[str, Finder]
    signatures: Mapping[str, np.ndarray]

    def save(self, folder: Path) -> None:
        """A compressed file a finder and a set. The backbone's weights are not written."""
        for name, finder in {ALL_SETS: self.full, **self.without}.items():
            _save(folder / "finders" / f"{name}.npz", finder.arrays())
        for name, signatures in self.signatures.items():
            _save(folder / "signatures" / f"{name}.npz", {"signatures": signatures})

    @classmethod
    def load(cls, folder: Path, weights: Weights) -> Finders:
        finders = {
            name: Finder.from_arrays(arrays, weights)
            for name, arrays in _load(folder / "finders").items()
        }
        signatures = {name: own["signatures"] for name, own in _load(folder / "signatures").items()}
        return cls(finders.pop(ALL_SETS), finders, signatures)


@cache
def ready_made_finders(weights_folder: Path, precision: Precision = "float32") -> Finders:
    """The packaged finders. Their backbone is downloaded, unless `weights_folder` has it."""
    return Finders.load(PACKAGED, fetch_weights(DINOV2_SMALL, weights_folder).at(precision))


def _save(file: Path, arrays: Mapping[str, np.ndarray]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(file, allow_pickle=False, **arrays)


def _load(folder: Path) -> dict[str, dict[str, np.ndarray]]:
    loaded = {}
    for file in sorted(folder.glob("*.npz")):
        with np.load(file, allow_pickle=False) as arrays:
            loaded[file.stem] = dict(arrays)
    return loaded
