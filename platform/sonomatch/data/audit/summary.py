"""The audit that travels with every run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from sonomatch.data.audit.duplicates import Duplicates
from sonomatch.data.audit.shortcuts import FOLDS, describe, find_shortcuts
from sonomatch.data.audit.survey import View
from sonomatch.data.cohorts.listing import Exclusion
from sonomatch.stats.reading import is_reader


def summarise_audit(
    masses: pd.DataFrame,
    views: Sequence[Sequence[View]],
    duplicates: Duplicates,
    excluded: Sequence[Exclusion],
    *,
    findings: Sequence[str],
    covariates: Sequence[str],
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The audit, which names no file, and the same with `image` values for the user's own eyes."""
    flat = duplicates.kept
    shortcuts = find_shortcuts(masses, views, covariates)
    unrated = {key: int((masses[key] == "").sum()) for key in masses if is_reader(key)}
    audit = {
        "images": len({view.entry.frame for view in flat}),
        "lesions": len(masses),
        "patients": masses["patient"].nunique(),
        "groups": masses["group"].nunique(),
        "benign": int((masses["label"] == 0).sum()),
        "malignant": int((masses["label"] == 1).sum()),
        "doppler_images": len({view.entry.frame for view in flat if view.doppler}),
        "caliper_images": len({view.entry.frame for view in flat if view.calipers}),
        "unrated": unrated,
        "excluded": [
            {key: value for key, value in asdict(row).items() if key != "image"} for row in excluded
        ],
        "duplicate_groups": [
            [{"patient": entry.patient, "lesion": entry.lesion} for entry in entries]
            for entries in duplicates.copies
        ],
        "shortcuts": shortcuts,
        "findings": [
            *(describe(shortcut) for shortcut in shortcuts if shortcut["warning"]),
            *findings,
            *_counted(views, duplicates, excluded, unrated),
        ],
    }
    if not (audit["benign"] and audit["malignant"]):
        audit["findings"].append("There is one class only, so no model can be trained on this set.")
    elif not shortcuts:
        audit["findings"].append(
            f"Shortcuts were not sought: that needs at least {FOLDS} patients of each class."
        )
    return audit, audit | {
        "excluded": [asdict(row) for row in excluded],
        "duplicate_groups": [[entry.image for entry in entries] for entries in duplicates.copies],
    }


def _counted(
    views: Sequence[Sequence[View]],
    duplicates: Duplicates,
    excluded: Sequence[Exclusion],
    unrated: dict[str, int],
) -> list[str]:
    findings = []
    if copies := duplicates.copies:
        findings.append(
            f"{sum(map(len, copies))} images are near-duplicates, in "
            f"{count(len(copies), 'group')}. Their patients stay on one side of every split."
        )
    if duplicates.alike_ids:
        findings.append(
            f"{duplicates.alike_ids} patient ids differ from another only in case, spaces or "
            "zeros. They count as different patients, but stay on one side of every split."
        )
    kinds = Counter(view.outline_kind for view in duplicates.kept)
    if kinds["unknown"]:
        findings.append(
            f"No outline was given for {count(kinds['unknown'], 'image')}, so the finder will "
            "look for the mass there. If those images are already cropped to the mass, add "
            "--cropped."
        )
    if kinds["point"]:
        findings.append(
            f"A point marks the mass in {count(kinds['point'], 'image')}; it will be outlined "
            "from there."
        )
    for reason, rows in Counter(row.reason for row in excluded).items():
        findings.append(f"{count(rows, 'row')} excluded ({reason}).")
    for key, missing in unrated.items():
        if missing:
            findings.append(
                f"{key} has no rating{' on the scale (0, 6 or blank)' * key.startswith('birads')} "
                f"for {count(missing, 'mass')}, left out for that reader."
            )
        if differ := sum(len({v.entry.values.get(key) or "" for v in m} - {""}) > 1 for m in views):
            findings.append(
                f"{key} differs between the views of {count(differ, 'mass')}; the highest counts."
            )
    for note, images in Counter(note for view in duplicates.kept for note in view.notes).items():
        findings.append(f"{count(images, 'image')}: {note}")
    return findings


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")
