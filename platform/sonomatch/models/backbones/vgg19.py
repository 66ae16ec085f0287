"""VGG19 (Simonyan and Zisserman, 2015), with Keras's ImageNet weights or a user's file of them."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from sonomatch.errors import InputError
from sonomatch.models.backbones.backbone import BuiltInBackbone, Tensor
from sonomatch.models.backbones.checkpoint import Tensors, download_failed
from sonomatch.progress import say
from sonomatch.runs.hashed import file_digest

if TYPE_CHECKING:
    import h5py

    from sonomatch.models.backbones.builder import Builder

FILE = "vgg19_weights_tf_dim_ordering_tf_kernels.h5"
URL = f"https://storage.googleapis.com/tensorflow/keras-applications/vgg19/{FILE}"
MD5 = "cbe5617147190e668d6c5d5026f83318"  # The only checksum that Keras publishes.
BLOCKS = {
    "block1": (64,) * 2,
    "block2": (128,) * 2,
    "block3": (256,) * 4,
    "block4": (512,) * 4,
    "block5": (512,) * 4,
}
DENSE = (7 * 7 * 512, 4096)
REMEDY = (
    f"Use {URL}, or a file from `keras.applications.VGG19(...).save_weights(...)`. PyTorch's VGG19 "
    "takes other inputs: export it to ONNX, for --backbone FILE.onnx."
)


def layers() -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Each layer's name, the name that Keras 3 gives it in a file, and its kernel's shape."""
    inputs, count = 3, 0
    for block, widths in BLOCKS.items():
        for index, width in enumerate(widths, 1):
            numbered = f"conv2d_{count}" if count else "conv2d"
            yield f"{block}_conv{index}", numbered, (3, 3, inputs, width)
            inputs, count = width, count + 1
    yield "fc1", "dense", DENSE


def read_layer(file: h5py.File, name: str, numbered: str, shape: tuple[int, ...]) -> Tensors:
    import h5py

    places = (name, f"model_weights/{name}", f"layers/{numbered}")
    group = next((file[place] for place in places if place in file), None)
    found: list[h5py.Dataset] = []
    if isinstance(group, h5py.Group):
        group.visititems(lambda _, x: found.append(x) if isinstance(x, h5py.Dataset) else None)
    found.sort(key=lambda dataset: -dataset.ndim)
    if [dataset.shape for dataset in found] != [shape, shape[-1:]]:
        top = ' The "notop" file lacks this layer.' if name == "fc1" else ""
        raise InputError(
            f"{file.filename} does not hold VGG19's weights: expected layer {name} with shapes "
            f"{[shape, shape[-1:]]}, found {[x.shape for x in found] or 'none'}.{top} {REMEDY}"
        )
    kernel, bias = (dataset[()] for dataset in found)
    return {f"{name}.kernel": kernel, f"{name}.bias": bias}


class KerasCheckpoint:
    source = f"{FILE} from Keras Applications"
    pretrained = True

    def obtain(self) -> Tensors:
        import pooch

        kept = Path(os.environ.get("KERAS_HOME") or Path.home() / ".keras", "models", FILE)
        if kept.is_file() and self.is_published(kept):
            return self.read(kept)
        say(f"Downloading {URL}")
        with tempfile.TemporaryDirectory() as folder:
            try:
                file = pooch.retrieve(URL, f"md5:{MD5}", FILE, folder, progressbar=True)
            except (OSError, ValueError) as error:  # ValueError is a wrong checksum.
                raise download_failed(URL, error) from error
            return self.read(Path(file))

    def read(self, file: Path) -> Tensors:
        import h5py

        try:
            with h5py.File(file) as opened:
                parts = [read_layer(opened, *layer) for layer in layers()]
        except (OSError, KeyError, RuntimeError) as error:  # All three are h5py's for damage.
            raise InputError(f"{file} is not a whole HDF5 file ({error}). {REMEDY}") from error
        return {name: tensor for part in parts for name, tensor in part.items()}

    def is_published(self, file: Path) -> bool:
        return file_digest(file, "md5") == MD5


def connect(net: Builder, x: Tensor) -> dict[str, Tensor]:
    from sonomatch.models.backbones.applications import application

    outputs = {block: f"{block}_pool" for block in BLOCKS} | {"vector": "fc1"}
    return application(net, "VGG19", x, (name for name, _, _ in layers()), outputs)


VGG19 = BuiltInBackbone(
    name="vgg19",
    title="VGG19",
    input_px=224,
    scale=(255, 255, 255),
    offset=(-103.939, -116.779, -123.68),
    bgr=True,
    vector_is_pooled=False,
    resizable=False,
    stages=tuple(BLOCKS),
    checkpoint=KerasCheckpoint(),
    connect=connect,
)
