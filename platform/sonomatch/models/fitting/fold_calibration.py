"""Platt's calibration for many folds at once, in a form whose probabilities can be pooled.

Leaving out a cancer lowers its fold's share of cancers, and so its own probability. The gap that
this opens between the classes is about δ = 1/malignant + 1/benign in log-odds. Where a model has
little skill, Platt's slope falls to nothing, the gap alone ranks the masses, and a pooled AUC goes
to 0 and not to 0.5. Log-odds that spread by k·√δ keep that bias near 1/k of the AUC's standard
error, so folds that will be pooled get a floor under their slope.
"""

import numpy as np
from scipy.special import logit

from sonomatch.models.fitting.stacked_loss import log_loss, minimise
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

    floor = POOLED_SPREAD * np.sqrt(1 / malignant + 1 / benign)[:, 0] if pooled else LEAST_SLOPE
    least = np.broadcast_to(floor, level.shape)
    weights = 4 * seen / count

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts = flat.reshape(2, -1, 1)
        total, pulls = log_loss(slopes * values + intercepts, targets, weights)
        return total, np.r_[np.vecdot(pulls, values), pulls.sum(axis=1)]

    found = minimise(loss, np.r_[least, level], np.r_[least, np.full(len(level), -np.inf)])
    slopes, intercepts = found.reshape(2, -1)
    return slopes / spread, intercepts - slopes * centre / spread
