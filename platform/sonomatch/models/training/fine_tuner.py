"""A backbone between a matching layer and a head, with the optimiser that trains them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from sonomatch.models.backbones import get_backbone
from sonomatch.models.backbones.backbone import Tensor
from sonomatch.models.features.pooling import REGION_STAGES, REGIONS
from sonomatch.models.fitting.heads import DenseHead
from sonomatch.models.runner.network import (
    build_network,
    configure,
    keras,
    save_overlay,
    split_network,
    tf,
)
from sonomatch.models.training.gradients import value_and_gradients
from sonomatch.models.training.trainable_layers import (
    Dense,
    Matching,
    ops,
    region_pool,
    xavier_head,
)
from sonomatch.models.weights import Weights

Part = Literal["matching", "tail", "head"]
Inputs = Mapping[str, np.ndarray]
Batch = tuple[Inputs, np.ndarray, np.ndarray]  # With each crop's label and weight.

PAPER_WIDTHS = (4096, 256, 1)
MOMENTUM = 0.9
MATCHING_RATE = 0.01  # For Adam. The paper's SGD has one rate for everything.


class FineTuner:
    """Trains only the given `parts`; the trunk is never among them.

    If the matching layer is trained, the input is "grey" [n, px, px]. Otherwise the trunk's work
    is given: "cut" [n, h, w, c], its last map, and "pooled" [n, d], the untuned features.

    With `paper`, dense layers read the flattened last map and SGD trains them. Otherwise the head
    is linear on the box_regions pooling, whose weights [n, 4, h, w] are given under each stage's
    name, and Adam, whose rates carry over between backbones, trains it.

    Args:
        backbone: a built-in backbone's name.
        weights: from `fetch_weights`.
        parts: any of "matching", "tail" and "head".
        paper: follow Byra et al., Medical Physics 46 (2019).
        input_px: the crops' side, if it is not the backbone's own.

    Example:
        >>> weights = fetch_weights("tiny", Path("weights"))
        >>> FineTuner("tiny", weights, ("tail", "head"), paper=False).inputs
        ('cut', 'pooled', 'stage3')
    """

    def __init__(
        self,
        backbone: str,
        weights: Weights,
        parts: tuple[Part, ...],
        *,
        paper: bool,
        input_px: int | None = None,
    ) -> None:
        usual = get_backbone(backbone)
        self.backbone, self.weights, self.paper = (
            usual.at(input_px or usual.input_px),
            weights,
            paper,
        )
        network = build_network(self.backbone, weights)
        self.trunk, self.tail = split_network(self.backbone, network)
        pooled = self.backbone.stages[-REGION_STAGES:]
        shapes = {stage: tuple(network.output[stage].shape[1:]) for stage in pooled}
        width = REGIONS * sum(shape[-1] for shape in shapes.values())
        self.widths = (math.prod(shapes[pooled[-1]]), *PAPER_WIDTHS) if paper else (width, 1)
        self.matching, self.head = Matching(self.backbone, plain=paper), Dense(self.widths)

        layers = {"matching": self.matching, "tail": self.tail, "head": self.head}
        self.trained = [variable for part in parts for variable in layers[part].trainable_variables]
        self.optimisers = {part: _optimiser(paper) for part in parts}
        self._own = {part: layers[part].trainable_variables for part in parts}
        for part, optimiser in self.optimisers.items():
            optimiser.build(self._own[part])
        self._changed = [*self.trained, self.head.centre, self.head.gain]
        self._moments = [x for each in self.optimisers.values() for x in each.variables]
        untuned = (*self.matching.variables, *self.tail.trainable_variables)
        self._untuned = [(variable, variable.numpy()) for variable in untuned]

        if "matching" in parts:
            crops = {"grey": network.input.shape[:3]}
        else:
            crops, pooled = {"cut": self.tail.input.shape, "pooled": (None, width)}, pooled[-1:]
        if not paper:
            crops |= {stage: (None, REGIONS, *shapes[stage][:2]) for stage in pooled}
        self.inputs = tuple(crops)
        signature = {name: tf.TensorSpec(shape) for name, shape in crops.items()}
        per_crop = tf.TensorSpec([None])
        self._score = tf.function(lambda inputs: self.forward(inputs), [signature], autograph=False)
        self._step = tf.function(self._learn, [signature, per_crop, per_crop], autograph=False)

    def start(self, head: DenseHead | None, seed: int) -> None:
        """Forget all training. Without a `head`, it starts at random."""
        for variable, value in self._untuned:
            variable.assign(value)
        for variable in self._moments:
            variable.assign(ops.zeros(variable.shape, variable.dtype))
        self.head.load(head or xavier_head(self.widths, seed))

    def forward(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        """Scores [n]."""
        if "grey" in inputs:
            maps = self.trunk(self.matching(inputs["grey"]))
            maps |= self.tail(maps[self.backbone.cut])
        else:
            maps = self.tail(inputs["cut"])
        if self.paper:
            flat = ops.reshape(maps[self.backbone.stages[-1]], (-1, self.widths[0]))
            return self.head(flat, training=training)
        stages = [stage for stage in self.backbone.stages if stage in inputs]
        pooled = ops.concatenate([region_pool(maps[stage], inputs[stage]) for stage in stages], 1)
        if "pooled" in inputs:
            pooled = ops.concatenate([inputs["pooled"][:, : -pooled.shape[1]], pooled], axis=1)
        return self.head(pooled, training=training)

    def train(self, batches: Iterable[Batch], rate: float, random: np.random.Generator) -> float:
        """One step a batch. Returns the mean weighted loss, or NaN if training diverged."""
        for part, optimiser in self.optimisers.items():
            optimiser.learning_rate = (
                MATCHING_RATE if part == "matching" and not self.paper else rate
            )
        self.head.seeds.state.assign([random.integers(2**31), 0])
        total, count = 0.0, 0
        for inputs, labels, weights in batches:
            loss = self._step(inputs, labels.astype(np.float32), weights.astype(np.float32))
            total, count = total + float(loss) * len(labels), count + len(labels)
            if not math.isfinite(total):
                return math.nan
        # A ReLU can hide a NaN from the loss, and no loss has seen the last step.
        finite = all(np.isfinite(variable.numpy()).all() for variable in self.trained)
        return total / count if finite else math.nan

    def scores(self, batches: Iterable[Inputs]) -> np.ndarray:
        return np.concatenate([self._score(inputs).numpy() for inputs in batches], dtype=float)

    def state(self, *, optimiser: bool) -> list[np.ndarray]:
        """All that training has changed; with the `optimiser`, enough to carry on exactly."""
        variables = [*self._changed, *(self._moments if optimiser else ())]
        return [np.asarray(variable.numpy()) for variable in variables]

    def restore(self, state: Sequence[np.ndarray]) -> None:
        for variable, value in zip([*self._changed, *self._moments], state, strict=False):
            variable.assign(value)

    def save_weights(self, folder: Path) -> Weights:
        """The backbone's weights with the tail as it now is."""
        return save_overlay(self.tail, self.weights, folder)

    def _learn(self, inputs: Mapping[str, Tensor], labels: Tensor, weights: Tensor) -> Tensor:
        def mean_loss() -> Tensor:
            scores = self.forward(inputs, training=True)
            return ops.mean(weights * ops.binary_crossentropy(labels, scores, from_logits=True))

        loss, gradients = value_and_gradients(mean_loss, [each.value for each in self.trained])
        remaining = iter(gradients)
        for part, optimiser in self.optimisers.items():
            optimiser.apply([next(remaining) for _ in self._own[part]], self._own[part])
        return loss


def _optimiser(paper: bool) -> keras.Optimizer:
    if paper:
        return keras.optimizers.SGD(momentum=MOMENTUM, nesterov=True)
    return keras.optimizers.Adam()


@lru_cache(maxsize=1)
def open_fine_tuner(
    backbone: str,
    weights: Weights,
    parts: tuple[Part, ...],
    *,
    paper: bool,
    input_px: int | None,
    threads: int,
) -> FineTuner:
    """Building and tracing take seconds, so a worker keeps it for its next trial."""
    configure(threads)
    return FineTuner(backbone, weights, parts, paper=paper, input_px=input_px)
