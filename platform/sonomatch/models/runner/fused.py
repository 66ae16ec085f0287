"""A transformer's layers as ONNX Runtime's fused operators, which pass over memory only once.

TensorFlow has no such operators, and the runtime does not recognise them in tf2onnx's output. So
each is traced as a placeholder that carries its description, and is replaced after the conversion.
"""

import json
from typing import Any

from onnx import GraphProto, helper

from sonomatch.models.backbones.backbone import Tensor
from sonomatch.models.backbones.builder import Builder, LayerNormalisation, Linear
from sonomatch.models.backbones.framework import keras, tf

PLACEHOLDER, DOMAIN = "PyFuncStateless", "com.microsoft"


def placeholder(inputs: list[Tensor], **node: Any) -> Tensor:
    """The place of an ONNX node whose output is shaped as its first input. It cannot be run."""
    (output,) = tf.raw_ops.PyFuncStateless(input=inputs, token=json.dumps(node), Tout=[tf.float32])
    output.set_shape(inputs[0].shape)
    return output


def replace_placeholders(graph: GraphProto) -> None:
    for node in graph.node:
        if node.op_type == PLACEHOLDER:
            described = json.loads(helper.get_node_attr_value(node, "token"))
            node.CopyFrom(helper.make_node(inputs=node.input, outputs=node.output, **described))


class FusedNormalisation(LayerNormalisation):
    def call(self, x: Tensor) -> Tensor:
        held = [keras.ops.convert_to_tensor(self.held[role]) for role in ("gamma", "beta")]
        return placeholder([x, *held], op_type="LayerNormalization", epsilon=self.EPSILON)


class FusedLinear(Linear):
    def product(self, x: Tensor, kernel: Tensor) -> Tensor:
        """Keras would flatten the tokens first, which keeps the bias from being fused."""
        return tf.matmul(x, kernel)


class FusedBuilder(Builder):
    """For export only."""

    normalisation = FusedNormalisation
    projection = FusedLinear

    def gelu(self, x: Tensor) -> Tensor:
        return self._fused([x], op_type="Gelu")

    def attend(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        return self._fused([query, key, value], op_type="MultiHeadAttention", num_heads=heads)

    def _fused(self, inputs: list[Tensor], **node: Any) -> Tensor:
        shape = inputs[0].shape[1:]
        return keras.layers.Lambda(lambda x: placeholder(x, domain=DOMAIN, **node), shape)(inputs)
