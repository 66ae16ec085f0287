import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.special import expit, ndtr
from sklearn import metrics as sklearn

from sonomatch.errors import InputError
from sonomatch.stats import bootstrap
from sonomatch.stats.birads import parse_birads
from sonomatch.stats.bootstrap import Ranking, resample, roc_band
from sonomatch.stats.calibration import calibration, fit_platt
from sonomatch.stats.comparison import add_holm
from sonomatch.stats.delong import auc_interval, paired_test
from sonomatch.stats.multireader import jackknife_aucs, obuchowski_rockette
from sonomatch.stats.operating import mcnemar, operating_point, threshold_for_sensitivity
from sonomatch.stats.roc import auc, roc_curve


@st.composite
def samples(draw):
    """Labels, scores with ties, and groups, some of which hold both classes."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    size = draw(st.integers(8, 40))
    labels = np.r_[True, True, False, False, rng.random(size - 4) < 0.4]
    scores = np.round(rng.normal(size=size) + labels, draw(st.integers(0, 2)))
    return labels, scores, np.r_[0, 1, 2, 3, rng.integers(size // 2, size=size - 4)]


@given(samples())
def test_curve_and_area_match_scikit_learn(sample):
    labels, scores, _ = sample
    assert auc(labels, scores) == approx(sklearn.roc_auc_score(labels, scores))
    theirs = sklearn.roc_curve(labels, scores, drop_intermediate=False)
    np.testing.assert_allclose(roc_curve(labels, scores), theirs)


@given(samples())
def test_reversed_scores_mirror_the_auc_and_its_interval(sample):
    labels, scores, groups = sample
    forward, backward = auc_interval(labels, scores, groups), auc_interval(labels, -scores, groups)
    assert backward["auc"] == approx(1 - forward["auc"])
    assert backward["auc_low"] == approx(1 - forward["auc_high"])
    assert 0 <= forward["auc_low"] <= forward["auc"] <= forward["auc_high"] <= 1


@given(samples())
def test_a_weighted_replicate_equals_the_resampled_masses(sample):
    labels, scores, groups = sample
    weights = resample(labels, groups, lambda w: w, replicates=3, seed=0)
    curves = Ranking(labels, scores).curves(weights)
    rates = np.array([0, 0.123, 0.5, 0.987])
    for replicate, counts in enumerate(weights.T):
        assert all(len(set(counts[groups == group])) == 1 for group in set(groups))
        y, s = labels.repeat(counts), scores.repeat(counts)
        assert curves.auc()[replicate] == approx(sklearn.roc_auc_score(y, s))
        # High sensitivity is a low false positive rate with the classes swapped.
        partial = sklearn.roc_auc_score(~y, -s, max_fpr=0.3)
        assert curves.partial_auc(0.7)[replicate] == approx(partial)
        false, true, _ = sklearn.roc_curve(y, s, drop_intermediate=False)
        assert curves.sensitivities(rates)[:, replicate] == approx(np.interp(rates, false, true))
        found, cleared, _ = curves.point(curves.closest_step())[:, replicate]
        assert np.hypot(1 - found, 1 - cleared) == approx(np.hypot(false, 1 - true).min())


@given(samples())
def test_the_jackknife_equals_leaving_each_group_out(sample):
    labels, scores, groups = sample
    size = groups.max() + 1
    slow = [auc(labels[groups != group], scores[groups != group]) for group in range(size)]
    assert jackknife_aucs(labels, scores, groups, size) == approx(slow)


@pytest.mark.parametrize("cancers", [3, 10, 100])
def test_perfect_separation_claims_no_more_than_the_sample_can(cancers):
    labels = np.arange(cancers + 200) < cancers
    groups = np.arange(len(labels))
    result = auc_interval(labels, labels.astype(float), groups)
    assert (result["auc"], result["auc_high"]) == (1, 1)
    assert result["auc_low"] == approx(0.025 ** (1 / cancers))
    band = roc_band(labels, labels.astype(float), groups, replicates=20)
    assert band["low"][50] == approx(0.025 ** (1 / cancers))
    same = paired_test(labels, labels.astype(float), labels * 2.0, groups)
    assert same["p"] == 1 and same["difference_low"] < 0 < same["difference_high"]


def test_one_cancer_gives_an_auc_but_no_interval():
    result = auc_interval(np.arange(9) == 5, np.arange(9.0), np.arange(9))
    assert (result["auc"], result["auc_low"], result["auc_high"]) == (5 / 8, None, None)


def test_clustered_delong_keeps_its_error_rate_where_ignoring_patients_does_not():
    rng = np.random.default_rng(0)
    groups = np.arange(80).repeat(rng.integers(1, 6, 80))
    labels = (groups % 3 == 0) ^ (rng.random(len(groups)) < 0.1)
    rejected = []
    for _ in range(600):
        a, b = labels + rng.normal(size=(2, 80))[:, groups] + rng.normal(0, 0.4, (2, len(groups)))
        units = (groups, np.arange(len(groups)))
        rejected.append([paired_test(labels, a, b, unit)["p"] < 0.05 for unit in units])
    clustered, naive = np.mean(rejected, axis=0)
    assert 0.025 < clustered < 0.08 and naive > 0.15


def test_a_model_as_good_as_the_average_reader_is_rejected_one_time_in_twenty():
    """Roe and Metz's model: readers differ in skill, and all see some masses as hard."""
    rng = np.random.default_rng(0)
    labels, groups = np.arange(120) < 50, np.arange(120)
    mean, spread = 1.5, 0.25
    same_auc = mean * np.sqrt(2 / (2 + spread**2))
    rejected = []
    for _ in range(1000):
        skill = np.r_[same_auc, rng.normal(mean, spread, 5)]
        noise = np.sqrt(0.5) * (rng.normal(size=120) + rng.normal(size=(6, 120)))
        model, *readers = skill[:, None] * labels + noise
        test = obuchowski_rockette(labels, np.tile(model, (5, 1)), np.array(readers), groups)
        rejected.append(test["p"] < 0.05)
    assert 0.03 < np.mean(rejected) < 0.07


def test_the_band_covers_the_true_curve():
    rng = np.random.default_rng(0)
    labels = np.arange(150) < 60
    truth = ndtr(1.5 + stats.norm.ppf([0.1, 0.3, 0.6]))
    covered, widths = [], []
    for _ in range(80):
        scores = rng.normal(size=150) + 1.5 * labels
        band = roc_band(labels, scores, np.arange(150), replicates=100).iloc[[10, 30, 60]]
        covered.append((band["low"] <= truth) & (truth <= band["high"]))
        widths.append(band["high"] - band["low"])
    assert np.mean(covered) > 0.92 and np.mean(widths) < 0.3


@pytest.mark.parametrize("found", [0, 17, 20])
def test_proportions_have_exact_intervals(found):
    labels = np.arange(30) < 20
    point = operating_point(labels, np.arange(30) < found, np.arange(30))
    exact = stats.binomtest(found, 20).proportion_ci()
    assert (point["sensitivity_low"], point["sensitivity_high"]) == approx(tuple(exact))
    assert (point["tp"], point["fn"], point["fp"], point["tn"]) == (found, 20 - found, 0, 10)
    assert point["ppv"] == (1 if found else None)


def test_predictive_values_at_another_prevalence():
    labels = np.arange(20) < 10
    calls = np.isin(np.arange(20), [*range(9), 10, 11])  # 90% sensitive, 80% specific.
    point = operating_point(labels, calls, np.arange(20), prevalence=0.1)
    assert point["ppv_at_prevalence"] == approx(9 / (9 + 18))
    assert point["npv_at_prevalence"] == approx(72 / (72 + 1))
    assert point["ppv_at_prevalence_low"] < 1 / 3 < point["ppv_at_prevalence_high"]


def test_mcnemar_and_holm_match_statsmodels():
    from statsmodels.stats import contingency_tables, multitest

    a, b = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [20, 9, 2, 4], axis=1).astype(bool)
    exact = contingency_tables.mcnemar([[20, 9], [2, 4]]).pvalue
    assert mcnemar(a, b, np.arange(35)) == {"a_better": 9, "b_better": 2, "p": approx(exact)}
    assert mcnemar(a, a, np.arange(35))["p"] == 1
    values = [0.04, 0.001, 0.03, 0.6, 0.03]
    tests = [{"p": p} for p in [*values, None]]
    add_holm(tests)
    corrected = multitest.multipletests(values, method="holm")[1]
    assert [test["p_holm"] for test in tests] == approx([*corrected, None])


def test_the_calibration_line_matches_statsmodels():
    from statsmodels.discrete.discrete_model import Logit

    rng = np.random.default_rng(0)
    odds, groups = rng.normal(0, 2, 300), np.arange(300) // 2
    labels = rng.random(300) < expit(0.5 * odds - 0.3)
    fit = Logit(labels, np.c_[odds, np.ones(300)]).fit(
        disp=False, cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
    )
    ours = calibration(labels, expit(odds), groups)
    assert (ours["slope"], ours["intercept"]) == approx(tuple(fit.params), abs=1e-5)
    assert (ours["slope_low"], ours["slope_high"]) == approx(tuple(fit.conf_int()[0]), abs=1e-5)
    assert ours["brier"] == approx(sklearn.brier_score_loss(labels, expit(odds)))
    assert sum(point["n"] for point in ours["curve"]) == 300


def test_platt_scaling_recovers_a_line_and_never_turns_scores_around():
    rng = np.random.default_rng(0)
    scores = rng.normal(500, 100, 5000)
    labels = rng.random(5000) < expit(0.02 * scores - 11)
    assert fit_platt(scores, labels) == approx((0.02, -11), rel=0.07)
    for useless in (-scores, np.ones(5000)):
        slope, intercept = fit_platt(useless, labels)
        assert slope > 0 and expit(slope * useless + intercept) == approx(labels.mean(), abs=0.01)
    slope, intercept = fit_platt([-1, -1, -1, 1, 1, 1], [0, 0, 0, 1, 1, 1])
    assert expit(slope + intercept) == approx(4 / 5)


@given(samples(), st.sampled_from([0.1, 0.5, 0.7, 0.95, 1]))
def test_the_threshold_is_the_highest_that_reaches_the_target(sample, target):
    labels, scores, _ = sample
    threshold = threshold_for_sensitivity(labels, scores, target)
    assert (scores[labels] >= threshold).mean() >= target > (scores[labels] > threshold).mean()


@pytest.mark.parametrize(
    ("written", "category"),
    [
        *[(text, "4a") for text in ("4A", " 4 a", "BI-RADS 4a", "IVa", "4-a", "4(a)")],
        *[(value, "3") for value in (3, 3.0, "3,0", "III", "birads: 3")],
        *[(value, "") for value in (0, 6, "", None, float("nan"), "N/A", "not available")],
    ],
)
def test_categories_as_people_write_them(written, category):
    assert parse_birads(written) == category


@pytest.mark.parametrize("written", ["7", "3a", "4d", "3/4", "4.5", "benign", "-3"])
def test_what_is_no_category_is_refused(written):
    with pytest.raises(InputError, match="BI-RADS category"):
        parse_birads(written)


def test_threads_give_a_long_table_the_same_replicates(monkeypatch):
    random = np.random.default_rng(0)
    labels = random.random(25_000) < 0.3
    sample = labels, random.normal(size=25_000) + labels, np.arange(25_000) // 2
    threaded = bootstrap.bootstrap_auc(*sample, replicates=70)
    monkeypatch.setattr(bootstrap, "THREADED_MASSES", 10**6)
    assert np.array_equal(threaded, bootstrap.bootstrap_auc(*sample, replicates=70))
    assert len(set(threaded)) == 70
