"""What the pages share: the runs, and results kept between clicks and between visitors."""

import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from sonomatch.report.blocks import Block, Marks, to_html
from sonomatch.report.library import DAMAGE, Library, stamps
from sonomatch.report.sections import compare
from sonomatch.report.selection import Selection, whole_cohort


def runs_folder() -> Path:
    return Path(sys.argv[1])


def endpoint() -> str:
    return sys.argv[2]


@lru_cache(maxsize=256)
def _kept(function: Callable[..., Any], *arguments: Hashable) -> Any:
    return function(*arguments)


def kept[T](function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, remembered. A changed run makes a new library, and so new keys."""
    return _kept(function, *arguments)


def library(folder: Path | None = None) -> Library:
    return kept(Library, stamps([folder or runs_folder()]))


def heading_of(runs: Library, run: str) -> list[Block]:
    """Which patients, models and thresholds one run's page is about."""
    models = tuple(runs.models_of([run]))
    return kept(Selection, runs, models).heading() if models else [Marks(runs.entries[run].marks)]


def prepare(folder: Path) -> None:
    """Read the runs and draw the opening view before anyone waits for it."""
    runs = library(folder)
    for cohort in runs.cohorts[:1]:
        with suppress(*DAMAGE):  # The page will say what is wrong.
            selection = kept(whole_cohort, runs, cohort)
            to_html(kept(compare.overview, selection, tuple(runs.leading(cohort))))
