"""results.csv, results.xlsx, skipped.csv and the manifest, each written a row at a time."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xlsxwriter

from sonomatch.findings.descriptors import packaged_heads
from sonomatch.findings.results_folder import WORK, ResultsFolder
from sonomatch.findings.row import Row
from sonomatch.findings.wording import RESEARCH_USE

_FIELDS = list(Row.model_fields)
COLUMNS = _FIELDS[: _FIELDS.index("path") + 1]
MANIFEST = (
    "image",
    "mask",
    "label",
    "patient",
    "lesion",
    "mask_orientation",
    "outline_source",
    "record",
)
WIDTHS = {"image": 36, "patient": 14, "accession": 14, "call": 26, "notes": 40, "path": 40}
FORMATS = {"probability": "0.000", "threshold": "0.000", "prevalence": "0.00"}


def result_columns() -> list[str]:
    """The same for every model, so that two tables can be joined."""
    heads, place = packaged_heads(), COLUMNS.index("descriptors")
    return [*COLUMNS[:place], *(heads.shown("drawn") | heads.shown("found")), *COLUMNS[place + 1 :]]


def cells_of(row: Row) -> dict[str, Any]:
    return {**dict(row), **row.descriptors, "notes": " ".join(dict.fromkeys(row.notes))}


def write_workbook(folder: ResultsFolder, name: str, rows: Iterable[Row]) -> None:
    """Text stays text: an id keeps its zeros, and no cell is a formula or a link."""
    columns, options = result_columns(), {"constant_memory": True, "tmpdir": folder.path / WORK}
    with folder.rewriting(name) as file, xlsxwriter.Workbook(file, options) as book:
        book.set_properties({"comments": RESEARCH_USE})
        sheet = book.add_worksheet("Results (research use only)")
        for place, column in enumerate(columns):
            digits = FORMATS.get(column, "0.0" if column.endswith("_mm") else "General")
            width = WIDTHS.get(column, 17 if column == "margin" else len(column) + 5)
            sheet.set_column(place, place, width, book.add_format({"num_format": digits}))
        sheet.write_row(0, 0, columns, book.add_format({"bold": True}))
        number = 0
        for number, row in enumerate(rows, 1):
            for place, cell in enumerate(map(cells_of(row).get, columns)):
                if isinstance(cell, int | float):
                    sheet.write_number(number, place, cell)
                elif cell:
                    sheet.write_string(number, place, cell.encode(errors="replace").decode())
        sheet.freeze_panes(1, 2)
        sheet.autofilter(0, 0, number, len(columns) - 1)


def manifest_cells(row: Row, folder: Path) -> dict[str, Any]:
    """A scan in which nothing was found keeps its row, or a study would lose its missed cancers."""
    return {
        **row.cells,
        **row.manifest,
        "image": os.path.relpath(os.path.realpath(row.path), folder.resolve()),
        "mask": row.outline,
        "mask_orientation": row.outline and "shown",
        "outline_source": row.outline_source,
        "record": row.record,
    }
