"""A classifier with its calibration and threshold, for one set of inputs."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import expit

from sonomatch.models.fitting.heads import Head
from sonomatch.stats.calibration import fit_platt, mean_probability_odds
from sonomatch.stats.delong import auc_interval
from sonomatch.stats.operating import threshold_for_sensitivity

FEWEST = 10  # With n cancers, the lowest score finds only n/(n + 1) of new ones on average.
SITE_CANCERS = 30


class CalibratedClassifier(BaseModel, frozen=True):
    """Heads, whose scores add, with Platt's calibration and a threshold.

    Attributes:
        heads: keyed by the block of features that each reads.
        needs: the optional inputs that it relies on: "outline" (drawn, not a box) and
            "covariates" (at least one of the model's).
        doubt: why its threshold can't be trusted, if so. It then makes no calls.
        crop_calibration: a slope and an intercept that give each crop a probability. With them,
            a mass's score is the log-odds of its crops' mean probability.
    """

    heads: dict[str, Head]
    slope: float
    intercept: float
    threshold: float
    needs: tuple[str, ...] = ()
    doubt: str | None = None
    # Left out when absent, so that other models keep their fingerprints.
    crop_calibration: tuple[float, float] | None = Field(None, exclude_if=lambda own: not own)

    @classmethod
    def calibrated(
        cls,
        heads: dict[str, Head],
        scores: np.ndarray,
        labels: np.ndarray,
        *,
        target_sensitivity: float,
        needs: tuple[str, ...] = (),
        groups: np.ndarray | None = None,
        sites: np.ndarray | None = None,
        crop_calibration: tuple[float, float] | None = None,
    ) -> CalibratedClassifier:
        """Fix calibration and threshold on validation `scores`, one a mass.

        The threshold reaches its target over all masses, and at each of `sites` that is large
        enough to tell, since a new hospital may be like the least favourable of them.
        """
        slope, intercept = (1.0, 0.0) if crop_calibration else fit_platt(scores, labels)
        probabilities = expit(slope * scores + intercept)
        cancers = probabilities[labels == 1]
        parts = (
            [] if sites is None else [cancers[sites[labels == 1] == s] for s in np.unique(sites)]
        )
        threshold = min(
            threshold_for_sensitivity(np.ones(len(own)), own, target_sensitivity)
            for own in (cancers, *(own for own in parts if len(own) >= SITE_CANCERS))
        )
        return cls(
            heads=heads,
            slope=slope,
            intercept=intercept,
            threshold=threshold,
            needs=needs,
            doubt=doubt_about(scores, labels, groups),
            crop_calibration=crop_calibration,
        )

    def score(self, blocks: Mapping[str, np.ndarray]) -> np.ndarray:
        """Blocks [..., rows, d] -> each scan's score [...], the mean over augmentations."""
        return np.sum([head(blocks[name]).mean(axis=-1) for name, head in self.heads.items()], 0)

    def mass_score(self, scans: Sequence[Mapping[str, np.ndarray]]) -> float:
        """From the blocks of each of one mass's scans."""
        if not self.crop_calibration:
            return float(np.mean([self.score(blocks) for blocks in scans]))
        parts = [[head(blocks[name]) for blocks in scans] for name, head in self.heads.items()]
        return mean_probability_odds(np.sum(parts, 0).ravel(), *self.crop_calibration)

    def probability(self, scores: np.ndarray) -> np.ndarray:
        """From masses' scores."""
        return expit(self.slope * scores + self.intercept)


def doubt_about(
    scores: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None
) -> str | None:
    """Why a threshold fixed on these validation scores would be no ground for a call."""
    malignant = np.asarray(labels, bool)
    groups = np.arange(len(scores)) if groups is None else groups
    for rows, kind in ((malignant, "cancer"), (~malignant, "a benign mass")):
        if (count := len(np.unique(groups[rows]))) < FEWEST:
            return f"its threshold rests on {count} patients with {kind}, and needs {FEWEST}"
    result = auc_interval(malignant, np.asarray(scores, float), groups)
    if (result["auc_low"] or 0) <= 0.5:
        return f"its validation AUC of {result['auc']:.2f} is not clearly above chance"
    return None
