"""Which runs are shown together, and on whose masses, labels and ratings."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from sonomatch.errors import InputError
from sonomatch.experiments.compare import compare
from sonomatch.report.blocks import Chart, Table, leaves, to_html
from sonomatch.report.export import assets_folder, write_report
from sonomatch.report.library import Library, stamps
from sonomatch.report.sections import across_cohorts, decide
from sonomatch.report.sections.subgroups import Subgroups
from sonomatch.report.selection import Selection, whole_cohort
from sonomatch.runs.run import Run
from sonomatch.stats.options import StatsOptions
from sonomatch.stats.subgroups import levels

CARD = {
    "name": "locked",
    "training_data": {"name": "West", "masses": 500, "patients": 480},
    "held_out": {"auc": 0.987, "sensitivity": 0.95, "specificity": 0.75},
}


@pytest.fixture
def make(synthetic, tmp_path):
    """Each call adds a newer run, and returns the library."""

    def add(name, cases, **options):
        day = 1 + len(list(tmp_path.iterdir()))
        options = {"data": "North", "pictures": False, "scores_seed": day} | options
        synthetic.make_run(tmp_path / name, cases=cases, started=day, **options)
        return Library(stamps([tmp_path]))

    return add


def test_a_mixed_report_gives_each_run_its_full_result(synthetic, make, tmp_path):
    cases = synthetic.make_cases(60, readers=()).drop(columns="scanner")
    make("folds", cases, models=["whole"])
    make("split", cases.assign(split=["test", "train", "validation"] * 20), models=["part"])
    other = cases.assign(fingerprint="x" + cases.fingerprint)
    make("outside", other, experiment="evaluate", models=["locked"], card=CARD, data=None)
    page = write_report([tmp_path], out := tmp_path / "report.html").read_text()

    def table(title):
        return pd.read_csv(next(assets_folder(out).glob(f"table_*_{title}.csv")))

    every = table("every_run_s_full_result").set_index("Model")
    own = pd.concat(map(pd.read_csv, assets_folder(out).glob("table_??_results.csv")))
    for run, model, masses in ("folds", "whole", 60), ("split", "part", 20):
        scores = pd.read_csv(tmp_path / run / "predictions.csv")
        auc = pytest.approx(roc_auc_score(scores.label, scores.probability))
        assert (every.Masses[model], every.AUC[model]) == (masses, auc)
        rows = own[(own["Model or reader"] == model) & own.Cohort.str.contains(f" {masses} masses")]
        assert list(rows.AUC) == [auc]
    assert list(table("internal_and_outside_results").AUC) == [0.987, every.AUC["locked"]]

    opening, *chapters = page.partition("<body>")[2].split("<h2")
    assert 'class="mark"' not in opening and "Runs: outside. Marked: simulated data." in opening
    for chapter in chapters:
        title, text = chapter.partition("</h2>")[0], html.unescape(re.sub("<[^>]+>", " ", chapter))
        is_outside = "made-up" in title or "outside" in title
        assert ('class="mark"' in chapter) == is_outside, title
        assert not (is_outside and re.search(r"\bfold\b|validation patients", text)), title


def test_a_corrected_label_parts_the_runs_and_they_meet_on_the_rest(synthetic, make):
    cases = synthetic.make_cases(60)
    before = make("old", cases).cohorts[0].key
    library = make("new", cases.assign(label=[0, *cases.label[1:]]))
    assert [(c.name, len(c.masses), list(c.entries), c.relabelled) for c in library.cohorts] == [
        ("North, as in new", 60, ["new"], {"old": 1}),
        ("North, as in old", 60, ["old"], {"new": 1}),
        ("North, shared masses", 59, ["old", "new"], {}),
    ]
    assert library.cohorts[1].key == before


def test_a_corrected_rating_is_no_second_reader(synthetic, make, tmp_path):
    cases = synthetic.make_cases(60, readers=["birads"])
    make("old", cases)
    library = make("new", cases.assign(birads=["1", *cases.birads[1:]]))
    for chosen in whole_cohort(library, *library.cohorts), Selection(library, ["old/recommended"]):
        assert list(chosen.panel.readers) == ["Radiologist"]
        assert chosen.panel.ratings("Radiologist")[0] == "1"
        assert "differ from those in old for 1 of the masses" in to_html(chosen.preamble())
    metrics = compare([tmp_path / "new", tmp_path / "old"], StatsOptions(replicates=20))
    assert list(metrics["readers"]["counts"]) == ["birads"]
    assert "those of new" in metrics["notes"][0]


def test_ratings_saved_a_second_time_replace_the_first(synthetic, make, tmp_path):
    cases = synthetic.make_cases(30, readers=())
    make("run", cases)
    for name, rating in ("first", "3"), ("second", "5"):
        ratings = cases[["patient", "lesion"]].assign(birads=[rating, *["2"] * 29])
        compare(tmp_path / "run", StatsOptions(replicates=20), readers=ratings, out=tmp_path / name)
    chosen = Selection(Library(stamps([tmp_path])), ["recommended"])
    assert chosen.panel.ratings("Radiologist")[0] == "5"


def test_a_larger_run_is_shown_under_its_own_ids_and_crops(synthetic, make):
    cases = synthetic.make_cases(60)
    make("large", cases.assign(patient="x" + cases.patient)[::-1], models=["large"])
    library = make("small", cases[20:40].assign(crop="none"))
    chosen = Selection(library, ["large"], library.cohorts[0])
    assert list(chosen.panel.cases.crop) == list(cases.crop[20:40])
    scores = chosen.panel.cases.merge(library.entries["large"].predictions).probability
    assert list(scores) == list(chosen.panel.models["large"].scores)


@pytest.mark.parametrize("threshold", [0, 0.5, 1])
def test_no_answer_is_a_wrong_call_at_any_threshold(synthetic, tmp_path, threshold):
    run = synthetic.make_run(tmp_path / "run", pictures=False)
    table = Run.open(run).table("predictions").assign(probability=np.nan, no_answer="not found")
    table.to_csv(run / "predictions.csv", index=False)
    moved = Selection(Library(stamps([run])), ["recommended"]).at(threshold)
    assert moved.results["recommended"]["accuracy"] == 0


def test_a_model_that_makes_no_calls_makes_none_until_a_threshold_is_picked(synthetic, make):
    library = make("run", synthetic.make_cases(60), thresholds=[np.nan] * 3)
    chosen = Selection(library, ["recommended"])
    assert "No threshold was fixed" in to_html(decide.at_threshold(chosen))
    assert "cancers missed" in to_html(decide.at_threshold(chosen, 0.5))


def test_a_calibrated_model_shows_no_internal_calls_of_its_old_threshold(synthetic, make):
    card = {"name": "local", "training_data": CARD["training_data"], "before_calibration": CARD}
    library = make("run", synthetic.make_cases(30), card=card)
    (table,) = across_cohorts.internal_and_outside(library)
    assert list(table.frame.map(str).iloc[0, 3:]) == ["0.987", "–", "–"]


def test_a_readers_category_with_one_cancer_gets_no_auc(synthetic, make):
    cases = synthetic.make_cases(60, readers=())
    cases["birads"] = np.where((cases.index > 0) & (cases.label | (cases.index > 30)), "4a", "3")
    chosen = Selection(make("run", cases), ["recommended"])
    chart, table = leaves(Subgroups(chosen, "birads", ["recommended"]).blocks())
    assert isinstance(chart, Chart) and chart.title == "The model's AUC by rating from Radiologist"
    assert isinstance(table, Table) and table.frame.Malignant[0] == 1
    assert [cell.numbers[""] is None for cell in table.frame.AUC[:2]] == [True, False]


def test_levels_sort_as_numbers():
    for ordered in ["-2", "0.5", "0.75", "9", "10"], ["site 2", "Site 9", "site 10"]:
        assert list(levels(pd.Series(ordered[::-1]))) == ordered


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_predictions_that_are_cut_short_anywhere_are_refused(tmp_path, version):
    source = Path(__file__).parents[1] / "format" / version / "run"
    for name in "run.json", "metrics.json":
        shutil.copy(source / name, tmp_path)
    whole = (source / "predictions.csv").read_bytes()
    for length in (whole.rindex(b"\n", 0, -1) + 1, *range(len(whole) - 90, len(whole), 7)):
        (tmp_path / "predictions.csv").write_bytes(whole[:length])
        with pytest.raises(InputError, match="Restore it"):
            Run.open(tmp_path).table("predictions")
