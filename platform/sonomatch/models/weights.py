"""A backbone's weights on disk: fetched, converted once and named by their content."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors.numpy import load_file, save

from sonomatch.errors import InputError
from sonomatch.models.backbones import HUB_SPEC, backbone_name, get_backbone
from sonomatch.models.backbones.backbone import BuiltInBackbone
from sonomatch.models.backbones.checkpoint import Tensors, check_intact
from sonomatch.progress import say
from sonomatch.runs import hashed
from sonomatch.runs.hashed import file_digest

Precision = Literal["float32", "int8"]

SUFFIX = ".safetensors"
CONVERSION = 1  # Raise this when a checkpoint's conversion, or a hub model's export, changes.


@dataclass(frozen=True)
class Weights:
    """A backbone's weights, as `fetch_weights` returns them.

    Attributes:
        files: each named by its SHA-256. For a built-in backbone they are safetensors files, and
            tensors in later ones replace those in earlier ones. A custom backbone has one ONNX
            file.
        pretrained: false only for random weights.
        precision: the arithmetic of the matrix products. The files always hold float32. "int8" is
            for DINOv2, on CPUs.

    Example:
        >>> fetch_weights("tiny", Path("weights")).read()["stage1.kernel"].shape
        (3, 3, 3, 16)
    """

    files: tuple[Path, ...]
    pretrained: bool
    precision: Precision = "float32"

    def at(self, precision: Precision) -> Weights:
        return replace(self, precision=precision)

    @property
    def digest(self) -> str:
        """Identifies the content and the precision, wherever the files are kept."""
        parts = [file.stem for file in self.files] + ["int8"] * (self.precision == "int8")
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    def read(self) -> Tensors:
        tensors: Tensors = {}
        for file in self.files:
            check_intact(file)
            tensors |= load_file(file)
        return tensors


def encode(tensors: Tensors) -> bytes:
    # safetensors writes an array's memory as it lies, whatever its strides say.
    return save({name: np.ascontiguousarray(x, np.float32) for name, x in tensors.items()})


def fetch_weights(
    backbone: BuiltInBackbone | str, folder: Path, *, file: Path | None = None
) -> Weights:
    """A backbone's weights, downloaded and converted unless `folder` already has them.

    Args:
        backbone: a built-in backbone, or anything that `--backbone` takes.
        folder: where they are kept for the next call. Workers read them from there.
        file: your own weights for a built-in backbone. Naming the publisher's own file once
            stands in for the download from then on.

    Example:
        >>> weights = fetch_weights("tiny", Path("weights"))
        >>> weights.pretrained, get_backbone("tiny", weights).input_px
        (False, 64)
    """
    if isinstance(backbone, str):
        if backbone_name(backbone) != backbone and file is None:
            return _fetch_custom(backbone, folder)
        backbone = get_backbone(backbone)
    checkpoint = backbone.checkpoint
    if file is not None and not file.is_file():
        raise InputError(f"Expected a file of {backbone.title} weights at {file}, found none.")
    if file is not None and not checkpoint.is_published(file):
        own = _kept(folder, backbone.name, file_digest(file), lambda: _convert_own(backbone, file))
        return Weights((own,), pretrained=True)

    def convert() -> bytes:
        return encode(checkpoint.obtain() if file is None else checkpoint.read(file))

    return Weights((_kept(folder, backbone.name, backbone.source, convert),), checkpoint.pretrained)


def _kept(
    folder: Path, name: str, origin: str, make: Callable[[], bytes], suffix: str = SUFFIX
) -> Path:
    key = hashlib.sha256(f"{CONVERSION} {origin}".encode()).hexdigest()[:16]
    return hashed.made_once(folder, f"{name}-{key}", suffix, make)


def _convert_own(backbone: BuiltInBackbone, file: Path) -> bytes:
    """Every layer must be in the file, fit the one before it, and be used."""
    from sonomatch.models.backbones.builder import Builder, Stored
    from sonomatch.models.backbones.framework import keras

    try:
        tensors = backbone.checkpoint.read(file)
        if faulty := [name for name, x in tensors.items() if not np.isfinite(x).all()]:
            raise ValueError(f"{faulty[0]} holds NaN or infinity")
        net, images = Builder(tensors), keras.Input((backbone.input_px, backbone.input_px, 3))
        layers = keras.Model(images, backbone.connect(net, images)).layers
        if unused := set(net.layers) - {each.name for each in layers if isinstance(each, Stored)}:
            raise ValueError(f"it has more layers, such as {min(unused)}")
    except InputError:
        raise
    except Exception as error:  # The readers' and Keras's errors share no base class.
        found = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip()
        raise InputError(
            f"{file}: expected weights of {backbone.title}, named, shaped and stored as in "
            f"{backbone.source}, but {found or 'it lacks layers':.300}. Check --backbone, and the "
            "formats in docs/backbones.md. Any other network can be exported to ONNX and given as "
            "--backbone FILE.onnx."
        ) from error
    return encode(tensors)


def _fetch_custom(spec: str, folder: Path) -> Weights:
    from sonomatch.models.backbones.custom import read_description
    from sonomatch.models.backbones.hub import export_from_hub
    from sonomatch.models.backbones.onnx_file import prepare_onnx

    name = backbone_name(spec)
    if hub := HUB_SPEC.fullmatch(spec):
        repository, revision = hub.group("repository", "revision")
        path = _kept(folder, name, spec, lambda: export_from_hub(repository, revision), ".onnx")
    else:
        path = hashed.put(folder, prepare_onnx(Path(spec).expanduser()), ".onnx")
    _say_once(replace(read_description(path), name=name).describe())
    return Weights((path,), pretrained=True)


_say_once = cache(say)
