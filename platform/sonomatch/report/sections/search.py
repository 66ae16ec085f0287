"""The settings that a run tried."""

from functools import partial

import pandas as pd

from sonomatch.report.blocks import Block, Chart, Table, side_by_side
from sonomatch.report.cells import Cell, number
from sonomatch.report.figures import search as figures
from sonomatch.report.library import Library
from sonomatch.report.palette import Pens
from sonomatch.runs.run import Run

SETTINGS = {
    "learning_rate": "Learning rate",
    "epochs": "Epochs",
    "kernel": "Kernel",
    "C": "C",
    "gamma": "γ",
}
TRIAL = ["model", "fold", "trial"]


def search(library: Library, name: str) -> list[Block]:
    entry = library.entries[name]
    trials, history = entry.run.table("trials"), entry.run.table("history")
    if trials is None or trials.empty:
        return []
    trials = trials.assign(chosen=trials.chosen.astype(bool)).astype({"fold": str, "trial": str})
    pens = library.pens_of(name, trials.model)
    chart = partial(Chart, marks=entry.marks)
    blocks: list[Block] = []
    if history is not None and not history.empty:
        history = history.astype({"fold": str, "trial": str})
        history = history.merge(trials[[*TRIAL, "chosen"]], how="left")
        drawing = partial(
            figures.learning_curves, history.assign(chosen=history.chosen.eq(True)), pens
        )
        caption = "Each line is one trial in one fold."
        if (history.epoch == 0).any():
            caption += " Epoch 0 is the untuned network."
        blocks.append(chart("Learning curves", drawing, caption, wide=True))
    scored, parts = trials.dropna(subset="validation_auc"), []
    if "kernel" in trials:
        caption = (
            "Validation AUCs are averaged over the folds. A number counts the folds that chose "
            "that cell, and a star marks the saved model's choice. Cells more than "
            f"{figures.USEFUL_RANGE:g} below the best all have the darkest colour."
        )
        for model, rows in scored.groupby("model", sort=False):
            parts.append(chart(f"C and γ: {model}", partial(figures.svm_grid, rows), caption))
    else:
        caption = (
            "Each dot is one trial in one fold. Each fold chooses its own setting, shown as a "
            "filled dot."
        )
        scored = scored[scored.fold != figures.FINAL]
        for setting in ("learning_rate", "C"):
            if setting in trials and (rows := scored[scored[setting] > 0])[setting].nunique() > 1:
                drawing = partial(figures.line_search, rows, setting, SETTINGS[setting], pens)
                parts.append(chart(f"{SETTINGS[setting]} search", drawing, caption))
    return [*blocks, *side_by_side(*parts, _chosen(trials, pens), *_matching_layer(entry.run))]


def _chosen(trials: pd.DataFrame, pens: Pens) -> Table:
    chosen = trials[trials.chosen]
    frame = {"Model": chosen.model, "Fold": chosen.fold.replace(figures.FINAL, "saved model")}
    for column, title in SETTINGS.items():
        if column in chosen:
            frame[title] = chosen[column].map(
                lambda x: x if isinstance(x, str) else number(x, ".3g")
            )
    frame["Validation AUC"] = chosen.validation_auc.map(number)
    caption = (
        "The validation AUC of a chosen setting is optimistic, so do not report it as a result."
    )
    if {"epochs", "learning_rate"} <= set(chosen) and (untuned := chosen.epochs == 0).any():
        rates = frame[SETTINGS["learning_rate"]]
        rates[untuned] = Cell("not tuned", {})
        caption += " Where no epoch did better than the untuned network, that was kept."
    return Table("Chosen settings", pd.DataFrame(frame), caption, pens, names=2)


def _matching_layer(run: Run) -> list[Block]:
    if (layers := run.table("matching_layer")) is None:
        return []
    layer = layers[layers.fold == layers.fold.iloc[-1]]
    titles = {"a_start": "a at the start", "a": "a", "b_start": "b at the start", "b": "b"}
    frame = {"Channel": layer.channel} | {
        title: layer[key].map(number) for key, title in titles.items()
    }
    fold = layer.fold.iloc[0]
    source = "the saved model" if fold == figures.FINAL else f"fold {fold}"
    caption = f"Each channel is a × grey + b. From {source}."
    return [Table("Matching layer", pd.DataFrame(frame), caption)]
