"""Train the finder and the recommended model on several sets, and pack them as `pretrained`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.paths import output_path
from sonomatch.cluster.session import keep_workers
from sonomatch.data.layouts.recognise import is_public
from sonomatch.data.load_cohort import load_cohort
from sonomatch.data.read_scan import read_scan
from sonomatch.data.source import ScanSource
from sonomatch.errors import InputError
from sonomatch.experiments.evaluate import evaluate
from sonomatch.experiments.pretrained.card import card_additions
from sonomatch.experiments.pretrained.finder_training import train_finders
from sonomatch.experiments.pretrained.settings import RebuildSettings
from sonomatch.experiments.staging import stage_scan
from sonomatch.experiments.study import Study, open_study
from sonomatch.experiments.train.experiment import cross_validate, plan_folds
from sonomatch.experiments.train.settings import TrainSettings
from sonomatch.imaging.scan import Scan
from sonomatch.imaging.signature import find_copies, signature
from sonomatch.models.features.context_extractor import PICTURES
from sonomatch.models.finder.looks import BACKBONE
from sonomatch.models.finder.ready_made import ALL_SETS, Finders
from sonomatch.models.saved.folder import PRETRAINED, load_model, save_packaged
from sonomatch.progress import track
from sonomatch.runs.run import Run


def rebuild(
    data: Sequence[str | Path],
    out: str | Path,
    settings: RebuildSettings | None = None,
    cluster: ClusterOptions | None = None,
) -> Run:
    """Write the runs `out`/train and `out`/outside-N, and the package's files in `out`/pretrained.

    Returns the training run, in which each set was tested on a model and a finder that never saw
    it. `data` must be two or more sets with drawn outlines.
    """
    settings, out = settings or RebuildSettings(), output_path(Path(out))
    training = TrainSettings(hold_out="set", seed=settings.seed)
    tests = [load_cohort(path) for path in settings.test]
    normals = read_normals(settings.normal) if settings.normal else []
    cohort = load_cohort(data, training.model_copy(update={"subgroup": ("dataset",)}))
    if bare := [s.image for own in cohort.sources for s in own if s.mask is None]:
        raise InputError(
            f"{bare[0]}: expected a drawn outline, which the finder learns from, found none here "
            f"and for {len(bare) - 1} more images. Leave those rows out."
        )
    with keep_workers():
        with open_study(
            "train",
            cohort,
            out / "train",
            training,
            cluster,
            plan=partial(plan_folds, settings=training),
            preprocessing=PICTURES,
            depends_on={"finder": f"{settings.steps} steps, {len(normals)} normal images"},
            precision=training.precision,
        ) as study:
            with study.run.timed("finder"):
                finders = _train_finders(study, normals, settings)
            study.locator.finders, study.locator.boxes = finders, True
            cross_validate(study, training)
        run = Run.open(study.run.path)
        outside = [
            evaluate(run.path, test, out / f"outside-{number}", cluster=cluster)
            for number, test in enumerate(tests, 1)
        ]
    model = load_model(run.path)
    card = model.card | {"name": PRETRAINED} | card_additions(run, outside)
    model = model.model_copy(update={"name": PRETRAINED, "card": card})
    save_packaged(model, finders, out / PRETRAINED)
    return run


def held_back(signatures: np.ndarray) -> np.ndarray:
    """Which normal images no finder is trained on, to test it: a third, with their near-copies."""
    pairs = np.reshape(find_copies(signatures), (-1, 2)).T.astype(int)
    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(signatures),) * 2)
    return connected_components(links, directed=False)[1] % 3 == 0


def read_normals(folder: Path) -> list[Scan]:
    files = sorted(file for file in folder.glob("*.png") if "_mask" not in file.stem)
    if not files:
        raise InputError(f"{folder}: expected PNG pictures with no mass, found none.")
    return [read_scan(ScanSource(file)) for file in track(files, "Reading normal images")]


def _train_finders(study: Study, normals: list[Scan], settings: RebuildSettings) -> Finders:
    # The sets' names become names of files in the package, so a private one gets a number.
    names = enumerate(study.masses.dataset.unique(), 1)
    public = {name: name if is_public(name) else f"set {number}" for number, name in names}
    cohort, masses = study.cohort, study.masses.assign(dataset=study.masses.dataset.map(public))
    views = masses.loc[masses.index.repeat(masses.images), ["dataset", "group"]].assign(
        digest=[name for names in study.digests for name in names],
        image=[f"{source.image} {source.frame}" for own in cohort.sources for source in own],
    )
    views = views.reset_index(drop=True)
    sets_of = masses.groupby("group").dataset.unique()
    images = []
    signatures: dict[str, list[np.ndarray]] = {name: [] for name in masses.dataset.unique()}
    for _, own in views.groupby("image", sort=False):
        name, group = own.dataset.iloc[0], own.group.iloc[0]
        images.append((tuple(own.digest), (name, *sets_of[group]), True))
        signatures[name].append(cohort.signatures[own.index[0]])
    if normals:
        name, marks = masses.dataset.iloc[-1], np.stack([signature(scan) for scan in normals])
        signatures[name] += list(marks)
        with_mass = {index for index, _ in find_copies(marks, cohort.signatures)}
        for index, held in enumerate(held_back(marks)):
            if not held and index not in with_mass:
                digest = stage_scan(study.session.work, normals[index]).digest
                images.append(((digest,), (name,), False))
    finders = train_finders(
        study.session,
        pd.DataFrame(images, columns=["scans", "sets", "has_mass"]),
        study.weights(BACKBONE.name),
        steps=settings.steps,
        seed=settings.seed,
    )
    # The decoders learn from exact tokens, and so serve models of either precision.
    weights = finders[ALL_SETS].weights.at(study.locator.precision)
    finders = {name: own.model_copy(update={"weights": weights}) for name, own in finders.items()}
    return Finders(finders.pop(ALL_SETS), finders, {k: np.stack(v) for k, v in signatures.items()})
