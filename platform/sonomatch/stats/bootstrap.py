"""The bootstrap over groups, for many replicates at once.

A replicate is a column of weights: how often each mass was drawn. Scores are sorted once, and
every replicate's ROC curve is then a running sum.

References:
    Field and Welsh, J R Stat Soc B 69:369 (2007), for the cluster bootstrap.
    McClish, "Analyzing a portion of the ROC curve" (1989), for the partial AUC.
"""

from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sonomatch.stats.delong import independent_pairs
from sonomatch.stats.intervals import (
    ALPHA,
    clopper_pearson,
    effective_count,
    estimate,
    unanimous_interval,
)
from sonomatch.stats.roc import roc_curve

BLOCK = 48_000  # Weights at a time, so that they stay in the processor's cache.
THREADED_MASSES = 20_000  # With fewer, NumPy's calls are too short to run side by side.
THREADS = 3


def strata(labels: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The groups that are all benign, all malignant, and mixed."""
    kind = (np.bincount(groups, ~labels) > 0) + 2 * (np.bincount(groups, labels) > 0)
    return [np.flatnonzero(kind == each) for each in (1, 2, 3) if (kind == each).any()]


def resample(
    labels: np.ndarray,
    groups: np.ndarray,
    statistic: Callable[[np.ndarray], np.ndarray],
    *,
    replicates: int,
    seed: int,
) -> np.ndarray:
    """`statistic` (weights [masses, r] to values [..., r]) of each replicate: [..., replicates].

    Groups are drawn within `strata`, so every replicate has both classes.
    """
    rng = np.random.default_rng(seed)
    pools = strata(labels, groups)
    order = np.concatenate(pools)
    slot = np.zeros(order.max() + 1, int)
    slot[order] = np.arange(len(order))
    rows = slot[groups]
    step = max(8, BLOCK // len(order))
    widths = (min(step, replicates - done) for done in range(0, replicates, step))
    draws = (np.concatenate([_draw(rng, len(pool), width) for pool in pools]) for width in widths)

    def measure(counts: np.ndarray) -> np.ndarray:
        return statistic(counts.take(rows, axis=0))

    if len(rows) < THREADED_MASSES:
        return np.concatenate(list(map(measure, draws)), axis=-1)
    # This thread alone draws, in order, so the replicates do not depend on the others.
    with ThreadPoolExecutor(THREADS) as threads:
        return np.concatenate(list(threads.map(measure, draws, buffersize=THREADS + 1)), axis=-1)


def _draw(rng: np.random.Generator, size: int, width: int) -> np.ndarray:
    drawn = rng.integers(size, size=(size, width))
    drawn *= width
    drawn += np.arange(width)
    counts = np.zeros(size * width, np.int32)
    np.add.at(counts, drawn.ravel(), np.int32(1))  # Up to twice as fast as bincount, in 64 bits.
    return counts.reshape(size, width)


def percentile_interval(
    name: str,
    value: float,
    replicates: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    lowest: float = 0.0,
) -> dict[str, float | None]:
    """The central 95% of the replicates, or an exact bound where they hardly ever differ."""
    pairs = independent_pairs(labels, groups)
    if pairs == 1:
        return estimate(name, value)
    low, high = np.quantile(replicates, [ALPHA / 2, 1 - ALPHA / 2])
    if np.isclose(low, high):
        low, high = unanimous_interval(value, pairs, lowest)
    return estimate(name, value, low, high)


@dataclass(frozen=True)
class Curves:
    """ROC curves as counts [steps, r], with a step at each malignant score, highest first."""

    found: np.ndarray  # Cancers at or above the score.
    gained: np.ndarray  # Cancers at it.
    false_above: np.ndarray  # Benign masses above it.
    false: np.ndarray  # Benign masses at or above it.
    malignant: np.ndarray  # [r]
    benign: np.ndarray  # [r]

    def auc(self) -> np.ndarray:
        wrong = np.einsum("kr,kr->r", self.gained, self.false_above + self.false, dtype=int) / 2
        pairs = self.malignant * self.benign
        return (pairs - wrong) / pairs

    def partial_auc(self, sensitivity: float) -> np.ndarray:
        """The area above `sensitivity`, scaled (McClish) so that chance is 0.5 and the best 1."""
        level = sensitivity * self.malignant
        # Steps below that level on every curve add nothing, and they are most of them.
        first = bisect_left(self.found, True, key=lambda found: bool((found > level).any()))
        gained, false = self.gained[first:], self.false[first:]
        height = np.clip(self.found[first:] - level, 0, gained)
        # A tie is a slanted step, of which the top `height` counts.
        slant = (false - self.false_above[first:]) * height / (2 * np.maximum(gained, 1))
        area = (height * (1 - (false - slant) / self.benign)).sum(axis=0) / self.malignant
        chance, best = (1 - sensitivity) ** 2 / 2, 1 - sensitivity
        return (1 + (area - chance) / (best - chance)) / 2

    def closest_step(self) -> np.ndarray:
        """The step nearest to (0, 1): [r]."""
        missed = 1 - self.found / self.malignant
        return (missed**2 + (self.false / self.benign) ** 2).argmin(axis=0)

    def point(self, step: np.ndarray) -> np.ndarray:
        """Sensitivity, specificity and accuracy at one step of each curve: [3, r]."""
        each = np.arange(len(step))
        found, cleared = self.found[step, each], self.benign - self.false[step, each]
        total = self.malignant + self.benign
        return np.array([found / self.malignant, cleared / self.benign, (found + cleared) / total])

    def sensitivities(self, false_rates: np.ndarray) -> np.ndarray:
        """Each curve's height at the given false positive rates: [rates, r]."""
        width = len(self.benign)
        x = np.stack([self.false_above, self.false], axis=1).reshape(-1, width) / self.benign
        y = np.stack([self.found - self.gained, self.found], axis=1).reshape(-1, width)
        heights = [np.interp(false_rates, *curve, left=0) for curve in zip(x.T, y.T, strict=True)]
        return np.transpose(heights) / self.malignant


class Ranking:
    """One rater's scores, sorted once."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        order = np.argsort(-scores, kind="stable")
        self.malignant, self.benign = order[labels[order]], order[~labels[order]]
        self.steps = np.unique(scores[labels])[::-1]
        self._found = np.r_[0, np.searchsorted(-scores[self.malignant], -self.steps, "right")]
        self._false_above = np.searchsorted(-scores[self.benign], -self.steps, "left")
        self._false = np.searchsorted(-scores[self.benign], -self.steps, "right")

    def curves(self, weights: np.ndarray | None = None) -> Curves:
        """The curves under weights [masses, r]; without them, the one observed curve."""
        if weights is None:
            weights = np.ones((len(self.malignant) + len(self.benign), 1), int)
        true, false = _running_sum(weights, self.malignant), _running_sum(weights, self.benign)
        found = true.take(self._found, axis=0)
        return Curves(
            found=found[1:],
            gained=found[1:] - found[:-1],
            false_above=false.take(self._false_above, axis=0),
            false=false.take(self._false, axis=0),
            malignant=true[-1].astype(int),
            benign=false[-1].astype(int),
        )


def _running_sum(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(rows) + 1, weights.shape[1]), np.int32)
    np.cumsum(weights.take(rows, axis=0), axis=0, dtype=np.int32, out=sums[1:])
    return sums


def bootstrap_auc(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, *, replicates: int, seed: int = 0
) -> np.ndarray:
    ranking = Ranking(labels, scores)
    return resample(
        labels, groups, lambda w: ranking.curves(w).auc(), replicates=replicates, seed=seed
    )


def roc_band(
    labels: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    *,
    replicates: int = 400,
    seed: int = 0,
) -> pd.DataFrame:
    """A pointwise 95% band: `false_positive_rate, sensitivity, low, high` at 101 rates.

    It is never narrower than the exact interval of the sensitivity alone, so it stays open at 100%.
    """
    rates = np.linspace(0, 1, 101)
    ranking = Ranking(labels, scores)
    heights = resample(
        labels,
        groups,
        lambda weights: ranking.curves(weights).sensitivities(rates),
        replicates=replicates,
        seed=seed,
    )
    observed = np.interp(rates, *roc_curve(labels, scores)[:2])
    low, high = np.quantile(heights, [ALPHA / 2, 1 - ALPHA / 2], axis=1)
    exact_low, exact_high = clopper_pearson(observed, effective_count(groups[labels]))
    low, high = np.minimum(low, exact_low), np.maximum(high, exact_high)
    low[0], low[-1] = 0, 1  # No sample bounds the curve's start, and every curve ends at (1, 1).
    return pd.DataFrame(
        {"false_positive_rate": rates, "sensitivity": observed, "low": low, "high": high}
    )
