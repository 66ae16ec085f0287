"""The pictures in a run's crops/ folder."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sonomatch.cluster.session import Session
from sonomatch.cluster.trial import TrialContext
from sonomatch.experiments.features import runs_on, runtime_of
from sonomatch.experiments.staging import load_scan
from sonomatch.imaging.display import Display
from sonomatch.imaging.pictures import picture_crop, png
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.imaging.scan import Scan
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.saved.explain import colour_image, colour_layer, evidence_map, heat_map_of
from sonomatch.models.saved.folder import load_model, model_digest
from sonomatch.models.saved.model import Mass, Model
from sonomatch.runs.atomic import write_bytes
from sonomatch.runs.run import CONTEXT

MASSES_PER_TRIAL = 64
StagedMass = tuple[Sequence[str], dict[str, float]]  # Its scans' digests, and its covariates.


def crop_name(row: int) -> str:
    """Users' ids make poor file names, so pictures go by the mass's row in cases.csv."""
    return f"{row:05d}"


def save_crop(folder: Path, row: int, scan: Scan, preprocessing: Preprocessing) -> None:
    """The mass as the network sees it, and in its surroundings as a reader does."""
    crop, display = picture_crop(scan, preprocessing), Display.around(scan)
    pictures = {
        "{}.png": png(crop.pixels),
        "{}_outline.png": png(crop.outline),
        CONTEXT + "/{}.png": png(display.greys(), display.pixel_mm),
        CONTEXT + "/{}_outline.png": png(display.outline()),
    }
    for name, content in pictures.items():
        write_bytes(folder / name.format(crop_name(row)), content)


def save_explanations(
    session: Session,
    folder: Path,
    masses: Sequence[StagedMass],
    rows_by_model: Mapping[Path, np.ndarray],
) -> None:
    """Each mass's heat map and colour image, from the saved model that was tested on it."""
    cache, trials, network = session.cache, {}, False
    keys: dict[int, str] = {}
    for path, rows in rows_by_model.items():
        model = load_model(path)
        identity = [model_digest(model), *(m.identity(session.device) for m in model.extractors)]
        network |= any(runs_on(extractor, session.device) for extractor in model.extractors)
        keys |= {
            row: cache.key("explanation pictures", identity, repr(masses[row])) for row in rows
        }
        todo = [(keys[row], masses[row]) for row in rows if cache.get(keys[row]) is None]
        for start in range(0, len(todo), MASSES_PER_TRIAL):
            trials[f"explain-{uuid.uuid4().hex[:12]}"] = (
                path,
                todo[start : start + MASSES_PER_TRIAL],
            )
    if trials:
        session.run(_explain_trial, trials, description="Drawing heat maps", network=network)
    for row, key in keys.items():
        for name, content in (cache.get(key) or {}).items():
            write_bytes(folder / name.format(crop_name(row)), content.tobytes())


def _explain_trial(config: tuple[Path, list[tuple[str, StagedMass]]], context: TrialContext) -> int:
    path, todo = config
    model = load_model(path)
    for key, (digests, covariates) in todo:
        mass = Mass([load_scan(context.work, digest) for digest in digests], covariates)
        pictures = _explanation(model, mass, runtime_of(context)).items()
        context.cache.put(key, {name: np.frombuffer(data, np.uint8) for name, data in pictures})
    return len(todo)


def _explanation(model: Model, mass: Mass, runtime: Runtime) -> dict[str, bytes]:
    """PNGs by their names in crops/, with {} for the mass's."""
    display, preprocessing = Display.around(mass.scans[0]), model.extractors[0].preprocessing
    evidence = evidence_map(model, mass, runtime)
    pictures = {
        "{}_heat.png": heat_map_of(model, mass, evidence),
        CONTEXT + "/{}_heat.png": display.heat_layer(evidence, preprocessing),
        "{}_colour.png": colour_image(model, mass),
        CONTEXT + "/{}_colour.png": colour_layer(model, mass, display),
    }
    return {name: content for name, content in pictures.items() if content}
