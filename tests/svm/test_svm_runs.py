"""Whole runs on real Ray with the tiny backbone."""

import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.special import expit

from sonomatch.cli.main import sonomatch
from sonomatch.data.load_cohort import load_cohort
from sonomatch.errors import InputError
from sonomatch.experiments.features import Request
from sonomatch.experiments.finetune.experiment import finetune
from sonomatch.experiments.finetune.settings import FinetuneSettings
from sonomatch.experiments.svm import experiment
from sonomatch.experiments.svm.experiment import svm
from sonomatch.experiments.svm.settings import SvmSettings
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.saved.folder import load_model
from sonomatch.models.saved.model import Mass
from sonomatch.models.weights import Weights
from sonomatch.runs.cache import Cache
from sonomatch.runs.run import Run

pytestmark = pytest.mark.usefixtures("workers")
KEY = ["lesion", "patient"]
ALL_FOUR = ["tiny-mp", "tiny-fc", "tiny-mp-ml", "tiny-fc-ml"]


@pytest.fixture(scope="module")
def table(draw):
    return draw(16, seed=0)


@pytest.fixture(scope="module")
def first(workers, table, manifest, small, tmp_path_factory):
    return svm(manifest(table), tmp_path_factory.mktemp("svm") / "run", small())


@pytest.fixture(scope="module")
def tuned(workers, table, manifest, tmp_path_factory):
    settings = FinetuneSettings(
        backbone="tiny",
        folds=2,
        seed=7,
        epochs=1,
        matching_epochs=1,
        learning_rates=(1e-4,),
        replicates=200,
    )
    return finetune(manifest(table), tmp_path_factory.mktemp("finetune") / "run", settings)


def layer(folder):
    return load_model(folder).extractors[0].matching


def extracted(network_trials):
    return sum(len(trial.digests) for trial in network_trials.get("Extracting features", []))


def assert_fold_models_reproduce(run, data):
    cohort = load_cohort(data)
    rows = cohort.masses[KEY].reset_index(names="row")
    for (name, fold), part in run.table("predictions").merge(rows).groupby(["model", "fold"]):
        model = load_model(run.path / "folds" / f"{name}-{fold}")
        answers = [model.predict(Mass(cohort.scans(row))) for row in part.row]
        assert [a.probability for a in answers] == pytest.approx(list(part.probability), abs=1e-4)
        if part.threshold.isna().all():
            assert "rests on" in load_model(run.path).classifiers[0].doubt
        else:
            assert part.threshold.to_numpy() == pytest.approx(model.classifiers[0].threshold)


def test_a_run_finds_the_signal_and_keeps_the_model_that_validated_best(first):
    results = first.json("metrics")["results"]
    assert list(results) == ["tiny-mp", "tiny-fc"]
    assert min(result["auc"] for result in results.values()) > 0.75
    trials = first.table("trials")
    assert set(trials.groupby(["model", "fold"]).chosen.agg(lambda c: (len(c), c.sum()))) == {
        (9, 1)
    }
    assert set(trials.state[trials.gamma == 10]) == {"degenerate"}
    chosen = trials[trials.chosen]
    best = (
        chosen[chosen.fold != "final"].groupby("model", sort=False).validation_auc.mean().idxmax()
    )
    assert [load_model(first.path).name] == list(chosen.model[chosen.fold == "final"]) == [best]
    assert len(list((first.path / "crops").glob("*_heat.png"))) == 32
    assert first.info["marks"] == ["untrained weights"]


def test_saved_fold_models_reproduce_the_predictions(first, table, manifest):
    assert_fold_models_reproduce(first, manifest(table))


def test_the_command_repeats_a_run_with_no_network_pass(
    first, table, manifest, tmp_path, network_trials
):
    flags = "--backbone tiny --folds 2 --inner-folds 3 --replicates 200"
    flags += " --c 15 --c 1 --c 10 --gamma 0.001 --gamma 10"
    paths = ["--data", str(manifest(table)), "--out", str(tmp_path / "run")]
    result = CliRunner().invoke(sonomatch, ["svm", *paths, *flags.split()])
    assert result.exit_code == 0, result.output
    assert "tiny-fc" in result.output
    assert network_trials == {}
    again = Run.open(tmp_path / "run").table("predictions")
    pd.testing.assert_frame_equal(again, first.table("predictions"))


def test_a_changed_pixel_outline_or_pixel_size_misses_the_cache(
    first, table, manifest, small, tmp_path, network_trials
):
    changed = table.assign(pixel_mm=np.where(table.index == 4, 0.1, np.nan))
    for row, column in enumerate(["image", "mask"]):
        pixels = np.array(Image.open(table[column][row]))
        pixels[48, 48:] = ~pixels[48, 48:] if column == "image" else True
        Image.fromarray(pixels).save(tmp_path / f"{column}.png")
        changed.loc[row, column] = tmp_path / f"{column}.png"
    svm(manifest(changed), tmp_path / "run", small())
    assert extracted(network_trials) == 3


def test_other_preprocessing_misses_the_cache(
    first, table, manifest, small, tmp_path, network_trials
):
    svm(manifest(table), tmp_path / "run", small(preprocessing={"median_px": 5}))
    assert extracted(network_trials) == len(table)


def test_labels_that_are_random_by_patient_give_chance(draw, manifest, small, tmp_path):
    # A patient's masses look alike, so any leak between folds would give her label away.
    data = manifest(draw(60, seed=1, signal=False))
    run = svm(data, tmp_path / "run", small(folds=5, preprocessing={"shifts_px": (0,)}))
    for result in run.json("metrics")["results"].values():
        assert result["auc_low"] < 0.5 < result["auc_high"] < 0.75


def test_a_split_is_honoured_and_its_test_labels_decide_nothing(table, manifest, small, tmp_path):
    rank = table.groupby("label").patient.transform(lambda p: pd.factorize(p)[0]).astype(int)
    split = table.assign(split=np.array(["train", "test", "train", "validation"])[rank % 4])
    swapped = other_label(split.label)
    run = svm(manifest(split), tmp_path / "a", small())
    other = split.assign(label=split.label.mask(split.split == "test", swapped))
    other = svm(manifest(other), tmp_path / "b", small())

    roles = run.table("folds").merge(split)
    assert len(roles) == len(split)
    assert (roles.role == roles.split).all()
    predictions = run.table("predictions")
    assert set(predictions.patient) == set(split.patient[split.split == "test"])
    assert len(load_model(run.path).signatures) == (split.split != "test").sum()
    assert any("manifest's validation patients" in line for line in run.info["methods"])
    pd.testing.assert_frame_equal(other.table("trials"), run.table("trials"))
    pd.testing.assert_frame_equal(
        other.table("predictions").drop(columns="label"), predictions.drop(columns="label")
    )


def test_on_the_same_data_each_fold_has_the_layer_learned_without_its_patients(
    first, tuned, table, manifest, small, tmp_path, network_trials
):
    data = manifest(table[::-1].assign(patient="new-" + table.patient))
    run = svm(data, tmp_path / "run", small(matching_layer=tuned.path, folds=4))
    assert list(run.json("metrics")["results"]) == ALL_FOUR
    assert run.info["settings"]["folds"] == 2
    theirs = tuned.table("folds").assign(patient=lambda folds: "new-" + folds.patient)
    theirs["role"] = theirs.role.replace("validation", "train")  # Inner folds validate here.
    assert set(run.table("folds").itertuples(False)) == set(theirs.itertuples(False))
    learned = [layer(tuned.path / "folds" / f"tiny-finetune-ml-{fold}") for fold in (0, 1)]
    assert len({*learned, layer(tuned.path)}) == 3
    for name in ALL_FOUR:
        used = [layer(run.path / "folds" / f"{name}-{fold}") for fold in (0, 1)]
        assert used == (learned if name.endswith("-ml") else [None, None])
    matched = load_model(run.path).name.endswith("-ml")
    assert layer(run.path) == (layer(tuned.path) if matched else None)
    assert extracted(network_trials) == (2 + matched) * len(table)
    assert_fold_models_reproduce(run, data)


def test_on_other_data_the_final_layer_is_used_as_it_is(tuned, draw, manifest, small, tmp_path):
    run = svm(manifest(draw(12, seed=2)), tmp_path / "run", small(matching_layer=tuned.path))
    assert list(run.json("metrics")["results"]) == ALL_FOUR
    assert {layer(folder) for folder in (run.path / "folds").glob("*-ml-*")} == {layer(tuned.path)}


def with_copy(table, strangers, folder):
    pixels = np.array(Image.open(table.image[0]))
    Image.fromarray(np.uint8(pixels * 0.9)).save(folder / "copy.jpg", quality=95)
    return pd.concat([strangers, table[:1].assign(image=folder / "copy.jpg", patient="renamed")])


LEAKS = {
    "fewer": (lambda table, *_: table[table.patient != "s0p3"], "partial overlap: 30 of 30"),
    "more": (lambda table, others, _: pd.concat([table, others]), "partial overlap: 32 of 56"),
    "near-copy": (with_copy, r"partial overlap: 1 of 25 .*renamed"),
    "patient": (lambda _, others, __: others.replace("s3p1", "s0p5"), r"1 whose id .*s0p5"),
    "label": (
        lambda table, *_: table.assign(
            label=table.label.mask(table.patient == "s0p1", other_label(table.label))
        ),
        "same label .* 2 masses .*s0p1",
    ),
    "patients parted": (
        lambda table, *_: table.assign(patient=table.patient + table.lesion),
        "same grouping",
    ),
    "patients joined": (
        lambda table, *_: table.assign(lesion=table.patient + table.lesion).replace("s0p1", "s0p2"),
        "same grouping .* 4 masses",
    ),
    "split": (
        lambda table, *_: table.assign(split=np.where(table.patient < "s0p3", "train", "test")),
        "same split",
    ),
}


def other_label(labels):
    return labels.map({"benign": "malignant", "malignant": "benign"})


@pytest.mark.parametrize("leak", LEAKS)
def test_data_that_would_leak_are_refused(leak, tuned, table, draw, manifest, small, tmp_path):
    change, cause = LEAKS[leak]
    data = manifest(change(table, draw(12, seed=3), tmp_path))
    with pytest.raises(InputError, match=cause):
        svm(data, tmp_path / "run", small(matching_layer=tuned.path))
    assert not (tmp_path / "run").exists()


def test_a_layer_that_does_not_fit_is_refused(first, tuned, table, manifest, small, tmp_path):
    shutil.copytree(tuned.path, tmp_path / "part", ignore=shutil.ignore_patterns("*-ml-1"))
    for changes, cause in [
        ({"backbone": ("resnet18",)}, "learned for tiny. Add --backbone tiny"),
        ({"preprocessing": {"normalise": "none"}}, "learned with normalise: none"),
        ({"matching_layer": first.path}, "expected a finetune run"),
        ({"matching_layer": tmp_path}, "not a run folder"),
        ({"matching_layer": tmp_path / "part"}, "tiny-finetune-ml-1: expected a model folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            svm(
                manifest(table), tmp_path / "run", small(**{"matching_layer": tuned.path} | changes)
            )
    assert not (tmp_path / "run").exists()


def test_too_large_a_gram_matrix_is_refused_before_any_work(
    table, manifest, small, tmp_path, monkeypatch
):
    monkeypatch.setattr(experiment, "MOST_VIEWS", 215)
    with pytest.raises(InputError, match=r"at most 215 crops .* found 216 \(36 images × 6\)"):
        svm(manifest(table), tmp_path / "run", small())
    assert not (tmp_path / "run").exists()


def test_the_default_grid_is_the_papers():
    paper = SvmSettings(preset="paper")
    assert (len(paper.c), paper.c[:3], paper.c[-1]) == (21, (1, 5, 10), 100)
    assert np.log10(paper.gamma) == pytest.approx(range(-5, 2))
    assert (paper.backbone, paper.standardise) == (("vgg19",), False)
    assert (paper.folds, paper.inner_folds, paper.preprocessing.augmentations) == (10, 5, 6)
    assert paper.preprocessing.normalise == "none"


def test_other_weights_have_other_cache_keys(first, tmp_path):
    frozen = load_model(first.path).extractors[0]
    files = (frozen.weights.files[0].with_stem("0" * 64),)
    other = frozen.model_copy(update={"weights": Weights(files, pretrained=False)})
    assert Request(other).key(Cache(tmp_path)) != Request(frozen).key(Cache(tmp_path))


def test_the_preset_averages_the_crops_probabilities(table, manifest, small, tmp_path):
    data = manifest(table)
    run = svm(data, tmp_path / "run", small(preset="paper", c=(10,), gamma=()))
    assert_fold_models_reproduce(run, data)
    assert "mean of its crops' probabilities" in " ".join(run.info["methods"])

    model, cohort = load_model(run.path), load_cohort(data)
    ((block, head),), (slope, intercept) = (
        model.classifiers[0].heads.items(),
        model.classifiers[0].crop_calibration,
    )
    scans = cohort.scans(cohort.masses.images.argmax())
    odds = slope * np.hstack([head(model.features(s, Runtime())[block]) for s in scans]) + intercept
    answer = model.predict(Mass(scans)).probability
    assert len(odds) == 12
    assert answer == pytest.approx(expit(odds).mean(), abs=1e-9)
    assert answer != pytest.approx(expit(odds.mean()), abs=1e-6)
