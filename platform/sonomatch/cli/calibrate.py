"""`sonomatch calibrate`."""

from pathlib import Path
from typing import Any

import click

from sonomatch.cli.options import collect, flags
from sonomatch.cluster.options import ClusterOptions
from sonomatch.experiments.settings import CalibrationSettings

PATH = click.Path(path_type=Path)


@click.command("calibrate")
@click.argument("model", type=PATH)
@click.option("--data", type=PATH, multiple=True, required=True, help="Local, labelled cases.")
@click.option("--out", type=PATH, required=True, help="The new model's folder.")
@click.option("--config", type=PATH, help="A YAML file of settings; flags win over it.")
@flags(CalibrationSettings)
@flags(ClusterOptions)
def command(model: Path, data: tuple[Path, ...], out: Path, **given: Any) -> None:
    """Make a copy of MODEL with probabilities and a threshold for this hospital."""
    from sonomatch.experiments.calibrate import calibrate

    settings = collect(CalibrationSettings, given, given["config"])
    card = calibrate(model, data, out, settings, collect(ClusterOptions, given)).card
    facts = card["calibration"]
    click.echo(
        f"Calibrated on {facts['masses']} masses, with {facts['patients_with_cancer']} patients "
        f"with cancer.\nWith {100 * settings.confidence:g}% confidence, the threshold of "
        f"{card['threshold']:.3f} finds the cancers of at least "
        f"{100 * settings.target_sensitivity:g}% of patients like these.\nOn these same masses its "
        f"sensitivity is {facts['apparent_sensitivity']:.1%} and its specificity "
        f"{facts['apparent_specificity']:.1%}. Those figures are optimistic, so evaluate it on "
        "other patients."
    )
    if card["marks"]:
        click.echo(f"Caution: {'; '.join(card['marks'])}.")
    click.echo(f"Model: {out} (described in its model_card.md)")
