"""Whole runs, on real Ray."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from safetensors.numpy import save_file

from sonomatch.cli.main import sonomatch
from sonomatch.cluster.session import Session
from sonomatch.data.cohorts.folds import hold_out
from sonomatch.data.read_scan import read_scan
from sonomatch.data.source import ScanSource
from sonomatch.errors import InputError
from sonomatch.experiments.finetune.experiment import finetune
from sonomatch.experiments.finetune.search import RateSearch
from sonomatch.experiments.finetune.settings import FinetuneSettings
from sonomatch.models.backbones.tiny import TINY
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.saved.folder import load_model, model_digest
from sonomatch.models.saved.model import Mass
from sonomatch.runs.run import Run

ARMS = ("tiny-finetune", "tiny-finetune-ml")
PAPER = {"preset": "paper", "learning_rates": (1e-3,), "epochs": 3, "batch_size": 40}
PAPER |= {"patience": 100}


def with_split(table):
    roles = np.array(["train", "train", "validation", "test"])
    return table.assign(split=roles[table.patient // 2 % 4])


def fold_model(run, name, fold=0):
    return load_model(run.path / "folds" / f"{name}-{fold}")


def assert_models_reproduce_predictions(run, table):
    for (name, fold), rows in run.table("predictions").groupby(["model", "fold"]):
        model = fold_model(run, name, fold)
        for row in rows.head(4).itertuples():
            files = table[table.lesion == row.lesion]
            scans = [read_scan(ScanSource(*paths)) for paths in files[["image", "mask"]].values]
            answer = model.predict(Mass(scans), Runtime(threads=1))
            assert answer.probability == pytest.approx(row.probability, abs=1e-4)
        if rows.threshold.isna().all():
            assert "rests on" in load_model(run.path).classifiers[0].doubt
        else:
            assert rows.threshold.to_numpy() == pytest.approx(model.classifiers[0].threshold)


@pytest.fixture(scope="module")
def table(patients):
    return patients(40)


@pytest.fixture(scope="module")
def run(tune, table):
    return tune(table)


@pytest.fixture(scope="module")
def tuned(tune):
    """As `tune`, but the untuned start is not on offer, so that every model has been tuned."""

    def run(table, **changes):
        choose = RateSearch.choice
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(RateSearch, "choice", lambda s: choose(RateSearch(s.arm, s.trials, None)))
            return tune(table, **changes)

    return run


@pytest.fixture(scope="module")
def split_run(tuned, table):
    return tuned(with_split(table))


@pytest.fixture(scope="module")
def paper_run(tune, table):
    return tune(with_split(table), **PAPER)


def test_both_arms_learn_on_the_same_folds(run):
    predictions, results = run.table("predictions"), run.json("metrics")["results"]
    folds = predictions.pivot(index="lesion", columns="model", values="fold")
    assert folds.shape == (40, 2)
    assert folds[ARMS[0]].equals(folds[ARMS[1]])
    assert all(results[name]["auc"] > 0.8 for name in ARMS)
    assert "untrained weights" in run.info["marks"]
    assert len(list(run.path.glob("crops/*_colour.png"))) == 40
    assert len(list(run.path.glob("crops/*_heat.png"))) == 40


def test_validation_chooses_one_trial_and_stops_the_worse_rate(run):
    trials, history = run.table("trials"), run.table("history")
    searched = trials[trials.fold != "final"].groupby(["model", "fold"])
    assert len(searched) == 4
    for _, rows in searched:
        assert rows.validation_auc[rows.chosen].tolist() == [rows.validation_auc.max()]
    for _, rows in history[history.phase == "tuning"].groupby(["model", "fold"]):
        leader = (
            rows[rows.epoch < 2]
            .sort_values(["validation_auc", "validation_loss"], ascending=[False, True])
            .iloc[0]
        )
        assert rows.trial[rows.epoch == 2].tolist() == [leader.trial] * leader.epoch
    assert (history.epoch == 2).any()


@pytest.mark.parametrize("name", ["run", "paper_run"])
def test_the_six_numbers_move_and_are_saved(request, name):
    run = request.getfixturevalue(name)
    layers = run.table("matching_layer")
    assert ((layers.a - layers.a_start).abs() > 1e-6).all()
    assert ((layers.b - layers.b_start).abs() > 1e-6).all()
    for fold, rows in layers.groupby("fold"):
        model = load_model(run.path) if fold == "final" else fold_model(run, ARMS[1], fold)
        assert model.extractors[0].matching.a == pytest.approx(tuple(rows.a))
        assert model.extractors[0].matching.b == pytest.approx(tuple(rows.b))
    assert layers.a.nunique() == len(layers) == 3 * layers.fold.nunique()
    assert fold_model(run, ARMS[0]).extractors[0].matching is None


@pytest.mark.parametrize("name", ["run", "split_run", "paper_run"])
def test_saved_fold_models_reproduce_the_predictions(request, table, name):
    assert_models_reproduce_predictions(request.getfixturevalue(name), table)


@pytest.mark.parametrize("name", ["split_run", "paper_run"])
def test_a_split_is_honoured(request, table, name):
    run, given = request.getfixturevalue(name), with_split(table).drop_duplicates("lesion")
    roles = run.table("folds").set_index("lesion").role
    assert roles.to_dict() == given.set_index("lesion").split.to_dict()
    assert set(run.table("predictions").lesion) == set(roles.index[roles == "test"])
    assert len(load_model(run.path).signatures) == (with_split(table).split != "test").sum()


@pytest.mark.parametrize(("name", "changes"), [("split_run", {}), ("paper_run", PAPER)])
def test_test_patients_change_nothing_that_is_learned(
    request, tune, tuned, table, patients, name, changes
):
    before, changed = request.getfixturevalue(name), with_split(table)
    test = changed.split == "test"
    changed.loc[test, ["image", "mask"]] = patients(40, seed=1).loc[test, ["image", "mask"]]
    changed.loc[test, "label"] = np.where(changed.label[test] == "benign", "malignant", "benign")
    after = (tune if changes else tuned)(changed, **changes)

    for kept in ("trials", "history", "matching_layer"):
        pd.testing.assert_frame_equal(before.table(kept), after.table(kept), check_exact=True)
    for arm in ARMS:
        assert model_digest(fold_model(before, arm)) == model_digest(fold_model(after, arm))
    first, second = (
        load_model(run.path).model_copy(update={"card": {}}) for run in (before, after)
    )
    assert model_digest(first) == model_digest(second)
    assert not np.allclose(*(run.table("predictions").probability for run in (before, after)))


def test_the_layer_finds_a_planted_gain_from_colouring(tune, patients, tmp_path):
    # This network takes red less blue, so a grey image is blank to it until it is coloured.
    tensors = TINY.checkpoint.obtain()
    red_less_blue = np.array([TINY.scale[2], 0, -TINY.scale[0]])[:, None]
    tensors["stage1.kernel"] = tensors["stage1.kernel"][:, :, :1] * red_less_blue
    save_file({k: x.astype("f", order="C") for k, x in tensors.items()}, tmp_path / "w.safetensors")
    changes = {"weights": tmp_path / "w.safetensors", "epochs": 1, "learning_rates": (1e-3,)}
    table = with_split(patients(80))
    run = tune(table, matching_epochs=8, preprocessing={"shifts_px": (0,)}, **changes)
    (pair,) = run.json("metrics")["pairs"]
    assert pair["auc_b"] > 0.9
    assert pair["difference_high"] < 0
    slopes = run.table("matching_layer").set_index("channel").a
    assert abs(slopes.red - slopes.blue) > 0.5


def test_the_layer_trains_until_validation_stops_improving(run):
    history = run.table("history").query("phase == 'matching'")
    assert set(history.fold.astype(str)) == {"0", "1", "final"}
    for _, rows in history.groupby("fold"):
        best = rows.sort_values(["validation_auc", "validation_loss"], ascending=[False, True])
        assert rows.epoch.max() == min(best.epoch.iloc[0] + 2, 5)


def test_labels_that_only_patients_carry_give_chance(tuned, patients):
    # A patient's masses look alike, so a patient on both sides of a split would be recognised.
    run = tuned(patients(40, seed=2, effect=0, masses=3), learning_rates=(1e-2,), epochs=3)
    for name in ARMS:
        result = run.json("metrics")["results"][name]
        assert result["auc_low"] < 0.5 < result["auc_high"]


def answers(model, table):
    runtime = Runtime(threads=1)
    masses = [
        Mass([read_scan(ScanSource(*paths)) for paths in files[["image", "mask"]].values])
        for _, files in table.groupby("lesion", sort=False)
    ]
    found = [model.predict(mass, runtime) for mass in masses]
    return np.array([each.probability for each in found]), model.classifiers[0].threshold


@pytest.mark.slow
def test_the_papers_final_model_is_calibrated_on_its_own_validation_scores(tune, table):
    run = tune(table, **PAPER | {"epochs": 1, "target_sensitivity": 0.7})
    _, validation = hold_out(run.table("cases"), np.arange(40), 0)
    cancers = run.table("cases").iloc[validation].query("label == 1").lesion
    probabilities, threshold = answers(load_model(run.path), table[table.lesion.isin(cancers)])
    assert len(probabilities) == 4
    assert threshold == pytest.approx(np.sort(probabilities)[1], abs=1e-4)  # Finds three of four.


@pytest.mark.slow
def test_a_diverged_rate_is_reported_and_every_mass_is_still_tested(tune, table, capfd):
    run = tune(table, learning_rates=(1e-3, 1e38))
    trials = run.table("trials")
    wild = trials[trials.learning_rate > 1]
    assert wild.state.tolist() == ["diverged"] * 4
    assert not wild.chosen.any()
    assert "the rate 1e+38 diverged" in capfd.readouterr().err
    assert run.table("predictions").probability.between(0, 1).sum() == 80


@pytest.mark.slow
def test_a_fold_with_no_usable_trial_fails_the_run(tune, table):
    with pytest.raises(InputError, match=r"diverged for tiny-finetune in fold 0.*--learning-rates"):
        tune(with_split(table), **PAPER | {"learning_rates": (1e38,)})


def test_an_interrupted_run_resumes_to_the_same_result(run, table, tmp_path, monkeypatch, capfd):
    table.to_csv(tmp_path / "manifest.csv", index=False)
    arguments = (
        tmp_path / "manifest.csv",
        tmp_path / "run",
        FinetuneSettings(**run.info["settings"]),
    )
    carry_on = Session.run

    def interrupt(session, function, trials, *, description, **options):
        if description == "Tuning to epoch 2":
            raise KeyboardInterrupt
        return carry_on(session, function, trials, description=description, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Session, "run", interrupt)
        with pytest.raises(KeyboardInterrupt):
            finetune(*arguments)
    resumed = finetune(*arguments)
    assert "Tuning to epoch 1: 8 of 8 trials were finished earlier" in capfd.readouterr().err
    for name in ("predictions", "history"):
        pd.testing.assert_frame_equal(run.table(name), resumed.table(name), check_exact=True)


def test_the_paper_preset_follows_its_schedule_and_keeps_the_best_epoch(paper_run):
    history, trials = paper_run.table("history"), paper_run.table("trials")
    for name in ARMS:
        curve = history[(history.model == name) & (history.phase == "tuning")]
        assert curve.learning_rate.tolist() == pytest.approx([1e-3, 0.99e-3, 0.98e-3])
        (chosen,) = trials[(trials.model == name) & (trials.fold == 0)].itertuples()
        assert curve.set_index("epoch").validation_auc[chosen.epochs] == curve.validation_auc.max()
        shapes = [
            k.shape for k, _ in fold_model(paper_run, name).classifiers[0].heads["tiny.flat"].layers
        ]
        assert shapes == [(8 * 8 * 48, 4096), (4096, 256), (256, 1)]


def test_the_command_joins_sets_and_gives_each_its_own_result(tune, patients, tmp_path):
    flags = ["--backbone", "tiny", "--folds", "2", "--epochs", "1", "--matching-epochs", "1"]
    flags += ["--learning-rates", "1e-3", "--replicates", "200", "--out", str(tmp_path / "run")]
    for seed, name in enumerate(("north", "south")):
        (tmp_path / name).mkdir()
        patients(20, seed=seed).to_csv(tmp_path / name / "manifest.csv", index=False)
        flags += ["--data", str(tmp_path / name / "manifest.csv")]
    result = CliRunner().invoke(sonomatch, ["finetune", *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert ARMS[1] in result.stdout
    run = Run.open(tmp_path / "run")
    assert run.info["settings"]["learning_rates"] == [1e-3]
    assert load_model(run.path).name == ARMS[1]
    levels = pd.DataFrame(run.json("metrics")["subgroups"]["dataset"])
    assert levels.set_index(["level", "name"]).n.to_dict() == {
        (level, arm): 20 for level in ("north", "south") for arm in ARMS
    }
