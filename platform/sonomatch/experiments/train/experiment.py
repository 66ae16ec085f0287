"""Cross-validate the recommended model, then fit it on everyone."""

from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.cluster.options import ClusterOptions
from sonomatch.data.cohorts.cohort import Cohort
from sonomatch.data.cohorts.folds import Fold, groups_of_rarer_class, make_folds, without_validation
from sonomatch.errors import InputError
from sonomatch.experiments.features import Request, extract
from sonomatch.experiments.study import Data, Study, fold_model_path, open_study
from sonomatch.experiments.train import recipe, resampling
from sonomatch.experiments.train.settings import TrainSettings
from sonomatch.experiments.train.trial import FoldTrial, Given, fit_fold
from sonomatch.imaging.scan import Withheld
from sonomatch.models.features.context_extractor import PICTURES, ContextExtractor
from sonomatch.models.finder.looks import BACKBONE
from sonomatch.models.saved.calibrated_classifier import SITE_CANCERS
from sonomatch.models.saved.folder import load_model
from sonomatch.models.saved.model import inputs_of
from sonomatch.progress import say
from sonomatch.report.pictures import save_learning_curve
from sonomatch.runs.run import Run

AS_GIVEN = "all inputs"
WITHHELD: dict[str, Withheld] = {"a box for the outline": "outline", "no outline": "place"}


def train(
    data: Data,
    out: str | Path,
    settings: TrainSettings | None = None,
    cluster: ClusterOptions | None = None,
) -> Run:
    """Cross-validate the recommended model, then fit it on everyone.

    Args:
        data: anything that `load_cohort` takes, or a `Cohort`. With several sets, calibration and
            threshold come from the scores of sets left out.
        out: the run folder, whose `model` folder gets the final model.

    Example:
        >>> run = train(["BrEaST", "BUSI"], "runs/train", TrainSettings(hold_out="set"))
        >>> run.json("metrics")["subgroups"]["dataset"]
    """
    settings = settings or TrainSettings()
    finds = BACKBONE.name in settings.specs and not settings.cropped
    with open_study(
        "train",
        data,
        out,
        settings,
        cluster,
        plan=partial(plan_folds, settings=settings),
        preprocessing=PICTURES,
        boxes=finds,
        precision=settings.precision if finds else "float32",
    ) as study:
        cross_validate(study, settings)
    return Run.open(study.run.path)


def plan_folds(cohort: Cohort, settings: TrainSettings) -> list[Fold]:
    if settings.repeats > 1 and {"split", "hold_out"} & set(cohort.masses):
        raise InputError(
            f"{cohort.name}: expected folds that --repeats can deal again, found them fixed by a "
            "split column or by --hold-out. Leave one of them out."
        )
    folds = without_validation(make_folds(cohort.masses, settings.folds, settings.seed))
    for name, fold in product(settings.covariates, folds):
        known = cohort.masses.iloc[fold.train].dropna(subset=name)
        if (found := groups_of_rarer_class(known)) < recipe.INNER_FOLDS:
            raise InputError(
                f"{cohort.name}: expected {name} for at least {recipe.INNER_FOLDS} training "
                f"patients of each class, found {found}. Fill it in, or leave it out."
            )
    return folds


def cross_validate(study: Study, settings: TrainSettings) -> None:
    """The model gets the study's finder if that takes boxes: they then share a backbone."""
    extractors = []
    for name, spec in settings.specs.items():
        weights = study.weights(spec, settings.weights_of(name)).at(settings.precision_of(name))
        extractors.append(ContextExtractor(backbone=name, weights=weights))
        if weights.precision == "int8" and study.session.device == "gpu":
            say("int8 runs on the CPUs. Give --precision float32 to use the GPU.")
    if flat := [each.network for each in extractors if not each.network.has_maps]:
        raise InputError(
            f"{flat[0]}: expected feature maps, to pool inside the mass, found only a vector. "
            "Export a stage's map as an output, or use this network in `svm`."
        )
    with study.run.timed("missing inputs"):
        tests = _without_outlines(study, extractors)
    with study.run.timed("features"):
        features = recipe.TrainingFeatures.of(study, extractors)
    tests[AS_GIVEN] = Given(features.plain, study.inputs)
    if settings.covariates:
        tests["no covariates"] = Given(features.plain, study.inputs, covariates=False)
    masses = study.masses[["label", "group", *settings.covariates]]
    masses = masses.assign(site=study.masses.get("hold_out", study.masses.dataset))
    finder = study.locator.finders.full if study.locator.boxes else None
    found = np.flatnonzero(~study.missed)  # What the finder missed has no place to learn from.
    final = FoldTrial(
        *(features, finder, masses, found, found[:0], tests, settings),
        study.session.work / "final" / recipe.NAME,
    )
    repeats = [study.folds]
    repeats += [
        make_folds(study.masses, settings.folds, settings.seed + repeat)
        for repeat in range(1, settings.repeats)
    ]
    trials = {}
    for repeat, folds in enumerate(repeats):
        for fold in folds:
            path = None if repeat else fold_model_path(study.session.work, recipe.NAME, fold.index)
            rows = np.setdiff1d(found, fold.test)
            trials[_name(fold, repeat)] = replace(
                final, development=rows, test=fold.test, path=path
            )
    if "split" not in study.masses:  # With one, the fold's model has seen all it may.
        trials["final"] = final
    with study.run.timed("fitting"):
        fitted = study.session.run(fit_fold, trials, description="Fitting the folds")
    study.run.write_table("trials", _trials_table(fitted))

    tables = {
        test: [_held_out(study, fitted, folds, test, r) for r, folds in enumerate(repeats)]
        for test in tests
    }
    model = load_model(str(list(trials.values())[-1].path))
    figures = partial(resampling.figures, masses=study.masses, calls=not model.classifiers[0].doubt)
    each_repeat = tables.pop(AS_GIVEN)
    predictions = resampling.pooled(each_repeat)
    lacking = [{"given": test, **figures(resampling.pooled(own))} for test, own in tables.items()]
    if lacking:
        study.run.write_table("missing_inputs", pd.DataFrame(lacking))
    if len(repeats) > 1:
        spread = [{"repeat": r, **figures(table)} for r, table in enumerate(each_repeat)]
        study.run.write_table("repeats", pd.DataFrame(spread))
        every = pd.concat(table.assign(repeat=r) for r, table in enumerate(each_repeat))
        study.run.write_table("repeat_predictions", every)
    study.explain(recipe.NAME, predictions.index[predictions.no_answer != ""])
    if settings.learning_curve:
        with study.run.timed("learning curve"):
            _learning_curve(study, [trials[_name(fold)] for fold in study.folds], each_repeat[0])
    methods = _describe(study, settings, extractors, list(fitted.values())[-1]["sites_left_out"])
    card = {"held_out_with_missing_inputs": lacking}
    study.finish([predictions], methods, model.model_copy(update={"card": card}))


def _name(fold: Fold, variant: object = 0) -> str:
    """A fold's trial in the first repeat, or in another, or at a point of the learning curve."""
    return f"{fold.index}-{variant}" if variant else str(fold.index)


def _held_out(
    study: Study, fitted: dict[str, Any], folds: list[Fold], test: str, variant: object
) -> pd.DataFrame:
    answers = ((fold, fitted[_name(fold, variant)]["answers"][test]) for fold in folds)
    return pd.concat(study.held_out(recipe.NAME, fold, *columns) for fold, columns in answers)


def _learning_curve(study: Study, whole: list[FoldTrial], predictions: pd.DataFrame) -> None:
    """Test the same masses on each fold's model of fewer patients."""
    seed, masses = study.settings.seed, study.masses
    parts = [
        resampling.subsets(masses, trial.development, [seed, fold.index])
        for fold, trial in zip(study.folds, whole, strict=True)
    ]
    shares = [share for share in resampling.SHARES if all(share in own for own in parts)]
    trials = {
        _name(fold, share): replace(
            trial, development=own[share], tests={AS_GIVEN: trial.tests[AS_GIVEN]}, path=None
        )
        for share in shares
        for fold, trial, own in zip(study.folds, whole, parts, strict=True)
    }
    fitted = study.session.run(fit_fold, trials, description="Fitting on fewer patients")
    points = [
        ([own[share] for own in parts], _held_out(study, fitted, study.folds, AS_GIVEN, share))
        for share in shares
    ]
    curve = pd.DataFrame(
        {
            "patients": round(np.mean([masses.patient[rows].nunique() for rows in trained])),
            **resampling.figures(table, masses, calls=False),
        }
        for trained, table in [*points, ([trial.development for trial in whole], predictions)]
    )
    study.run.write_table("learning_curve", curve.drop(columns=["sensitivity", "specificity"]))
    save_learning_curve(study.run.path)


def _without_outlines(study: Study, extractors: list[ContextExtractor]) -> dict[str, Given]:
    """The masses with a box for each outline; and if the model has a finder, with nothing."""
    if not any("outline" in inputs for inputs in study.inputs):
        return {}
    ways = {
        name: what for name, what in WITHHELD.items() if what == "outline" or study.locator.boxes
    }
    located = study.locator.withholding(study.scans, tuple(ways.values()), extractors)
    tests = {}
    for name, masses in zip(ways, located, strict=True):
        digests = [[scan.digest for scan in scans] for scans in masses]
        tests[name] = Given(
            extract(study.session, digests, [Request(each) for each in extractors]),
            [inputs_of(scan.outline_kind for scan in scans) for scans in masses],
        )
    return tests


def _trials_table(fitted: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            **{"model": recipe.NAME, "fold": fold, "trial": index, "state": "finished"},
            **{"validation_auc": auc, "chosen": index == result["chosen"], "C": recipe.CS[index]},
        }
        for fold, result in fitted.items()
        for index, auc in enumerate(result["validation_aucs"])
    )


def _describe(
    study: Study, settings: TrainSettings, extractors: list[ContextExtractor], sites: int
) -> list[str]:
    networks = " and ".join(
        settings.title_of(each.network)
        + " (quantised to 8 bits)" * (each.weights.precision == "int8")
        for each in extractors
    )
    covariates = "".join(f" and {name}" for name in settings.covariates)
    design = f"{settings.folds} stratified, patient-grouped folds gave each mass a held-out score."
    if settings.repeats > 1:
        design += f" That was repeated {settings.repeats} times, and its log-odds were averaged."
    if "split" in study.masses:
        design = "The manifest's test patients were held out."
    inner = f"up to {recipe.INNER_FOLDS} patient-grouped inner folds"
    each = f", overall and at each site with {SITE_CANCERS} cancers or more" if sites else ""
    if sites:
        inner = f"each training site left out in turn (or {inner}, where too little remained)"
    return [
        "Each frame was cut to its field of view, burnt-in marks were painted out, and its greys "
        "were stretched between their 5th and 99.5th percentiles.",
        f"{networks}, frozen, saw the whole field and a crop around the mass, each also mirrored. "
        "Its feature maps were averaged inside the outline and in a ring around it.",
        f"These features{covariates} entered a class-weighted logistic regression on the mean of "
        f"their linear kernels, with a penalty on how far the score varied over {recipe.COPIES} "
        "augmented copies of each scan.",
        settings.hold_out_design or design,
        f"Scores from {inner} chose the penalty, and fixed Platt's calibration and the threshold "
        f"for a sensitivity of {settings.target_sensitivity:g}{each}.",
        "Each fold also learned which images are unlike its training data. A test mass in such an "
        "image got no answer, and counts as an error.",
    ]
