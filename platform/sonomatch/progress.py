"""Progress for long work, on standard error so that results can be piped."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def track(items: Iterable[Any] | None, description: str, *, total: int | None = None) -> tqdm:
    """A bar that appears only if the work takes a while, and is sparing in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, desc=description, total=total, delay=1, mininterval=interval, smoothing=0)


def say(message: str) -> None:
    """Print a line without breaking a bar."""
    tqdm.write(message, file=sys.stderr)
