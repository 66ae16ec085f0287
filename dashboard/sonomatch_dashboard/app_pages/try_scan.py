"""Try: a model's answer for one scan."""

import os
from dataclasses import replace
from typing import Any

import streamlit as st

from sonomatch.data.read_scan import read_scan
from sonomatch.errors import InputError
from sonomatch.imaging.scan import Scan
from sonomatch.report.blocks import Text
from sonomatch.report.library import Library
from sonomatch.report.viewer import Viewer
from sonomatch.runs.digest import digest
from sonomatch_dashboard import state
from sonomatch_dashboard.drawing import draw_on
from sonomatch_dashboard.trying.answer import Answer
from sonomatch_dashboard.trying.endpoint import USUAL_ADDRESS, Endpoint, full_address
from sonomatch_dashboard.trying.question import Adviser, Question, Reply
from sonomatch_dashboard.trying.scan_form import ScanForm, parse_mark
from sonomatch_dashboard.widgets import guarded, heading, show

PRETRAINED, SERVER, RUN = "pretrained", "A server", "The run "


def page(runs: Library) -> None:
    heading(
        "What does the model say of this scan?",
        "Click on a mass, or drag a box around it, to correct its outline. The scan is not kept.",
    )
    first, second, third = st.columns([2, 3, 3])
    saved = [RUN + name for name, e in runs.entries.items() if (e.run.path / "model").is_dir()]
    models = [PRETRAINED, *saved, SERVER]
    choice = first.selectbox(
        "Model", models, len(models) - 1 if state.endpoint() else 0, key="try-model"
    )
    image = second.file_uploader("Image, DICOM or RF frame", key="image")
    form = ScanForm.of(image.file_id if image else "")
    if image:
        with third:
            mask = form.mask()
    server = _server_fields() if choice == SERVER else None
    fields = st.container(horizontal=True, vertical_alignment="bottom")
    if image:
        with fields:
            details, mask_details = form.details()
            mark = form.mark()
    # Streamlit shows the last run's elements until others take their place. So before any wait,
    # a line of text takes the place of the last scan, and of the last answer.
    body: Any = st
    if not form.is_shown:
        (body := st.empty()).caption("Opening the model. The first use of pretrained downloads it.")
    try:
        adviser: Adviser | None = Endpoint(*server) if server else None
        if not image:
            with body.container():
                show([Text(f"Ready: {adviser.name}." if adviser else "Drop a scan above.", "note")])
            return
        adviser = adviser or _local_model(runs, choice)
        with fields:
            covariates = form.covariates(adviser.covariates)
        bare = Question({"image": image.getvalue()}, details, covariates)
        asked, place = bare, None
        if mask:
            asked = replace(bare, files=bare.files | {"mask": mask}, fields=details | mask_details)
        elif mark:
            marked, place = parse_mark(mark)
            asked = replace(bare, fields=details | marked)
        scan = read_scan(bare.source())
    except InputError as error:
        with body.container():
            _fail(error)
        return
    form.is_shown = True
    with body.container():
        _read(form, adviser, scan, bare, asked, place)


def _server_fields() -> tuple[str, str]:
    named = state.endpoint() or USUAL_ADDRESS
    with st.container(horizontal=True):
        address = st.text_input("Server", named, key="server", width=360, persist_state="session")
        key = st.text_input(
            "API key", type="password", key="api-key", width=360, persist_state="session"
        )
    # The key in the environment is for the server named at start-up, and for no other.
    same = full_address(address) == full_address(named)
    return address, key or (os.environ.get("SONOMATCH_API_KEY", "") if same else "")


def _local_model(runs: Library, choice: str) -> Adviser:
    from sonomatch_dashboard.trying.local_model import local_model

    if choice == PRETRAINED:
        return local_model(PRETRAINED, PRETRAINED)
    entry = runs.entries[name := choice.removeprefix(RUN)]
    return local_model(f"that of the run {name}", entry.run.path, entry.started)


def _read(
    form: ScanForm,
    adviser: Adviser,
    scan: Scan,
    bare: Question,
    asked: Question,
    place: tuple[float, float] | None,
) -> None:
    """The scan beside its answer. While an answer is awaited, the scan is shown without any."""

    def known(question: Question) -> Reply | None:
        return form.replies.get(digest(adviser.fingerprint, question))

    def ask(question: Question) -> Reply:
        reply = known(question) or adviser.ask(question)
        form.replies[digest(adviser.fingerprint, question)] = reply
        return reply

    # A correction replaces one of several found masses, and leaves the others.
    several = place and any(reply.other_masses for reply in form.replies.values())
    questions = [asked, bare] if several else [asked]
    replies = [reply for question in questions if (reply := known(question))]
    answer = Answer.of(replies[-1]) if len(replies) == len(questions) else None
    if answer and place:
        answer = answer.corrected(replies[0], place)
    left, right = st.columns([7, 5], gap="medium")
    with left:
        viewer = answer.viewer(scan) if answer else Viewer.of(scan)
        draw_on(viewer, form.draw, key=form.key(f"viewer-{form.frame}"))
    slot = right if answer else right.empty()
    try:
        if not answer:
            slot.caption("Asking the model…")
            for question in questions:
                ask(question)
            st.rerun()
    except InputError as error:
        with slot.container():
            _fail(error)
        return
    with slot.container(), guarded():
        show(answer.blocks(adviser, asked.covariates))
        called = None not in (answer.reply.probability, answer.reply.threshold)
        if called and st.toggle("At other scanner settings", key=digest(form.upload, asked)):
            with st.spinner("Asking the model"):
                swept = ask(replace(asked, sweep=True))
            show(answer.sweep(swept))


def _fail(error: InputError) -> None:
    show([Text(str(error), "warning")])
    st.button("Ask again")
