import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score

from sonomatch.report.blocks import Confusion, Marks, Table, Text, leaves
from sonomatch.report.crops import pictured_flips
from sonomatch.report.figures.roc import roc
from sonomatch.report.library import Library, stamps
from sonomatch.report.palette import COLOURS, assign_pens
from sonomatch.report.pictures import save_roc, save_sweep_pictures
from sonomatch.report.run_entry import stats_options
from sonomatch.report.sections import compare, decide, methods
from sonomatch.report.sections.robustness import Robustness
from sonomatch.report.selection import Selection
from sonomatch.report.wording import apart, number
from sonomatch.runs.run import Run
from sonomatch.runs.writer import RunWriter


def select(folder):
    library = Library(stamps([folder]))
    return Selection(library, list(library.models))


def first(blocks, kind):
    return next(block for block in leaves(blocks) if isinstance(block, kind))


@pytest.fixture(scope="module")
def train(synthetic, tmp_path_factory):
    return synthetic.make_run(tmp_path_factory.mktemp("runs") / "train")


def test_runs_are_compared_on_the_masses_that_they_share(synthetic, tmp_path):
    cases = synthetic.make_cases(80)
    synthetic.make_run(tmp_path / "early", cases=cases[:60], pictures=False)
    synthetic.make_run(tmp_path / "late", cases=cases[20:], seed=1, pictures=False)
    blocks = compare.overview(select(tmp_path))
    assert any("Only these 40 masses" in b.text for b in blocks if isinstance(b, Text))
    shared = pd.read_csv(tmp_path / "late/predictions.csv")[:40]
    shown = first(blocks, Table).frame.map(str).set_index("Model or reader").AUC["late/recommended"]
    assert shown.startswith(f"{roc_auc_score(shared.label, shared.probability):.3f} (")


def test_paper_style_tables_carry_their_caveats_without_their_captions(synthetic, tmp_path):
    run = Run.open(synthetic.make_run(tmp_path / "sweep", "sweep"))
    chosen = select(tmp_path)
    assert not any("Paper" in block.title for block in compare.details(chosen))
    rows, tests = (table.frame for table in compare.paper_style(chosen))
    assert rows.Method.str.contains("picked on the test set|4a to 4c merged").all()
    assert tests.iloc[-1].B.startswith("Radiologist") and "merged" in tests.iloc[-1].B
    assert "not a valid test" in tests.columns[-1] and "optimistic" in rows.columns[-1]

    sweep = run.json("robustness")["sweeps"]["threshold"]
    assert sweep["paper_style"] is None  # So it is made anew from sweep.csv.
    swept = Robustness(run, chosen.pens).paper_style()[0].frame.map(str)
    worst = next(iter(sweep["models"].values()))["worst_bound"]["auc"]
    assert "picked by the label" in swept.Case[1] and swept.iloc[1, 2].startswith(f"{worst:.3f}")


@pytest.mark.parametrize(
    ("settings", "asked"),
    [({}, False), ({"preset": "paper"}, True), ({"preset": "paper", "paper_style": False}, False)],
)
def test_a_run_of_the_paper_preset_has_asked_for_the_papers_table(tmp_path, settings, asked):
    with RunWriter(tmp_path / "run", experiment="svm", settings=settings, seed=0, data={}):
        pass
    assert stats_options(Run.open(tmp_path / "run")).paper_style is asked


def test_other_masses_under_the_same_ids_are_another_cohort(synthetic, tmp_path):
    for name, cohort in ("one", "a"), ("two", "b"), ("three", "a"):
        synthetic.make_run(
            tmp_path / name, cases=synthetic.make_cases(30, cohort=cohort), pictures=False
        )
    cohorts = Library(stamps([tmp_path])).cohorts
    assert sorted(sorted(cohort.entries) for cohort in cohorts) == [["one", "three"], ["two"]]


def test_a_mark_that_only_one_run_has_names_it(synthetic, tmp_path):
    for name in "ab":
        synthetic.make_run(tmp_path / name, pictures=False)
    info = json.loads((tmp_path / "b/run.json").read_text())
    info["marks"].append("untrained weights")
    (tmp_path / "b/run.json").write_text(json.dumps(info))
    marks = first(select(tmp_path).preamble(), Marks).marks
    assert marks == ["simulated data", "untrained weights in b only"]


def test_a_shortcut_stands_beside_the_results(train):
    texts = [
        block.text for block in leaves(compare.overview(select(train))) if isinstance(block, Text)
    ]
    assert texts[-1].endswith("with these AUCs: outline 0.960.")


def test_a_probability_just_under_its_threshold_does_not_look_equal():
    assert apart(0.43891, 0.43904) == ("0.4389", "0.4390")
    assert apart(0.5, 0.5) == ("0.500", "0.500")


def test_a_run_of_many_models_does_not_crowd_out_the_others(synthetic, tmp_path):
    synthetic.make_run(tmp_path / "a", models=["lone"], pictures=False)
    synthetic.make_run(tmp_path / "b", models=["one", "two", "three", "main"], pictures=False)
    library = Library(stamps([tmp_path]))
    assert library.leading(library.cohorts[0], 3) == ["main", "lone", "one"]
    selection = Selection(library, list(library.models), drawn=["main"])
    assert len(selection.panel.models) == 5
    assert list(selection.drawn.raters) == ["main", "Radiologist A", "Radiologist B"]


def test_runs_of_one_name_stay_apart(synthetic, tmp_path):
    for site in "north", "south":
        synthetic.make_run(tmp_path / site / "train", pictures=False)
    models = Library(stamps([tmp_path, tmp_path / "north"])).models
    assert sorted(models) == ["north/train/recommended", "south/train/recommended"]


def test_roc_is_square_and_its_curves_enclose_their_aucs(train):
    selection = select(train)
    (axes,) = roc(selection.panel, selection.pens).axes
    assert axes.get_aspect() == 1 and axes.get_xlim() == axes.get_ylim()
    curves = [line for line in axes.lines if not line.get_label().startswith("_")]
    points = [line.get_xydata()[0] for line in axes.lines if len(line.get_xdata()) == 1]
    for curve, point, result in zip(curves, points, selection.results.values(), strict=True):
        assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(result["auc"])
        assert point == pytest.approx([1 - result["specificity"], result["sensitivity"]])


@given(threshold=st.floats(0, 1))
def test_the_confusion_matrix_counts_the_predictions(train, threshold):
    table = Run.open(train).table("predictions")
    called, cancer = table.probability >= threshold, table.label == 1
    cells = (called & cancer, called & ~cancer, ~called & ~cancer, ~called & cancer)
    blocks = decide.at_threshold(select(train), threshold)
    assert first(blocks, Confusion) == Confusion(*(cell.sum() for cell in cells))


def test_partitions_count_each_role(train):
    table = first(methods.partitions(Run.open(train)), Table).frame.map(str).set_index("Partition")
    assert list(table.loc["All masses"]) == ["60", "54", "60", "24"]
    tested = Run.open(train).table("predictions").query("fold == 1")
    assert table.loc["Fold 1: test", "Malignant"] == str(tested.label.sum())


def test_a_sweep_leaves_its_pictures(synthetic, tmp_path):
    run = synthetic.make_run(tmp_path / "sweep", "sweep", pictures=False)
    save_roc(run)
    save_sweep_pictures(run)
    pictures = {file.stem: np.asarray(Image.open(file)) for file in run.glob("*.png")}
    assert set(pictures) == {
        "roc",
        "auc_against_threshold",
        "flipped_images",
        "mapping_curves",
        "rf_line",
    }
    assert all(picture.std() > 10 for picture in pictures.values())
    flips = pictured_flips(Run.open(run))
    assert flips and all(
        (flip.call(45), flip.call(55)) == ("benign", "malignant") for flip in flips
    )


@given(st.lists(st.text(), unique=True, max_size=4 * len(COLOURS)))
def test_no_two_models_are_drawn_alike(names):
    assert len(set(assign_pens(names).values())) == len(names)


@given(st.lists(st.text("abc-"), max_size=20))
def test_the_usual_models_keep_their_colours_in_any_company(others):
    for name in "recommended", "resnet18-finetune-ml":
        assert assign_pens([*others, name])[name] == assign_pens([name])[name]


def test_rounding_never_makes_a_share_perfect():
    assert [number(x, ".1%") for x in (1, 0.9996, 0.0004, None)] == [
        "100.0%",
        "99.96%",
        "0.04%",
        "–",
    ]
