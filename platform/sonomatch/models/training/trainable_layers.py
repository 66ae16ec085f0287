"""Trainable Keras twins of the saved model's matching layer, pooling and head."""

from itertools import pairwise

import numpy as np

from sonomatch.models.backbones.backbone import Backbone, Tensor
from sonomatch.models.backbones.framework import keras, ops
from sonomatch.models.features.matching import MatchingLayer
from sonomatch.models.features.pooling import EPSILON
from sonomatch.models.fitting.heads import DEVIATION_FLOOR, DenseHead, Scaler

DROPOUT = 0.8
MOMENTUM = 0.8  # Of the running moments. An epoch may have as few as ten batches.
TINY_VARIANCE = 1e-16


class Matching(keras.layers.Layer):
    """Grey [n, px, px] -> `a * grey + b` [n, px, px, 3], at first the usual preprocessing.

    `gain` multiplies the usual slope. With `plain`, `shift` counts in the network's input units, so
    that SGD moves both as it would a 1×1 convolution. Otherwise it counts in grey ranges, so that
    one rate of Adam suits a backbone that takes 0..255 and one that takes standard deviations.
    """

    def __init__(self, backbone: Backbone, *, plain: bool = False) -> None:
        super().__init__(name="matching")
        self.scale, self.offset = np.array(backbone.scale), np.array(backbone.offset)
        self.unit = np.ones(3) if plain else self.scale
        self.gain = self.add_weight(name="gain", shape=(3,), initializer="ones")
        self.shift = self.add_weight(name="shift", shape=(3,), initializer="zeros")
        self.built = True

    def call(self, grey: Tensor) -> Tensor:
        scale, unit, offset = map(np.float32, (self.scale, self.unit, self.offset))
        return ops.expand_dims(grey, -1) * (self.gain * scale) + (self.shift * unit + offset)

    def export(self) -> MatchingLayer:
        a, b = self.gain.numpy() * self.scale, self.shift.numpy() * self.unit + self.offset
        return MatchingLayer(a=a.tolist(), b=b.tolist())


class Dense(keras.layers.Layer):
    """Features [n, d] -> scores [n], as a `DenseHead` of these `widths`, from d down to 1.

    A linear head is trained with batch normalisation (Ioffe and Szegedy, 2015), and its scaler
    follows the batches. Under a fixed scaler, any change to the layer or the network would shift
    all scores at once, and undoing that would keep both where they began.
    """

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__(name="head")
        self.centre = self.add_weight(widths[:1], "zeros", trainable=False)
        self.gain = self.add_weight(widths[:1], "ones", trainable=False)
        self.kernels = [self.add_weight(shape, "zeros") for shape in pairwise(widths)]
        self.biases = [self.add_weight((width,), "zeros") for width in widths[1:]]
        self.seeds = keras.random.SeedGenerator(0)
        self.built = True

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        """In training, the first hidden layer is dropped out."""
        if training and len(self.kernels) == 1:
            values = self._normalise(features)
        else:
            values = (features - self.centre) * self.gain
        for depth, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            if depth:
                values = ops.relu(values)
            if depth == 1 and training:
                values = keras.random.dropout(values, DROPOUT, seed=self.seeds)
            values = ops.matmul(values, kernel) + bias
        return values[:, 0]

    def _normalise(self, features: Tensor) -> Tensor:
        centre = ops.mean(features, axis=0)
        deviation = ops.sqrt(ops.mean(ops.square(features - centre), axis=0) + TINY_VARIANCE)
        deviation = ops.maximum(deviation, DEVIATION_FLOOR * ops.mean(deviation))
        self.centre.assign(MOMENTUM * self.centre + (1 - MOMENTUM) * centre)
        # The mean of deviations, for a gain that may be zero.
        self.gain.assign(self.gain / (MOMENTUM + (1 - MOMENTUM) * deviation * self.gain))
        return (features - centre) / deviation

    def load(self, head: DenseHead) -> None:
        self.centre.assign(head.scaler.centre)
        self.gain.assign(head.scaler.gain)
        for kernel, bias, values in zip(self.kernels, self.biases, head.layers, strict=True):
            kernel.assign(values[0])
            bias.assign(values[1])

    def export(self) -> DenseHead:
        layers = zip(self.kernels, self.biases, strict=True)
        return DenseHead(
            scaler=Scaler(centre=self.centre.numpy(), gain=self.gain.numpy()),
            layers=tuple((kernel.numpy(), bias.numpy()) for kernel, bias in layers),
        )


def region_pool(stage: Tensor, weights: Tensor) -> Tensor:
    """One stage [n, h, w, c]'s share of the region pooling, from its weights [n, parts, h, w]."""
    means = ops.einsum("nphw,nhwc->npc", weights, stage)
    squares = ops.sum(ops.square(means), axis=-1, keepdims=True)
    units = means * ops.rsqrt(ops.maximum(squares, EPSILON**2))
    return ops.reshape(units, (-1, weights.shape[1] * stage.shape[-1]))


def xavier_head(widths: tuple[int, ...], seed: int) -> DenseHead:
    """An untrained head on unscaled features."""
    layers = tuple(
        (
            ops.convert_to_numpy(keras.initializers.GlorotUniform(seed + depth)(shape)),
            np.zeros(shape[1], np.float32),
        )
        for depth, shape in enumerate(pairwise(widths))
    )
    unscaled = Scaler(centre=np.zeros(widths[0], np.float32), gain=np.ones(widths[0], np.float32))
    return DenseHead(scaler=unscaled, layers=layers)
