"""Showing the report's blocks in Streamlit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st

from sonomatch.report.blocks import Block, Text, to_html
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
