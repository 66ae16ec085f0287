"""Outlines for a study's scans that lack one, from a finder that has never seen them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched, product
from typing import Any

import numpy as np

from sonomatch.cluster.session import Session
from sonomatch.cluster.trial import TrialContext
from sonomatch.data.cohorts.cohort import Cohort
from sonomatch.errors import InputError
from sonomatch.experiments.features import Request, runtime_of
from sonomatch.experiments.staging import Staged, load_scan, stage_scan
from sonomatch.imaging.scan import Scan, Withheld, withhold
from sonomatch.imaging.signature import find_copies
from sonomatch.models.features.context_extractor import ContextExtractor
from sonomatch.models.finder.finder import Finder, without_missed
from sonomatch.models.finder.looks import BACKBONE
from sonomatch.models.finder.ready_made import Finders, ready_made_finders
from sonomatch.models.weights import Precision
from sonomatch.progress import say
from sonomatch.runs.hashed import put

SCANS_PER_TRIAL = 16


@dataclass
class Locator:
    """Finds a cohort's masses.

    Attributes:
        boxes: whether boxes are turned into outlines too.
        own: a saved model's finder, in place of the ready-made one.
        precision: that of the ready-made finder.
        methods: sentences on what `locate` did.
    """

    session: Session
    cohort: Cohort
    boxes: bool = False
    own: Finder | None = None
    precision: Precision = "float32"
    methods: list[str] = field(default_factory=list)

    @cached_property
    def finders(self) -> Finders:
        return ready_made_finders(self.session.cache.weights, self.precision)

    @cached_property
    def seen_in(self) -> list[str | None]:
        """For each mass, the finder's training set that holds an image of its patient, if any."""
        masses = self.cohort.masses
        owners = np.repeat(masses.group.to_numpy(), masses.images)
        seen: dict[int, str] = {}
        for name, signatures in self.finders.signatures.items():
            for image, _ in find_copies(np.asarray(self.cohort.signatures), signatures):
                if seen.setdefault(group := owners[image], name) != name:
                    raise InputError(
                        f"{self.cohort.name}: expected a finder that was not trained on patient "
                        f"{masses.patient[masses.group == group].iloc[0]}, found their images in "
                        f"both {seen[group]} and {name}. Draw their outlines."
                    )
        return [seen.get(group) for group in masses.group]

    def locate(self, masses: Sequence[Sequence[Staged]]) -> list[list[Staged]]:
        """Each mass's staged scans, with an outline in each."""
        todo = {
            row: names
            for row, scans in enumerate(masses)
            if (names := [scan.digest for scan in scans if scan.needs_finder(boxes=self.boxes)])
        }
        if not todo:
            return [list(scans) for scans in masses]
        requests = []
        if self.boxes:  # The model then shares the finder's network, and so each frame's tokens.
            weights = self._full.weights
            requests.append(Request(ContextExtractor(backbone=BACKBONE.name, weights=weights)))
        (located,) = self._run(masses, todo, (None,), tuple(requests))
        self._describe(list(todo), located)
        return located

    def withholding(
        self,
        masses: Sequence[Sequence[Staged]],
        withheld: tuple[Withheld, ...],
        extractors: Sequence[ContextExtractor],
    ) -> list[list[list[Staged]]]:
        """For each of `withheld`, the masses as `locate` would give them had they lacked that.

        The `extractors`' features are cached on the way, while each frame's tokens are at hand.
        """
        todo = {row: [scan.digest for scan in scans] for row, scans in enumerate(masses)}
        if self.boxes:
            return self._run(masses, todo, withheld, tuple(map(Request, extractors)))
        work = self.session.work
        return [
            [
                [stage_scan(work, withhold(load_scan(work, n), what)) for n in own]
                for own in todo.values()
            ]
            for what in withheld
        ]

    def _run(
        self,
        masses: Sequence[Sequence[Staged]],
        todo: dict[int, list[str]],
        withheld: tuple[Withheld | None, ...],
        requests: tuple[Request, ...],
    ) -> list[list[list[Staged]]]:
        trials: dict[str, _Search] = {}
        for seen in dict.fromkeys(self.seen_in[row] for row in todo):
            finder = self.finders.without[seen] if seen else self._full
            names = [name for row in todo if self.seen_in[row] == seen for name in todo[row]]
            for part in batched(names, SCANS_PER_TRIAL, strict=False):
                trials[f"find-{len(trials)}"] = _Search(finder, part, withheld, requests)
        results = self.session.run(
            _search, trials, description="Finding outlines", network=self.precision == "float32"
        )
        found = {old: new for result in results.values() for old, new in result.items()}
        return [
            [
                without_missed(
                    [Staged(**found[s.digest][way]) if s.digest in found else s for s in scans]
                )
                for scans in masses
            ]
            for way in range(len(withheld))
        ]

    @cached_property
    def _full(self) -> Finder:
        """With its backbone on storage that the workers see."""
        if self.own is None:
            return self.finders.full
        folder, weights = self.session.cache.weights, self.own.weights
        files = tuple(put(folder, file.read_bytes(), file.suffix) for file in weights.files)
        return self.own.model_copy(update={"weights": replace(weights, files=files)})

    def _describe(self, rows: list[int], located: list[list[Staged]]) -> None:
        missed = sum(located[row][0].outline_kind == "missed" for row in rows)
        self.methods = [
            f"{len(rows)} of {len(located)} masses had no drawn outline, and were outlined by the "
            f"finder. It saw no mass in {missed} of them, which count as errors."
        ]
        for name, count in Counter(filter(None, (self.seen_in[row] for row in rows))).items():
            self.methods.append(
                f"The finder was trained on {name}, to which {count} of those masses belong, so "
                f"these were outlined by a weaker one that was trained without {name}."
            )
        say(" ".join(self.methods))


@dataclass(frozen=True)
class _Search:
    """A trial: outline these staged scans without each of `withheld`, and cache `requests`."""

    finder: Finder
    digests: tuple[str, ...]
    withheld: tuple[Withheld | None, ...]
    requests: tuple[Request, ...]

    @property
    def params(self) -> dict[str, Any]:
        return {"scans": len(self.digests)}


def _search(search: _Search, context: TrialContext) -> dict[str, list[dict[str, Any]]]:
    cache, found = context.cache, {}
    identity = search.finder.identity(context.device)
    for name in search.digests:
        given = load_scan(context.work, name)
        scans = [
            _outlined(withhold(given, what), search.finder, identity, context)
            for what in search.withheld
        ]
        found[name] = [vars(stage_scan(context.work, scan)) for scan in scans]
        drawn = [] if None in search.withheld else [given]
        for request, scan in product(search.requests, [*drawn, *scans]):
            if not cache.has(key := cache.key(request.key(cache, context.device), scan.digest)):
                cache.put(key, request.extractor.features(request.apply(scan), runtime_of(context)))
    return found


def _outlined(scan: Scan, finder: Finder, identity: list[Any], context: TrialContext) -> Scan:
    key = context.cache.key("outline", identity, scan.digest)
    if (entry := context.cache.get(key)) is None:
        first = finder.find(scan, runtime_of(context))[0]
        missed = np.array([first.outline_kind == "missed"])
        context.cache.put(key, entry := {"outline": np.packbits(first.outline), "missed": missed})
    outline = np.unpackbits(entry["outline"], count=scan.pixels.size).reshape(scan.pixels.shape)
    return replace(
        scan, outline=outline > 0, outline_kind="missed" if entry["missed"][0] else "found"
    )
