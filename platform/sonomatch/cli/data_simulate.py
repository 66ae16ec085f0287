"""`sonomatch data simulate`."""

from pathlib import Path

import click


@click.command("simulate")
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--masses", default=60, show_default=True, help="Half of them are malignant.")
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same cohort.")
@click.option(
    "--export",
    is_flag=True,
    help="Write DICOM files, outlines and a pathology table, to practise `data import` on.",
)
def command(out: Path, masses: int, seed: int, export: bool) -> None:
    """Write a simulated RF cohort to the new folder OUT, which then serves as DATA."""
    from sonomatch.data.simulation.practice_export import simulate_export
    from sonomatch.data.simulation.simulate import simulate

    (simulate_export if export else simulate)(out, masses=masses, seed=seed)
    click.echo(
        f"Wrote {masses} simulated masses to {out}. Results on them say nothing about patients."
    )
