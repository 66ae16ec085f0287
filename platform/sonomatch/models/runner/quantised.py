"""A transformer with 8-bit matrix products, by ONNX Runtime's dynamic quantisation."""

import tempfile
from pathlib import Path

import onnx
from onnxruntime.quantization import quant_pre_process, quantize_dynamic

from sonomatch.models.backbones.checkpoint import Tensors

# Those of the first block, whose activations hold outliers that leave the rest too few levels.
FLOAT32_PRODUCTS = 6


def quantise(model: onnx.ModelProto, tensors: Tensors) -> bytes:
    """The graph with these weights inside it. Each call scales its activations by their range."""
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in tensors.items() if name in read
    )
    with tempfile.TemporaryDirectory() as scratch:
        whole, folded, small = (Path(scratch, f"{step}.onnx") for step in range(3))
        onnx.save(model, whole)
        quant_pre_process(whole, folded, skip_symbolic_shape=True)
        products = [node.name for node in onnx.load(folded).graph.node if node.op_type == "MatMul"]
        quantize_dynamic(
            folded,
            small,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=products[:FLOAT32_PRODUCTS],
            per_channel=True,
            reduce_range=True,  # Without VNNI, sums of full 8-bit products would saturate.
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        return small.read_bytes()
