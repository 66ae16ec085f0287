"""Class-weighted logistic regression in many folds at once, each with validation scores of its own.

Everything is done on one Gram matrix, which is exact. A fold gives its test rows no weight, and
features are not scaled one by one, so nothing of a test row reaches the fold's fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from sonomatch.models.fitting.heads import DenseHead, Scaler
from sonomatch.models.fitting.logistic import class_weights

MOST_STEPS = 100
TOLERANCE = 1e-5  # Of a Newton step, in log-odds. The error left is about its square.
WARM_FOLDS, WARM_STEPS = 12, 12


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
    duals, intercepts = np.zeros(tested.shape), np.zeros(len(tested))
    if len(tested) >= WARM_FOLDS:
        duals, intercepts = _warm_starts(gram, labels, tested, costs)
    blocks = _blocks(groups)
    validation = np.full(tested.shape, np.nan)
    for fold, cost in enumerate(costs):
        fit = _Fit(gram, labels, cost, duals[fold], intercepts[fold])
        duals[fold], intercepts[fold] = fit.dual, fit.intercept
        validation[fold] = fit.left_out(blocks)
    coefficients = duals @ rows
    return FoldFits(coefficients, intercepts - coefficients @ centre, validation)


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


class _Fit:
    """One converged fit, whose scores are `gram @ dual + intercept`.

    Newton's method, through the Cholesky factor of B = I + R·gram·R, where R² holds each row's
    curvature. B stays well conditioned when a curvature is zero.
    """

    def __init__(
        self,
        gram: np.ndarray,
        labels: np.ndarray,
        cost: np.ndarray,
        dual: np.ndarray,
        intercept: float,
    ) -> None:
        sign, size = 2.0 * labels - 1, np.sqrt(cost)

        def loss(dual: np.ndarray, scores: np.ndarray) -> float:
            return cost @ np.logaddexp(0, -sign * scores) + dual @ scores / 2  # Duals sum to zero.

        scores = gram @ dual + intercept
        if not (current := loss(dual, scores)) <= (blank := cost.sum() * np.log(2)):
            dual, intercept, scores, current = np.zeros(len(gram)), 0.0, np.zeros(len(gram)), blank
        for _ in range(MOST_STEPS):
            margins = np.where(cost > 0, sign * scores, 0).clip(-60, 60)
            root = size / (2 * np.cosh(margins / 2))
            matrix = gram * root
            matrix *= root[:, None]
            matrix.flat[:: len(gram) + 1] += 1
            factor = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
            target = root * scores + sign * size * np.exp(-margins / 2)
            solved, level = lapack.dpotrs(factor, np.array([target, root]).T, lower=True)[0].T
            shift = (root @ solved) / (root @ level)
            step, shift = root * (solved - shift * level) - dual, shift - intercept
            moved = gram @ step + shift
            converged = np.abs(moved[cost > 0]).max() < TOLERANCE
            while not converged and loss(dual + step, scores + moved) > current * (1 + 1e-12):
                step, shift, moved = step / 2, shift / 2, moved / 2
            dual, intercept, scores = dual + step, intercept + shift, scores + moved
            if converged:
                break
            current = loss(dual, scores)
        else:
            raise ArithmeticError(f"Logistic regression did not converge in {MOST_STEPS} steps")
        self.dual, self.intercept, self.scores = dual, intercept, scores
        self.root, self.factor, self.level = root, factor, level / np.sqrt(root @ level)

    def left_out(self, blocks: list[np.ndarray]) -> np.ndarray:
        """Approximate leave-one-group-out scores [n]; NaN where a row has no weight."""
        inverse = np.zeros(self.factor.shape)
        _invert_upper(self.factor.T, inverse)
        root = np.where(self.root > 0, self.root, np.nan)
        residuals, freed = self.dual / root, np.empty(len(root))
        for rows in blocks:
            part, level = inverse[rows], self.level[rows][..., None]
            # Each group's block of B⁻¹, less the share that the intercept takes.
            block = part @ part.mT - level * level.mT
            freed[rows] = np.linalg.solve(block, residuals[rows][..., None])[..., 0]
        return self.scores + (residuals - freed) / root


def _invert_upper(upper: np.ndarray, out: np.ndarray) -> None:
    """By halves, as matrix products are twice as fast as OpenBLAS's own triangular inverse."""
    if len(upper) <= 64:
        out[:] = lapack.dtrtri(upper)[0]
        return
    first, second = slice(len(upper) // 2), slice(len(upper) // 2, None)
    _invert_upper(upper[first, first], out[first, first])
    _invert_upper(upper[second, second], out[second, second])
    out[first, second] = -(out[first, first] @ upper[first, second]) @ out[second, second]


def _warm_starts(
    gram: np.ndarray, labels: np.ndarray, tested: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Nearly converged duals [folds, n] and intercepts, so that a fold needs one factorisation.

    All folds step together from the fit to all rows, reusing its Jacobian. That fit has seen the
    test rows, but it sets only where the search starts: each fold has a single optimum.
    """
    count = len(gram)
    whole = _Fit(gram, labels, costs.mean(axis=0), np.zeros(count), 0.0)
    curvature = whole.root[:, None] ** 2
    jacobian = np.block([[np.eye(count) + curvature * gram, curvature], [np.ones(count), 0]])
    inverse = np.linalg.inv(jacobian)[:, :count]
    owners, held = np.nonzero(tested)
    # Pushes on a fold's test rows, sized to bring their duals to zero.
    release = np.linalg.inv(inverse[np.ix_(held, held)] * (owners[:, None] == owners))
    pushes, directions = np.zeros((len(tested), len(held))), inverse[:, held].T
    state = np.tile(np.r_[whole.dual, whole.intercept], (len(tested), 1))
    duals, intercepts = state[:, :count], state[:, count]
    for _ in range(WARM_STEPS):
        residuals = duals - costs * (labels - expit(duals @ gram + intercepts[:, None]))
        if np.abs(residuals).max() < 0.01 * TOLERANCE * costs.max():
            break
        state -= residuals @ inverse.T
        pushes[owners, np.arange(len(held))] = release @ duals[owners, held]
        state -= pushes @ directions
    return duals, intercepts
