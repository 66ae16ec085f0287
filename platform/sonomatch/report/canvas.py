"""The look that all figures share, and their way to SVG, PDF, TIFF and PNG."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from PIL import Image

from sonomatch.report.palette import INK

Drawing = Callable[[], Figure]

STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,  # A $ in a user's column name is a dollar sign.
    "axes.edgecolor": INK,
    "axes.labelcolor": INK,
    "axes.titlecolor": INK,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # Else every drawing measures the axes again, to find it.
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": INK,
    "grid.alpha": 0.09,
    "xtick.color": INK,
    "ytick.color": INK,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "sonomatch",
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
}
GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.8, "linestyle": ":", "alpha": 0.55}
NO_METADATA = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": {"CreationDate": None},
    "png": {},
}
COLUMN_INCHES = 5.2  # The width at which a figure of one column is drawn.
GUTTER_MM, TIFF_DPI, PRINT_LETTERING = 5, 300, 1.15
_TEXT_SIZES = ("font.size", "axes.titlesize", "legend.fontsize")
_LOCK = threading.Lock()  # matplotlib's settings are global, and each visitor has a thread.


def panels(
    width: float, height: float, *, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of that many inches, and its axes in reading order."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def legend_below(figure: Figure, axes: Axes, *, columns: int = 2) -> None:
    """Name the lines of `axes` under the figure, which grows to make room."""
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    labels = [str(line.get_label()) for line in lines]
    if max(map(len, labels), default=0) * columns > 10 * figure.get_figwidth():
        columns = 1
    figure.set_figheight(figure.get_figheight() + 0.24 * -(-len(lines) // columns))
    figure.legend(
        lines, [shorten(label, 56) for label in labels], loc="outside lower center", ncols=columns
    )


def shorten(text: str, width: int) -> str:
    """Cut from the middle, since names differ at their ends."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def render(drawing: Drawing, formats: Sequence[str], *, marks: Sequence[str] = ()) -> list[bytes]:
    """Draw once, at the size that suits a screen, and encode in each format."""
    return encode(compose(drawing, marks), formats)


def compose(drawing: Drawing, marks: Sequence[str], column_mm: float | None = None) -> Figure:
    """The figure, ready for `encode`, which takes far longer and can run in another process.

    Args:
        marks: such as "simulated data". They head the figure.
        column_mm: a journal's column width, in place of the size that suits a screen. A figure of
            several panels takes two columns.
    """
    with _styled(column_mm):
        figure = drawing()
        if marks:
            line = textwrap.fill(" · ".join(marks).upper(), int(11 * figure.get_figwidth()))
            figure.suptitle(line, fontsize="small", alpha=0.7)
        if column_mm:
            _fit_columns(figure, column_mm)
    return figure


def encode(figure: Figure, formats: Sequence[str], column_mm: float | None = None) -> list[bytes]:
    """A figure from `compose`, with the same `column_mm`, in each format."""
    with _styled(column_mm):
        # Laid out once, where savefig would draw the figure twice for each format.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        return [_encode(figure, kind) for kind in formats]


@contextmanager
def _styled(column_mm: float | None) -> Iterator[None]:
    lettering = _lettering(column_mm) if column_mm else 1.0
    style: Any = STYLE | {key: STYLE[key] * lettering for key in _TEXT_SIZES}
    with _LOCK, matplotlib.rc_context(style), warnings.catch_warnings():
        # The browser sets an SVG's text, so a glyph that matplotlib's font lacks is no loss.
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        yield


def _lettering(column_mm: float) -> float:
    """In print, text shrinks less than its figure: to 7 points in a column of 85 mm."""
    return column_mm / 25.4 / COLUMN_INCHES * PRINT_LETTERING


def _fit_columns(figure: Figure, column_mm: float) -> None:
    scale, lettering = column_mm / 25.4 / COLUMN_INCHES, _lettering(column_mm)
    width, height = figure.get_size_inches()
    millimetres = column_mm if width < 1.2 * COLUMN_INCHES else 2 * column_mm + GUTTER_MM
    figure.set_size_inches(millimetres / 25.4, height * scale)
    for line in figure.findobj(Line2D):
        line.set_linewidth(line.get_linewidth() * lettering)
        line.set_markersize(line.get_markersize() * lettering)


def _encode(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    if kind == "tiff":  # Journals take no alpha channel, which matplotlib always writes.
        figure.savefig(plain := io.BytesIO(), format=kind, dpi=TIFF_DPI)
        picture = Image.open(plain).convert("RGB")
        picture.save(file, "TIFF", compression="tiff_lzw", dpi=(TIFF_DPI, TIFF_DPI))
    else:
        figure.savefig(
            file, format=kind, dpi=170, transparent=kind == "svg", metadata=NO_METADATA[kind]
        )
    return file.getvalue()


def inline_svg(svg: bytes) -> str:
    """An SVG element that takes its ink from the page, and so suits either theme."""
    text = svg.decode()
    return text[text.index("<svg") :].replace(f": {INK}", ": currentColor")
