"""The saved model on new patients, where tuning learns much that the untuned network misses."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from sonomatch.cluster.trial import TrialContext
from sonomatch.data.cohorts.folds import Fold
from sonomatch.experiments.features import Features, runtime_of
from sonomatch.experiments.finetune.arm import Activations, FinetuneArm
from sonomatch.experiments.finetune.settings import FinetuneSettings
from sonomatch.experiments.finetune.trials import Fit, fit_model
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.imaging.scan import Scan
from sonomatch.models.features.feature_extractor import FeatureExtractor
from sonomatch.models.saved.folder import load_model
from sonomatch.models.saved.model import Mass
from sonomatch.models.weights import fetch_weights
from sonomatch.runs.cache import Cache
from sonomatch.stats.operating import threshold_for_sensitivity

TARGET, SEEN, NEW = 0.8, 800, 1000


def draw(labels, random):
    """A cancer's speckle is finer or coarser than a benign mass's."""
    outline = np.pad(np.ones((40, 40), bool), 12)
    for label in labels:
        grain = np.exp(0.3 + random.normal(0, 0.15, 2) + label * random.choice([-0.4, 0.4]))
        speckle = gaussian_filter(random.normal(size=outline.shape), grain)
        yield Scan((0.5 + 0.1 * speckle / speckle.std()).clip(0, 1).astype("f"), outline)


@pytest.mark.slow
def test_the_tuned_model_reaches_its_target_sensitivity(tmp_path, monkeypatch):
    monkeypatch.setattr("sonomatch.experiments.finetune.arm.START_C", 1e-3)  # A weak start.
    rows, labels = np.arange(SEEN + NEW), np.arange(SEEN + NEW) % 2
    scans = list(draw(labels, np.random.default_rng(0)))
    context = TrialContext(Cache(tmp_path), tmp_path)
    extractor = FeatureExtractor(
        backbone="tiny",
        weights=fetch_weights("tiny", context.cache.weights),
        preprocessing=Preprocessing(shifts_px=(0,), flip=False),
    )
    blocks = Activations(**dict(extractor)).features_of(scans[:SEEN], runtime_of(context))
    for name in ("cut", "pooled", "stage3"):
        np.save(tmp_path / name, [each[name] for each in blocks])
    settings, seen = FinetuneSettings(backbone="tiny", target_sensitivity=TARGET), rows[:SEEN]
    fold, features = Fold(0, seen, rows[:0], rows[:0]), Features(tmp_path, seen)
    arm = FinetuneArm(settings, fold, False, extractor, features, labels[seen], seen)

    fit_model(Fit(arm, 1e-2, 4, tmp_path / "model"), context)

    model = load_model(tmp_path / "model")
    answers = [model.predict(Mass([scan]), runtime_of(context)) for scan in scans[SEEN + 1 :: 2]]
    cancers = np.array([answer.probability for answer in answers])
    pooled = arm.pooled()
    untuned = arm.cross_validate(lambda train, rest: arm.linear_start(train)(pooled[rest]), 10)
    other = model.classifiers[0].probability(threshold_for_sensitivity(arm.labels, untuned, TARGET))
    # With 400 cancers to set a threshold and 500 to test it, the standard error is 0.027.
    target = pytest.approx(TARGET, abs=0.08)
    assert np.mean(cancers >= answers[0].threshold) == target
    assert np.mean(cancers >= other) != target  # The untuned network's threshold would not do.
