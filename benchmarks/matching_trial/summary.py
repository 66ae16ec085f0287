"""The trial's table: python benchmarks/matching_trial/summary.py MASSES.npz OUT

An AUC is the mean over the fits: on each one's test masses for BrEaST, and on all masses for
OASBUD. The interval of a difference is from 2,000 paired resamples of the patients, and takes the
fits as given.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from masses import FOLDS, SEEDS
from run import SEARCH, name_of
from variants import COMPARISONS, without_layer

from sonomatch.models.backbones.backbone import IMAGENET_SCALE
from sonomatch.stats.bootstrap import Ranking, resample

TESTED = ("BrEaST", "OASBUD")


def compare(images: pd.DataFrame, plain: list[dict], matched: list[dict]) -> list[str]:
    """On one set's images: the AUC without the layer, with it, and their difference."""
    masses = images.groupby("masses").first()
    labels, groups = masses.labels.to_numpy(bool), masses.groups.factorize()[0]

    def ranking(fit: dict) -> tuple[np.ndarray, Ranking]:
        scores = pd.Series(fit["scores"], fit["rows"]).groupby(images.masses).mean()
        rows = scores.index.to_numpy(int)
        return rows, Ranking(labels[rows], scores.to_numpy())

    arms = [list(map(ranking, fits)) for fits in (plain, matched)]

    def aucs(weights: np.ndarray) -> np.ndarray:
        return np.mean(
            [[each.curves(weights[rows]).auc() for rows, each in arm] for arm in arms], 1
        )

    resampled = resample(labels, groups, aucs, replicates=2000, seed=0)
    low, high = np.quantile(resampled[1] - resampled[0], [0.025, 0.975])
    before, after = aucs(np.ones((len(labels), 1), np.int32))[:, 0]
    return [f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f} ({low:+.3f} to {high:+.3f})"]


def main(masses: str, out: Path) -> None:
    with np.load(masses) as stored:
        images = pd.DataFrame({key: stored[key] for key in ("sets", "masses", "groups", "labels")})
    done = {file.stem: json.loads(text) for file in out.iterdir() if (text := file.read_text())}
    pairs = {}
    for name, variant in COMPARISONS.items():
        arms = name_of(without_layer(variant)), name_of(variant)
        folds = [k for k in range(SEEDS * FOLDS) if all(f"{arm}-{k}" in done for arm in arms)]
        pairs[name] = [[done[f"{arm}-{k}"] for k in folds] for arm in arms]
    searched = done.get(SEARCH, {})
    for kind in dict.fromkeys(key.split(",")[0] for key in searched):
        pairs[f"Direct search, {kind}"] = [searched[f"{kind}, {arm}"] for arm in ("usual", "found")]
    print(f"Fits; median best epoch and change of slope; without, with, gain on each of {TESTED}")
    for name, (plain, matched) in pairs.items():
        if matched:
            epoch = np.median([1 + np.argmax(fit.get("validation", 0)) for fit in matched])
            moved = np.median(
                [abs(np.divide(fit["layer"][0], IMAGENET_SCALE) - 1).max() for fit in matched]
            )
            cells = [
                x for each in TESTED for x in compare(images[images.sets == each], plain, matched)
            ]
            print(f"| {name} | {len(matched)} | {epoch:g} | {moved:.0%} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
