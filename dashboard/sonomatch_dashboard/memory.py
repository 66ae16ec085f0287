"""A visitor's choices. The session keeps them across pages, and the address across reloads."""

from collections.abc import Sequence

import streamlit as st

from sonomatch_dashboard.widgets import component

NAMES = ("cohort", "model", "threshold", "curves", "run", "sweep", "subgroup", "results", "reader")


def _choices() -> dict[str, list[str]]:
    if "choices" not in st.session_state:
        st.session_state["choices"] = {name: st.query_params.get_all(name) for name in NAMES}
    return st.session_state["choices"]


def recall(name: str) -> str | None:
    return next(iter(recall_all(name)), None)


def recall_all(name: str) -> list[str]:
    return _choices()[name]


def remember(name: str, value: str | Sequence[str]) -> None:
    _choices()[name] = [value] if isinstance(value, str) else list(value)


def forget(*names: str) -> None:
    for name in names:
        remember(name, ())


def write_address() -> None:
    """Call it after the last choice of a page or a fragment."""
    # Streamlit empties the address at each change of page, so the same choices must be sent anew.
    turn = st.session_state["address-turn"] = st.session_state.get("address-turn", 0) + 1
    component("address", isolated=True)(data={"choices": _choices(), "turn": turn})
