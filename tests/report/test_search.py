"""What the Search page and a run's chapter draw of its trials."""

import numpy as np
import pandas as pd
import pytest

from sonomatch.report.blocks import Table, leaves
from sonomatch.report.cells import for_spreadsheet
from sonomatch.report.figures.search import learning_curves, svm_grid
from sonomatch.report.library import Library, stamps
from sonomatch.report.palette import assign_pens
from sonomatch.report.sections.search import search
from sonomatch.runs.run import Run


def test_the_map_averages_folds_alone_and_spends_its_colours_on_good_cells():
    trials = pd.DataFrame(
        [
            ("0", "rbf", 10, 0.1, 0.9, True),
            ("0", "rbf", 1, 0.1, 0.88, False),
            ("0", "linear", 1, None, 0.5, False),
            ("0", "linear", 10, None, 0.7, False),
            ("final", "rbf", 10, 0.1, 0.6, True),
        ],
        columns=["fold", "kernel", "C", "gamma", "validation_auc", "chosen"],
    )
    axes = svm_grid(trials).axes[0]
    assert axes.collections[0].get_array().tolist() == [[0.5, 0.7], [0.88, 0.9]]
    assert axes.collections[0].get_clim() == pytest.approx((0.85, 0.9))
    assert [label.get_text() for label in axes.get_yticklabels()] == ["linear", "0.1"]
    assert [(text.get_text(), text.get_position()) for text in axes.texts] == [("1★", (1.5, 1.5))]


@pytest.mark.parametrize(
    ("epochs", "phases", "panels", "legend"),
    [
        (1, ["tuning"], 3, ["Chosen trial"]),
        (100, ["matching", "tuning"], 3, ["Chosen trial", "Matching layer alone"]),
        (2, ["refit"], 1, ["Refit, without validation"]),
    ],
)
def test_learning_curves_have_whole_epochs_and_name_their_lines(epochs, phases, panels, legend):
    history = pd.DataFrame(
        {"model": "net", "fold": "0", "trial": phase, "phase": phase, "epoch": epoch}
        | {"chosen": phase == "tuning", "loss": 1 / epoch}
        | dict.fromkeys(("validation_loss", "validation_auc"), np.nan if phase == "refit" else 0.8)
        for phase in phases
        for epoch in range(1, epochs + 1)
    )
    figure = learning_curves(history, assign_pens(["net"]))
    assert [text.get_text() for text in figure.legends[0].texts] == ["net", *legend]
    assert len(figure.axes) == panels
    for axes in figure.axes:
        low, high = axes.get_xlim()
        ticks = [tick for tick in axes.get_xticks() if low <= tick <= high]
        assert ticks and all(tick == int(tick) for tick in ticks)


def test_a_fold_that_kept_the_untuned_network_says_so(synthetic, tmp_path):
    run = synthetic.make_run(tmp_path / "run", "finetune", pictures=False)
    trials = Run.open(run).table("trials")
    trials.loc[trials.fold == "1", ["learning_rate", "epochs"]] = np.nan, 0
    trials.to_csv(run / "trials.csv", index=False)
    blocks = leaves(search(Library(stamps([run])), "run"))
    frame = next(block for block in blocks if isinstance(block, Table)).frame
    assert list(frame.Fold[frame["Learning rate"].map(str) == "not tuned"]) == ["1", "1"]
    assert for_spreadsheet(frame)["Learning rate"].isna().sum() == 2
