"""What Try and Review say of a mass."""

from collections.abc import Mapping

from sonomatch.findings.measurements import Measurements
from sonomatch.report.wording import apart, number

type Facts = list[tuple[str, str]]


def probability_facts(
    probability: float | None, threshold: float | None, birads: str | None
) -> Facts:
    if probability is None:
        return []
    if threshold is None:
        return [("Probability of malignancy", number(probability))]
    own, cut = apart(probability, threshold)
    facts = [("Probability of malignancy", own), ("Threshold", cut)]
    return [*facts, ("BI-RADS range", birads)] if birads else facts


def measurement_facts(measured: Measurements | None) -> Facts:
    if measured is None:
        return []
    lengths = {
        "Width": measured.width_mm,
        "Height": measured.height_mm,
        "Longest": measured.longest_mm,
        "Depth": measured.depth_mm,
    }
    known = [(name, f"{mm:.1f} mm") for name, mm in lengths.items() if mm is not None]
    return [*(known or [("Size", "unknown")]), ("Orientation", measured.orientation)]


def descriptor_facts(descriptors: Mapping[str, str]) -> Facts:
    return [(name.capitalize(), term) for name, term in descriptors.items()]
