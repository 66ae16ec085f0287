"""The nested SVM grid against `SVC(kernel="precomputed")`, on ResNet-18's features of BrEaST.

sonomatch runs the whole grid on MP and FC features in all ten folds through Ray Tune, and also
refits, calibrates and saves each fold's model. The baseline computes one Gram matrix for each inner
split and one kernel for each γ, skips scikit-learn's checks, and fits every C, with its splits
spread over the cores by joblib. It searches the whole grid in one fold for each kind of feature,
and its time is scaled to all folds. Both have the same features, scaling, class weights, inner
folds and AUC of masses, and workers that are already warm.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import config_context
from sklearn.svm import SVC

from sonomatch.data.cohorts.folds import make_folds
from sonomatch.experiments.features import Request
from sonomatch.experiments.study import open_study
from sonomatch.experiments.svm.experiment import SvmArm, fit_arms, rows_of
from sonomatch.experiments.svm.settings import SvmSettings
from sonomatch.models.features.feature_extractor import FeatureExtractor
from sonomatch.models.fitting.heads import Scaler
from sonomatch.stats.roc import auc

SAMPLE = {("mp", 0), ("fc", 1)}
TIE = 1e-9


def search_split(
    features: np.ndarray, labels: np.ndarray, split: tuple, cs: tuple, gammas: tuple
) -> list[float]:
    """Each setting's AUC, the linear kernel's first, for `features` [masses, views, d]."""
    _, views, width = features.shape
    train, validation = (features[part].reshape(-1, width) for part in split)
    scaler = Scaler.fit(train)
    train, rows = scaler(train), scaler(validation)
    products = np.vstack([train @ train.T, rows @ train.T])
    norms = np.r_[products.diagonal(), np.vecdot(rows, rows)]
    squares = norms[:, None] + norms[: len(train)] - 2 * products
    trained, aucs = labels[split[0]].repeat(views), []
    for gamma in (None, *gammas):
        kernel = products if gamma is None else np.exp(-gamma * squares)
        by_mass = kernel[len(train) :].reshape(-1, views, len(train)).mean(axis=1)
        for c in cs:
            with config_context(assume_finite=True, skip_parameter_validation=True):
                svc = SVC(kernel="precomputed", C=c, class_weight="balanced")
                svc.fit(kernel[: len(train)], trained)
            scores = by_mass[:, svc.support_] @ svc.dual_coef_[0] + svc.intercept_
            aucs.append(auc(labels[split[1]], scores))
    return aucs


def measure(data: Path, quick: bool = False) -> dict:
    # The baseline's linear fits would take hours on the tiny backbone at the usual values of C.
    small = {"backbone": ("tiny",), "folds": 2, "inner_folds": 2, "c": (0.1, 0.2, 0.3)}
    settings = SvmSettings(**small) if quick else SvmSettings()
    (backbone,) = settings.backbone
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_study(
            "svm",
            data / "data" / "breast_manifest.csv",
            Path(scratch, "run"),
            settings,
            None,
            plan=lambda cohort: make_folds(cohort.masses, settings.folds, settings.seed),
            preprocessing=settings.preprocessing,
        ) as study,
    ):
        extractor = FeatureExtractor(
            backbone=backbone,
            weights=study.weights(backbone),
            preprocessing=settings.preprocessing,
            poolings=("fc",),
        )
        (features,) = study.features([Request(extractor)])
        blocks = {name: np.array(block) for name, block in features.blocks().items()}
        fits = [
            (SvmArm(extractor, kind, None), fold) for kind in ("mp", "fc") for fold in study.folds
        ]
        fit_arms(study, settings.model_copy(update={"c": (1,), "gamma": ()}), fits[:4])
        warming = study.run.info["timings"]["grid"]
        results = fit_arms(study, settings, fits)
        seconds = study.run.info["timings"]["grid"] - warming

    sample = [
        (arm, fold, pd.DataFrame(result["grid"]))
        for (arm, fold), result in zip(fits, results, strict=True)
        if (arm.pooling, fold.index) in SAMPLE
    ]
    problems = [
        (blocks[f"{backbone}.{arm.pooling}"], study.labels, split)
        for arm, fold, _ in sample
        for split in rows_of(study.masses, fold, settings).inner
    ]
    with Parallel(n_jobs=-1, batch_size=1) as parallel:
        parallel(delayed(search_split)(*each, (1,), ()) for each in problems)
        start = time.perf_counter()
        found = parallel(
            delayed(search_split)(*each, settings.c, settings.gamma) for each in problems
        )
        sampled_seconds = time.perf_counter() - start
    means = np.reshape(found, (len(sample), settings.inner_folds, -1)).mean(axis=1)
    checks, sampled = [], means.size
    for (arm, fold, grid), aucs in zip(sample, means, strict=True):
        gaps = np.abs(aucs - grid.validation_auc)
        checks.append(
            {
                "model": arm.name,
                "fold": fold.index,
                "settings": len(grid),
                "same_choice": bool(aucs[grid.chosen][0] >= aucs.max() - TIE),
                "largest_auc_gap": float(gaps[grid.state == "finished"].max()),
                "largest_auc_gap_if_degenerate": float(gaps.max()),
            }
        )
    total = sum(len(result["grid"]["C"]) for result in results)
    baseline = sampled_seconds * total / sampled
    return {
        "ratios": {"svm_grid": baseline / seconds},
        "seconds": seconds,
        "fits": total * settings.inner_folds,
        "baseline_fits": sampled * settings.inner_folds,
        "baseline_seconds": sampled_seconds,
        "baseline_seconds_scaled": baseline,
        "same_choice": all(check["same_choice"] for check in checks),
        "checks": checks,
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), quick="--quick" in sys.argv), indent=2))
