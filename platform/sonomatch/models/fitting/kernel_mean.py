"""Logistic regression on a weighted mean of linear kernels, one kernel a block of features.

Each kernel discounts the directions in which augmented copies of one mass differ. This is
within-class covariance normalisation (Hatch et al., Interspeech 2006) with each mass as a class,
and it equals a penalty on the variance of a mass's score over its copies.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from sonomatch.models.fitting.heads import DenseHead, Head, Scaler
from sonomatch.models.fitting.logistic import fit_logistic
from sonomatch.stats.roc import auc

INVARIANCE = 10.0  # The penalty on the copies' covariance, where that on the coefficients is 1.


@dataclass(frozen=True)
class Block:
    """One kind of feature of n masses.

    Attributes:
        plain: [n, d], as a prediction will see them.
        copies: [n, copies, d], with the augmented ones; None for covariates.
        weight: its say in the mean of kernels, however many features it has.
    """

    plain: np.ndarray
    copies: np.ndarray | None
    weight: float


@dataclass(frozen=True)
class KernelMean:
    """The heads' scores add up to the model's. `chosen` is a place among the values of C."""

    heads: dict[str, Head]
    chosen: int
    validation_scores: np.ndarray
    validation_aucs: list[float]


def fit_kernel_mean(
    blocks: Mapping[str, Block],
    labels: np.ndarray,
    sets: np.ndarray,
    cs: Sequence[float],
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
) -> KernelMean:
    """Fit all rows at the C with the least log loss over the validation rows of `splits`.

    Each class of each of `sets` [n] weighs the same, so that a set's look can't stand in for its
    share of cancers. Rows that no split validates have a NaN score.
    """
    scores = np.full((len(cs), len(labels)), np.nan)
    for train, validation in splits:
        for index, heads in enumerate(_fit(blocks, labels, sets, train, cs)):
            parts = [head(blocks[name].plain[validation]) for name, head in heads.items()]
            scores[index, validation] = np.sum(parts, axis=0)
    seen = ~np.isnan(scores[0])
    losses = np.logaddexp(0, scores[:, seen]) - labels[seen] * scores[:, seen]
    chosen = int(np.argmin(losses @ balanced_weights(labels[seen], sets[seen])))
    (heads,) = _fit(blocks, labels, sets, np.arange(len(labels)), [cs[chosen]])
    aucs = [auc(labels[seen], each[seen]) for each in scores]
    return KernelMean(heads, chosen, scores[chosen], aucs)


def balanced_weights(labels: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Weights that sum to one. A class of a set with under 20 masses counts for less."""
    _, cell, counts = np.unique(
        np.c_[labels, sets], axis=0, return_inverse=True, return_counts=True
    )
    weights = 1 / np.maximum(counts, 20)[cell.ravel()]
    return weights / np.bincount(labels, weights)[labels] / 2


def _fit(
    blocks: Mapping[str, Block],
    labels: np.ndarray,
    sets: np.ndarray,
    rows: np.ndarray,
    cs: Sequence[float],
) -> list[dict[str, Head]]:
    total = sum(block.weight for block in blocks.values())
    kernel, scalers, duals = np.zeros((len(rows), len(rows))), {}, {}
    for name, block in blocks.items():
        if block.copies is None:  # Covariates have units of their own, so no common floor.
            scalers[name] = Scaler.fit(block.plain[rows], floor=0)
            dual = scaled = scalers[name](block.plain[rows])
        else:
            copies = block.copies[rows]
            means = copies.mean(axis=1)
            scalers[name] = Scaler.fit(means)
            scaled = scalers[name](means)
            spread = (copies - means[:, None]).reshape(-1, means.shape[1])
            spread *= scalers[name].gain.astype(spread.dtype)
            penalty = np.eye(means.shape[1]) + INVARIANCE / len(spread) * (spread.T @ spread)
            dual = cho_solve(cho_factor(penalty, check_finite=False), scaled.T).T
        variance = max(np.vdot(dual, scaled) / len(rows), 1e-12)
        duals[name] = dual * (block.weight / total / variance)
        kernel += duals[name] @ scaled.T
    values, vectors = np.linalg.eigh(kernel)
    values = np.maximum(values, 1e-100)  # Constant features leave a kernel of zeros.
    kept = values > 1e-10 * values[-1]
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    # The same total for any `rows`, so that validation scores are on the final fit's scale.
    weights = balanced_weights(labels[rows], sets[rows]) * len(labels)
    fits = []
    for c in cs:
        fit = fit_logistic(vectors * roots, labels[rows], c, weights=weights)
        shares, bias = vectors @ (fit[:-1] / roots), fit[-1] / len(blocks)
        heads: dict[str, Head] = {
            name: DenseHead.linear(scalers[name], shares @ dual, bias)
            for name, dual in duals.items()
        }
        fits.append(heads)
    return fits
