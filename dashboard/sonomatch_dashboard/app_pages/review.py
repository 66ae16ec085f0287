"""Review: go through the masses of an `assess` folder."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st

from sonomatch.errors import InputError
from sonomatch.findings.measurements import measure
from sonomatch.findings.review.decisions import CATEGORIES, Decisions, Reader
from sonomatch.findings.review.review import Review
from sonomatch.findings.review.reviewed_manifest import REVIEWED
from sonomatch.findings.review.worklist import MANIFEST, ListedMass, View, find_results_folders
from sonomatch.imaging.display import contours
from sonomatch.report.blocks import Card, Gallery, Text
from sonomatch.report.library import Library
from sonomatch.report.viewer import HEAT_MAP, HEAT_MAP_KEY, Viewer
from sonomatch.runs.digest import digest
from sonomatch_dashboard import memory, state
from sonomatch_dashboard.advice import descriptor_facts, measurement_facts, probability_facts
from sonomatch_dashboard.choice import select
from sonomatch_dashboard.drawing import Stroke, box_of, draw_on
from sonomatch_dashboard.widgets import guarded, heading, show

TRACE, BOX = "Tracing", "A box"


def page(_: Library) -> None:
    heading(
        "What do you make of each mass?",
        "Check its outline, give your category, and then see the advice. Each step is saved.",
    )
    root = state.runs_folder().absolute()
    folders = {str(p.relative_to(root.parent)): p for p in find_results_folders(root)}
    if not folders:
        show([Text(f"There are no results of `assess` in {root}.", "verdict")])
        st.code("sonomatch assess scans/ --out results\nsonomatch dashboard results", "bash")
        return
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    with bar:
        folder = select("results", "Results", {name: name for name in folders}, width=280)
        st.session_state.setdefault("reader", memory.recall("reader") or "")
        name = st.text_input("Your name", key="reader", width=180)
        memory.remember("reader", name or ())
    if not name.strip():
        show([Text("Give your name, to begin or to go on where you stopped.", "verdict")])
        return
    review = Review(folders[folder], name)
    decisions = review.decisions()
    if not review.worklist.masses:
        raise InputError(f"{folders[folder] / MANIFEST} lists no image that was assessed.")
    with bar:
        mass = _choose_mass(review, decisions)
        pen = st.radio(
            "Redraw by", (TRACE, BOX), key="pen", horizontal=True, persist_state="session"
        )
    if fault := st.session_state.pop("review-fault", None):
        show([Text(fault, "warning")])
    with guarded():
        _review(review, decisions, mass, trace=pen == TRACE)
    _output(review)


def _saving(change: Callable[..., None], *arguments: Any) -> None:
    """A callback, whose fault the page shows."""
    try:
        change(*arguments)
    except (InputError, OSError) as error:
        st.session_state["review-fault"] = f"That was not saved. {error}"


def _key(review: Review, *parts: str) -> str:
    """A widget belongs to one reader, folder and mass, so that no click reaches another."""
    return digest(review.reader, review.folder.path, parts)


def _choose_mass(review: Review, decisions: Decisions) -> ListedMass:
    masses, own = review.worklist.masses, decisions.readers.get(review.reader, Reader())
    # The place on disk is read once, so that another window can't change the open mass.
    key = _key(review, "place")
    if st.session_state.get(key, len(masses) + 1) > len(masses):
        st.session_state[key] = next((n for n, m in enumerate(masses, 1) if m.key == own.place), 1)

    def go_to(number: int | None = None) -> None:
        st.session_state[key] = number = number or st.session_state[key]
        _saving(review.go_to, masses[number - 1])

    label = f"Mass (of {len(masses):,})"
    number = st.number_input(label, 1, len(masses), key=key, on_change=go_to, width=140)
    left = decisions.unfinished(review.reader, masses)
    following = next((n for n in (*(n for n in left if n > number), *left) if n != number), None)
    st.button("Next unfinished", on_click=go_to, args=[following], disabled=not following)
    st.caption(f"{len(masses) - len(left):,} of {len(masses):,} finished", width="content")
    return masses[number - 1]


def _review(review: Review, decisions: Decisions, mass: ListedMass, *, trace: bool) -> None:
    rating = decisions.rating(review.reader, mass)
    advised = mass.advice in rating.aided
    left, right = st.columns([7, 5], gap="medium")
    with left:
        # An image that can't be shown ends the page here, so that it gets no category.
        for place, view in enumerate(mass.views):
            _view(review, decisions, view, f"{place}", trace=trace, advised=advised)
    with right:
        show([Gallery("", [_identity(mass)])])
        label = "Your BI-RADS category before the advice"
        _category(review, mass, label, rating.unaided, review.rate, fixed=bool(rating.aided))
        if not advised:
            st.button(
                "Show the advice",
                type="primary",
                key=_key(review, mass.key, "advice"),
                disabled=not rating.unaided,
                help="Once you have seen the advice, you cannot change the category above.",
                on_click=partial(_saving, review.show_advice, mass),
            )
            return
        show([Gallery("", [_advice(mass)])])
        label = "Your BI-RADS category after the advice"
        _category(review, mass, label, rating.aided[mass.advice], review.rate_aided)


def _view(
    review: Review, decisions: Decisions, view: View, place: str, *, trace: bool, advised: bool
) -> None:
    def redraw(stroke: Stroke) -> None:
        if len(stroke) > 1 and trace:
            _saving(review.trace, view, stroke)
        elif len(stroke) > 1:
            _saving(review.box, view, box_of(stroke))

    scan, outlined, heat = view.scan(), None, []
    with guarded():  # An outline that can't be read can still be redrawn.
        outlined = review.outlined(view, decisions)
    with suppress(OSError):
        if advised and view.row.heat_layer:
            heat = [(review.folder.path / view.row.heat_layer).read_bytes()]
    outlines = [contours(outlined.outline)] if outlined else []
    key = partial(_key, review, view.key, place)
    draw_on(Viewer.of(scan, outlines, {HEAT_MAP: heat}), redraw, key=key("viewer"), trace=trace)
    decision = decisions.outlines.get(view.key)
    with st.container(horizontal=True, vertical_alignment="center"):
        if decision:
            st.button("Undo", key("undo"), on_click=partial(_saving, review.undo, view))
            said = f"{decision.verdict.capitalize()} by {decision.reader}."
        else:
            decide = partial(_saving, review.decide, view)
            accept = "Accept the outline" if view.cells["mask"] else "Leave it without an outline"
            st.button(accept, key("accept"), on_click=decide, args=["accepted"])
            if view.cells["mask"]:
                st.button("Reject: no mass", key("reject"), on_click=decide, args=["rejected"])
            said = "Or redraw it on the scan." if view.cells["mask"] else "Or draw one on the scan."
        st.text(said)
    if outlined:
        facts = ", ".join(
            f"{n.lower()} {value}" for n, value in measurement_facts(measure(outlined))
        )
        show([Text(f"{facts.capitalize()}.", "note")], key=key("size"))


def _identity(mass: ListedMass) -> Card:
    """Without the file's name or the label, which could give the diagnosis away."""
    row, cells = mass.views[0].row, mass.views[0].cells
    facts = {
        "Patient": cells.get("patient") or row.patient,
        "Lesion": cells.get("lesion"),
        "Accession": row.accession,
        "Date": row.study_date,
        "Side": row.side,
    }
    title = "A further mass in the same image" if mass.number > 1 else "The case"
    known = [(name, value) for name, value in facts.items() if value]
    return Card(title, [], known, note="" if known else "The image has no patient id.")


def _advice(mass: ListedMass) -> Card:
    row = mass.views[0].row
    facts = probability_facts(row.probability, row.threshold, row.birads)
    notes = list(dict.fromkeys(note for view in mass.views for note in view.row.notes))
    if row.probability is not None:
        notes += [
            f"This is the advice of {row.model} for the original outline. It does not change when "
            "you redraw.",
            HEAT_MAP_KEY,
        ]
    facts += descriptor_facts(row.descriptors)
    return Card(f"Advice: {row.call}", [], facts, note=" ".join(notes))


def _category(
    review: Review,
    mass: ListedMass,
    label: str,
    saved: str,
    rate: Callable[[ListedMass, str], None],
    *,
    fixed: bool = False,
) -> None:
    key = _key(review, mass.key, label)
    st.session_state[key] = saved or None  # What is shown is what is on disk.
    st.radio(
        label,
        CATEGORIES,
        None,
        key=key,
        horizontal=True,
        disabled=fixed,
        on_change=lambda: _saving(rate, mass, st.session_state[key]),
    )


def _output(review: Review) -> None:
    file = review.folder.path / REVIEWED
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Write the manifest again"):
            review.write_manifest()
            st.toast("Written.")
        said = (
            f"The reviewed manifest is {file}. If labels or patient ids are missing, type them in "
            f"{MANIFEST} in the same folder, and they are copied over."
        )
        worklist = review.worklist
        if others := len(worklist.rows) - sum(len(mass.views) for mass in worklist.masses):
            said += f" Rows that `assess` did not write are copied without review: {others}."
        if edited := sorted(each.name for each in file.parent.glob(f"{file.stem}-edited-*")):
            said += f" What you changed in {file.name} itself is kept in {', '.join(edited)}."
        show([Text(said, "note")])
