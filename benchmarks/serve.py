"""`sonomatch serve` against FastAPI, over HTTP on loopback with BrEaST's images and outlines.

The baselines decode, crop, pool and score with the same code, in FastAPI's thread pool. Only the
server and the call of the network differ: `tf.function` or plain ONNX Runtime, in float32. Each
ratio is against the faster. The servers take turns, so that a drift in the machine's speed meets
them all. The clients and the idle servers share the machine with the one under load. Images recur
too seldom for sonomatch to remember any.

    python benchmarks/serve.py SHARED [--model MODEL] [--quick] [--soak 5000]
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from csv import DictReader
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import baselines
import httpx
import numpy as np
import psutil

from sonomatch.data.read_scan import read_scan
from sonomatch.data.source import ScanSource, Upload
from sonomatch.findings.reply import reply
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.models.backbones import BACKBONES, get_backbone
from sonomatch.models.features.feature_extractor import FeatureExtractor, Runtime
from sonomatch.models.features.matching import MatchingLayer
from sonomatch.models.fitting.heads import DenseHead, Scaler
from sonomatch.models.saved.calibrated_classifier import CalibratedClassifier
from sonomatch.models.saved.folder import PRETRAINED, load_model, save_model
from sonomatch.models.saved.model import Mass, Model
from sonomatch.models.weights import fetch_weights
from sonomatch.progress import track

CLIENTS = 16
BASELINES = ("onnx_runtime", "tf_function")
Case = dict[str, Any]


def cases(data: Path, count: int) -> list[Case]:
    with (data / "data" / "breast_manifest.csv").open() as file:
        rows = list(DictReader(file))
    return [
        {
            "files": {name: (data / "data" / row[name]).read_bytes() for name in ("image", "mask")},
            "data": {"pixel_mm": row["pixel_mm"]},
        }
        for row in rows[:: len(rows) // count][:count]
    ]


def scan_of(image: bytes, mask: bytes, pixel_mm: float | None = None) -> Any:
    return read_scan(ScanSource(Upload("image", image), Upload("mask", mask), pixel_mm=pixel_mm))


def stand_in(folder: Path, name: str, case: Case) -> Path:
    """A model that costs what `finetune`'s does: six views, a matching layer, a random head."""
    backbone = get_backbone(name)
    extractor = FeatureExtractor(
        backbone=name,
        weights=fetch_weights(backbone, Runtime().folder),
        preprocessing=Preprocessing(),
        poolings=("fc",),
        matching=MatchingLayer(a=(4.0, 4.5, 5.0), b=backbone.offset),
    )
    features = extractor.features(scan_of(**case["files"]), Runtime())[f"{name}.fc"]
    size = features.shape[1]
    scaler = Scaler(centre=features.mean(axis=0), gain=np.ones(size))
    head = DenseHead.linear(scaler, np.random.default_rng(0).normal(0, size**-0.5, size))
    classifier = CalibratedClassifier(
        heads={f"{name}.fc": head}, slope=1, intercept=0, threshold=0.5
    )
    save_model(
        Model(name=f"{name}-stand-in", extractors=(extractor,), classifiers=(classifier,)), folder
    )
    return folder


def run_baseline(kind: str, folder: Path, port: int) -> None:
    import uvicorn
    from fastapi import FastAPI, File, Form

    class PlainRuntime(Runtime):
        runner = staticmethod(getattr(baselines, kind))

    model, runtime, app = load_model(folder), PlainRuntime(), FastAPI()

    @app.post("/predict")
    def predict(
        image: Annotated[bytes, File()],
        mask: Annotated[bytes, File()],
        pixel_mm: Annotated[float, Form()],
    ) -> Any:
        return reply(model, Mass([scan_of(image, mask, pixel_mm)]), runtime=runtime)

    uvicorn.run(app, port=port, log_level="warning")


@dataclass
class Server:
    client: httpx.Client
    process: psutil.Process
    ready_s: float = 0

    def ask(self, case: Case) -> tuple[float, float]:
        """The seconds taken, and the probability."""
        start = time.perf_counter()
        answer = self.client.post("/predict", **case).raise_for_status().json()
        return time.perf_counter() - start, answer["probability"]

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def memory_mb(self) -> float:
        """Of all its processes, with shared pages counted once (PSS; Linux only)."""
        return sum(each.memory_full_info().pss for each in self.family()) / 1e6

    def cpu_s(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self.family())


@contextmanager
def started(kind: str, model: Path, first: Case) -> Iterator[Server]:
    """Ready means that it has given its first answer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, __file__, ".", "--baseline", kind, "--model", model]
    if kind == "sonomatch":
        command = [Path(sys.executable).with_name("sonomatch"), "serve", model]
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--port", str(port)], stdout=sys.stderr)
    try:
        url = f"http://127.0.0.1:{port}"
        with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
            server = Server(client, psutil.Process(process.pid))
            while not server.ready_s:
                if process.poll() is not None or time.perf_counter() - start > 600:
                    raise RuntimeError(f"The {kind} server did not start.")
                time.sleep(0.1)
                with suppress(httpx.HTTPError):
                    server.ask(first)
                    server.ready_s = time.perf_counter() - start
            yield server
    finally:
        process.terminate()
        process.wait()


@dataclass
class Load:
    """Requests from a number of clients, added up over rounds."""

    server: Server
    clients: int
    seconds: list[float] = field(default_factory=list)
    answers: list[float] = field(default_factory=list)
    wall_s: float = 0
    cpu_s: float = 0

    def send(self, requests: list[Case]) -> None:
        start, cpu = time.perf_counter(), self.server.cpu_s()
        with ThreadPoolExecutor(self.clients) as pool:
            for seconds, probability in pool.map(self.server.ask, requests):
                self.seconds.append(seconds)
                self.answers.append(probability)
        self.wall_s += time.perf_counter() - start
        self.cpu_s += self.server.cpu_s() - cpu

    def summary(self) -> dict[str, float]:
        count = len(self.seconds)
        p50, p99 = 1000 * np.percentile(self.seconds, [50, 99])
        rates = {"per_second": count / self.wall_s, "cpu_ms": 1000 * self.cpu_s / count}
        return {"requests": count, "p50_ms": p50, "p99_ms": p99, **rates}


def measure(data: Path, quick: bool = False, model: str | None = None) -> dict:
    requests, rounds = (cases(data, 16), 1) if quick else (cases(data, 32), 2)
    results: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        model = model or ("tiny" if quick else PRETRAINED)
        if model in BACKBONES:
            model = stand_in(Path(scratch), model, requests[0])
        loaded = load_model(model)
        scans = [scan_of(**c["files"], pixel_mm=float(c["data"]["pixel_mm"])) for c in requests]
        expected = [loaded.predict(Mass([scan])).probability for scan in scans]
        loads = {}
        for kind in ("sonomatch", *BASELINES):
            server = running.enter_context(started(kind, model, requests[0]))
            Load(server, CLIENTS).send(requests[:CLIENTS])
            loads[kind] = Load(server, 1), Load(server, CLIENTS)
        for _ in track(range(rounds), "Timing servers"):
            for one, many in loads.values():
                one.send(requests)
                many.send(requests)
        for kind, (one, many) in loads.items():
            answers = np.reshape([*one.answers, *many.answers], (-1, len(requests)))
            error = float(np.abs(answers - expected).mean())
            if not error < (1e-6 if kind == "sonomatch" else 0.01):
                raise RuntimeError(f"{kind} differs from `sonomatch predict` by {error:.1e}")
            results[kind] = {
                "one_client": one.summary(),
                "many_clients": many.summary(),
                "memory_mb": one.server.memory_mb(),
                "ready_s": one.server.ready_s,
                "mean_difference": error,
            }
    ours, theirs = results["sonomatch"], [results[kind] for kind in BASELINES]
    rate = max(each["many_clients"]["per_second"] for each in theirs)
    latency = min(each["one_client"]["p50_ms"] for each in theirs)
    ratios = {
        "serve_throughput": ours["many_clients"]["per_second"] / rate,
        "serve_latency": latency / ours["one_client"]["p50_ms"],
    }
    views = sum(extractor.preprocessing.augmentations for extractor in loaded.extractors)
    return {"ratios": ratios, "model": loaded.name, "views": views, "servers": results}


def soak(data: Path, count: int, model: Path | None = None) -> dict:
    """Memory after each tenth of `count` requests. The default model has the tiny backbone."""
    requests = cases(data, 64)
    tenth = [requests[index % len(requests)] for index in range(count // 10)]
    with tempfile.TemporaryDirectory() as scratch:
        model = model or stand_in(Path(scratch), "tiny", requests[0])
        with started("sonomatch", model, requests[0]) as server:
            memory = []
            for _ in track(range(10), "Soaking"):
                Load(server, CLIENTS).send(tenth)
                memory.append(round(server.memory_mb(), 1))
    return {"requests": 10 * len(tenth), "memory_mb": memory}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of public test data")
    parser.add_argument(
        "--model", help="a folder, or a backbone to give a random head; default: pretrained"
    )
    parser.add_argument("--quick", action="store_true", help="few requests, tiny backbone")
    parser.add_argument("--soak", type=int, metavar="REQUESTS", help="measure only memory")
    parser.add_argument("--baseline", choices=BASELINES, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.baseline:
        run_baseline(given.baseline, given.model, given.port)
    elif given.soak:
        print(json.dumps(soak(given.data, given.soak, given.model), indent=2))
    else:
        print(json.dumps(measure(given.data, given.quick, given.model), indent=2))
