"""Features of every scan of a cohort: cached by content, computed by Tune trials."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sonomatch.cluster.session import Session
from sonomatch.cluster.trial import Device, TrialContext
from sonomatch.errors import InputError
from sonomatch.experiments.staging import load_scan
from sonomatch.imaging.augment import COPIES_VERSION, augment
from sonomatch.imaging.crop import square_pixels
from sonomatch.imaging.foils import Foil, make_foil
from sonomatch.imaging.perturb import Perturbation, perturb
from sonomatch.imaging.scan import Scan
from sonomatch.models.features.context_extractor import ContextExtractor
from sonomatch.models.features.feature_extractor import Blocks, FeatureExtractor, Runtime
from sonomatch.models.runner import best_batch
from sonomatch.progress import track
from sonomatch.runs.cache import Cache

CROPS_PER_TRIAL = 192  # Seconds of work at least, and little to lose to a failure.


@dataclass(frozen=True)
class Request:
    """An extractor's features of each scan, perturbed, or as its augmented `copy` or a foil."""

    extractor: FeatureExtractor | ContextExtractor
    perturbation: Perturbation = field(default_factory=Perturbation)
    copy: int | Foil | None = None

    def key(self, cache: Cache, device: Device = "cpu") -> str:
        change = self.perturbation
        perturbation = None if change.neutral else [change.sweep, float(change.value)]
        copy = None if self.copy is None else [self.copy, COPIES_VERSION]
        return cache.key("features", self.extractor.identity(device), perturbation, copy)

    def apply(self, scan: Scan) -> Scan:
        if self.copy is None:
            return perturb(scan, self.perturbation)
        scan = square_pixels(scan)
        return (
            augment(scan, self.copy) if isinstance(self.copy, int) else make_foil(scan, self.copy)
        )


def runs_on(extractor: FeatureExtractor | ContextExtractor, device: Device) -> bool:
    """An ONNX file, a hub model or int8 runs on CPUs whatever the device, as its identity says."""
    return device == "cpu" or extractor.identity(device) != extractor.identity("cpu")


@dataclass(frozen=True)
class _Extraction:
    """A trial: the request's features of the staged scans with these `digests`."""

    request: Request
    digests: list[str]

    @property
    def params(self) -> dict[str, Any]:
        return {"backbone": self.request.extractor.backbone, "scans": len(self.digests)}


@dataclass(frozen=True)
class Features:
    """One request's features on shared storage. Small enough to hand to a trial.

    Attributes:
        masses: int [scans]: each scan's row in the cohort's masses, in rising order.
    """

    folder: Path
    masses: np.ndarray

    def block(self, name: str) -> np.ndarray:
        """A read-only map [scans, augmentations, d]."""
        return np.load(self.folder / f"{name}.npy", mmap_mode="r")

    def blocks(self) -> dict[str, np.ndarray]:
        return {file.stem: self.block(file.stem) for file in sorted(self.folder.glob("*.npy"))}

    def scans_of(self, rows: np.ndarray) -> np.ndarray:
        """The scans of these masses, in rising order."""
        return np.flatnonzero(np.isin(self.masses, rows))

    def by_mass(self, values: np.ndarray) -> np.ndarray:
        """[scans, ...] -> [masses, ...], the mean over each mass's scans."""
        starts = np.flatnonzero(np.diff(self.masses, prepend=-1))
        counts = np.bincount(self.masses).reshape(-1, *[1] * (values.ndim - 1))
        return np.add.reduceat(values, starts, dtype=np.float64) / counts


def blocks_by_mass(extractors: Sequence[Features], rows: Iterable[int]) -> Iterator[list[Blocks]]:
    """For each of these masses, each of its scans' blocks from all the extractors."""
    blocks = {name: block for each in extractors for name, block in each.blocks().items()}
    for row in rows:
        scans = extractors[0].scans_of(np.array([row]))
        yield [{name: block[scan] for name, block in blocks.items()} for scan in scans]


def extract(
    session: Session, digests: Sequence[Sequence[str]], requests: Sequence[Request]
) -> list[Features]:
    """`digests` names each mass's staged scans. Only what the cache lacks meets a network."""
    scans = list(chain.from_iterable(digests))
    masses = np.repeat(np.arange(len(digests)), [len(each) for each in digests])
    keys = [request.key(session.cache, session.device) for request in requests]
    tables = {key: _Table(session.work / "features" / Cache.key(key, scans), scans) for key in keys}

    batches: dict[bool, dict[str, _Extraction]] = {}  # By whether their trials may hold a GPU.
    for key, request in track(dict(zip(keys, requests, strict=True)).items(), "Reading the cache"):
        missing = tables[key].fill(session.cache, key)
        step = max(CROPS_PER_TRIAL // request.extractor.preprocessing.augmentations, 1)
        for start in range(0, len(missing), step):
            trials = batches.setdefault(runs_on(request.extractor, session.device), {})
            # The cache is the record of finished work; an old trial's result must not stand in.
            name = f"features-{uuid.uuid4().hex[:12]}"
            trials[name] = _Extraction(request, missing[start : start + step])
    for network, trials in batches.items():
        session.run(_extract_trial, trials, description="Extracting features", network=network)
        session.cache.trim()
    if any(table.fill(session.cache, key) for key, table in tables.items()):
        raise InputError(
            f"{session.cache.root}: expected the features just computed, found some gone. "
            "Free disk space or raise the cache's limit, then run the command again."
        )
    return [Features(tables[key].folder, masses) for key in keys]


class _Table:
    """A request's .npy files, filled a scan at a time so that memory stays flat."""

    def __init__(self, folder: Path, scans: list[str]) -> None:
        self.folder, self.count = folder, len(scans)
        self.missing = dict(enumerate(scans))
        self.offsets: dict[str, int] = {}

    def fill(self, cache: Cache, key: str) -> list[str]:
        """Copy in what the cache has, and return the scans that it lacks."""
        self.folder.mkdir(parents=True, exist_ok=True)
        entries = {row: cache.key(key, digest) for row, digest in self.missing.items()}
        cache.pin(entries.values())
        for row, entry in entries.items():
            if (blocks := cache.get(entry)) is None:
                continue
            for name, values in blocks.items():
                path = self.folder / f"{name}.npy"
                if name not in self.offsets:
                    shape = (self.count, *values.shape)
                    self.offsets[name] = np.lib.format.open_memmap(path, "w+", "f4", shape).offset
                # Not through the map, where a full disk is a crash and not an error.
                with path.open("r+b") as file:
                    file.seek(self.offsets[name] + row * values.nbytes)
                    file.write(values.tobytes())
            del self.missing[row]
        return list(dict.fromkeys(self.missing.values()))


def runtime_of(context: TrialContext) -> Runtime:
    return Runtime(context.cache.weights, context.threads)


def _extract_trial(config: _Extraction, context: TrialContext) -> dict[str, int]:
    request, digests, cache = config.request, config.digests, context.cache
    extractor, key = request.extractor, request.key(cache, context.device)
    todo = [digest for digest in digests if not cache.has(cache.key(key, digest))]
    step = max(best_batch(context.threads) // extractor.preprocessing.augmentations, 1)
    for start in range(0, len(todo), step):
        batch = todo[start : start + step]
        scans = [request.apply(load_scan(context.work, each)) for each in batch]
        for digest, blocks in zip(
            batch, extractor.features_of(scans, runtime_of(context)), strict=True
        ):
            cache.put(cache.key(key, digest), blocks)
    return {"scans": len(digests)}
