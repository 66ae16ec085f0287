"""`sonomatch predict`."""

import base64
import json
from pathlib import Path
from typing import Any

import click

from sonomatch.errors import InputError

PATH = click.Path(path_type=Path)
OUTLINED = {
    "found": "Mass found",
    "point": "Mass outlined from the point",
    "box": "Mass outlined from the box",
}


@click.command("predict")
@click.argument("model", type=PATH)
@click.argument("images", metavar="IMAGE...", type=PATH, nargs=-1, required=True)
@click.option(
    "--mask",
    "masks",
    type=PATH,
    multiple=True,
    help="A file with the mass's outline. Give one for each image.",
)
@click.option(
    "--box",
    "boxes",
    metavar="X,Y,W,H",
    multiple=True,
    help="A box around the mass, in place of a mask.",
)
@click.option("--point", metavar="X,Y", multiple=True, help="A pixel inside the mass.")
@click.option(
    "--mask-label", metavar="NAME", multiple=True, help="Which class of the mask is the mass."
)
@click.option(
    "--mask-orientation",
    metavar="shown|stored|bottom-up|transposed",
    multiple=True,
    help="How the outline lies on the image, where its file leaves that open.",
)
@click.option("--cropped", is_flag=True, help="The images are already cropped to the mass.")
@click.option("--pixel-mm", type=float, multiple=True, help="The size of a pixel, in mm.")
@click.option(
    "--frame", "frames", type=int, multiple=True, help="The frame of a cine loop, counted from 0."
)
@click.option("--variable", "variables", multiple=True, help="The array in a MAT or HDF5 file.")
@click.option("--sampling-mhz", type=float, help="RF sampling rate.")
@click.option("--pitch-mm", type=float, help="Distance between RF lines.")
@click.option(
    "--near-field-mm",
    type=float,
    help="Depth of RF to ignore when finding the strongest echo.  [default: the model's]",
)
@click.option("--age", metavar="YEARS", help="Short for --covariate age=YEARS.")
@click.option(
    "--covariate",
    metavar="NAME=VALUE",
    multiple=True,
    help="A covariate that the model was trained with.",
)
@click.option("--explain", is_flag=True, help="Add the heat map and the 45–55 dB sweep.")
@click.option("--pictures", type=PATH, help="Save the heat map in this folder. Implies --explain.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print the whole answer as JSON, as the server does."
)
def command(
    model: Path,
    images: tuple[Path, ...],
    point: tuple[str, ...],
    age: str | None,
    covariate: tuple[str, ...],
    explain: bool,
    pictures: Path | None,
    as_json: bool,
    **views: Any,
) -> None:
    """Give MODEL's answer for one mass. Without an outline, the mass is found.

    Several images are views of that one mass, and each needs a mask, a box or a point. For many
    masses, use `sonomatch assess`.
    """
    from sonomatch.data.tables.cells import parse_number
    from sonomatch.data.views import view_sources
    from sonomatch.experiments.predict import predict
    from sonomatch.runs.atomic import write_bytes

    covariates = {} if age is None else {"age": parse_number(age)}
    for text in covariate:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"Expected --covariate NAME=VALUE, such as age=57, found {text!r}.")
        covariates[name.strip()] = parse_number(value)
    sources = view_sources(images, points=point, **views)
    answer = predict(model, sources, covariates=covariates, explain=explain or bool(pictures))
    for name in ("heat_map", "colour_image"):
        if pictures and answer.get(name):
            write_bytes(pictures / f"{name}.png", base64.b64decode(answer[name]))
    if as_json:
        click.echo(json.dumps(answer))
    else:
        _print(answer, pictures)


def _print(answer: dict[str, Any], pictures: Path | None) -> None:
    if answer["probability"] is None:
        click.echo(f"No answer: {answer['no_answer']}")
    else:
        click.echo(f"Probability of malignancy: {_probability(answer, answer['threshold'])}")
        _print_details(answer, pictures)
    click.echo(f"Model: {answer['model']}")
    for warning in answer["warnings"]:
        click.echo(f"Warning: {warning}")


def _probability(mass: dict[str, Any], threshold: float | None) -> str:
    """A threshold that misses few cancers is low, so a mass above it is not called "malignant"."""
    if threshold is None:
        return f"{mass['probability']:.3f}; the model has no threshold, so it makes no call"
    return f"{mass['probability']:.3f}, {mass['call']} of {threshold:.3f}"


def _print_details(answer: dict[str, Any], pictures: Path | None) -> None:
    if answer["birads"]:
        prevalence = answer["prevalence"]
        assumed = f", assuming that {prevalence:.0%} of masses are cancers" if prevalence else ""
        click.echo(f"BI-RADS range: {answer['birads']}{assumed}")
    outlines = answer.get("outlines") or []
    for view, outline in enumerate(outlines, 1):
        if outline["source"] in OUTLINED and outline["box"]:
            where = f" in view {view}" if len(outlines) > 1 else ""
            click.echo(f"{OUTLINED[outline['source']]}{where}: {_box(outline['box'])}")
    _print_reading(answer)
    for other in answer.get("other_masses") or []:
        result = other["call"]
        if other["probability"] is not None:
            result = f"probability of malignancy {_probability(other, answer['threshold'])}"
        click.echo(f"Another mass, at {_box(other['box'])}: {result}")
    if sweep := answer.get("threshold_sweep"):
        emulated = " (emulated)" if sweep["emulated"] else ""
        click.echo(
            f"Probability at dynamic ranges of 45–55 dB{emulated}: "
            f"{sweep['low']:.3f} to {sweep['high']:.3f}"
        )
        click.echo(f"Pictures: {pictures}" if pictures else "--pictures FOLDER saves the heat map.")


def _print_reading(answer: dict[str, Any]) -> None:
    for each in filter(None, answer["measurements"]):
        size = f"{each['width_mm']} mm wide, {each['height_mm']} mm high"
        size = "unknown, since the image has no scale" if each["width_mm"] is None else size
        depth = "" if each["depth_mm"] is None else f", {each['depth_mm']} mm below the skin"
        click.echo(f"Size: {size}{depth}")
        click.echo(f"Orientation: {each['orientation']}")
    if terms := answer["descriptors"]:
        click.echo(f"Descriptors: {'; '.join(f'{name}: {term}' for name, term in terms.items())}")


def _box(box: list[int]) -> str:
    return f"{','.join(map(str, box))} (x,y,w,h)"
