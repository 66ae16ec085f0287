import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import mannwhitneyu

from sonomatch.cli.sweep_tables import print_robustness
from sonomatch.cli.tables import print_metrics
from sonomatch.errors import InputError
from sonomatch.stats import clinical, comparison, readers
from sonomatch.stats.align import align
from sonomatch.stats.combined import combine, cross_validated_odds
from sonomatch.stats.options import StatsOptions
from sonomatch.stats.panel import Panel
from sonomatch.stats.robustness import summarise_sweep
from sonomatch.stats.roc import auc
from sonomatch.stats.subgroups import levels
from sonomatch.stats.summary import summarise
from sonomatch.stats.verdict import verdict

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
QUICK = StatsOptions(replicates=100, prevalence=0.1, margin=0.05)


def tiny(labels, scores, threshold=0.5, **columns):
    ids = {"lesion": "1", "patient": [str(i) for i in range(len(labels))], "label": labels}
    predictions = pd.DataFrame({"model": "m", **ids, "probability": scores, "threshold": threshold})
    return predictions, pd.DataFrame({**ids, "group": range(len(labels)), **columns})


def limits(tree, path=""):
    """Every interval limit, deviation and p in a summary, by its path."""
    if isinstance(tree, dict | list):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from limits(value, f"{path}/{key}")
    elif path.endswith(("_low", "_high", "_sd", "/p")):
        yield path, tree


def test_repeating_every_row_of_each_patient_narrows_nothing(study):
    tables = study()
    tripled = [pd.concat([table.assign(lesion=copy) for copy in "abc"]) for table in tables]
    once, thrice = (
        dict(limits(summarise(*each, QUICK, subgroups=["birads_bo"]))) for each in (tables, tripled)
    )
    assert len(once) > 300 and all("by_patient" in path for path in once.keys() ^ thrice.keys())
    for path, value in once.items():
        assert thrice[path] == approx(value, abs=1e-6), path


def test_each_mass_is_called_at_its_own_folds_threshold():
    predictions, cases = tiny([1, 1, 0, 0], [0.3, 0.3, 0.3, 0.1], threshold=[0.3, 0.4, 0.4, 0.3])
    result = summarise(predictions.assign(fold=[0, 1, 1, 0]), cases, QUICK)["results"]["m"]
    assert (result["sensitivity"], result["specificity"], result["accuracy"]) == (0.5, 1, 0.75)
    assert result["fold_aucs"] == [1, 0.5]


def test_row_order_and_unscored_masses_change_nothing(study):
    predictions, cases = study()
    shuffled = predictions.sample(frac=1, random_state=0).sort_values("model", kind="stable")
    more = pd.concat([cases, cases.assign(lesion="training")])
    assert summarise(shuffled, more, QUICK) == summarise(predictions, cases, QUICK)


@pytest.mark.parametrize(
    ("labels", "scores", "expected"),
    [
        ([0, 1] * 8, [0.5] * 16, 0.5),
        ([0, 1] * 8, [0.0, 1.0] * 8, 1),
        ([0, 1] * 8, [1.0, 0.0] * 8, 0),
        ([0, 1], [0.2, 0.7], 1),
        ([1] * 6, [0.1, 0.9] * 3, None),
        ([0], [0.4], None),
    ],
)
def test_degenerate_scores_give_honest_json(labels, scores, expected, capsys):
    ratings = {"birads_a": "4", "birads_b": ["5" if label else "2" for label in labels]}
    ratings |= {"birads_c": ["3"] + [""] * (len(labels) - 1), "birads_d": ""}
    predictions, cases = tiny(labels, scores, site=labels, **ratings)
    metrics = summarise(predictions, cases, QUICK, subgroups=["site"])
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert metrics["results"]["m"]["auc"] == expected
    assert all(row["auc"] is None for row in metrics["subgroups"]["site"])
    found = dict(limits(metrics))
    for path, low in found.items():
        if path.endswith("_low") and low is not None:
            assert low < found[path.removesuffix("low") + "high"], path
    print_metrics(metrics, full=True)
    sweep = pd.concat([predictions.assign(threshold_db=db) for db in (45, 50)])
    print_robustness(json.loads(json.dumps(summarise_sweep(sweep, predictions, cases, QUICK))))
    assert "nan" not in capsys.readouterr().out.split()


def test_a_reader_with_blanks_is_compared_on_what_they_rated(study):
    predictions, cases = study()
    cases.loc[70:, "birads_ann"] = ""
    metrics = summarise(predictions, cases, QUICK)
    pair = next(p for p in metrics["pairs"] if (p["a"], p["b"]) == ("strong", "birads_ann"))
    assert pair["n"] == metrics["results"]["birads_ann"]["n"] == 70
    assert pair["auc_a"] == auc(cases["label"][:70], predictions["probability"][:70])
    assert metrics["results"]["strong"]["n"] == 120
    assert metrics["readers"]["counts"]["birads_ann"]["unrated"] == 50
    assert metrics["readers"]["agreement"]["n"] == 70
    assert "birads_ann rated 70 of the 120" in metrics["notes"][0]


def test_votes_and_kappa_use_the_merged_scale():
    ratings = {"birads_a": ["4a", "3", "2", "2", ""], "birads_b": ["4c", "4b", "2", "", ""]}
    panel = Panel.from_tables(*tiny([1, 1, 0, 0, 0], 0.5, **ratings))
    np.testing.assert_equal(readers.majority_vote(panel), [4, 4, 2, 2, np.nan])
    chance = (3**2 + 1**2 + 2**2) / 6**2
    assert readers.agreement(panel) == {"kappa": approx((2 / 3 - chance) / (1 - chance)), "n": 3}


def test_scores_by_category_are_tested_with_bonferroni():
    scores = np.linspace(0, 1, 12)
    panel = Panel.from_tables(*tiny([0, 1] * 6, scores, birads=np.repeat(["2", "4a", "5"], 4)))
    test = readers.scores_by_category(panel, "m")["tests"][0]
    assert (test["a"], test["b"]) == ("2", "4")
    assert test["p_bonferroni"] == approx(3 * mannwhitneyu(scores[:4], scores[4:8]).pvalue)


@pytest.fixture
def clinic():
    labels = [1, 1, 1, 1, 0, 0, 0, 0, 0, 0]
    scores = [0.9, 0.8, 0.45, 0.1, 0.7, 0.4, 0.3, 0.2, 0.15, 0.05]
    birads = ["5", "4b", "4a", "3", "4a", "4a", "4a", "4b", "3", "2"]
    return Panel.from_tables(*tiny(labels, scores, birads=birads))


def test_specificity_at_the_readers_sensitivity(clinic):
    row = readers.at_reader_sensitivity(clinic, "m", "birads", replicates=50, seed=0)
    found = (row["sensitivity"], row["specificity"], row["reader_specificity"])
    assert found == approx((3 / 4, 5 / 6, 2 / 6))


def test_only_4a_is_downgraded(clinic):
    (row,) = clinical.downgrades(clinic)
    assert (row["biopsies_avoided"], row["benign_biopsies"]) == (2, 4)
    assert (row["cancers_missed"], row["cancers_biopsied"]) == (1, 3)
    assert clinical.downgrades(clinic.at(0.42))[0]["cancers_missed"] == 0


def test_net_benefit_here_and_at_a_lower_prevalence(clinic):
    curve = clinical.decision_curve(clinic)
    at = curve["thresholds"].index(0.25)
    assert curve["net_benefit"]["m"][at] == approx(3 / 10 - 3 / 10 / 3)
    assert curve["net_benefit"]["birads"][at] == approx(3 / 10 - 4 / 10 / 3)
    assert curve["biopsy_all"][at] == approx(4 / 10 - 6 / 10 / 3)
    # The odds fall sixfold, so a risk of 0.25 takes a score of 2/3.
    rare = clinical.decision_curve(clinic, prevalence=0.1)
    assert rare["net_benefit"]["m"][at] == approx(0.1 * 2 / 4 - 0.9 / 6 / 3)


def test_combining_helps_when_errors_are_independent_and_never_sees_its_own_group(study):
    panel = Panel.from_tables(*study(600))
    row = combine(panel, "weak", "birads_ann", seed=0)
    assert row["against_reader"]["difference_low"] > 0 < row["against_model"]["difference_low"]
    # Only a fit that had seen a group could get anything from a feature that names it.
    groups = np.arange(40).repeat(2)
    odds = cross_validated_odds(np.eye(40)[groups], groups < 20, groups, seed=0)
    assert np.abs(odds).max() < 0.1


def test_no_detectable_difference_is_not_called_equivalence(study):
    predictions, cases = study(600)
    pairs = {
        (pair["a"], pair["b"]): pair
        for pair in comparison.pairs(Panel.from_tables(predictions, cases), margin=0.08)
    }
    assert verdict(pairs["strong", "weak"]).startswith("strong ranks these masses better than weak")
    assert pairs["strong", "weak"]["non_inferiority"]["b"] is False
    alike = pairs["birads_ann", "birads_bo"]
    assert "no detectable difference" in verdict(alike)
    assert "not evidence that they are equivalent" in verdict(alike)
    assert "may be chance" in verdict(alike | {"p": 0.01, "p_holm": 0.2})
    assert alike["non_inferiority"]["a"] and alike["non_inferiority"]["p_a"] < 0.025


def test_subgroup_levels():
    ages = levels(pd.Series([*map(str, range(21, 30)), "", "not available"]))
    assert {name: mask.sum() for name, mask in ages.items()} == {
        "21 to 23": 3,
        "24 to 26": 3,
        "27 to 29": 3,
        "(missing)": 2,
    }
    sites = levels(pd.Series([f"site {i}" for i in range(40)]))
    assert len(sites) == 31 and sites["(all others)"].sum() == 10


def test_runs_are_joined_by_content_on_what_they_share(study):
    predictions, cases = study()
    other = [
        table.assign(patient="x" + table["patient"])[table["patient"].isin(cases["patient"][30:])]
        for table in (predictions.query("model == 'strong'"), cases)
    ]
    other[1] = other[1].assign(group=other[1]["group"] // 2).iloc[::-1]
    aligned = align({"one": (predictions, cases), "two": tuple(other)})
    panel = Panel.from_tables(aligned.predictions, aligned.cases)
    assert list(panel.raters) == ["one/strong", "weak", "two/strong", "birads_ann", "birads_bo"]
    np.testing.assert_equal(panel.raters["one/strong"].scores, panel.raters["two/strong"].scores)
    assert len(set(panel.groups)) == 45
    assert "only on the 90 that they share" in aligned.notes[0]


def test_runs_with_the_same_ids_but_other_masses_or_labels_are_refused(study):
    predictions, cases = study()
    with pytest.raises(InputError, match="none in common"):
        align({"one": (predictions, cases), "two": study(seed=1)})
    with pytest.raises(InputError, match="same labels"):
        align({"one": (predictions, cases), "two": (predictions, cases.assign(label=0))})


def test_a_sweep_gives_bounds_flips_and_the_auc_at_each_value(capsys):
    grid = np.array([[0.9, 0.8, 0.7], [0.3, 0.6, 0.7], [0.1, 0.2, 0.4], [0.65, 0.4, 0.2]])
    predictions, cases = tiny([1, 1, 0, 0], grid[:, 1])

    def swept(**values):
        ((column, settings),) = values.items()
        parts = zip(settings, grid.T, strict=True)
        return pd.concat([predictions.assign(**{column: v}, probability=p) for v, p in parts])

    tables = [swept(threshold_db=[45, 50, 55]), swept(value=[1, 1.2, 1.4]).assign(sweep="gamma")]
    summary = summarise_sweep(tables, predictions, cases, QUICK, marks=["emulated thresholds"])
    result = summary["sweeps"]["threshold"]["models"]["m"]
    assert [result[case]["auc"] for case in ("regular", "worst_bound", "best_bound")] == [1, 0.5, 1]
    assert result["auc_by_value"] == [0.75, 1, 1]
    assert (result["flips"], result["flip_share"]) == (2, 0.5)
    assert result["worst_bound"]["sensitivity"] == 0.5
    assert summary["sweeps"]["gamma"]["models"]["m"]["regular"]["auc"] == 0.75
    assert summary["sweeps"]["threshold"]["paper_style"] is None
    asked = summarise_sweep(tables, predictions, cases, StatsOptions(paper_style=True))
    assert asked["sweeps"]["threshold"]["paper_style"]["models"]["m"]["delong"][0]["auc_b"] == 0.5
    print_robustness(summary)
    printed = capsys.readouterr().out
    assert summary["marks"] == ["emulated thresholds"] and "not a model's" in printed
    with pytest.raises(InputError, match="1 gaps"):
        summarise_sweep(tables[0].iloc[1:], predictions, cases, QUICK)


def test_the_summary_imports_nothing_slow():
    code = (
        "import sys, sonomatch.stats.summary, sonomatch.stats.align, sonomatch.stats.robustness;"
        "print(*{'scipy.stats', 'scipy.optimize', 'sklearn', 'statsmodels'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
