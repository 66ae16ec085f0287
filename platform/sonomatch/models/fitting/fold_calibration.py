"""Platt's calibration for many folds at once, in a form whose probabilities can be pooled.

Leaving out a cancer lowers its fold's share of cancers, and so its own probability. The gap that
this opens between the classes is about δ = 1/malignant + 1/benign in log-odds. Where a model has
little skill, Platt's slope falls to nothing, the gap alone ranks the masses, and a pooled AUC goes
to 0 and not to 0.5. Log-odds that spread by k·√δ keep that bias near 1/k of the AUC's standard
error, so folds that will be pooled get a floor under their slope.
"""

import numpy as np
from scipy.special import expit, logit

from sonomatch.models.fitting.leave_out import MOST_STEPS
from sonomatch.stats.calibration import LEAST_SLOPE, platt_targets

POOLED_SPREAD = 3.0  # k above.


def calibrate_folds(
    scores: np.ndarray, labels: np.ndarray, *, pooled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and intercepts [folds] from validation `scores` [folds, n], NaN where unseen."""
    seen = ~np.isnan(scores)
    count = seen.sum(axis=1, keepdims=True)
    malignant = (seen * labels).sum(axis=1, keepdims=True)
    benign = count - malignant
    targets = platt_targets(labels, malignant, benign) * seen
    centre, spread = np.nanmean(scores, axis=1), np.nanstd(scores, axis=1)
    spread[spread < 1e-12] = 1
    values = np.where(seen, (scores - centre[:, None]) / spread[:, None], 0)
    level = logit(targets.sum(axis=1) / count[:, 0])

    slopes, intercepts = _newton(values, targets, seen, np.zeros(len(scores)), level, free=True)
    least = POOLED_SPREAD * np.sqrt(1 / malignant + 1 / benign)[:, 0] if pooled else LEAST_SLOPE
    if (low := slopes < least).any():
        slopes = np.maximum(slopes, least)
        start = slopes[low], level[low]
        intercepts[low] = _newton(values[low], targets[low], seen[low], *start, free=False)[1]
    return slopes / spread, intercepts - slopes * centre / spread


def _newton(
    values: np.ndarray,
    targets: np.ndarray,
    seen: np.ndarray,
    slopes: np.ndarray,
    intercepts: np.ndarray,
    *,
    free: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit each row's intercept and, if `free`, its slope."""
    for _ in range(MOST_STEPS):
        fitted = expit(slopes[:, None] * values + intercepts[:, None]) * seen
        errors, weights = targets - fitted, fitted * (1 - fitted)
        total = weights.sum(axis=1)
        middle = np.vecdot(weights, values) / total
        centred = values - middle[:, None]
        tilt = free * np.vecdot(errors, centred) / (np.vecdot(weights * centred, centred) + 1e-12)
        lift = errors.sum(axis=1) / total - tilt * middle
        longest = np.maximum(np.abs(tilt), np.abs(lift))
        damping = np.maximum(longest, 1)
        slopes, intercepts = slopes + tilt / damping, intercepts + lift / damping
        if longest.max() < 1e-7:
            return slopes, intercepts
    raise ArithmeticError(f"Calibration did not converge in {MOST_STEPS} steps")
