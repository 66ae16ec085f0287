"""The many-fold logistic regression and its calibration, against plain fits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from sonomatch.models.fitting.fold_calibration import calibrate_folds
from sonomatch.models.fitting.leave_out import fit_folds
from sonomatch.stats.calibration import fit_platt
from sonomatch.stats.roc import auc


def cohort(seed, *, patients=30, width=80, signal=0.5, most=3):
    """Patients have up to `most` masses, which look alike and share a label."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(patients), rng.integers(1, most + 1, patients)))
    labels = (rng.permutation(patients) < 0.4 * patients).astype(int)[groups]
    features = rng.normal(size=(patients, width))[groups] + rng.normal(5, 0.5, (len(groups), width))
    features[:, :10] += signal * labels[:, None]
    return features, labels, groups, groups == np.arange(patients)[:, None]


def plain(features, labels, rows, c):
    c /= features[rows].var(axis=0).sum()
    model = LogisticRegression(
        alpha=1 / c, class_weight="balanced", solver="newton-cholesky", tol=1e-12
    )
    return model.fit(features[rows], labels[rows]).decision_function(features)


def own_scores(fits, features, groups):
    return np.vecdot(features, fits.coefficients[groups]) + fits.intercepts[groups]


@given(st.integers(0, 999), st.sampled_from([3, 80]), st.sampled_from([1e-3, 3, 1e4]))
def test_each_fold_is_scikit_learns_fit(seed, width, c):
    features, labels, groups, tested = cohort(seed, patients=14, width=width)
    fits = fit_folds(features, labels, groups, tested, c)
    for fold in (0, 13):
        expected = plain(features, labels, ~tested[fold], c)
        close = pytest.approx(
            expected, abs=1e-3 if c > 3 else 1e-5
        )  # The loss is then nearly flat.
        assert fits.head(fold, features[0])(features) == close
    assert np.array_equal(np.isnan(fits.validation), tested)


def test_a_few_large_folds_are_too():
    features, labels, groups, _ = cohort(0)
    tested = groups % 3 == np.arange(3)[:, None]
    fits = fit_folds(features, labels, groups, tested, 3)
    assert fits.head(1, features[0])(features) == pytest.approx(
        plain(features, labels, ~tested[1], 3), abs=1e-6
    )


def test_validation_scores_are_near_those_of_leaving_each_patient_out():
    features, labels, groups, tested = cohort(1, patients=80, signal=1)
    approximate = fit_folds(features, labels, groups, tested, 10).validation[0]
    rows = ~tested[0]
    inner = fit_folds(features[rows], labels[rows], groups[rows], tested[1:, rows], 10)
    exact = own_scores(inner, features[rows], groups[rows] - 1)
    in_sample = plain(features, labels, rows, 10)[rows]
    assert np.abs(approximate[rows] - exact).mean() < 0.06
    assert np.abs(in_sample - exact).mean() > 0.5


def test_nothing_of_a_test_patient_reaches_her_fold():
    features, labels, groups, tested = cohort(2)
    before = fit_folds(features, labels, groups, tested, 3)
    features[tested[4]] *= 3
    labels[tested[4]] ^= 1
    after = fit_folds(features, labels, groups, tested, 3)
    assert after.coefficients[4] == pytest.approx(before.coefficients[4], abs=1e-6)
    heads = [fits.head(4, features[0]) for fits in (before, after)]
    assert heads[1](features[~tested[4]]) == pytest.approx(heads[0](features[~tested[4]]), abs=1e-5)
    assert after.validation[4] == pytest.approx(before.validation[4], abs=1e-5, nan_ok=True)
    assert np.abs(after.coefficients[5] - before.coefficients[5]).max() > 1e-3


def test_identical_features_give_finite_probabilities():
    _, labels, groups, tested = cohort(3)
    fits = fit_folds(np.ones((len(labels), 4)), labels, groups, tested, 3)
    assert np.isfinite(calibrate_folds(fits.validation, labels, pooled=True)).all()
    assert np.abs(fits.coefficients).max() == 0


@given(st.integers(0, 999), st.sampled_from([-1, 0, 1, 30]))
def test_calibration_is_platts(seed, signal):
    rng, labels = np.random.default_rng(seed), np.arange(30) % 3 // 2
    scores = 7 + rng.normal(size=(4, 30)) + signal * labels
    scores[np.arange(4), np.arange(4)] = np.nan
    for row, slope, intercept in zip(
        scores, *calibrate_folds(scores, labels, pooled=False), strict=True
    ):
        seen = ~np.isnan(row)
        a, b = fit_platt(row[seen], labels[seen])
        assert expit(slope * row[seen] + intercept) == pytest.approx(
            expit(a * row[seen] + b), abs=1e-5
        )


def test_without_signal_the_pooled_auc_stays_near_a_half():
    aucs = {True: [], False: []}
    for seed in range(30):
        features, labels, groups, tested = cohort(seed, patients=80, width=20, signal=0, most=1)
        fits = fit_folds(features, labels, groups, tested, 3)
        for pooled, found in aucs.items():
            slopes, intercepts = calibrate_folds(fits.validation, labels, pooled=pooled)
            odds = slopes[groups] * own_scores(fits, features, groups) + intercepts[groups]
            found.append(auc(labels, odds))
    assert np.mean(aucs[True]) == pytest.approx(0.5, abs=0.06)
    assert np.mean(aucs[False]) < 0.35  # What the floor under the slope is for.
