"""What the workers run: learning a matching layer, a round of one rate, and a model's last fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low
from typing import TYPE_CHECKING, Any

import numpy as np

from sonomatch.cluster.trial import TrialContext
from sonomatch.experiments.finetune.arm import POOLING, FinetuneArm
from sonomatch.models.features.feature_extractor import FeatureExtractor
from sonomatch.models.fitting.heads import DenseHead, Head
from sonomatch.models.saved.calibrated_classifier import CalibratedClassifier
from sonomatch.models.saved.folder import save_model
from sonomatch.models.saved.model import Model
from sonomatch.runs.arrays import load_tree, save_tree
from sonomatch.stats.roc import auc

if TYPE_CHECKING:
    from sonomatch.models.training.fine_tuner import FineTuner, Part

Epoch = dict[str, Any]  # A row of history.csv. Its loss is NaN if training diverged in it.

MATCHING_AUGMENTATIONS = 2  # Validating a layer takes a pass through the whole network for each.
UNTUNED_FOLDS, TUNED_FOLDS = 10, 4  # For calibration. Each tuned fold trains the network again.


def merit(epoch: Epoch) -> tuple[float, float]:
    """Epochs and rates are ranked by validation AUC. It often ties, and then the loss decides."""
    return epoch["validation_auc"], -epoch["validation_loss"]


@dataclass(frozen=True)
class RateTrial:
    """One rate in one arm and fold, and the epochs that it has been through."""

    arm: FinetuneArm
    rate: float
    history: tuple[Epoch, ...] = ()

    @property
    def name(self) -> str:
        return f"rate-{self.rate!r}"

    @property
    def diverged(self) -> bool:
        return any(math.isnan(epoch["loss"]) for epoch in self.history)

    @property
    def best(self) -> Epoch | None:
        finite = [epoch for epoch in self.history if not math.isnan(epoch["loss"])]
        return max(finite, key=merit, default=None)

    @property
    def stalled(self) -> bool:
        best = self.best
        return best is not None and len(self.history) - best["epoch"] >= self.arm.settings.patience

    def after(self, *epochs: Epoch) -> RateTrial:
        return replace(self, history=(*self.history, *epochs))

    def folder(self, work: Path) -> Path:
        return work / "tuning" / self.arm.name / self.name


@dataclass(frozen=True)
class Round:
    """Carries `trial` on to the epoch `end`."""

    trial: RateTrial
    end: int

    @property
    def params(self) -> dict[str, Any]:
        return self.trial.arm.params | {"learning_rate": self.trial.rate, "epochs": self.end}


@dataclass(frozen=True)
class Fit:
    """A model to make and save at `path`: from a `checkpoint` if there is one, else anew."""

    arm: FinetuneArm
    rate: float
    epochs: int
    path: Path
    checkpoint: Path | None = None

    @property
    def params(self) -> dict[str, Any]:
        return self.arm.params | {"learning_rate": self.rate, "epochs": self.epochs}


def learn_matching(arm: FinetuneArm, context: TrialContext) -> dict[str, Any]:
    """Train the layer with the tail and the head, until validation stops improving.

    Returns the history, and the layer of the best epoch: None if the first one diverged.
    """
    settings, rows = arm.settings, arm.fold.train
    trial, layer = RateTrial(arm, median_low(settings.learning_rates)), None
    tuner, epochs = _start(arm, rows, context, joint=True), range(1, settings.matching_epochs + 1)
    for epoch in _train(tuner, arm, rows, trial.rate, epochs, context, "matching"):
        trial = trial.after(_validated(tuner, arm, epoch, MATCHING_AUGMENTATIONS))
        if trial.best is epoch:
            layer = tuner.matching.export().model_dump()
        if trial.diverged or trial.stalled:
            break
    return {"history": list(trial.history), "layer": layer}


def run_round(config: Round, context: TrialContext) -> list[Epoch]:
    """Returns the new epochs."""
    trial, end = config.trial, config.end
    arm, done, folder = trial.arm, len(trial.history), trial.folder(context.work)
    tuner = _start(arm, arm.fold.train, context)
    if done:
        tuner.restore(load_tree(folder / f"epoch-{done}"))
    for epoch in _train(tuner, arm, arm.fold.train, trial.rate, range(done + 1, end + 1), context):
        trial = trial.after(_validated(tuner, arm, epoch))
        if arm.settings.paper and trial.best is epoch:
            save_tree(folder / "best", tuner.state(optimiser=False))
        if trial.diverged or trial.stalled:
            break
    else:
        if end < arm.settings.epochs:
            save_tree(folder / f"epoch-{end}", tuner.state(optimiser=True))
    return list(trial.history[done:])


def fit_model(fit: Fit, context: TrialContext) -> dict[str, Any] | None:
    """Calibrate and save the model, and return its test answers; or None if it diverged.

    Calibration and threshold come from scores of masses that were held out: from this very model
    with the paper's method, and otherwise from cross-validating this very fit.
    """
    arm, fold, settings = fit.arm, fit.arm.fold, fit.arm.settings
    rows, extractor, history = arm.development, arm.extractor, list[Epoch]()
    if not fit.epochs:
        pooled = arm.pooled()
        validation = arm.cross_validate(
            lambda train, held_out: arm.linear_start(train)(pooled[held_out]), UNTUNED_FOLDS
        )
        head = arm.linear_start(rows)
        test = head(pooled[fold.test])
    else:
        if fit.checkpoint:
            rows, tuner = fold.validation, _start(arm, fold.train, context)
            tuner.restore(load_tree(fit.checkpoint))
            validation = _scores(tuner, arm, rows)
        else:
            silent = replace(context, on_report=None)
            validation = arm.cross_validate(
                lambda train, held_out: _scores(_refit(fit, train, silent)[0], arm, held_out),
                TUNED_FOLDS,
            )
            tuner, history = _refit(fit, rows, context)
        test = _scores(tuner, arm, fold.test)
        if not np.isfinite([*validation, *test, *(epoch["loss"] for epoch in history)]).all():
            return None
        extractor, head = _tuned_extractor(tuner, arm, context.work / "tails"), tuner.head.export()

    pooling = "flat" if settings.paper else POOLING
    extractor = extractor.model_copy(update={"poolings": (pooling,)})
    heads: dict[str, Head] = {f"{extractor.backbone}.{pooling}": head}
    classifier = CalibratedClassifier.calibrated(
        heads,
        validation,
        arm.labels[rows],
        target_sensitivity=settings.target_sensitivity,
        groups=arm.groups[rows],
    )
    model = Model(
        name=arm.model, extractors=(extractor,), classifiers=(classifier,), cropped=settings.cropped
    )
    save_model(model, fit.path, share_weights=True)
    context.report(validation_auc=auc(arm.labels[rows], validation))
    return {
        "history": history,
        "layer": extractor.layer.model_dump(),
        "probabilities": classifier.probability(test),
        "threshold": classifier.threshold,
    }


def _refit(fit: Fit, rows: np.ndarray, context: TrialContext) -> tuple[FineTuner, list[Epoch]]:
    tuner, epochs = _start(fit.arm, rows, context), range(1, fit.epochs + 1)
    history = list(_train(tuner, fit.arm, rows, fit.rate, epochs, context, "refit"))
    if not math.isnan(history[-1]["loss"]):
        tuner.head.load(_on_start_scale(tuner, fit.arm, rows))
    return tuner, history


def _start(
    arm: FinetuneArm, rows: np.ndarray, context: TrialContext, *, joint: bool = False
) -> FineTuner:
    """The network at step 0, for training on `rows`; if `joint`, with its matching layer."""
    from sonomatch.models.training.fine_tuner import open_fine_tuner

    paper, extractor = arm.settings.paper, arm.extractor
    parts: tuple[Part, ...] = ("tail", "head")
    side = None
    if joint or (paper and arm.matched):
        parts, side = ("matching", *parts), arm.features.block("grey").shape[-1]
    tuner = open_fine_tuner(
        extractor.backbone,
        extractor.weights,
        parts,
        paper=paper,
        input_px=side,
        threads=context.threads,
    )
    tuner.start(None if paper else arm.linear_start(rows), int(arm.random(0).integers(2**30)))
    return tuner


def _train(
    tuner: FineTuner,
    arm: FinetuneArm,
    rows: np.ndarray,
    rate: float,
    epochs: range,
    context: TrialContext,
    phase: str = "tuning",
) -> Iterator[Epoch]:
    for epoch in epochs:
        now = arm.settings.rate_at(rate, epoch)
        loss = tuner.train(arm.training_batches(tuner.inputs, rows, epoch), now, arm.random(epoch))
        row = {"phase": phase, "learning_rate": now, "epoch": epoch, "loss": loss}
        yield row
        # By now the caller may have added validation scores.
        context.report(
            **{name: row[name] for name in row if name not in ("phase", "learning_rate")}
        )
        if math.isnan(loss):
            return


def _validated(
    tuner: FineTuner, arm: FinetuneArm, epoch: Epoch, augmentations: int | None = None
) -> Epoch:
    """Adds the validation scores to `epoch`, or marks it as diverged."""
    scores = _scores(tuner, arm, arm.fold.validation, augmentations)
    finite = np.isfinite([epoch["loss"], *scores]).all()
    epoch |= arm.validate(scores) if finite else {"loss": math.nan}
    return epoch


def _scores(
    tuner: FineTuner, arm: FinetuneArm, rows: np.ndarray, augmentations: int | None = None
) -> np.ndarray:
    if not len(rows):
        return np.empty(0)
    return arm.by_mass(rows, tuner.scores(arm.scoring_batches(tuner.inputs, rows, augmentations)))


def _on_start_scale(tuner: FineTuner, arm: FinetuneArm, rows: np.ndarray) -> DenseHead:
    """The tuned linear head, giving the training scans the linear start's mean and spread.

    Tuning makes scores drift and swell by an amount that differs from fit to fit. Undoing that
    changes no ranking, and puts the fits that calibrate a model on that model's own scale.
    """
    head = tuner.head.export()
    before = arm.linear_start(rows)(arm.features.block("pooled")[arm.features.scans_of(rows), 0])
    after = tuner.scores(arm.scoring_batches(tuner.inputs, rows, augmentations=1))
    ((kernel, bias),) = head.layers
    stretch = before.std() / after.std() if after.std() else 1.0
    shift = before.mean() - stretch * after.mean()
    return DenseHead.linear(head.scaler, stretch * kernel, stretch * bias[0] + shift)


def _tuned_extractor(tuner: FineTuner, arm: FinetuneArm, folder: Path) -> FeatureExtractor:
    changes: dict[str, Any] = {"weights": tuner.save_weights(folder)}
    if arm.settings.paper and arm.matched:
        changes["matching"] = tuner.matching.export()
    return arm.extractor.model_copy(update=changes)
