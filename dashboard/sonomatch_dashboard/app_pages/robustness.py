"""Robustness: how far scanner settings move a model."""

import streamlit as st

from sonomatch.report.blocks import Text, side_by_side
from sonomatch.report.crops import pictured_flips
from sonomatch.report.figures.robustness import Flip
from sonomatch.report.library import Library
from sonomatch.report.sections.robustness import Robustness, is_swept, swept_models
from sonomatch_dashboard.choice import choose_run
from sonomatch_dashboard.state import heading_of, kept
from sonomatch_dashboard.widgets import guarded, heading, show


def page(runs: Library) -> None:
    heading(
        "Can a scanner setting fool the model?",
        "The same masses, shown to the model as if the scanner had been set a little differently.",
    )
    swept = [name for name, entry in runs.entries.items() if is_swept(entry.run)]
    if not swept:
        st.markdown("This page needs a finished run of `sonomatch sweep`. To make one:")
        st.code("sonomatch sweep --data manifest.csv --out runs/sweep", language="bash")
        return
    with st.container(horizontal=True):
        name = choose_run(runs, "sweep", swept)
        view, flips = kept(_open, runs, name)
        kind = st.selectbox("Setting", list(view.sweeps), format_func=str.title, width=240)
    show([*heading_of(runs, name), *kept(view.sweep, kind)])
    show([Text("A mass whose call flips", "heading")])
    if flips:
        _flip(view, flips)
    else:
        st.caption("This run holds no pictures of such a mass.")
    with guarded():
        show(kept(view.defences))
    with guarded():
        show([*side_by_side(*kept(view.physics)), *view.emulation()])
    show(view.paired_tests())
    if st.toggle("Paper-style tables, which flatter models"):
        with guarded():
            show(kept(view.paper_style))


def _open(runs: Library, name: str) -> tuple[Robustness, list[Flip]]:
    run = runs.entries[name].run
    return Robustness(run, runs.pens_of(name, swept_models(run))), pictured_flips(run)


def _flip(view: Robustness, flips: list[Flip]) -> None:
    labels = [
        f"{i}. {flip.outcome} mass {flip.lesion} ({flip.model})" for i, flip in enumerate(flips, 1)
    ]
    left, right = st.columns(2, gap="large")
    with left:
        flip = flips[labels.index(st.selectbox("Mass", labels))]
        _slider(view, flip)
    with right:
        show([kept(view.flip_curve, flip)])


@st.fragment
def _slider(view: Robustness, flip: Flip) -> None:
    decibels = st.select_slider(
        "Reconstruction threshold",
        sorted(flip.pictures),
        next(db for db in sorted(flip.pictures) if flip.call(db) != flip.outcome),
        format_func=lambda db: f"{db:g} dB",
        key=f"decibels-{flip.model}-{flip.patient}-{flip.lesion}",
    )
    show([view.flip_at(flip, decibels)], key="flip")
