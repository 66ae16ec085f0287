"""`sonomatch pretrained`."""

import json
from pathlib import Path
from typing import Any

import click

from sonomatch.cli.experiment import experiment_flags, run_experiment
from sonomatch.experiments.pretrained.settings import RebuildSettings


@click.group("pretrained", invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print the card as JSON.")
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Print the ready-made model's card, or rebuild that model."""
    from sonomatch.models.finder.ready_made import PACKAGED
    from sonomatch.models.saved.readable_card import readable_card

    if context.invoked_subcommand is None:
        card = json.loads((PACKAGED / "model.json").read_bytes())["card"]
        text = json.dumps(card, indent=2, ensure_ascii=False)
        click.echo(text if as_json else readable_card(card["name"], card).rstrip())


@command.command("rebuild")
@experiment_flags(RebuildSettings, needs_data=True)
def rebuild_command(**given: Any) -> None:
    """Train the finder and the classifier on two or more sets with drawn outlines."""
    from sonomatch.experiments.pretrained.experiment import rebuild

    run = run_experiment(rebuild, RebuildSettings, given)
    click.echo(f"Files for the package: {run.path.with_name('pretrained')}")


@command.command("descriptors")
@click.option("--data", type=click.Path(path_type=Path), required=True, help="BrEaST's folder.")
@click.option("--out", type=click.Path(path_type=Path), required=True, help="An .npz file.")
def descriptors_command(data: Path, out: Path) -> None:
    """Train the BI-RADS descriptors, and print their held-out kappas."""
    from sonomatch.cli.terminal import table
    from sonomatch.experiments.assess.descriptor_training import train_descriptors

    heads = train_descriptors(data)
    heads.save(out)
    drawn, found = heads.masses
    rows = [
        (name, positives, *("{:.2f} ({:.2f}, {:.2f})".format(*each) for each in kappas))
        for name, positives, kappas in zip(heads.names, heads.positives, heads.kappas, strict=True)
    ]
    header = ("Descriptor", "Read in", f"{drawn} drawn outlines", f"{found} found outlines")
    table("Held-out kappa (95% interval)", header, rows)
