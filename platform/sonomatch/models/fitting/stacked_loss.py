"""Many small logistic fits as one problem, so that SciPy's overhead is paid once for them all."""

from collections.abc import Callable

import numpy as np

# Of the gradient. Rounding in the loss may stop the search between the two.
TOLERANCE, LOOSEST = 1e-7, 1e-3


def log_loss(
    scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The weighted sum of the log losses of `scores`, and its derivative by each of them."""
    tails = np.exp(-np.abs(scores))  # Serves both, where logaddexp and expit would each compute it.
    losses = np.log1p(tails) + np.maximum(scores, 0) - targets * scores
    fitted = np.where(scores > 0, 1, tails) / (1 + tails)
    return float(np.vdot(weights, losses)), weights * (fitted - targets)


def minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    least: np.ndarray | None = None,
) -> np.ndarray:
    """Where a convex `loss`, which returns its value and gradient, is lowest at or above `least`.

    By L-BFGS-B (Byrd, Lu, Nocedal and Zhu, SIAM J Sci Comput 16:1190, 1995). The unknowns should be
    scaled so that the curvature is about one.
    """
    from scipy.optimize import Bounds, minimize

    bounds = None if least is None else Bounds(least)
    options = {"ftol": 0, "gtol": TOLERANCE, "maxcor": 5}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    left = found.jac if least is None else np.minimum(found.jac, found.x - least)
    if not np.abs(left).max() < LOOSEST:
        raise ArithmeticError(f"Logistic regression did not converge: {found.message}")
    return found.x
