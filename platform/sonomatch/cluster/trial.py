"""One trial as its function sees it, and the record that it leaves in shared storage."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from sonomatch.errors import InputError
from sonomatch.runs.arrays import DamagedFileError, Tree, load_tree, save_tree
from sonomatch.runs.atomic import plain
from sonomatch.runs.cache import Cache, RecordingCache
from sonomatch.runs.digest import digest

Device = Literal["cpu", "gpu"]

_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("OPENCV_FOR_THREADS_NUM", "TF_NUM_INTRAOP_THREADS"),
)


class TrialError(RuntimeError):
    """A trial failed for a reason that is not the user's mistake."""


@dataclass(frozen=True)
class TrialContext:
    cache: Cache
    work: Path
    threads: int = 1
    device: Device = "cpu"
    on_report: Callable[[dict[str, Any]], None] | None = None

    def report(self, **metrics: Any) -> None:
        """Give Tune a result, for progress bars and callbacks. It never changes the run."""
        if self.on_report:
            self.on_report(plain(metrics))


TrialFunction = Callable[[Any, TrialContext], Tree]


@dataclass(frozen=True)
class Task:
    """A trial to run. `stamp` is a file on shared storage that lasts while the driver waits."""

    name: str
    stage: str
    function: TrialFunction
    config: Any
    context: TrialContext
    stamp: Path

    @property
    def params(self) -> dict[str, Any]:
        """Its config in Tune."""
        own = plain(getattr(self.config, "params", {}))
        return own | {"name": self.name, "stage": self.stage, "device": self.context.device}

    @functools.cached_property
    def record(self) -> Path:
        code = source_digest(self.function.__module__.partition(".")[0])
        name = digest(self.name, self.function, self.config, code, self.context.device)
        return self.context.work / "trials" / f"{name}.tree"

    def is_finished(self, is_cached: Callable[[str], bool]) -> bool:
        """Whether its result is whole, and so are the cache entries that the result may name."""
        try:
            return all(is_cached(key) for key in load_tree(self.record)["entries"])
        except FileNotFoundError, DamagedFileError:
            return False

    def result(self) -> Tree:
        return load_tree(self.record)["result"]

    def run(self, on_report: Callable[[dict[str, Any]], None]) -> None:
        """In a worker, whose process it may configure."""
        check_stamp(self.stamp, self.context.cache.root)
        limit_threads(self.context.threads)
        if self.context.device == "cpu":  # Ray leaves every GPU visible to who asked for none.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        elif not can_use_gpu():
            raise InputError(
                f"TensorFlow can't use the GPU of the node {os.uname().nodename}. Install NVIDIA's "
                "driver and `pip install '.[gpu]'` there, or give --gpus-per-trial 0."
            )
        self.compute(on_report)

    def compute(self, on_report: Callable[[dict[str, Any]], None] | None = None) -> None:
        cache = RecordingCache(self.context.cache.root, self.context.work)
        result = self.function(self.config, replace(self.context, cache=cache, on_report=on_report))
        save_tree(self.record, {"result": result, "entries": sorted(cache.used)})


def can_use_gpu() -> bool:
    from sonomatch.models.runner import uses_gpu

    return uses_gpu()


def check_stamp(stamp: Path, root: Path) -> None:
    if not stamp.exists():
        raise InputError(
            f"The node {os.uname().nodename} does not see the files in {root}. Mount one shared "
            "folder at the same path on every node, and name it by --storage or SONOMATCH_STORAGE."
        )


def limit_threads(threads: int) -> None:
    """Limit the libraries that are loaded already, and those that will be."""
    from threadpoolctl import threadpool_limits

    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    threadpool_limits(threads)
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(threads)


@functools.cache
def source_digest(package: str) -> str:
    """Of a package's code, so that no run mixes the results of two versions."""
    folders = getattr(sys.modules.get(package), "__path__", ())
    files = [file for folder in folders for file in Path(folder).rglob("*.py")]
    return digest([file.read_bytes() for file in sorted(files)])
