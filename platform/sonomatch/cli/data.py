"""`sonomatch data` and its `check`."""

import json
from pathlib import Path
from typing import Any

import click

from sonomatch.cli import data_fetch, data_import, data_simulate
from sonomatch.cli.options import collect, flags
from sonomatch.data.cohorts.options import DataOptions


@click.group("data", commands=[data_import.command, data_simulate.command, data_fetch.command])
def command() -> None:
    """Import, check, simulate or fetch data."""


@command.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(path_type=Path))
@flags(DataOptions)
@click.option(
    "--sheet",
    type=click.Path(path_type=Path),
    metavar="FILE.png",
    help="Save a contact sheet of the crops with their outlines.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def check(data: tuple[Path, ...], sheet: Path | None, as_json: bool, **given: Any) -> None:
    """Count the masses in DATA and find problems, duplicates and shortcuts.

    DATA is a manifest (text or a workbook) or a public set as published. With several, duplicates
    are sought across them too.
    """
    from sonomatch.data.audit.contact_sheet import check_sheet_path, save_contact_sheet
    from sonomatch.data.load_cohort import load_cohort

    if sheet:
        check_sheet_path(sheet)
    cohort = load_cohort(data, collect(DataOptions, given), need_both_classes=False)
    pages = save_contact_sheet(cohort, sheet) if sheet else []
    report = {"name": cohort.name, "simulated": cohort.simulated, **cohort.report}
    report["contact_sheet"] = [str(page) for page in pages]
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        _print(report)


def _print(report: dict[str, Any]) -> None:
    """Long lists come first, so that the counts and findings stay on the screen."""
    from sonomatch.cli.terminal import heading, paragraph, table

    if report["duplicate_groups"]:
        heading("Near-duplicates")
        for number, images in enumerate(report["duplicate_groups"], 1):
            paragraph(f"{number}. {', '.join(images)}")
    if report["excluded"]:
        heading("Excluded")
        for row in report["excluded"]:
            place = row["dataset"] + (f", row {row['row']}" if row["row"] else "")
            paragraph(f"{place}, {row['image']}: {row['reason']}")
    table(
        "Shortcuts: how well each feature alone predicts the label, cross-validated",
        ("", "AUC", ""),
        _shortcut_rows(report),
    )
    counts = ("images", "lesions", "patients", "groups", "benign", "malignant")
    title = "SIMULATED DATA" if report["simulated"] else report["name"]
    table(
        title, (*counts, "excluded"), [(*(report[key] for key in counts), len(report["excluded"]))]
    )
    for finding in report["findings"]:
        paragraph(f"- {finding}")
    pages = ", ".join(report["contact_sheet"])
    paragraph(f"Contact sheet: {pages}" if pages else "To see the crops, add --sheet FILE.png.")


def _shortcut_rows(report: dict[str, Any]) -> list[tuple[str, str, str]]:
    """What a detector looks for has a row even without an AUC, and says how often it was seen."""
    from sonomatch.cli.terminal import NONE
    from sonomatch.data.audit.shortcuts import CALIPERS, DOPPLER

    seen = {
        name: f"detected in {images:,} of {report['images']:,} images"
        if (images := report[key])
        else "none detected"
        for name, key in ((DOPPLER, "doppler_images"), (CALIPERS, "caliper_images"))
    }
    rows = []
    for shortcut in report["shortcuts"]:
        remark = "; ".join(filter(None, (seen.pop(shortcut["name"], ""), _remark(shortcut))))
        rows.append((shortcut["name"], f"{shortcut['auc']:.3f}", remark))
    return rows + [(name, NONE, remark) for name, remark in seen.items()]


def _remark(shortcut: dict[str, Any]) -> str:
    if shortcut["kind"] == "verdict":
        return "an opinion; never a model's input"
    return "see below" if shortcut["warning"] else ""
