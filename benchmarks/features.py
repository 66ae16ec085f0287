"""Feature extraction against the faster of timm and plain ONNX Runtime, on all cores.

Set SONOMATCH_TORCH_PYTHON to the Python of an environment that has timm. sonomatch uses each
network's default precision, and the baselines float32, at the better of two batch sizes. The sides
take turns. No network's time depends on its pixels or weights, so the images are seeded noise, and
timm's weights are random. Loading and a first pass are not timed.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from baselines import onnx_runtime

from sonomatch.experiments.train.settings import TrainSettings
from sonomatch.models.backbones import get_backbone
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.runner import Runner
from sonomatch.models.weights import fetch_weights
from sonomatch.progress import track

# By the name of its ratio: sonomatch's name, timm's, and the images of one turn.
NETWORKS = {
    "features": ("resnet18", "resnet18", 32),
    "features_dinov2": ("dinov2_small", "vit_small_patch14_dinov2", 16),
}
BATCHES, TURNS = (1, 8), 5
TIMM = """
import sys, time, timm, torch
name, count = sys.argv[1], int(sys.argv[2])
size = {"img_size": 224} if name.startswith("vit") else {}
model = timm.create_model(name, num_classes=0, **size).eval().to(memory_format=torch.channels_last)
images = torch.randn(count, 3, 224, 224).to(memory_format=torch.channels_last)
with torch.inference_mode():
    for line in sys.stdin:
        start = time.perf_counter()
        for batch in images.split(int(line)):
            model(batch)
        print(time.perf_counter() - start, flush=True)
"""


def compare(name: str, timm_name: str, count: int) -> dict:
    backbone, runtime = get_backbone(name), Runtime()
    weights = fetch_weights(backbone, runtime.folder).at(TrainSettings().precision_of(name))
    outputs = ("vector", *(f"{stage}_mean" for stage in backbone.stages))
    grey = np.random.default_rng(0).random((count, backbone.input_px, backbone.input_px, 1))
    images = (grey * backbone.scale + backbone.offset).astype(np.float32)
    ours, plain = (way(backbone, weights, outputs) for way in (runtime.runner, onnx_runtime))

    def seconds(runner: Runner, batch: int) -> float:
        start = time.perf_counter()
        for part in np.split(images, count // batch):
            runner(part)
        return time.perf_counter() - start

    times: dict[str, list[float]] = {}
    command = [os.environ["SONOMATCH_TORCH_PYTHON"], "-c", TIMM, timm_name, str(count)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as timm:
        for _ in track(range(TURNS + 1), backbone.title):
            for batch in BATCHES:
                timm.stdin.write(b"%d\n" % batch)
                timm.stdin.flush()
                times.setdefault(f"timm, {batch}", []).append(float(timm.stdout.readline()))
                times.setdefault(f"onnx_runtime, {batch}", []).append(seconds(plain, batch))
            time.sleep(0.5)  # The others' idle threads spin for a while.
            times.setdefault("sonomatch", []).append(seconds(ours, count))
    ms = {way: 1000 * statistics.median(own[1:]) / count for way, own in times.items()}
    best = min(value for way, value in ms.items() if way != "sonomatch")
    return {"precision": weights.precision, "ms": ms, "ratio": best / ms["sonomatch"]}


def measure(data: Path) -> dict:
    results = {ratio: compare(*network) for ratio, network in NETWORKS.items()}
    return {"ratios": {name: own.pop("ratio") for name, own in results.items()}, **results}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1])), indent=2))
