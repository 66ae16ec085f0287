"""Showing the report's blocks in Streamlit, and dragging a box."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st

from sonomatch.data.source import parse_box
from sonomatch.errors import InputError
from sonomatch.report.blocks import Block, Text, png_address, to_html
from sonomatch.report.library import DAMAGE, Library, describe_damage
from sonomatch_dashboard.state import runs_folder


@cache
def component(name: str, *, isolated: bool) -> Any:
    assets = files("sonomatch_dashboard") / "assets"
    html, js = ((assets / f"{name}.{kind}").read_text() for kind in ("html", "js"))
    return st.components.v2.component(name, html=html, js=js, isolate_styles=isolated)


def show(blocks: Sequence[Block], *, key: str | None = None) -> None:
    """The one way by which text from users' files reaches the page; none goes through Markdown."""
    if blocks:
        component("blocks", isolated=False)(data=to_html(blocks), key=key)


def drag_box(
    picture: bytes, *, rows: int, columns: int, aspect: float, key: str, disabled: bool
) -> str:
    """Show a PNG; return "x,y,w,h" as last dragged over it or typed under it, or ""."""
    stage, field = f"stage-{key}", f"box-{key}"

    def dragged() -> None:
        st.session_state[field] = ",".join(map(str, st.session_state[stage]["box"]))

    typed = st.session_state.get(field, "").strip()
    try:
        box = parse_box(typed) if typed and not disabled else None
    except InputError:
        box = None  # The server will say what is wrong with it.
    data = {"rows": rows, "columns": columns, "aspect": aspect, "box": box}
    component("box", isolated=True)(
        data=data | {"picture": png_address(picture)}, key=stage, on_box_change=dragged
    )
    label = "Box as x,y,w,h in pixels from the top left"
    return st.text_input(label, key=field, disabled=disabled).strip()


@contextmanager
def guarded() -> Iterator[None]:
    """Show a mistake or a damaged file as a message, and go on with the page."""
    try:
        yield
    except DAMAGE as error:
        show([Text(describe_damage(error), "warning")])


def heading(title: str, purpose: str) -> None:
    with st.container(gap=None):
        st.subheader(title, anchor=False)
        st.caption(purpose)


def has_results(runs: Library) -> bool:
    """Whether any run has finished. If none has, say how to make one."""
    if not runs.models:
        show([Text(f"There is no finished run in {runs_folder()} yet.", "verdict")])
        st.markdown("See every experiment on a small simulated cohort:")
        st.code("sonomatch demo", language="bash")
        st.markdown("Or train the recommended model on your own data, and open its run:")
        st.code(
            "sonomatch train --data manifest.csv --out runs/first\nsonomatch dashboard runs",
            language="bash",
        )
    return bool(runs.models)
