"""Class-weighted SVMs on one kernel matrix, for rising values of C."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from sonomatch.models.fitting.logistic import class_weights
from sonomatch.models.fitting.svm_linear import solve_linear

TOLERANCE = 1e-3  # libsvm's, on the width of the band in which free rows' margins lie.
LONGEST_STEP = 2  # When C grows by more, so many rows change sides that libsvm is quicker.
MOST_ROUNDS = 10
STEPS_PER_ROW = 30  # A linear fit that takes libsvm more is crawling.
RIDGE = 1e-9  # Views can be identical, as when a shift meets the image's edge.


@dataclass(frozen=True, eq=False)
class Solution:
    """The decision function is `kernel @ coefficients + bias`; each is a signed multiplier."""

    coefficients: np.ndarray
    bias: float


def solve_path(
    kernel: np.ndarray,
    labels: np.ndarray,
    cs: Sequence[float],
    *,
    linear: np.ndarray | None = None,
) -> Iterator[Solution]:
    """A solution for each of `cs`, which rise, from `kernel` [n, n] and `labels` [n].

    libsvm has no warm start, so a short step in C follows the last solution instead. If that
    fails, libsvm starts afresh. Both meet the same `TOLERANCE`. For a linear kernel give the
    rows as `linear` [n, d]: once libsvm crawls, they are solved another way.
    """
    weights, signs = class_weights(labels), 2.0 * labels - 1
    may_crawl = linear is not None and linear.shape[1] < len(labels)
    most_steps = STEPS_PER_ROW * len(labels) if may_crawl else -1
    sides, last, settled, crawls = None, 0.0, False, False
    for c in cs:
        if not settled and not crawls:
            found = sides.follow(c) if sides and c <= LONGEST_STEP * last else None
            solved = found or _libsvm(kernel, labels, c, most_steps)
            if solved:
                solution, multipliers = solved, np.abs(solved.coefficients)
                bound = multipliers >= c * weights
                if not found:
                    sides = _Sides(kernel, labels, (multipliers > 0) & ~bound, bound)
                # Once no multiplier is at its bound, every larger C has the same solution.
                last, settled = c, not bound.any()
            crawls = not solved
        if not settled and crawls and linear is not None:
            multipliers, bias = solve_linear(linear, signs, c * weights)
            solution = Solution(signs * multipliers, bias)
            settled = bool((multipliers < 0.99 * c * weights).all())  # They only approach bounds.
        yield solution


def _libsvm(kernel: np.ndarray, labels: np.ndarray, c: float, most_steps: int) -> Solution | None:
    """None if libsvm runs out of steps."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import SVC

    weights = dict(zip(labels.tolist(), class_weights(labels), strict=True))
    svc = SVC(kernel="precomputed", C=c, class_weight=weights, tol=TOLERANCE, max_iter=most_steps)
    with (
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        svc.fit(kernel, labels)
    coefficients = np.zeros(len(labels))
    coefficients[svc.support_] = svc.dual_coef_[0]
    return None if svc.fit_status_ else Solution(coefficients, float(svc.intercept_[0]))


class _Sides:
    """Which rows are `free`, on the margin, and which are `bound`, inside it.

    Given those, the optimality conditions are a linear system, whose solution is affine in C.
    Rows that break a condition change sides until none does: a primal-dual active-set method
    (Hintermüller, Ito and Kunisch, SIAM Journal on Optimization 13(3), 2002).
    """

    def __init__(
        self, kernel: np.ndarray, labels: np.ndarray, free: np.ndarray, bound: np.ndarray
    ) -> None:
        self.kernel, self.free, self.bound = kernel, free, bound
        self.signs = 2.0 * labels - 1
        self.weights = class_weights(labels)
        self.line: np.ndarray | None = None
        self.held, self.push = np.zeros(len(labels)), np.zeros(len(labels))

    def follow(self, c: float) -> Solution | None:
        """The optimum at `c`, or None if the sides don't settle."""
        for _ in range(MOST_ROUNDS):
            if self.line is None:
                self.line = self._line()
            if self.line is None:
                return None
            coefficients, scores, bias = np.split(self.line[0] + c * self.line[1], self._cuts)
            multipliers, excess = self.signs * coefficients, self.signs * (scores + bias) - 1
            low = self.free & (multipliers < -RIDGE)
            high = self.free & (multipliers > c * self.weights + RIDGE)
            freed = ~self.free & (np.where(self.bound, excess, -excess) > TOLERANCE / 2)
            if not (low | high | freed).any():
                return Solution(coefficients, float(bias[0]))
            self.free = (self.free & ~low & ~high) | freed
            self.bound = (self.bound & ~freed) | high
            self.line = None
        return None

    @property
    def _cuts(self) -> list[int]:
        return [len(self.signs), 2 * len(self.signs)]

    def _line(self) -> np.ndarray | None:
        """Intercept and slope in C [2, 2n + 1] of the coefficients, their scores and the bias."""
        free = np.flatnonzero(self.free)
        if not 0 < len(free) <= len(self.signs) / 2:  # Factoring more costs more than libsvm.
            return None
        # `held` is the bound rows' coefficients at C = 1, and `push` is the scores that they give.
        held = self.signs * self.weights * self.bound
        moved = np.flatnonzero(held != self.held)
        if len(moved) > len(held) / 4:
            self.push = self.kernel @ held
        else:
            self.push += (held - self.held)[moved] @ self.kernel[moved]
        self.held = held

        rows = self.kernel[free]
        system = rows.take(free, axis=1)
        system.flat[:: len(free) + 1] += RIDGE
        targets = np.array([self.signs[free], -self.push[free], np.ones(len(free))])
        _, solved, failed = dposv(system.T, targets.T, lower=True, overwrite_a=True)
        if failed:
            return None
        # The bias is what makes the coefficients sum to zero.
        coefficients, per_bias = np.array([np.zeros(len(held)), held]), solved[:, 2]
        bias = (solved[:, :2].sum(axis=0) + coefficients.sum(axis=1)) / per_bias.sum()
        coefficients[:, free] = solved[:, :2].T - np.outer(bias, per_bias)
        scores = np.array([part @ rows for part in coefficients[:, free]])
        scores[1] += self.push
        return np.column_stack([coefficients, scores, bias])
