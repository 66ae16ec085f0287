"""One arm of the comparison in one fold: its data, as trials see them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.data.cohorts.folds import Fold, inner_folds
from sonomatch.experiments.features import Features
from sonomatch.experiments.finetune.settings import FinetuneSettings
from sonomatch.imaging.crop import Crop
from sonomatch.models.backbones import Backbone, get_backbone
from sonomatch.models.features.feature_extractor import Blocks, FeatureExtractor, Runtime
from sonomatch.models.features.pooling import Pooling, outputs_for, pool, pooling_weights
from sonomatch.models.fitting.heads import DenseHead
from sonomatch.models.fitting.logistic import class_weights, fit_linear_head
from sonomatch.stats.roc import auc

START_C = 5.0  # The linear start's inverse penalty, times the number of features.
SCORING_BATCH = 24
POOLING: Pooling = (
    "box_regions"  # It needs no more than a box, and so no outline can give a label away.
)


class Activations(FeatureExtractor, frozen=True):
    """An extractor whose features are what tuning starts from, so that they are cached as such.

    Its blocks, with a row for each augmentation, are "cut" [n, h, w, c], "pooled" [n, d], and each
    pooled stage's weights [n, 4, h, w] under the stage's name. Until it has a matching layer it
    also gives the crops to learn one from, "grey" [n, px, px]. With `halved`, the crops have half
    the network's usual side.
    """

    halved: bool = False

    @property
    def network(self) -> Backbone:
        backbone = super().network
        return backbone.at(backbone.input_px // 2) if self.halved else backbone

    def identity(self, device: str = "cpu") -> list[Any]:
        return [
            *super().identity(device),
            "activations",
            POOLING,
            self.matching is None,
            *["halved"] * self.halved,
        ]

    def _pool(self, crops: list[Crop], runtime: Runtime) -> Blocks:
        backbone = get_backbone(self.backbone)
        passes = self._run(crops, runtime, also=outputs_for(POOLING, backbone))
        rows = []
        for outputs, crop in zip(passes, crops, strict=True):
            given = POOLING, backbone, outputs, crop.outline
            row = {"cut": outputs[backbone.cut], "pooled": pool(*given), **pooling_weights(*given)}
            rows.append(row if self.matching else row | {"grey": crop.pixels})
        return {name: np.array([row[name] for row in rows], np.float32) for name in rows[0]}


@dataclass(frozen=True)
class FinetuneArm:
    """Rows are positions in the cohort's masses, ascending.

    Attributes:
        matched: whether this arm learns a matching layer.
        extractor: the untuned network, with that layer once it has been learned.
        features: the extractor's `Activations`.
        labels: int [masses]; -1 for test masses, so that nothing here can learn from them.
        groups: int [masses].
    """

    settings: FinetuneSettings
    fold: Fold
    matched: bool
    extractor: FeatureExtractor
    features: Features
    labels: np.ndarray
    groups: np.ndarray

    @property
    def model(self) -> str:
        return f"{self.settings.backbone}-finetune{'-ml' if self.matched else ''}"

    @property
    def final(self) -> bool:
        """Whether this is the model to keep, which no mass is held out from."""
        return not len(self.fold.test)

    @property
    def columns(self) -> dict[str, Any]:
        """What names this arm in the run's tables."""
        return {"model": self.model, "fold": "final" if self.final else self.fold.index}

    @property
    def params(self) -> dict[str, Any]:
        return self.columns | {"batch_size": self.settings.batch_size}

    @property
    def name(self) -> str:
        return "{model}-{fold}".format(**self.columns)

    @property
    def development(self) -> np.ndarray:
        return np.union1d(self.fold.train, self.fold.validation)

    def random(self, epoch: int) -> np.random.Generator:
        """The same for both arms and all rates, so that they differ by nothing else."""
        return np.random.default_rng([self.settings.seed, self.fold.index, epoch])

    def training_batches(
        self, names: Sequence[str], rows: np.ndarray, epoch: int
    ) -> Iterator[tuple[Blocks, np.ndarray, np.ndarray]]:
        """Shuffled (blocks, labels, weights). A scan's augmentations come in turn."""
        scans, augmentations = (
            self.features.scans_of(rows),
            self.extractor.preprocessing.augmentations,
        )
        shown = min(self.settings.views_per_epoch, augmentations)
        turns = self.random(0).permuted(np.tile(np.arange(augmentations), (len(scans), 1)), axis=1)
        chosen = turns[:, np.arange((epoch - 1) * shown, epoch * shown) % augmentations].ravel()

        # The classes weigh the same, and so do a class's masses, however many scans each has.
        place = np.searchsorted(rows, self.features.masses[scans])
        weights = (class_weights(self.labels[rows]) / np.bincount(place))[place]
        labels, weights = self.labels[rows][place], weights / weights.mean()

        blocks = {name: self.features.block(name) for name in names}
        order = self.random(epoch).permutation(len(chosen))
        # Batches of like size: a last batch of one crop would take a full step on its own.
        for batch in np.array_split(order, -(-len(order) // self.settings.batch_size)):
            index = batch // shown
            inputs = {name: block[scans[index], chosen[batch]] for name, block in blocks.items()}
            yield inputs, labels[index], weights[index]

    def scoring_batches(
        self, names: Sequence[str], rows: np.ndarray, augmentations: int | None = None
    ) -> Iterator[Blocks]:
        """These masses' scans in order, each in its first `augmentations` (by default all)."""
        most = self.extractor.preprocessing.augmentations
        augmentations = min(augmentations or most, most)
        scans = self.features.scans_of(rows)
        blocks = {name: self.features.block(name) for name in names}
        for start in range(0, len(scans) * augmentations, SCORING_BATCH):
            index = np.arange(start, min(start + SCORING_BATCH, len(scans) * augmentations))
            yield {
                name: block[scans[index // augmentations], index % augmentations]
                for name, block in blocks.items()
            }

    def by_mass(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Each mass's mean score, from scores in the order of `scoring_batches`."""
        place = np.searchsorted(rows, self.features.masses[self.features.scans_of(rows)])
        return np.bincount(place, scores.reshape(len(place), -1).mean(axis=1)) / np.bincount(place)

    def validate(self, scores: np.ndarray) -> dict[str, float]:
        """Columns of history.csv, from the validation masses' scores."""
        labels = self.labels[self.fold.validation]
        losses = class_weights(labels) * (np.logaddexp(0, scores) - labels * scores)
        return {"validation_loss": float(losses.mean()), "validation_auc": auc(labels, scores)}

    def pooled(self) -> np.ndarray:
        """Each mass's untuned features [masses, d], the mean over all its crops."""
        return self.features.by_mass(self.features.block("pooled").mean(axis=1))

    def linear_start(self, rows: np.ndarray) -> DenseHead:
        features = self.pooled()[rows]
        return fit_linear_head(features, self.labels[rows], START_C / features.shape[1])

    def cross_validate(
        self, score: Callable[[np.ndarray, np.ndarray], np.ndarray], folds: int
    ) -> np.ndarray:
        """Each development mass's `score(training rows, held-out rows)`, by a fit without it."""
        masses = pd.DataFrame({"group": self.groups, "label": self.labels})
        rows, scores = self.development, np.full(len(masses), np.nan)
        for train, held_out in inner_folds(masses, rows, folds, self.settings.seed):
            scores[held_out] = score(train, held_out)
        return scores[rows]
