"""The tutorial, followed to the letter: its commands run, and print what the page quotes."""

import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from sonomatch.cli.main import sonomatch
from sonomatch.findings.review.review import Review
from sonomatch.runs.run import Run

ROOT = Path(__file__).parents[2]


def review(folder):
    """The dashboard starts, and the page's clicks are made through the class behind it."""
    with runpy.run_path(str(ROOT / "tests/dashboard/driving.py"))["dashboard"](folder):
        reader = Review(Path(folder), "Ann")
        masses = reader.worklist.masses
        sources = [mass.views[0].row.outline_source for mass in masses]
        assert sources[:3] == ["drawn", "drawn", "found"]
        reader.decide(masses[2].views[0], "accepted")
        for mass in masses:
            if mass.number > 1:
                reader.decide(mass.views[0], "rejected")


def test_the_tutorial_runs_and_says_what_happens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, printed = (ROOT / "docs/tutorial.md").read_text(), ""
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if kind == "text":
            assert " ".join(block.split()) in " ".join(printed.split())
            continue
        program, *arguments = shlex.split(block.replace("\\\n", ""))
        assert (kind, program) == ("sh", "sonomatch")
        if arguments[0] == "dashboard":
            review(*arguments[1:])
            continue
        result = CliRunner().invoke(sonomatch, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed = result.stdout

    for path in re.findall(r"`((?:study|models|report)[\w/]*[./][\w/.]*)`", page):
        assert Path(path).exists(), path
    assert len(pd.read_csv("study/manifest.unmatched.csv")) == 1
    assert "simulated data" in Path("report.html").read_text()
    assert "refitted on 24 masses" in Path("models/local/model_card.md").read_text()
    assert re.match(r"Probability of malignancy: 0\.\d+, \w+ the biopsy threshold of 0\.", printed)

    before, after = (Run.open(Path("runs", name)) for name in ("outside", "calibrated"))
    aucs = [run.json("metrics")["results"][run.info["explained"]]["auc"] for run in (before, after)]
    assert aucs[0] == pytest.approx(aucs[1])
    old, new = (run.table("predictions").probability.mean() for run in (before, after))
    assert old < 0.4
    assert abs(new - 0.5) < abs(old - 0.5)
