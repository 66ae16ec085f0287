"""`sonomatch assess` against assess_torch.py, a batched PyTorch script with the same networks.

Set SONOMATCH_TORCH_PYTHON to the Python of an environment with sonomatch and its `hf` extra. Both
sides get the same distinct BrEaST images, without outlines, and run as whole commands by turns.
A side's start-up is its time on one image, which is taken off for the rate.

    python benchmarks/assess.py DATA                  the ratio and the first answer
    python benchmarks/assess.py DATA memory [MODEL]   peak memory on 252 and on 5,040 images
    python benchmarks/assess.py DATA sizes            found outlines' sizes against drawn ones
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from workloads import run_command

from sonomatch.data.layouts.breast import IMAGES
from sonomatch.data.read_scan import read_scan
from sonomatch.data.source import ScanSource
from sonomatch.findings import measurements

COUNT, ROUNDS = 64, 3


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def measure(data: Path) -> dict[str, Any]:
    torch = [os.environ["SONOMATCH_TORCH_PYTHON"], Path(__file__).with_name("assess_torch.py")]
    ours = [Path(sys.executable).with_name("sonomatch"), "assess"]
    files = sorted((data / "data/breast" / IMAGES).glob("case???.png"))[::4][:COUNT]
    times: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, own in {"one": files[:1], "all": files}.items():
            (root / name).mkdir()
            for file in own:
                shutil.copy(file, root / name)
        seconds(*ours, root / "one", "--out", root / "warm")
        for turn in range(ROUNDS):
            for name in ("one", "all"):
                out = root / f"{name}-{turn}"
                spent = seconds(*ours, root / name, "--out", out)
                times.setdefault(f"assess {name}", []).append(spent)
                spent = seconds(*torch, root / name, root / "torch/results.csv")
                times.setdefault(f"torch {name}", []).append(spent)
        tables = [pd.read_csv(folder / "results.csv") for folder in (out, root / "torch")]
    mine, theirs = (
        table.groupby(table.image.map(os.path.basename)).probability.first() for table in tables
    )
    median = {name: statistics.median(own) for name, own in times.items()}
    rates = {
        side: (COUNT - 1) / (median[f"{side} all"] - median[f"{side} one"])
        for side in ("assess", "torch")
    }
    return {
        "ratios": {"assess": rates["assess"] / rates["torch"]},
        "with_start_up": median["torch all"] / median["assess all"],
        "images_a_second": rates,
        "seconds": times,
        "difference": (mine - theirs).abs().describe().to_dict(),
    }


def memory(data: Path, model: str = "pretrained") -> dict[int, Any]:
    """BrEaST with its outlines, once and twenty times over, as different patients."""
    table, results = pd.read_csv(data / "data/breast_manifest.csv"), {}
    for column in ("image", "mask"):
        table[column] = [data / "data" / name for name in table[column]]
    with tempfile.TemporaryDirectory() as scratch:
        for times in (1, 20):
            rows = pd.concat([table] * times).assign(patient=range(times * len(table)))
            rows.to_csv(manifest := Path(scratch, f"{times}.csv"), index=False)
            out = manifest.with_suffix("")
            results[len(rows)] = run_command("assess", manifest, "--out", out, "--model", model)[1]
    return results


def sizes(data: Path) -> dict[str, Any]:
    """The clearest found mass against the drawn one, on OASBUD, which the finder never saw."""
    folder = data / "data/oasbud_bmode"
    table = pd.read_csv(folder / "manifest.csv")
    table["image"] = [folder / name for name in table.image]
    drawn = pd.DataFrame(
        measurements.measure(read_scan(ScanSource(image, folder / mask, pixel_mm=pixel_mm)))
        for image, mask, pixel_mm in table[["image", "mask", "pixel_mm"]].to_numpy()
    )
    with tempfile.TemporaryDirectory() as scratch:
        table[["image", "pixel_mm"]].to_csv(manifest := Path(scratch, "bare.csv"), index=False)
        run_command("assess", manifest, "--out", Path(scratch, "out"))
        found = pd.read_csv(Path(scratch, "out/results.csv")).drop_duplicates("case")
    found = found.reset_index(drop=True).dropna(subset="width_mm")
    lengths = ["width_mm", "height_mm", "depth_mm"]
    errors = found[lengths] - drawn.loc[found.index, lengths]
    return {
        "images": len(table),
        "measured": len(found),
        "median_drawn": drawn[lengths].median().to_dict(),
        "median_difference": errors.median().to_dict(),
        "absolute_difference": errors.abs().quantile([0.5, 0.9]).to_dict(),
        "same_orientation": (found.orientation == drawn.orientation[found.index]).mean(),
    }


if __name__ == "__main__":
    folder, *what = sys.argv[1:]
    function = {"memory": memory, "sizes": sizes}[what[0]] if what else measure
    print(json.dumps(function(Path(folder).resolve(), *what[1:]), indent=2))
