"""Crops and heat maps as 8-bit pictures."""

import io

import numpy as np
from PIL import Image

from sonomatch.imaging.crop import Crop, make_crops, resize
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.imaging.scan import Scan

PICTURE_PX = 224
MM_PER_INCH = 25.4
# Okabe and Ito's vermilion and sky blue, which colour-blind readers can tell apart.
MALIGNANT, BENIGN = np.array([213, 94, 0]) / 255, np.array([86, 180, 233]) / 255


def picture_crop(scan: Scan, preprocessing: Preprocessing) -> Crop:
    """The model's first view, in the scanner's own greys."""
    plain = preprocessing.unaugmented().model_copy(update={"normalise": "none"})
    return make_crops(scan, plain, PICTURE_PX)[0]


def tint(evidence: np.ndarray) -> np.ndarray:
    """RGBA [rows, columns, 4]: orange where `evidence` is positive, blue where it is negative."""
    strength = 0.65 * np.abs(evidence) / max(np.abs(evidence).max(), 1e-12)
    return np.dstack([np.where(evidence[..., None] > 0, MALIGNANT, BENIGN), strength])


def overlay(grey: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """RGB [rows, columns, 3]: `grey` under the `tint` of `evidence`."""
    colour, strength = np.dsplit(tint(resize(evidence, grey.shape, "bilinear")), [3])
    return grey[..., None] * (1 - strength) + colour * strength


def png(picture: np.ndarray, pixel_mm: float | None = None) -> bytes:
    """Encode grey, RGB or RGBA values in 0..1, with the size of a pixel if it is given."""
    buffer = io.BytesIO()
    levels = np.rint(np.clip(picture, 0, 1) * 255).astype(np.uint8)
    dpi = pixel_mm and (MM_PER_INCH / pixel_mm,) * 2
    Image.fromarray(levels).save(buffer, "png", compress_level=1, dpi=dpi)
    return buffer.getvalue()
