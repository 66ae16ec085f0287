"""Decide: what acting on a model would mean."""

import streamlit as st

from sonomatch.report.blocks import Text
from sonomatch.report.library import Library
from sonomatch.report.sections import decide
from sonomatch.report.sections.subgroups import Subgroups, subgroup_columns, subgroup_title
from sonomatch.report.selection import Selection
from sonomatch_dashboard import memory
from sonomatch_dashboard.choice import choose_model, choose_threshold, select
from sonomatch_dashboard.state import kept
from sonomatch_dashboard.widgets import guarded, has_results, heading, show


def page(runs: Library) -> None:
    heading(
        "What would acting on the model mean?",
        "Move the threshold to trade needless biopsies against missed cancers.",
    )
    if not has_results(runs):
        return
    chosen = choose_model(runs)
    _at_threshold(chosen)
    show([Text("At any threshold", "heading")])
    show(kept(decide.distributions, chosen, chosen.leading))
    show(kept(decide.worth, chosen))
    show(kept(decide.reader_agreement, chosen))


@st.fragment
def _at_threshold(chosen: Selection) -> None:
    """All that the threshold changes, and so all that is redrawn while the slider moves."""
    moved = choose_threshold(chosen)
    show([*moved.preamble(), *decide.at_threshold(chosen, moved.threshold)], key="at-threshold")
    titles = {name: subgroup_title(name, chosen) for name in subgroup_columns(chosen.panel.cases)}
    if titles:
        column = select("subgroup", "Subgroups by", titles)
        with guarded():
            subgroups = kept(Subgroups, chosen, column, (chosen.leading,))
            show(subgroups.blocks(moved.threshold), key="subgroups")
    else:
        st.caption("For results by subgroup, give an experiment `--subgroup COLUMN`.")
    memory.write_address()  # A fragment's run never reaches the end of the page.
