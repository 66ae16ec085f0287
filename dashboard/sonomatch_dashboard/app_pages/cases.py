"""Cases: a gallery of one model's masses."""

import numpy as np
import streamlit as st

from sonomatch.report.library import Library
from sonomatch.report.sections.cases import DISAGREEMENTS, FILTERS, Cases
from sonomatch_dashboard.choice import choose_model, choose_threshold
from sonomatch_dashboard.widgets import has_results, heading, show

PER_PAGE = 12


def page(runs: Library) -> None:
    heading(
        "Where is the model right, and where wrong?",
        "Confidence is how far a mass's probability lies from the threshold.",
    )
    if not has_results(runs):
        return
    chosen = choose_threshold(choose_model(runs))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        cases = Cases(chosen)
        subject, rows = _filtered(cases)
        pages = max(1, -(-len(rows) // PER_PAGE))
        number = st.number_input(
            f"Page (of {pages})",
            1,
            pages,
            key=f"page-{chosen.leading}-{subject}-{pages}",
            width=130,
        )
    start = (number - 1) * PER_PAGE
    shown = rows[start : start + PER_PAGE]
    count = f"{start + 1} to {start + len(shown)} of {len(rows):,}" if len(rows) else "none"
    show([*chosen.preamble(), cases.gallery(f"{subject}: {count}", shown, ids=True)])


def _filtered(cases: Cases) -> tuple[str, np.ndarray]:
    """What the masses have in common, and their rows. A search for a patient overrides the rest."""
    patient = st.text_input("Patient", placeholder="Search by id", width=170).strip()
    kinds = [kind for kind in FILTERS if cases.readers or kind != DISAGREEMENTS]
    kind = st.selectbox("Show", kinds, width=270, disabled=bool(patient))
    if patient:
        return f"Patients matching “{patient}”", cases.of_patient(patient)
    if kind != DISAGREEMENTS:
        return kind, cases.rows(kind)
    reader = st.selectbox("Reader", cases.readers, width=230)
    return f"Disagreements with {reader}", cases.rows(kind, reader)
