"""What would follow from acting on a model."""

from typing import Any

import numpy as np
import pandas as pd

from sonomatch.report import cells
from sonomatch.report.blocks import Block, Confusion, Row, Table, Text, Tiles, side_by_side
from sonomatch.report.figures import clinical as figures
from sonomatch.report.selection import Selection
from sonomatch.report.wording import limits, number, share
from sonomatch.stats import clinical, readers
from sonomatch.stats.birads import RANKS, categories
from sonomatch.stats.calibration import calibration


def at_threshold(selection: Selection, threshold: float | None = None) -> list[Block]:
    """One model's calls at `threshold`, or at those that were fixed beforehand."""
    model, moved = selection.leading, selection.at(threshold)
    point, prevalence = moved.results[model], selection.options.prevalence
    if point["tp"] is None:
        return [
            Text("No threshold was fixed for this model. Move the slider, or type one.", "verdict")
        ]
    tp, fp, tn, fn = (point[cell] for cell in ("tp", "fp", "tn", "fn"))
    tiles = [
        ("Biopsies avoided", f"{tn:,}", f"of {tn + fp:,} benign masses"),
        ("Cancers missed", f"{fn:,}", f"of {tp + fn:,} cancers"),
    ]
    measures = {"specificity": "Specificity", "sensitivity": "Sensitivity"}
    for key in ("ppv", "npv"):
        if prevalence:
            measures[f"{key}_at_prevalence"] = f"{key.upper()} at {prevalence:.1%} prevalence"
        else:
            measures[key] = f"{key.upper()} in this cohort"
    tiles += [(title, share(point[k]), limits(point, k, ".1%")) for k, title in measures.items()]
    notes = [
        "Biopsies avoided are counted against a policy of biopsying every mass. Ranges are 95% "
        "intervals."
    ]
    rater = moved.panel.models[model]
    if len(declined := moved.panel.labels[rater.rated & ~rater.answered]):
        notes.append(
            f"No answer was given for {declined.sum():,} of the missed cancers and "
            f"{(~declined).sum():,} of the false alarms."
        )
    if threshold is not None:
        notes.append("A threshold picked on the test patients gives optimistic figures.")
        if (fixed := selection.results[model])["tp"] is not None:
            notes[-1] += (
                f" Report those at the threshold {selection.entry_of(model).threshold_source}: "
                f"sensitivity {share(fixed['sensitivity'])}, specificity "
                f"{share(fixed['specificity'])}."
            )
    elif len(rater.distinct_thresholds) > 1:
        notes.append(
            "Each mass is called at its own fold's threshold, as on Compare. The slider starts "
            "at the median of those thresholds, and moving it sets one threshold for all masses."
        )
    spared = clinical.downgrades(moved.panel)
    return [
        Row(
            [
                [Confusion(tp, fp, tn, fn), *downgrades(selection, spared)],
                [Tiles(tiles), *(Text(note, "note") for note in notes)],
            ]
        )
    ]


def downgrades(selection: Selection, rows: list[dict[str, Any]]) -> list[Block]:
    several = len({row["model"] for row in rows}) > 1
    table = [
        ({"Model": row["model"]} if several else {})
        | {
            "Reader": row["reader"],
            "Rated 4a": row["rated_4a"],
            "Benign biopsies avoided": cells.out_of(
                row["biopsies_avoided"], row["benign_biopsies"]
            ),
            "Cancers missed": cells.out_of(row["cancers_missed"], row["cancers_biopsied"]),
        }
        for row in rows
    ]
    title = "If BI-RADS 4a masses that the model calls benign were not biopsied"
    caption = "Among the masses that the reader rated 4 or more."
    return (
        [Table(title, pd.DataFrame(table), caption, selection.pens, names=1 + several)]
        if table
        else []
    )


def at_fixed_thresholds(selection: Selection) -> list[Block]:
    rows = [
        {
            "Model or reader": name,
            "Cancers found": result["tp"],
            "Cancers missed": result["fn"],
            "False alarms": result["fp"],
            "Biopsies avoided": result["tn"],
        }
        for name, result in selection.results.items()
        if result["tp"] is not None
    ]
    caption = (
        "Biopsies avoided are the benign masses that were called benign, counted against a "
        "policy of biopsying every mass."
    )
    table = Table(
        "Calls at the thresholds fixed beforehand", pd.DataFrame(rows), caption, selection.pens
    )
    return [
        *([table] if rows else []),
        *downgrades(selection, clinical.downgrades(selection.panel)),
    ]


def distributions(selection: Selection, model: str) -> list[Block]:
    panel = selection.panel
    labels, scores, _ = panel.answered(model)
    probabilities = panel.raters[model].gives_probabilities
    charts = [
        selection.chart(
            f"{'Probabilities' if probabilities else 'Scores'} by outcome: {model}",
            lambda: figures.by_outcome(labels, scores, probabilities=probabilities),
        )
    ]
    if panel.birads_readers and probabilities:
        if len(panel.birads_readers) == 1:
            ratings, source = (
                categories(panel.ratings(next(iter(panel.birads_readers)))),
                "the radiologist's",
            )
        else:
            vote = readers.majority_vote(panel)
            ratings = np.array(["" if np.isnan(value) else f"{value:.0f}" for value in vote])
            source = "the radiologists' majority, with 4a to 4c merged and ties going up"
        charts.append(
            selection.chart(
                f"Probabilities by BI-RADS: {model}",
                lambda: figures.by_category(labels, scores, ratings[panel.raters[model].answered]),
                f"Categories are {source}. Boxes show the median and the quartiles.",
            )
        )
    return side_by_side(*charts)


def worth(selection: Selection) -> list[Block]:
    panel, pens = selection.panel, selection.pens
    answering = [
        name
        for name, model in panel.models.items()
        if model.answered.any() and model.gives_probabilities
    ]
    fits = {name: calibration(*panel.answered(name)) for name in answering}
    curve = clinical.decision_curve(selection.drawn, prevalence=selection.options.prevalence)
    rows = [
        {
            "Model": name,
            "Brier score": cells.number(fit["brier"]),
            "Slope": cells.interval(fit, "slope", ".2f"),
            "Mean probability": cells.share(fit["mean_predicted"]),
            "Share malignant": cells.share(fit["mean_observed"]),
        }
        for name, fit in fits.items()
    ]
    charts = side_by_side(
        selection.chart(
            "Calibration",
            lambda: figures.calibration_curves(
                {
                    name: fit["curve"]
                    for name, fit in fits.items()
                    if name in selection.drawn.models
                },
                pens,
            ),
            "A well calibrated model lies on the diagonal, where the predicted probability "
            "equals the observed share of cancers. Bars are 95% intervals.",
        ),
        selection.chart(
            "Decision curve",
            lambda: figures.decision_curves(curve, pens),
            "Net benefit is the true positives per mass minus the false positives per mass, with "
            "the latter weighted by the odds of the threshold risk. Higher is better. It assumes "
            f"a prevalence of {share(curve['prevalence'])}.",
        ),
    )
    caption = "A lower Brier score is better. A slope under 1 means overconfidence."
    if not rows:
        return [Text("Calibration and net benefit need probabilities, from 0 to 1.", "note")]
    return [*charts, Table("Calibration measures", pd.DataFrame(rows), caption, pens)]


def reader_agreement(selection: Selection) -> list[Block]:
    counts = readers.reader_counts(selection.panel)
    calls: list[Block] = []
    if found := readers.call_agreement(selection.panel):
        kappa = number(found["kappa"], ".2f")
        text = f"Fleiss' kappa of the readers' calls is {kappa}, on {found['n']:,} masses."
        calls.append(Text(text, "note"))
    if not counts:
        return calls
    used = [c for c in RANKS if any(c in reader["categories"] for reader in counts.values())]
    rows = [
        {"Reader": name, "Outcome": outcome}
        | {c: reader["categories"].get(c, {}).get(outcome, 0) for c in used}
        for name, reader in counts.items()
        for outcome in ("benign", "malignant")
    ]
    caption = "Agreement on BI-RADS needs at least two readers."
    if agreement := readers.agreement(selection.panel):
        caption = (
            f"Agreement: Fleiss' kappa is {number(agreement['kappa'], '.2f')} on the "
            f"{agreement['n']:,} masses that all rated, with 4a to 4c merged. "
            "1 is full agreement and 0 is chance."
        )
    return [
        Table("Readers' BI-RADS categories by outcome", pd.DataFrame(rows), caption, names=2),
        *calls,
    ]
