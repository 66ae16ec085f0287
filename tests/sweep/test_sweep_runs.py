"""Whole sweeps on real Ray with the tiny backbone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.io import savemat
from sklearn.linear_model import LogisticRegression

from sonomatch.cli.main import sonomatch
from sonomatch.cluster.session import keep_workers
from sonomatch.cluster.trial import TrialContext
from sonomatch.data.load_cohort import load_cohort
from sonomatch.data.simulation.simulate import simulate
from sonomatch.errors import InputError
from sonomatch.experiments.study import open_study
from sonomatch.experiments.sweep import fitting
from sonomatch.experiments.sweep.arms import make_arms
from sonomatch.experiments.sweep.experiment import sweep
from sonomatch.experiments.sweep.grid import Grid
from sonomatch.experiments.sweep.settings import SweepSettings
from sonomatch.experiments.sweep.trials import FoldsTrial, sweep_folds
from sonomatch.imaging.perturb import Perturbation, perturb
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.saved.folder import load_model
from sonomatch.models.saved.model import Mass
from sonomatch.runs.cache import Cache
from sonomatch.runs.run import Run
from sonomatch.stats.roc import auc

KEY = ["lesion", "patient"]
FEW = {"threshold_db": (40, 60), "gain_db": (), "gamma": (1.25,), "jitters": 0, "replicates": 200}
EVERY_SWEEP = {"gain_db": (3,), "jitters": 1}


@pytest.fixture(scope="module", autouse=True)
def workers(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, keep_workers():
        patch.setenv("SONOMATCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def run(table, **changes):
        folder = tmp_path_factory.mktemp("sweep")
        table.to_csv(folder / "manifest.csv", index=False)
        usual = FEW if "model" in changes else FEW | {"backbone": ("tiny",), "defence": ("none",)}
        return sweep(folder / "manifest.csv", folder / "run", SweepSettings(**usual | changes))

    return run


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """B-mode images. Cancers are darker; a quarter of the patients have a second, like mass."""
    folder, rng, rows = tmp_path_factory.mktemp("images"), np.random.default_rng(0), []
    y, x = np.ogrid[:80, :80]
    for patient in range(32):
        level, radius = rng.uniform(0.45, 0.55), rng.uniform(14, 22)
        for lesion, view in ["a0", "b0", "b1"][: 1 + 2 * (patient % 8 < 2)]:
            mask = np.hypot(y - rng.uniform(30, 50), x - rng.uniform(30, 50)) < radius
            grey = rng.normal(level, 0.1, mask.shape) - mask * rng.normal(
                0.1 + patient % 2 / 6, 0.04
            )
            image, outline = (folder / f"{patient}{lesion}{view}{end}.png" for end in ("", "m"))
            Image.fromarray(np.uint8(grey.clip(0, 1) * 255)).save(image)
            Image.fromarray(mask).save(outline)
            rows.append(
                [image, outline, ("benign", "malignant")[patient % 2], f"p{patient}", lesion]
            )
    return pd.DataFrame(rows, columns=["image", "mask", "label", "patient", "lesion"])


@pytest.fixture(scope="module")
def left_out(run, table):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "FOLDS_PER_TRIAL", 20)
        return run(table)


@pytest.fixture(scope="module")
def problem(left_out, tmp_path_factory):
    """What a trial gets, for training across thresholds."""
    settings = SweepSettings(**FEW, backbone=("tiny",), defence=("train-across",))
    grid = Grid.of(settings.sweeps)
    with open_study(
        "sweep",
        left_out.path.parent / "manifest.csv",
        tmp_path_factory.mktemp("open") / "run",
        settings,
        None,
        plan=lambda cohort: fitting.plan_folds(cohort, settings, grid),
        preprocessing=settings.preprocessing,
    ) as study:
        yield fitting.problem_of(study, settings, *make_arms(study, settings, grid))


@pytest.fixture(scope="module")
def split(table):
    number = table.patient.str[1:].astype(int)
    return table.assign(
        split=np.select([number < 16, number < 24], ["train", "validation"], "test")
    )


@pytest.fixture(scope="module")
def defended(run, split):
    return run(split, defence=("all",))


def swept(run):
    thresholds = run.table("sweep").rename(columns={"threshold_db": "value"})
    return pd.concat([thresholds.assign(sweep="threshold"), run.table("perturbations")])


def assert_reproduced(run, model_of):
    """Every probability in the run is what `predict` makes of the perturbed images."""
    cohort = load_cohort(run.path.parent / "manifest.csv")
    rows = cohort.masses[KEY].reset_index(names="row")
    predictions = run.table("predictions")
    table = swept(run).merge(rows).merge(predictions[["model", *KEY, "fold", "threshold"]])
    for (name, fold), part in table.groupby(["model", "fold"]):
        model = load_model(model_of(name, fold))
        answers = [
            model.predict(
                Mass([perturb(s, Perturbation(r.sweep, r.value)) for s in cohort.scans(r.row)])
            )
            for r in part.itertuples()
        ]
        assert [a.probability for a in answers] == pytest.approx(list(part.probability), abs=1e-4)
        if part.threshold.isna().all():
            assert "rests on" in load_model(run.path).classifiers[0].doubt
        else:
            assert part.threshold.to_numpy() == pytest.approx(model.classifiers[0].threshold)
    regular = table[table.value == 50].merge(predictions, on=["model", *KEY])
    assert len(regular) == len(predictions)
    assert regular.probability_x.equals(regular.probability_y)


def test_b_mode_is_swept_by_emulation_leaving_one_patient_out(left_out):
    assert "emulated thresholds" in left_out.info["marks"]
    assert "emulated thresholds" in left_out.json("robustness")["marks"]
    assert list(left_out.table("sweep")) == ["model", *KEY, "label", "threshold_db", "probability"]
    predictions = left_out.table("predictions")
    assert predictions.groupby("patient").fold.nunique().eq(1).all()
    assert predictions.fold.nunique() == 32
    tests = left_out.table("folds").query("role == 'test'")
    assert len(tests.merge(predictions, on=["fold", *KEY])) == len(predictions) == 40

    result = left_out.json("robustness")["sweeps"]["threshold"]["models"]["tiny-fc"]
    worst, regular, best = (
        result[case]["auc"] for case in ("worst_bound", "regular", "best_bound")
    )
    assert worst < regular < best and regular > 0.8 and result["flips"] > 0
    (row,) = left_out.table("defences").itertuples()
    assert (row.regular_auc, row.worst_auc) == pytest.approx((regular, worst))
    assert row.flip_share == pytest.approx(result["flip_share"])
    assert len(list(left_out.path.glob("crops/sweep/*.png"))) == 3 * min(result["flips"], 12)
    pictures = {file.stem for file in left_out.path.glob("*.png")}
    assert pictures == {"roc", "auc_against_threshold", "mapping_curves", "flipped_images"}
    assert not (left_out.path / "folds").exists()


def test_a_test_patients_label_changes_nothing_in_her_own_fold(run, table, left_out):
    changed = run(table.assign(label=table.label.mask(table.patient == "p0", "malignant")))
    for name, column in (("sweep", "probability"), ("predictions", "threshold")):
        before, after = left_out.table(name), changed.table(name)
        gaps, own = (before[column] - after[column]).abs(), before.patient == "p0"
        assert gaps[own].max() < 1e-5 and gaps[~own].mean() > 1e-2


def test_labels_shuffled_by_patient_give_no_skill(problem, tmp_path):
    """Over many shuffles, since a single AUC of so few patients ranges from 0.1 to 0.7."""
    problem = replace(problem, arm=replace(problem.arm, trained=(0,)))
    tests = [np.flatnonzero(problem.groups == group) for group in np.unique(problem.groups)]
    rng, aucs = np.random.default_rng(0), []
    for _ in range(60):
        labels = (rng.permutation(len(tests)) % 2)[problem.groups]
        trial = FoldsTrial(replace(problem, labels=labels), tests, [], pooled=True)
        probabilities = sweep_folds(trial, TrialContext(Cache(tmp_path), tmp_path))[
            "probabilities"
        ][:, 0]
        aucs.append(auc(labels[np.concatenate(tests)], probabilities))
    assert 0.4 < np.mean(aucs) < 0.54
    assert np.quantile(aucs, 0.25) < 0.5 < np.quantile(aucs, 0.75)


def test_training_across_thresholds_fits_every_copy_and_tests_on_none(problem):
    arm, test = problem.arm, problem.groups == 0
    copies = np.stack([each.by_mass(each.block(arm.block)[:, 0]) for each in arm.features[:3]])
    rows = np.concatenate(copies[:, ~test])
    c = problem.c / 3 / rows.var(axis=0).sum()
    plain = LogisticRegression(
        alpha=1 / c, class_weight="balanced", solver="newton-cholesky", tol=1e-12
    )
    plain.fit(rows, np.tile(problem.labels[~test], 3))
    tests = [np.flatnonzero(test)]
    scores = problem.score(problem.fit(problem.design(), tests), tests)
    expected = [plain.decision_function(copy[test]) for copy in copies]
    assert scores.T[:3] == pytest.approx(np.array(expected), abs=1e-5)


def test_fold_models_reproduce_the_sweeps(run, table):
    folded = run(table, folds=3)
    assert_reproduced(folded, lambda name, fold: folded.path / "folds" / f"{name}-{fold}")
    assert len(list(folded.path.glob("crops/*_heat.png"))) == 40


def test_defences_are_compared_and_the_best_on_validation_is_kept(defended):
    assert_reproduced(defended, lambda name, _: defended.path / "folds" / f"{name}-0")
    table = defended.table("defences").set_index("defence")
    assert list(table.index) == ["none", "train-across", "standardise", "equalise", "average"]
    merit = table.filter(like="validation_").sum(axis=1)
    assert merit[table.chosen].item() == pytest.approx(merit.max())
    assert load_model(defended.path).name == table.model[table.chosen].item()
    masses = defended.table("sweep").groupby(["model", *KEY]).probability
    swing = (masses.max() - masses.min()).groupby("model").mean()
    for defence in ("standardise", "equalise"):
        assert swing[f"tiny-fc-{defence}"] < swing["tiny-fc"] / 10


def test_an_audit_agrees_with_predict_and_with_the_training_run(run, split, defended):
    audit = run(split, model=defended.path / "model", **EVERY_SWEEP)
    assert_reproduced(audit, lambda *_: defended.path / "model")
    assert list(audit.json("robustness")["sweeps"]) == ["threshold", "gain", "gamma", "jitter"]
    both = audit.table("predictions").merge(defended.table("predictions"), on=["model", *KEY])
    assert len(both) == 10
    assert list(both.probability_x) == pytest.approx(list(both.probability_y), abs=1e-4)
    assert not (audit.path / "model").exists()


def test_an_audit_refuses_training_images(run, table, defended):
    with pytest.raises(InputError, match="found 24 with an image, or a near-copy"):
        run(table, model=defended.path / "model")


def test_rf_in_oasbuds_layout_from_the_command_line(tmp_path):
    source = simulate(tmp_path / "rf", masses=8)
    views = pd.read_csv(source / "manifest.csv").groupby(KEY, sort=False)
    fields = ["id", "rf1", "rf2", "roi1", "roi2", "birads", "class"]
    data = np.zeros((1, len(views)), [(field, object) for field in fields])
    for n, (_, rows) in enumerate(views):
        frames = [np.load(source / name).repeat(2, axis=1) for name in rows.image]
        masks = [
            np.uint8(np.array(Image.open(source / name)) > 0).repeat(2, 1) for name in rows["mask"]
        ]
        label = np.uint8(rows.label.iloc[0] == "malignant")
        data[0, n] = (f"{n}{'abcdefga'[n]}", *frames, *masks, "4a", label)
    savemat(tmp_path / "OASBUD.mat", {"data": data})

    flags = "--preset paper --backbone tiny --defence none --defence equalise --gamma 1"
    flags += " --threshold-db 45 --threshold-db 55"
    paths = ["--data", str(tmp_path / "OASBUD.mat"), "--out", str(tmp_path / "run")]
    result = CliRunner().invoke(
        sonomatch, ["sweep", *paths, *flags.split()], catch_exceptions=False
    )
    assert "tiny-fc-equalise" in result.output.partition("Defences:")[2]
    assert "against the RF's own" in result.output
    run = Run.open(tmp_path / "run")
    assert "emulated thresholds" not in run.info["marks"]
    assert run.table("predictions").fold.nunique() == 7

    line = run.table("rf_line")
    assert (line.envelope >= line.rf.abs() - 0.1).all() and (run.path / "rf_line.png").exists()
    assert np.ptp(line.decibels - 20 * np.log10(line.envelope)) < 0.05
    assert np.abs(line.pixel - 255 * (1 + line.decibels / 50).clip(0, 1)).max() < 0.501
    lower, higher = run.table("emulation").itertuples()
    assert (lower.threshold_db, higher.threshold_db) == (45, 55)
    assert 0 < lower.mean_grey_difference < 2 and 0 < higher.mean_grey_difference < 5
    real = run.table("sweep").query("model == 'tiny-fc'").pivot(index=KEY, columns="threshold_db")
    moved = (real.probability[45] - real.probability[50]).abs().mean()
    assert 0 < lower.mean_probability_difference < moved / 2


def test_the_preset_picks_each_images_own_worst_threshold(run, table):
    paper = run(table, preset="paper", folds=2, gamma=(), threshold_db=(30, 70))
    cohort = load_cohort(paper.path.parent / "manifest.csv")
    masses = cohort.masses[KEY].merge(paper.table("predictions"))
    models = [load_model(paper.path / "folds" / f"tiny-fc-{fold}") for fold in range(2)]
    ends, shared = [], []
    for row, mass in masses.iterrows():
        classifier = models[mass.fold].classifiers[0]
        scores = [
            [
                classifier.score(models[mass.fold].features(changed, Runtime()))
                for changed in (perturb(scan, Perturbation(value=db)) for db in (30, 50, 70))
            ]
            for scan in cohort.scans(row)
        ]
        ends.append(classifier.probability(np.sort(scores)[:, [0, -1]].mean(axis=0)))
        shared.append(classifier.probability(np.sort(np.mean(scores, axis=0))[[0, -1]]))
    ends = np.array(ends)
    written = masses[KEY].merge(paper.table("sweep").query("threshold_db == 50"))
    assert written[["lowest", "highest"]].to_numpy() == pytest.approx(ends, abs=1e-4)
    assert np.abs(ends - shared).max() > 1e-3  # Some mass's images disagree on the worst one.
    worst = auc(masses.label, np.where(masses.label, *ends.T))
    summary = paper.json("robustness")["sweeps"]["threshold"]["models"]["tiny-fc"]
    assert summary["worst_bound"]["auc"] == pytest.approx(worst)
    assert paper.table("defences").worst_auc[0] == pytest.approx(worst)
