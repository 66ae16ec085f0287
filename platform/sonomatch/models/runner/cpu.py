"""Inference on the CPU: ONNX Runtime on the exported graph, without TensorFlow once it exists."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from sonomatch.models.backbones.backbone import BuiltInBackbone
from sonomatch.models.backbones.checkpoint import Tensors
from sonomatch.models.backbones.custom import open_session
from sonomatch.models.runner.identity import runtime_name
from sonomatch.models.weights import Weights
from sonomatch.runs import hashed


def exported(backbone: BuiltInBackbone, weights: Weights, tensors: Tensors, folder: Path) -> Path:
    """The graph for weights of these shapes. A change to the code that builds it renews it."""
    shapes = sorted((name, x.shape) for name, x in tensors.items())
    key = hashlib.sha256(f"{shapes} {runtime_name(backbone, 'cpu')}".encode())

    def export() -> bytes:
        from sonomatch.models.runner.onnx_export import export_graph

        return export_graph(backbone, weights)

    return hashed.made_once(
        folder, f"{backbone.name}-{backbone.input_px}-graph-{key.hexdigest()[:16]}", ".onnx", export
    )


def bind(model: onnx.ModelProto, tensors: Tensors) -> Tensors:
    """Declare the weights that the graph reads as constants, to be given from memory."""
    read = {name for node in model.graph.node for name in node.input}
    bound = {name: tensor for name, tensor in tensors.items() if name in read}
    for name, tensor in bound.items():
        constant = model.graph.initializer.add(
            name=name,
            dims=tensor.shape,
            data_type=onnx.TensorProto.FLOAT,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        constant.external_data.add(key="location", value="memory")
    return bound


def graph_of(
    backbone: BuiltInBackbone, weights: Weights, outputs: tuple[str, ...], folder: Path
) -> tuple[onnx.ModelProto, Tensors]:
    """The graph of these outputs alone, since ONNX Runtime computes all, and the weights."""
    tensors = weights.read()
    model = onnx.load_from_string(exported(backbone, weights, tensors, folder).read_bytes())
    return onnx.utils.Extractor(model).extract_model(["images"], list(outputs)), tensors


def quantised(
    backbone: BuiltInBackbone, weights: Weights, outputs: tuple[str, ...], folder: Path
) -> Path:
    key = hashlib.sha256(f"{weights.digest} {outputs} {runtime_name(backbone, 'cpu')}".encode())

    def make() -> bytes:
        from sonomatch.models.runner.quantised import quantise

        return quantise(*graph_of(backbone, weights, outputs, folder))

    return hashed.made_once(
        folder, f"{backbone.name}-{backbone.input_px}-int8-{key.hexdigest()[:16]}", ".onnx", make
    )


def open_cpu_runner(
    backbone: BuiltInBackbone, weights: Weights, outputs: tuple[str, ...], folder: Path
) -> Callable[[np.ndarray], Tensors]:
    """A function that computes on its caller's thread alone. Threads may share it."""
    if weights.precision == "int8":
        session = open_session(quantised(backbone, weights, outputs, folder).read_bytes())
    else:
        model, tensors = graph_of(backbone, weights, outputs, folder)
        tensors = bind(model, tensors)
        session = open_session(model.SerializeToString(), tensors)

    def run(images: np.ndarray) -> Tensors:
        return dict(zip(outputs, session.run(outputs, {"images": images}), strict=True))

    return run
