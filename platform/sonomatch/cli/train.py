"""`sonomatch train`."""

from typing import Any

import click

from sonomatch.cli.experiment import experiment_flags, run_experiment
from sonomatch.experiments.train.settings import TrainSettings


@click.command("train")
@experiment_flags(TrainSettings)
def command(**given: Any) -> None:
    """Train the recommended model, and cross-validate it."""
    from sonomatch.experiments.train.experiment import train

    run_experiment(train, TrainSettings, given)
