"""Fine-tuning with and without the matching layer, on the same folds."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.cluster.options import ClusterOptions
from sonomatch.data.cohorts.folds import Fold, hold_out, make_folds
from sonomatch.experiments.features import Request
from sonomatch.experiments.finetune.arm import Activations, FinetuneArm
from sonomatch.experiments.finetune.methods import describe
from sonomatch.experiments.finetune.search import (
    START,
    RateSearch,
    diverged,
    search_rates,
    typical_choice,
)
from sonomatch.experiments.finetune.settings import FinetuneSettings
from sonomatch.experiments.finetune.trials import Fit, RateTrial, fit_model, learn_matching
from sonomatch.experiments.study import Data, Study, fold_model_path, open_study
from sonomatch.models.backbones import get_backbone
from sonomatch.models.features.feature_extractor import FeatureExtractor
from sonomatch.models.features.matching import MatchingLayer
from sonomatch.models.saved.folder import load_model
from sonomatch.runs.run import Run

Rows = list[dict[str, Any]]
HISTORY = [
    *("model", "fold", "trial", "phase", "learning_rate", "epoch"),
    *("loss", "validation_loss", "validation_auc"),
]


def finetune(
    data: Data,
    out: str | Path,
    settings: FinetuneSettings | None = None,
    cluster: ClusterOptions | None = None,
) -> Run:
    """Train both arms, test them on held-out patients, and write the run folder `out`.

    One arm has the usual preprocessing, and the other learns a matching layer (Byra et al., Medical
    Physics 46(2), 2019). Learning rates are searched by successive halving within each fold.

    Args:
        data: a manifest, a public set's folder, or several to join.
        out: the run folder. An unfinished run there is resumed.
        settings: the command's flags; `FinetuneSettings(preset="paper")` follows the paper.
        cluster: where the trials run.

    Example:
        >>> run = finetune("manifest.csv", "runs/finetune", FinetuneSettings(epochs=6))
        >>> run.table("predictions")
    """
    settings = settings or FinetuneSettings()
    get_backbone(settings.backbone)
    with open_study(
        "finetune",
        data,
        out,
        settings,
        cluster,
        plan=lambda cohort: make_folds(cohort.masses, settings.folds, settings.seed),
        preprocessing=settings.preprocessing,
    ) as study:
        folds = list(study.folds)
        if "split" not in study.masses:  # A split's one fold gives the model to keep.
            parts = hold_out(study.masses, study.development, settings.seed)
            folds.append(Fold(len(folds), *parts, np.empty(0, int)))
        with study.run.timed("activations"):
            plain = plain_arms(study, settings, folds)
        with study.run.timed("matching layer"):
            matched, history = matched_arms(study, plain)
        with study.run.timed("search"):
            arms = [*(arm for arm in plain if not arm.final), *matched]
            searches = search_rates(study.session, [a for a in arms if len(a.fold.validation)])
        fits = [_chosen_fit(study, search) for search in searches]
        if not len((final := matched[-1]).fold.validation):
            rate, epochs = typical_choice([search for search in searches if search.arm.matched])
            fits.append(Fit(final, rate, epochs, _model_path(study, final)))
        with study.run.timed("fitting"):
            results = _run_fits(study, fits)
        _write_tables(study, searches, results, history)
        study.explain(final.model)

        predictions = [
            study.held_out(
                fit.arm.model, fit.arm.fold, result["probabilities"], result["threshold"]
            )
            for fit, result in results
            if not fit.arm.final
        ]
        model = load_model(fits[-1].path)
        methods = describe(settings, split="split" in study.masses)
        study.finish(predictions, methods, model, views_cached=False)
    return Run.open(study.run.path)


def plain_arms(
    study: Study, settings: FinetuneSettings, folds: Sequence[Fold]
) -> list[FinetuneArm]:
    """The arms with the usual preprocessing. One pass through the trunk serves them all."""
    extractor = FeatureExtractor(
        backbone=settings.backbone,
        weights=study.weights(settings.backbone, settings.weights),
        preprocessing=settings.preprocessing,
    )
    (features,) = study.features([Request(Activations(**dict(extractor)))])
    groups, rows = study.masses.group.to_numpy(), np.arange(len(study.masses))
    arms = []
    for fold in folds:
        labels = np.where(np.isin(rows, [*fold.train, *fold.validation]), study.labels, -1)
        arms.append(FinetuneArm(settings, fold, False, extractor, features, labels, groups))
    return arms


def matched_arms(study: Study, plain: Sequence[FinetuneArm]) -> tuple[list[FinetuneArm], Rows]:
    """Each fold's matching-layer arm, ready for tuning, and the history of its first phase."""
    arms = [replace(arm, matched=True) for arm in plain]
    if arms[0].settings.paper:  # Its matching layer learns along with the rest.
        return arms, []
    # Each step goes through the whole network and back. A colouring is the same for every pixel,
    # so it is learned on crops of half the side, for a quarter of the work.
    (halved,) = study.features([Request(Activations(**dict(arms[0].extractor), halved=True))])
    results = study.session.run(
        learn_matching,
        {f"{arm.name}-matching": replace(arm, features=halved) for arm in arms},
        description="Learning matching layers",
        network=True,
    )
    extractors, history = [], []
    for arm, result in zip(arms, results.values(), strict=True):
        if result["layer"] is None:
            raise diverged(arm)
        layer = MatchingLayer(**result["layer"])
        extractors.append(arm.extractor.model_copy(update={"matching": layer}))
        history += [arm.columns | {"trial": "matching"} | epoch for epoch in result["history"]]
    features = study.features([Request(Activations(**dict(extractor))) for extractor in extractors])
    ready = []
    for arm, extractor, own in zip(arms, extractors, features, strict=True):
        fold = arm.fold
        if arm.final:  # Only its layer needed a validation set: it takes its rate from the folds.
            fold = replace(fold, train=arm.development, validation=fold.test)
        ready.append(replace(arm, fold=fold, extractor=extractor, features=own))
    return ready, history


def _chosen_fit(study: Study, search: RateSearch) -> Fit:
    (trial, epoch), arm = search.choice(), search.arm
    checkpoint = trial.folder(study.session.work) / "best" if trial and arm.settings.paper else None
    rate = trial.rate if trial else 0.0
    return Fit(arm, rate, epoch["epoch"], _model_path(study, arm), checkpoint)


def _model_path(study: Study, arm: FinetuneArm) -> Path:
    work = study.session.work
    return (
        work / "final" / "model" if arm.final else fold_model_path(work, arm.model, arm.fold.index)
    )


def _run_fits(study: Study, fits: Sequence[Fit]) -> list[tuple[Fit, dict[str, Any]]]:
    # The longest first, so that no worker is left with one at the end.
    trials = {f"{fit.arm.name}-fit": fit for fit in sorted(fits, key=lambda fit: -fit.epochs)}
    results = study.session.run(fit_model, trials, description="Fitting models", network=True)
    for name, result in results.items():
        if result is None:
            raise diverged(trials[name].arm)
    return [(fit, results[f"{fit.arm.name}-fit"]) for fit in fits]


def _write_tables(
    study: Study,
    searches: Sequence[RateSearch],
    results: Sequence[tuple[Fit, dict[str, Any]]],
    matching_history: Rows,
) -> None:
    trials = [row for search in searches for row in search.trial_rows()]
    history = matching_history + [row for search in searches for row in search.history_rows()]
    layers = []
    for fit, result in results:
        arm = fit.arm
        history += [arm.columns | {"trial": "refit"} | epoch for epoch in result["history"]]
        if not len(arm.fold.validation):  # It had no search of its own.
            name = RateTrial(arm, fit.rate).name if fit.epochs else START
            chosen = {"chosen": True, "learning_rate": fit.rate or None, "epochs": fit.epochs}
            trials.append(arm.columns | {"trial": name, "state": "finished"} | chosen)
        if arm.matched:
            backbone = get_backbone(arm.extractor.backbone)
            channels = ("red", "green", "blue")[:: -1 if backbone.bgr else 1]
            start = {"a_start": backbone.scale, "b_start": backbone.offset}
            columns = {"fold": arm.columns["fold"], "channel": channels}
            layers.append(pd.DataFrame(columns | start | result["layer"]))
    study.run.write_table("trials", pd.DataFrame(trials))
    study.run.write_table("history", pd.DataFrame(history, columns=HISTORY))
    study.run.write_table("matching_layer", pd.concat(layers))
