"""The packaged finders on sets that they never saw: `python benchmarks/finder.py DATA`.

DATA holds data/breast, data/busi, data/busi_normal and data/oasbud_bmode. A missed mass has a Dice
of 0. Where an image has several masses, each is matched to the found outline that suits it best.
"""

import sys
from itertools import compress
from pathlib import Path

import numpy as np

from sonomatch.api import TrainSettings, load_cohort
from sonomatch.experiments.pretrained.experiment import held_back, read_normals
from sonomatch.imaging.scan import withhold
from sonomatch.imaging.signature import signature
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.finder.ready_made import ready_made_finders
from sonomatch.progress import track

MOST_MASSES = 252  # Of a set, evenly spaced.


def dice(truth, found):
    outlines = [scan.outline for scan in found if scan.outline_kind == "found"]
    return max((2 * (truth & o).sum() / (truth.sum() + o.sum()) for o in outlines), default=np.nan)


def main(data):
    runtime = Runtime()
    finders = ready_made_finders(runtime.folder, TrainSettings().precision)
    for name in ("breast", "busi", "oasbud_bmode"):
        cohort = load_cohort(data / "data" / name)
        finder = finders.without.get(cohort.name, finders.full)
        rows = np.unique(np.linspace(0, len(cohort.masses) - 1, MOST_MASSES).astype(int))
        results = []
        for row in track(rows, name):
            for scan in cohort.scans(row):
                found = (finder.find(withhold(scan, w), runtime) for w in ("place", "outline"))
                results.append([cohort.masses.label[row], *(dice(scan.outline, f) for f in found)])
        labels, bare, boxed = np.array(results).T
        missed = np.isnan(bare)
        print(
            f"{name}, {len(bare)} images: Dice {np.nan_to_num(bare).mean():.3f} (median "
            f"{np.median(np.nan_to_num(bare)):.3f}; {np.nanmean(bare):.3f} where found), "
            f"{missed.sum()} missed of which {labels[missed].sum():.0f} cancers; from a box "
            f"{boxed.mean():.3f}"
        )
    normals = read_normals(data / "data/busi_normal")
    unseen = list(compress(normals, held_back(np.stack([signature(scan) for scan in normals]))))
    for name, finder, scans in [
        ("The finder without BUSI", finders.without["BUSI"], normals),
        ("The full finder, on those held back", finders.full, unseen),
    ]:
        kinds = [finder.find(scan, runtime)[0].outline_kind for scan in track(scans, "normal")]
        print(f"{name}: nothing found on {kinds.count('missed')} of {len(kinds)} normal images")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
