"""robustness.json, defences.csv and emulation.csv, for reading in a terminal."""

from typing import Any

import pandas as pd

from sonomatch.cli.terminal import NONE, deviation, figure, p_value, paragraph, percent, table
from sonomatch.runs.run import Run
from sonomatch.stats import paper_style

Json = dict[str, Any]
CASES = {"regular": "regular", "worst_bound": "worst bound", "best_bound": "best bound"}
DEFENDED = ("regular_auc", "worst_auc", "gamma_worst_auc")


def print_sweep(run: Run, *, full: bool = False) -> None:
    """A sweep's main table, or all of them. Nothing for another run."""
    if not (robustness := run.json("robustness")):
        return
    defences, emulation = run.table("defences"), run.table("emulation")
    defended = defences is not None and len(defences) > 1
    if full:
        print_robustness(robustness)
    elif not defended:
        _print_bounds("threshold", robustness["sweeps"]["threshold"])
    if defended:
        print_defences(defences)
    if not full:
        _print_paper_style(robustness["sweeps"]["threshold"]["paper_style"])
        paragraph(robustness["note"])
    if emulation is not None and full:
        print_emulation(emulation)
    elif emulation is not None:
        paragraph(
            "Thresholds emulated from the 50 dB image, against the RF's own: grey levels differ "
            f"by at most {emulation.mean_grey_difference.max():.2f} on average."
        )


def print_robustness(robustness: Json) -> None:
    for name, sweep in robustness["sweeps"].items():
        _print_bounds(name, sweep)
        if name == "threshold":
            models = sweep["models"]
            table(
                "AUC at each threshold",
                ("dB", *models),
                (
                    (f"{value:g}", *(figure(r["auc_by_value"][i]) for r in models.values()))
                    for i, value in enumerate(sweep["values"])
                ),
            )
            _print_paper_style(sweep["paper_style"])
    paragraph(robustness["note"])


def _print_bounds(name: str, sweep: Json) -> None:
    values, unit = sweep["values"], " dB" if name in ("threshold", "gain") else ""
    table(
        f"{name.capitalize()} from {values[0]:g} to {values[-1]:g}{unit}: "
        "AUC ± bootstrap deviation",
        ("", *CASES.values(), "calls that flip %"),
        (
            (model, *(deviation(r[case], "auc") for case in CASES), percent(r, "flip_share"))
            for model, r in sweep["models"].items()
        ),
    )


def _print_paper_style(paper: Json | None) -> None:
    if not paper:
        return
    rows = []
    for model, cases in paper["models"].items():
        against = {test["b"]: test["p"] for test in cases["delong"] if test["a"] == "regular"}
        for case, title in CASES.items():
            figures = (deviation(cases[case], key) for key in paper_style.COLUMNS)
            name = f"{model} ({paper_style.CAVEATS['model']})"
            if case != "regular":
                name = f"  {title} (setting picked by the label)"
            rows.append((name, *figures, p_value(against.get(case))))
    table(
        "Paper style: optimistic, and only for comparison with the papers",
        ("", *paper_style.COLUMNS.values(), "p against regular, small by design"),
        rows,
    )
    paragraph(paper["note"])


def print_defences(defences: pd.DataFrame) -> None:
    def aucs(row: dict, prefix: str) -> str:
        values = [row[prefix + case] for case in DEFENDED]
        return " / ".join(NONE if pd.isna(value) else figure(value) for value in values)

    table(
        "Defences: regular AUC / worst bound over thresholds / worst bound over gamma",
        ("", "held out", "flips %", "validation"),
        (
            (
                row["model"] + " *" * row["chosen"],
                aucs(row, ""),
                figure(100 * row["flip_share"], ".1f"),
                aucs(row, "validation_"),
            )
            for row in defences.to_dict("records")
        ),
    )
    paragraph("* Best on validation, and saved as the run's model.")


def print_emulation(emulation: pd.DataFrame) -> None:
    columns = {
        "threshold_db": ("dB", "g"),
        "mean_grey_difference": ("mean grey gap", ".2f"),
        "largest_grey_difference": ("largest", ".1f"),
        "auc": ("AUC", ".3f"),
        "emulated_auc": ("emulated", ".3f"),
        "mean_probability_difference": ("mean probability gap", ".4f"),
    }
    shown = {name: form for name, form in columns.items() if name in emulation}
    table(
        "Thresholds emulated from the 50 dB image, against the RF's own"
        + (f" ({emulation.model[0]})" if "model" in emulation else ""),
        [title for title, _ in shown.values()],
        (
            [figure(row[name], form) for name, (_, form) in shown.items()]
            for row in emulation.to_dict("records")
        ),
    )
