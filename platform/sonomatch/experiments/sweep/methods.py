"""What a sweep did, in sentences for a paper's methods."""

from collections.abc import Iterable, Sequence

from sonomatch.experiments.study import Study
from sonomatch.experiments.sweep.arms import SweepArm
from sonomatch.experiments.sweep.fitting import leaves_one_out, validation_sets
from sonomatch.experiments.sweep.grid import Grid
from sonomatch.experiments.sweep.settings import SweepSettings
from sonomatch.imaging.perturb import JITTER_SHIFT, JITTER_STRETCH


def describe_training(
    study: Study, settings: SweepSettings, grid: Grid, arms: Sequence[SweepArm], best: str
) -> list[str]:
    networks = "; ".join(dict.fromkeys(settings.title_of(arm.extractor.network) for arm in arms))
    thresholds = {column: value for value, column in grid.columns("threshold").items()}
    methods = [
        f"Defence {arm.defence}: {arm.extractor.preprocessing.describe()} Training images were at "
        f"{_listed(sorted(thresholds[column] for column in arm.trained))} dB."
        for arm in arms[: len(settings.defences)]
    ]
    tested = settings.hold_out_design or (
        f"{len(study.folds)} stratified, patient-grouped folds gave each mass a held-out score."
    )
    if "split" in study.masses:
        tested = "The manifest's test patients were held out."
    elif leaves_one_out(study.masses, settings):
        tested = f"Each of {len(study.folds)} patient groups was left out in turn."
    methods += [
        f"The first dense layer or final pooled vector of frozen networks ({networks}), averaged "
        "over a mass's images, entered an l2-penalised logistic regression with class weights "
        f"inversely proportional to class frequencies. C was fixed at {settings.c:g} divided by "
        "the training features' total variance.",
        tested,
        "Approximate leave-one-patient-out scores of each fold's training patients fixed Platt's "
        f"calibration and the threshold for a sensitivity of {settings.target_sensitivity:g}."
        + " Calibration slopes had a floor, so that folds could be pooled."
        * (len(study.folds) > 1),
    ]
    if len(arms) > 1:
        count = len(validation_sets(study, settings))
        where = "the manifest's validation patients" if count == 1 else f"{count} inner folds"
        methods.append(
            f"The saved model, {best}, had the highest mean of regular and worst-case AUCs "
            f"on {where}."
        )
    return methods


def describe_sweeps(study: Study, settings: SweepSettings, grid: Grid) -> list[str]:
    methods = []
    if real := int(study.has_rf.sum()):
        below = f" below {settings.near_field_mm:g} mm" if settings.near_field_mm else ""
        methods.append(
            f"For {real} masses with RF, the Hilbert envelope was log-compressed against each "
            f"frame's maximum{below}, clipped at the threshold and mapped to 8 bits."
        )
    if emulated := len(study.has_rf) - real:
        methods.append(
            f"For {emulated} masses with B-mode images, thresholds and gains were emulated, taking "
            "grey levels to span 50 dB linearly; echoes that were already black stayed unknown."
        )
    parts = {
        "threshold": f"thresholds of {_listed(grid.columns('threshold'))} dB",
        "gain": f"gains of {_listed(grid.columns('gain'))} dB",
        "gamma": f"gammas of {_listed(grid.columns('gamma'))}",
        "jitter": f"{settings.jitters} outlines, each moved by up to {JITTER_SHIFT:.0%} and "
        f"stretched by up to {JITTER_STRETCH:.0%} of the mass's size",
    }
    return [
        *methods,
        f"Test masses were scored with {'; '.join(parts[sweep] for sweep in grid.sweeps)}. One "
        "setting changed at a time, alike for all of a mass's images.",
        f"The worst and best cases pick each {'image' if grid.per_image else 'mass'}'s own setting "
        "by its true label, and so are bounds.",
    ]


def _listed(values: Iterable[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)
