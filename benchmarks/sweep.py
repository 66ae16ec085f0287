"""The leave-one-out sweep against a scikit-learn fit for each fold, on BrEaST at 11 thresholds.

Both start from the same cached features. sonomatch goes through Ray Tune with warm workers, and
also validates, calibrates and sets a decision threshold in each fold; scikit-learn does none of
that. Its tolerance is the loosest that leaves it, too, within 1e-3 of a converged fit on a sample
of folds. It runs in one process with one BLAS thread and with all, and the faster time counts.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sonomatch.experiments.study import open_study
from sonomatch.experiments.sweep.arms import make_arms
from sonomatch.experiments.sweep.fitting import plan_folds, problem_of, sweep_arms
from sonomatch.experiments.sweep.grid import Grid
from sonomatch.experiments.sweep.settings import SweepSettings

AGREEMENT = 1e-3


def fit_each(
    features: np.ndarray, labels: np.ndarray, folds: list, c: float, tol: float
) -> np.ndarray:
    """Held-out probabilities [masses, thresholds] from `features` [masses, thresholds, d]."""
    probabilities = []
    for fold in folds:
        rows = features[fold.train, 0]
        model = LogisticRegression(
            alpha=rows.var(axis=0).sum() / c, class_weight="balanced", tol=tol, max_iter=10_000
        ).fit(rows, labels[fold.train])
        tested = features[fold.test]
        found = model.predict_proba(tested.reshape(-1, tested.shape[-1]))[:, 1]
        probabilities.append(found.reshape(tested.shape[:2]))
    return np.concatenate(probabilities)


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
            uncalibrated = expit(problem.score(problem.fit(problem.design(), tests), tests))

    with threadpool_limits(1):
        converged = fit_each(features, labels, folds, settings.c, 1e-10)
        sample = folds[: len(folds) // 4]
        for tol in (1e-4, 1e-5, 1e-6):
            found = fit_each(features, labels, sample, settings.c, tol)
            if np.abs(found - converged[: len(found)]).max() < AGREEMENT:
                break
    baselines = []
    for threads in (1, None):
        with threadpool_limits(threads):
            start = time.perf_counter()
            found = fit_each(features, labels, folds, settings.c, tol)
            baselines.append(time.perf_counter() - start)
    seconds = float(np.median(times[1:]))
    return {
        "ratios": {"sweep": min(baselines) / seconds},
        "seconds": seconds,
        "baseline_seconds": min(baselines),
        "baseline_tolerance": tol,
        "folds": len(folds),
        "features": features.shape[-1],
        "largest_probability_difference": float(np.abs(uncalibrated - converged).max()),
        "baseline_largest_probability_difference": float(np.abs(found - converged).max()),
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), quick="--quick" in sys.argv), indent=2))
