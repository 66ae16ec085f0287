"""A cohort's features as one array, for a user's own estimator."""

import uuid
from pathlib import Path

import numpy as np

from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.session import open_session
from sonomatch.data.cohorts.cohort import Cohort
from sonomatch.experiments.features import Request, extract
from sonomatch.experiments.locate import Locator
from sonomatch.experiments.staging import stage_scan
from sonomatch.experiments.train.settings import TrainSettings
from sonomatch.models.features.context_extractor import ContextExtractor
from sonomatch.models.finder.looks import BACKBONE
from sonomatch.models.weights import Precision, fetch_weights
from sonomatch.progress import track


def features(
    cohort: Cohort,
    backbone: str | Path = BACKBONE.name,
    *,
    weights: str | Path | None = None,
    precision: Precision = "int8",
    cluster: ClusterOptions | None = None,
) -> np.ndarray:
    """The features that `train` classifies, as float32 [masses, d] in the order of `cohort.masses`.

    No label and no other mass shapes a row, so they are safe to compute before any split. A row is
    the mean over the mass's views and their mirror images. A mass without an outline is found, and
    its row is NaN if the finder misses it. Features are cached, so a second call is quick.

    Args:
        cohort: from `load_cohort`.
        backbone: a built-in name, an ONNX file or "hf:OWNER/NAME".
        weights: a file of your own weights for a built-in backbone.
        precision: DINOv2's arithmetic, as in `train`.

    Example:
        >>> cohort = load_cohort("study/manifest.csv")
        >>> x, y = features(cohort, "resnet18"), cohort.masses.label
        >>> cross_val_score(SVC(), x, y, cv=PatientKFold(cohort), scoring="roc_auc")
    """
    settings = TrainSettings.model_validate(
        {"backbone": backbone, "weights": weights, "precision": precision}
    )
    ((name, spec),) = settings.specs.items()
    precision = settings.precision_of(name)
    with open_session(
        cluster or ClusterOptions(), key=uuid.uuid4().hex, in_process=True
    ) as session:
        stored = fetch_weights(spec, session.cache.weights, file=settings.weights_of(name))
        extractor = ContextExtractor(backbone=name, weights=stored.at(precision))
        given = [
            [stage_scan(session.work, scan) for scan in cohort.scans(row)]
            for row in track(range(len(cohort.masses)), "Reading")
        ]
        locator = Locator(session, cohort, boxes=name == BACKBONE.name, precision=precision)
        scans = locator.locate(given)
        digests = [[scan.digest for scan in own] for own in scans]
        (found,) = extract(session, digests, [Request(extractor)])
        rows = np.hstack([found.by_mass(found.block(b).mean(axis=1)) for b in extractor.blocks])
    rows[[own[0].outline_kind == "missed" for own in scans]] = np.nan
    return rows.astype(np.float32)
