"""What an SVM run did, in sentences for a paper's methods."""

from collections.abc import Sequence

from sonomatch.experiments.svm.matching_layers import Layers
from sonomatch.experiments.svm.settings import SvmSettings
from sonomatch.experiments.svm.trial import Rows
from sonomatch.models.features.feature_extractor import FeatureExtractor


def describe(
    settings: SvmSettings,
    extractors: Sequence[FeatureExtractor],
    folds: Sequence[Rows],
    layers: Layers | None,
    best: str,
    *,
    split: bool,
) -> list[str]:
    networks = "; ".join(settings.title_of(each.network) for each in extractors)
    counts = " or ".join(map(str, sorted({len(rows.inner) for rows in folds})))
    inner = f"{counts} inner patient-grouped folds"
    tested = "the manifest's test patients" if split else f"{len(folds)} patient-grouped folds"
    tested = "each held-out level" if settings.hold_out else tested
    chosen = (
        "AUC on the manifest's validation patients" if folds[0].given else f"mean AUC over {inner}"
    )
    kernels = f" and RBF kernels with γ in {_listed(settings.gamma)}" if settings.gamma else ""
    return [
        settings.preprocessing.describe(),
        *filter(None, [settings.hold_out_design]),
        f"Features came from frozen networks ({networks}): each stage's global average "
        "pooling, l2-normalised and joined (MP), and the first dense layer or final pooled vector "
        "(FC). Those with no variance in training were dropped"
        + (", and the rest standardised on the training crops." if settings.standardise else "."),
        *([layers.describe()] if layers else []),
        "Support vector machines were trained on every augmentation, with class weights inversely "
        f"proportional to class frequencies, and tested on {tested}.",
        f"The grid held C in {_listed(settings.c)}, for the linear kernel{kernels}. The setting "
        f"with the highest {chosen} was refitted on all patients outside the test set; settings "
        "with almost constant scores were passed over.",
        ("Each crop's score" if settings.paper else "A mass's mean score")
        + f" was calibrated by Platt's method on out-of-fold scores from {inner}, "
        f"which also fixed the threshold for a sensitivity of {settings.target_sensitivity:g}."
        + " A mass's probability was the mean of its crops' probabilities."
        * settings.paper,
        f"The saved model is {best}, which had the highest validation AUC.",
    ]


def _listed(values: Sequence[float]) -> str:
    return ", ".join(f"{value:g}" for value in sorted(set(values)))
