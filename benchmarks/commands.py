"""Each command from start to exit: `python benchmarks/commands.py DATA [--size S] [--only NAME]`.

The data are bent versions of BrEaST, which nothing was tuned on. A cold command finds the networks
in the cache, but no features; a warm one follows it. `--backbone tiny` times all but the networks.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from workloads import run_command, write_versions

from sonomatch.runs.cache import Cache, cache_root

SIZES = {"small": (range(1, 2), 6), "1x": (range(1, 2), 1), "10x": (range(1, 11), 1)}
EXPERIMENTS = ("train", "finetune", "sweep", "svm")
NAMES = ("check", "predict", "assess", "evaluate", *EXPERIMENTS)


def measure(data: Path, size: str, folder: Path, names: list[str], backbone: str | None) -> None:
    def show(name: str, *arguments: object) -> None:
        print(size, name, json.dumps(run_command(*arguments)[1]), flush=True)

    def cold_and_warm(*arguments: object) -> None:
        shutil.rmtree(storage / "entries", ignore_errors=True)
        given = [*arguments, "--data", manifest, "--storage", storage]
        show(f"{arguments[0]}, cold", *given, "--out", runs / str(arguments[0]))
        show(f"{arguments[0]}, warm", *given, "--out", folder / f"{arguments[0]}-again")

    versions, step = SIZES[size]
    manifest = write_versions(data / "data/breast", folder / "set.csv", versions, step=step)
    storage, runs = folder / "storage", folder / "runs"
    storage.mkdir()
    (storage / "weights").symlink_to(Cache(cache_root()).weights)
    # At 10×, leaving one out is past its limit, and the SVM's fits dwarf all else.
    flags = {"sweep": ["--folds", 10], "svm": ["--config", folder / "one-view.yaml", "--folds", 2]}
    (folder / "one-view.yaml").write_text("preprocessing: {shifts_px: [0], flip: false}")
    table = pd.read_csv(manifest)

    show("--help", "--help")
    if "check" in names:
        show("data check", "data", "check", manifest)
    if "predict" in names:
        show("predict", "predict", "pretrained", folder / table.image[0])
    if "assess" in names:
        table[["image", "pixel_mm"]].to_csv(folder / "bare.csv", index=False)
        show("assess", "assess", folder / "bare.csv", "--out", folder / "assessed")
    if "evaluate" in names:
        cold_and_warm("evaluate", "pretrained")
        if size != "small":  # Which has too few cancers.
            local = ["--data", manifest, "--storage", storage, "--out", folder / "calibrated"]
            show("calibrate, warm", "calibrate", "pretrained", *local)
    for name in (name for name in EXPERIMENTS if name in names):
        network = ["--backbone", backbone] if backbone else []
        cold_and_warm(name, *network, *(flags.get(name, []) if size == "10x" else []))
    if runs.exists():
        show("compare", "compare", *runs.iterdir())
        show("report", "report", runs, "--out", folder / "report.html")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds data/breast")
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--only", choices=NAMES, action="append")
    parser.add_argument("--backbone", help="for the experiments, in place of their defaults")
    given = parser.parse_args()
    for size in given.size or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(given.data, size, Path(scratch), given.only or list(NAMES), given.backbone)
