"""`train`, `evaluate` and `predict` on real Ray, with the tiny backbone."""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.special import logit

from sonomatch.api import (
    InputError,
    ScanSource,
    StudySettings,
    TrainSettings,
    calibrate,
    compare,
    evaluate,
    features,
    load_cohort,
    load_model,
    predict,
    simulate,
    train,
    write_report,
)
from sonomatch.cli.main import sonomatch
from sonomatch.cluster.session import keep_workers
from sonomatch.data.cohorts.manifest import SIMULATED
from sonomatch.data.read_scan import read_scan
from sonomatch.imaging.crop import bounds

SMALL = {"backbone": ("tiny",), "folds": 3, "replicates": 200}
WITH_AGE = TrainSettings(covariates=("age",), near_field_mm=12, **SMALL)  # Models must recall it.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with keep_workers():
        yield tmp_path_factory.mktemp("recommended")


def cohort(folder, masses, seed):
    made = simulate(folder / f"cohort{seed}", masses=masses, seed=seed)
    (made / SIMULATED).unlink()  # So that it stands for a hospital's own data.
    table = pd.read_csv(made / "manifest.csv")
    for column in ("image", "mask"):
        table[column] = [made / name for name in table[column]]
    return table.assign(patient="secret" + table.patient.astype(str))


def saved(table, path):
    table.to_csv(path, index=False)
    return path


def views(table, **changes):
    return [
        ScanSource(
            row.image,
            sampling_mhz=row.sampling_mhz,
            pitch_mm=row.pitch_mm,
            **changes or {"mask": row.mask},
        )
        for row in table.itertuples()
    ]


@pytest.fixture(scope="module")
def table(folder):
    table = cohort(folder, 36, 2)
    return table.assign(age=table.age.mask(table.patient.isin(table.patient.unique()[:4])))


@pytest.fixture(scope="module")
def others(folder):
    return cohort(folder, 8, 1)


@pytest.fixture(scope="module")
def local(folder):
    return cohort(folder, 30, 3)


@pytest.fixture(scope="module")
def run(folder, table):
    return train(saved(table, folder / "secret-name.csv"), folder / "run", WITH_AGE)


def test_it_learns_and_reports_each_missing_input(run):
    assert run.json("metrics")["results"]["recommended"]["auc"] > 0.7
    assert list(run.table("missing_inputs").given) == ["a box for the outline", "no covariates"]
    answered = run.table("predictions").probability.notna().sum()
    assert len(list(run.path.glob("crops/*_heat.png"))) == answered >= 35
    card = load_model(run.path).card
    assert card["held_out"]["auc"] == run.json("metrics")["results"]["recommended"]["auc"]
    assert card["marks"] == ["untrained weights"]


def test_each_folds_model_reproduces_its_predictions(run, table):
    for row in run.table("predictions").dropna().groupby("fold").head(3).itertuples():
        own = table[(table.patient == row.patient) & (table.lesion.astype(str) == row.lesion)]
        model = run.path / "folds" / f"recommended-{row.fold}"
        answer = predict(model, views(own), covariates={"age": own.age.iloc[0]})
        assert answer["probability"] == pytest.approx(row.probability, abs=1e-5)
        classifier = load_model(model).classifier_for(frozenset(), {"age": own.age.iloc[0]})
        assert row.threshold == pytest.approx(classifier.threshold)
        assert answer["threshold"] == (None if classifier.doubt else classifier.threshold)


def test_no_id_or_path_is_in_the_model_and_no_path_in_the_run(run, folder):
    for file in run.path.rglob("*.*"):
        assert str(folder).encode() not in file.read_bytes()
        assert "model" not in file.parts or b"secret" not in file.read_bytes()
    assert load_model(run.path).card["training_data"]["name"] == "a private set"


def test_test_patients_shape_nothing(folder, table):
    patients = table.patient.unique()
    tested = table.patient.isin(patients[::4])
    table = table.assign(split=np.where(tested, "test", "train"))
    swapped = table.label.map({"benign": "malignant", "malignant": "benign"})
    changed = table.assign(label=table.label.mask(tested, swapped), age=table.age.mask(tested, 70))
    first, second = (
        train(saved(each, folder / f"{name}.csv"), folder / name, WITH_AGE).path / "model"
        for name, each in [("split", table), ("changed", changed)]
    )
    assert (first / "arrays.npz").read_bytes() == (second / "arrays.npz").read_bytes()
    assert [s.threshold for s in load_model(first).classifiers] == [
        s.threshold for s in load_model(second).classifiers
    ]


def test_shuffled_labels_give_chance(folder, table):
    patients = table.patient.unique()
    shuffled = np.random.default_rng(0).permutation(
        np.resize(["benign", "malignant"], len(patients))
    )
    table = table.assign(label=table.patient.map(dict(zip(patients, shuffled, strict=True))))
    run = train(saved(table, folder / "shuffled.csv"), folder / "shuffled", TrainSettings(**SMALL))
    result = run.json("metrics")["results"]["recommended"]
    assert result["auc_low"] < 0.5 < result["auc_high"]
    assert "not clearly above chance" in load_model(run.path).classifiers[0].doubt


def test_a_handful_of_cancers_gives_no_calls(folder, table):
    cancers = table.patient[table.label == "malignant"].unique()
    few = table[~table.patient.isin(cancers[4:])]
    run = train(few, folder / "few", TrainSettings(**SMALL))
    assert run.json("metrics")["results"]["recommended"]["sensitivity"] is None
    answer = predict(run.path, views(table[table.patient == cancers[-1]][:1]))
    assert (answer["label"], answer["threshold"]) == ("indeterminate", None)
    assert "rests on 4 patients with cancer" in answer["warnings"][-1]


def test_a_cohort_trains_as_its_manifest_does(run, folder):
    cohort = load_cohort(folder / "secret-name.csv", WITH_AGE)
    again = train(cohort, folder / "again", WITH_AGE)
    pd.testing.assert_frame_equal(again.table("predictions"), run.table("predictions"))
    with pytest.raises(InputError, match="expected the column age"):
        train(load_cohort(folder / "secret-name.csv"), folder / "without-age", WITH_AGE)

    rows, model = features(cohort, "tiny"), load_model(run.path)
    classifier, ends = model.classifiers[-1], 0
    scores = np.zeros(len(rows))
    for name in model.extractors[0].blocks:
        head = classifier.heads[name]
        scores += head(rows[:, ends : (ends := ends + len(head.scaler.centre))])
    answer = predict(model, list(cohort.sources[5]))
    assert classifier.probability(scores)[5] == pytest.approx(answer["probability"], abs=1e-4)
    assert len(repr(model).splitlines()) < 8


def test_evaluate_agrees_with_predict_at_the_locked_threshold(run, folder, others):
    settings = StudySettings(covariates=("age",), replicates=200)
    manifest = saved(others, folder / "new.csv")
    scored = evaluate(run.path / "model", manifest, folder / "new", settings)
    model, predictions = load_model(run.path), scored.table("predictions")
    assert len(predictions) == 8
    assert predictions.probability.nunique() == 8
    for row in predictions.itertuples():
        own = others[(others.patient == row.patient) & (others.lesion.astype(str) == row.lesion)]
        answer = predict(model, views(own), covariates={"age": own.age.iloc[0]})
        assert answer["probability"] == pytest.approx(row.probability, abs=1e-5)
        assert row.threshold == model.classifiers[0].threshold


def test_evaluate_refuses_a_training_image_under_any_name(run, folder, table, others):
    copy = table.iloc[:1].assign(patient="newcomer")
    copy["image"] = shutil.copy(table.image[0], folder / "renamed.npy")
    manifest = saved(pd.concat([others, copy]), folder / "tainted.csv")
    with pytest.raises(InputError, match=r"found 1 .* trained on \(first: newcomer\)"):
        evaluate(run.path / "model", manifest, folder / "tainted")
    assert not (folder / "tainted").exists()


def test_no_age_gets_its_own_classifier(run, others):
    top, bottom, left, right = bounds(read_scan(views(others)[0]).outline)
    model = load_model(run.path)
    answer = predict(model, views(others[:1], box=(left, top, right - left, bottom - top)))
    assert answer["threshold"] == next(s for s in model.classifiers if not s.needs).threshold
    assert answer["outlines"][0]["source"] == "box"
    assert "No covariate" in " ".join(answer["warnings"])


@pytest.mark.parametrize(
    ("covariates", "message"),
    [({"age": 1965}, "1965"), ({"age": -5}, "-5"), ({"birads": 4}, "no covariate")],
)
def test_a_covariate_that_cannot_be_right_is_refused(run, others, covariates, message):
    with pytest.raises(InputError, match=message):
        predict(run.path, views(others[:1]), covariates=covariates)


def test_a_blank_image_gets_no_confident_answer(run, tmp_path):
    Image.new("L", (300, 200), 90).save(tmp_path / "blank.png")
    arguments = ["predict", run.path / "model", tmp_path / "blank.png", "--box", "90,60,80,50"]
    result = CliRunner().invoke(sonomatch, [*map(str, arguments), "--json"])
    answer = json.loads(result.stdout)
    assert (answer["label"], answer["probability"]) == ("indeterminate", None)
    assert answer["no_answer"] == "unlike the training data"


def test_evaluate_keeps_and_lists_an_unfamiliar_mass(run, folder, others):
    noise = np.random.default_rng(0).integers(256, size=(200, 300), dtype=np.uint8)
    Image.fromarray(noise).save(folder / "noise.png")
    row = {"image": "noise.png", "box": "90,60,80,50", "label": "benign", "patient": "odd"}
    manifest = saved(pd.concat([others, pd.DataFrame([row])]), folder / "odd.csv")
    scored = evaluate(
        run.path, manifest, folder / "odd", StudySettings(replicates=200), heat_maps=True
    )
    assert list(scored.table("unfamiliar").patient) == ["odd"]
    odd = scored.table("predictions").set_index("patient").loc["odd"]
    assert np.isnan(odd.probability)
    assert odd.no_answer == "unlike the training data"
    metrics = scored.json("metrics")
    assert (
        metrics["results"]["recommended"]["n"],
        metrics["results"]["recommended"]["no_answer"],
    ) == (9, 1)
    assert "gave no answer for 1 of 9 masses" in metrics["notes"][0]
    assert "its target of 95%" in metrics["conclusion"]
    assert "probabilities averaged" in metrics["conclusion"]
    assert len(list(scored.path.glob("crops/*_heat.png"))) == 8
    assert compare([scored.path])["results"]["recommended"] == metrics["results"]["recommended"] | {
        "auc_sd": ANY,
        "partial_auc_low": ANY,
        "partial_auc_high": ANY,
    }
    assert (
        "gave no answer for 1 of 9" in write_report([scored.path], folder / "odd.html").read_text()
    )


def test_repeats_are_pooled_into_one_result_and_the_curve_ends_at_it(run, folder):
    settings = WITH_AGE.model_copy(update={"repeats": 3, "learning_curve": True})
    repeated = train(folder / "secret-name.csv", folder / "repeated", settings)
    result, each = repeated.json("metrics")["results"]["recommended"], repeated.table("repeats")
    single = run.json("metrics")["results"]["recommended"]
    assert each.auc[0] == pytest.approx(single["auc"])
    assert each.auc.nunique() > 1
    assert result["n"] == 36
    assert result["auc_se"] > 0.7 * single["auc_se"]  # Thrice the rows would give 0.58.
    every = repeated.table("repeat_predictions").dropna()
    odds = logit(every.probability).groupby([every.patient, every.lesion]).mean()
    pooled = repeated.table("predictions").dropna().set_index(["patient", "lesion"]).probability
    assert logit(pooled).to_numpy() == pytest.approx(odds[pooled.index].to_numpy(), abs=1e-6)
    curve = repeated.table("learning_curve")
    assert curve.patients.is_monotonic_increasing
    assert curve.auc.iloc[-1] == pytest.approx(single["auc"]) != curve.auc.iloc[0]
    assert (repeated.path / "learning_curve.png").exists()


def test_each_set_is_tested_on_a_model_of_the_others(folder, table, local):
    sets = [table, local.assign(patient=lambda t: "b" + t.patient)]
    run = train(sets, folder / "sets", TrainSettings(hold_out="set", **SMALL))
    tested = run.table("predictions").merge(run.table("cases"), on=["lesion", "patient"])
    assert list(tested.groupby("dataset").fold.nunique()) == [1, 1]
    assert len({row["level"] for row in run.json("metrics")["subgroups"]["dataset"]}) == 2
    assert "each training site left out" in " ".join(run.info["methods"])


def test_calibrate_makes_a_new_model_that_keeps_the_ranking(run, folder, others, local):
    with pytest.raises(InputError, match=r"at least 45 patients with cancer.* --target-sens"):
        calibrate(run.path, local, folder / "local")
    assert not (folder / "local").exists()

    arguments = ["calibrate", run.path, "--data", saved(local, folder / "local.csv")]
    arguments += ["--out", folder / "local", "--target-sensitivity", 0.7, "--covariates", "age"]
    result = CliRunner().invoke(sonomatch, list(map(str, arguments)))
    assert "With 90% confidence" in result.stdout, result.output
    model, masses = load_model(folder / "local"), [own for _, own in local.groupby("lesion")]
    before, after = (
        [predict(each, views(own), covariates={"age": own.age.iloc[0]}) for own in masses]
        for each in (load_model(run.path), model)
    )
    old, new = (np.array([a["probability"] for a in each], float) for each in (before, after))
    assert (np.argsort(old) == np.argsort(new)).all()
    cancers = np.array([own.label.iloc[0] == "malignant" for own in masses])
    assert np.nanmean(new) == pytest.approx(cancers[~np.isnan(new)].mean(), abs=0.02)
    found = (new >= model.card["threshold"] - 1e-6)[cancers].mean()
    assert found == pytest.approx(model.card["calibration"]["apparent_sensitivity"])
    assert found > 0.7
    assert "held_out" not in model.card
    with pytest.raises(InputError, match="calibrated or trained on"):
        evaluate(
            folder / "local", pd.concat([others, local[:2].assign(patient="x")]), folder / "no"
        )
    assert (
        "expected a new or empty" in CliRunner().invoke(sonomatch, list(map(str, arguments))).output
    )


@pytest.mark.parametrize("key", ["threshold", "slope", "seal"])
def test_a_model_edited_by_hand_is_refused(run, tmp_path, key):
    file = shutil.copytree(run.path / "model", tmp_path / "model") / "model.json"
    description = json.loads(file.read_text())
    file.write_text(json.dumps(description, indent=8))  # Saving it again changes nothing.
    load_model(file.parent)
    if key == "seal":
        del description["seal"]
    else:
        description["classifiers"][0][key] = 0.5
    file.write_text(json.dumps(description))
    with pytest.raises(InputError, match="changed after it was saved"):
        load_model(file.parent)


def test_a_finished_run_is_never_overwritten(run, folder):
    with pytest.raises(InputError, match="finished"):
        train(folder / "secret-name.csv", run.path, WITH_AGE)


def test_a_covariate_too_rare_to_learn_is_refused(folder, table):
    manifest = saved(table.assign(age=table.age.where(table.index < 6)), folder / "ageless.csv")
    with pytest.raises(InputError, match="expected age for at least 5"):
        train(manifest, folder / "ageless", WITH_AGE)


def test_the_folds_table_shows_no_role_that_was_not_used(run):
    assert set(run.table("folds").role) == {"train", "test"}


def test_the_manuals_example_runs(folder, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    monkeypatch.chdir(folder)
    exec("".join(block.split("```")[0] for block in page.split("```python")[1:]), {})
    *_, probability, conclusion = capsys.readouterr().out.splitlines()
    assert 0 < float(probability) < 1
    assert "logistic" in conclusion
