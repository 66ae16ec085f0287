"""Spreading the arms' folds over Tune trials, and comparing the defences."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sonomatch.data.cohorts.cohort import Cohort
from sonomatch.data.cohorts.folds import (
    Fold,
    has_given_validation,
    inner_folds,
    leave_one_group_out,
    make_folds,
    without_validation,
)
from sonomatch.errors import InputError
from sonomatch.experiments.study import Study, fold_model_path
from sonomatch.experiments.sweep.arms import SweepArm, trained_columns
from sonomatch.experiments.sweep.grid import Grid, Swept
from sonomatch.experiments.sweep.settings import SweepSettings
from sonomatch.experiments.sweep.trials import (
    FinalTrial,
    FoldsTrial,
    Problem,
    fit_final,
    sweep_folds,
)
from sonomatch.stats.robustness import bounds, flipped
from sonomatch.stats.roc import auc

INNER_FOLDS = 5
FOLDS_PER_TRIAL = 128  # At most. A trial pays once for its Gram matrix and its first fit.
# Training rows. A fit's time grows as their cube, and its memory as their square.
MOST_ROWS_LEFT_OUT, MOST_ROWS = 2_000, 8_000


def leaves_one_out(masses: pd.DataFrame, settings: SweepSettings) -> bool:
    return settings.folds is None and not {"split", "hold_out"} & set(masses)


def plan_folds(cohort: Cohort, settings: SweepSettings, grid: Grid) -> list[Fold]:
    masses, singly = cohort.masses, leaves_one_out(cohort.masses, settings)
    count = int((masses.split != "test").sum()) if "split" in masses else len(masses)
    copies = max(len(trained_columns(defence, grid)) for defence in settings.defences)
    if count * copies > (most := MOST_ROWS_LEFT_OUT if singly else MOST_ROWS):
        raise InputError(
            f"{cohort.name}: expected at most {most:,} training rows"
            f"{' to leave one patient out' * singly}, found {count * copies:,} ({count:,} masses × "
            f"{copies}). "
            + ("Give --folds 10." if singly else "Use `sonomatch train`, then audit by --model.")
        )
    if singly:
        return leave_one_group_out(masses)
    folds = make_folds(masses, settings.folds or 2, settings.seed)  # A column overrides the count.
    return folds if has_given_validation(masses) else without_validation(folds)


def sweep_arms(study: Study, settings: SweepSettings, arms: Sequence[SweepArm]) -> list[Swept]:
    """Each arm's held-out probabilities, with a column for each of its features."""
    folds, work = study.folds, study.session.work
    count = -(-len(folds) // FOLDS_PER_TRIAL)
    parts = [folds[start::count] for start in range(count)]
    saved = not leaves_one_out(study.masses, settings)
    trials = {
        f"{arm.name}-{index}": FoldsTrial(
            problem_of(study, settings, arm),
            [fold.test for fold in part],
            [fold_model_path(work, arm.name, fold.index) for fold in part if saved],
            pooled=len(folds) > 1,
        )
        for arm in arms
        for index, part in enumerate(parts)
    }
    with study.run.timed("folds"):
        results = study.session.run(sweep_folds, trials, description="Sweeping the folds")

    rows = np.concatenate([fold.test for part in parts for fold in part])
    indices = np.array([fold.index for part in parts for fold in part for _ in fold.test])
    order = np.argsort(rows)
    tested = Fold(0, rows[:0], rows[:0], rows[order])
    swept = []
    for arm in arms:
        probabilities, thresholds = (
            np.concatenate([results[f"{arm.name}-{index}"][key] for index in range(count)])[order]
            for key in ("probabilities", "thresholds")
        )
        table = study.held_out(arm.name, tested, probabilities[:, 0], thresholds)
        probabilities[study.missed[tested.test]] = np.nan
        swept.append(Swept(table.assign(fold=indices[order]), probabilities))
    return swept


def validation_sets(study: Study, settings: SweepSettings) -> list[np.ndarray]:
    """The manifest's validation masses, or else inner folds of all but its test masses."""
    masses = study.masses
    if has_given_validation(masses):
        return [study.folds[0].validation]
    splits = inner_folds(masses, study.development, INNER_FOLDS, settings.seed)
    return [validation for _, validation in splits]


def final_path(study: Study, arm: SweepArm) -> Path:
    return study.session.work / "final" / arm.name


def compare_defences(
    study: Study,
    settings: SweepSettings,
    grid: Grid,
    arms: Sequence[SweepArm],
    swept: Sequence[Swept],
) -> pd.DataFrame:
    """Fit each arm's final model, and make defences.csv. `chosen` goes by validation alone."""
    validations = validation_sets(study, settings)
    trials = {
        arm.name: FinalTrial(problem_of(study, settings, arm), validations, final_path(study, arm))
        for arm in arms
    }
    with study.run.timed("validation"):
        scores = study.session.run(fit_final, trials, description="Validating the models")
    validated, rows = study.labels[np.concatenate(validations)], []
    for arm, own in zip(arms, swept, strict=True):
        labels, thresholds = own.predictions.label.to_numpy(), own.predictions.threshold.to_numpy()
        validation = _aucs(grid, validated, scores[arm.name])
        rows.append(
            {
                **{"model": arm.name, "backbone": arm.extractor.backbone, "defence": arm.defence},
                **_aucs(grid, labels, own.ranked),
                "flip_share": flipped(grid.over("threshold", own.probabilities), thresholds).mean(),
                **{f"validation_{name}": value for name, value in validation.items()},
            }
        )
    table = pd.DataFrame(rows)
    merit = table.filter(like="validation_").mean(axis=1).round(12)
    return table.assign(chosen=table.index == merit.idxmax())


def _aucs(grid: Grid, labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    worst = {
        sweep: auc(labels, bounds(labels, grid.reach(sweep, scores))[0]) for sweep in grid.sweeps
    }
    return {
        "regular_auc": auc(labels, scores[:, 0]),
        "worst_auc": worst["threshold"],
        "gamma_worst_auc": worst.get("gamma", np.nan),
    }


def problem_of(study: Study, settings: SweepSettings, arm: SweepArm) -> Problem:
    groups, rows = study.masses.group.to_numpy(), study.development
    return Problem(arm, study.labels, groups, rows, settings.c, settings.target_sensitivity)
