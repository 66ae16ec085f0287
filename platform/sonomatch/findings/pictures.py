"""A scan and a heat map as a reader sees them: in true proportions, with outline and scale."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonomatch.imaging.crop import bounds, crop_window, resize, square_pixels
from sonomatch.imaging.display import fitted
from sonomatch.imaging.pictures import overlay
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.imaging.scan import Scan

SCAN_PX, HEAT_MAP_PX = 800, 280  # The longer side.
STRIP_PX, TEXT_PX = 36, 18
BARS_MM = (10, 5, 2, 1)
YELLOW = (240, 228, 66)  # Okabe and Ito's, which is neither of the heat map's colours.


@dataclass(frozen=True, eq=False)
class Mark:
    """A mass to draw: its number, its outline on the scan's pixels, and its depth if measured."""

    number: int
    outline: np.ndarray
    depth_mm: float | None


def scan_picture(scan: Scan, marks: Sequence[Mark]) -> Image.Image:
    """The whole frame, with the scale bar in a strip below it, so that it hides no tissue."""
    extent = np.multiply(scan.pixels.shape, scan.pixel_shape)
    rows, columns = fitted(extent, SCAN_PX)
    per_mm = SCAN_PX / extent.max()
    grey = cv2.convertScaleAbs(resize(scan.pixels, (rows, columns), "bilinear"), alpha=255)
    canvas = np.zeros((rows + STRIP_PX, max(columns, SCAN_PX // 4), 3), np.uint8)
    frame = canvas[:rows, :columns]
    frame[:] = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    for mark in marks:
        _trace(frame, mark.outline)
    picture = Image.fromarray(canvas)
    pen = ImageDraw.Draw(picture)
    down, across = np.divide((rows, columns), scan.pixels.shape)
    for mark in marks:
        top, _, left, _ = bounds(mark.outline)
        corner = max(left * across - 14, 2), max(top * down - TEXT_PX, 2)
        pen.text(corner, str(mark.number), YELLOW, font(), stroke_width=2, stroke_fill="black")
        if mark.depth_mm:  # Shows where the skin was taken to be.
            x, y = np.flatnonzero(mark.outline[top]).mean() * across, top * down
            skin = y - mark.depth_mm * per_mm
            pen.line([(x - 8, skin), (x + 8, skin)], YELLOW, 2)
            for dot in np.arange(skin, y, 8):
                pen.line([(x, dot), (x, dot + 2)], YELLOW, 2)
    middle, legend, length = rows + STRIP_PX // 2, "Scale unknown", 0
    if scan.spacing_mm:
        bar = next((mm for mm in BARS_MM if mm * per_mm <= picture.width / 2), BARS_MM[-1])
        legend, length = f" {bar} mm", round(bar * per_mm)
        pen.rectangle((10, middle - 2, 9 + length, middle + 2), "white")
    pen.text((12 + length, middle), legend, "white", font(), anchor="lm")
    return picture


def heat_map_picture(scan: Scan, evidence: np.ndarray, preprocessing: Preprocessing) -> Image.Image:
    """`evidence` is the model's, over the square into which `preprocessing` squeezes the crop."""
    scan = square_pixels(scan)
    window = crop_window(scan, preprocessing)
    shape = fitted(np.array(scan.pixels[window].shape), HEAT_MAP_PX)
    grey = resize(scan.pixels[window], shape, "bilinear")
    canvas = cv2.convertScaleAbs(overlay(grey, evidence), alpha=255)
    if scan.outline_kind != "none":
        _trace(canvas, scan.outline[window])
    return Image.fromarray(canvas)


def encoded(picture: Image.Image, kind: str) -> bytes:
    """As "jpeg" or "png"."""
    picture.save(stream := io.BytesIO(), kind, quality=90, subsampling=0)
    return stream.getvalue()


@cache
def font() -> Any:
    return ImageFont.load_default(TEXT_PX)


def _trace(canvas: np.ndarray, outline: np.ndarray) -> None:
    """A thin line, since the margin beneath it is what a reader judges."""
    edges, _ = cv2.findContours(outline.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    zoom = np.divide(canvas.shape[1::-1], outline.shape[::-1])
    sixteenths = [np.rint(16 * ((edge + 0.5) * zoom - 0.5)).astype(np.int32) for edge in edges]
    cv2.polylines(canvas, sixteenths, True, YELLOW, 1, cv2.LINE_AA, shift=4)
