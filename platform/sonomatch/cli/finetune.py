"""`sonomatch finetune`."""

from typing import Any

import click

from sonomatch.cli.experiment import experiment_flags, run_experiment
from sonomatch.experiments.finetune.settings import BRIEF, FinetuneSettings


@click.command("finetune")
@experiment_flags(FinetuneSettings)
def command(**given: Any) -> None:
    """Fine-tune a network with and without the matching layer."""
    from sonomatch.experiments.finetune.experiment import finetune

    run_experiment(finetune, FinetuneSettings, given, simulated=BRIEF)
