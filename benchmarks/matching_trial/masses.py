"""The trial's images in one small file: python benchmarks/matching_trial/masses.py DATA OUT.npz

It keeps each mass's surroundings and box, and BrEaST's folds, so that the machine with the GPU
needs neither the data sets nor sonomatch's readers.
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from sonomatch.imaging.crop import (
    Crop,
    bounds,
    crop_window,
    inscribed_ellipse,
    make_crops,
    square_pixels,
)
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.imaging.scan import Scan
from sonomatch.models.features.pooling import regions

SETS = {"BrEaST": "breast", "BUSI": "busi", "OASBUD": "oasbud_bmode/manifest.csv"}
SEEDS, FOLDS = 3, 5
TRAIN, VALIDATION, TEST = 1, 2, 3
USUAL = Preprocessing()


@dataclass(frozen=True)
class Images:
    """One row an image. `roles` [seeds × folds, images] is zero outside BrEaST."""

    scans: list[Scan]
    sets: np.ndarray
    masses: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    roles: np.ndarray

    @classmethod
    def read(cls, file: str) -> Images:
        with np.load(file) as stored:
            columns = dict(stored)
        scans = []
        files = np.split(columns.pop("files"), columns.pop("ends")[:-1])
        for encoded, (top, bottom, left, right) in zip(files, columns.pop("boxes"), strict=True):
            pixels = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE) / np.float32(255)
            box = np.zeros(pixels.shape, bool)
            box[top:bottom, left:right] = True
            scans.append(Scan(pixels, box))
        return cls(scans, **columns)

    def crops(self, normalise: str, size: int) -> np.ndarray:
        """float16 [images, 6, 2, size, size]: `sonomatch finetune`'s crops, and their regions.

        Each region is one bit of the second plane.
        """
        steps = Preprocessing(median_px=1, normalise=normalise)

        def planes(crop: Crop) -> list[np.ndarray]:
            areas = regions(inscribed_ellipse(crop.outline))
            return [crop.pixels, np.packbits(areas, axis=0, bitorder="little")[0]]

        crops = [list(map(planes, make_crops(scan, steps, size))) for scan in self.scans]
        return np.array(crops, np.float16)


def surroundings(scan: Scan) -> Scan:
    scan = square_pixels(scan)
    filtered = cv2.medianBlur(np.ascontiguousarray(scan.pixels), USUAL.median_px)
    rows, left = crop_window(scan, USUAL, min(USUAL.shifts_px))
    window = rows, slice(left.start, crop_window(scan, USUAL, max(USUAL.shifts_px))[1].stop)
    return replace(scan, pixels=filtered[window], outline=scan.outline[window])


def write(shared: Path, file: str) -> None:
    from sonomatch.data.cohorts.folds import make_folds
    from sonomatch.data.load_cohort import load_cohort

    rows, files, boxes = [], [], []
    for name, path in SETS.items():
        cohort = load_cohort(shared / "data" / path)
        if name == "BrEaST":  # It comes first, and has one image a mass.
            folds = [f for seed in range(SEEDS) for f in make_folds(cohort.masses, FOLDS, seed)]
        for row, mass in cohort.masses.iterrows():
            for scan in map(surroundings, cohort.scans(row)):
                rows.append((name, row, mass.group, mass.label))
                files.append(cv2.imencode(".webp", np.rint(scan.pixels * 255).astype(np.uint8))[1])
                boxes.append(bounds(scan.outline))
    roles = np.zeros((len(folds), len(rows)), np.int8)
    for role, fold in zip(roles, folds, strict=True):
        role[fold.train], role[fold.validation], role[fold.test] = TRAIN, VALIDATION, TEST
    columns = dict(
        zip(("sets", "masses", "groups", "labels"), zip(*rows, strict=True), strict=True)
    )
    ends = np.cumsum([len(each) for each in files])
    np.savez(file, files=np.concatenate(files), ends=ends, boxes=boxes, roles=roles, **columns)


if __name__ == "__main__":
    write(Path(sys.argv[1]), sys.argv[2])
