"""The flow diagram, Table 1, and what `compare` saves for the report."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from sonomatch.errors import InputError
from sonomatch.experiments.compare import compare
from sonomatch.report.blocks import Chart, Text, leaves
from sonomatch.report.library import Library, stamps
from sonomatch.report.sections import compare as page
from sonomatch.report.sections import decide, describe
from sonomatch.report.sections.cases import Cases
from sonomatch.report.selection import Selection
from sonomatch.runs.run import Run
from sonomatch.stats.options import StatsOptions

QUICK = StatsOptions(replicates=20)


def select(folder, *models, names=None):
    library = Library(stamps([folder]), names)
    return Selection(library, models or list(library.models))


def table_of(blocks, title):
    frame = next(block for block in leaves(blocks) if getattr(block, "title", "") == title).frame
    return frame.map(str).set_index(frame.columns[0])


def test_the_flow_adds_up_with_the_masses_that_got_no_answer(synthetic, tmp_path):
    run = synthetic.make_run(tmp_path / "run", pictures=False)
    table = Run.open(run).table("predictions")
    table = table.assign(no_answer=np.where(table.index < 5, "no mass found", ""))
    table.loc[:4, "probability"] = np.nan
    table.to_csv(run / "predictions.csv", index=False)
    chosen = select(tmp_path)
    assert describe.flow_steps(chosen) == [
        ("62 images listed", ["2 excluded (no mass)"]),
        ("Tested: 60 masses of 54 patients in 60 images", []),
    ]
    ends = describe.flow_ends(chosen.panel, chosen.panel.models["recommended"])
    called = table[table.probability >= synthetic.THRESHOLD].label
    assert ends["Called malignant"] == (called.sum(), (1 - called).sum())
    assert ends["No answer"] == (2, 3) and list(np.sum([*ends.values()], axis=0)) == [24, 36]


def test_table_1(synthetic, tmp_path):
    cases = synthetic.make_cases(60).assign(age=["", *map(str, range(21, 80))])
    cases.loc[:1, "scanner"] = ["SECRET-1", "SECRET-2"]
    synthetic.make_run(tmp_path / "run", cases=cases, pictures=False)
    table = table_of(
        describe.characteristics(select(tmp_path), least_patients=5), "Patients and masses"
    )
    cancers = cases[cases.label == 1]
    ages = np.percentile(cancers.age[1:].astype(int), [50, 25, 75])
    north = cancers.scanner == "North"
    assert list(table.loc["Masses"]) == ["60", "36", "24"]
    assert table.Malignant["age, median"] == "{:g} ({:g} to {:g})".format(*ages)
    assert table.Malignant["scanner: North"] == f"{north.sum()} ({north.mean():.1%})"
    assert (table.All["age: missing"], table.All["scanner: all others"]) == ("1 (1.7%)", "2 (3.3%)")


def test_an_outside_model_on_any_scale_stands_beside_the_run(synthetic, tmp_path):
    run, cases = synthetic.make_run(tmp_path / "run", pictures=False), synthetic.make_cases(60)
    points = np.random.default_rng(0).normal(50 + 20 * cases.label, 15).round(1)
    vendor = cases[["patient", "lesion"]].assign(acme=points)[10:]
    options = StatsOptions(replicates=20, margin=0.05)
    metrics = compare([run, vendor], options, threshold=60, out=tmp_path / "vendor")
    chosen = select(tmp_path)
    for name, result in chosen.results.items():
        if result["kind"] == "model":
            assert result.items() <= metrics["results"][name].items()
    shown = table_of(page.overview(chosen), "Results").loc["acme"]
    assert shown.AUC.startswith(f"{roc_auc_score(cases.label[10:], points[10:]):.3f}")
    assert (shown.Masses, chosen.leading) == ("50", "recommended")
    alone = select(tmp_path, "acme")
    wrong = np.flatnonzero((points >= 60) != cases.label)
    assert set(Cases(alone).rows("Errors")) == set(wrong[wrong >= 10])
    assert chosen.options.margin == 0.05
    assert "need probabilities" in decide.worth(alone)[0].text
    assert describe.flow_steps(alone)[0].left_out == ["10 not scored by this model"]
    with pytest.raises(InputError, match="never overwritten"):
        compare([run, vendor], QUICK, out=tmp_path / "vendor")


def test_ratings_that_came_later_appear_under_the_users_names(synthetic, tmp_path):
    run, cases = synthetic.make_run(tmp_path / "run", pictures=False), synthetic.make_cases(60)
    later = cases[["patient", "lesion"]].assign(
        birads_a_aided=np.where(cases.label, "5", cases.birads_a),
        birads_b_aided=np.where(cases.label, "5", cases.birads_b),
    )
    metrics = compare(run, QUICK, readers=later, out=tmp_path / "later")
    blocks = page.overview(select(tmp_path, names={"a": "Senior", "recommended": "Ours"}))
    assert list(table_of(blocks, "Results").index) == [
        *("Ours", "Senior", "Radiologist B", "Senior, aided", "Radiologist B, aided")
    ]
    average = table_of(blocks, "Readers with and without advice").loc["AUC"].iloc[-1]
    assert average.Change.startswith(f"{metrics['aided']['auc']['average']['difference']:+.3f}")
    chart = next(b for b in blocks if isinstance(b, Chart) and "advice" in b.title)
    assert b"Senior" in chart.encode("svg")["svg"]


def test_tables_saved_alone_are_not_taken_for_the_same_masses(tmp_path):
    for name, labels in ("one", [0, 1] * 10), ("two", [1, 0] * 10):
        table = pd.DataFrame({"label": labels, "score": np.linspace(0, 1, 20)})
        compare(table, QUICK, out=tmp_path / name)
    assert len(Library(stamps([tmp_path])).cohorts) == 2


def test_seeds_are_no_rivals(synthetic, tmp_path):
    for seed in 0, 1:
        synthetic.make_run(tmp_path / f"seed{seed}", seed=seed, pictures=False)
    blocks = page.overview(select(tmp_path))
    assert any("--repeats N" in block.text for block in blocks if isinstance(block, Text))
    assert "seed1" not in table_of(blocks, "Paired tests").to_csv()
