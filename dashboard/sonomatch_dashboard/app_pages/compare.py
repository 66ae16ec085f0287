"""Compare: the opening view."""

import streamlit as st

from sonomatch.report.library import Library
from sonomatch.report.sections import compare, describe
from sonomatch.report.selection import whole_cohort
from sonomatch_dashboard.choice import choose_cohort, choose_curves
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
    show(kept(compare.overview, chosen, tuple(curves)))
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
