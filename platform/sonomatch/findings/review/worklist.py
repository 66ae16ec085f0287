"""The masses of an `assess` folder, as its manifest lists them now."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

from sonomatch.data.cohorts.manifest import read_manifest
from sonomatch.data.read_scan import read_scan
from sonomatch.data.source import ScanSource
from sonomatch.errors import InputError
from sonomatch.findings.results_folder import WORK, ResultsFolder
from sonomatch.findings.row import Row
from sonomatch.imaging.scan import Scan
from sonomatch.runs.digest import digest
from sonomatch.runs.hashed import file_digest
from sonomatch.runs.run import find_run_folders

MANIFEST = "manifest.csv"
RECORD = re.compile(r"([0-9a-f]{20})-\d+")


@dataclass(frozen=True, eq=False)
class View:
    """One mass in one image: its `cells` in the manifest, and the `row` that `assess` made."""

    folder: Path
    cells: dict[str, str]
    row: Row

    @cached_property
    def key(self) -> str:
        """From its content, so that a decision outlives a move of the folder or a new `assess`."""
        return digest(self.row.digest, self.row.mask, self._reading("frame", "variable"))

    def scan(self, **outline: Any) -> Scan:
        """The image as it was assessed, with the `mask` or the `box` that is given."""
        image = self.folder / self.cells["image"]
        if not image.is_file() or file_digest(image) != self.row.digest:
            raise InputError(
                f"{image}: expected the image that was assessed, found "
                f"{'another' if image.is_file() else 'no file'}. Put it back, correct its path in "
                f"{MANIFEST}, or repeat `sonomatch assess`."
            )
        reading = self._reading("frame", "variable", "pixel_mm", "sampling_mhz", "pitch_mm")
        reading |= {"near_field_mm": self.row.near_field_mm, "mask_orientation": "shown"}
        return read_scan(ScanSource(image, **reading, **outline))

    def _reading(self, *names: str) -> dict[str, Any]:
        return {name: self.row.manifest.get(name) for name in names}


@dataclass(frozen=True, eq=False)
class ListedMass:
    """A mass with all its views, or an image in which none was outlined.

    Attributes:
        case: the same for all masses that were found in one image.
        number: its place among those, from 1.
    """

    case: str
    number: int
    views: list[View]

    @cached_property
    def key(self) -> str:
        return digest({view.key for view in self.views})

    @property
    def advice(self) -> str:
        """Changes if another model, or another version, says something else of the mass."""
        row = self.views[0].row
        return row.call if row.probability is None else f"{row.probability:.2f}, {row.call}"


class Worklist:
    """What there is to review in a folder. Labels and ids that were typed in its manifest count.

    Args:
        folder: the `--out` of `assess`.

    Attributes:
        rows: all of the manifest's. One that names no record of `assess` belongs to no mass.
        masses: in the manifest's order.

    Example:
        >>> Worklist(Path("results")).masses[0].views[0].scan().pixels.shape
        (600, 800)
    """

    def __init__(self, folder: Path) -> None:
        self.folder = ResultsFolder(folder)
        table = read_manifest(folder / MANIFEST).table
        if absent := [name for name in ("image", "mask", "record") if name not in table]:
            raise InputError(
                f"{folder / MANIFEST}: expected the column {absent[0]}, which `assess` writes, "
                "found none. Put it back, or repeat `sonomatch assess`."
            )
        self.columns: list[str] = list(table.columns)
        self.rows: list[dict[str, str]] = table.to_dict("records")
        records, views = cache(self._records), defaultdict(list)
        for cells in self.rows:
            # Popped, so that a row that was copied for another image takes no decision of this one.
            if (named := RECORD.fullmatch(cells["record"])) and (
                row := records(named[1]).pop(named[0], None)
            ):
                views[named[1], row.mass or 1].append(View(folder, cells, row))
        self.masses = [ListedMass(case, number, own) for (case, number), own in views.items()]

    def _records(self, key: str) -> dict[str, Row]:
        try:
            return {row.record: row for row in self.folder.rows(key)}
        except FileNotFoundError, ValueError:
            return {}


def open_worklist(folder: Path) -> Worklist:
    """Read again only once the manifest has changed."""
    return _worklist(folder, file_digest(folder / MANIFEST))


@lru_cache(maxsize=4)
def _worklist(folder: Path, _: str) -> Worklist:
    return Worklist(folder)


def find_results_folders(folder: Path) -> list[Path]:
    """Those at or below `folder` in which `assess` has finished."""
    found = find_run_folders(folder, holding=WORK)
    return [path for path in found if (path / MANIFEST).is_file()]
