"""Run folders of made-up scores, in the format that the experiments write."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from sonomatch.imaging import bmode
from sonomatch.imaging.pictures import overlay, png
from sonomatch.runs.atomic import write_bytes
from sonomatch.runs.writer import RunWriter
from sonomatch.stats.options import StatsOptions
from sonomatch.stats.robustness import summarise_sweep

FOLDS, THRESHOLD = 3, 0.3
MODELS = {
    "finetune": ("resnet18-finetune", "resnet18-finetune-ml"),
    "svm": ("resnet18-mp", "resnet18-fc"),
    "sweep": ("resnet18-pooled",),
    "train": ("recommended",),
}
CATEGORIES = np.array(["2", "3", "4a", "4b", "4c", "5"])


def make_cases(masses, *, cohort="a", readers=("birads_a", "birads_b")):
    """Every id starts with SECRET, and every tenth mass shares its patient with the one before."""
    rng, rows = np.random.default_rng(0), np.arange(masses)
    groups, labels = rows - (rows % 10 == 9), (rows % 5 < 2).astype(int)
    cases = pd.DataFrame(
        {
            "lesion": [f"SECRET-L{row}" for row in rows],
            "patient": [f"SECRET-P{group}" for group in groups],
            "group": groups,
            "label": labels,
            "images": 1,
            "fingerprint": [f"{cohort}{row}" for row in rows],
            "crop": [f"{row:05d}" for row in rows],
            "scanner": rng.choice(["North", "South"], masses),
        }
    )
    for reader in readers:
        steps = np.clip(1.7 + 2 * labels + 1.2 * rng.normal(size=masses), 0, 5)
        cases[reader] = CATEGORIES[steps.astype(int)]
    return cases


def make_run(
    out, experiment="train", *, cases=None, models=None, seed=0, pictures=True, data=None, **options
):
    """With a `split` column in `cases`, only its test masses are scored.

    Options: `scores_seed`, for other scores under the same seed; `thresholds`, one a fold;
    `strength`, one a model; `started`, the day; `card`, that of a locked model; `settings`.
    """
    cases = make_cases(60) if cases is None else cases
    models = models or MODELS[experiment]
    rng = np.random.default_rng(options.get("scores_seed", seed))
    ids, fold = cases[["lesion", "patient", "label"]], cases.group % FOLDS
    thresholds = np.array(options.get("thresholds", [THRESHOLD] * FOLDS))[fold]
    strengths = options.get("strength", [2.2] * len(models))
    odds = [each * cases.label - 1.5 + 1.4 * rng.normal(size=len(cases)) for each in strengths]
    predictions = pd.concat(
        ids.assign(model=model, fold=fold, probability=expit(z), threshold=thresholds)
        for model, z in zip(models, odds, strict=True)
    )
    roles = np.array(["test", "validation", "train"])
    folds = pd.concat(ids.assign(fold=k, role=roles[(fold - k) % FOLDS]) for k in range(FOLDS))
    if "split" in cases or "card" in options:
        folds = ids.assign(fold=0, role=cases.get("split", "test"))
        predictions = predictions.merge(folds[folds.role == "test"][["lesion"]]).assign(fold=0)
    data = {"name": data or "made-up", "fingerprint": "0", "simulated": not data}
    settings = {"folds": FOLDS, "replicates": 200} | options.get("settings", {})
    with RunWriter(out, experiment=experiment, settings=settings, seed=seed, data=data) as run:
        run.note(methods=[f"The scores of {models[0]} were made up."], explained=models[-1])
        if "started" in options:
            run.note(started=f"2020-01-{options['started']:02d}T00:00:00+00:00")
        if "card" in options:
            run.write_json("model_card", options["card"])
        run.write_table("cases", cases)
        run.write_table("folds", folds.drop(columns="label"))
        run.write_table("predictions", predictions)
        run.write_json("audit", _audit(cases))
        if "card" not in options:
            _write_search(run, experiment, models, rng)
        if experiment == "sweep":
            _write_sweep(run, cases, predictions, rng)
        for crop in cases.crop if pictures else ():
            _write_pictures(run.path / "crops", crop, rng)
    return out


def _audit(cases):
    return {
        "images": len(cases),
        "lesions": len(cases),
        "patients": cases.patient.nunique(),
        "benign": (cases.label == 0).sum(),
        "malignant": cases.label.sum(),
        "excluded": [{"patient": "SECRET-X", "lesion": "SECRET-Y", "reason": "no mass"}] * 2,
        "duplicate_groups": [[{"patient": "SECRET-P0", "lesion": "SECRET-L0"}]],
        "shortcuts": [
            {"name": "outline", "auc": 0.96, "warning": True},
            {"name": "scanner", "auc": 0.5, "warning": False},
        ],
        "findings": ["2 rows excluded (no mass)."],
    }


def _write_search(run, experiment, models, rng):
    grid = [{"C": cost} for cost in (0.001, 0.01, 0.1)]
    if experiment == "finetune":
        grid = [{"learning_rate": rate, "epochs": 6} for rate in (1e-4, 1e-3, 1e-2)]
    if experiment == "svm":
        kernels = [("linear", np.nan), *(("rbf", 10.0**power) for power in range(-5, 2))]
        grid = [{"kernel": k, "C": c, "gamma": g} for (k, g), c in product(kernels, (1, 5, 10, 50))]
    trials = pd.DataFrame(
        {"model": model, "fold": fold, "trial": trial, "state": "finished", **settings}
        for model, fold, (trial, settings) in product(
            models, [*range(FOLDS), "final"], enumerate(grid)
        )
    )
    trials["validation_auc"] = rng.uniform(0.7, 0.9, len(trials))
    best = trials.groupby(["model", "fold"], sort=False).validation_auc.transform("max")
    run.write_table("trials", trials.assign(chosen=trials.validation_auc == best))
    if experiment == "finetune":
        history = trials.merge(pd.DataFrame({"phase": "tuning", "epoch": range(1, 7)}), how="cross")
        loss = 0.7 / history.epoch**0.5 + rng.normal(0, 0.02, len(history))
        run.write_table("history", history.assign(loss=loss, validation_loss=loss + 0.1))


def _grey(rng):
    rows, columns = np.ogrid[-1:1:64j, -1:1:64j]
    outline = (rows / rng.uniform(0.3, 0.6)) ** 2 + (columns / 0.7) ** 2 < 1
    return np.where(outline, 0.15, 0.55) + rng.normal(0, 0.08, outline.shape), outline


def _write_pictures(folder, crop, rng):
    grey, outline = _grey(rng)
    heat = overlay(grey, rng.normal(size=(4, 4)).astype(np.float32))
    colour = grey[..., None] * [1, 0.9, 0.4] + [0, 0.1, 0.4]
    for end, picture in {"": grey, "_outline": outline, "_colour": colour, "_heat": heat}.items():
        write_bytes(folder / f"{crop}{end}.png", png(picture))


def _write_sweep(run, cases, predictions, rng):
    """A probability rises by 4% of itself for each dB over 50."""
    ids = predictions.drop(columns=["fold", "threshold"])
    sweep = ids.merge(pd.DataFrame({"threshold_db": bmode.SWEEP_DB}), how="cross")
    sweep["probability"] = (sweep.probability * (1 + 0.04 * (sweep.threshold_db - 50))).clip(0, 1)
    gamma = ids.merge(pd.DataFrame({"sweep": "gamma", "value": [0.8, 1, 1.25]}), how="cross")
    gamma["probability"] **= gamma.value
    run.write_table("sweep", sweep)
    run.write_table("perturbations", gamma)
    run.write_json(
        "robustness",
        summarise_sweep([sweep, gamma], predictions, cases, StatsOptions(replicates=200)),
    )
    aucs = dict.fromkeys(("regular_auc", "validation_regular_auc"), 0.85) | dict.fromkeys(
        ("worst_auc", "gamma_worst_auc", "validation_worst_auc"), (0.7, 0.8)
    )
    defences = {
        "model": ids.model.iloc[0],
        "backbone": "resnet18",
        "defence": ["none", "standardise"],
    }
    run.write_table("defences", pd.DataFrame(defences | aucs | {"flip_share": 0.1}))
    close = predictions[(predictions.probability - THRESHOLD).abs() < 0.04]
    for crop in cases.merge(close[["lesion", "patient"]]).crop[:4]:
        grey = _grey(rng)[0]
        for decibels in bmode.SWEEP_DB:
            file = run.path / "crops" / "sweep" / f"{crop}_{decibels:.0f}.png"
            write_bytes(file, png(bmode.emulate_threshold(grey, decibels)))
    depth = np.linspace(0, 20, 400)
    envelope = np.exp(-depth / 8) * (1.1 + np.sin(depth * 2))
    decibels = bmode.log_compress(envelope)
    line = {"depth_mm": depth, "rf": envelope * np.sin(depth * 30), "envelope": envelope}
    run.write_table(
        "rf_line", pd.DataFrame(line | {"decibels": decibels, "pixel": bmode.reconstruct(decibels)})
    )
