"""A scan as a reader sees it: in true proportions, with maps laid over it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from sonomatch.imaging.crop import bounds, crop_window, resize, resize_outline, square_pixels
from sonomatch.imaging.field import field_of_view
from sonomatch.imaging.pictures import png, tint
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.imaging.scan import Scan

CONTEXT_MM, CONTEXT_PX, CONTEXT_SHARE = 5, 50, 0.3
LONGEST_PX, LAYER_PX = 2048, 384
# RF is sampled along the beam far more finely than it resolves.
MOST_ENLARGED = 3

type Contour = list[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Display:
    """A window of a scan, drawn with square pixels.

    Args:
        scan: the frame and its outline.
        window: its rows and columns that are shown; by default all.

    Example:
        >>> display = Display.around(read_scan(ScanSource("scan.dcm", mask="scan.roi")))
        >>> display.greys().shape, display.pixel_mm
        ((260, 410), 0.07)
    """

    scan: Scan
    window: tuple[slice, slice] = (slice(None), slice(None))

    @classmethod
    def around(cls, scan: Scan) -> Self:
        """The mass with the tissue around it, but not the text that surrounds the tissue."""
        box = np.reshape(bounds(scan.outline), (2, 2))
        steps = np.array(scan.pixel_shape)
        least = CONTEXT_MM if scan.spacing_mm else CONTEXT_PX * steps.max()
        margin = max(least, CONTEXT_SHARE * (np.diff(box)[:, 0] * steps).max())
        tissue = field_of_view(cv2.convertScaleAbs(scan.pixels, alpha=255))
        sides = []
        for (start, stop), step, within, size in zip(
            box.tolist(), steps, tissue, scan.pixels.shape, strict=True
        ):
            first, last, _ = within.indices(size)
            gap = round(margin / step)
            # A black shadow can pass for a border, so the mass itself is never cut.
            sides.append(
                slice(min(max(start - gap, first), start), max(min(stop + gap, last), stop))
            )
        return cls(scan, (sides[0], sides[1]))

    @property
    def extent(self) -> np.ndarray:
        """Height and width: in millimetres if the scale is known, and else in proportion."""
        return np.multiply(self.scan.pixels[self.window].shape, self.scan.pixel_shape)

    @property
    def shape(self) -> tuple[int, int]:
        """The scan's own, unless its pixels are not square or it is very large."""
        steps = self.scan.pixel_shape
        finest = max(min(steps), max(steps) / MOST_ENLARGED)
        return fitted(self.extent, min(round(self.extent.max() / finest), LONGEST_PX))

    @property
    def pixel_mm(self) -> float | None:
        return self.scan.spacing_mm and float(self.extent[1] / self.shape[1])

    def greys(self) -> np.ndarray:
        return resize(self.scan.pixels[self.window], self.shape, "bilinear")

    def outline(self) -> np.ndarray:
        return resize_outline(self.scan.outline[self.window], self.shape)

    def heat_layer(self, evidence: np.ndarray, preprocessing: Preprocessing) -> bytes:
        """A translucent PNG of the window, from `evidence` over a network's input."""
        return self.layer(tint(evidence), preprocessing)

    def layer(self, colours: np.ndarray, preprocessing: Preprocessing) -> bytes:
        """A PNG of the window, clear but for RGBA `colours` where a network's input was cut."""
        square = square_pixels(self.scan)
        source = _shares(crop_window(square, preprocessing), square.pixels.shape)
        target = _shares(self.window, self.scan.pixels.shape)
        shape = fitted(self.extent, LAYER_PX)
        corners = (source - target[0]) / (target[1] - target[0]) * shape
        (top, left), (down, across) = corners[0], (corners[1] - corners[0]) / colours.shape[:2]
        # OpenCV counts from the centre of the first pixel.
        move = [[across, 0, left + (across - 1) / 2], [0, down, top + (down - 1) / 2]]
        return png(cv2.warpAffine(np.float32(colours), np.array(move), shape[::-1]))


def contours(outline: np.ndarray) -> list[Contour]:
    """The corners x, y of each edge, with 0, 0 at the first pixel's corner.

    An outline that covers every pixel, as a cropped image's does, has none.
    """
    if outline.all():
        return []
    edges, _ = cv2.findContours(outline.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    smooth = (cv2.approxPolyDP(edge, 0.8, closed=True)[:, 0] + 0.5 for edge in edges)
    return [[(x, y) for x, y in edge.tolist()] for edge in smooth]


def fitted(extent: np.ndarray, longer: int) -> tuple[int, int]:
    """Rows and columns in the proportions of `extent`."""
    rows, columns = np.maximum(np.rint(extent * longer / extent.max()), 1)
    return int(rows), int(columns)


def _shares(window: tuple[slice, slice], shape: tuple[int, ...]) -> np.ndarray:
    """[start or stop, axis], as shares of the frame."""
    ends = [side.indices(size)[:2] for side, size in zip(window, shape, strict=True)]
    return np.transpose(ends) / shape
