"""Several runs' tables, on the masses that they share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from sonomatch.errors import InputError
from sonomatch.stats.panel import KEY, rows_of
from sonomatch.stats.reading import Reading


@dataclass(frozen=True)
class Aligned:
    """Tables as in one run, under the first run's ids. `names` maps (run, model) to its name."""

    predictions: pd.DataFrame
    cases: pd.DataFrame
    notes: list[str]
    names: dict[tuple[str, str], str]


def align(
    runs: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]], oldest_first: Sequence[str] = ()
) -> Aligned:
    """Join each named run's (predictions, cases).

    A mass is known by the fingerprint of its scans, since two data sets may use the same ids and
    one may be read under two sets of ids. Where runs differ in a reader's ratings, the newest has
    the corrected ones: the last in `oldest_first`, or else in `runs`.
    """
    by_content = all("fingerprint" in cases for _, cases in runs.values())
    rows, scored = {}, {}
    for run, (predictions, cases) in runs.items():
        masses = identities(cases, by_content=by_content)
        rows[run] = masses[rows_of(predictions, cases)]
        scored[run] = cases.set_axis(masses)[masses.isin(rows[run])]
    shared = reduce(lambda a, b: a[a.isin(b)], (cases.index for cases in scored.values()))
    if shared.empty:
        raise InputError(
            f"Expected runs that tested the same masses, but {', '.join(runs)} have none in "
            "common. Masses are matched by their pixels and outlines. Look at each run alone, "
            "or repeat them on the same data."
        )
    tables = {run: cases.loc[shared].reset_index(drop=True) for run, cases in scored.items()}
    ratings, notes = _newest_ratings({run: tables[run] for run in oldest_first or runs})
    cases = _join_cases(tables).assign(**ratings)

    models = [(run, model) for run, (table, _) in runs.items() for model in table["model"].unique()]
    uses = Counter(model for _, model in models)
    names = {(run, model): model if uses[model] == 1 else f"{run}/{model}" for run, model in models}
    parts = []
    for run, (predictions, _) in runs.items():
        position = shared.get_indexer(rows[run])
        part, ids = predictions[position >= 0], cases[KEY].iloc[position[position >= 0]]
        shown = {model: name for (owner, model), name in names.items() if owner == run}
        parts.append(
            part.assign(model=part["model"].map(shown), **{key: ids[key].array for key in KEY})
        )

    if any(len(table) > len(shared) for table in scored.values()):
        sizes = ", ".join(f"{run} has {len(table):,}" for run, table in scored.items())
        notes.append(
            f"These runs tested different masses ({sizes}), and are compared only on the "
            f"{len(shared):,} that they share."
        )
    return Aligned(pd.concat(parts, ignore_index=True), cases, notes, names)


def share_masses(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    return (
        "fingerprint" in a and "fingerprint" in b and a["fingerprint"].isin(b["fingerprint"]).any()
    )


def with_ratings(cases: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """`cases` with the columns that only `later` has, blank for the masses that it lacks."""
    ours, theirs = identities(cases), identities(later)
    added = later.drop(columns=cases.columns, errors="ignore").set_axis(theirs).reindex(ours)
    return cases.join(added.set_axis(cases.index))


def identities(cases: pd.DataFrame, *, by_content: bool = True) -> pd.Index:
    """A name for each mass: from its scans' fingerprint, or else from its ids."""
    ids = cases["patient"].astype(str) + "\0" + cases["lesion"].astype(str)
    if not (by_content and "fingerprint" in cases):
        return pd.Index(ids.to_numpy(object), dtype=object)
    content = cases["fingerprint"].astype(str)
    # Exact copies within one cohort can be told apart only by their ids.
    names = content.where(~content.duplicated(keep=False), content + ids)
    return pd.Index(names.to_numpy(object), dtype=object)


def _join_cases(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    (first, cases), *others = tables.items()
    cases = cases.copy()
    for run, table in others:
        if differ := int((table["label"] != cases["label"]).sum()):
            raise InputError(
                f"Expected the same labels in {first} and {run}, but they differ for {differ} "
                "masses. Repeat the run whose labels are out of date."
            )
        if not table["group"].equals(cases["group"]):
            cases["group"] = _merge_groups(cases["group"], table["group"])
        for column in table.columns:
            if column not in cases:
                cases[column] = table[column]
    return cases


def _newest_ratings(tables: dict[str, pd.DataFrame]) -> tuple[dict[str, pd.Series], list[str]]:
    """Each reader's column from the last of `tables` that has ratings in it, and notes."""
    ratings, notes = {}, []
    columns = dict.fromkeys(column for table in tables.values() for column in table)
    for reading in filter(None, map(Reading.of, columns)):
        column = reading.column
        given = {run: reading.scores(t[column]) for run, t in tables.items() if column in t}
        if not (rated := [run for run, scores in given.items() if not np.isnan(scores).all()]):
            continue
        *older, newest = rated
        ratings[column] = tables[newest][column]
        changed = {run: ~np.isclose(given[run], given[newest], equal_nan=True) for run in older}
        if stale := [run for run in older if changed[run].any()]:
            notes.append(
                f"The ratings in {column} are those of {newest}, the newest run that has them. "
                f"They differ from those in {', '.join(stale)} for "
                f"{np.any([*changed.values()], axis=0).sum():,} of the masses. If that is another "
                "reader, give each reader a column of their own name."
            )
    return ratings, notes


def _merge_groups(a: pd.Series, b: pd.Series) -> np.ndarray:
    """Masses that either run keeps together stay together."""
    merged = pd.Series(pd.factorize(a)[0])
    while True:
        lowest = merged.groupby(b).transform("min").groupby(a).transform("min")
        if lowest.equals(merged):
            return merged.to_numpy()
        merged = lowest
