"""The sets of masses that runs were tested on. A page shows one of them at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sonomatch.report.run_entry import RunEntry
from sonomatch.runs.digest import digest
from sonomatch.stats.align import Aligned, align

type Masses = frozenset[str]
LEAST_OVERLAP = 0.1  # A few copies that two data sets have in common don't make them one study.


@dataclass(frozen=True, eq=False)
class HeldOutCohort:
    """Some masses with their labels, and every run that tested all of them.

    Attributes:
        name: for people, and unique in a library.
        masses: as `RunEntry.masses` names them.
        entries: the runs by name, oldest first. Some may have tested further masses.
        relabelled: each run that is apart because it gives some of these masses another label,
            with their number.
    """

    name: str
    masses: Masses
    entries: Mapping[str, RunEntry]
    relabelled: Mapping[str, int]

    @cached_property
    def key(self) -> str:
        """Stays the same whichever runs come or go."""
        return digest("\n".join(sorted(self.masses)))[:10]

    @cached_property
    def own(self) -> list[str]:
        """The runs whose whole result this is. None, if it is only what some runs share."""
        return [run for run, entry in self.entries.items() if entry.tested == self.masses]

    @cached_property
    def reference(self) -> str:
        """The run that gives the masses their order and their ids."""
        return max(reversed(self.own or [*self.entries]), key=lambda run: self.entries[run].rank)

    @cached_property
    def patients(self) -> int:
        entry = self.entries[self.reference]
        return entry.cases["patient"][entry.masses.isin(self.masses)].nunique()

    @property
    def title(self) -> str:
        return f"{self.name}: {len(self.masses):,} masses of {self.patients:,} patients"

    @cached_property
    def aligned(self) -> Aligned:
        """All the runs' tables on these masses."""
        entries = {self.reference: self.entries[self.reference], **self.entries}
        tables = {
            run: (entry.predictions[entry.scored.isin(self.masses)], entry.cases)
            for run, entry in entries.items()
        }
        return align(tables, oldest_first=sorted(self.entries, key=lambda run: entries[run].rank))


def find_cohorts(entries: Mapping[str, RunEntry]) -> list[HeldOutCohort]:
    """From finished runs, oldest first: the newest run's cohort first, and shared masses last."""
    whole = list(dict.fromkeys(entry.tested for entry in reversed([*entries.values()])))
    found = []
    for masses in dict.fromkeys([*whole, *_overlaps(whole)]):
        members = {run: entry for run, entry in entries.items() if masses <= entry.tested}
        cohort = HeldOutCohort("", masses, members, _relabelled(masses, entries))
        found.append(replace(cohort, name=_name(cohort)))
    uses = Counter(cohort.name for cohort in found)
    return [
        replace(cohort, name=f"{cohort.name}, as in {(cohort.own or [*cohort.entries])[0]}")
        if uses[cohort.name] > 1
        else cohort
        for cohort in found
    ]


def _overlaps(whole: Sequence[Masses]) -> list[Masses]:
    """What cohorts share, where none holds the other, so that their runs can still be compared."""
    shared: list[Masses] = []
    for masses in whole:
        if any(masses < other for other in whole):
            continue
        for place, others in enumerate(shared):
            if len(others & masses) >= LEAST_OVERLAP * max(len(others), len(masses)):
                shared[place] &= masses
                break
        else:
            shared.append(masses)
    return shared


def _relabelled(masses: Masses, entries: Mapping[str, RunEntry]) -> dict[str, int]:
    opposites = frozenset(_with_other_labels(masses))
    counts = {run: len(opposites & entry.tested) for run, entry in entries.items()}
    return {run: count for run, count in counts.items() if count}


def _with_other_labels(masses: Masses) -> Iterator[str]:
    for mass in masses:
        scans, _, label = mass.rpartition(":")
        yield f"{scans}:{1 - int(label)}"


def _name(cohort: HeldOutCohort) -> str:
    entry = cohort.entries[cohort.reference]
    data = entry.data
    name = cohort.reference if entry.is_table else str(data.get("name", cohort.reference))
    if not cohort.own:
        name += ", shared masses"
    elif "split" in entry.cases:
        name += ", test split"
    return name + ", simulated" * bool(data.get("simulated") and "simulated" not in name)
