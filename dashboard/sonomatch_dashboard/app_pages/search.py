"""Search: how a run chose its settings, and where its results come from."""

from sonomatch.report.blocks import Text
from sonomatch.report.library import Library
from sonomatch.report.sections import methods
from sonomatch.report.sections.search import search
from sonomatch_dashboard.choice import choose_run
from sonomatch_dashboard.state import heading_of, kept
from sonomatch_dashboard.widgets import guarded, has_results, heading, show


def page(runs: Library) -> None:
    heading(
        "How was the run made?",
        "The settings that it tried, what its data check found, and its provenance.",
    )
    if not runs.entries:
        has_results(runs)
        return
    name = choose_run(runs, "run", list(runs.entries))
    entry = runs.entries[name]
    show(heading_of(runs, name))
    if not entry.run.finished:
        state = entry.run.state
        remedy = "Reload to follow it" if state == "running" else "Repeat its command to resume it"
        show([Text(f"This run is not finished ({state}). {remedy}.", "warning")])
    with guarded():
        show(
            kept(search, runs, name)
            or [Text("This run has recorded no hyperparameter search.", "note")]
        )
    for part in (
        methods.data_check,
        methods.methods,
        methods.partitions,
        methods.missing_inputs,
        methods.provenance,
    ):
        with guarded():
            show(part(entry.run))
