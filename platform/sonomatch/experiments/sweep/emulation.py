"""On RF, how closely thresholds emulated from the 50 dB image agree with real ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sonomatch.experiments.features import Request
from sonomatch.experiments.staging import load_scan
from sonomatch.experiments.study import Study
from sonomatch.experiments.sweep.arms import SweepArm
from sonomatch.experiments.sweep.grid import Grid, Swept
from sonomatch.imaging.bmode import REFERENCE_DB
from sonomatch.imaging.crop import make_crops
from sonomatch.imaging.perturb import Perturbation, perturb
from sonomatch.imaging.pictures import PICTURE_PX, picture_crop
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.progress import track
from sonomatch.stats.roc import auc


def with_emulations(study: Study, grid: Grid, arm: SweepArm) -> SweepArm:
    """The arm with more features to score: the emulations of the grid's extreme thresholds."""
    usual = arm.extractor.preprocessing
    if usual.reconstructions != (1.0,):  # Its augmentations are emulations already.
        return arm
    extractors = [
        arm.extractor.model_copy(update={"preprocessing": _emulating(usual, [threshold])})
        for threshold in grid.extremes
    ]
    with study.run.timed("features"):
        features = study.features([Request(extractor) for extractor in extractors])
    return replace(arm, features=(*arm.features, *features))


def emulation_table(
    study: Study, grid: Grid, preprocessing: Preprocessing, swept: Swept
) -> pd.DataFrame:
    """emulation.csv: the test masses' first crops in grey levels, and any emulated scores."""
    thresholds = list(grid.extremes)
    plain = preprocessing.unaugmented().model_copy(update={"normalise": "none"})
    means, largest = [], []
    for row in track(swept.predictions.index, "Checking the emulation"):
        scan = load_scan(study.session.work, study.digests[row][0])
        real = [picture_crop(perturb(scan, Perturbation(value=db)), plain) for db in thresholds]
        emulated = make_crops(scan, _emulating(plain, thresholds), PICTURE_PX)
        gaps = 255 * np.abs([a.pixels - b.pixels for a, b in zip(real, emulated, strict=True)])
        means.append(gaps.mean(axis=(1, 2), dtype=float))
        largest.append(gaps.max(axis=(1, 2)))
    table = pd.DataFrame(
        {
            "threshold_db": thresholds,
            "mean_grey_difference": np.mean(means, axis=0),
            "largest_grey_difference": np.max(largest, axis=0),
        }
    )
    emulations = swept.ranked[:, grid.width :].T
    if not len(emulations):
        return table
    truths, labels = swept.ranked[:, list(grid.extremes.values())].T, swept.predictions.label
    return table.assign(
        model=swept.name,
        auc=[auc(labels, column) for column in truths],
        emulated_auc=[auc(labels, column) for column in emulations],
        mean_probability_difference=np.abs(truths - emulations).mean(axis=1),
        largest_probability_difference=np.abs(truths - emulations).max(axis=1),
    )


def _emulating(preprocessing: Preprocessing, thresholds: Sequence[float]) -> Preprocessing:
    factors = tuple(threshold / REFERENCE_DB for threshold in thresholds)
    return preprocessing.model_copy(update={"reconstructions": factors})
