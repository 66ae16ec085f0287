"""How well the label can be told without looking at the tissue."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.data.audit.survey import View
from sonomatch.data.cohorts.columns import is_verdict
from sonomatch.data.cohorts.folds import groups_of_rarer_class, inner_folds
from sonomatch.data.tables.cells import column_key, is_missing
from sonomatch.stats.roc import auc

FOLDS = 5
MAX_CATEGORIES = 30
WARN_AUC = 0.7
GIVEAWAY_AUC = 0.95
# Many candidates are tried, so each must stand this many standard errors above chance.
ABOVE_CHANCE = 3
DRAWN = ("mask", "box")
DOPPLER, CALIPERS = "colour Doppler", "burnt-in calipers"

Masses = Sequence[Sequence[View]]


def find_shortcuts(
    masses: pd.DataFrame, views: Masses, covariates: Sequence[str]
) -> list[dict[str, Any]]:
    """Each candidate's `name`, `kind`, cross-validated `auc` and `warning`, best first.

    Empty if a class has too few patients to cross-validate. What was detected on no image is left
    out: its AUC of 0.5 would read as a finding, though the detector may have missed it.
    """
    if groups_of_rarer_class(masses) < FOLDS:
        return []
    labels = masses["label"].to_numpy()
    folds = inner_folds(masses, np.arange(len(masses)), FOLDS, seed=0)
    benign, malignant = masses.groupby("label")["group"].nunique()
    chance = 0.5 + ABOVE_CHANCE * np.sqrt((benign + malignant + 1) / (12 * benign * malignant))
    shortcuts = []
    for name, kind, features in _candidates(masses, views, covariates):
        # A mean over folds: pooled scores would rank the folds' prevalences too.
        score = np.mean([auc(labels[b], _predict(features, labels, a, b)) for a, b in folds])
        limit = GIVEAWAY_AUC if kind == "covariate" else WARN_AUC
        warning = bool(score >= max(limit, chance)) and kind != "verdict"
        shortcuts.append({"name": name, "kind": kind, "auc": float(score), "warning": warning})
    return sorted(shortcuts, key=lambda shortcut: -shortcut["auc"])


def describe(shortcut: dict[str, Any]) -> str:
    """A finding for a shortcut that has a warning."""
    name, score = shortcut["name"], shortcut["auc"]
    if shortcut["kind"] == "outline":
        start = f"The outline alone, without any pixel, predicts the label with AUC {score:.3f}."
        if score >= GIVEAWAY_AUC:
            return (
                f"{start} The outlines give the label away, so a good result from a model that "
                "sees them is not evidence that it can read the images."
            )
        return (
            f"{start} Shape is a real sign, but whoever drew it may have known the diagnosis: "
            "judge a model that sees the outline against this figure."
        )
    if shortcut["kind"] == "covariate":
        return (
            f"The covariate {name} alone predicts the label with AUC {score:.3f}. Check that it "
            "was known before the diagnosis."
        )
    subject = f"the column {name}" if shortcut["kind"] == "column" else name
    return (
        f"Possible shortcut: {subject} alone predicts the label with AUC {score:.3f}. If it is "
        "visible in the images, a model could reach that AUC without looking at the mass."
    )


def _predict(
    features: np.ndarray, labels: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """Categories [masses] score their share of cancers; numbers [masses, n] are regressed."""
    if features.ndim == 1:
        codes, size = features[train], features.max() + 1
        cancers = np.bincount(codes, labels[train], size) + labels[train].mean()
        return (cancers / (np.bincount(codes, minlength=size) + 1))[features[test]]
    from sklearn.linear_model import LogisticRegression

    scaled = (features - features[train].mean(axis=0)) / (features[train].std(axis=0) + 1e-3)
    model = LogisticRegression(solver="newton-cholesky")
    return model.fit(scaled[train], labels[train]).decision_function(scaled[test])


def _candidates(
    masses: pd.DataFrame, views: Masses, covariates: Sequence[str]
) -> Iterator[tuple[str, str, np.ndarray]]:
    drawn = [[view.shape for view in mass if view.outline_kind in DRAWN] for mass in views]
    if any(drawn):
        # A point or a whole frame has no shape to tell; "kind of outline" covers those.
        usual = np.mean([shape for shapes in drawn for shape in shapes], axis=0)
        yield "outline", "outline", np.array([np.mean(s, axis=0) if s else usual for s in drawn])

    # A size can mark a scanner, whatever its order among the others.
    sizes = pd.Series([str(mass[0].size_px) for mass in views])
    common = sizes.value_counts().loc[lambda counts: counts >= FOLDS].index[:MAX_CATEGORIES]
    logs = np.log([mass[0].size_px for mass in views])
    yield "image size", "image", np.column_stack([logs, *(sizes == size for size in common)])

    for name, detected in {
        DOPPLER: [any(view.doppler for view in mass) for mass in views],
        CALIPERS: [any(view.calipers for view in mass) for mass in views],
    }.items():
        if any(detected):
            yield name, "image", np.array(detected, int)
    for name, values in {
        "kind of outline": [mass[0].outline_kind for mass in views],
        "number of views": masses["images"],
        "data set": [mass[0].entry.dataset for mass in views],
    }.items():
        if (codes := pd.factorize(pd.Series(values))[0]).any():
            yield name, "image", codes

    for name in covariates:
        values, missing = masses[name].to_numpy(), masses[name].isna().to_numpy()
        yield name, "covariate", np.column_stack([np.where(missing, 0, values), missing])
    for key in dict.fromkeys(key for mass in views for key in mass[0].entry.cells):
        cells = (mass[0].entry.cells.get(key, "") for mass in views)
        codes, names = pd.factorize(
            pd.Series(["" if is_missing(c) else c.casefold() for c in cells])
        )
        categorical = 1 < len(names) <= min(MAX_CATEGORIES, len(masses) / 2)
        if categorical and key not in map(column_key, covariates):
            yield key, "verdict" if is_verdict(key) else "column", codes
