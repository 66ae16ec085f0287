"""Measurement marks burnt into an image: a + or × of any colour, solid, dotted or open.

Echoes make thin bright lines too, but nearly all of them lie across the beam. Four that meet in a
point, each standing out from both its sides, are drawn. Letters are told by the ink around them.
"""

from collections.abc import Iterator
from functools import cache
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from sonomatch.imaging.crop import bounds
from sonomatch.imaging.scan import Scan

MARGIN_PX = 25
MAX_SIDE_PX = 1600
# How far to shrink the image, and an arm's first and last pixel from the mark's centre.
SIZES = ((1, 2, 3), (1, 2, 5), (2, 2, 4), (4, 2, 4))
PLUS, CROSS = np.array([(0, 1), (1, 0)]), np.array([(1, 1), (1, -1)])
# In units of the speckle's own thin lines. Calipers come in pairs, so two fainter marks will do.
ONE_MARK = 8.0
TWO_MARKS = 3.5
QUIET_GREY = 3
APART_PX = 12
MAX_CANDIDATES = 40
AROUND_PX = 9
MAX_STRAY_INK = 0.04


class Mark(NamedTuple):
    strength: float
    x: int
    y: int


def has_calipers(scan: Scan) -> bool:
    """Whether marks stand at the mass or, if it has no outline, anywhere on the tissue.

    Args:
        scan: a B-mode frame. Its `chroma` shows coloured marks that are no brighter than tissue.

    Example:
        >>> has_calipers(read_scan(ScanSource("IM0001", mask="IM0001.roi")))
        True
    """
    outlined = scan.outline_kind in ("mask", "box")
    marks = sorted(_search(scan, outlined), reverse=True)
    if not marks:
        return False
    best = marks[0]
    # Far from a mass, one mark may be the probe's logo or a body mark.
    return (outlined and best.strength > ONE_MARK) or any(
        np.hypot(mark.x - best.x, mark.y - best.y) > APART_PX for mark in marks
    )


def _search(scan: Scan, outlined: bool) -> Iterator[Mark]:
    window: tuple[slice, slice] = np.s_[:, :]
    if outlined:
        top, bottom, left, right = bounds(scan.outline)
        rows = slice(max(top - MARGIN_PX, 0), bottom + MARGIN_PX)
        window = rows, slice(max(left - MARGIN_PX, 0), right + MARGIN_PX)
    grey = cv2.convertScaleAbs(scan.pixels[window], alpha=255)
    planes = [grey, 255 - grey] + ([] if scan.chroma is None else [scan.chroma[window]])
    enlarged = max(grey.shape) // MAX_SIDE_PX + 1
    for shrink, first, last in SIZES:
        step = shrink * enlarged
        for plane in planes:
            size = [max(side // step, 1) for side in plane.shape[::-1]]
            small = cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
            for strength, x, y in _marks(small, first, last):
                # Text and scales stand on black beside the scan, but so may a cyst's calipers.
                if outlined or _on_tissue(grey, x * step, y * step):
                    yield Mark(strength, x * step, y * step)


def _on_tissue(grey: np.ndarray, x: int, y: int) -> bool:
    return bool(np.median(cv2.getRectSubPix(grey, (15, 15), (x, y))) >= QUIET_GREY)


def _marks(plane: np.ndarray, first: int, last: int) -> Iterator[Mark]:
    """Bright marks of one size. A mark's strength is the contrast of its faintest arm."""
    arms = [
        [a for step in shape for a in _arms(plane, step, first, last)] for shape in (PLUS, CROSS)
    ]
    noise = median([cv2.norm(arm, cv2.NORM_L2) for four in arms for arm in four])
    unit = noise / np.sqrt(plane.size) + QUIET_GREY
    for shape, four in zip((PLUS, CROSS), arms, strict=True):
        faintest = np.minimum.reduce(four)
        for _ in range(MAX_CANDIDATES):
            _, contrast, _, (x, y) = cv2.minMaxLoc(faintest)
            if contrast <= TWO_MARKS * unit:
                break
            cv2.circle(faintest, (x, y), last, 0, cv2.FILLED)
            if _stray_ink(plane, x, y, shape, last) <= MAX_STRAY_INK:
                yield Mark(float(contrast / unit), x, y)


def _arms(plane: np.ndarray, step: np.ndarray, first: int, last: int) -> list[np.ndarray]:
    """By how much the mean along each of two opposite arms exceeds that along its brighter side."""
    reach = first + last + 4
    down, across = step.tolist()
    padded = cv2.copyMakeBorder(plane, *[reach] * 4, cv2.BORDER_REPLICATE)
    means = cv2.filter2D(padded, -1, _along_arm(down, across, first, last))

    def at(along: int, aside: int) -> np.ndarray:
        top, left = reach + along * down + aside * across, reach + along * across - aside * down
        return means[top : top + plane.shape[0], left : left + plane.shape[1]]

    side = 1 if down and across and last <= 3 else 2
    return [
        cv2.subtract(at(start, 0), cv2.max(at(start, side), at(start, -side)))
        for start in (0, -first - last)
    ]


@cache
def _along_arm(down: int, across: int, first: int, last: int) -> np.ndarray:
    """The kernel that takes the mean along one arm."""
    kernel, steps = np.zeros((2 * last + 1,) * 2, np.float32), np.arange(first, last + 1)
    kernel[last + steps * down, last + steps * across] = 1 / len(steps)
    return kernel


def _stray_ink(plane: np.ndarray, x: int, y: int, shape: np.ndarray, last: int) -> float:
    """The share of the pixels around a mark, and off its arms, that are nearly as bright as it.

    A caliper's number and its dotted line lie to one side, so the fullest quarter is left out.
    """
    patch = cv2.getRectSubPix(plane, (2 * AROUND_PX + 1,) * 2, (x, y))
    down, across = np.mgrid[-AROUND_PX : AROUND_PX + 1, -AROUND_PX : AROUND_PX + 1]
    off = np.min([abs(down * step[1] - across * step[0]) for step in shape], axis=0)
    on_arms = patch[(off == 0) & (np.maximum(abs(down), abs(across)) <= last)]
    ink, paper = np.percentile(on_arms, 80), np.percentile(patch, 30)
    stray = patch > paper + 0.7 * (ink - paper)
    first, second = (down * step[0] + across * step[1] > 0 for step in shape)
    quarters = 2 * first + second
    shares = [stray[(off > 1) & (quarters == quarter)].mean() for quarter in range(4)]
    return float(np.mean(sorted(shares)[:3]))
