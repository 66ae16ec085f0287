import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_selection import VarianceThreshold
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sonomatch.models.fitting import svm_path
from sonomatch.models.fitting.svm import GridScores, Setting, Views, fit_head, search

CS = (1, 5, 10, 15, 20, 25, 30, 35, 40)
VIEWS = 3


def problem(seed, *, standardise=True, masses=60, width=25):
    rng = np.random.default_rng(seed)
    labels = (rng.permutation(masses) % 3 == 0).astype(int)
    centres = rng.normal(size=(masses, 1, width)) + 0.4 * labels[:, None, None]
    features = (centres + rng.normal(0, 0.4, (masses, VIEWS, width))) * rng.uniform(0.5, 2, width)
    features[::5, 1] = features[::5, 0]
    features[..., 0] = 7
    splits = list(StratifiedKFold(3).split(labels, labels))
    return Views(features, np.arange(masses), labels, standardise), splits


def reference(views, **options):
    scaler = StandardScaler(with_std=views.standardise)
    return make_pipeline(VarianceThreshold(1e-12), scaler, SVC(class_weight="balanced", **options))


@pytest.mark.parametrize(("seed", "standardise"), [(0, True), (1, False)])
def test_the_grid_scores_and_chooses_as_grid_search_does(seed, standardise):
    views, splits = problem(seed, standardise=standardise)
    gammas = (1e-4, 1e-3, 1e-2)
    found = search(views, splits, CS, [*gammas, None])

    def mass_auc(model, rows, labels):
        scores = model.decision_function(rows).reshape(-1, VIEWS).mean(axis=1)
        return roc_auc_score(labels[::VIEWS], scores)

    rows, owners = views.rows(np.arange(60))
    expected = GridSearchCV(
        reference(views),
        [{"svc__kernel": ["linear"], "svc__C": CS}]
        + [{"svc__gamma": [gamma], "svc__C": CS} for gamma in gammas],
        scoring=mass_auc,
        cv=[[np.flatnonzero(np.isin(owners, part)) for part in split] for split in splits],
    ).fit(rows, views.labels[owners])
    assert len(np.unique(found.aucs.round(6))) > 8
    assert found.aucs == pytest.approx(expected.cv_results_["mean_test_score"])
    best = expected.best_params_
    assert found.settings[found.best] == Setting(best["svc__C"], best.get("svc__gamma"))


@pytest.mark.parametrize("gamma", [None, 0.01])
@pytest.mark.parametrize("standardise", [True, False])
def test_a_head_is_scikit_learns_decision_function(gamma, standardise):
    views, ((train, test), *_) = problem(2, standardise=standardise)
    # Constant in training, so it must be dropped and count for nothing in a distance.
    views.features[test, :, 0] = 1e6
    rows, owners = views.rows(train)
    options = {"gamma": gamma} if gamma else {"kernel": "linear"}
    model = reference(views, C=5, **options).fit(rows, views.labels[owners])
    expected = model.decision_function(views.rows(test)[0]).reshape(-1, VIEWS).mean(axis=1)
    head = fit_head(views, train, Setting(5, gamma))
    assert [own.mean() for own in views.crop_scores(head, test)] == pytest.approx(
        expected, abs=5e-3
    )
    assert search(views, [(train, test)], [5], [gamma]).scores[0] == pytest.approx(
        expected, abs=5e-3
    )


@given(st.integers(0, 10_000), st.sampled_from([1e-5, 1e-4, 1e-3, 1e-2, 1.0]))
def test_every_solution_on_a_path_is_optimal(seed, gamma):
    views, _ = problem(seed, masses=30)
    _, rows, labels = views.training(np.arange(30))
    kernel, signs = rbf_kernel(rows, gamma=gamma), 2 * labels - 1
    weights = (len(labels) / (2 * np.bincount(labels)))[labels]
    for c, fit in zip(CS, svm_path.solve_path(kernel, labels, CS), strict=True):
        shares = signs * fit.coefficients / (c * weights)
        margins = signs * (kernel @ fit.coefficients + fit.bias)
        assert fit.coefficients.sum() == pytest.approx(0, abs=1e-6)
        assert shares.min() > -1e-8
        assert shares.max() < 1 + 1e-8
        assert (margins[shares < 1 - 1e-8] > 1 - 2e-3).all()
        assert (margins[shares > 1e-8] < 1 + 2e-3).all()


@pytest.mark.parametrize(("gamma", "last"), [(1e-3, 15), (1.0, 1)])
def test_libsvm_runs_neither_for_short_steps_nor_once_no_bound_binds(monkeypatch, gamma, last):
    views, _ = problem(3)
    _, rows, labels = views.training(np.arange(60))
    asked, solve = [], svm_path._libsvm
    monkeypatch.setattr(svm_path, "_libsvm", lambda *args: asked.append(args[2]) or solve(*args))
    assert len(list(svm_path.solve_path(rbf_kernel(rows, gamma=gamma), labels, CS))) == len(CS)
    assert max(asked) <= last


def test_all_but_constant_scores_are_marked_degenerate():
    views, splits = problem(4)
    found = search(views, splits, [1], [None, 0.01, 0.5, 1000])
    assert found.degenerate.tolist() == [False, False, True, True]
    assert found.aucs[-1] == 0.5


def test_a_degenerate_setting_loses_and_ties_go_to_the_simplest():
    views, splits = problem(5)
    order = search(views, splits, [5, 1], [0.1, None, 0.01]).settings
    assert order == [Setting(c, gamma) for gamma in (None, 0.01, 0.1) for c in (1, 5)]
    aucs = np.array([0.7, 0.8, 0.8 + 1e-15, 0.8, 0.9, 0.9])
    assert GridScores(order, aucs, aucs > 0.85, aucs, aucs).best == 1


def test_a_mass_counts_once_however_many_scans_it_has():
    views, ((train, test), *_) = problem(6)
    scans = np.sort(np.r_[np.arange(60), test[::2]])
    repeated = Views(views.features[scans], scans, views.labels)
    once, twice = (search(each, [(train, test)], [1], [None, 0.01]) for each in (views, repeated))
    assert twice.scores == pytest.approx(once.scores)


def test_features_that_never_vary_give_chance():
    views, splits = problem(7)
    views.features[:] = 1
    found = search(views, splits, CS, [None, 0.01])
    assert found.degenerate.all()
    assert found.aucs == pytest.approx(0.5)


@given(st.integers(0, 10_000), st.integers(3, 40), st.sampled_from([1, 100, 10_000]))
def test_linear_fits_that_would_crawl_are_quick_and_optimal(seed, width, c):
    views, _ = problem(seed, masses=100, width=width)
    _, rows, labels = views.training(np.arange(100))
    kernel, signs = rows @ rows.T, 2 * labels - 1
    costs = c * (len(labels) / (2 * np.bincount(labels)))[labels]
    (fit,) = svm_path.solve_path(kernel, labels, [c], linear=rows)
    plane, multipliers = fit.coefficients @ rows, signs * fit.coefficients
    hinge = np.maximum(1 - signs * (rows @ plane + fit.bias), 0)
    assert ((multipliers >= 0) & (multipliers <= costs * (1 + 1e-9))).all()
    assert fit.coefficients.sum() == pytest.approx(0, abs=1e-6 * c)
    # No duality gap, to within libsvm's tolerance on the margins of its support vectors.
    gap = plane @ plane + costs @ hinge - multipliers.sum()
    assert abs(gap) < 1e-3 * costs[multipliers > 1e-6].sum()
