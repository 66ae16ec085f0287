"""Who was studied: the flow diagram, and the table of characteristics that opens a paper."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.report.blocks import Block, Table
from sonomatch.report.cells import Cell, number
from sonomatch.report.figures.flow import Step, flow_diagram
from sonomatch.report.sections.subgroups import subgroup_columns
from sonomatch.report.selection import Selection
from sonomatch.report.wording import column_title, share
from sonomatch.stats import subgroups
from sonomatch.stats.age import is_age
from sonomatch.stats.panel import Panel, Rater
from sonomatch.stats.reading import Reading


def flow(selection: Selection) -> list[Block]:
    """After STARD 2015 (Bossuyt et al., BMJ 351:h5527), for the selection's leading model."""
    model = selection.leading
    steps, ends = flow_steps(selection), flow_ends(selection.panel, selection.panel.models[model])
    caption = (
        f"The last row is for {model}. Add any cases that you excluded before you gave the data "
        "to sonomatch. An image that shows two masses counts twice."
    )
    return [selection.chart("Flow diagram", lambda: flow_diagram(steps, ends), caption)]


def flow_steps(selection: Selection) -> list[Step]:
    entry, panel = selection.entry_of(selection.leading), selection.panel
    steps = []
    if (audit := entry.run.json("audit")) is not None:
        reasons = Counter(row["reason"] for row in audit["excluded"])
        given = reasons.total() + entry.cases["images"].sum()
        excluded = [f"{rows:,} excluded ({reason})" for reason, rows in reasons.items()]
        steps.append(Step(f"{given:,} images listed", excluded))
    tested = len(entry.predictions.drop_duplicates(["lesion", "patient"]))
    unscored = (~panel.models[selection.leading].rated).sum()
    left = {
        "used for training or validation only": len(entry.cases) - tested,
        "outside this cohort": tested - len(panel.cases),
        "not scored by this model": unscored,
    }
    if any(left.values()):
        steps.append(Step(_masses(entry.cases), [f"{n:,} {why}" for why, n in left.items() if n]))
    scored = panel.cases[panel.models[selection.leading].rated]
    return [*steps, Step(f"Tested: {_masses(scored)}", [])]


def _masses(cases: pd.DataFrame) -> str:
    images = f" in {cases['images'].sum():,} images" if "images" in cases else ""
    return f"{len(cases):,} masses of {cases['patient'].nunique():,} patients{images}"


def flow_ends(panel: Panel, model: Rater) -> dict[str, tuple[int, int]]:
    """The malignant and benign masses of each answer."""
    answers = {"Scored": model.answered}
    if model.calls is not None:
        answers = {
            "Called malignant": model.answered & model.calls,
            "Called benign": model.answered & ~model.calls,
        }
    if (declined := model.rated & ~model.answered).any():
        answers["No answer"] = declined
    return {
        answer: (int((rows & panel.labels).sum()), int((rows & ~panel.labels).sum()))
        for answer, rows in answers.items()
    }


def characteristics(selection: Selection, *, least_patients: int = 1) -> list[Block]:
    """Levels of fewer than `least_patients` patients are merged, as their names may be ids."""
    cases, labels = selection.panel.cases, selection.panel.labels
    parts = {"All": np.ones_like(labels), "Benign": ~labels, "Malignant": labels}
    rows = [
        {"Characteristic": name} | {part: cell(mask) for part, mask in parts.items()}
        for name, cell in _rows(selection, least_patients)
    ]
    caption = (
        "The tested masses. Numbers are counts of masses with their share of the column, or "
        "medians with quartiles."
    )
    if (cases["label"].groupby(cases["patient"]).nunique() > 1).any():
        caption += " A patient with both kinds of mass is in both columns."
    if not any(map(is_age, cases.columns)):
        caption += " For age or any other column, give the experiment --subgroup COLUMN."
    return [Table("Patients and masses", pd.DataFrame(rows), caption)]


def _rows(selection: Selection, least: int) -> Iterator[tuple[str, Callable[[np.ndarray], Cell]]]:
    cases = selection.panel.cases

    def counted(level: np.ndarray) -> Callable[[np.ndarray], Cell]:
        def cell(rows: np.ndarray) -> Cell:
            if not rows.any():
                return number(None)
            count, part = (level & rows).sum(), level[rows].mean()
            return Cell(f"{count:,} ({share(part)})", {"": count, "share": part})

        return cell

    def spread(values: pd.Series) -> Callable[[np.ndarray], Cell]:
        def cell(rows: np.ndarray) -> Cell:
            low, median, high = values[rows].quantile([0.25, 0.5, 0.75])
            if pd.isna(median):
                return number(None)
            numbers = {"": median, "lower quartile": low, "upper quartile": high}
            return Cell(f"{median:.4g} ({low:.4g} to {high:.4g})", numbers)

        return cell

    yield "Patients", lambda rows: number(cases["patient"][rows].nunique(), ",")
    yield "Masses", lambda rows: number(rows.sum(), ",")
    if "images" in cases:
        yield "Images", lambda rows: number(cases["images"][rows].sum(), ",")
    for column in subgroup_columns(cases):
        reading, title = Reading.of(column), column_title(column, selection.names)
        if reading and (reading.aided or reading.scale != "birads"):
            continue
        cuts = subgroups.cuts_for(cases[column], selection.options.cuts_of(column))
        levels = subgroups.levels(cases[column], cuts, thirds=False)
        numbers: Any = pd.to_numeric(cases[column].replace("", np.nan), errors="coerce")
        missing = levels.get(subgroups.MISSING, np.zeros(len(cases), bool))
        many = numbers.nunique() > subgroups.MOST_NUMBERS or cases[column].dtype.kind == "f"
        if many and numbers[~missing].notna().all() and not reading:
            yield f"{title}, median", spread(numbers)
            if not cuts:
                levels = {subgroups.MISSING: missing} if missing.any() else {}
        for level, rows in _merge_small(levels, cases["patient"], 1 if reading or cuts else least):
            yield (
                f"{title}: {'BI-RADS ' * bool(reading and level[0].isdigit())}{level.strip('()')}",
                counted(rows),
            )


def _merge_small(
    levels: dict[str, np.ndarray], patients: pd.Series, least: int
) -> Iterator[tuple[str, np.ndarray]]:
    others = np.zeros(len(patients), bool)
    for level, rows in levels.items():
        small = level != subgroups.MISSING and patients[rows].nunique() < least
        if small or level == subgroups.OTHER:
            others |= rows
        else:
            yield level, rows
    if others.any():
        yield subgroups.OTHER, others
