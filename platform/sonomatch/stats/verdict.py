"""What the paired tests support, in one plain sentence."""

from collections.abc import Mapping
from typing import Any

from sonomatch.stats.intervals import ALPHA

CALLS_NOTE = (
    "For a reader who gave only benign or malignant calls, the AUC is the mean of sensitivity "
    "and specificity. That understates the reader compared with a graded score, so it is not "
    "used in any test."
)


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def verdict(pair: dict[str, Any]) -> str:
    """The sentence for one of `comparison.pairs`."""
    if pair["p_holm"] is None:
        return (
            f"{pair['a']} and {pair['b']} share too few benign or malignant masses "
            f"({pair['n']} in all) to be compared."
        )
    higher, lower = ("a", "b") if pair["difference"] >= 0 else ("b", "a")
    sign = 1 if higher == "a" else -1
    low, high = sorted(sign * pair[end] for end in ("difference_low", "difference_high"))
    p = p_text(pair["p_holm"])
    if pair["p_holm"] != pair["p"]:
        p += " after Holm's correction for the number of pairs"
    evidence = (
        f"AUC {pair['auc_' + higher]:.3f} against {pair['auc_' + lower]:.3f} on {pair['n']:,} "
        f"masses; difference {abs(pair['difference']):.3f}, 95% interval {low:.3f} to {high:.3f}; "
        f"{p}"
    )
    if pair["p_holm"] < ALPHA:
        sentence = f"{pair[higher]} ranks these masses better than {pair[lower]} ({evidence})"
    elif pair["p"] < ALPHA:  # "No difference" would contradict the interval beside it.
        sentence = (
            f"{pair[higher]} ranks these masses better than {pair[lower]}, but with this many "
            f"pairs tested, that may be chance ({evidence})"
        )
    else:
        sentence = (
            f"There is no detectable difference between {pair[higher]} and {pair[lower]} "
            f"({evidence}), which is not evidence that they are equivalent"
        )
    return sentence + _non_inferiority(pair) + "."


def _non_inferiority(pair: dict[str, Any]) -> str:
    if not (test := pair.get("non_inferiority")):
        return ""
    outcome = "is non-inferior" if test["a"] else "is not shown to be non-inferior"
    return f"; {pair['a']} {outcome} to {pair['b']} at a margin of {test['margin']:g}"


def no_answer_notes(results: dict[str, dict[str, Any]]) -> list[str]:
    """For each model that left masses unanswered, how they were counted."""
    notes = []
    for name, result in results.items():
        if count := result.get("no_answer"):
            rest = result["auc_answered"]
            notes.append(
                f"{name} gave no answer for {count:,} of {result['n']:,} masses. Each counts as a "
                "wrong call and takes the worst rank in the AUC."
                + ("" if rest is None else f" On the remaining masses its AUC is {rest:.3f}.")
            )
    return notes


def seed_notes(repeats: Mapping[str, str]) -> list[str]:
    """Why some models are in no test."""
    if not repeats:
        return []
    firsts = dict.fromkeys(repeats.values())
    return [
        f"{', '.join(repeats)} {'differs' if len(repeats) == 1 else 'differ'} from "
        f"{', '.join(firsts)} only in the seed. Such runs are one method, so only the one with "
        "the lowest seed is tested against other models. To pool several seeds into one "
        "estimate, use `sonomatch train --repeats N`."
    ]


def locked_verdict(metrics: dict[str, Any], name: str, target: float | None) -> str:
    """Whether a locked model's threshold and probabilities carried over to these patients."""
    result, fit = metrics["results"][name], metrics["calibration"].get(name)
    sentences = [
        "The model has no threshold and makes no calls, so it has no sensitivity or specificity."
    ]
    if result["sensitivity"] is not None:
        aim = ""
        if target is not None:
            high = result["sensitivity_high"]
            clearly = "clearly " if high is not None and high < target else ""
            side = "meeting" if result["sensitivity"] >= target else f"{clearly}short of"
            aim = f", {side} its target of {100 * target:g}%"
        sentences = [
            f"At its locked threshold {name} found {result['tp']} of {result['malignant']} "
            f"cancers, a sensitivity of {_with_limits(result, 'sensitivity', '.1%')}{aim}. Its "
            f"specificity was {_with_limits(result, 'specificity', '.1%')}."
        ]
    if fit:
        slope = "" if fit["slope"] is None else _with_limits(fit, "slope", ".2f")
        sentences.append(
            f"Its probabilities averaged {fit['mean_predicted']:.1%}, while "
            f"{fit['mean_observed']:.1%} of the masses were malignant"
            + (slope and f". Its calibration slope, which should be near 1, was {slope}")
            + "."
        )
    return " ".join(sentences)


def _with_limits(values: dict[str, Any], key: str, form: str) -> str:
    low, high = values[f"{key}_low"], values[f"{key}_high"]
    limits = "" if low is None else f" (95% interval {low:{form}} to {high:{form}})"
    return f"{values[key]:{form}}{limits}"
