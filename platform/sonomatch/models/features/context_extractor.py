"""Features of a mass in its surroundings: the whole frame, and a close-up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel

from sonomatch.imaging.crop import inscribed_ellipse, make_crops
from sonomatch.imaging.field import Field, Window, cut
from sonomatch.imaging.pictures import PICTURE_PX
from sonomatch.imaging.preprocessing import PREPROCESSING_VERSION, Preprocessing
from sonomatch.imaging.scan import Scan
from sonomatch.models.backbones import Backbone, get_backbone
from sonomatch.models.features.feature_extractor import Blocks, Runtime
from sonomatch.models.features.tokens import Tokens, sides_of, stages_of, tokens_of
from sonomatch.models.fields import StoredWeights
from sonomatch.models.fitting.heads import Head
from sonomatch.models.runner import runtime_name

Look = Literal["frame", "crop"]
RING = {"frame": 0.05, "crop": 0.1}  # The ring's width, as a share of the picture's side.
CROP_MARGIN = 0.35  # Of the mass's size.
BANDS = 3
PICTURES = Preprocessing(median_px=1, shifts_px=(0,), normalise="none")  # Frames a mass for people.


@dataclass(frozen=True)
class _Picture:
    look: Look
    window: Window
    pixels: np.ndarray
    outline: np.ndarray

    def mirrored(self) -> _Picture:
        return replace(self, pixels=self.pixels[:, ::-1], outline=self.outline[:, ::-1])

    @cached_property
    def regions(self) -> np.ndarray:
        return regions_of(self.outline, self.look)


class ContextExtractor(BaseModel, frozen=True):
    """A frozen network's maps, averaged inside the mass and in a ring around it.

    The network sees the field of view and a crop whose margin grows with the mass, so neither
    depends on the image's size in pixels. The blocks are `<backbone>-<look>.<stage>`. One more,
    `<backbone>-frame.layout`, describes the frame alone, for telling what is no breast ultrasound.

    Attributes:
        mirror: also take the mirror image, as a second row of each block.
    """

    kind: Literal["context"] = "context"
    backbone: str
    weights: StoredWeights
    looks: tuple[Look, ...] = ("frame", "crop")
    mirror: bool = True

    @property
    def network(self) -> Backbone:
        return get_backbone(self.backbone, self.weights)

    @property
    def blocks(self) -> dict[str, Look]:
        stages = stages_of(self.network)
        return {f"{self.backbone}-{look}.{stage}": look for look in self.looks for stage in stages}

    @property
    def layout_block(self) -> str:
        return f"{self.backbone}-frame.layout"

    @property
    def preprocessing(self) -> Preprocessing:
        """How pictures of a mass are framed for people, and how many rows a block has."""
        return PICTURES.model_copy(update={"flip": self.mirror})

    def identity(self, device: str = "cpu") -> list[Any]:
        """All that shapes the features besides the scan, for cache keys."""
        runtime = runtime_name(self.network, device, self.weights.precision)
        return [
            *(self.kind, self.weights.digest, runtime),
            *(PREPROCESSING_VERSION, sorted(self.blocks), self.mirror),
        ]

    def features(self, scan: Scan, runtime: Runtime) -> Blocks:
        """Each block as float32 [1 or 2, d]."""
        return self.features_of([scan], runtime)[0]

    def features_of(self, scans: Sequence[Scan], runtime: Runtime) -> list[Blocks]:
        """Each scan's `features`, with one pass through the network for each look."""
        fields = [_field(scan) for scan in scans]
        rows: dict[str, list[np.ndarray]] = {}
        for look in self.looks:
            for picture, tokens in self._see(fields, look, runtime):
                for stage, maps in tokens.items():
                    pooled = np.tensordot(region_weights(picture.regions, maps), maps, 2)
                    rows.setdefault(f"{self.backbone}-{look}.{stage}", []).append(pooled.ravel())
                if look == "frame":
                    rows.setdefault(self.layout_block, []).append(_layout(maps))
        parts = {
            name: np.split(np.array(own, np.float32), len(scans)) for name, own in rows.items()
        }
        return [{name: parts[name][index] for name in parts} for index in range(len(scans))]

    def evidence(self, scan: Scan, heads: Mapping[str, Head], runtime: Runtime) -> np.ndarray:
        """Each pixel's share of the heads' scores in the picture of the mass [224, 224].

        It is a class activation map (Zhou et al., CVPR 2016) of the unmirrored pictures.
        """
        field, single = _field(scan), self.model_copy(update={"mirror": False})
        total = np.zeros(field.pixels.shape, np.float32)
        for look in self.looks:
            ((picture, tokens),) = single._see([field], look, runtime)
            top, bottom, left, right = picture.window
            for stage, maps in tokens.items():
                head = heads[f"{self.backbone}-{look}.{stage}"]
                weights = region_weights(picture.regions, maps)
                gradients = head.gradient(head.scaler.centre).reshape(len(weights), -1)
                centres = head.scaler.centre.reshape(gradients.shape)
                regions = zip(weights, centres, gradients, strict=True)
                shares = np.sum([w * ((maps - centre) @ g) for w, centre, g in regions], axis=0)
                density = shares.size / ((bottom - top) * (right - left))
                total += field.paste(shares * density, picture.window)
        outline = field.in_frame(_field(scan, as_drawn=True).outline)
        shown = Scan(field.in_frame(total), outline)
        return make_crops(shown, self.preprocessing.unaugmented(), PICTURE_PX)[0].pixels

    def _see(
        self, fields: Sequence[Field], look: Look, runtime: Runtime
    ) -> Iterator[tuple[_Picture, Tokens]]:
        side = sides_of(self.network)[look == "crop"]
        pictures = []
        for field in fields:
            window = field.whole if look == "frame" else field.around(_extent(field), CROP_MARGIN)
            outline = cut(field.outline, window, side)
            picture = _Picture(look, window, field.picture(window, side), outline)
            pictures += [picture, picture.mirrored()] if self.mirror else [picture]
        greys = [picture.pixels for picture in pictures]
        return zip(pictures, tokens_of(greys, self.network, self.weights, runtime), strict=True)


def regions_of(cover: np.ndarray, look: Look) -> np.ndarray:
    """float32 [2, px, px]: inside the outline `cover` [px, px], and a ring around it."""
    inside = cover >= cover.max() / 2
    distance = cv2.distanceTransform((~inside).astype(np.uint8), cv2.DIST_L2, 3)
    return np.array([inside, ~inside & (distance <= RING[look] * len(cover))], np.float32)


def region_weights(regions: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """The regions on the grid of `maps`, as [2, h, w], each summing to one."""
    areas = [cv2.resize(each, maps.shape[1::-1], interpolation=cv2.INTER_AREA) for each in regions]
    # A ring can be empty, around a mass that fills the frame: it then takes the whole picture.
    weights = np.array(areas) + np.float32(1e-6)
    return weights / weights.sum(axis=(1, 2), keepdims=True)


def _field(scan: Scan, *, as_drawn: bool = False) -> Field:
    """A box, or an image cropped to the mass, stands for the ellipse inside it."""
    field = Field.of(scan)
    if as_drawn or not (scan.is_box or scan.outline_kind == "none"):
        return field
    ellipse = inscribed_ellipse(field.outline)
    return replace(field, outline=ellipse) if ellipse.any() else field


def _extent(field: Field) -> Window:
    """The box of the ellipse with the outline's moments, which one stray corner hardly moves."""
    ends = []
    for axis in (1, 0):
        counts = field.outline.sum(axis=axis)
        places = np.arange(len(counts)) + 0.5
        centre = np.average(places, weights=counts)
        reach = 2 * np.sqrt(np.average((places - centre) ** 2, weights=counts) + 1 / 12)
        ends += [float(centre - reach), float(centre + reach)]
    return ends[0], ends[1], ends[2], ends[3]


def _layout(maps: np.ndarray) -> np.ndarray:
    """The mean of the deepest stage in each of `BANDS` depths."""
    bands = np.arange(len(maps)) * BANDS // len(maps)
    return np.concatenate([maps[bands == band].mean(axis=(0, 1)) for band in np.unique(bands)])
