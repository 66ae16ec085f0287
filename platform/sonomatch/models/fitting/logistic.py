"""Class-weighted, l2-penalised logistic regression, by scikit-learn."""

import numpy as np

from sonomatch.models.fitting.heads import DenseHead, Scaler

TOLERANCE = 1e-7  # Of the mean loss's gradient. The default leaves scores off in the third digit.


def class_weights(labels: np.ndarray) -> np.ndarray:
    """Each row's weight, inversely proportional to its class's frequency; their mean is one."""
    return (len(labels) / (2 * np.bincount(labels, minlength=2)))[labels]


def fit_logistic(
    rows: np.ndarray, labels: np.ndarray, c: float, *, weights: np.ndarray | None = None
) -> np.ndarray:
    """Coefficients [d + 1] for `rows` [n, d], the last being an unpenalised intercept.

    Minimises `c * sum(weights * log loss) + |w|² / 2`. The weights default to `class_weights`.
    """
    from sklearn.linear_model import LogisticRegression  # A saved model answers without it.

    model = LogisticRegression(alpha=1 / c, solver="newton-cg", tol=TOLERANCE)
    model.fit(rows, labels, class_weights(labels) if weights is None else weights)
    return np.r_[model.coef_[0], model.intercept_]


def fit_linear_head(features: np.ndarray, labels: np.ndarray, c: float) -> DenseHead:
    """Standardise `features` [n, d] and fit them."""
    scaler = Scaler.fit(features)
    fit = fit_logistic(scaler(features), labels, c)
    return DenseHead.linear(scaler, fit[:-1], fit[-1])
