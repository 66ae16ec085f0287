"""Pooling: from a backbone's spatial stages to one feature vector a crop."""

from collections.abc import Iterator, Mapping
from typing import Literal

import cv2
import numpy as np

from sonomatch.imaging.crop import bounds, inscribed_ellipse, resize
from sonomatch.models.backbones import Backbone

Pooling = Literal["mp", "fc", "flat", "regions", "box_regions"]
"""
mp: each stage's global average pooling, l2-normalised, joined from shallow to deep.
fc: the backbone's "vector": its first dense layer or its final pooled vector.
flat: the last stage's map, flattened as [rows, columns, channels].
regions: as mp for the last three stages, separately in each of `regions`.
box_regions: the same, knowing only the outline's box.
"""

REGIONS, REGION_STAGES = 4, 3
RIM_SHARE = 0.05  # Half the rim's width, as a share of the crop's side.
EPSILON = 1e-12


def outputs_for(pooling: Pooling, backbone: Backbone) -> tuple[str, ...]:
    """What the runner must return; a stage's mean is cheaper to fetch than its map."""
    if pooling == "mp":
        return tuple(f"{stage}_mean" for stage in backbone.stages)
    if pooling == "fc":
        return ("vector",)
    return backbone.stages[-1:] if pooling == "flat" else backbone.stages[-REGION_STAGES:]


def pool(
    pooling: Pooling, backbone: Backbone, outputs: Mapping[str, np.ndarray], outline: np.ndarray
) -> np.ndarray:
    """One crop's features [d].

    Args:
        pooling: see `Pooling`.
        backbone: the network that the crop went through.
        outputs: the crop's part of what the runner gave for `outputs_for(pooling, backbone)`.
        outline: bool [size, size], the mass within the crop.

    Example:
        >>> pool("fc", get_backbone("tiny"), {"vector": np.ones(48)}, np.ones((64, 64), bool)).shape
        (48,)
    """
    names = outputs_for(pooling, backbone)
    if pooling in ("fc", "flat"):
        return outputs[names[0]].ravel()
    if pooling == "mp":
        means = [outputs[name] for name in names]
    else:
        parts = _parts(pooling, backbone, outputs, outline)
        means = [np.tensordot(weights, stage, 2) for stage, weights in parts]
    return np.concatenate([mean / max(np.linalg.norm(mean), EPSILON) for mean in means])


def evidence(
    pooling: Pooling,
    backbone: Backbone,
    outputs: Mapping[str, np.ndarray],
    outline: np.ndarray,
    gradient: np.ndarray,
    centre: np.ndarray,
) -> np.ndarray:
    """Each pixel's share [size, size] of `gradient · (features - centre)`: a class activation map.

    See Zhou et al., "Learning Deep Features for Discriminative Localization" (2016). `outputs`
    holds every stage's map, and the features must be a sum over the maps' positions.
    """
    last = outputs[backbone.stages[-1]]
    if pooling == "flat":
        shares = (gradient * (last.ravel() - centre)).reshape(last.shape).sum(axis=-1)
        return _spread(shares, outline.shape)
    if pooling == "fc":
        return _spread((last - centre) @ gradient / last[..., 0].size, outline.shape)
    total, start = np.zeros(outline.shape), 0
    for stage, weights in _parts(pooling, backbone, outputs, outline):
        span = slice(start, start := start + stage.shape[-1])
        norm = max(np.linalg.norm(np.tensordot(weights, stage, 2)), EPSILON)
        total += _spread(weights * ((stage / norm - centre[span]) @ gradient[span]), outline.shape)
    return total


def regions(outline: np.ndarray) -> list[np.ndarray]:
    """Inside the mass, on its rim, outside it, and behind it, where shadowing shows."""
    radius = max(round(RIM_SHARE * len(outline)), 1)
    mask = outline.astype(np.uint8)
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    distance = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3)
    rim = np.where(outline, depth, distance) <= radius
    behind = np.maximum.accumulate(outline, axis=0) & ~outline
    behind[: sum(bounds(outline)[:2]) // 2] = False
    return [outline, rim, ~outline, behind]


def pooling_weights(
    pooling: Pooling, backbone: Backbone, outputs: Mapping[str, np.ndarray], outline: np.ndarray
) -> dict[str, np.ndarray]:
    """For each stage that is pooled, weights [parts, h, w] that sum to one in each part."""
    if pooling == "mp":
        stages, areas = backbone.stages, [np.ones_like(outline)]
    else:
        stages = backbone.stages[-REGION_STAGES:]
        areas = regions(inscribed_ellipse(outline) if pooling == "box_regions" else outline)

    def weights(area: np.ndarray, name: str) -> np.ndarray:
        # A region can be empty, as behind a mass at the image's foot: it takes the whole crop.
        cover = resize(area, outputs[name].shape[:2], "box") + 1e-6
        return cover / cover.sum()

    return {name: np.array([weights(area, name) for area in areas]) for name in stages}


def _parts(
    pooling: Pooling, backbone: Backbone, outputs: Mapping[str, np.ndarray], outline: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each (map [h, w, c], weights [h, w]), in the features' order."""
    for name, parts in pooling_weights(pooling, backbone, outputs, outline).items():
        for weights in parts:
            yield outputs[name], weights


def _spread(shares: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return resize(shares, shape, "bilinear") * (shares.size / (shape[0] * shape[1]))
