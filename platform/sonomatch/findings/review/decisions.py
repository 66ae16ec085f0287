"""What readers have decided so far, as review/decisions.json holds it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from sonomatch.data.tables.cells import column_key
from sonomatch.errors import InputError
from sonomatch.findings.review.worklist import ListedMass, View
from sonomatch.stats.reading import Reading

CATEGORIES = ("1", "2", "3", "4a", "4b", "4c", "5")


class OutlineDecision(BaseModel):
    """A redrawn outline has a `mask`, relative to the folder, or a `box` as x,y,w,h."""

    verdict: Literal["accepted", "redrawn", "rejected"]
    reader: str
    mask: str = ""
    box: str = ""


class Rating(BaseModel):
    """One reader's categories for one mass.

    Attributes:
        aided: for each `ListedMass.advice` that the reader was shown, her category after it, or "".
    """

    unaided: str = ""
    aided: dict[str, str] = {}


class Reader(BaseModel):
    """`ratings` are by `ListedMass.key`, and `place` is the key of the mass that is open."""

    ratings: dict[str, Rating] = {}
    place: str = ""


class Decisions(BaseModel):
    """Readers share the `outlines`, which are by `View.key`, and have their own ratings."""

    format_version: Literal[1] = 1
    outlines: dict[str, OutlineDecision] = {}
    readers: dict[str, Reader] = {}

    def rating(self, reader: str, mass: ListedMass) -> Rating:
        own = self.readers.get(reader)
        return (own and own.ratings.get(mass.key)) or Rating()

    def verdicts(self, mass: ListedMass) -> list[str]:
        """For each view; "" where there is none yet."""
        return [own.verdict if (own := self.outlines.get(v.key)) else "" for v in mass.views]

    def left_out(self, masses: Sequence[ListedMass]) -> set[View]:
        """The rejected views. A case with no other keeps its first mass, which may be a cancer."""
        cases = defaultdict(list)
        for mass in masses:
            cases[mass.case].append(mass)
        left_out = set()
        for own in cases.values():
            emptied = all(set(self.verdicts(mass)) == {"rejected"} for mass in own)
            for mass in sorted(own, key=lambda mass: mass.number)[emptied:]:
                views = zip(mass.views, self.verdicts(mass), strict=True)
                left_out |= {view for view, verdict in views if verdict == "rejected"}
        return left_out

    def unfinished(self, reader: str, masses: Sequence[ListedMass]) -> list[int]:
        """The numbers, from 1, of the masses that stay in the study and lack a decision."""
        left_out = self.left_out(masses)
        return [
            number
            for number, mass in enumerate(masses, 1)
            if not left_out.issuperset(mass.views)
            and not (all(self.verdicts(mass)) and self.rating(reader, mass).aided.get(mass.advice))
        ]


def reader_key(name: str) -> str:
    """A reader's name as it stands in her columns: "Dr Müller" gives birads_dr_müller."""
    key = column_key(name)
    reading = Reading.of(f"birads_{key}")
    if not (key and reading and reading.reader == key):
        raise InputError(
            f"Expected a reader's name, found {name[:60]!r}, which in a column's name would not be "
            "read as one. Give your initials."
        )
    return key
