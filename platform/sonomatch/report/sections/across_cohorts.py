"""Results on different patients, side by side. No test is made between them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from sonomatch.report import cells
from sonomatch.report.blocks import Block, Table
from sonomatch.report.library import Library
from sonomatch.report.sections.compare import measures
from sonomatch.stats import comparison


def internal_and_outside(library: Library) -> list[Block]:
    """Each saved model that was tested as it was, beside the held-out results on its card."""
    tests: dict[str, list[dict[str, Any]]] = {}
    for run, entry in library.entries.items():
        if entry.models and entry.is_locked:
            digest = entry.run.info.get("settings", {}).get("model", run)
            if digest not in tests:
                tests[digest] = [_internal(entry.run.json("model_card"))]
            title = library.cohort_of([run]).title
            tests[digest] += [
                {"Model": name, "Test": "Outside", "Patients": title}
                | measures(result)
                | {"Marks": "; ".join(entry.marks)}
                for name, result in _results(library, run).items()
            ]
    caption = (
        "An internal result is on held-out patients of the data that the model was developed on, "
        "and comes from the model's card. An outside result is an external validation: the saved "
        "model, with its threshold unchanged, on new patients."
    )
    rows = [row for rows in tests.values() for row in rows]
    return [_table("Internal and outside results", rows, caption, library)] if rows else []


def _internal(card: Mapping[str, Any]) -> dict[str, Any]:
    result = card.get("held_out")
    if result is None:  # `calibrate` has moved the threshold, which leaves the AUC as it was.
        earlier = card.get("before_calibration", {}).get("held_out", {})
        result = {key: value for key, value in earlier.items() if key.startswith("auc")}
    data = card["training_data"]
    patients = (
        f"{data['name']}: trained on {data['masses']:,} masses of {data['patients']:,} patients"
    )
    return (
        {"Model": card["name"], "Test": "Internal", "Patients": patients}
        | measures(result)
        | {"Marks": "; ".join(card.get("marks", ()))}
    )


def every_result(library: Library) -> list[Block]:
    """Each model on all the masses that its run tested, where there are several cohorts."""
    if len(library.cohorts) < 2:
        return []
    rows = []
    for cohort in library.cohorts:
        for run in reversed(cohort.own):
            entry = library.entries[run]
            for name, result in _results(library, run).items():
                scored = entry.panel.models[library.models[name][1]].rated
                counts = {
                    "Patients": cells.number(entry.panel.cases["patient"][scored].nunique(), ","),
                    "Masses": cells.number(result["n"], ","),
                    "No answer": result.get("no_answer", ""),
                }
                rows.append(
                    {"Cohort": cohort.name, "Model": name, "Test": entry.design}
                    | counts
                    | measures(result)
                    | {"Marks": "; ".join(entry.marks)}
                )
    caption = (
        "Each model on all the masses that its run tested. Cohorts differ in how hard they are, so "
        "compare models within a cohort only."
    )
    return [_table("Every run's full result", rows, caption, library)]


def _results(library: Library, run: str) -> dict[str, dict[str, Any]]:
    results = comparison.results(library.entries[run].panel)
    return {name: results[library.models[name][1]] for name in library.models_of([run])}


def _table(title: str, rows: list[dict[str, Any]], caption: str, library: Library) -> Table:
    frame = pd.DataFrame(rows)
    names = frame.columns[:3]
    if (marks := frame.pop("Marks")).any():  # Beside the name, where no one can miss it.
        frame.insert(len(names), "Marks", marks)
    frame = frame.loc[:, (frame != "").any()]
    return Table(title, frame, caption, library.pens, names=len(names) + ("Marks" in frame))
