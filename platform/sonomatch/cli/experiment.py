"""What the experiments' commands share."""

import shlex
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import BaseModel

from sonomatch.cli.options import Command, collect, flags
from sonomatch.cluster.options import ClusterOptions

if TYPE_CHECKING:
    from sonomatch.runs.run import Run

SIMULATED_MASSES, BRIEF_MASSES = 60, 36
MOST_FINDINGS = 3  # All were printed as the run began, and shortcuts come first.


def experiment_flags(
    settings: type[BaseModel], *, needs_data: bool = False
) -> Callable[[Command], Command]:
    path = click.Path(path_type=Path)
    decorators: list[Callable[[Any], Any]] = [
        click.option(
            "--data",
            type=path,
            multiple=True,
            required=needs_data,
            help="A manifest or a public set's folder; repeat it to join sets."
            + ("" if needs_data else "  [default: a simulated cohort]"),
        ),
        click.option("--out", type=path, help="The run folder.  [default: runs/NAME-TIME]"),
        click.option("--config", type=path, help="A YAML file of settings; flags win over it."),
        flags(settings),
        flags(ClusterOptions),
    ]

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def run_experiment(
    experiment: Callable[..., Run],
    settings: type[BaseModel],
    given: dict[str, Any],
    simulated: dict[str, Any] | None = None,
) -> Run:
    """Call `experiment(data, out, settings, cluster)` with what `experiment_flags` gathered.

    `simulated` has smaller defaults for a run with no data of its own and no preset.
    """
    from sonomatch.data.simulation.simulate import simulate
    from sonomatch.progress import say

    chosen, cluster = collect(settings, given, given["config"]), collect(ClusterOptions, given)
    if brief := simulated and not given["data"] and not getattr(chosen, "preset", None):
        chosen = collect(settings, given, given["config"], simulated)
    name = click.get_current_context().info_name
    out = given["out"] or Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
    with tempfile.TemporaryDirectory() as scratch:
        if not (data := given["data"]):
            say(
                "No --data was given, so this run uses a simulated cohort"
                + (", and trains briefly." if brief else ".")
            )
            masses = BRIEF_MASSES if brief else SIMULATED_MASSES
            data = simulate(Path(scratch, "simulated"), masses=masses)
        try:
            run = experiment(data, out, chosen, cluster)
        except KeyboardInterrupt:
            say(f"\nInterrupted. To resume, repeat the command with --out {out}.")
            raise
    print_run(run)
    return run


def print_run(run: Run) -> None:
    """Results, then the conclusion, then where to find the rest."""
    from sonomatch.cli.sweep_tables import print_sweep
    from sonomatch.cli.tables import print_conclusion, print_results

    metrics = run.json("metrics")
    print_results(metrics, pairs=run.json("robustness") is None)
    print_sweep(run)
    _print_further_results(run)
    findings = run.json("audit")["findings"]
    remarks = [f"Data check: {finding}" for finding in findings[:MOST_FINDINGS]]
    if len(findings) > MOST_FINDINGS:
        remarks.append(
            f"Data check: {len(findings) - MOST_FINDINGS} more findings are in audit.json."
        )
    print_conclusion(metrics, remarks)
    model = ", and the model in model/" * (run.path / "model").exists()
    click.echo(f"\nRun folder: {run.path} (with roc.png{model})")
    click.echo(f"Every table: sonomatch compare {shlex.quote(str(run.path))} --full")


def _print_further_results(run: Run) -> None:
    from sonomatch.cli.terminal import interval, paragraph

    if (missing := run.table("missing_inputs")) is not None:
        for row in missing.to_dict("records"):
            line = f"With {row['given']}: AUC {interval(row, 'auc')}"
            if row.get("no_answer"):
                line += (
                    f"; {row['no_answer']} masses got no answer, and the AUC on the rest is "
                    f"{row['auc_answered']:.3f}"
                )
            paragraph(line)
    if (repeats := run.table("repeats")) is not None:
        aucs = repeats.auc
        paragraph(
            f"Each of the {len(aucs)} repeats alone: mean AUC {aucs.mean():.3f}, standard "
            f"deviation {aucs.std():.3f}, from {aucs.min():.3f} to {aucs.max():.3f}"
        )
    if (curve := run.table("learning_curve")) is not None:
        points = ", ".join(f"{row.auc:.3f} with {row.patients}" for row in curve.itertuples())
        paragraph(f"AUC by training patients: {points}")
