"""The cohort, the model and the threshold that all pages share.

A run is remembered by its folder and a cohort by its masses, never by the name that it is shown
under: that changes when another run of the same name arrives.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import streamlit as st

from sonomatch.report.blocks import Text
from sonomatch.report.cohorts import HeldOutCohort
from sonomatch.report.library import Library
from sonomatch.report.selection import Selection
from sonomatch.runs.digest import digest
from sonomatch_dashboard import memory
from sonomatch_dashboard.state import kept, runs_folder
from sonomatch_dashboard.widgets import show

# What is forgotten when a choice changes. One model's threshold means nothing for another.
DEPENDENTS = {
    "cohort": ("curves", "run", "sweep"),
    "model": ("threshold", "run", "sweep"),
}


def choose_cohort(runs: Library) -> HeldOutCohort:
    titles = {cohort.key: cohort.title for cohort in runs.cohorts}
    key = select("cohort", "Cohort", titles, width=460)
    return next(cohort for cohort in runs.cohorts if cohort.key == key)


def choose_model(runs: Library) -> Selection:
    """Draw the boxes for the cohort and the model. The selection has its fixed thresholds."""
    with st.container(horizontal=True):
        cohort = choose_cohort(runs)
        models = _by_key(runs, runs.models_of(cohort.entries))
        first = _key(runs, runs.leading(cohort)[0])
        model = models[select("model", "Model", models, first=first)]
    return kept(Selection, runs, (model,), cohort)


def choose_threshold(selection: Selection) -> Selection:
    """Draw the threshold's slider and box for a selection of one model, and apply its value."""
    model = selection.panel.models[selection.leading]
    low, high, unit = 0.0, 1.0, "probability"
    if not model.gives_probabilities:  # A table's scores may have any scale.
        scores = model.scores[model.answered]
        low, high, unit = float(np.floor(scores.min())), float(np.floor(scores.max())) + 1, "score"
    picked = picked_threshold()
    if picked is not None and not low <= picked <= high:
        picked = None
        memory.forget("threshold")
    fixed = model.distinct_thresholds
    resting = np.clip(np.median(fixed), low, high) if len(fixed) else (low + high) / 2
    slider, box = f"threshold-slider-{low}-{high}", f"threshold-box-{low}-{high}"
    st.session_state[slider] = round(float(resting), 3) if picked is None else picked
    st.session_state[box] = picked

    def moved(widget: str) -> None:
        value = st.session_state[widget]
        memory.remember("threshold", () if value is None else f"{value:.12g}")

    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        st.slider(
            f"Threshold: a mass with this {unit} or more is called malignant",
            low,
            high,
            step=0.001,
            format="%.3f",
            key=slider,
            on_change=partial(moved, slider),
        )
        st.number_input(
            "Or type a threshold",
            low,
            high,
            value=None,
            step=0.001,
            format="%g",
            key=box,
            on_change=partial(moved, box),
            placeholder="fixed" if len(fixed) else "none",
            width=170,
        )
        st.button(
            "Use the fixed threshold",
            on_click=partial(memory.forget, "threshold"),
            disabled=picked is None,
        )
    return selection.at(picked)


def picked_threshold() -> float | None:
    try:
        value = float(memory.recall("threshold") or "nan")
    except ValueError:  # Anything can be typed into the address.
        return None
    return value if math.isfinite(value) else None


def choose_curves(runs: Library, cohort: HeldOutCohort) -> list[str]:
    """The models to draw. Until the visitor picks some, they follow the runs that arrive."""
    models = _by_key(runs, runs.models_of(cohort.entries))
    picked = [key for key in memory.recall_all("curves") if key in models]
    keys = picked or [_key(runs, name) for name in runs.leading(cohort)]
    widget = _widget("curves", models)
    st.session_state[widget] = keys
    st.multiselect(
        "Curves to draw",
        list(models),
        format_func=models.__getitem__,
        key=widget,
        on_change=lambda: memory.remember("curves", st.session_state[widget]),
        wrap=True,
    )
    return [models[key] for key in keys]


def choose_run(runs: Library, name: str, among: Sequence[str]) -> str:
    """One of some runs, given oldest first. It starts as the chosen model's, or its cohort's."""
    cohort = next((c for c in runs.cohorts if c.key == memory.recall("cohort")), None)
    model = _by_key(runs, list(runs.models)).get(memory.recall("model") or "")
    owner = runs.models[model][0] if model else None
    members = cohort.entries if cohort else {}
    folders = {_folder(runs, run): run for run in reversed(among)}
    first = min(folders, key=lambda key: (folders[key] not in members, folders[key] != owner))
    return folders[select(name, "Run", folders, first=first)]


def select(
    name: str,
    label: str,
    options: Mapping[str, str],
    *,
    first: str | None = None,
    width: int = 400,
) -> str:
    """A select box whose choice is remembered. `options` holds the text of each value."""
    last = memory.recall(name)
    value = last if last and last in options else first or next(iter(options))
    if last and last != value:
        if name == "cohort":
            show(
                [
                    Text(
                        "The cohort that you chose is no longer here, so another is shown.",
                        "warning",
                    )
                ]
            )
        memory.forget(*DEPENDENTS.get(name, ()))
    memory.remember(name, value)
    widget = _widget(name, options)
    st.session_state[widget] = value
    st.selectbox(
        label,
        list(options),
        format_func=options.__getitem__,
        key=widget,
        on_change=_on_change(name, widget),
        width=width,
    )
    return value


def _on_change(name: str, widget: str) -> Callable[[], None]:
    def changed() -> None:
        memory.remember(name, st.session_state[widget])
        memory.forget(*DEPENDENTS.get(name, ()))

    return changed


def _widget(name: str, options: Mapping[str, str]) -> str:
    """The browser knows an option by its text, so other texts need another widget."""
    return f"{name}-{digest(repr(options))}"


def _folder(runs: Library, run: str) -> str:
    return os.path.relpath(runs.entries[run].run.path, runs_folder().resolve())


def _key(runs: Library, model: str) -> str:
    run, own = runs.models[model]
    return f"{_folder(runs, run)}/{own}"


def _by_key(runs: Library, models: Sequence[str]) -> dict[str, str]:
    return {_key(runs, model): model for model in models}
