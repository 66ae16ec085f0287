"""The script that Streamlit runs for each click."""

import importlib
from functools import partial

import streamlit as st

from sonomatch.findings.results_folder import WORK
from sonomatch.report.blocks import Text, stylesheet
from sonomatch_dashboard import memory, state
from sonomatch_dashboard.widgets import guarded, show

PAGES = {
    "Compare": "compare",
    "Decide": "decide",
    "Cases": "cases",
    "Robustness": "robustness",
    "Search": "search",
    "Try": "try_scan",
    "Review": "review",
}
LAYOUT = """
[data-testid="stMainBlockContainer"] { max-width: 86rem; padding: 4.2rem 3rem 3rem; }
[data-testid="stToolbar"]::before { content: "sonomatch"; font-weight: 700; padding-left: 3rem; }
[data-testid="stMultiSelect"] :is([data-tag], [data-tag] span) { max-width: 24rem; }
/* A chart can hold thousands of points, which would be restyled at each move of a slider. */
.sono .chart { content-visibility: auto; contain-intrinsic-size: auto 24rem; }
"""


def open_page(module: str) -> None:
    runs = state.library()
    with guarded():
        importlib.import_module(f"sonomatch_dashboard.app_pages.{module}").page(runs)
    notices = [f"The run {name} is left out. {reason}" for name, reason in runs.damaged.items()]
    notices += [
        f"The run {name} has no results yet ({entry.run.state}). The Search page shows what it "
        "has recorded."
        for name, entry in runs.entries.items()
        if not entry.models
    ]
    if notices:
        with st.expander(f"Runs without results: {len(notices)}", expanded=True):
            show([Text(notice, "warning") for notice in notices])
    st.caption("sonomatch is research software, not a medical device.")
    memory.write_address()


st.set_page_config(page_title="sonomatch", layout="wide")
st.html(f"<style>{stylesheet()}{LAYOUT}</style>")
first = "review" if (state.runs_folder() / WORK).is_dir() else "compare"
pages = [
    st.Page(
        partial(open_page, module), title=title, url_path=title.lower(), default=module == first
    )
    for title, module in PAGES.items()
]
st.navigation(pages, position="top").run()
