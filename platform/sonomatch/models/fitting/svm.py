"""A grid of class-weighted SVMs that share one Gram matrix for each training set."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sonomatch.models.fitting.heads import DenseHead, Head, RbfHead, Scaler
from sonomatch.models.fitting.logistic import class_weights
from sonomatch.models.fitting.svm_path import TOLERANCE, solve_path
from sonomatch.stats.roc import auc

Split = tuple[np.ndarray, np.ndarray]

# Margins lie at ±1 and libsvm stops within 0.001 of them. Scores that differ by little more rank
# masses by its rounding, and calibration would magnify each fit's arbitrary bias.
LEAST_SPREAD = 10 * TOLERANCE
BYTES_PER_PAIR = 24  # A search holds up to three float64 matrices of views × views.
MOST_VIEWS = 20_000


@dataclass(frozen=True)
class Setting:
    """`gamma` is None for the linear kernel."""

    c: float
    gamma: float | None

    @property
    def kernel(self) -> str:
        return "linear" if self.gamma is None else "rbf"


@dataclass(frozen=True, eq=False)
class Views:
    """Every view of every scan is a training row, labelled as its mass is.

    Attributes:
        features: [scans, views, d].
        masses: int [scans]: each scan's position in `labels`, in rising order.
        labels: int [masses].
        standardise: whether to divide features by their deviation in training.
    """

    features: np.ndarray
    masses: np.ndarray
    labels: np.ndarray
    standardise: bool = True

    def rows(self, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These masses' rows [n, d], and each row's mass [n]."""
        scans = np.flatnonzero(np.isin(self.masses, masses))
        _, views, width = self.features.shape
        return self.features[scans].reshape(-1, width), self.masses[scans].repeat(views)

    def training(self, masses: np.ndarray) -> tuple[Scaler, np.ndarray, np.ndarray]:
        """A scaler that has seen these masses alone, their scaled rows and the rows' labels."""
        rows, owners = self.rows(masses)
        scaler = Scaler.fit(rows)
        if not self.standardise:
            scaler = Scaler(centre=scaler.centre, gain=np.sign(scaler.gain))
        return scaler, scaler(rows), self.labels[owners]

    def crop_scores(self, head: Head, masses: np.ndarray) -> list[np.ndarray]:
        """Each mass's scores of its views; `masses` rise."""
        rows, owners = self.rows(masses)
        return _runs(head(rows), owners)


@dataclass(frozen=True, eq=False)
class GridScores:
    """What validation found for each of `settings`.

    Attributes:
        aucs: [settings]: the mean over the splits of the masses' AUC.
        degenerate: bool [settings]: whether validation scores were all but constant.
        scores: [settings, masses]: each split's validation masses, joined.
        labels: [masses], aligned with `scores`.
    """

    settings: list[Setting]
    aucs: np.ndarray
    degenerate: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @property
    def best(self) -> int:
        """Ties go to the first: linear before RBF, then the smallest γ, then the smallest C."""
        return int(np.lexsort((-self.aucs.round(12), self.degenerate))[0])


def search(
    views: Views, splits: Sequence[Split], cs: Sequence[float], gammas: Sequence[float | None]
) -> GridScores:
    """Try every pair of C and γ on each (training masses, validation masses), both rising."""
    cs, gammas = sorted(set(cs)), sorted(set(gammas), key=lambda gamma: gamma or 0)
    scores = [_validate(views, split, cs, gammas) for split in splits]
    labels = [views.labels[validation] for _, validation in splits]
    aucs = [_aucs(truth, rows) for truth, rows in zip(labels, scores, strict=True)]
    spreads = [np.ptp(np.quantile(rows, [0.25, 0.75], axis=1), axis=0) for rows in scores]
    return GridScores(
        [Setting(c, gamma) for gamma in gammas for c in cs],
        np.mean(aucs, axis=0),
        np.mean(spreads, axis=0) < LEAST_SPREAD,
        np.hstack(scores),
        np.hstack(labels),
    )


def fit_head(views: Views, masses: np.ndarray, setting: Setting) -> Head:
    scaler, rows, labels = views.training(masses)
    kernel = rows @ rows.T
    if setting.gamma is not None:
        _rbf(_square_distances(kernel, rows, rows), setting.gamma, out=kernel)
    (fit,) = solve_path(kernel, labels, [setting.c], linear=None if setting.gamma else rows)
    if setting.gamma is None:
        return DenseHead.linear(scaler, fit.coefficients @ rows, fit.bias)
    support = np.flatnonzero(fit.coefficients)
    return RbfHead(
        scaler=scaler,
        support=rows[support].astype(np.float32),
        coefficients=fit.coefficients[support],
        gamma=setting.gamma,
        bias=fit.bias,
    )


def _validate(
    views: Views, split: Split, cs: Sequence[float], gammas: Sequence[float | None]
) -> np.ndarray:
    """Validation masses' scores [gammas × cs, masses], from one product of the features."""
    scaler, training, labels = views.training(split[0])
    validation, owners = views.rows(split[1])
    validation = scaler(validation)
    within, across = training @ training.T, validation @ training.T
    scores = np.zeros((len(gammas), len(cs), len(split[1])))
    if gammas[0] is None:
        scores[0] = _scores(within, labels, cs, _by_mass(across, owners), training)
    _square_distances(within, training, training)
    _square_distances(across, validation, training)
    kernel, largest = np.empty_like(within), cs[-1] * class_weights(labels).max()
    for index, gamma in enumerate(gammas):
        if gamma is not None:
            likeness = _by_mass(_rbf(across, gamma), owners)
            if largest * likeness.sum(axis=1).max() < np.finfo(float).eps:
                break  # From this γ on, no multiplier could lift a score off the bias.
            scores[index] = _scores(_rbf(within, gamma, out=kernel), labels, cs, likeness)
    return scores.reshape(-1, len(split[1]))


def _scores(
    kernel: np.ndarray,
    labels: np.ndarray,
    cs: Sequence[float],
    likeness: np.ndarray,
    linear: np.ndarray | None = None,
) -> np.ndarray:
    """[cs, masses], from each validation mass's mean kernel with the training rows [masses, n]."""
    fits = solve_path(kernel, labels, cs, linear=linear)
    return np.array([likeness @ fit.coefficients + fit.bias for fit in fits])


def _aucs(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Of each row of `scores`. Most repeat the row before, since their larger C changed nothing."""
    new = np.r_[True, (scores[1:] != scores[:-1]).any(axis=1)]
    return np.array([auc(labels, row) for row in scores[new]])[new.cumsum() - 1]


def _square_distances(products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Overwrites `products`, which is `left @ right.T`."""
    products *= -2
    products += np.einsum("nd,nd->n", left, left)[:, None]
    products += np.einsum("nd,nd->n", right, right)
    return products


def _rbf(squares: np.ndarray, gamma: float, *, out: np.ndarray | None = None) -> np.ndarray:
    exponents = np.multiply(squares, -gamma, out=out)
    return cv2.exp(exponents, exponents)  # NumPy's float64 exp is vectorised only with AVX-512.


def _by_mass(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """[n, ...] -> [masses, ...], the mean over each run of equal `owners`."""
    return np.array([run.mean(axis=0) for run in _runs(values, owners)])


def _runs(values: np.ndarray, owners: np.ndarray) -> list[np.ndarray]:
    return np.split(values, np.flatnonzero(np.diff(owners)) + 1)
