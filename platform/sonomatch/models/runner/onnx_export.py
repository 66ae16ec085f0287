"""The Keras network as an ONNX graph whose weights are inputs, so that one export serves all."""

import logging
import os

from onnx import GraphProto, helper, numpy_helper

from sonomatch.models.backbones.backbone import BuiltInBackbone, Tensor
from sonomatch.models.runner.fused import DOMAIN, PLACEHOLDER, FusedBuilder, replace_placeholders
from sonomatch.models.runner.network import (
    build_network,
    configure,
    keras,
    named_variables,
    tf,
)
from sonomatch.models.weights import Weights

OPSET = 18


def select(outputs: dict[str, Tensor], names: tuple[str, ...]) -> dict[str, Tensor]:
    """The named outputs of a network, where "<stage>_mean" is its global average pooling."""
    return {
        name: outputs[name]
        if name in outputs
        else keras.ops.mean(outputs[name.removesuffix("_mean")], axis=(1, 2))
        for name in names
    }


def fuse_pooling_margins(graph: GraphProto) -> None:
    """Let a max-pool pad for itself, which saves three copies of the largest map.

    Every padded pool here follows a ReLU, so its zeros never were the maximum alone.
    """
    makers = {node.output[0]: node for node in graph.node}
    constants = {constant.name: constant for constant in graph.initializer}
    for node in graph.node:
        if node.op_type == "MaxPool" and (pad := makers[node.input[0]]).op_type == "Pad":
            margins = numpy_helper.to_array(constants[pad.input[1]])[[2, 3, 6, 7]]
            node.attribute.append(helper.make_attribute("pads", margins.tolist()))
            node.input[0] = pad.input[0]


def export_graph(backbone: BuiltInBackbone, weights: Weights) -> bytes:
    """A graph from "images" and each named tensor of the weights to all the backbone's outputs."""
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    os.environ["TF2ONNX_CATCH_ERRORS"] = "FALSE"  # Else it copies the graph before every pass.
    configure()
    network = build_network(backbone, weights, builder=FusedBuilder)
    variables = named_variables(network)

    def forward(images: Tensor, *values: Tensor) -> list[Tensor]:
        with keras.StatelessScope(list(zip(variables.values(), values, strict=True))):
            return list(select(network(images), backbone.outputs).values())

    shapes = [network.input.shape, *(variable.shape for variable in variables.values())]
    signature = [tf.TensorSpec(shape, name=f"input{i}") for i, shape in enumerate(shapes)]
    model, _ = tf2onnx.convert.from_function(
        tf.function(forward, autograph=False),
        signature,
        opset=OPSET,
        custom_ops={PLACEHOLDER: DOMAIN},
    )

    graph = model.graph
    names = {f"input{i}": name for i, name in enumerate(["images", *variables])}
    for value in graph.input:
        value.name = names[value.name]
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    for value, name in zip(graph.output, backbone.outputs, strict=True):
        graph.node.append(helper.make_node("Identity", [value.name], [name]))
        value.name = name
    fuse_pooling_margins(graph)
    replace_placeholders(graph)
    return model.SerializeToString()
