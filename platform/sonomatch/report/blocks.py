"""The pieces that pages are made of, and the one way from them to HTML, which escapes all text."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import jinja2
import pandas as pd

from sonomatch.report.canvas import Drawing, inline_svg, render
from sonomatch.report.palette import Pens

if TYPE_CHECKING:
    from sonomatch.report.viewer import Viewer


@dataclass(frozen=True)
class Text:
    text: str
    tone: str = "plain"  # or heading, subheading, verdict, note, warning


@dataclass(frozen=True)
class Items:
    title: str
    items: Sequence[str]


@dataclass(frozen=True)
class Marks:
    marks: Sequence[str]


@dataclass(frozen=True)
class Scope:
    """What the figures below are of: a label and its value each."""

    facts: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Tiles:
    """Headline figures: a label, its value and a line of detail each."""

    tiles: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Confusion:
    tp: int
    fp: int
    tn: int
    fn: int


@dataclass(frozen=True, eq=False)
class Table:
    """`frame` holds what is shown. Its first `names` columns name the row, with swatches."""

    title: str
    frame: pd.DataFrame
    caption: str = ""
    pens: Pens = field(default_factory=dict)
    names: int = 1
    prose: bool = False  # Cells are words, to be set left and wrapped.


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    drawing: Drawing
    caption: str = ""
    marks: Sequence[str] = ()
    wide: bool = False
    files: dict[str, bytes] = field(default_factory=dict)

    def encode(self, *formats: str) -> dict[str, bytes]:
        """The figure in these formats, drawn only if one of them is new."""
        if new := [kind for kind in formats if kind not in self.files]:
            drawn = render(self.drawing, new, marks=self.marks)
            self.files.update(zip(new, drawn, strict=True))
        return self.files


@dataclass(frozen=True)
class Card:
    """One mass. It has a viewer, or pictures that are each a label and a PNG."""

    title: str
    pictures: Sequence[tuple[str, bytes]]
    facts: Sequence[tuple[str, str]]
    wrong: bool = False
    viewer: Viewer | None = None
    note: str = ""


@dataclass(frozen=True)
class Gallery:
    title: str
    cards: Sequence[Card]
    caption: str = ""


@dataclass(frozen=True)
class Row:
    """Columns side by side, or stacked where the window is narrow."""

    columns: Sequence[Sequence[Block]]


Block = Text | Items | Marks | Scope | Tiles | Confusion | Table | Chart | Gallery | Row


def png_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sonomatch.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.filters.update(
    kind=lambda block: type(block).__name__, png=png_address, inline=inline_svg
)


def side_by_side(*blocks: Block) -> list[Block]:
    """Rows of two."""
    return [Row([[block] for block in blocks[i : i + 2]]) for i in range(0, len(blocks), 2)]


def to_html(blocks: Sequence[Block]) -> str:
    return TEMPLATES.get_template("blocks.html").render(blocks=blocks)


def stylesheet() -> str:
    return "".join(TEMPLATES.get_template(f"{name}.css").render() for name in ("blocks", "viewer"))


def leaves(blocks: Sequence[Block]) -> Iterator[Block]:
    """The blocks in reading order, with rows opened."""
    for block in blocks:
        if isinstance(block, Row):
            for column in block.columns:
                yield from leaves(column)
        else:
            yield block


def file_stem(title: str) -> str:
    """A name that is safe on any file system."""
    return re.sub(r"[^a-z0-9]+", "_", title.lower().replace("γ", "gamma")).strip("_")[:80]
