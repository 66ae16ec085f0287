"""Reading a run folder."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonomatch.errors import InputError
from sonomatch.runs.atomic import text_columns
from sonomatch.runs.formulas import unescape
from sonomatch.runs.locks import is_locked

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
CONTEXT = "context"  # The folder, in crops/, of the pictures in true proportions.
_ALWAYS_TEXT = {"model", "lesion", "patient", "fingerprint", "crop", "dataset", "split"}


@dataclass(frozen=True)
class Run:
    """A run folder, as every experiment returns it.

    Attributes:
        path: the folder.
        info: the content of its run.json.

    Example:
        >>> run = Run.open("runs/train")
        >>> run.json("metrics")["conclusion"], run.table("predictions").head()
    """

    path: Path
    info: dict[str, Any]

    @classmethod
    def open(cls, path: Path | str) -> Run:
        """Open a run in any state. See `require_finished` before trusting its results."""
        path = Path(path).absolute()
        file = path / "run.json"
        if not file.is_file():
            raise InputError(
                f"{path} is not a run folder: it has no run.json. Name an experiment's --out."
            )
        info = _read_json(file)
        version = info.get("format_version") if isinstance(info, dict) else None
        if not isinstance(version, int) or "state" not in info:
            raise InputError(f"{file} was not written by sonomatch: it lacks a version or a state.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{file} has format version {version}, and this sonomatch reads up to "
                f"{FORMAT_VERSION}. Upgrade sonomatch."
            )
        return cls(path, info)

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def finished(self) -> bool:
        return self.info["state"] == "finished"

    @property
    def state(self) -> str:
        """As in run.json, but "interrupted" if the process was killed before it could say so."""
        with suppress(OSError):  # A read-only folder's lock can't be tried.
            if self.info["state"] == "running" and not is_locked(self.path):
                return "interrupted"
        return self.info["state"]

    def require_finished(self) -> Run:
        if not self.finished:
            state = self.state
            remedy = "Wait for it" if state == "running" else "Repeat its command to resume it"
            raise InputError(f"{self.path} is not a finished run (state: {state}). {remedy}.")
        return self

    def json(self, name: str) -> Any:
        """The content of `<name>.json`, or None if the run has no such file."""
        file = self.path / f"{name}.json"
        return _read_json(file) if file.is_file() else None

    def table(self, name: str) -> pd.DataFrame | None:
        """The table `<name>.csv` as it was written, or None. Missing text is "", numbers NaN."""
        import pandas as pd

        file = self.path / f"{name}.csv"
        if not file.is_file():
            return None
        written = self.info.get("tables", {}).get(name, {})
        known = _ALWAYS_TEXT | set(written.get("text", ()))
        try:
            columns = list(pd.read_csv(file, nrows=0).columns)
            text = [c for c in columns if unescape(c) in known or c.startswith("birads")]
            table = pd.read_csv(
                file,
                dtype=dict.fromkeys(text, str),
                keep_default_na=False,
                na_values={column: [""] for column in columns if column not in text},
            )
        except ValueError as error:
            if written.get("columns") == []:
                return pd.DataFrame()
            raise InputError(f"{file} can't be read ({error}). Restore it from a copy.") from error
        for column in text:
            if table[column].str.startswith("'").any():  # Few cells are escaped, and this is slow.
                table[column] = table[column].map(unescape)
        table = table.rename(columns=unescape)
        if written and (len(table) != written["rows"] or set(written["columns"]) - set(table)):
            raise InputError(
                f"{file} has changed since the run wrote it: expected {written['rows']} rows of "
                f"{', '.join(written['columns'])}; found {len(table)} rows of "
                f"{', '.join(table.columns)}. Restore it from a copy."
            )
        if spoiled := [c for c in text_columns(table) if c in written.get("numbers", ())]:
            raise InputError(
                f"{file} has changed since the run wrote it: expected numbers in {spoiled[0]}, "
                "found text. Restore it from a copy."
            )
        if not _ends_a_line(file) or (not written and self._lacks_scores(name, table)):
            raise InputError(
                f"{file}: expected all that the run wrote, found it cut short, with rows or its "
                "last line break missing. Restore it from a copy."
            )
        return table

    def _lacks_scores(self, name: str, table: pd.DataFrame) -> bool:
        """Format 1 recorded no table's length, but its statistics count each model's masses."""
        if name != "predictions":
            return False
        results = (self.json("metrics") or {}).get("results", {}).values()
        return len(table) < sum(result["n"] for result in results if result["kind"] == "model")


def _ends_a_line(file: Path) -> bool:
    """A file that was cut within its last row has all its rows, and a wrong last number."""
    with file.open("rb") as stream:
        stream.seek(-1, os.SEEK_END)
        return stream.read() in (b"\n", b"\r")


def find_run_folders(
    folder: Path | str, *, depth: int = 3, holding: str = "run.json"
) -> list[Path]:
    """The folders `holding` a file at or up to `depth` levels below `folder`, by path."""
    folder = Path(folder).absolute()
    with suppress(OSError):
        if (folder / holding).exists():
            return [folder]
        if depth:
            names = sorted(e.name for e in os.scandir(folder) if e.is_dir() and e.name[0] != ".")
            below = (find_run_folders(folder / n, depth=depth - 1, holding=holding) for n in names)
            return [path for found in below for path in found]
    return []


def find_runs(folder: Path | str) -> list[Run]:
    """The readable runs among `find_run_folders`, in any state."""
    runs = []
    for path in find_run_folders(folder):
        with suppress(InputError, OSError):
            runs.append(Run.open(path))
    return runs


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file} is not valid JSON ({error}). Restore it from a copy.") from error
