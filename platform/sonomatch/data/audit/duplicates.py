"""Near-duplicates: who must stay together, and what must be left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sonomatch.data.audit.consistency import gather
from sonomatch.data.audit.survey import View
from sonomatch.data.cohorts.folds import ROLES
from sonomatch.data.cohorts.listing import Entry, Exclusion
from sonomatch.data.read_scan import read_scan
from sonomatch.data.tables.cells import plain_id
from sonomatch.imaging.copies import align, find_copies

SAME_MASS_OVERLAP = 0.3
OUTLINE_PX = 256
POINT_MASS_PX = OUTLINE_PX // 4
TWO_LABELS = "near-duplicate images give this mass both labels"


@dataclass(frozen=True)
class Duplicates:
    """
    Attributes:
        kept: the views that remain.
        groups: each patient's group, numbered in the order of the patients' ids.
        copies: the entries of each set of near-duplicate images.
        alike_ids: how many patients' ids differ from another's only in case, spaces or zeros.
    """

    kept: list[View]
    excluded: list[Exclusion]
    groups: dict[str, int]
    copies: list[list[Entry]]
    alike_ids: int


def resolve_duplicates(views: Sequence[View]) -> Duplicates:
    pairs = find_copies(np.stack([view.signature for view in views]))
    sets = [[views[i] for i in members] for members in _components(len(views), pairs)]

    patients = sorted({view.entry.patient for view in views}, key=_id_order)
    number = {patient: i for i, patient in enumerate(patients)}
    alike = [ids for ids in gather(patients, plain_id).values() if len(ids) > 1]
    together = alike + [[view.entry.patient for view in members] for members in sets]
    links = [(number[ids[0]], number[other]) for ids in together for other in ids[1:]]
    groups = {
        patients[i]: group
        for group, members in enumerate(_components(len(patients), links))
        for i in members
    }

    reasons = {view.entry.mass: TWO_LABELS for members in sets for view in _contradicted(members)}
    remaining = [view for view in views if view.entry.mass not in reasons]
    for members in gather(remaining, lambda view: groups[view.entry.patient]).values():
        reasons |= _straddling([view.entry for view in members])

    # Two masses of one patient on one frame are no duplicate.
    copies = [list({(v.entry.frame, v.entry.patient): v.entry for v in s}.values()) for s in sets]
    return Duplicates(
        kept=[view for view in views if view.entry.mass not in reasons],
        excluded=[v.entry.exclude(reasons[v.entry.mass]) for v in views if v.entry.mass in reasons],
        groups=groups,
        copies=[entries for entries in copies if len(entries) > 1],
        alike_ids=sum(map(len, alike)),
    )


def _id_order(patient: str) -> tuple[int, str, str]:
    return len(plain_id(patient)), plain_id(patient), patient


def _components(count: int, links: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Linked sets, each ascending, in order of their first members."""
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(range(count))
    for link in links:
        linked.merge(*link)
    return list(gather(range(count), linked.__getitem__).values())


def _straddling(entries: list[Entry]) -> dict[tuple[str, str], str]:
    """The user's test set stays as given; what would leak into it goes."""
    splits = {str(entry.values.get("split", "train")) for entry in entries}
    held = max(splits, key=ROLES.index)
    reason = (
        f"would leak: shares a near-duplicate image or an id with a patient in the {held} split"
    )
    return {entry.mass: reason for entry in entries if entry.values.get("split", "train") != held}


def _contradicted(copies: list[View]) -> set[View]:
    """The views whose outline covers that of a view with the other label."""
    by_label = gather(copies, lambda view: view.entry.label)
    if len(by_label) < 2:
        return set()
    outlines = {view: _small_outline(view) for view in copies}
    found: set[View] = set()
    for benign in by_label[0]:
        for malignant in by_label[1]:
            if {benign, malignant} <= found:
                continue
            # Joined only through other copies, they can't be told to show different masses.
            transform = align(benign.signature, malignant.signature)
            if transform is None or _overlap(outlines[benign], outlines[malignant], transform):
                found |= {benign, malignant}
    return found


def _small_outline(view: View) -> np.ndarray:
    outline = read_scan(view.entry.source).outline.astype(np.uint8) * 255
    small = cv2.resize(outline, (OUTLINE_PX, OUTLINE_PX), interpolation=cv2.INTER_AREA)
    if view.outline_kind == "point":  # Two points in one mass are seldom the same.
        small = cv2.dilate(small, np.ones((POINT_MASS_PX,) * 2, np.uint8))
    return small > 0


def _overlap(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> bool:
    moved = cv2.warpAffine(first.astype(np.uint8), transform * (1, 1, OUTLINE_PX), second.shape) > 0
    return bool((moved & second).sum() > SAME_MASS_OVERLAP * min(moved.sum(), second.sum()))
