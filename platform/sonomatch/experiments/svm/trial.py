"""One model in one fold: search the grid, fit the best setting, calibrate, save, predict."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.cluster.trial import TrialContext
from sonomatch.experiments.features import Features
from sonomatch.experiments.svm.settings import SvmSettings
from sonomatch.models.features.feature_extractor import FeatureExtractor
from sonomatch.models.fitting.svm import Setting, Split, Views, fit_head, search
from sonomatch.models.saved.calibrated_classifier import CalibratedClassifier
from sonomatch.models.saved.folder import save_model
from sonomatch.models.saved.model import Model
from sonomatch.stats.calibration import fit_platt, mean_probability_odds


@dataclass(frozen=True, eq=False)
class Rows:
    """The masses of one fit, as positions in the cohort.

    Attributes:
        development: all that the model may learn from.
        inner: folds of `development`. They calibrate, and choose the setting unless `given` does.
        given: a manifest's own training and validation masses.
    """

    development: np.ndarray
    inner: list[Split]
    given: Split | None
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class GridTrial:
    name: str
    extractor: FeatureExtractor
    block: str
    features: Features
    labels: np.ndarray
    rows: Rows
    settings: SvmSettings
    path: Path
    fold: int | str
    groups: np.ndarray

    @property
    def params(self) -> dict[str, Any]:
        grid = {"grid_C": self.settings.c, "grid_gamma": self.settings.gamma}
        return {"model": self.name, "fold": self.fold} | grid


def run_grid(trial: GridTrial, context: TrialContext) -> dict[str, Any]:
    settings, rows, features = trial.settings, trial.rows, trial.features
    crops = Views(features.block(trial.block), features.masses, trial.labels, settings.standardise)
    splits = [rows.given] if rows.given else rows.inner
    found = search(crops, splits, settings.c, [None, *settings.gamma])
    best = found.settings[found.best]
    validated = np.hstack([validation for _, validation in rows.inner])
    calibration = None
    if settings.paper:
        scores, calibration = _mean_probabilities(crops, rows.inner, best)
    else:
        crossed = search(crops, rows.inner, [best.c], [best.gamma]) if rows.given else found
        scores = crossed.scores[crossed.best]
    classifier = CalibratedClassifier.calibrated(
        {trial.block: fit_head(crops, rows.development, best)},
        scores,
        trial.labels[validated],
        target_sensitivity=settings.target_sensitivity,
        groups=trial.groups[validated],
        crop_calibration=calibration,
    )
    model = Model(
        name=trial.name,
        extractors=(trial.extractor,),
        classifiers=(classifier,),
        cropped=settings.cropped,
    )
    save_model(model, trial.path, share_weights=True)
    context.report(
        validation_auc=found.aucs[found.best], kernel=best.kernel, C=best.c, gamma=best.gamma or 0
    )
    tested = [crops.features[crops.masses == row] for row in rows.test]
    scores = np.array([classifier.mass_score([{trial.block: own}]) for own in tested])
    return {
        "probabilities": classifier.probability(scores),
        "threshold": classifier.threshold,
        "validation_auc": found.aucs[found.best],
        "grid": {
            "state": np.where(found.degenerate, "degenerate", "finished").tolist(),
            "validation_auc": found.aucs,
            "chosen": np.arange(len(found.aucs)) == found.best,
            "kernel": [setting.kernel for setting in found.settings],
            "C": np.array([setting.c for setting in found.settings], float),
            "gamma": np.array([setting.gamma for setting in found.settings], float),
        },
    }


def _mean_probabilities(
    crops: Views, inner: list[Split], setting: Setting
) -> tuple[np.ndarray, tuple[float, float]]:
    """The validation masses' scores, and Platt's calibration of their single crops."""
    scores = [
        own
        for train, validation in inner
        for own in crops.crop_scores(fit_head(crops, train, setting), validation)
    ]
    labels = crops.labels[np.hstack([validation for _, validation in inner])]
    calibration = fit_platt(np.hstack(scores), labels.repeat([len(own) for own in scores]))
    return np.array([mean_probability_odds(own, *calibration) for own in scores]), calibration


def trials_table(name: str, fold: int | str, result: dict[str, Any]) -> pd.DataFrame:
    """Rows of trials.csv, from what `run_grid` returned."""
    grid = pd.DataFrame(result["grid"])
    table = grid.assign(model=name, fold=str(fold), trial=grid.index)
    return table[
        ["model", "fold", "trial", "state", "validation_auc", "chosen", "kernel", "C", "gamma"]
    ]
