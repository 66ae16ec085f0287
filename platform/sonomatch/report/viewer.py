"""The viewer that Cases, Try, Review and the report share. It needs no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from sonomatch.imaging.display import Contour, Display
from sonomatch.imaging.pictures import png
from sonomatch.imaging.scan import Scan

HEAT_MAP, COLOURS = "Heat map", "Matching layer"
HEAT_MAP_KEY = (
    "In a heat map, orange regions raise the score for malignancy and blue regions lower it."
)
BARS_MM = (20, 10, 4, 2, 1)  # Each also halves and quarters into a plain number, for the zoom.

type Layers = Mapping[str, Sequence[bytes]]


@dataclass(frozen=True)
class Viewer:
    """One picture with a scale bar, a zoom, and a switch for its outlines and for each layer.

    Args:
        picture: a grey PNG.
        size: the columns and rows that `outlines` are counted in.
        aspect: the picture's true width over its height; None if it is known only stretched.
        width_mm: of the whole picture, if known.
        outlines: each mass's contours. Several masses are numbered.
        layers: by the name of their switch, the PNGs that cover the picture.

    Example:
        >>> to_html([Gallery("", [Card("Case 1", [], [], viewer=Viewer.of(scan))])])
    """

    picture: bytes
    size: tuple[int, int]
    aspect: float | None
    width_mm: float | None = None
    outlines: Sequence[Sequence[Contour]] = ()
    layers: Layers = field(default_factory=dict)

    @classmethod
    def of(
        cls, scan: Scan, outlines: Sequence[Sequence[Contour]] = (), layers: Layers | None = None
    ) -> Self:
        """A whole frame, with outlines in the scan's own pixels."""
        display, (rows, columns) = Display(scan), scan.pixels.shape
        height, width = display.extent.tolist()
        width_mm = scan.spacing_mm and width
        layers = {name: pictures for name, pictures in (layers or {}).items() if pictures}
        return cls(
            png(display.greys()), (columns, rows), width / height, width_mm, outlines, layers
        )

    @property
    def bar_mm(self) -> int:
        return next((mm for mm in BARS_MM if 3 * mm <= (self.width_mm or 0)), BARS_MM[-1])

    @property
    def boxes(self) -> dict[int, tuple[float, ...]]:
        """By its number, each outlined mass's left, top, right and bottom in percent."""
        boxes = {}
        for number, outline in enumerate(self.outlines, 1):
            if corners := [corner for contour in outline for corner in contour]:
                xs, ys = zip(*corners, strict=True)
                ends = zip((min(xs), min(ys), max(xs), max(ys)), self.size * 2, strict=True)
                boxes[number] = tuple(round(100 * end / side, 2) for end, side in ends)
        return boxes
