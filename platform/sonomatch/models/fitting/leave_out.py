"""Class-weighted logistic regression in many folds at once, each with validation scores of its own.

A fold gives its test rows no weight, and features are not scaled one by one, so nothing of a test
row reaches the fold's fit.

References:
    Rad and Maleki, J R Stat Soc B 82:965 (2020), for approximate leave-one-out scores.
    Rasmussen and Williams, Gaussian Processes for Machine Learning (2006), 3.4.3, for matrix B.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from sonomatch.models.fitting.heads import DenseHead, Scaler
from sonomatch.models.fitting.logistic import class_weights
from sonomatch.models.fitting.stacked_loss import log_loss, minimise


@dataclass(frozen=True)
class FoldFits:
    """In each fold, a row's score is `row @ coefficients + intercept`.

    Attributes:
        coefficients: [folds, d].
        intercepts: [folds].
        validation: [folds, n]: each training row's score had its group been left out too, by
            one Newton step from the fold's fit. NaN for the fold's test rows.
    """

    coefficients: np.ndarray
    intercepts: np.ndarray
    validation: np.ndarray

    def head(self, fold: int, centre: np.ndarray) -> DenseHead:
        """Heat maps show a crop's departure from `centre` [d]."""
        coefficients = self.coefficients[fold]
        scaler = Scaler(centre=centre, gain=np.ones_like(centre))
        return DenseHead.linear(scaler, coefficients, self.intercepts[fold] + centre @ coefficients)


def fit_folds(
    features: np.ndarray, labels: np.ndarray, groups: np.ndarray, tested: np.ndarray, c: float
) -> FoldFits:
    """Fit `features` [n, d] without each fold's rows in `tested` [folds, n], which can't overlap.

    A fold's fit is scikit-learn's with C = `c` over its training features' total variance, so
    that one `c` suits features of any width and scale.
    """
    centre = features.mean(axis=0)  # Only for precision: the intercept absorbs any shift.
    rows = features - centre
    gram = rows @ rows.T
    costs = _costs(gram, labels, ~tested, c)
    coefficients, intercepts = _fit(rows, labels, costs)
    scores, blocks = coefficients @ rows.T + intercepts[:, None], _blocks(groups)
    validation = [_left_out(gram, labels, *own, blocks) for own in zip(costs, scores, strict=True)]
    return FoldFits(coefficients, intercepts - coefficients @ centre, np.array(validation))


def _costs(gram: np.ndarray, labels: np.ndarray, trained: np.ndarray, c: float) -> np.ndarray:
    """[folds, n]: what multiplies each row's log loss."""
    shares = trained / trained.sum(axis=1, keepdims=True)
    variances = shares @ gram.diagonal() - ((shares @ gram) * shares).sum(axis=1)
    costs = np.zeros(trained.shape)
    for cost, rows, variance in zip(costs, trained, variances, strict=True):
        cost[rows] = class_weights(labels[rows]) * c / (variance if variance > 1e-12 else 1)
    return costs


def _blocks(groups: np.ndarray) -> list[np.ndarray]:
    """For each size of group, the rows [groups, size] of the groups that have it."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


def _fit(rows: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients [folds, d] and intercepts for centred `rows`, with a row of `costs` a fold.

    The folds' losses share no unknown, so SciPy minimises their sum, and each of its steps is two
    matrix products for all of them. Scaled principal axes keep those steps few.
    """
    axes = _principal_axes(rows)
    design = np.column_stack([rows @ axes, np.ones(len(rows))])
    penalty = np.r_[np.ones(axes.shape[1]), 0]
    # A row's curvature is p(1 - p), here taken as 1/6.
    scale = (costs.mean() / 6 * (design**2).sum(axis=0) + penalty) ** -0.5
    design, penalty = design * scale, penalty * scale**2

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        fits = flat.reshape(len(costs), -1)
        total, pulls = log_loss(fits @ design.T, labels, costs)
        shrink = penalty * fits
        return total + np.vdot(shrink, fits) / 2, (pulls @ design + shrink).ravel()

    fits = minimise(loss, np.zeros(len(costs) * len(scale))).reshape(len(costs), -1) * scale
    return fits[:, :-1] @ axes.T, fits[:, -1]


def _principal_axes(rows: np.ndarray) -> np.ndarray:
    """An orthonormal basis [d, r] of the span of `rows` [n, d], in which every fit lies."""
    wide = len(rows) < rows.shape[1]
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = values > 1e-10 * max(values[-1], 1e-100)
    return rows.T @ (vectors[:, kept] / np.sqrt(values[kept])) if wide else vectors[:, kept]


def _left_out(
    gram: np.ndarray,
    labels: np.ndarray,
    cost: np.ndarray,
    scores: np.ndarray,
    blocks: list[np.ndarray],
) -> np.ndarray:
    """One fit's approximate leave-one-group-out scores [n]; NaN where a row has no weight.

    They come from B = I + R·gram·R, where R² holds each row's curvature. B stays well conditioned
    when a curvature is zero.
    """
    sign, size = 2.0 * labels - 1, np.sqrt(cost)
    margins = (sign * scores).clip(-60, 60)
    root, residuals = size / (2 * np.cosh(margins / 2)), sign * size * np.exp(-margins / 2)
    matrix = gram * root
    matrix *= root[:, None]
    matrix.flat[:: len(gram) + 1] += 1
    factor = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
    inverse = np.zeros(factor.shape)
    _invert_upper(factor.T, inverse)
    level = inverse @ (half := root @ inverse) / np.linalg.norm(half)
    freed = np.empty(len(root))
    for rows in blocks:
        part, own = inverse[rows], level[rows][..., None]
        # Each group's block of B⁻¹, less the share that the intercept takes.
        block = part @ part.mT - own * own.mT
        freed[rows] = np.linalg.solve(block, residuals[rows][..., None])[..., 0]
    return scores + (residuals - freed) / np.where(cost > 0, root, np.nan)


def _invert_upper(upper: np.ndarray, out: np.ndarray) -> None:
    """By halves, as matrix products are twice as fast as OpenBLAS's own triangular inverse."""
    if len(upper) <= 64:
        out[:] = lapack.dtrtri(upper)[0]
        return
    first, second = slice(len(upper) // 2), slice(len(upper) // 2, None)
    _invert_upper(upper[first, first], out[first, first])
    _invert_upper(upper[second, second], out[second, second])
    out[first, second] = -(out[first, first] @ upper[first, second]) @ out[second, second]
