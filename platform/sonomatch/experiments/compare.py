"""Compare finished runs with each other and with readers, or the columns of any table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sonomatch.data.cohorts.options import TableOptions
from sonomatch.data.tables.cells import column_key
from sonomatch.errors import InputError
from sonomatch.experiments.beside_runs import add_readers, add_scores
from sonomatch.experiments.saved_comparison import save_comparison
from sonomatch.experiments.score_cells import ScoreCells
from sonomatch.experiments.score_table import read_scores
from sonomatch.experiments.score_thresholds import Thresholds
from sonomatch.runs.run import Run
from sonomatch.runs.writer import check_out
from sonomatch.stats.align import align
from sonomatch.stats.options import SIZE, StatsOptions
from sonomatch.stats.panel import Panel
from sonomatch.stats.seeds import seed_repeats
from sonomatch.stats.summary import summarise_panel

type Table = Path | str | pd.DataFrame
NO_PATIENTS = "none"


def compare(
    sources: Table | Run | Sequence[Table | Run],
    options: StatsOptions = StatsOptions(),  # noqa: B008 (frozen)
    *,
    readers: Table | None = None,
    subgroups: Sequence[str] = (),
    scores: Sequence[str] = (),
    threshold: Thresholds = None,
    patient: str | None = None,
    map: Any = (),
    missing: Any = (),
    aided: str | None = None,
    out: Path | str | None = None,
) -> dict[str, Any]:
    """The statistics of runs, of a table of scores, or of both, in the shape of metrics.json.

    Args:
        sources: finished runs or their folders, and at most one table: a file or a DataFrame with
            a row a mass. Beside runs, it has the `patient` and `lesion` of the first of them.
        options: the prevalence, the non-inferiority margin and the like.
        readers: a table of ratings to add to runs.
        subgroups: columns to break the results down by.
        scores: the table's score columns, where those that look like scores are not the ones.
        threshold: the decision threshold of all its scores, or of each by name. It must have been
            fixed without these masses.
        patient: the table's column of patients' ids, or "none" if no one appears twice.
        map: what the table's label words mean, as in `DataOptions`.
        missing: its codes for a missing value, as in `DataOptions`.
        aided: as in "session=2", the rows of a table with a row for each reader and case that were
            read with a model's advice.
        out: a new folder for the table's scores and ratings. The dashboard and the report show
            them beside the runs.

    Example:
        >>> mine = cohort.masses.assign(forest=probabilities)
        >>> metrics = compare(["runs/train", mine], threshold={"forest": 0.3})
        >>> print(metrics["conclusion"])
    """
    given = [sources] if isinstance(sources, Path | str | pd.DataFrame | Run) else sources
    found = [_located(source) for source in given]
    folders = [source for source in found if isinstance(source, Path) and source.is_dir()]
    tables = [source for source in found if not isinstance(source, Path) or not source.is_dir()]
    if len(tables) > 1 or not found:
        raise InputError(
            f"Expected run folders and at most one table, found {len(tables)} tables. Put the "
            "scores in one, a column each; to add ratings to runs, use --readers FILE."
        )
    if not tables and (scores or threshold is not None):
        raise InputError("--score and --threshold are for a table: runs have their own.")
    if readers is not None and not folders:
        raise InputError(
            "--readers adds ratings to runs, but only a table was given. "
            "Put the ratings in it, as `birads_`, `call_` or `score_<reader>` columns."
        )
    if not tables and readers is None and (aided or out):
        raise InputError("--aided and --out are for a table or --readers: give one.")
    if out:
        check_out(Path(out))
    subgroups, scores = _keys(subgroups), _keys(scores)
    subgroups += _keys(options.cut_columns(besides=subgroups))
    meanings = TableOptions(map=map, missing=missing)

    def read(table: Table, *, last: bool = True) -> ScoreCells:
        named = column_key(patient) if patient and patient != NO_PATIENTS else None
        return ScoreCells.read(
            _located(table), meanings, named, aided=aided if last else None, subgroups=subgroups
        )

    repeats: dict[str, str] = {}
    if not folders:
        predictions, cases, notes = read_scores(
            read(tables[0]),
            scores=scores,
            subgroups=subgroups,
            threshold=threshold,
            one_row_per_patient=patient == NO_PATIENTS,
        )
        added, marks, seed = predictions, _marks_of_table(tables[0]), 0
    else:
        runs = _open_runs(folders)
        oldest_first = sorted(runs, key=lambda name: runs[name].info.get("started", ""))
        aligned = align({name: _tables(run) for name, run in runs.items()}, oldest_first)
        repeats = seed_repeats({name: run.info for name, run in runs.items()}, aligned.names)
        predictions, cases, notes = aligned.predictions, aligned.cases, list(aligned.notes)
        added = predictions.iloc[:0]
        if tables:
            added, cases, more = add_scores(
                read(tables[0], last=readers is None),
                cases,
                list(aligned.names.values()),
                scores=scores,
                threshold=threshold,
                subgroups=subgroups,
            )
            predictions, notes = pd.concat([predictions, added], ignore_index=True), notes + more
        if readers is not None:
            cases, more = add_readers(read(readers), cases, subgroups=subgroups)
            notes += more
        # A run spells its columns as they were typed, and always reports its held-out levels.
        spelt = {column_key(column): column for column in cases}
        spelt.setdefault("size", spelt.get(SIZE, SIZE))
        held_out = (run.info.get("settings", {}).get("hold_out") for run in runs.values())
        levels = _keys(["dataset" if name == "set" else name for name in held_out if name])
        subgroups = [spelt.get(key, key) for key in dict.fromkeys([*levels, *subgroups])]
        marks = _marks_of_runs(runs, notes)
        # With the run's own seed, one run gives the figures of its metrics.json.
        seed = next(iter(runs.values())).info.get("seed") or 0
    panel = Panel.from_tables(predictions, cases, repeats)
    metrics = summarise_panel(panel, options, seed=seed, subgroups=subgroups, marks=marks)
    metrics["notes"] = notes + metrics["notes"]
    if out:
        save_comparison(Path(out), added, cases, metrics, beside_runs=bool(folders))
    return metrics


def _located(source: Table | Run) -> Path | pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    path = source.path if isinstance(source, Run) else Path(source)
    if not path.exists():
        raise InputError(f"{path}: expected a run folder or a table, found nothing there.")
    return path


def _keys(names: Sequence[str]) -> list[str]:
    names = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(column_key(name) for name in names))


def _open_runs(paths: Sequence[Path]) -> dict[str, Run]:
    """By name, with as much of each path as tells them apart."""
    folders = list(dict.fromkeys(path.resolve() for path in paths))
    depth = 1
    while len({folder.parts[-depth:] for folder in folders}) < len(folders):
        depth += 1
    return {"/".join(path.parts[-depth:]): Run.open(path).require_finished() for path in folders}


def _tables(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    predictions, cases = run.table("predictions"), run.table("cases")
    if run.info.get("experiment") == "compare" and predictions is not None and predictions.empty:
        raise InputError(
            f"{run.path}: expected scores, found a saved comparison of ratings alone. Give their "
            "table with --readers FILE."
        )
    if predictions is None or cases is None or predictions.empty:
        raise InputError(
            f"{run.path}: expected held-out predictions in predictions.csv, with cases.csv; "
            "found none. Restore the files, or repeat the run."
        )
    return predictions, cases


def _marks_of_table(table: Path | pd.DataFrame) -> list[str]:
    """A run's own predictions.csv stays marked when it is named in place of its folder."""
    if isinstance(table, pd.DataFrame):
        return ["simulated data"] if "simulated" in set(table.get("dataset", ())) else []
    own = table.name == "predictions.csv" and table.with_name("run.json").is_file()
    return list(Run.open(table.parent).info.get("marks", ())) if own else []


def _marks_of_runs(runs: dict[str, Run], notes: list[str]) -> list[str]:
    """Any run's marks. Those that only some have are added to `notes`."""
    marked: dict[str, list[str]] = {}
    for name, run in runs.items():
        for mark in run.info.get("marks", ()):
            marked.setdefault(mark, []).append(name)
    notes += [
        f"{mark.capitalize()}: {', '.join(names)} only."
        for mark, names in marked.items()
        if len(names) < len(runs)
    ]
    return list(marked)
