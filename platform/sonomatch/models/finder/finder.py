"""The finder: it outlines each mass in a frame, or turns a point or a box into an outline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import cv2
import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from sonomatch.imaging.crop import bounds, inscribed_ellipse
from sonomatch.imaging.field import Field, Window
from sonomatch.imaging.preprocessing import PREPROCESSING_VERSION
from sonomatch.imaging.scan import OutlineKind, Scan
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.features.tokens import CROP_PX, FRAME_PX
from sonomatch.models.fields import Array, StoredWeights
from sonomatch.models.finder.decoder import TOKEN_LEVELS, decode, numpy_convolution
from sonomatch.models.finder.looks import BACKBONE, CLOSE_UP_MARGIN, hint_at, look
from sonomatch.models.runner import runtime_name
from sonomatch.models.weights import Weights
from sonomatch.runs.digest import digest

MOST_MASSES = 3
FURTHER_MASS = 1.5  # How far above the threshold a second mass must score.


@dataclass(frozen=True)
class Candidate:
    """An outline in the field of view, with the mean log-odds of the region that proposed it."""

    outline: np.ndarray
    score: float


class Finder(BaseModel, frozen=True):
    """Two decoders on DINOv2-small: one searches the frame, one outlines a close-up.

    Attributes:
        weights: the backbone's.
        frame, close_up: the decoders' weights.
        threshold: the least score of a mass.

    Example:
        >>> finder = load_model("pretrained").finder
        >>> first, *others = finder.find(read_scan(ScanSource("scan.dcm")), Runtime())
        >>> first.outline_kind, first.outline.sum()
    """

    weights: StoredWeights
    frame: dict[str, Array]
    close_up: dict[str, Array]
    threshold: float

    def arrays(self) -> dict[str, np.ndarray]:
        """All but the backbone, for `from_arrays`."""
        decoders = {"frame": self.frame, "close_up": self.close_up}
        flat = {f"{part}/{name}": x for part, own in decoders.items() for name, x in own.items()}
        return flat | {"threshold": np.array(self.threshold)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], weights: Weights) -> Finder:
        def part(prefix: str) -> dict[str, np.ndarray]:
            return {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}

        frame, close_up, threshold = part("frame/"), part("close_up/"), float(arrays["threshold"])
        return cls(weights=weights, frame=frame, close_up=close_up, threshold=threshold)

    def identity(self, device: str = "cpu") -> list[Any]:
        """All that shapes an outline besides the scan, for cache keys."""
        runtime = runtime_name(BACKBONE, device, self.weights.precision)
        return [self.weights.digest, runtime, PREPROCESSING_VERSION, digest(self.arrays())]

    def find(self, scan: Scan, runtime: Runtime) -> list[Scan]:
        """The scan with each mass's outline, the clearest first. A point or a box gives one.

        If there is no mass, the one scan returned has the outline kind "missed".
        """
        field = Field.of(scan)
        if scan.outline_kind == "point":
            candidates = [self._at_point(field, runtime)]
        elif scan.outline_kind == "unknown":
            candidates = self.search(field, runtime)
        else:
            candidates = [self._in_box(field, runtime)]
        kind: OutlineKind = "found" if candidates[0].score >= self.threshold else "missed"
        return [
            replace(scan, outline=field.outline_in(scan, each.outline), outline_kind=kind)
            for each in candidates[: None if kind == "found" else 1]
        ]

    def search(self, field: Field, runtime: Runtime) -> list[Candidate]:
        """The likeliest mass, however unlikely, and then any further one that is clear."""
        odds = self._see(self.frame, field, field.whole, FRAME_PX, runtime)
        candidates: list[Candidate] = []
        for region in _regions(odds)[:MOST_MASSES]:
            score = float(odds[region].mean())
            if not candidates or score >= self.threshold + FURTHER_MASS:
                outline = self._look_closer(field, region, runtime)
                if not any((outline & each.outline).any() for each in candidates):
                    candidates.append(Candidate(outline, score))
        return candidates

    def _at_point(self, field: Field, runtime: Runtime) -> Candidate:
        place = np.argwhere(field.outline).mean(axis=0) + 0.5
        shares = place / field.outline.shape
        regions = _regions(self._see(self.frame, field, field.whole, FRAME_PX, runtime, shares))
        region = next((each for each in regions if each[field.outline].any()), None)
        if region is None:  # Nothing was seen there, so it is small or faint.
            y, x = np.ogrid[: len(field.outline), : field.outline.shape[1]]
            region = np.hypot(y - place[0], x - place[1]) <= 1 + 0.06 * np.sqrt(field.outline.size)
        return Candidate(self._look_closer(field, region, runtime), np.inf)

    def _in_box(self, field: Field, runtime: Runtime) -> Candidate:
        """A quick look first, so that a loose box ends in the same close-up as a tight one."""
        box = field.outline
        rough = self._look_closer(field, inscribed_ellipse(box), runtime, box, mirror=False)
        return Candidate(self._look_closer(field, rough, runtime, box), np.inf)

    def _look_closer(
        self,
        field: Field,
        region: np.ndarray,
        runtime: Runtime,
        within: np.ndarray | None = None,
        *,
        mirror: bool = True,
    ) -> np.ndarray:
        """The close-up's outline of a region; or that region, if the close-up sees little of it."""
        window = field.around(bounds(region), CLOSE_UP_MARGIN)
        odds = self._see(self.close_up, field, window, CROP_PX, runtime, mirror=mirror)
        regions = _regions(odds if within is None else np.where(within, odds, -np.inf))
        outline = max(regions, key=lambda each: (each & region).sum())
        return _filled(outline if (outline & region).sum() > 0.15 * region.sum() else region)

    def _see(
        self,
        decoder: Mapping[str, np.ndarray],
        field: Field,
        window: Window,
        side: int,
        runtime: Runtime,
        point: np.ndarray | None = None,
        *,
        mirror: bool = True,
    ) -> np.ndarray:
        """The log-odds that each pixel of the field lies in a mass, averaged with the mirror's."""
        picture, steps = field.picture(window, side), (1, -1) if mirror else (1,)
        tokens, greys = look([picture[:, ::step] for step in steps], self.weights, runtime)
        grid = tokens.shape[1]
        hint = np.zeros((grid, grid, 1), "f4") if point is None else hint_at(*point, grid=grid)
        hints = np.stack([hint[:, ::step] for step in steps])
        conv = numpy_convolution(decoder)
        odds = decode(np, conv, tokens / np.float32(TOKEN_LEVELS), greys, hints)
        mean = np.mean([each[:, ::step] for each, step in zip(odds, steps, strict=True)], axis=0)
        return field.paste(mean, window, background=-np.inf)


def _regions(odds: np.ndarray) -> list[np.ndarray]:
    """The largest connected regions of likely pixels, clearest first. There is always one."""
    chances = expit(odds)
    likely = chances >= min(0.5, 0.6 * chances.max())
    _, labels, stats, _ = cv2.connectedComponentsWithStats(likely.astype(np.uint8))
    largest = 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:8]
    regions = [labels == label for label in largest]
    return sorted(regions, key=lambda each: -(chances[each].max() ** 4) * np.sqrt(each.sum()))


def _filled(outline: np.ndarray) -> np.ndarray:
    edges, _ = cv2.findContours(
        outline.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return cv2.drawContours(np.zeros(outline.shape, np.uint8), edges, -1, 1, cv2.FILLED) > 0


class _Outlined(Protocol):
    @property
    def outline_kind(self) -> OutlineKind: ...


def without_missed[View: _Outlined](views: Sequence[View]) -> list[View]:
    """A mass's views in which it was not missed; all of them if it was missed in each."""
    return [view for view in views if view.outline_kind != "missed"] or list(views)


def outline_source(given: OutlineKind, used: OutlineKind) -> str:
    """Where the outline that was used came from: drawn, box, point, found, cropped or none."""
    if used == "missed":
        return "none"
    if given == "mask":
        return "box" if used == "found" else "drawn"
    return {"none": "cropped", "unknown": "found"}.get(given, given)
