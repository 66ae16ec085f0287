"""Writes that leave a file either whole or as it was."""

import json
import math
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from sonomatch.runs.formulas import escape

if TYPE_CHECKING:
    import pandas as pd

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended without an error.

    Files with a checksum need not be `durable`: a power cut can only make them unreadable.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    try:
        with partial.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # A full disk names no file, and the temporary name would mean nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def plain(value: Any) -> Any:
    """`value` in JSON's own types. NaN and infinity, which JSON lacks, become None."""
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(mode="json"))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(plain(value), indent=2, ensure_ascii=False) + "\n").encode())


def text_columns(table: pd.DataFrame) -> list[str]:
    return [
        name
        for name, column in table.items()
        if column.dtype.kind == "O" and any(isinstance(cell, str) for cell in column)
    ]


def write_csv(path: Path, table: pd.DataFrame, encoding: str = "utf-8") -> None:
    """Write `table` without its index, so that a spreadsheet runs none of its text."""
    safe = table.copy()
    for name in text_columns(table):
        safe[name] = [escape(cell) if isinstance(cell, str) else cell for cell in table[name]]
    header = [escape(str(name)) for name in table.columns]
    # With CRLF as the line ending, a cell that holds either character gets quoted.
    lone_return = any("\r" in str(cell) for name in text_columns(table) for cell in table[name])
    ending = "\r\n" if lone_return else "\n"
    text = safe.to_csv(index=False, header=header, lineterminator=ending)
    write_bytes(path, text.encode(encoding))
