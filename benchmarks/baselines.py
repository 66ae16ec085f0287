"""The strongest ordinary ways to run a backbone, with the signature of `Runtime.runner`."""

from functools import cache

import onnx

from sonomatch.models.backbones import Backbone
from sonomatch.models.backbones.custom import onnxruntime  # With its telemetry off.
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.runner import Runner
from sonomatch.models.runner.cpu import graph_of
from sonomatch.models.weights import Weights


@cache
def onnx_runtime(backbone: Backbone, weights: Weights, outputs: tuple[str, ...]) -> Runner:
    """A float32 session with default settings. It has sonomatch's graph, so attention is fused."""
    model, tensors = graph_of(backbone, weights, outputs, Runtime().folder)
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(tensors[name], name) for name in read & tensors.keys()
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda images: dict(zip(outputs, session.run(outputs, {"images": images}), strict=True))


@cache
def tf_function(backbone: Backbone, weights: Weights, outputs: tuple[str, ...]) -> Runner:
    from sonomatch.models.runner.network import build_network, keras, tf
    from sonomatch.models.runner.onnx_export import select

    network = build_network(backbone, weights)
    model = keras.Model(network.input, select(network.output, outputs))
    traced = tf.function(model, input_signature=[tf.TensorSpec(network.input.shape)])
    return lambda images: {name: x.numpy() for name, x in traced(images).items()}
