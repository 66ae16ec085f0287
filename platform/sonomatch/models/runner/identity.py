"""What computes a backbone's outputs, so that a change of it renews the caches."""

import hashlib
import inspect
from functools import cache
from importlib.metadata import version
from pathlib import Path

from sonomatch.models.backbones.backbone import Backbone, BuiltInBackbone
from sonomatch.models.weights import Precision

MODELS = Path(__file__).parent.parent
RUNNER = ("cpu", "fused", "gpu", "network", "onnx_export", "quantised")
SHARED = ("backbones/applications", "backbones/builder", *(f"runner/{name}" for name in RUNNER))


def runtime_name(backbone: Backbone, device: str, precision: Precision = "float32") -> str:
    """The device, the libraries' versions and a digest of the architecture's code.

    Args:
        backbone: from `get_backbone`.
        device: the workers' "cpu" or "gpu". The driver, which makes the keys, may have another.
        precision: "int8" runs on CPUs, whatever the device.

    Example:
        >>> runtime_name(get_backbone("tiny"), "gpu").split()[0]
        'gpu'
    """
    if not isinstance(backbone, BuiltInBackbone):  # Its architecture is in its weights' file.
        return _name("cpu", ("onnxruntime",), MODELS / "backbones/custom.py")
    if precision == "int8":
        device = "cpu"
    libraries = ("tensorflow",) if device == "gpu" else ("tf2onnx", "onnxruntime")
    connect = getattr(backbone.connect, "func", backbone.connect)  # It may be a partial.
    files = Path(inspect.getfile(connect)), *(MODELS / f"{name}.py" for name in SHARED)
    return _name(device, ("keras", *libraries), *files)


@cache
def _name(device: str, libraries: tuple[str, ...], *files: Path) -> str:
    code = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    return " ".join([device, *(f"{name}-{version(name)}" for name in libraries), code])
