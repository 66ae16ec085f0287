"""`sonomatch dashboard`."""

from pathlib import Path

import click


@click.command()
@click.argument("runs", type=click.Path(path_type=Path), default="runs")
@click.option("--port", type=click.IntRange(1, 65535), default=8501, show_default=True)
@click.option(
    "--endpoint",
    default="",
    help="Have the Try page ask the `sonomatch serve` at this address, in place of `pretrained`.",
)
def command(runs: Path, port: int, endpoint: str) -> None:
    """Review results in a browser, on this computer only.

    RUNS is a run folder, the --out of `assess`, or a folder of them (default: runs).
    """
    from sonomatch_dashboard.launch import launch

    launch(runs, port=port, endpoint=endpoint)
