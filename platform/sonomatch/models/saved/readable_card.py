"""The model card as a Markdown page, after Mitchell et al., Model Cards for Model Reporting (2019).

It is written for people, and is never read back: the card in model.json is the record.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

CARD_FILE = "model_card.md"
WITHOUT_CARD = (
    "This model is a part of a run, such as the model of one cross-validation fold, and has no "
    "results of its own. The model to evaluate or share is in the run's `model` folder. "
    "sonomatch is research software, not a medical device."
)
# Markdown's own signs, a list marker at the start, and what a viewer would turn into a link.
MARKUP = re.compile(r"[\\`*_\[\]<>|&#~$]|^[-+=]|:(?=//)|(?<=www)\.")
NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
MEASURES = ("AUC (95% interval)", "Sensitivity", "Specificity")

type Card = Mapping[str, Any]


def readable_card(name: str, card: Card) -> str:
    """The text of `CARD_FILE`.

    Args:
        name: the model's name.
        card: the model's `card`, of any format version.

    Example:
        >>> model = load_model("pretrained")
        >>> readable_card(model.name, model.card).splitlines()[0]
        '# Model card: pretrained'
    """
    parts = [f"# Model card: {_text(name)}"]
    if "training_data" not in card:
        return f"{parts[0]}\n\n{WITHOUT_CARD}\n"
    parts += [f"**Caution: this model was made with {_text(mark)}.**" for mark in card["marks"]]
    sections = {
        "Intended use": [_text(card["intended_use"])],
        "Training data": _training_data(card),
        "Inputs": _inputs(card),
        "Output and threshold": _output(card),
        "Local calibration": _calibration(card),
        "Results": _results(card),
        "Results before calibration": _results_before_calibration(card),
        "Limits": _bullets(card.get("limits", ())),  # Our own words, with commands as code.
        "What the data check found": _bullets(map(_text, card["data_check"])),
        "Methods": _bullets(map(_text, card["methods"])),
    }
    for title, paragraphs in sections.items():
        if paragraphs:
            parts += [f"## {title}", *paragraphs]
    return "\n\n".join(parts) + "\n"


def _training_data(card: Card) -> list[str]:
    data = card["training_data"]
    sources = card.get("sources", {})
    return [
        f"It was trained on {data['masses']:,} masses of {data['patients']:,} patients, from "
        f"{_data_name(data['name'])}. Of those masses, {_cancers(data)}.",
        *_bullets(f"{_text(name)}: {_text(credit)}" for name, credit in sources.items()),
    ]


def _inputs(card: Card) -> list[str]:
    inputs, covariates = card["inputs"], []
    for name in inputs["covariates"]:
        limits = card["covariate_limits"].get(name)
        # The limits lie one training range beyond each end of that range.
        third = (limits[1] - limits[0]) / 3 if limits else 0
        seen = f" ({limits[0] + third:g} to {limits[1] - third:g} in training)" if limits else ""
        covariates.append(f"{_text(name)}{seen}")
    return _bullets(
        [
            "Images: one or more B-mode views of one breast mass.",
            f"Outline: {_text(inputs['outline'])}.",
            f"Pixel size: {_text(inputs['pixel_mm'])}.",
            f"Covariates: {', '.join(covariates) or 'none'}.",
        ]
    )


def _output(card: Card) -> list[str]:
    if card["threshold"] is None:
        return [
            "It gives a probability of malignancy, but makes no calls: its validation had too few "
            "patients, or showed too little skill, to set a threshold."
        ]
    text = (
        "It gives a probability of malignancy. A mass at or above the biopsy threshold of "
        f"{card['threshold']:.3f} counts as a positive call, which is not a diagnosis of cancer."
    )
    if target := card.get("target_sensitivity"):
        cases = "the local cases below" if "calibration" in card else "validation patients"
        text += f" The threshold was set on {cases}, for a sensitivity of {100 * target:g}%."
    return [text]


def _calibration(card: Card) -> list[str]:
    if not (local := card.get("calibration")):
        return []
    return [
        f"Its probabilities and threshold were refitted on {local['masses']:,} masses from "
        f"{_data_name(local['data'])}, of which {_cancers(local)}. The probabilities now assume "
        f"that share of cancers. With {100 * local['confidence']:g}% confidence, the threshold "
        f"finds the cancers of at least {100 * card['target_sensitivity']:g}% of patients like "
        "these.",
        f"On those same masses its sensitivity is {_share(local['apparent_sensitivity'])} and its "
        f"specificity {_share(local['apparent_specificity'])}. These figures are optimistic, so "
        "evaluate it on other patients before you report any.",
    ]


def _results_before_calibration(card: Card) -> list[str]:
    if not (results := _results(card.get("before_calibration", {}))):
        return []
    note = (
        "These are the results of the model that was calibrated. Their sensitivities and "
        "specificities are at its old threshold, and no longer apply."
    )
    return [note, *results]


def _results(card: Card) -> list[str]:
    parts = []
    if outside := card.get("outside_results"):
        parts += ["The finished model was tested on data that it was not trained on:"]
        parts += [_by_set("Outside set", outside)]
    if left_out := card.get("sets_left_out"):
        parts += ["Each training set was tested on a model that was trained without it:"]
        parts += [_by_set("Set left out", left_out)]
    if held_out := card.get("held_out"):
        rows = [("The inputs as in training", *_measures(held_out))]
        for result in card.get("held_out_with_missing_inputs", ()):
            rows.append((_text(result["given"].capitalize()), *_measures(result)))
        parts += [
            "These are the pooled results of the development run. Each mass was tested on a model "
            "that was made by the same procedure without that patient. A mass that got no answer "
            "counts as an error. Results at another hospital can be worse.",
            _table(("Given", *MEASURES), rows),
        ]
    return parts


def _by_set(title: str, results: Sequence[Card]) -> str:
    rows = [
        (_text(each["name"]), f"{each['n']:,}", f"{each['malignant']:,}", *_measures(each))
        for each in results
    ]
    return _table((title, "Masses", "Malignant", *MEASURES), rows)


def _measures(result: Card) -> tuple[str, str, str]:
    auc = "–" if result.get("auc") is None else f"{result['auc']:.3f}"
    if result.get("auc_low") is not None:
        auc += f" ({result['auc_low']:.3f}–{result['auc_high']:.3f})"
    return auc, _share(result.get("sensitivity")), _share(result.get("specificity"))


def _data_name(name: str) -> str:
    return _text(name.replace("simulated", "a simulated set"))


def _cancers(cases: Card) -> str:
    return f"{cases['malignant']:,} were malignant ({cases['malignant'] / cases['masses']:.0%})"


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _bullets(lines: Iterable[str]) -> list[str]:
    text = "\n".join(f"- {line}" for line in lines)
    return [text] if text else []


def _text(words: str) -> str:
    """Columns and networks have their users' names, which must not be read as Markdown or HTML."""
    escaped = MARKUP.sub(r"\\\g<0>", " ".join(words.split()))
    return NUMBERED.sub(r"\1\\\2", escaped)
