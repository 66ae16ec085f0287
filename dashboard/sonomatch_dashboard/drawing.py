"""The viewer, with a pen."""

from collections.abc import Callable, Sequence

import numpy as np
import streamlit as st

from sonomatch.data.source import Box
from sonomatch.report.blocks import TEMPLATES
from sonomatch.report.viewer import Viewer
from sonomatch_dashboard.widgets import component

type Stroke = Sequence[Sequence[float]]


def draw_on(
    viewer: Viewer, on_stroke: Callable[[Stroke], None], *, key: str, trace: bool = False
) -> None:
    """Show a viewer, and report each stroke's corners as x, y in the scan's pixels.

    A click has one corner. A drag has the four of its box or, with `trace`, those of its path.
    `key` must name the scan, so that no stroke reaches another.
    """

    def stroked() -> None:
        if corners := st.session_state[key].get("stroke"):
            on_stroke(corners)

    html = TEMPLATES.from_string('{% from "viewer.html" import viewer %}{{ viewer(view) }}')
    data = {"html": html.render(view=viewer), "trace": trace}
    component("drawing", isolated=False)(data=data, key=key, on_stroke_change=stroked)


def box_of(stroke: Stroke) -> Box:
    (left, top), (right, bottom) = np.rint([np.min(stroke, 0), np.max(stroke, 0)]).astype(int)
    return int(left), int(top), int(right - left), int(bottom - top)
