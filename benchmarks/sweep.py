"""The leave-one-out sweep against warm-started scikit-learn, on BrEaST at 11 thresholds.

Both start from the same cached features, with warm workers on all cores: Ray Tune's and joblib's.
The baseline turns the features to their principal axes once, which halves their number, skips
scikit-learn's checks, and starts each fit from the last fold's. It takes the fastest of three
solvers, at the loosest tolerance that leaves it within 1e-3 of a converged fit.

Each of sonomatch's folds is also calibrated, and gets a decision threshold, from validation scores
of its own. For `sweep`, the baseline does that work too, by five warm-started inner folds. For
`sweep_fits_only` it does none of it, and ends with uncalibrated probabilities.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy import special
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sonomatch.experiments.study import open_study
from sonomatch.experiments.sweep.arms import make_arms
from sonomatch.experiments.sweep.fitting import plan_folds, problem_of, sweep_arms
from sonomatch.experiments.sweep.grid import Grid
from sonomatch.experiments.sweep.settings import SweepSettings
from sonomatch.models.fitting.logistic import class_weights
from sonomatch.stats.calibration import fit_platt
from sonomatch.stats.operating import threshold_for_sensitivity

AGREEMENT = 1e-3
INNER_FOLDS = 5
SOLVERS, TOLERANCES = ("lbfgs", "newton-cg", "newton-cholesky"), (1e-3, 1e-4, 1e-5, 1e-6)


def fit_each(
    features: np.ndarray,
    labels: np.ndarray,
    folds: list,
    settings: SweepSettings,
    options: dict,
    inner: np.ndarray | None = None,
) -> tuple[np.ndarray, list[float]]:
    """Held-out probabilities [masses, thresholds] from `features` [masses, thresholds, d].

    With `inner`, each mass's inner fold, they are calibrated and each fold has a threshold.
    """
    centred = features - features[:, 0].mean(axis=0, dtype=float)
    centred /= np.sqrt(centred[:, 0].var(axis=0).sum())
    axes = np.linalg.svd(centred[:, 0], full_matrices=False).Vh.T
    rows = centred[:, 0] @ axes
    models = [LogisticRegression(warm_start=True, **options) for _ in range(1 + INNER_FOLDS)]

    def scores(model: LogisticRegression, train: np.ndarray, tested: np.ndarray) -> np.ndarray:
        model.alpha = rows[train].var(axis=0).sum() / settings.c
        with config_context(assume_finite=True, skip_parameter_validation=True):
            model.fit(rows[train], labels[train], class_weights(labels[train]))
        return tested @ model.coef_[0] + model.intercept_

    probabilities, thresholds = [], []
    for fold in folds:
        train, slope, intercept = fold.train, 1.0, 0.0
        if inner is not None:
            validation = np.zeros(len(train))
            for index, model in enumerate(models[1:]):
                held = inner[train] == index
                validation[held] = scores(model, train[~held], rows[train[held]])
            slope, intercept = fit_platt(validation, labels[train])
            calibrated, target = (
                special.expit(slope * validation + intercept),
                settings.target_sensitivity,
            )
            thresholds.append(threshold_for_sensitivity(labels[train], calibrated, target))
        odds = scores(models[0], train, centred[fold.test] @ axes)
        probabilities.append(special.expit(slope * odds + intercept))
    return np.concatenate(probabilities), thresholds


def measure(data: Path, quick: bool = False) -> dict:
    small = {"backbone": ("tiny",), "threshold_db": (45,)} if quick else {}
    settings = SweepSettings(defence=("none",), gain_db=(), gamma=(), jitters=0, **small)
    grid = Grid.of(settings.sweeps)
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_study(
            "sweep",
            data / "data" / "breast_manifest.csv",
            Path(scratch, "run"),
            settings,
            None,
            plan=lambda cohort: plan_folds(cohort, settings, grid),
            preprocessing=settings.preprocessing,
        ) as study,
    ):
        (arm,) = make_arms(study, settings, grid)
        times = []
        for attempt in range(4):  # The first warms the workers. New names keep results from reuse.
            start = time.perf_counter()
            sweep_arms(study, settings, [replace(arm, defence=f"attempt-{attempt}")])
            times.append(time.perf_counter() - start)
        labels, folds = study.labels, study.folds
        features = np.stack([each.by_mass(each.block(arm.block)[:, 0]) for each in arm.features], 1)
        problem, tests = problem_of(study, settings, arm), [fold.test for fold in folds]
        with threadpool_limits(1):
            uncalibrated = special.expit(problem.score(problem.fit(problem.design(), tests), tests))

    with Parallel(n_jobs=-1) as parallel:

        def baseline(options: dict, inner: np.ndarray | None = None) -> tuple[float, np.ndarray]:
            start, size = time.perf_counter(), -(-len(folds) // cpu_count())
            parts = parallel(
                delayed(fit_each)(features, labels, folds[at : at + size], settings, options, inner)
                for at in range(0, len(folds), size)
            )
            return time.perf_counter() - start, np.concatenate([part[0] for part in parts])

        converged = baseline({"solver": "newton-cholesky", "tol": 1e-10})[1]
        tried = []
        for solver in SOLVERS:
            for tol in TOLERANCES:
                took, found = baseline(options := {"solver": solver, "tol": tol})
                if (gap := np.abs(found - converged).max()) < AGREEMENT:
                    tried.append((took, float(gap), options))
                    break
        _, gap, options = min(tried)
        inner = study.masses.group.to_numpy() % INNER_FOLDS
        fits_only, same_work = (
            float(np.median([baseline(options, each)[0] for _ in range(3)]))
            for each in (None, inner)
        )
    seconds = float(np.median(times[1:]))
    return {
        "ratios": {"sweep": same_work / seconds, "sweep_fits_only": fits_only / seconds},
        "seconds": seconds,
        "baseline_seconds": same_work,
        "baseline_seconds_fits_only": fits_only,
        "baseline_options": options,
        "folds": len(folds),
        "features": features.shape[-1],
        "largest_probability_difference": float(np.abs(uncalibrated - converged).max()),
        "baseline_largest_probability_difference": gap,
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), quick="--quick" in sys.argv), indent=2))
