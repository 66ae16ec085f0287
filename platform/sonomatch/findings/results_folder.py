"""The folder of results: private to its owner, resumable, and careful of what the user edited."""

import csv
import io
import json
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from sonomatch.errors import InputError
from sonomatch.findings.row import Row
from sonomatch.progress import say
from sonomatch.runs.atomic import replacing
from sonomatch.runs.formulas import escape
from sonomatch.runs.hashed import file_digest
from sonomatch.runs.locks import try_lock

WORK = ".assess"


@dataclass(frozen=True)
class ResultsFolder:
    """Each case leaves a record under `WORK`, named by all that shaped it."""

    path: Path

    def check(self) -> None:
        """Refuse a folder of the user's own, whose files and permissions would be changed."""
        if (self.path / WORK).is_dir() or not self.path.exists():
            return
        if not self.path.is_dir() or any(self.path.iterdir()):
            raise InputError(
                f"{self.path}: expected a new or empty folder, or one that `assess` wrote, found "
                "other files there. Choose another --out."
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self.path.chmod(0o700)
        if stat.S_IMODE(self.path.stat().st_mode) != 0o700:
            say(f"{self.path} is on a disk that keeps no permissions, so others may read it.")
        if not (lock := try_lock(self.path / WORK)):
            raise InputError(f"{self.path}: another `assess` is writing here. Wait for it to end.")
        with lock:
            yield

    @contextmanager
    def writing(self, name: str, *, durable: bool = False) -> Iterator[BinaryIO]:
        with replacing(self.path / name, durable=durable) as file:
            Path(file.name).chmod(0o600)
            yield file

    def write(self, name: str, content: bytes) -> str:
        with self.writing(name) as file:
            file.write(content)
        return name

    @contextmanager
    def rewriting(self, name: str) -> Iterator[BinaryIO]:
        """Write a table. If labels or remarks were added to the last one, that is kept too."""
        path, seal = self.path / name, f"{WORK}/{name}.sha256"
        with self.writing(name, durable=True) as file:
            yield file
            sealed = (self.path / seal).is_file() and (self.path / seal).read_text()
            if path.is_file() and file_digest(path) != sealed:
                names = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
                kept = path.rename(next(each for each in names if not each.exists()))
                say(f"{path} had been edited, and is kept as {kept.name}.")
        self.write(seal, file_digest(path).encode())

    def write_csv(
        self, name: str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]
    ) -> None:
        """With a byte-order mark, without which Excel misreads every accent."""
        with self.rewriting(name) as file:
            text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="")
            writer = csv.writer(text)
            writer.writerow(map(escape, columns))
            for row in rows:
                cells = map(row.get, columns)
                writer.writerow(escape(cell) if isinstance(cell, str) else cell for cell in cells)
            text.detach()

    def keep(self, key: str, rows: Sequence[Row]) -> None:
        record = [row.model_dump(exclude_defaults=True) for row in rows]
        self.write(f"{WORK}/{key}.json", json.dumps(record).encode())

    def rows(self, key: str, case: int = 0) -> list[Row]:
        """A case's number depends on what else is assessed, so its record has none."""
        record = json.loads((self.path / WORK / f"{key}.json").read_bytes())
        return [Row(case=case, record=f"{key}-{n}", **row) for n, row in enumerate(record, 1)]

    def is_finished(self, key: str) -> bool:
        """Not if a file could not be read: the cause may have passed."""
        try:
            rows = self.rows(key)
        except FileNotFoundError, ValueError:
            return False
        files = [(row.picture, row.heat_map, row.heat_layer, row.outline) for row in rows]
        names = [name for own in files for name in own if name]
        return all(row.picture for row in rows) and all(map(self.has, names))

    def has(self, name: str) -> bool:
        """A power cut can leave an empty file."""
        return (self.path / name).is_file() and (self.path / name).stat().st_size > 0
