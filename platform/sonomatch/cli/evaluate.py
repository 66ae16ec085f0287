"""`sonomatch evaluate`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from sonomatch.cli.experiment import experiment_flags, run_experiment
from sonomatch.experiments.settings import StudySettings


@click.command("evaluate")
@click.argument("model", type=click.Path(path_type=Path))
@experiment_flags(StudySettings, needs_data=True)
@click.option("--heat-maps", is_flag=True, help="Also draw each mass's heat map.")
def command(model: Path, heat_maps: bool, **given: Any) -> None:
    """Test MODEL on new patients, with its threshold unchanged: an external validation."""
    from sonomatch.experiments.evaluate import evaluate

    run_experiment(partial(evaluate, model, heat_maps=heat_maps), StudySettings, given)
