"""One reader's decisions on an `assess` folder. Each is on disk before its call returns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError

from sonomatch.data.outlines.polygons import fill
from sonomatch.data.source import Box
from sonomatch.errors import InputError
from sonomatch.findings.results_folder import WORK
from sonomatch.findings.review.decisions import (
    Decisions,
    OutlineDecision,
    Rating,
    Reader,
    reader_key,
)
from sonomatch.findings.review.reviewed_manifest import write_reviewed
from sonomatch.findings.review.worklist import MANIFEST, ListedMass, View, open_worklist
from sonomatch.imaging.pictures import png
from sonomatch.imaging.scan import Scan
from sonomatch.runs.digest import digest
from sonomatch.runs.locks import hold

DECISIONS = "review/decisions.json"


class Review:
    """Every change is made to the decisions as they are on disk, so readers can work at once.

    Args:
        folder: the `--out` of `assess`.
        name: the reader's, which goes into her columns' names.

    Example:
        >>> review = Review(Path("results"), "Ann")
        >>> mass = review.worklist.masses[0]
        >>> review.decide(mass.views[0], "accepted")
        >>> review.rate(mass, "4a")
        >>> review.show_advice(mass)
        >>> review.rate_aided(mass, "3")
    """

    def __init__(self, folder: Path, name: str) -> None:
        worklist = open_worklist(folder)
        self.worklist, self.folder, self.reader = worklist, worklist.folder, reader_key(name)
        columns = {f"birads_{self.reader}", f"birads_{self.reader}_aided"}
        if taken := sorted(columns.intersection(worklist.columns)):
            raise InputError(
                f"{self.folder.path / MANIFEST} already has the column {taken[0]}, which this "
                "review would replace. Give another name, such as one with a 2 at its end."
            )

    def decisions(self) -> Decisions:
        file = self.folder.path / DECISIONS
        try:
            return Decisions.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return Decisions()
        except ValidationError:
            raise InputError(
                f"{file}: expected the decisions that Review saved, found it damaged or from a "
                "later sonomatch. Restore it from a copy, or move it away to start again."
            ) from None

    def outlined(self, view: View, decisions: Decisions) -> Scan | None:
        """The view with the outline that counts now, or None if it has none."""
        decision = decisions.outlines.get(view.key)
        if decision and decision.box:
            return view.scan(box=decision.box)
        mask = (decision and decision.mask) or view.cells["mask"]
        if not mask or (decision and decision.verdict == "rejected"):
            return None
        return view.scan(mask=self.folder.path / mask)

    def decide(self, view: View, verdict: Literal["accepted", "rejected"]) -> None:
        self._decide(view, OutlineDecision(verdict=verdict, reader=self.reader))

    def trace(self, view: View, corners: Sequence[Sequence[float]]) -> None:
        """Redraw the outline through these corners x, y."""
        inside = fill([np.array(corners)], view.scan().pixels.shape)
        try:
            view.scan(mask=inside)
        except InputError:
            raise InputError(
                "Expected a line around one mass, within the scan, found that this one encloses "
                "no such area. Trace it again."
            ) from None
        # Named by its content, so that no earlier drawing is ever replaced.
        mask = self.folder.write(f"review/{digest(inside)[:20]}.png", png(inside))
        self._decide(view, OutlineDecision(verdict="redrawn", reader=self.reader, mask=mask))

    def box(self, view: View, box: Box) -> None:
        """Redraw the outline as a box, which `evaluate` has the finder outline."""
        view.scan(box=box)
        text = ",".join(map(str, box))
        self._decide(view, OutlineDecision(verdict="redrawn", reader=self.reader, box=text))

    def undo(self, view: View) -> None:
        """Go back to the outline as it was assessed, with no verdict."""
        with self._changing() as decisions:
            decisions.outlines.pop(view.key, None)

    def rate(self, mass: ListedMass, category: str) -> None:
        with self._rating(mass) as rating:
            if rating.aided:
                raise InputError("You have seen the advice, so your category before it stays.")
            rating.unaided = category

    def show_advice(self, mass: ListedMass) -> None:
        """Record that the advice was seen, which fixes the category that was given before it."""
        with self._rating(mass) as rating:
            if not rating.unaided:
                raise InputError("Give your own category before you see the advice.")
            rating.aided.setdefault(mass.advice, "")

    def rate_aided(self, mass: ListedMass, category: str) -> None:
        with self._rating(mass) as rating:
            if mass.advice not in rating.aided:
                raise InputError("See the advice before you give your category after it.")
            rating.aided[mass.advice] = category

    def go_to(self, mass: ListedMass) -> None:
        with self._changing(manifest=False) as decisions:
            decisions.readers.setdefault(self.reader, Reader()).place = mass.key

    def write_manifest(self) -> None:
        """Write reviewed.csv again, as after labels were typed in the manifest."""
        with self._changing():
            pass

    def _decide(self, view: View, decision: OutlineDecision) -> None:
        with self._changing() as decisions:
            decisions.outlines[view.key] = decision

    @contextmanager
    def _rating(self, mass: ListedMass) -> Iterator[Rating]:
        with self._changing() as decisions:
            reader = decisions.readers.setdefault(self.reader, Reader())
            yield reader.ratings.setdefault(mass.key, Rating())

    @contextmanager
    def _changing(self, *, manifest: bool = True) -> Iterator[Decisions]:
        with hold(self.folder.path / WORK / "review.lock"):
            yield (decisions := self.decisions())
            with self.folder.writing(DECISIONS, durable=True) as file:
                file.write(decisions.model_dump_json(indent=1).encode())
            if manifest:
                write_reviewed(open_worklist(self.folder.path), decisions)
