"""What a study's results support, in a few plain sentences."""

from typing import Any

import numpy as np

from sonomatch.stats.aided import aided_study
from sonomatch.stats.intervals import ALPHA
from sonomatch.stats.multireader import against_average_reader
from sonomatch.stats.panel import Panel
from sonomatch.stats.verdict import p_text, verdict

type Results = dict[str, dict[str, Any]]
CALL_MEASURES = ("sensitivity", "specificity")


def conclusion(panel: Panel, results: Results, pairs: list[dict[str, Any]]) -> str:
    """What advice did for the readers, if they had any, and how the leading model compares.

    It is set against the leading reader, or else against the runner-up.
    """
    aided = aided_study(panel)
    if aided and not panel.models:
        return _advice(aided)
    return " ".join([*([_advice(aided)] if aided else []), _leader(panel, results, pairs)])


def _leader(panel: Panel, results: Results, pairs: list[dict[str, Any]]) -> str:
    measured = [name for name in panel.rivals or panel.raters if results[name]["auc"] is not None]
    if not measured:
        return (
            "No AUC can be given: it needs both benign and malignant masses, and these are all "
            "of one class."
        )
    ranked = sorted(
        (name for name in measured if panel.raters[name].graded),
        key=lambda name: (name not in panel.models, -results[name]["auc"]),
    )
    callers = panel.one_a_reader("sensitivity", among=measured)
    if not ranked:
        return _calls_alone(callers, results)
    first, *others = ranked
    readers = [name for name in others if name in panel.readers]
    if first in panel.models and callers and not readers:
        return _against_calls(panel, first, callers, results, pairs)
    for rival in readers or others:
        for pair in pairs:
            if {pair["a"], pair["b"]} == {first, rival}:
                return verdict(pair)
    return _area(first, results[first])


def _area(name: str, result: dict[str, Any]) -> str:
    low, high = result["auc_low"], result["auc_high"]
    interval = (
        "too few masses for an interval" if low is None else f"95% interval {low:.3f} to {high:.3f}"
    )
    return f"{name} has an AUC of {result['auc']:.3f} on {result['n']:,} masses ({interval})."


def _calls_alone(readers: list[str], results: Results) -> str:
    def spread(measure: str) -> str:
        values = [results[name][measure] for name in readers]
        span = f" (from {min(values):.1%} to {max(values):.1%})" * (len(values) > 1)
        return f"{measure} of {np.mean(values):.1%}{span}"

    who = f"The {len(readers)} readers average" if len(readers) > 1 else f"{readers[0]} has"
    return f"{who} a {spread('sensitivity')} and a {spread('specificity')}."


def _against_calls(
    panel: Panel, model: str, readers: list[str], results: Results, pairs: list[dict[str, Any]]
) -> str:
    """Calls have no ROC curve, so a model is set against them at its threshold."""
    opening = _area(model, results[model])
    average = against_average_reader(panel, model) or {}
    if tests := {key: average[key] for key in CALL_MEASURES if average.get(key)}:
        shown = ", and ".join(
            f"its {key} is {test[key + '_a']:.1%} against {test[key + '_b']:.1%}"
            f" ({_evidence(test, key)})"
            for key, test in tests.items()
        )
        return f"{opening} Compared with the average of {len(readers)} readers, {shown}."
    paired = next((p["mcnemar"] for p in pairs if (p["a"], p["b"]) == (model, readers[0])), None)
    sentences = [opening, _calls_alone(readers, results)]
    if paired and all(paired[key]["p"] is not None for key in CALL_MEASURES):
        shown = " and ".join(
            f"a {key} of {results[model][key]:.1%} ({p_text(paired[key]['p_holm'])})"
            for key in CALL_MEASURES
        )
        sentences.append(f"Against {readers[0]}, the model has {shown}.")
    return " ".join(sentences)


def _evidence(test: dict[str, Any], measure: str) -> str:
    def shown(key: str) -> str:
        return f"{test[key]:+.3f}" if measure == "auc" else f"{100 * test[key]:+.1f}"

    difference = shown("difference") + (" points" * (measure != "auc"))
    if test["p"] is None or test["difference_low"] is None:
        return f"{difference}; the readings vary too little for a test"
    limits = f"{shown('difference_low')} to {shown('difference_high')}"
    return f"{difference}, 95% interval {limits}; {p_text(test['p'])}"


def _advice(study: dict[str, Any]) -> str:
    sentences, undecided, before = [], False, ""
    for measure, part in study.items():
        measured = [row for row in part["readers"] if row["difference"] is not None]
        if not (test := part["average"] or next(iter(measured), None)):
            continue
        whose = "the average reader's" if part["average"] else f"{test['reader']}'s own"
        name, form = ("AUC", ".3f") if measure == "auc" else (measure, ".1%")
        values = f"{test[measure + '_b']:{form}} to {test[measure + '_a']:{form}}"
        if test["p"] is not None and test["p"] < ALPHA:
            change = f"{'rose' if test['difference'] > 0 else 'fell'} from {values}"
        else:
            change, undecided = f"went from {values}, no detectable change", True
        subject = "Their" if whose == before else f"With advice, {whose}"
        sentences.append(f"{subject} {name} {change} ({_evidence(test, measure)}).")
        before = whose
    if undecided:
        sentences.append("A change that could not be detected may still exist.")
    return " ".join(sentences) or "Too few masses were read both with and without advice."
