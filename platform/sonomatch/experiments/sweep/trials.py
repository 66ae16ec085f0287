"""The sweep's trials: a group of folds with their whole sweeps, and the final model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from sonomatch.cluster.trial import TrialContext
from sonomatch.experiments.sweep.arms import SweepArm
from sonomatch.models.fitting.fold_calibration import calibrate_folds
from sonomatch.models.fitting.leave_out import FoldFits, fit_folds
from sonomatch.models.saved.calibrated_classifier import CalibratedClassifier, doubt_about
from sonomatch.models.saved.folder import save_model
from sonomatch.models.saved.model import Model
from sonomatch.stats.operating import threshold_for_sensitivity
from sonomatch.stats.roc import auc


@dataclass(frozen=True)
class Problem:
    """An arm, and the masses `rows` (rising) that its fits may use."""

    arm: SweepArm
    labels: np.ndarray
    groups: np.ndarray
    rows: np.ndarray
    c: float
    target_sensitivity: float

    @property
    def params(self) -> dict[str, Any]:
        return {"model": self.arm.name, "C": self.c, "trained_settings": len(self.arm.trained)}

    def design(self) -> np.ndarray:
        """[trained settings, rows, d]. A linear head's mean score is that of the mean crop."""
        arm = self.arm
        parts = [arm.features[column] for column in arm.trained]
        means = [each.block(arm.block).mean(axis=1, dtype=np.float64) for each in parts]
        return np.stack([parts[0].by_mass(mean)[self.rows] for mean in means])

    def fit(self, design: np.ndarray, tests: Sequence[np.ndarray]) -> FoldFits:
        """One fit without each of `tests`. A mass weighs the same however many rows it has."""
        copies = len(design)
        tested = np.zeros((len(tests), len(self.labels)), bool)
        for own, test in zip(tested, tests, strict=True):
            own[test] = True
        rows = np.tile(self.rows, copies)
        features = design.reshape(len(rows), -1)
        return fit_folds(
            features, self.labels[rows], self.groups[rows], tested[:, rows], self.c / copies
        )

    def score(self, fits: FoldFits, tests: Sequence[np.ndarray]) -> np.ndarray:
        """[masses of `tests` in their order, the grid's columns], each from its own fold's fit."""
        rows, first = np.concatenate(tests), self.arm.features[0]
        fold_of = np.zeros(len(self.labels), int)
        fold_of[rows] = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
        scans = first.scans_of(rows)
        folds = fold_of[first.masses[scans]]
        coefficients = fits.coefficients[folds, None]
        scores = np.zeros((len(first.masses), len(self.arm.features)))
        for column, each in enumerate(self.arm.features):
            crops = np.vecdot(each.block(self.arm.block)[scans], coefficients)
            scores[scans, column] = crops.mean(axis=1) + fits.intercepts[folds]
        return first.by_mass(self.arm.grid.with_ends(scores))[rows]


@dataclass(frozen=True)
class FoldsTrial:
    """Each of `tests` is a fold's test masses. `paths` is empty, or says where each is saved.

    `pooled` says whether these folds' probabilities will be ranked with other folds'.
    """

    problem: Problem
    tests: Sequence[np.ndarray]
    paths: Sequence[Path]
    pooled: bool

    @property
    def params(self) -> dict[str, Any]:
        return self.problem.params | {"folds": len(self.tests)}


def sweep_folds(trial: FoldsTrial, context: TrialContext) -> dict[str, np.ndarray]:
    """For the test masses in order: `probabilities` [masses, the grid's columns], `thresholds`."""
    problem, arm = trial.problem, trial.problem.arm
    design, labels = problem.design(), problem.labels[problem.rows]
    fits = problem.fit(design, trial.tests)
    validation = fits.validation[:, : len(labels)]
    slopes, intercepts = calibrate_folds(validation, labels, pooled=trial.pooled)
    calibrated, seen = (
        expit(slopes[:, None] * validation + intercepts[:, None]),
        ~np.isnan(validation),
    )
    thresholds = np.array(
        [
            threshold_for_sensitivity(labels[own], values[own], problem.target_sensitivity)
            for values, own in zip(calibrated, seen, strict=True)
        ]
    )
    aucs = [auc(labels[own], values[own]) for values, own in zip(validation, seen, strict=True)]
    context.report(validation_auc=np.mean(aucs))
    for fold, path in enumerate(trial.paths):
        classifier = CalibratedClassifier(
            heads={arm.block: fits.head(fold, design[0, seen[fold]].mean(axis=0))},
            slope=slopes[fold],
            intercept=intercepts[fold],
            threshold=thresholds[fold],
            doubt=doubt_about(
                validation[fold, seen[fold]],
                labels[seen[fold]],
                problem.groups[problem.rows][seen[fold]],
            ),
        )
        model = Model(name=arm.name, extractors=(arm.extractor,), classifiers=(classifier,))
        save_model(model, path, share_weights=True)
    folds = np.repeat(np.arange(len(trial.tests)), [len(test) for test in trial.tests])
    scores = problem.score(fits, trial.tests)
    return {
        "probabilities": expit(slopes[folds, None] * scores + intercepts[folds, None]),
        "thresholds": thresholds[folds],
    }


@dataclass(frozen=True)
class FinalTrial:
    """`validations` are the masses that each inner fold holds back."""

    problem: Problem
    validations: Sequence[np.ndarray]
    path: Path

    @property
    def params(self) -> dict[str, Any]:
        return self.problem.params | {"fold": "final"}


def fit_final(trial: FinalTrial, context: TrialContext) -> np.ndarray:
    """Save the fit to all the problem's masses; return the validation masses' sweeps, as scores."""
    problem = trial.problem
    sweep_folds(FoldsTrial(problem, [problem.rows[:0]], [trial.path], pooled=False), context)
    return problem.score(problem.fit(problem.design(), trial.validations), trial.validations)
