"""Turning scores into probabilities, and checking that probabilities mean what they say.

References:
    Platt, "Probabilistic outputs for support vector machines" (1999), for the sigmoid and targets.
    Cox, Biometrika 45:562 (1958), for the calibration slope and intercept.
    Liang and Zeger, Biometrika 73:13 (1986), for the sandwich variance over groups.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logit, logsumexp

from sonomatch.stats.intervals import Z, estimate, proportion
from sonomatch.stats.roc import has_both_classes

LEAST_SLOPE = 1e-3  # Log-odds for each standard deviation of the scores.
MOST_BINS = 10


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, 1e-7, 1 - 1e-7))


def fit_logistic(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights [d] and intercept for features [n, d] and targets [n], which may be fractions."""
    from scipy.optimize import minimize

    centre = features.mean(axis=0)
    spread = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), np.inf)
    design = np.c_[(features - centre) / spread, np.ones(len(features))]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z = design @ weights
        return np.mean(np.logaddexp(0, z) - targets * z), (expit(z) - targets) @ design / len(z)

    fit = minimize(loss, np.zeros(design.shape[1]), jac=True, method="BFGS", tol=1e-8).x
    weights = fit[:-1] / spread
    return weights, float(fit[-1] - weights @ centre)


def platt_targets(labels: np.ndarray, malignant: int, benign: int) -> np.ndarray:
    """Labels moved off 0 and 1, so that a fit stays finite when the classes separate."""
    return np.where(labels, (malignant + 1) / (malignant + 2), 1 / (benign + 2))


def fit_platt(scores: ArrayLike, labels: ArrayLike) -> tuple[float, float]:
    """Slope and intercept such that `expit(slope * score + intercept)` is a probability.

    The slope stays positive: calibration must not turn a model that ranks backwards around.
    """
    values, malignant = np.asarray(scores, float), np.asarray(labels, bool)
    targets = platt_targets(malignant, int(malignant.sum()), int((~malignant).sum()))
    (slope,), intercept = fit_logistic(values[:, None], targets)
    least = LEAST_SLOPE / (values.std() if np.ptp(values) > 0 else 1.0)
    if slope < least:
        slope, intercept = least, logit(targets.mean()) - least * values.mean()
    return float(slope), float(intercept)


def mean_probability_odds(scores: np.ndarray, slope: float, intercept: float) -> float:
    """The log-odds of the mean of the calibrated `scores`' probabilities."""
    odds = slope * scores + intercept
    return float(logsumexp(log_expit(odds)) - logsumexp(log_expit(-odds)))


def calibration(
    labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray
) -> dict[str, Any]:
    """The Brier score, the calibration line and the curve."""
    return {
        "brier": float(np.mean((probabilities - labels) ** 2)),
        "mean_predicted": float(probabilities.mean()),
        "mean_observed": float(labels.mean()),
        **_line(labels, log_odds(probabilities), groups),
        "curve": calibration_curve(labels, probabilities, groups),
    }


def calibration_curve(
    labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray
) -> list[dict[str, Any]]:
    """The share of cancers in bins of equal size, each of about 20 groups or more."""
    bins = int(np.clip(len(np.unique(groups)) // 20, 2, MOST_BINS))
    edges = np.quantile(probabilities, np.arange(1, bins) / bins, method="inverted_cdf")
    which = np.searchsorted(edges, probabilities)
    return [
        {
            "n": int(rows.sum()),
            "predicted": float(probabilities[rows].mean()),
            **proportion("observed", labels[rows], groups[rows]),
        }
        for rows in (which == index for index in np.unique(which))
    ]


def _line(labels: np.ndarray, odds: np.ndarray, groups: np.ndarray) -> dict[str, float | None]:
    """Logistic regression of the outcome on the log-odds, with a sandwich variance over groups."""
    malignant, benign = odds[labels], odds[~labels]
    if not (
        has_both_classes(labels)
        and malignant.min() < benign.max()
        and benign.min() < malignant.max()
    ):
        return estimate("slope") | {"intercept": None}  # Without overlap the slope is infinite.
    (slope,), intercept = fit_logistic(odds[:, None], labels)
    fitted = expit(slope * odds + intercept)
    weight = fitted * (1 - fitted)
    centred = odds - np.average(odds, weights=weight)
    error = np.linalg.norm(np.bincount(groups, centred * (labels - fitted))) / (weight @ centred**2)
    return estimate("slope", slope, slope - Z * error, slope + Z * error) | {"intercept": intercept}
