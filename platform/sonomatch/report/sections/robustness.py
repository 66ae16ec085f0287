"""How far scanner settings move a run's models."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.errors import InputError
from sonomatch.report.blocks import Block, Card, Chart, Gallery, Row, Table
from sonomatch.report.cells import interval, number, p_value, share
from sonomatch.report.figures import robustness as figures
from sonomatch.report.figures.robustness import Flip
from sonomatch.report.palette import Pens
from sonomatch.report.run_entry import stats_options
from sonomatch.report.sections.compare import pair_tests, paper_row
from sonomatch.report.wording import apart
from sonomatch.runs.run import Run
from sonomatch.stats.paper_style import CAVEATS
from sonomatch.stats.robustness import summarise_sweep

CASES = {"regular": "Regular", "worst_bound": "Worst-case bound", "best_bound": "Best-case bound"}
SPAN = ("worst_bound", "regular", "best_bound")
EMULATION = {
    "mean_grey_difference": ("Grey-level difference: mean", ".2f"),
    "largest_grey_difference": ("Grey-level difference: largest", ".1f"),
    "auc": ("AUC, real", ".3f"),
    "emulated_auc": ("AUC, emulated", ".3f"),
    "mean_probability_difference": ("Probabilities apart: mean", ".3f"),
    "largest_probability_difference": ("Probabilities apart: most", ".3f"),
}
MOST_FLIPS = 6


class Robustness:
    """The blocks of a run that has robustness.json."""

    def __init__(self, run: Run, pens: Pens) -> None:
        self.run, self.pens, self.summary = run, pens, run.json("robustness")
        self.sweeps: Mapping[str, Any] = self.summary["sweeps"]
        self.chart = partial(Chart, marks=run.info.get("marks", ()))

    def curve(self, kind: str) -> Chart:
        drawing = partial(figures.auc_by_value, kind, self.sweeps[kind], self.pens)
        caption = "Every image gets the same setting. The dotted line is the regular one."
        return self.chart(f"AUC against {kind}", drawing, caption)

    def sweep(self, kind: str) -> list[Block]:
        models = self.sweeps[kind]["models"]
        aucs = [[model[case]["auc"] for case in SPAN] for model in models.values()]
        colours = [self.pens[name].colour for name in models]
        drawing = partial(figures.ranges, list(models), aucs, colours)
        rows = [
            {"Model": name}
            | {title: interval(model[case], "auc") for case, title in CASES.items()}
            | {"Calls that flip": interval(model, "flip_share", ".1%")}
            for name, model in models.items()
        ]
        caption = "A call flips if it is benign at one setting and malignant at another."
        bounds = self.chart(f"Bounds over {kind}", drawing, self.summary["note"])
        table = Table(f"AUC and flips over {kind}", pd.DataFrame(rows), caption, self.pens)
        return [Row([[self.curve(kind)], [bounds, table]])]

    def paired_tests(self) -> list[Block]:
        pairs = self.sweeps["threshold"]["pairs"]
        return [pair_tests(pairs, self.pens, "Paired tests between backbones")] if pairs else []

    def paper_style(self) -> list[Block]:
        """The paper's tables, to be shown only to those who ask."""
        paper = self.sweeps["threshold"]["paper_style"] or self._paper_style_anew()
        rows = [
            {
                "Model": f"{name} ({CAVEATS['model']})",
                "Case": title + " (setting picked by the label)" * (case != "regular"),
            }
            | paper_row(model[case])
            for name, model in paper["models"].items()
            for case, title in CASES.items()
        ]
        tests = [
            {
                "Model": name,
                "Cases": f"{CASES[test['a']]} against {CASES[test['b']].lower()}",
                "DeLong's p, small by design": p_value(test["p"]),
            }
            for name, model in paper["models"].items()
            for test in model["delong"]
        ]
        return [
            Table(f"Paper-style {kind} of the sweep", pd.DataFrame(lines), note, self.pens, names=2)
            for kind, lines, note in (("table", rows, paper["note"]), ("tests", tests, ""))
        ]

    def _paper_style_anew(self) -> Mapping[str, Any]:
        sweep, predictions, cases = (self.run.table(n) for n in ("sweep", "predictions", "cases"))
        if sweep is None or predictions is None or cases is None:
            raise InputError("It lacks sweep.csv, predictions.csv or cases.csv. Restore it.")
        options = stats_options(self.run).model_copy(update={"paper_style": True})
        regular, seed = self.sweeps["threshold"]["regular_value"], self.run.info.get("seed", 0)
        summary = summarise_sweep(sweep, predictions, cases, options, trained_db=regular, seed=seed)
        return summary["sweeps"]["threshold"]["paper_style"]

    def defences(self) -> list[Block]:
        table = self.run.table("defences")
        if table is None or table.empty:
            return []
        names = table.defence.astype(str)
        if table.backbone.nunique() > 1:
            names = table.backbone + ": " + names
        aucs = table.assign(best=None)[["worst_auc", "regular_auc", "best"]].to_numpy().tolist()
        colours = [self.pens[model].colour for model in table.model]
        titles = {
            "regular_auc": "Regular AUC",
            "worst_auc": "Worst-case bound",
            "gamma_worst_auc": "Worst-case bound over gamma",
            "validation_regular_auc": "Validation: regular",
            "validation_worst_auc": "Validation: worst case",
        }
        shown = {title: table[column].map(number) for column, title in titles.items()}
        frame = pd.DataFrame(
            {"Defence": names, **shown, "Calls that flip": table.flip_share.map(share)}
        )
        caption = (
            "A good defence keeps the worst case close to the regular AUC, without lowering the "
            "regular AUC."
        )
        drawing = partial(figures.ranges, list(names), aucs, colours, width=10.4)
        chart = self.chart("Defences", drawing, caption, wide=True)
        if "chosen" in table:
            frame["Chosen"] = np.where(table.chosen, "yes", "")
        note = "The defence is chosen by the validation columns, never by the test results."
        return [chart, Table("Defences compared", frame, note)]

    def emulation(self) -> list[Block]:
        if (table := self.run.table("emulation")) is None:
            return []
        frame = pd.DataFrame({"Threshold, dB": table.threshold_db.map(partial(number, form="g"))})
        for column, (title, form) in EMULATION.items():
            if column in table:
                frame[title] = table[column].map(partial(number, form=form))
        caption = "Thresholds emulated from the regular image, against real ones made from the RF."
        if "model" in table:
            caption += f" Scores are those of {table.model.iloc[0]}."
        return [Table("How well emulation agrees with RF", frame, caption)]

    def flipped(self, flips: Sequence[Flip]) -> list[Chart]:
        """The first model's widest swings, side by side."""
        if not flips:
            return []
        shown = [flip for flip in flips if flip.model == flips[0].model][:MOST_FLIPS]
        caption = f"Probabilities of malignancy from {flips[0].model}. Wrong calls are orange."
        return [
            self.chart("Flipped images", partial(figures.flipped_images, shown), caption, wide=True)
        ]

    def physics(self) -> list[Chart]:
        sweep = self.sweeps["threshold"]
        thresholds = sorted({min(sweep["values"]), sweep["regular_value"], max(sweep["values"])})
        caption = "A higher threshold shows weaker echoes, and so brightens the image."
        charts = [
            self.chart("Mapping curves", partial(figures.mapping_curves, thresholds), caption)
        ]
        if (line := self.run.table("rf_line")) is not None:
            caption = "The steps that turn one RF line into pixels."
            charts.append(self.chart("RF line", partial(figures.rf_line, line), caption))
        return charts

    def flip_at(self, flip: Flip, decibels: float) -> Gallery:
        """A flipped mass at one threshold, beside itself at the regular one."""
        regular = min(
            flip.pictures, key=lambda db: abs(db - self.sweeps["threshold"]["regular_value"])
        )
        pictures = [
            (f"{label}{db:g} dB: called {flip.call(db)}", flip.pictures[db])
            for label, db in (("Regular, ", regular), ("", decibels))
        ]
        probability, threshold = apart(flip.probabilities[decibels], flip.threshold)
        facts = [
            ("Probability", probability),
            ("Threshold for a call", threshold),
            ("Patient", flip.patient),
            ("Lesion", flip.lesion),
        ]
        title = f"A {flip.outcome} mass, called {flip.call(decibels)} at {decibels:g} dB"
        return Gallery(
            "", [Card(title, pictures, facts, wrong=flip.call(decibels) != flip.outcome)]
        )

    def flip_curve(self, flip: Flip) -> Chart:
        decibels, probabilities = list(flip.probabilities), list(flip.probabilities.values())
        colour = self.pens[flip.model].colour
        drawing = partial(
            figures.probability_by_threshold, decibels, probabilities, flip.threshold, colour
        )
        return self.chart("Its probability at each threshold", drawing)


def is_swept(run: Run) -> bool:
    return run.finished and (run.path / "robustness.json").is_file()


def swept_models(run: Run) -> list[str]:
    """Every model that the run's sweeps and defences name."""
    names = [
        name for sweep in run.json("robustness")["sweeps"].values() for name in sweep["models"]
    ]
    defences = run.table("defences")
    return names + ([] if defences is None else list(defences.get("model", ())))
