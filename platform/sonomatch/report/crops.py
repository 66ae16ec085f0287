"""The pictures of masses in a run folder. Any of them may be missing."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from sonomatch.imaging.display import contours
from sonomatch.imaging.pictures import MM_PER_INCH
from sonomatch.report.figures.robustness import Flip
from sonomatch.report.viewer import COLOURS, HEAT_MAP, Viewer
from sonomatch.runs.run import CONTEXT, Run
from sonomatch.stats.panel import KEY
from sonomatch.stats.robustness import flipped

LAYERS = {COLOURS: "colour", HEAT_MAP: "heat"}  # From the lowest up.


def _read(file: Path) -> bytes | None:
    """A PNG, unless it is missing or damaged."""
    try:
        content = file.read_bytes()
        _picture(content).load()
    except OSError:
        return None
    return content


def _picture(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content), formats=["PNG"])


def mass_viewer(run: Run, crop: str, *, layers: bool) -> Viewer | None:
    """A mass in its surroundings or, from a run that kept no more, stretched to a square.

    `layers` adds the heat map and the matching layer's colours of the run's explained model.
    """
    folder, name = run.path / "crops", Path(crop).name
    stretched = not (folder / CONTEXT / f"{name}.png").is_file()
    stem = folder / name if stretched else folder / CONTEXT / name
    if not (content := _read(Path(f"{stem}.png"))):
        return None
    grey, mask = _picture(content), _read(Path(f"{stem}_outline.png"))
    outline = _picture(mask).convert("L") if mask else None
    dpi, _ = grey.info.get("dpi", (None, None))
    return Viewer(
        content,
        (outline or grey).size,
        aspect=None if stretched else grey.width / grey.height,
        width_mm=dpi and grey.width * MM_PER_INCH / dpi,
        outlines=[contours(np.asarray(outline) > 127)] if outline else [],
        layers={
            label: [layer]
            for label, kind in LAYERS.items()
            if layers and (layer := _read(Path(f"{stem}_{kind}.png")))
        },
    )


def pictured_flips(run: Run) -> list[Flip]:
    """The masses in crops/sweep/ whose call flips, for each model; the widest swing first."""
    files: dict[str, dict[float, Path]] = {}
    for file in sorted((run.path / "crops" / "sweep").glob("*_*.png")):
        crop, _, decibels = file.stem.rpartition("_")
        files.setdefault(crop, {})[float(decibels)] = file
    sweep, cases, predictions = (run.table(name) for name in ("sweep", "cases", "predictions"))
    if sweep is None or cases is None or predictions is None:
        return []
    pictures = {
        crop: {db: content for db, file in found.items() if (content := _read(file))}
        for crop, found in files.items()
    }
    table: pd.DataFrame = sweep.merge(cases.loc[cases.crop.isin(files), [*KEY, "crop"]]).merge(
        predictions[["model", *KEY, "threshold"]]
    )
    flips = []
    for _, rows in table.sort_values("threshold_db").groupby(["model", "crop"]):
        first = rows.iloc[0]
        probabilities = dict(zip(rows.threshold_db.astype(float), rows.probability, strict=True))
        shown = {db: png for db, png in pictures[first.crop].items() if db in probabilities}
        if shown and flipped(np.array([[probabilities[db] for db in shown]]), first.threshold)[0]:
            flips.append(
                Flip(
                    first.model,
                    first.lesion,
                    first.patient,
                    bool(first.label),
                    first.threshold,
                    probabilities,
                    shown,
                )
            )
    return sorted(flips, key=lambda flip: -np.ptp(list(flip.probabilities.values())))
