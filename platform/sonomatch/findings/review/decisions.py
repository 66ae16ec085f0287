"""What readers have decided so far, as review/decisions.json holds it."""

from typing import Literal

from pydantic import BaseModel

from sonomatch.data.tables.cells import column_key
from sonomatch.errors import InputError
from sonomatch.findings.review.worklist import ListedMass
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

    def is_finished(self, reader: str, mass: ListedMass) -> bool:
        """A mass that was rejected in every view needs no category."""
        verdicts = self.verdicts(mass)
        rated = self.rating(reader, mass).aided.get(mass.advice)
        return all(verdicts) and bool(rated or set(verdicts) == {"rejected"})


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
