"""A new model with this hospital's calibration and threshold."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.paths import output_path
from sonomatch.data.cohorts.cohort import Cohort
from sonomatch.data.cohorts.folds import Fold
from sonomatch.data.layouts.recognise import without_private_names
from sonomatch.errors import InputError
from sonomatch.experiments.features import Request, blocks_by_mass
from sonomatch.experiments.locked import LockedModel
from sonomatch.experiments.settings import CalibrationSettings
from sonomatch.experiments.study import Data, Study, open_study
from sonomatch.models.features.feature_extractor import Blocks
from sonomatch.models.saved.calibrated_classifier import CalibratedClassifier, doubt_about
from sonomatch.models.saved.folder import load_model, save_model
from sonomatch.models.saved.model import Model, columns_of
from sonomatch.progress import say
from sonomatch.stats.calibration import fit_platt
from sonomatch.stats.threshold import confident_threshold, patients_needed

AT_THE_OLD_THRESHOLD = (
    "held_out",
    "held_out_with_missing_inputs",
    "sets_left_out",
    "outside_results",
)


def calibrate(
    model: str | Path,
    data: Data,
    out: str | Path,
    settings: CalibrationSettings | None = None,
    cluster: ClusterOptions | None = None,
) -> Model:
    """Refit a model's probabilities and threshold on local cases. Its ranking stays as it is.

    Args:
        model: a model folder, a run folder or "pretrained". It is not changed.
        data: labelled masses that it was not trained on. A split's test patients are left out.
        out: the new model's folder.

    Example:
        >>> local = calibrate("pretrained", "local.csv", "models/local")
        >>> local.card["calibration"]["patients_with_cancer"]
    """
    locked, out = LockedModel.open(model), output_path(Path(out))
    settings = locked.adapt(settings or CalibrationSettings())
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(
            f"{out}: expected a new or empty folder, found files. Choose another --out."
        )

    def plan(cohort: Cohort) -> list[Fold]:
        fold = locked.plan(cohort, settings.covariates, calibrating=True)
        if reason := _too_few(cohort.masses.iloc[fold.test], settings):
            raise InputError(f"{cohort.name}: {reason}")
        return [fold]

    with (
        tempfile.TemporaryDirectory() as scratch,
        open_study(
            "calibrate",
            data,
            Path(scratch, "run"),
            settings,
            cluster,
            plan=plan,
            preprocessing=locked.model.extractors[0].preprocessing,
            depends_on={"model": locked.digest},
            in_process=True,
            **locked.outlining,
        ) as study,
    ):
        save_model(_recalibrated(locked.shared(study), study, settings), out)
    return load_model(out)


@dataclass(frozen=True)
class _Refit:
    classifier: CalibratedClassifier
    facts: dict[str, Any]


def _recalibrated(locked: LockedModel, study: Study, settings: CalibrationSettings) -> Model:
    model, rows = locked.model, study.folds[0].test
    features = study.features([Request(each) for each in model.extractors], rows)
    scans = dict(zip(rows, blocks_by_mass(features, range(len(rows))), strict=True))
    refits = []
    for classifier in model.classifiers:
        try:
            refits.append(_refit(model, classifier, study, scans, settings))
        except InputError as error:
            if not classifier.needs:
                raise InputError(f"{study.cohort.name}: {error}") from None
            say(f"The classifier that uses {' and '.join(classifier.needs)} is left out: {error}")
    classifiers, masses = tuple(each.classifier for each in refits), study.masses.iloc[rows]
    name = f"{model.name.removesuffix('-calibrated')}-calibrated"
    card = {key: value for key, value in model.card.items() if key not in AT_THE_OLD_THRESHOLD}
    card.setdefault("before_calibration", {k: model.card[k] for k in model.card.keys() - card})
    covariates = model.covariates if any("covariates" in c.needs for c in classifiers) else ()
    card |= {
        "name": name,
        "marks": study.marks,
        "inputs": card["inputs"] | {"covariates": list(covariates)},
        "threshold": classifiers[0].threshold,
        "target_sensitivity": settings.target_sensitivity,
        "calibration": {
            "of": locked.digest,
            "data": without_private_names(masses.dataset.unique()),
            "confidence": settings.confidence,
            **refits[0].facts,
        },
    }
    owners = np.repeat(np.arange(len(study.masses)), study.masses.images)
    assert model.signatures is not None
    signatures = np.concatenate([model.signatures, study.cohort.signatures[np.isin(owners, rows)]])
    changes = {"classifiers": classifiers, "covariates": covariates, "signatures": signatures}
    return model.model_copy(update={"name": name, "card": card, **changes})


def _refit(
    model: Model,
    classifier: CalibratedClassifier,
    study: Study,
    scans: dict[int, list[Blocks]],
    settings: CalibrationSettings,
) -> _Refit:
    """On the masses that have all the inputs that this classifier needs."""
    covariates = study.covariates
    rows = [row for row in scans if model.can_use(classifier, study.inputs[row], covariates[row])]
    masses = study.masses.iloc[rows]
    if reason := _too_few(masses, settings):
        raise InputError(reason)
    alone = model.model_copy(update={"classifiers": (classifier,)})
    answers = [alone.answer(scans[row], study.inputs[row], covariates[row]) for row in rows]
    odds = logit(columns_of(answers)[0].clip(1e-15, 1 - 1e-15))
    labels, groups, answered = (
        masses.label.to_numpy() == 1,
        masses.group.to_numpy(),
        ~np.isnan(odds),
    )
    ranked = np.where(answered, odds, -np.inf)
    cut = confident_threshold(
        ranked[labels], groups[labels], settings.target_sensitivity, settings.confidence
    )
    if cut is None or cut == -np.inf:
        raise InputError(
            "expected an answer for nearly every cancer, found none for "
            f"{(labels & ~answered).sum()} of {labels.sum()}, so no threshold reaches the target. "
            "Draw the outlines that are missing, or lower --target-sensitivity."
        )
    if doubt := doubt_about(odds[answered], labels[answered], groups[answered]):
        raise InputError(f"the model can't be calibrated here: {doubt}. Add cases, or train anew.")
    slope, intercept = fit_platt(odds[answered], labels[answered])
    changes = {
        "slope": slope * classifier.slope,
        "intercept": slope * classifier.intercept + intercept,
        "threshold": float(expit(slope * cut + intercept)),
        "doubt": None,
    }
    facts = {
        "masses": len(masses),
        "malignant": int(labels.sum()),
        "patients_with_cancer": len(set(groups[labels])),
        "no_answer": int((~answered).sum()),
        "apparent_sensitivity": float((ranked[labels] >= cut).mean()),
        "apparent_specificity": float((odds[~labels] < cut).mean()),
    }
    return _Refit(classifier.model_copy(update=changes), facts)


def _too_few(masses: pd.DataFrame, settings: CalibrationSettings) -> str | None:
    target, confidence = settings.target_sensitivity, settings.confidence
    found = masses.group[masses.label == 1].nunique()
    if found >= (needed := patients_needed(target, confidence)):
        return None
    remedy = "Add patients."
    if found:
        reach = np.floor(100 * (1 - confidence) ** (1 / found)) / 100
        remedy = f"Add patients, or give --target-sensitivity {reach:g}, which these can promise."
    return (
        f"expected at least {needed} patients with cancer, to promise a sensitivity of "
        f"{100 * target:g}% with {100 * confidence:g}% confidence; found {found}. {remedy}"
    )
