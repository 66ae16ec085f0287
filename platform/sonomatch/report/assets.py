"""A report's figures and tables as files, numbered as on its page."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sonomatch.errors import InputError
from sonomatch.report.blocks import Block, Chart, Table, file_stem
from sonomatch.report.cells import for_spreadsheet
from sonomatch.runs.atomic import write_bytes, write_csv

FORMATS = ("svg", "pdf", "tiff")
ASSET = re.compile(r"(figure|table)_\d{2,}_[a-z0-9_]*\.(svg|pdf|tiff|csv)")
FILE_NAME = re.compile(r"\w[\w .-]{0,79}")


def write_assets(
    folder: Path, blocks: Sequence[tuple[Block, Mapping[str, str]]], names: Mapping[str, str]
) -> None:
    """Write each block that is a chart or a table, the latter with some facts as further columns.

    `names` holds the user's own name for the first figure with each `file_stem` of a title.
    """
    own = dict(names)
    for name in own.values():
        if not FILE_NAME.fullmatch(name) or [*map(str.lower, own.values())].count(name.lower()) > 1:
            raise InputError(
                f"--name: expected a plain file name for one figure, such as Fig2; found {name!r}."
            )
    written = set()
    charts = [block for block, _ in blocks if isinstance(block, Chart)]
    for position, chart in enumerate(charts, 1):
        stem = file_stem(chart.title)
        name = own.pop(stem, f"figure_{position:02d}_{stem}")
        for kind, content in chart.files.items():
            written.add(file := folder / f"{name}.{kind}")
            write_bytes(file, content)
    tables = [(block, facts) for block, facts in blocks if isinstance(block, Table)]
    for position, (table, facts) in enumerate(tables, 1):
        written.add(file := folder / f"table_{position:02d}_{file_stem(table.title)}.csv")
        # Without a byte-order mark, Excel garbles − and γ.
        write_csv(file, for_spreadsheet(table.frame).assign(**facts), encoding="utf-8-sig")
    # An earlier report's figure, left among these, would pass for one of them.
    for file in set(folder.glob("*")) - written:
        if ASSET.fullmatch(file.name):
            file.unlink()
