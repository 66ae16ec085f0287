"""The Keras layers that backbones are made of. Each takes its shapes from its stored tensors."""

from collections import defaultdict
from typing import Any

import numpy as np

from sonomatch.models.backbones.backbone import Tensor
from sonomatch.models.backbones.checkpoint import Tensors
from sonomatch.models.backbones.framework import keras, ops

TRAINABLE = ("kernel", "bias", "gamma", "beta")
Shape = tuple[Any, ...]


class Stored(keras.layers.Layer):
    """A layer whose variables start as the given tensors, with no random initialisation."""

    def __init__(self, name: str, tensors: Tensors) -> None:
        super().__init__(name=name)
        self.held = {
            role: self.add_weight(
                name=role,
                shape=tensor.shape,
                initializer=lambda shape, dtype, tensor=tensor: tensor,
                trainable=role in TRAINABLE,
            )
            for role, tensor in sorted(tensors.items())
        }
        self.built = True

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


class Linear(Stored):
    """`(x @ kernel + bias) * scale + shift`, the scale applied to the weights so that it folds."""

    def scaled(self, role: str) -> Tensor:
        variable = ops.convert_to_tensor(self.held[role])
        return variable * self.held["scale"] if "scale" in self.held else variable

    def product(self, x: Tensor, kernel: Tensor) -> Tensor:
        return ops.matmul(x, kernel)

    def call(self, x: Tensor) -> Tensor:
        offset = self.held["shift"] if "shift" in self.held else self.scaled("bias")
        return self.product(x, self.scaled("kernel")) + offset

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.held["kernel"].shape[-1])


class Convolution(Linear):
    """A convolution with its batch normalisation, which is frozen in inference mode."""

    def __init__(self, name: str, tensors: Tensors, *, stride: int, padded: bool) -> None:
        super().__init__(name, tensors)
        self.stride = stride
        self.window = tuple(self.held["kernel"].shape[:2])
        self.margins = tuple(size // 2 if padded else 0 for size in self.window)

    def product(self, x: Tensor, kernel: Tensor) -> Tensor:
        if self.stride == 1 and any(self.margins):
            return ops.conv(x, kernel, padding="same")
        # With a stride, "same" pads one side only, where these weights were trained with both.
        return ops.conv(pad(x, *self.margins), kernel, strides=self.stride)

    def compute_output_shape(self, shape: Shape) -> Shape:
        sides = zip(shape[1:3], self.window, self.margins, strict=True)
        sizes = [(size + 2 * margin - window) // self.stride + 1 for size, window, margin in sides]
        return (shape[0], *sizes, self.held["kernel"].shape[-1])


class LayerNormalisation(Stored):
    EPSILON = 1e-6

    def call(self, x: Tensor) -> Tensor:
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        deviation = ops.sqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + self.EPSILON)
        return centred / deviation * self.held["gamma"] + self.held["beta"]


class Embedding(Stored):
    """Puts the class token before the patch tokens [n, t, c], and adds their positions."""

    def __init__(self, name: str, tensors: Tensors, interpolation: np.ndarray | None) -> None:
        super().__init__(name, tensors)
        self.interpolation = interpolation

    def call(self, x: Tensor) -> Tensor:
        table = self.held["table"]
        if self.interpolation is not None:
            table = ops.matmul(self.interpolation, table)
        return ops.pad(x, ((0, 0), (1, 0), (0, 0))) + table

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[1] + 1, shape[2])


def pad(x: Tensor, rows: int, columns: int) -> Tensor:
    """Zeros on all sides of maps [n, h, w, c]."""
    if not rows and not columns:
        return x
    return ops.pad(x, ((0, 0), (rows, rows), (columns, columns), (0, 0)))


class Builder:
    """Makes and calls layers by name, so that an architecture's file need not import Keras."""

    ops = ops
    pad = staticmethod(pad)
    normalisation = LayerNormalisation
    projection = Linear

    def __init__(self, tensors: Tensors) -> None:
        self.layers: dict[str, Tensors] = defaultdict(dict)
        for key, tensor in tensors.items():
            layer, _, role = key.rpartition(".")
            self.layers[layer][role] = tensor
        self.layers = dict(self.layers)

    def conv(
        self, x: Tensor, name: str, *, stride: int = 1, padded: bool = True, relu: bool = True
    ) -> Tensor:
        x = Convolution(name, self._fitting(name, x), stride=stride, padded=padded)(x)
        return ops.relu(x) if relu else x

    def linear(self, x: Tensor, name: str) -> Tensor:
        return self.projection(name, self._fitting(name, x))(x)

    def normalise(self, x: Tensor, name: str) -> Tensor:
        return self.normalisation(name, self.layers[name])(x)

    def gelu(self, x: Tensor) -> Tensor:
        return ops.gelu(x, approximate=False)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        """Multi-head scaled dot-product attention (Vaswani et al., 2017) on tokens [n, t, c]."""
        _, tokens, width = query.shape

        def split(x: Tensor, order: tuple[int, ...]) -> Tensor:
            return ops.transpose(ops.reshape(x, (-1, tokens, heads, width // heads)), order)

        query = split(query, (0, 2, 1, 3)) * (width // heads) ** -0.5
        scores = ops.matmul(query, split(key, (0, 2, 3, 1)))
        x = ops.matmul(ops.softmax(scores), split(value, (0, 2, 1, 3)))
        return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (-1, tokens, width))

    def embed(self, x: Tensor, name: str, interpolation: np.ndarray | None) -> Tensor:
        return Embedding(name, self.layers[name], interpolation)(x)

    def _fitting(self, name: str, x: Tensor) -> Tensors:
        """A layer's tensors, which in a user's file may be another network's."""
        if (inputs := self.layers[name]["kernel"].shape[-2]) != x.shape[-1]:
            raise ValueError(f"layer {name} takes {inputs} channels, not {x.shape[-1]}")
        return self.layers[name]
