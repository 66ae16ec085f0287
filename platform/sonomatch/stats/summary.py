"""All the statistics of a run or a table: the content of metrics.json."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.progress import track
from sonomatch.stats import comparison, paper_style, readers
from sonomatch.stats.aided import aided_study
from sonomatch.stats.birads import categories
from sonomatch.stats.bootstrap import Ranking, percentile_interval, resample
from sonomatch.stats.calibration import calibration
from sonomatch.stats.clinical import decision_curve, downgrades
from sonomatch.stats.combined import combine
from sonomatch.stats.conclusion import conclusion
from sonomatch.stats.delong import auc_interval
from sonomatch.stats.intervals import estimate
from sonomatch.stats.multireader import against_average_reader
from sonomatch.stats.operating import operating_point
from sonomatch.stats.options import StatsOptions
from sonomatch.stats.panel import Panel, count_masses
from sonomatch.stats.patients import by_patient
from sonomatch.stats.roc import has_both_classes
from sonomatch.stats.subgroups import subgroup_table, subgroup_tests
from sonomatch.stats.verdict import CALLS_NOTE, no_answer_notes, seed_notes

PARTIAL_SENSITIVITY = 0.9


def summarise(
    predictions: pd.DataFrame,
    cases: pd.DataFrame,
    options: StatsOptions = StatsOptions(),  # noqa: B008 (frozen)
    *,
    seed: int = 0,
    subgroups: Sequence[str] = (),
    marks: Sequence[str] = (),
) -> dict[str, Any]:
    """Plain JSON values, None where the masses cannot say. docs/statistics.md lists the keys."""
    panel = Panel.from_tables(predictions, cases)
    return summarise_panel(panel, options, seed=seed, subgroups=subgroups, marks=marks)


def summarise_panel(
    panel: Panel,
    options: StatsOptions,
    *,
    seed: int,
    subgroups: Sequence[str] = (),
    marks: Sequence[str] = (),
) -> dict[str, Any]:
    cuts = {column: options.cuts_of(column) for column in subgroups}
    by_subgroup = {column: subgroup_table(panel, column, cuts[column]) for column in subgroups}
    results = comparison.results(panel, prevalence=options.prevalence)
    pairs = comparison.pairs(panel, margin=options.margin)
    draws = {"replicates": options.replicates, "seed": seed}
    for name, found in _bootstraps(panel, **draws):
        results[name] |= found
    return {
        "marks": list(marks),
        "notes": [*no_answer_notes(results), *seed_notes(panel.repeats), *_notes(panel)],
        "settings": options.model_dump(mode="json", include=set(StatsOptions.model_fields))
        | {"seed": seed},
        "cases": count_masses(panel.labels, panel.groups),
        "conclusion": conclusion(panel, results, pairs),
        "results": results,
        "pairs": pairs,
        "readers": _reader_study(panel, options, seed) if panel.readers else None,
        "aided": aided_study(panel),
        "by_patient": by_patient(panel),
        "calibration": {
            name: calibration(*panel.answered(name))
            for name, model in panel.models.items()
            if model.gives_probabilities and model.answered.any()
        },
        "decision_curve": decision_curve(panel, prevalence=options.prevalence),
        "downgrades": downgrades(panel),
        "subgroups": by_subgroup,
        "subgroup_tests": {c: subgroup_tests(panel, c, cuts[c]) for c in subgroups},
        "paper_style": paper_style.paper_table(panel, **draws) if options.paper_style else None,
    }


def _bootstraps(
    panel: Panel, *, replicates: int, seed: int
) -> Iterator[tuple[str, dict[str, float | None]]]:
    """Raters of the same masses would get the same replicates, so those are drawn once."""
    alike: dict[bytes, list[str]] = {}
    for name, rater in panel.raters.items():
        labels, _, groups = panel.scored(name)
        if has_both_classes(labels) and rater.graded:
            alike.setdefault(labels.tobytes() + groups.tobytes(), []).append(name)
        else:
            yield name, {"auc_sd": None, **estimate("partial_auc")}
    with track(None, "Bootstrap", total=len(alike) * replicates) as bar:
        for names in alike.values():
            labels, _, groups = panel.scored(names[0])
            rankings = [Ranking(labels, panel.scored(name)[1]) for name in names]
            measure = partial(_areas, rankings, bar.update)
            drawn = resample(labels, groups, measure, replicates=replicates, seed=seed)
            for name, ranking, (whole, part) in zip(names, rankings, drawn, strict=True):
                observed = ranking.curves().partial_auc(PARTIAL_SENSITIVITY)[0]
                interval = percentile_interval("partial_auc", observed, part, labels, groups)
                yield name, {"auc_sd": float(whole.std(ddof=1)), **interval}


def _areas(
    rankings: Sequence[Ranking], advance: Callable[[int], object], weights: np.ndarray
) -> np.ndarray:
    """Each ranking's whole and partial AUC: [rankings, 2, replicates]."""
    advance(weights.shape[1])
    curves = (ranking.curves(weights) for ranking in rankings)
    return np.array([[each.auc(), each.partial_auc(PARTIAL_SENSITIVITY)] for each in curves])


def _reader_study(panel: Panel, options: StatsOptions, seed: int) -> dict[str, Any]:
    models = [name for name in panel.rivals if name in panel.models]
    draws = {"replicates": options.replicates, "seed": seed}
    callers = list(product(models, panel.one_a_reader("sensitivity")))
    matched = [
        readers.at_reader_sensitivity(panel, model, reader, **draws)
        for model, reader in track(callers, "Models and readers")
    ]
    graders = list(product(models, panel.one_a_reader("auc")))
    combined = [combine(panel, *pair, seed=seed) for pair in track(graders, "Combining them")]
    average = [against_average_reader(panel, name, margin=options.margin) for name in models]
    study: dict[str, Any] = {
        "counts": readers.reader_counts(panel),
        "agreement": readers.agreement(panel),
        "call_agreement": readers.call_agreement(panel),
        "majority": _majority(panel) if len(panel.birads_readers) > 1 else None,
        "by_category": {name: readers.scores_by_category(panel, name) for name in panel.models},
        "at_reader_sensitivity": list(filter(None, matched)),
        "average_reader": list(filter(None, average)),
        "combined": list(filter(None, combined)),
    }
    comparison.add_holm(study["average_reader"])
    for rival in ("against_reader", "against_model"):
        comparison.add_holm([row[rival] for row in study["combined"]])
    return study


def _majority(panel: Panel) -> dict[str, Any]:
    vote = readers.majority_vote(panel)
    rows = ~np.isnan(vote)
    labels, groups = panel.labels[rows], panel.groups[rows]
    return {
        **count_masses(labels, groups),
        **auc_interval(labels, vote[rows], groups),
        **operating_point(labels, vote[rows] >= 4, groups),
    }


def _notes(panel: Panel) -> list[str]:
    notes = []
    for name, rater in panel.raters.items():
        if not rater.rated.all():
            notes.append(
                f"{name} rated {rater.rated.sum():,} of the {len(panel.labels):,} masses, "
                "and is measured and compared on those."
            )
        if rater.scale == "birads":
            used = set(categories(panel.ratings(name)))
            if "4" in used and used & {"4a", "4b", "4c"}:
                notes.append(f"{name} gave both a bare 4 and its steps; a bare 4 ranks as 4b.")
    if not all(rater.graded for rater in panel.raters.values()):
        notes.append(CALLS_NOTE)
    unaided = {(r.reader, r.scale) for r in panel.readings.values() if not r.aided}
    if alone := [n for n, r in panel.readings.items() if (r.reader, r.scale) not in unaided]:
        notes.append(f"No unaided column matches {', '.join(alone)}, so no change is measured.")
    if bare := [name for name, model in panel.models.items() if model.thresholds is None]:
        notes.append(
            f"No threshold was fixed beforehand for {', '.join(bare)}, so there is no "
            "sensitivity or specificity. For a table of scores, --threshold gives one."
        )
    return notes
