"""The tissue in a frame, without the borders, banner and marks that a scanner draws around it."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from PIL import Image

from sonomatch.imaging.crop import resize, resize_outline, square_pixels
from sonomatch.imaging.scan import WHOLE_FRAME, Scan

Window = tuple[float, float, float, float]  # Top, bottom, left and right, in the field's pixels.

SHORTEST_RUN = 0.12  # Of the frame's side. Lines of text are shorter, and tissue is longer.
# In grey levels of 255: a drawn stroke is bright, thin and has a sharp edge, unlike any echo.
STROKE_GREY, STROKE_EDGE, STROKE_CONTRAST, FAINT_CONTRAST = 140, 75, 60, 45
_fields: WeakKeyDictionary[Scan, Field] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Field:
    """The field of view of a scan, with square pixels and with marks painted out.

    Attributes:
        pixels: float32 [rows, columns], in the scanner's greys.
        outline: bool, of the same shape.
        black, white: the greys that `picture` stretches between, which undoes gain and dynamic
            range.
        place: where the field lies in the frame, once that has square pixels.
        frame_shape: of that frame.
    """

    pixels: np.ndarray
    outline: np.ndarray
    black: float
    white: float
    place: tuple[slice, slice]
    frame_shape: tuple[int, int]

    @classmethod
    def of(cls, scan: Scan) -> Field:
        """Made once for as long as the scan lives, since features and heat maps both need it."""
        if (field := _fields.get(scan)) is None:
            field = _fields[scan] = cls._made_from(scan)
        return field

    @classmethod
    def _made_from(cls, scan: Scan) -> Field:
        scan = square_pixels(scan)
        levels = cv2.convertScaleAbs(scan.pixels, alpha=255)
        place = field_of_view(levels)
        inside = scan.outline[place].sum() / scan.outline.sum()
        if inside < 0.8 and scan.outline_kind not in WHOLE_FRAME:
            place = np.s_[:, :]  # The mass lies in a shadow so black that it passed for a border.
        pixels = erase_marks(np.ascontiguousarray(levels[place])) / np.float32(255)
        black, white = np.quantile(resize(pixels, (252, 252), "bilinear"), [0.05, 0.995]).tolist()
        white = max(white, black + 0.02)
        return cls(pixels, scan.outline[place], black, white, place, scan.pixels.shape)

    @property
    def whole(self) -> Window:
        return 0, len(self.pixels), 0, self.pixels.shape[1]

    def around(self, box: Window, margin: float) -> Window:
        """`box` with a margin that grows with it, so that the image's size does not matter."""
        top, bottom, left, right = box
        gap = margin * np.sqrt((bottom - top) * (right - left)) + 0.03 * np.sqrt(self.pixels.size)
        rows, columns = self.pixels.shape
        top, left = max(top - gap, 0), max(left - gap, 0)
        return top, min(bottom + gap, rows), left, min(right + gap, columns)

    def picture(self, window: Window, side: int) -> np.ndarray:
        """The window squeezed to float32 [side, side], in stretched greys."""
        grey = (cut(self.pixels, window, side) - self.black) / (self.white - self.black)
        return 0.9 * grey.clip(0, 1.1)

    def paste(self, values: np.ndarray, window: Window, background: float = 0) -> np.ndarray:
        """The reverse of `cut`: a map of the window, drawn on the whole field."""
        top, bottom, left, right = window
        down, across = (bottom - top) / len(values), (right - left) / values.shape[1]
        shift = [[across, 0, left + (across - 1) / 2], [0, down, top + (down - 1) / 2]]
        drawn = cv2.warpAffine(
            np.float32(values),
            np.array(shift),
            self.pixels.shape[::-1],
            borderMode=cv2.BORDER_REPLICATE,
        )
        pasted = np.full(self.pixels.shape, background, np.float32)
        kept = np.s_[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))]
        pasted[kept] = drawn[kept]
        return pasted

    def in_frame(self, values: np.ndarray) -> np.ndarray:
        """A map of the field, drawn on the frame with square pixels."""
        frame = np.zeros(self.frame_shape, values.dtype)
        frame[self.place] = values
        return frame

    def outline_in(self, scan: Scan, outline: np.ndarray) -> np.ndarray:
        """An outline in the field, on the scan's own pixels."""
        frame = self.in_frame(outline)
        same = frame.shape == scan.pixels.shape
        return frame if same else resize_outline(frame, scan.pixels.shape)


def cut(values: np.ndarray, window: Window, side: int) -> np.ndarray:
    """float32 [side, side]. The window may end between pixels, so small changes stay small."""
    top, bottom, left, right = window
    image = Image.fromarray(np.ascontiguousarray(values, np.float32))
    box = (left, top, right, bottom)
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, box))


def field_of_view(levels: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of uint8 `levels` that hold speckle; all of them if none does."""
    rows = _speckled_rows(levels)
    return rows, _speckled_rows(levels[rows].T)


def erase_marks(levels: np.ndarray) -> np.ndarray:
    """Paint out calipers, labels and boxes in uint8 `levels`.

    Strokes are found by a white top-hat, and filled by Telea's inpainting (J Graph Tools 9:23,
    2004). On some data sets their presence alone tells the label.
    """
    unit = np.sqrt(levels.size) / 500

    def element(rows: float, columns: float) -> np.ndarray:
        return np.ones((2 * round(rows) + 1, 2 * max(round(columns), 1) + 1), np.uint8)

    reach = max(2 * unit, 1)
    contrast = cv2.morphologyEx(levels, cv2.MORPH_TOPHAT, element(reach, reach))
    # Across the beam only: along it, the echoes of a fascia are as sharp as any stroke.
    edge = levels - cv2.erode(levels, element(0, 0.8 * unit))
    certain = (contrast > STROKE_CONTRAST) & (edge > STROKE_EDGE) & (levels > STROKE_GREY)
    if not 0 < certain.mean() < 0.05:  # More than that is no scan, and slow to paint.
        return levels
    near = cv2.dilate(certain.astype(np.uint8), element(5 * unit, 5 * unit))
    marks = cv2.dilate(near & (contrast > FAINT_CONTRAST), element(1, 1))
    return cv2.inpaint(levels, marks, 2, cv2.INPAINT_TELEA)


def _speckled_rows(levels: np.ndarray) -> slice:
    changes = (levels[:, 1:] != levels[:, :-1]).sum(axis=1)
    speckled = changes > 0.1 * np.quantile(changes, 0.9)
    runs = np.flatnonzero(np.diff(speckled, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[np.diff(runs)[:, 0] >= SHORTEST_RUN * len(levels)]
    return slice(int(runs[0, 0]), int(runs[-1, 1])) if len(runs) else slice(None)
