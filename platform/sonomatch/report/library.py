"""The runs in some folders, with one name and one colour for each of their models."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

from sonomatch.errors import InputError
from sonomatch.report.cohorts import HeldOutCohort, find_cohorts
from sonomatch.report.palette import Pen, assign_pens
from sonomatch.report.run_entry import RunEntry
from sonomatch.runs.run import find_run_folders

Stamp = tuple[Path, tuple[tuple[int, int], ...]]
LEGIBLE_MODELS = 6  # As many curves as one figure holds well.
_FILES = ("run.json", "predictions.csv", "cases.csv")
# What reading a damaged file, or one of another shape, can raise.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OSError)


def stamps(folders: Iterable[Path]) -> tuple[Stamp, ...]:
    """The run folders found, each with what changes when its results do."""
    found = dict.fromkeys(path.resolve() for folder in folders for path in find_run_folders(folder))
    return tuple((path, tuple(_stat(path / name) for name in _FILES)) for path in found)


def refuse_table(path: Path) -> None:
    if path.is_file():
        raise InputError(
            f"{path}: expected a run folder or a folder of runs, found a file. For a table of "
            "scores, first save it beside its run: sonomatch compare RUN TABLE --out runs/NAME"
        )


def _stat(file: Path) -> tuple[int, int]:
    try:
        status = file.stat()
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size


@lru_cache(maxsize=256)
def _read(stamp: Stamp) -> RunEntry:
    return RunEntry.read(stamp[0])


def describe_damage(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"A file is not as the run wrote it ({type(error).__name__}: {error})."


class Library:
    """Attributes:
    entries: the readable runs by name, oldest first.
    damaged: why each other run could not be read. A reason may hold a path or an id.
    models: each model's run and own name, by the name that it is shown under.
    cohorts: the sets of masses that the runs tested, the newest run's first.
    saved: what `compare` has saved, whose ratings belong beside any model's.
    names: the user's own for models, readers and columns.
    usual_names: what the models are called without those.
    """

    def __init__(self, found: Sequence[Stamp], names: Mapping[str, str] | None = None) -> None:
        self.names = dict(names or {})
        entries, self.damaged = {}, {}
        for name, stamp in zip(_distinct_names([path for path, _ in found]), found, strict=True):
            try:
                entries[name] = _read(stamp)
            except DAMAGE as error:
                self.damaged[name] = describe_damage(error)
        entries = dict(sorted(entries.items(), key=lambda item: item[1].started))
        self.saved = [entry for entry in entries.values() if entry.is_table and entry.run.finished]
        self.entries = {n: e for n, e in entries.items() if e.models or e not in self.saved}
        owned = [(run, model) for run, entry in self.entries.items() for model in entry.models]
        uses = Counter(model for _, model in owned)
        usual = [model if uses[model] == 1 else f"{run}/{model}" for run, model in owned]
        shown = [self.names.get(name, name) for name in usual]
        if twice := [name for name, count in Counter(shown).items() if count > 1]:
            raise InputError(f"--name: expected a name for each model, found {twice[0]} for two.")
        self.usual_names = usual
        self.cohorts = find_cohorts({run: e for run, e in self.entries.items() if e.models})
        self.models = dict(zip(shown, owned, strict=True))
        pens = assign_pens(usual)
        self.pens = {new: pens[old] for old, new in zip(usual, shown, strict=True)}

    def models_of(self, runs: Collection[str]) -> list[str]:
        return [name for name, (run, _) in self.models.items() if run in runs]

    def leading(self, cohort: HeldOutCohort, count: int = LEGIBLE_MODELS) -> list[str]:
        """Up to `count` of a cohort's models. The runs take turns, its own and the newest first,
        and each starts with its main model. Picking the best would flatter them.
        """
        runs = sorted(cohort.entries, key=lambda run: run in cohort.own)[::-1]
        queues = [dict.fromkeys([self.main_model(run), *self.models_of([run])]) for run in runs]
        return [name for turn in zip_longest(*queues) for name in turn if name][:count]

    def main_model(self, run: str) -> str:
        owner = run, self.entries[run].main_model
        return next(name for name, its_owner in self.models.items() if its_owner == owner)

    def pens_of(self, run: str, models: Iterable[str]) -> dict[str, Pen]:
        """Pens by a run's own names, for `models` that have no results yet too."""
        known = {own: self.pens[name] for name, (of, own) in self.models.items() if of == run}
        return assign_pens(dict.fromkeys([*known, *models])) | known

    def cohort_of(self, runs: Sequence[str]) -> HeldOutCohort:
        """The largest that all these runs tested. For one run, that is its whole result."""
        shared = [cohort for cohort in self.cohorts if cohort.entries.keys() >= set(runs)]
        if not shared:
            raise InputError(f"Expected runs of one cohort, but {', '.join(runs)} share none.")
        return max(shared, key=lambda cohort: len(cohort.masses))


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each folder's name, with as many of its parents as set it apart."""

    def name(path: Path) -> str:
        depth = 1
        while sum(other.parts[-depth:] == path.parts[-depth:] for other in paths) > 1:
            depth += 1
        return "/".join(path.parts[-depth:])

    return [name(path) for path in paths]
