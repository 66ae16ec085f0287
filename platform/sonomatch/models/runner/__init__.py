"""The one fast way through a backbone, for feature extraction, evaluation and serving."""

import ctypes
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sonomatch.models.backbones.backbone import Backbone, BuiltInBackbone
from sonomatch.models.runner.identity import runtime_name as runtime_name
from sonomatch.models.weights import Weights

if TYPE_CHECKING:
    from sonomatch.models.backbones.custom import CustomBackbone

Runner = Callable[[np.ndarray], dict[str, np.ndarray]]

CPU_BATCH, GPU_BATCH = 8, 64  # Larger inputs are split, so memory does not follow the caller.
_loading = threading.Lock()


@cache
def uses_gpu() -> bool:
    """Asks the driver first, which takes milliseconds where importing TensorFlow takes seconds."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != 0:  # Also when CUDA_VISIBLE_DEVICES hides every card.
        return False
    from sonomatch.models.runner.gpu import sees_gpu

    return sees_gpu()


def best_batch(threads: int) -> int:
    """The fewest images that keep a runner at full speed."""
    return GPU_BATCH if uses_gpu() else CPU_BATCH * threads


def load_runner(
    backbone: Backbone,
    weights: Weights,
    outputs: tuple[str, ...],
    *,
    folder: Path,
    threads: int | None = None,
) -> Runner:
    """A thread-safe function from matched images [n, px, px, 3] to the named outputs.

    Args:
        backbone: from `get_backbone`.
        weights: from `fetch_weights`.
        outputs: each is "<stage>" [n, h, w, c], its global average pooling "<stage>_mean" [n, c],
            or "vector" [n, d].
        folder: where exports are kept.
        threads: by default, as many as the process has CPUs.

    Example:
        >>> tiny, folder = get_backbone("tiny"), Path("weights")
        >>> run = load_runner(tiny, fetch_weights(tiny, folder), ("vector",), folder=folder)
        >>> run(np.zeros((2, 64, 64, 3)))["vector"].shape
        (2, 48)
    """
    if not outputs or set(outputs) - set(backbone.outputs):
        raise ValueError(f"Expected outputs among {backbone.outputs}, received {outputs}.")
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        threads = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with _loading:
        return _open(backbone, weights, tuple(dict.fromkeys(outputs)), folder, threads)


@lru_cache(maxsize=6)  # Each holds a copy of its weights.
def _open(
    backbone: BuiltInBackbone | CustomBackbone,
    weights: Weights,
    outputs: tuple[str, ...],
    folder: Path,
    threads: int,
) -> Runner:
    from sonomatch.models.backbones.custom import CustomBackbone, open_custom_runner
    from sonomatch.models.runner.cpu import open_cpu_runner

    batch, lanes = CPU_BATCH, threads
    if isinstance(backbone, CustomBackbone):
        forward = open_custom_runner(backbone, weights.files[0], outputs)
    elif weights.precision == "int8":
        # Activations are scaled by their range in a pass, so an image must have one to itself.
        forward, batch = open_cpu_runner(backbone, weights, outputs, folder), 1
    elif uses_gpu():
        from sonomatch.models.runner.gpu import open_gpu_runner

        forward, batch, lanes = open_gpu_runner(backbone, weights, outputs, threads), GPU_BATCH, 1
    else:
        forward = open_cpu_runner(backbone, weights, outputs, folder)
    # Each thread takes whole images. Sharing out each layer would have them spin or wait for
    # each other hundreds of times a pass.
    pool = ThreadPoolExecutor(lanes, thread_name_prefix="backbone")
    shape = (backbone.input_px, backbone.input_px, 3)

    def run(images: np.ndarray) -> dict[str, np.ndarray]:
        if images.shape[1:] != shape or not len(images):
            raise ValueError(f"Expected one or more images of {shape}, received {images.shape}.")
        count = min(math.ceil(len(images) / (batch * lanes)) * lanes, len(images))
        shares = np.array_split(np.ascontiguousarray(images, np.float32), count)
        parts = list(pool.map(forward, shares))
        return {name: np.concatenate([part[name] for part in parts]) for name in outputs}

    return run
