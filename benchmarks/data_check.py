"""The data check: duplicates against the published audit of BUSI, and its cost on larger sets.

python benchmarks/data_check.py DATA, where DATA holds data/busi, data/breast and reference/.

The largest set is 31 bent versions of BUSI at half its size: 20,615 images, of which every other
has no outline. Versions of one image look alike, which is the hard case for the search for copies.
"""

import csv
import json
import sys
import tempfile
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

import cv2
import pandas as pd
from workloads import run_command, write_versions

from sonomatch.data.layouts.recognise import read_listing


def measure(data: Path) -> dict[str, Any]:
    busi, busi_cost = _check(data / "data/busi")
    breast, breast_cost = _check(data / "data/breast")
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold = (
            _check(write_versions(data / "data/busi", Path(scratch, "set.csv"), range(count)))[1]
            for count in (1, 10)
        )
    with tempfile.TemporaryDirectory() as scratch:
        largest = _check(write_largest(data / "data/busi", Path(scratch)))[1]
    return {
        "busi": busi_cost | _against_audit(busi, data),
        "breast": breast_cost | {"false_groups": len(breast["duplicate_groups"])},
        "scaling": {"1x": once, "10x": tenfold, "31x at half size": largest},
    }


def write_largest(busi: Path, folder: Path) -> Path:
    listing = read_listing(busi)
    table = listing.table[listing.table["label"].str.lower() != "normal"].copy()
    for key in ("image", "mask"):
        for number, name in table[key].items():
            grey = cv2.imread(str(listing.folder / name), cv2.IMREAD_GRAYSCALE)
            how = cv2.INTER_AREA if key == "image" else cv2.INTER_NEAREST
            small = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=how)
            cv2.imwrite(str(folder / f"{key}{number}.png"), small)
        table[key] = [f"{key}{number}.png" for number in table.index]
    table[["image", "mask", "label"]].to_csv(folder / "small.csv", index=False)
    rows = pd.read_csv(write_versions(folder / "small.csv", folder / "set.csv", range(31)))
    rows.loc[1::2, "mask"] = None
    rows.to_csv(folder / "set.csv", index=False)
    return folder / "set.csv"


def _check(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    printed, cost = run_command("data", "check", path, "--json")
    report = json.loads(printed)
    return report, cost | {"images": report["images"] + len(report["excluded"])}


def _pairs(groups: Iterable[Iterable[str]]) -> set[tuple[str, str]]:
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


def _against_audit(report: dict[str, Any], data: Path) -> dict[str, float]:
    """Pairs of benign and malignant images; normals are excluded before they are opened."""
    with (data / "reference/busi_duplicates.csv").open(encoding="utf-8-sig") as file:
        groups = [
            row["Filename"].strip("{}").split("&") for row in csv.DictReader(file, delimiter=";")
        ]
    truth = _pairs([name for name in group if not name.startswith("normal")] for group in groups)
    found = _pairs([Path(image).stem for image in group] for group in report["duplicate_groups"])
    return {
        "true_pairs": len(truth),
        "found_pairs": len(found),
        "recall": len(found & truth) / len(truth),
        "precision": len(found & truth) / len(found),
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1])), indent=2))
