"""How settings were chosen. Every score here is a validation score."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from sonomatch.report.canvas import legend_below, panels
from sonomatch.report.palette import INK, Pens

# Readable on every cell of the heat map, whatever the page's theme.
ON_LIGHT, ON_DARK = "#000001", "#fffffe"
# How each kind of line in the learning curves looks, by its name in the legend.
LINES: dict[str, dict[str, Any]] = {
    "Chosen trial": {"linewidth": 1.8, "alpha": 0.9},
    "Trial not chosen": {"linewidth": 0.8, "alpha": 0.4},
    "Matching layer alone": {"linewidth": 1.1, "alpha": 0.7, "linestyle": "--"},
    "Refit, without validation": {"linewidth": 1.4, "alpha": 0.8, "linestyle": ":"},
}
CURVES = {
    "loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_auc": "Validation AUC",
}
FINAL = "final"  # In place of a fold: the search for the saved model, on all patients.
USEFUL_RANGE = 0.05  # Of AUC, under the best. Lower cells share one colour.


def learning_curves(history: pd.DataFrame, pens: Pens) -> Figure:
    """One line a fold and trial, from history.csv with a column `chosen`."""
    chosen, other, matching, refit = LINES
    kinds = [history.phase == "matching", history.phase == "refit", history.chosen]
    history = history.assign(kind=np.select(kinds, [matching, refit, chosen], other))
    shown = [column for column in CURVES if history[column].notna().any()] or ["loss"]
    figure, row = panels(10.4, 3.0, columns=len(shown), sharex=True)
    for axes, column in zip(row, shown, strict=True):
        for (model, kind, *_), trial in history.groupby(["model", "kind", "fold", "trial"]):
            axes.plot(
                trial.epoch,
                trial[column],
                color=pens[str(model)].colour,
                marker="." if trial[column].count() == 1 else "",
                zorder=2 + (kind == chosen),
                **LINES[str(kind)],
            )
        axes.set(xlabel="Epoch", title=CURVES[column])
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    for model in history.model.unique():
        row[0].plot([], [], color=pens[model].colour, label=model)
    for kind, look in LINES.items():
        if (history.kind == kind).any():
            row[0].plot([], [], color=INK, label=kind, **look)
    legend_below(figure, row[0], columns=3)
    return figure


def line_search(trials: pd.DataFrame, setting: str, label: str, pens: Pens) -> Figure:
    """Validation AUC against one setting on a logarithmic axis; chosen trials are filled."""
    figure, (axes,) = panels(5.2, 3.2)
    models = trials.groupby("model", sort=False)
    for position, (model, rows) in enumerate(models):
        colour = pens[str(model)].colour
        dodge = 1.07 ** (position - (len(models) - 1) / 2)
        faces = [colour if chosen else "none" for chosen in rows.chosen]
        axes.scatter(
            rows[setting] * dodge,
            rows.validation_auc,
            s=26,
            facecolors=faces,
            edgecolors=colour,
            linewidths=0.9,
        )
        axes.plot([], [], color=colour, marker="o", linestyle="", label=model)
    axes.set(xscale="log", xlabel=label, ylabel="Validation AUC")
    if len(tried := sorted(trials[setting].unique())) <= 7:
        axes.set_xticks(tried)
    axes.xaxis.set(
        major_formatter=FuncFormatter(lambda x, _: f"{x:.2g}"), minor_formatter=NullFormatter()
    )
    legend_below(figure, axes)
    return figure


def svm_grid(trials: pd.DataFrame) -> Figure:
    """One model's mean validation AUC over C and γ, with the number of folds that chose each.

    The final search is no fold: it is left out of the means, and its choice gets a star.
    """
    trials = trials.assign(gamma=trials.gamma.where(trials.kernel != "linear", 0))
    folds = trials[trials.fold != FINAL]
    averaged = trials if folds.empty else folds
    grid = averaged.pivot_table(index="gamma", columns="C", values="validation_auc")
    # An RBF kernel's failures, at 0.5, would otherwise leave one colour for all that work.
    best, worst = grid.max(axis=None), grid.min(axis=None)
    floor = max(worst, best - USEFUL_RANGE)
    figure, (axes,) = panels(5.2, 3.1)
    cells = axes.pcolormesh(grid.to_numpy(), cmap="viridis", vmin=floor, vmax=best)
    for (gamma, cost), chose in trials[trials.chosen].groupby(["gamma", "C"]).fold:
        if gamma not in grid.index or cost not in grid.columns:
            continue
        axes.text(
            grid.columns.get_loc(cost) + 0.5,
            grid.index.get_loc(gamma) + 0.5,
            f"{(chose != FINAL).sum() or ''}{'★' * bool((chose == FINAL).any())}",
            ha="center",
            va="center",
            weight="bold",
            fontsize="small",
            color=ON_LIGHT if grid.loc[gamma, cost] > (floor + best) / 2 else ON_DARK,
        )
    shown = np.arange(0, grid.shape[1], -(-grid.shape[1] // 11))
    axes.set_xticks(shown + 0.5, [f"{cost:g}" for cost in grid.columns[shown]])
    axes.set_yticks(np.arange(len(grid)) + 0.5, [f"{g:g}" if g else "linear" for g in grid.index])
    axes.set(xlabel="C", ylabel="γ of the RBF kernel")
    axes.grid(False)
    figure.colorbar(
        cells, label="Mean validation AUC", extend="min" if worst < floor else "neither"
    )
    return figure
