"""A visitor's choices. The session keeps them across pages, and the address across reloads."""

from collections.abc import Sequence

import streamlit as st

NAMES = ("cohort", "model", "threshold", "curves", "run", "sweep", "subgroup")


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
    """Streamlit empties the address at each change of page. Other parameters are left alone."""
    if any(st.query_params.get_all(name) != values for name, values in _choices().items()):
        others = {name: st.query_params.get_all(name) for name in st.query_params}
        wanted = others | _choices()
        st.query_params.from_dict({name: values for name, values in wanted.items() if values})
