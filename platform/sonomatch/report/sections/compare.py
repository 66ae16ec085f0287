"""Models against each other and against the readers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from sonomatch.report.blocks import Block, Chart, Row, Table, Text
from sonomatch.report.cells import Cell, deviation, interval, number, p_value
from sonomatch.report.figures.roc import roc
from sonomatch.report.library import DAMAGE
from sonomatch.report.palette import Pens
from sonomatch.report.sections.advice import advice
from sonomatch.report.selection import Selection
from sonomatch.stats.conclusion import conclusion
from sonomatch.stats.panel import count_masses
from sonomatch.stats.paper_style import COLUMNS, WELCH_COLUMN, paper_table
from sonomatch.stats.patients import by_patient
from sonomatch.stats.verdict import CALLS_NOTE

MEASURES = {
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
}


def overview(selection: Selection, curves: Sequence[str] = ()) -> list[Block]:
    """The sentence and the tables weigh every model, whichever `curves` are drawn."""
    results, pairs = selection.results, selection.pairs
    selection = selection.drawing(curves) if curves else selection
    return [
        *selection.preamble(),
        Text(conclusion(selection.panel, results, pairs), "verdict"),
        Row([[roc_chart(selection)], [_results(selection, results), *_shortcuts(selection)]]),
        *([pair_tests(pairs, selection.pens)] if pairs else []),
        *advice(selection),
        *_by_patient(selection),
    ]


def roc_chart(selection: Selection) -> Chart:
    drawn = selection.drawn
    caption = "Bands are pointwise 95% intervals. A marker is an operating point."
    if any(len(model.distinct_thresholds) > 1 for model in drawn.models.values()):
        caption += (
            " A model's marker can lie off its curve, because each fold had its own threshold."
        )
    if hidden := len(selection.panel.models) - len(drawn.models):
        caption += f" The tables hold {hidden} more of the models."
    return selection.chart("ROC curves", lambda: roc(drawn, selection.pens), caption)


def _shortcuts(selection: Selection) -> list[Block]:
    """What scores well without judging the mass belongs beside the models' scores."""
    found: dict[str, str] = {}
    for run in selection.cohort.own:  # Another's check was made on other masses too.
        entry = selection.cohort.entries[run]
        with suppress(*DAMAGE):  # The run's own page or chapter says that its audit is damaged.
            shortcuts = entry.run.json("audit")["shortcuts"]
            found |= {s["name"]: f"{s['name']} {s['auc']:.3f}" for s in shortcuts if s["warning"]}
    aucs = "; ".join(found.values())
    text = (
        "For comparison, these features alone predicted the label in the data check, with these "
        f"AUCs: {aucs}."
    )
    return [Text(text, "warning")] if found else []


def measures(result: Mapping[str, Any]) -> dict[str, Cell]:
    shares = {MEASURES[key]: interval(result, key, ".1%") for key in ("sensitivity", "specificity")}
    return {"AUC": interval(result, "auc")} | shares


def _measures(results: Mapping[str, Any], unit: str, total: int) -> pd.DataFrame:
    partial = any(result["n"] < total for result in results.values())
    return pd.DataFrame(
        {"Model or reader": name} | ({unit: result["n"]} if partial else {}) | measures(result)
        for name, result in results.items()
    )


def _results(selection: Selection, results: Mapping[str, Any]) -> Table:
    panel = selection.panel
    counts = count_masses(panel.labels, panel.groups)
    caption = (
        f"{counts['n']:,} masses of {panel.cases['patient'].nunique():,} patients: "
        f"{counts['malignant']:,} malignant, {counts['benign']:,} benign. Brackets hold 95% "
        f"intervals. A model calls a mass malignant from a threshold {selection.threshold_source}"
        + ", and a radiologist from BI-RADS 4 up" * bool(panel.birads_readers)
        + "."
        + f" {CALLS_NOTE}" * any(not rater.graded for rater in panel.raters.values())
    )
    return Table("Results", _measures(results, "Masses", counts["n"]), caption, selection.pens)


def _by_patient(selection: Selection) -> list[Block]:
    if not (results := by_patient(selection.panel)):
        return []
    total = selection.panel.cases["patient"].nunique()
    caption = (
        f"{total:,} patients. A patient counts as having cancer if any of her masses is "
        "malignant, and as positive if any is called positive. Her score is the highest of her "
        "masses."
    )
    frame = _measures(results, "Patients", total)
    return [Table("Results by patient", frame, caption, selection.pens)]


def pair_tests(pairs: list[dict[str, Any]], pens: Pens, title: str = "Paired tests") -> Table:
    rows = []
    # A model against a reader is what most people look for.
    for pair in sorted(pairs, key=lambda pair: (pair["a"] not in pens, pair["b"] in pens)):
        row = {
            "A": pair["a"],
            "B": pair["b"],
            "Masses": pair["n"],
            "AUC, A − B": interval(pair, "difference", "+.3f"),
            "p": p_value(pair["p"]),
            "p, corrected": p_value(pair["p_holm"]),
        }
        for key in ("sensitivity", "specificity"):
            test = (pair.get("mcnemar") or {}).get(key, {})
            row[f"{MEASURES[key]}: p, corrected"] = p_value(test.get("p_holm"))
        if test := pair.get("non_inferiority"):
            row[f"A non-inferior at {test['margin']:g}"] = "yes" if test["a"] else "not shown"
        rows.append(row)
    return Table(
        title,
        pd.DataFrame(rows).fillna(""),
        "DeLong's test for AUCs and McNemar's for calls, with a patient's masses kept together. "
        "Holm's correction is across the pairs in this table. A large p does not show equivalence.",
        pens,
        names=2,
    )


def details(selection: Selection) -> list[Block]:
    """The tables that need a bootstrap."""
    metrics, rows = selection.metrics, []
    shares = {"accuracy": "Accuracy", "ppv": "PPV", "npv": "NPV"}
    if prevalence := selection.options.prevalence:
        shares |= {f"{k}_at_prevalence": f"{k.upper()} at {prevalence:.1%}" for k in ("ppv", "npv")}
    for name, result in metrics["results"].items():
        row: dict[str, Any] = {
            "Model or reader": name,
            "Partial AUC": interval(result, "partial_auc"),
        }
        if selection.panel.birads_readers:
            row["AUC with 4a–4c merged"] = interval(result, "auc_merged")
        rows.append(row | {title: interval(result, key, ".1%") for key, title in shares.items()})
    caption = "Partial AUC is over sensitivities from 90% up. " + " ".join(metrics["notes"])
    return [
        Table("Further measures", pd.DataFrame(rows), caption, selection.pens),
        *(_reader_study(selection, metrics["readers"]) if metrics["readers"] else []),
    ]


def _reader_study(selection: Selection, study: Mapping[str, Any]) -> list[Block]:
    matched = [
        {
            "Model": row["model"],
            "Reader": row["reader"],
            "Reader's sensitivity": number(row["sensitivity"], ".1%"),
            "Reader's specificity": number(row["reader_specificity"], ".1%"),
            "Model's specificity there": interval(row, "specificity", ".1%"),
            "Difference": interval(row, "difference", "+.1%"),
        }
        for row in study["at_reader_sensitivity"]
    ]
    average = [
        {
            "Model": row["model"],
            "AUC minus the average reader's": interval(row, "difference", "+.3f"),
            "p, corrected": p_value(row["p_holm"]),
        }
        for row in study["average_reader"]
        if row["readers"]
    ]
    calls = [
        {
            "Model": row["model"],
            "Measure": MEASURES[key],
            "Model's": number(test[f"{key}_a"], ".1%"),
            "Average reader's": number(test[f"{key}_b"], ".1%"),
            "Difference": interval(test, "difference", "+.1%"),
            "p": p_value(test["p"]),
        }
        for row in study["average_reader"]
        for key in ("sensitivity", "specificity")
        if (test := row[key])
    ]
    combined = [
        {
            "Model": row["model"],
            "Reader": row["reader"],
            "AUC together": interval(row, "auc"),
            "Gain over the reader": interval(row["against_reader"], "difference", "+.3f"),
            "p, corrected": p_value(row["against_reader"]["p_holm"]),
        }
        for row in study["combined"]
    ]
    ordered = [
        {
            "Model": model,
            "Categories": f"{test['a']} against {test['b']}",
            "p, corrected": p_value(test["p_bonferroni"]),
        }
        for model, scores in study["by_category"].items()
        for test in scores["tests"]
    ]
    tables = (
        ("At each reader's sensitivity", matched, ""),
        (
            "Against the average reader",
            average,
            "Obuchowski-Rockette test, with readers and masses as random effects.",
        ),
        ("Calls against the average reader's", calls, "Obuchowski-Rockette, uncorrected."),
        (
            "Reader and model together",
            combined,
            "The reader's rating and the model's score are combined by logistic regression, "
            "cross-validated over patients.",
        ),
        (
            "Probabilities between categories",
            ordered,
            "Mann-Whitney tests with Bonferroni's correction. A mass's category is the readers' "
            "majority vote.",
        ),
    )
    return [_table(title, rows, note, selection.pens) for title, rows, note in tables if rows]


def paper_row(result: Mapping[str, Any]) -> dict[str, Cell]:
    return {title: deviation(result, key) for key, title in COLUMNS.items()}


def paper_style(selection: Selection) -> list[Block]:
    """The papers' tables, to be shown only to those who ask."""
    paper = paper_table(
        selection.panel, replicates=selection.options.replicates, seed=selection.seed
    )
    names = {name: f"{name} ({r['caveat']})" for name, r in paper["results"].items()}
    rows = [{"Method": names[name]} | paper_row(row) for name, row in paper["results"].items()]
    welch = [
        {"A": names[test["a"]], "B": names[test["b"]], WELCH_COLUMN: p_value(test["p"])}
        for test in paper["welch"]
    ]
    tables = (
        ("Paper-style table", rows, paper["note"]),
        ("Paper-style tests", welch, paper["welch_note"]),
    )
    return [_table(title, rows, note, selection.pens) for title, rows, note in tables if rows]


def _table(title: str, rows: list[dict[str, Any]], note: str, pens: Pens) -> Table:
    names = 1 + len(rows[0].keys() & {"B", "Reader", "Categories", "Measure"})
    return Table(title, pd.DataFrame(rows), note, pens, names=names)
