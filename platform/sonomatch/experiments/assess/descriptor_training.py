"""Train the descriptor heads on BrEaST's reading, and measure them on held-out patients."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold
from statsmodels.stats.inter_rater import cohens_kappa
from threadpoolctl import threadpool_limits

from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.session import keep_workers
from sonomatch.data.cohorts.splitter import PatientKFold
from sonomatch.data.layouts import breast
from sonomatch.data.layouts.recognise import read_listing
from sonomatch.data.load_cohort import load_cohort
from sonomatch.errors import InputError
from sonomatch.experiments.cohort_features import features
from sonomatch.findings.descriptors import DescriptorHeads
from sonomatch.imaging.preprocessing import PREPROCESSING_VERSION
from sonomatch.models.features.context_extractor import ContextExtractor
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.finder.looks import BACKBONE
from sonomatch.models.fitting.heads import Scaler
from sonomatch.models.fitting.logistic import class_weights, fit_logistic
from sonomatch.models.weights import fetch_weights
from sonomatch.progress import track

# Each sign as BrEaST's column, and how its values begin where the reader saw it.
SIGNS = {
    "shape": ("shape", ("irregular",)),
    "margin": ("margin", ("not circumscribed",)),
    "shadowing": ("posterior_features", ("shadowing", "combined")),
    "enhancement": ("posterior_features", ("enhancement", "combined")),
    "halo": ("halo", ("yes",)),
    "anechoic": ("echogenicity", ("anechoic",)),
    "hypoechoic": ("echogenicity", ("hypoechoic",)),
    "calcifications": ("calcifications", ("in a mass", "intraductal", "indefinable")),
}
CS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
INNER_FOLDS = 5


def train_descriptors(data: Path, cluster: ClusterOptions | None = None) -> DescriptorHeads:
    """Heads from all of BrEaST's masses, with the kappas of ten patient-grouped folds.

    Each fold's heads learn from drawn outlines. They are tested with those, and with the outlines
    of the finder that never saw BrEaST.
    """
    listing = read_listing(data)
    if listing.name != breast.NAME:
        raise InputError(f"{data}: expected BrEaST as published, found {listing.name}.")
    cohort = load_cohort(data)
    table = listing.table.set_index("patient").loc[cohort.masses.patient]
    signs = np.column_stack([table[key].str.startswith(said) for key, said in SIGNS.values()])
    bare = table[["image", "label", "pixel_mm"]].reset_index()
    bare["image"] = [listing.folder / name for name in bare.image]
    unoutlined = load_cohort(bare)
    order = pd.Index(unoutlined.masses.patient).get_indexer(cohort.masses.patient)
    with keep_workers():
        drawn = features(cohort, cluster=cluster)
        found = features(unoutlined, cluster=cluster)[order]
    groups = cohort.masses.group.to_numpy()
    with threadpool_limits(1):  # On such small fits, threads only wait for each other.
        scores = held_out_scores(drawn, found, signs, groups, PatientKFold(cohort).split())
        coefficients, intercepts = fit_heads(drawn, signs, groups)
    kappas = [[agreement(own[:, k], signs[:, k]) for own in scores] for k in range(len(SIGNS))]
    weights = fetch_weights(BACKBONE, Runtime().folder)
    return DescriptorHeads(
        names=np.array(list(SIGNS)),
        coefficients=coefficients.astype(np.float32),
        intercepts=intercepts,
        kappas=np.array(kappas),
        positives=signs.sum(axis=0),
        masses=np.isfinite(scores[..., 0]).sum(axis=1),
        blocks=np.array(list(ContextExtractor(backbone=BACKBONE.name, weights=weights).blocks)),
        weights=np.array(weights.digest),
        preprocessing=np.array(PREPROCESSING_VERSION),
    )


def held_out_scores(
    drawn: np.ndarray,
    found: np.ndarray,
    signs: np.ndarray,
    groups: np.ndarray,
    folds: Iterable[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """[2, n, k], from features [n, d] with each kind of outline. NaN for a mass that was missed."""
    scores = np.full((2, *signs.shape), np.nan)
    for train, test in track(list(folds), "Testing the descriptors"):
        coefficients, intercepts = fit_heads(drawn[train], signs[train], groups[train])
        scores[:, test] = np.stack([drawn[test], found[test]]) @ coefficients.T + intercepts
    return scores


def agreement(scores: np.ndarray, signs: np.ndarray) -> tuple[float, float, float]:
    """Cohen's kappa (Educ Psychol Meas 20:37, 1960) and its 95% interval."""
    scored = np.isfinite(scores)
    counts = np.bincount(2 * (scores[scored] > 0) + signs[scored], minlength=4).reshape(2, 2)
    result = cohens_kappa(counts)
    return result.kappa, result.kappa_low, result.kappa_upp


def fit_heads(
    rows: np.ndarray, signs: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients [k, d] and intercepts [k] of a logistic regression for each of `signs` [n, k].

    Inner folds choose the penalty, and the cut at which a sign is reported as often as it was read.
    """
    inner = np.zeros((signs.shape[1], len(CS), len(rows)))
    for train, test in GroupKFold(INNER_FOLDS, shuffle=True, random_state=0).split(
        rows, groups=groups
    ):
        coefficients, intercepts = _paths(rows[train], signs[train])
        inner[..., test] = coefficients @ rows[test].T + intercepts[..., None]
    coefficients, intercepts = _paths(rows, signs)
    heads = []
    for k, sign in enumerate(signs.T.astype(int)):
        losses = (np.logaddexp(0, inner[k]) - sign * inner[k]) @ class_weights(sign)
        best = losses.argmin()
        cut = np.quantile(inner[k, best], 1 - sign.mean())
        heads.append((coefficients[k, best], intercepts[k, best] - cut))
    return np.array([head[0] for head in heads]), np.array([head[1] for head in heads])


def _paths(rows: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[k, len(CS), d] and [k, len(CS)], on the features as they come."""
    scaler = Scaler.fit(rows)
    # The same fits, on the few axes that the masses span.
    left, lengths, axes = np.linalg.svd(scaler(rows), full_matrices=False)
    scores = left * lengths
    fits = np.array([[fit_logistic(scores, sign, c) for c in CS] for sign in signs.T.astype(int)])
    coefficients = fits[..., :-1] @ axes * scaler.gain
    return coefficients, fits[..., -1] - coefficients @ scaler.centre
