"""Decide: what acting on a model would mean."""

import streamlit as st

from sonomatch.report.library import Library
from sonomatch.report.sections import decide
from sonomatch.report.selection import Selection
from sonomatch.report.wording import column_title
from sonomatch_dashboard.choice import choose_model, choose_threshold
from sonomatch_dashboard.state import kept
from sonomatch_dashboard.widgets import has_results, heading, show


def page(runs: Library) -> None:
    heading(
        "What would acting on the model mean?",
        "Move the threshold to trade needless biopsies against missed cancers.",
    )
    if not has_results(runs):
        return
    chosen = choose_model(runs)
    model = chosen.leading
    _threshold(chosen, model)
    show(kept(decide.distributions, chosen, model))
    show(kept(decide.worth, chosen))
    show(kept(decide.reader_agreement, chosen))
    _subgroups(chosen, model)


@st.fragment
def _threshold(chosen: Selection, model: str) -> None:
    moved = choose_threshold(chosen)
    show([*moved.preamble(), *decide.at_threshold(chosen, moved.threshold)], key="at-threshold")


@st.fragment
def _subgroups(chosen: Selection, model: str) -> None:
    if columns := decide.subgroup_columns(chosen.panel.cases):
        column = st.selectbox("Subgroups by", columns, format_func=column_title, width=360)
        show(kept(decide.subgroups, chosen, column, (model,)))
    else:
        st.caption("For results by subgroup, give an experiment `--subgroup COLUMN`.")
