"""How far redrawing or re-exporting a scan moves its answer, and which images get none.

`python benchmarks/steadiness.py DATA REBUILD`, where REBUILD is the --out of `sonomatch pretrained
rebuild`. BrEaST is answered by the classifier and the finder that were trained without it, and
OASBUD by `pretrained`. The changes here share no code with the augmentations of training.
"""

import io
import sys
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image, ImageDraw
from unfamiliar import unfamiliar_scans

from sonomatch.api import Run, load_cohort, load_model
from sonomatch.imaging.bmode import SWEEP_DB
from sonomatch.imaging.crop import bounds
from sonomatch.imaging.perturb import Perturbation, perturb
from sonomatch.imaging.scan import withhold
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.finder.ready_made import ready_made_finders
from sonomatch.models.saved.model import Mass
from sonomatch.progress import track
from sonomatch.stats import robustness
from sonomatch.stats.roc import auc

MASSES = 40  # Of each set, evenly spaced.


def picture(scan):
    return Image.fromarray(np.rint(scan.pixels * 255).astype(np.uint8))


def redone(scan, image, outline=None):
    outline = scan.outline if outline is None else outline
    return replace(scan, pixels=np.asarray(image) / np.float32(255), outline=outline)


def scaled(scan, factor):
    size = [round(side * factor) for side in scan.pixels.shape[::-1]]
    outline = Image.fromarray(scan.outline).resize(size, Image.Resampling.NEAREST)
    return redone(scan, picture(scan).resize(size, Image.Resampling.BICUBIC), np.array(outline))


def polygon(scan):
    """The outline's furthest pixel in each of ten directions from its centre."""
    points = np.argwhere(scan.outline)
    offsets = (points - points.mean(axis=0)) / points.std(axis=0)
    angles, radii = np.arctan2(*offsets.T), np.hypot(*offsets.T)
    near = [np.cos(angles - a) > 0.995 for a in np.linspace(0, 2 * np.pi, 10, endpoint=False)]
    corners = [tuple(points[np.argmax(radii * own)][::-1]) for own in near if own.any()]
    drawn = Image.new("1", scan.pixels.shape[::-1])
    ImageDraw.Draw(drawn).polygon(corners, fill=1)
    return replace(scan, outline=np.array(drawn))


def box(scan, looseness, kind):
    top, bottom, left, right = bounds(scan.outline)
    down, across = round(looseness / 2 * (bottom - top)), round(looseness / 2 * (right - left))
    outline = np.zeros_like(scan.outline)
    outline[max(top - down, 0) : bottom + down, max(left - across, 0) : right + across] = True
    return replace(scan, outline=outline, outline_kind=kind)


def point(scan):
    inside = np.argwhere(scan.outline)
    outline = np.zeros_like(scan.outline)
    outline[tuple(inside[np.abs(inside - inside.mean(axis=0)).sum(axis=1).argmin()])] = True
    return replace(scan, outline=outline, outline_kind="point")


def calipers(scan):
    image, (top, bottom, left, right) = picture(scan), bounds(scan.outline)
    draw, x, y = ImageDraw.Draw(image), (left + right) // 2, (top + bottom) // 2
    for u, v in [(left, y), (right, y), (x, top), (x, bottom)]:
        draw.line([(u - 7, v), (u + 7, v)], 230, 2)
        draw.line([(u, v - 7), (u, v + 7)], 230, 2)
    draw.point(
        [(u, y) for u in range(left, right, 6)] + [(x, v) for v in range(top, bottom, 6)], 230
    )
    return redone(scan, image)


def framed(scan, margins, text=""):
    image = Image.fromarray(np.pad(np.asarray(picture(scan)), margins))
    ImageDraw.Draw(image).text((10, 8), text, 255, font_size=16)
    return redone(scan, image, np.pad(scan.outline, margins))


def jpeg(scan):
    picture(scan).save(file := io.BytesIO(), "jpeg", quality=75)
    return redone(scan, Image.open(file))


CHANGES = {
    "half size": lambda scan: scaled(scan, 0.5),
    "double size": lambda scan: scaled(scan, 2),
    "polygon": polygon,
    "rectangular mask": lambda scan: box(scan, 0, "mask"),
    "box 30% loose": lambda scan: box(scan, 0.3, "box"),
    "point": point,
    "no outline": lambda scan: withhold(scan, "place"),
    "calipers": calipers,
    "banner": lambda scan: framed(
        scan, ((60, 0), (0, 0)), "BREAST  12:31:05  MI 0.9\nL12-5  FR 28"
    ),
    "borders": lambda scan: framed(scan, ((50, 70), (120, 90))),
    "JPEG": jpeg,
}
FOILS = {
    "inverted": lambda scan: replace(scan, pixels=1 - scan.pixels),
    "upside-down": lambda scan: replace(scan, pixels=scan.pixels[::-1], outline=scan.outline[::-1]),
}


def measure(model, cohort):
    rows = np.linspace(0, len(cohort.masses) - 1, MASSES).astype(int)
    scans = [cohort.scans(row)[0] for row in rows]
    seconds = {}

    def answers(name, change):
        start, changed = perf_counter(), [change(scan) for scan in scans]
        found = [model.predict(Mass([scan])) for scan in track(changed, name)]
        seconds[name] = (perf_counter() - start) / len(scans)
        return np.array([each.probability for each in found], float)

    plain, threshold = answers("as it is", lambda scan: scan), model.classifiers[0].threshold
    for name, change in CHANGES.items():
        changed = answers(name, change)
        both = ~np.isnan(changed + plain)
        flips = ((changed >= threshold) != (plain >= threshold))[both].sum()
        print(
            f"  {name:<18}mean change {np.abs(changed - plain)[both].mean():.3f}, {flips} calls "
            f"flip, {np.isnan(changed).sum()} no answer, {seconds[name]:.2f} s a scan"
        )
    for name, change in FOILS.items():
        print(f"  {name:<18}no answer for {np.isnan(answers(name, change)).sum()} of {len(scans)}")
    labels = cohort.masses.label.to_numpy()[rows]
    ends = [Perturbation("threshold", decibels) for decibels in (SWEEP_DB[0], SWEEP_DB[-1])]
    swept = np.c_[plain, *(answers("threshold", lambda s, e=end: perturb(s, e)) for end in ends)]
    swept = np.where(np.isnan(swept), 1 - labels[:, None], swept)
    worst = auc(labels, robustness.bounds(labels, swept)[0])
    print(f"  AUC {auc(labels, swept[:, 0]):.3f}; worst bound at 45, 50 and 55 dB {worst:.3f}")


def main(data, rebuild):
    run, pretrained = Run.open(rebuild / "train"), load_model("pretrained")
    tested = run.table("predictions").merge(run.table("cases"), on=["lesion", "patient"])
    fold = tested.fold[tested.dataset == "BrEaST"].iloc[0]
    finder = ready_made_finders(Runtime().folder, pretrained.finder.weights.precision).without[
        "BrEaST"
    ]
    unseen = load_model(run.path / "folds" / f"recommended-{fold}")
    for name, model in [
        ("breast", unseen.model_copy(update={"finder": finder})),
        ("oasbud_bmode", pretrained),
    ]:
        print(name)
        measure(model, load_cohort(data / "data" / name))
    refused = {}
    for kind, scan in unfamiliar_scans(seed=1):
        for given in (scan, withhold(scan, "place")):
            refused.setdefault(kind, []).append(
                pretrained.predict(Mass([given])).probability is None
            )
    print("No answer:", {kind: f"{sum(own)} of {len(own)}" for kind, own in refused.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
