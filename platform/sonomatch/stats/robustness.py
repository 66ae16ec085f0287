"""How far a sweep of one scanner setting moves a model: the content of robustness.json."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.errors import InputError
from sonomatch.stats import comparison, paper_style
from sonomatch.stats.delong import auc_interval, paired_test
from sonomatch.stats.intervals import estimate, number, proportion
from sonomatch.stats.operating import no_operating_point, operating_point
from sonomatch.stats.options import StatsOptions
from sonomatch.stats.panel import Panel, Rater, count_masses, has_no_answer, rows_of, worst
from sonomatch.stats.roc import auc, has_both_classes

NEUTRAL = {"gain": 0.0, "gamma": 1.0, "jitter": 0.0}
CASES = ("regular", "worst_bound", "best_bound")
ENDS = ("lowest", "highest")  # A mass's probabilities when each image has a setting of its own.
NOTE = (
    "The worst and best cases pick settings by each mass's true label. "
    "They are bounds, not a model's score."
)


def bounds(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mass's most wrong and most right probability among its settings [masses, settings]."""
    malignant = np.asarray(labels, bool)
    low, high = probabilities.min(axis=1), probabilities.max(axis=1)
    return np.where(malignant, low, high), np.where(malignant, high, low)


def flipped(probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Which masses [masses, settings] are called benign at one setting and malignant at another."""
    return (probabilities.min(axis=1) < thresholds) & (probabilities.max(axis=1) >= thresholds)


def summarise_sweep(
    tables: pd.DataFrame | Sequence[pd.DataFrame],
    predictions: pd.DataFrame,
    cases: pd.DataFrame,
    options: StatsOptions = StatsOptions(),  # noqa: B008 (frozen)
    *,
    trained_db: float = 50.0,
    seed: int = 0,
    marks: Sequence[str] = (),
) -> dict[str, Any]:
    """Summarise tables shaped as sweep.csv or perturbations.csv. docs/statistics.md lists the keys.

    `predictions` has the regular probabilities and each mass's decision threshold.
    """
    panel = Panel.from_tables(predictions, cases)
    neutral = NEUTRAL | {"threshold": trained_db}
    sweeps = {}
    for table in [tables] if isinstance(tables, pd.DataFrame) else tables:
        if "sweep" not in table:
            table = table.rename(columns={"threshold_db": "value"}).assign(sweep="threshold")
        for sweep, part in table.groupby("sweep", sort=False):
            sweeps[str(sweep)] = _summarise(panel, part, neutral[sweep], options, seed)
    counts = count_masses(panel.labels, panel.groups)
    return {"marks": list(marks), "note": NOTE, "cases": counts, "sweeps": sweeps}


def _summarise(
    panel: Panel, table: pd.DataFrame, neutral: float, options: StatsOptions, seed: int
) -> dict[str, Any]:
    values = np.unique(table["value"].to_numpy(float))
    models, paper, regular = {}, {}, {}
    for name, part in table.groupby("model", sort=False):
        if name not in panel.models:
            raise InputError(
                f"Expected {name} in predictions.csv, as it is swept; found it absent."
            )
        rater = panel.raters[name]
        grid = _grid(panel, name, part, values)
        usual = grid[:, values == neutral][:, 0] if neutral in values else rater.scores
        regular[name] = Rater("model", usual, rater.thresholds)
        rows = rater.rated
        labels, groups = panel.labels[rows], panel.groups[rows]
        settings = np.c_[usual, grid][rows]
        ends = [_grid(panel, name, part, values, end)[rows] for end in ENDS if end in part]
        reach = np.hstack([settings, *ends])
        scores = dict(zip(CASES, (usual[rows], *bounds(labels, reach)), strict=True))
        thresholds = None if rater.thresholds is None else rater.thresholds[rows]
        result = _model(labels, scores, settings, thresholds, groups)
        if has_both_classes(labels):
            paper[name] = _paper_style(labels, scores, groups, options.replicates, seed)
            for case in CASES:
                result[case]["auc_sd"] = paper[name][case]["auc_sd"]
        models[name] = result
    together = Panel(panel.cases, panel.labels, panel.groups, regular)
    return {
        "values": values.tolist(),
        "regular_value": neutral,
        "models": models,
        "pairs": comparison.pairs(together, margin=options.margin),
        "paper_style": {
            "note": f"{paper_style.NOTE} The tests between cases compare scores that were picked "
            "by the label, so they are bound to differ.",
            "models": paper,
        }
        if options.paper_style
        else None,
    }


def _grid(
    panel: Panel, name: str, part: pd.DataFrame, values: np.ndarray, column: str = "probability"
) -> np.ndarray:
    """One model's probabilities: [masses, values]."""
    grid = np.full((len(panel.labels), len(values)), np.nan)
    columns = np.searchsorted(values, part["value"].to_numpy(float))
    rows = rows_of(part, panel.cases)
    grid[rows, columns] = np.where(has_no_answer(part), worst(panel.labels[rows]), part[column])
    expected = grid[panel.raters[name].rated]
    if np.isnan(expected).any() or len(part) != expected.size:
        raise InputError(
            f"Expected one probability from {name} for each of {len(expected)} masses at "
            f"{len(values)} settings, found {len(part)} rows and {np.isnan(expected).sum()} gaps. "
            "Restore the sweep's table, or repeat the run."
        )
    return grid


def _model(
    labels: np.ndarray,
    scores: dict[str, np.ndarray],
    settings: np.ndarray,
    thresholds: np.ndarray | None,
    groups: np.ndarray,
) -> dict[str, Any]:
    """`settings` [masses, 1 + values] starts with the regular probabilities."""
    result: dict[str, Any] = {"n": len(labels)}
    for case, values in scores.items():
        point = no_operating_point()
        if thresholds is not None:
            point = operating_point(labels, values >= thresholds, groups)
        result[case] = {**auc_interval(labels, values, groups), "auc_sd": None, **point}
    result["auc_by_value"] = [number(auc(labels, column)) for column in settings.T[1:]]
    if thresholds is None:
        return result | {"flips": None, **estimate("flip_share")}
    flips = flipped(settings, thresholds)
    return result | {"flips": int(flips.sum()), **proportion("flip_share", flips, groups)}


def _paper_style(
    labels: np.ndarray,
    scores: dict[str, np.ndarray],
    groups: np.ndarray,
    replicates: int,
    seed: int,
) -> dict[str, Any]:
    rows: dict[str, Any] = {
        case: paper_style.closest_point_row(
            labels, values, groups, replicates=replicates, seed=seed
        ).as_dict()
        for case, values in scores.items()
    }
    rows["delong"] = [
        {"a": a, "b": b, **paired_test(labels, scores[a], scores[b], groups)}
        for a, b in combinations(CASES, 2)
    ]
    return rows
