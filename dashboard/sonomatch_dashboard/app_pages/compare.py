"""Compare: the opening view."""

import streamlit as st

from sonomatch.report.blocks import Block, Text
from sonomatch.report.cohorts import HeldOutCohort
from sonomatch.report.library import Library
from sonomatch.report.sections import across_cohorts, compare, describe
from sonomatch.report.selection import whole_cohort
from sonomatch_dashboard.choice import choose_cohort, choose_curves, picked_threshold
from sonomatch_dashboard.state import kept
from sonomatch_dashboard.widgets import guarded, has_results, show


def page(runs: Library) -> None:
    st.subheader("Models and radiologists on held-out patients", anchor=False)
    if not has_results(runs):
        return
    with st.container(horizontal=True):
        cohort = choose_cohort(runs)
        curves = choose_curves(runs, cohort)
    chosen = kept(whole_cohort, runs, cohort)
    show(_elsewhere(runs, cohort))
    show(kept(compare.overview, chosen, tuple(curves)))
    for across in across_cohorts.internal_and_outside, across_cohorts.every_result:
        with guarded():
            show(kept(across, runs))
    if st.toggle("Predictive values and the reader study"):
        with guarded(), st.spinner("Resampling patients"):
            show(kept(compare.details, chosen))
    if st.toggle("Flow diagram and Table 1"):
        for part in describe.flow, describe.characteristics:
            with guarded():
                show(kept(part, chosen))
    if st.toggle("Paper-style tables, which flatter models"):
        with guarded(), st.spinner("Resampling patients"):
            show(kept(compare.paper_style, chosen))


def _elsewhere(runs: Library, cohort: HeldOutCohort) -> list[Block]:
    """What the visitor might take to be on this page, and is not."""
    said = []
    if others := [other.name for other in runs.cohorts if other is not cohort]:
        said.append(f"Other cohorts in this folder: {'; '.join(others)}.")
    if (threshold := picked_threshold()) is not None:
        said.append(f"The threshold of {threshold:g} that you picked is not used on this page.")
    return [Text(" ".join(said), "note")] if said else []
