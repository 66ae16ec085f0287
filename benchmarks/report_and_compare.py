"""`report` on finished runs, and `compare` on a wide and a long table at its default replicates.

python benchmarks/report_and_compare.py RUN...

Each is timed as a whole command, and as a first call of its Python function with imports done.
The tables are seeded: correlated probabilities, a row a patient, and 35% malignant.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from workloads import run_command

from sonomatch.api import compare, write_report

TABLES = ((2_000, 30), (200_000, 2))  # Rows and scores.


def write_table(path: Path, rows: int, scores: int) -> Path:
    random = np.random.default_rng(0)
    labels = random.random(rows) < 0.35
    odds = 1.5 * labels - 1 + 0.7 * (random.normal(size=rows) + random.normal(size=(scores, rows)))
    table = pd.DataFrame(expit(odds).T.round(6)).add_prefix("model")
    table.assign(label=np.where(labels, "malignant", "benign")).to_csv(path, index_label="patient")
    return path


def _cost(arguments: list[object], function: Callable[[], object]) -> dict[str, Any]:
    cost, start = run_command(*arguments)[1], time.perf_counter()
    function()
    return cost | {"function_seconds": round(time.perf_counter() - start, 2)}


def measure(runs: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "report.html")
        report = _cost(["report", *runs, "--out", out], partial(write_report, runs, out))
        costs = {"report": report | {"figures": len(list(Path(scratch).rglob("*.pdf")))}}
        for rows, scores in TABLES:
            table = write_table(Path(scratch, "scores.csv"), rows, scores)
            name = f"compare, {scores} scores of {rows:,} rows"
            costs[name] = _cost(["compare", table], partial(compare, table))
    return costs


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:]), indent=2))
