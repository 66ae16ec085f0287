"""`sonomatch data import`."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import click

FILE = click.Path(path_type=Path, dir_okay=False)
FOLDER = click.Path(path_type=Path, file_okay=False)


@click.command("import")
@click.option("--dicom", type=FOLDER, required=True, help="Folder with DICOM files, at any depth.")
@click.option("--outlines", type=FOLDER, help="Folder with the outlines, if there are any.")
@click.option("--table", type=FILE, required=True, help="Pathology table, as text or a workbook.")
@click.option("--out", type=FILE, required=True, help="The manifest to write.")
@click.option(
    "--join",
    type=click.Choice(["accession", "uid", "file"], case_sensitive=False),
    default="accession",
    show_default=True,
    help="What the table's id column holds.",
)
@click.option("--id-column", help="Name of that column, if it is not a usual one.")
@click.option("--label-column", help="Name of the diagnosis column, if it is not a usual one.")
@click.option(
    "--map",
    "label_map",
    multiple=True,
    metavar="WORD=LABEL|FILE",
    help="What a diagnosis means: benign, malignant, normal or exclude. Or a table of word and "
    "label. Repeatable.",
)
@click.option("--keep", multiple=True, help="A further column to copy. Repeatable.")
@click.option(
    "--from-header",
    type=click.Choice(["scanner", "age", "side"], case_sensitive=False),
    multiple=True,
    help="A column to fill from the DICOM headers. Repeatable.",
)
@click.option("--mask-label", help="The class, level or segment of the outlines that is the mass.")
@click.option(
    "--mask-orientation",
    type=click.Choice(["shown", "stored", "bottom-up", "transposed"], case_sensitive=False),
    help="How the outlines lie on their images, where their files don't say.",
)
@click.option("--key", type=FILE, help="The key to the ids; extended if it exists.")
def command(out: Path, **options: Any) -> None:
    """Build a manifest from DICOM files, their outlines and a pathology table.

    An outline is named as its image's file, UID or accession number. A mass without one is kept,
    for the finder to outline. Patients and masses get random ids. The key to them, and a list of
    all that found no partner, go beside the manifest.
    """
    from sonomatch.data.hospital.import_export import import_export

    result = import_export(out=out, **options)
    views = result.manifest[result.manifest["label"] != "normal"]
    masses = views.drop_duplicates("lesion")
    labels = Counter(masses["label"])
    click.echo(
        f"{out}: {len(views)} images of {len(masses)} masses ({labels['benign']} benign, "
        f"{labels['malignant']} malignant) from {masses['patient'].nunique()} patients."
    )
    if normal := len(result.manifest) - len(views):
        click.echo(f"Normal images, which show no mass and are labelled normal: {normal}.")
    if bare := (views["mask"] == "").sum():
        click.echo(
            f"Images without an outline: {bare}. The finder will outline them. Check that each "
            "shows the mass that its row describes, and delete the row if it does not."
        )
    if result.unmatched:
        click.echo(f"Left out, and listed in {result.unmatched_file}:")
    for (kind, reason), count in Counter((u.kind, u.reason) for u in result.unmatched).items():
        click.echo(f"{count:6}  {kind}: {reason}")
    click.echo(f"{result.key_file} and {result.unmatched_file} identify patients: keep them safe.")
    click.echo(f"Next: sonomatch data check {shlex.quote(str(out))}")
