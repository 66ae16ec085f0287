"""Results within the levels of any column, and tests of a difference between the levels.

References:
    Cochran, Biometrics 10:101 (1954), for the test of homogeneity.
    Freeman and Halton, Biometrika 38:141 (1951), for Fisher's exact test on several levels.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from sonomatch.errors import InputError
from sonomatch.stats.delong import NO_VARIANCE, auc_interval
from sonomatch.stats.intervals import effective_count
from sonomatch.stats.operating import no_operating_point, operating_point
from sonomatch.stats.options import SIZE, SIZE_CUTS
from sonomatch.stats.panel import Panel, count_masses
from sonomatch.stats.roc import placements

MOST_NUMBERS = 8  # A numeric column with more values than this is cut into thirds.
MOST_LEVELS = 30
LEAST_TESTED = 5  # Groups of each class, for a level's AUC to enter the test.
MISSING, OTHER = "(missing)", "(all others)"
_BLANKS = ("", "na", "n/a", "nan", "not available")


def levels(
    column: pd.Series, cuts: Sequence[float] = (), *, thirds: bool = True
) -> dict[str, np.ndarray]:
    """Each level's mask over the rows, in the order to show them.

    Args:
        cuts: where to divide numbers. A value at a cut falls below it, as in TNM staging.
        thirds: whether many numbers may be divided without `cuts`.
    """
    text = _text(column)
    missing = text.str.lower().isin(_BLANKS).to_numpy(bool)
    numbers = pd.to_numeric(text.where(~missing), errors="coerce").to_numpy(float, na_value=np.nan)
    given = numbers[~missing]
    numeric = np.isfinite(given).all()
    if cuts and not numeric:
        raise InputError(
            f"--cut: expected numbers in {column.name}, found "
            f"{text[~missing & ~np.isfinite(numbers)].iloc[0]!r}. Correct it, or use --subgroup."
        )
    if cuts := cuts_for(column, cuts) if thirds else cuts:
        between = (f"over {low:g} to {high:g}" for low, high in pairwise(cuts))
        names = [f"up to {cuts[0]:g}", *between, f"over {cuts[-1]:g}"]
        place = np.where(missing, -1, np.searchsorted(cuts, numbers))
        found = {name: place == index for index, name in enumerate(names)}
    elif thirds and numeric and len(np.unique(given)) > MOST_NUMBERS:
        edges = np.quantile(given, [1 / 3, 2 / 3], method="inverted_cdf")
        third = np.where(missing, -1, np.searchsorted(edges, numbers))
        masks = (third == index for index in np.unique(third[~missing]))
        found = {f"{numbers[mask].min():g} to {numbers[mask].max():g}": mask for mask in masks}
    else:
        common = text[~missing].value_counts().index[:MOST_LEVELS]
        order = sorted(common, key=float if numeric else _natural)
        found = {level: (text == level).to_numpy(bool) for level in order}
        found[OTHER] = ~missing & ~text.isin(common).to_numpy(bool)
    found[MISSING] = missing
    return {level: mask for level, mask in found.items() if mask.any()}


def cuts_for(column: pd.Series, given: Sequence[float] = ()) -> Sequence[float]:
    """Those `given`, or the usual ones for a size that was measured from outlines."""
    measured = column.name in (SIZE, "size") and column.dtype.kind == "f"
    return given or (SIZE_CUTS if measured else ())


def _natural(level: str) -> list[str | int]:
    """Sorts "site 2" before "site 10"."""
    parts = re.split(r"([0-9]+)", level.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _text(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.strip()


def _levels_of(panel: Panel, column: str, cuts: Sequence[float]) -> dict[str, np.ndarray]:
    cases = panel.cases
    if column not in cases:
        hint = f" A run has {SIZE} if its scans had a drawn outline and a scale."
        raise InputError(
            f"Expected a column to make subgroups by, found none named {column!r}. "
            f"Choose among: {', '.join(cases.columns)}." + hint * (column == SIZE)
        )
    # Held-out sites may be numbered, and each needs its own result.
    held_out = "hold_out" in cases and _text(cases["hold_out"]).equals(_text(cases[column]))
    return levels(cases[column], cuts, thirds=not held_out)


def subgroup_table(
    panel: Panel, column: str, cuts: Sequence[float] = (), *, least_for_auc: int = 1
) -> list[dict[str, Any]]:
    """One row a level and rater. An AUC takes `least_for_auc` groups of each class."""
    table = []
    for level, rows in _levels_of(panel, column, cuts).items():
        for name, rater in panel.raters.items():
            labels, scores, groups = panel.scored(name, rows)
            if rater.calls is None:
                point = no_operating_point()
            else:
                point = operating_point(labels, rater.calls[rows & rater.rated], groups)
            counts, area = count_masses(labels, groups), auc_interval(labels, scores, groups)
            if _smaller_class(labels, groups) < least_for_auc:
                area = dict.fromkeys(area)
            table.append({"level": level, "name": name, **counts, **area, **point})
    return table


def _smaller_class(labels: np.ndarray, groups: np.ndarray) -> int:
    return min(len(np.unique(groups[rows])) for rows in (labels, ~labels))


def subgroup_tests(
    panel: Panel, column: str, cuts: Sequence[float] = ()
) -> dict[str, dict[str, dict[str, Any]]]:
    """For each rater and measure, the `p` of no difference, and how many `levels` were tested."""
    found = _levels_of(panel, column, cuts)
    masks = [mask for level, mask in found.items() if level not in (MISSING, OTHER)]
    tests = {}
    for name, rater in panel.raters.items():
        tests[name] = {"auc": equal_aucs([panel.scored(name, mask) for mask in masks])}
        right = np.asarray(rater.calls == panel.labels)
        for measure, outcome in ("sensitivity", panel.labels), ("specificity", ~panel.labels):
            among = [] if rater.calls is None else [m & outcome & rater.rated for m in masks]
            tests[name][measure] = equal_shares(right, panel.groups, among)
    return tests


def equal_aucs(samples: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> dict[str, Any]:
    """Cochran's Q on the AUCs of several (labels, scores, groups).

    DeLong's variance is pooled over the levels: a small level's own shrinks as its AUC rises by
    chance, and is zero if it separates perfectly.
    """
    areas, variances, counts = [], [], []
    for labels, scores, groups in samples:
        classes = (labels, ~labels)
        if _smaller_class(labels, groups) >= LEAST_TESTED:
            places = placements(labels, scores)
            areas.append(places[labels].mean())
            variances.append([places[rows].var() for rows in classes])
            counts.append([effective_count(groups[rows]) for rows in classes])
    if len(areas) < 2:
        return {"levels": len(areas), "p": None}
    sizes = np.array(counts)
    pooled = (sizes * variances).sum(axis=0) / (sizes - 1).sum(axis=0)
    variance = (pooled / sizes).sum(axis=1)
    if variance.min() < NO_VARIANCE**2:
        return {"levels": len(areas), "p": None}
    q = ((areas - np.average(areas, weights=1 / variance)) ** 2 / variance).sum()
    return {"levels": len(areas), "p": float(chdtrc(len(areas) - 1, q))}


def equal_shares(
    right: np.ndarray, groups: np.ndarray, masks: Sequence[np.ndarray]
) -> dict[str, Any]:
    """Fisher's exact test of the share of `right` in each mask, on each group's first mass."""
    from scipy.stats import MonteCarloMethod, fisher_exact

    rows = np.flatnonzero(np.any(masks, axis=0))
    first = rows[np.unique(groups[rows], return_index=True)[1]]
    table = [np.bincount(right[first][m[first]], minlength=2) for m in masks if m[first].any()]
    if len(table) < 2:
        return {"levels": len(table), "p": None}
    if not np.sum(table, axis=0).all():  # All are right, or all are wrong.
        return {"levels": len(table), "p": 1.0}
    drawn = MonteCarloMethod(n_resamples=9999, rng=np.random.default_rng(0))
    test = fisher_exact(table, method=drawn if len(table) > 2 else None)
    # With more cells than masses, SciPy returns an array of one.
    return {"levels": len(table), "p": np.asarray(test.pvalue).item()}
