"""Feature extractors: each turns a scan into named blocks of features, a row an augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from sonomatch.imaging.crop import Crop, make_crops
from sonomatch.imaging.preprocessing import PREPROCESSING_VERSION, Preprocessing
from sonomatch.imaging.scan import Scan
from sonomatch.models.backbones import Backbone, get_backbone
from sonomatch.models.features.matching import MatchingLayer
from sonomatch.models.features.pooling import Pooling, evidence, outputs_for, pool
from sonomatch.models.fields import StoredWeights
from sonomatch.models.fitting.heads import Head
from sonomatch.models.runner import Runner, load_runner, runtime_name
from sonomatch.models.weights import Weights
from sonomatch.runs.cache import Cache, cache_root

Blocks = dict[str, np.ndarray]
OCCLUSION_GRID = 5


@dataclass(frozen=True)
class Runtime:
    """How networks are run.

    Args:
        folder: where their exports are kept; by default in the cache.
        threads: by default, one for each core.

    Example:
        >>> Runtime(Path("weights"), threads=2).threads
        2
    """

    folder: Path = field(default_factory=lambda: Cache(cache_root()).weights)
    threads: int | None = None

    def runner(self, backbone: Backbone, weights: Weights, outputs: tuple[str, ...]) -> Runner:
        return load_runner(backbone, weights, outputs, folder=self.folder, threads=self.threads)


class FeatureExtractor(BaseModel, frozen=True):
    """Preprocessing, matching layer, backbone and pooling. Its blocks are `<backbone>.<pooling>`.

    Args:
        backbone: a built-in backbone's name, or a custom one's `backbone_name`.
        weights: from `fetch_weights`.
        preprocessing: how the crops are made.
        poolings: those besides mp, which is free and detects out-of-distribution inputs.
        matching: a learned layer, in place of the backbone's usual normalisation.
        silhouette: the network sees the outline in place of the image, and the blocks are
            `<backbone>-silhouette.<pooling>`.

    Example:
        >>> runtime = Runtime()
        >>> weights = fetch_weights("tiny", runtime.folder)
        >>> tiny = FeatureExtractor(backbone="tiny", weights=weights, preprocessing=Preprocessing())
        >>> tiny.features(scan, runtime)["tiny.mp"].shape
        (6, 96)
    """

    backbone: str
    weights: StoredWeights
    preprocessing: Preprocessing
    poolings: tuple[Pooling, ...] = ()
    matching: MatchingLayer | None = None
    silhouette: bool = False

    @property
    def network(self) -> Backbone:
        return get_backbone(self.backbone, self.weights)

    @property
    def blocks(self) -> dict[str, Pooling]:
        name = self.backbone + ("-silhouette" if self.silhouette else "")
        return {f"{name}.{pooling}": pooling for pooling in ("mp", *self.poolings)}

    @property
    def layer(self) -> MatchingLayer:
        """The learned matching layer, or else the backbone's usual preprocessing."""
        return self.matching or MatchingLayer.usual(self.network)

    def is_spatial(self, pooling: Pooling) -> bool:
        """Whether its heat map takes one pass. Otherwise it takes one for each hidden tile."""
        return self.network.has_maps and (pooling != "fc" or self.network.vector_is_pooled)

    def identity(self, device: str = "cpu") -> list[Any]:
        """All that shapes the features besides the scan, for cache keys."""
        runtime = runtime_name(self.network, device, self.weights.precision)
        return [
            *(self.weights.digest, runtime, sorted(self.blocks)),
            *(PREPROCESSING_VERSION, self.preprocessing.model_dump(), self.layer.model_dump()),
        ]

    def crops(self, scan: Scan) -> list[Crop]:
        crops = make_crops(scan, self.preprocessing, self.network.input_px)
        return [crop.silhouette() for crop in crops] if self.silhouette else crops

    def features(self, scan: Scan, runtime: Runtime) -> Blocks:
        """Each block as float32 [augmentations, d]."""
        return self.features_of([scan], runtime)[0]

    def features_of(self, scans: Sequence[Scan], runtime: Runtime) -> list[Blocks]:
        """Each scan's `features`, from one pass: a network is slower on few images at a time."""
        blocks = self._pool([crop for scan in scans for crop in self.crops(scan)], runtime)
        parts = {name: np.split(block, len(scans)) for name, block in blocks.items()}
        return [{name: parts[name][index] for name in parts} for index in range(len(scans))]

    def evidence(self, scan: Scan, heads: dict[str, Head], runtime: Runtime) -> np.ndarray:
        """Where in the unaugmented crop [size, size] the heads find signs of malignancy."""
        backbone = self.network
        plain = self.model_copy(update={"preprocessing": self.preprocessing.unaugmented()})
        crop = plain.crops(scan)[0]
        outputs = self._run([crop], runtime, also=backbone.stages)[0]
        total = np.zeros(crop.pixels.shape)
        for block, pooling in self.blocks.items():
            if not (head := heads.get(block)):
                continue
            if self.is_spatial(pooling):
                parts = pooling, backbone, outputs, crop.outline
                total += evidence(*parts, head.gradient(pool(*parts)), head.scaler.centre)
            else:
                total += self._occlude(crop, block, head, runtime)
        return total

    def _run(
        self, crops: list[Crop], runtime: Runtime, also: tuple[str, ...] = ()
    ) -> list[dict[str, np.ndarray]]:
        backbone = self.network
        names = {name for kind in self.blocks.values() for name in outputs_for(kind, backbone)}
        runner = runtime.runner(backbone, self.weights, tuple(sorted({*names, *also})))
        outputs = runner(self.layer(np.stack([crop.pixels for crop in crops])))
        return [{name: outputs[name][index] for name in outputs} for index in range(len(crops))]

    def _pool(self, crops: list[Crop], runtime: Runtime) -> Blocks:
        backbone = self.network
        passes = list(zip(self._run(crops, runtime), crops, strict=True))
        return {
            block: np.array(
                [pool(pooling, backbone, outputs, crop.outline) for outputs, crop in passes],
                np.float32,
            )
            for block, pooling in self.blocks.items()
        }

    def _occlude(self, crop: Crop, block: str, head: Head, runtime: Runtime) -> np.ndarray:
        """How far the score falls when each tile is greyed out (Zeiler and Fergus, 2014)."""
        band = np.arange(len(crop.pixels)) * OCCLUSION_GRID // len(crop.pixels)
        tiles = band[:, None] * OCCLUSION_GRID + band
        hidden = [
            Crop(np.where(tiles == tile, crop.pixels.mean(), crop.pixels), crop.outline, None)
            for tile in range(OCCLUSION_GRID**2)
        ]
        scores = head(self._pool([crop, *hidden], runtime)[block])
        return ((scores[0] - scores[1:]) / np.bincount(tiles.ravel()))[tiles]
