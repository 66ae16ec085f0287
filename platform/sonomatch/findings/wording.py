"""A probability in a radiologist's terms."""

from typing import Literal

from sonomatch.models.saved.model import NOT_FOUND, Model, Prediction

type Category = Literal["3", "4A", "4B", "4C", "5"]

MANUFACTURER = "sonomatch"  # In DICOM objects.
RESEARCH_USE = "Research use only. Not a medical device; not for diagnosis or patient care."
CALLS = {"malignant": "above the biopsy threshold", "benign": "below the biopsy threshold"}
LIKELIHOODS: dict[str, str] = {
    "3": "up to 2%",
    "4A": "over 2% to 10%",
    "4B": "over 10% to 50%",
    "4C": "over 50% to under 95%",
    "5": "95% or more",
}


def call_of(prediction: Prediction) -> str:
    """Most masses above a threshold of 0.2 are benign, so the call does not say "malignant"."""
    if prediction.probability is None:
        return NOT_FOUND if prediction.no_answer == NOT_FOUND else "no answer"
    return CALLS.get(prediction.label, "no call")


def birads_category(probability: float) -> Category:
    """The category whose likelihood of malignancy holds `probability`.

    The ranges are those of the ACR BI-RADS Atlas, 5th edition. Category 2 means certainly benign,
    which no probability does.

    Example:
        >>> birads_category(0.21)
        '4B'
    """
    if probability <= 0.02:
        return "3"
    if probability <= 0.1:
        return "4A"
    if probability <= 0.5:
        return "4B"
    return "4C" if probability < 0.95 else "5"


def assumed_prevalence(model: Model) -> float | None:
    """The share of cancers among the masses that the model's probabilities were fitted to."""
    cases = model.card.get("calibration") or model.card.get("training_data")
    return round(cases["malignant"] / cases["masses"], 4) if cases else None
