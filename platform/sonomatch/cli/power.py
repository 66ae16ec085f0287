"""`sonomatch power`."""

import json
from typing import Any

import click

from sonomatch.cli.options import collect, flags
from sonomatch.stats.planned_study import PlannedStudy

FEWEST = 30  # Masses of a class, below which the normal approximation is rough.


@click.command("power")
@flags(PlannedStudy)
@click.option("--json", "as_json", is_flag=True, help="Print the numbers as JSON.")
def command(as_json: bool, **given: Any) -> None:
    """Say how many patients it takes to show a difference in AUC, or non-inferiority."""
    study = collect(PlannedStudy, given)

    from sonomatch.cli.terminal import paragraph
    from sonomatch.stats.sample_size import sample_size

    sizes = sample_size(study)
    if as_json:
        click.echo(json.dumps(sizes, indent=2))
        return
    needed, cautious = (
        "{n:,} patients ({malignant:,} with cancer, {benign:,} without)".format(**size)
        for size in sizes.values()
    )
    aim = "a difference (two-sided 5%)"
    if study.margin:
        aim = f"non-inferiority at a margin of {study.margin:g} (one-sided 2.5%)"
    paragraph(
        f"{needed} give DeLong's paired test {100 * study.power:g}% power to show {aim}.", "bold"
    )
    paragraph(
        f"That assumes AUCs of {study.aucs[1]:g} for the model and {study.auc:g} for its rival, "
        f"continuous scores with a correlation of {study.correlation:g}, and one mass a patient."
    )
    paragraph(
        f"Obuchowski and McClish's more cautious formula, which pROC uses, asks for {cautious}. "
        "Use that number if a score has only a few categories, as BI-RADS does."
    )
    if min(sizes["delong"]["malignant"], sizes["delong"]["benign"]) < FEWEST:
        paragraph(f"With under {FEWEST} patients of a class, these numbers are rough.")
