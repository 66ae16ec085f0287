"""Where a run's results come from. Nothing here names a patient, a mass or a file."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from sonomatch.report.blocks import Block, Items, Table, Text, side_by_side
from sonomatch.report.cells import Cell, interval, number, share
from sonomatch.report.sections.subgroups import subgroup_columns
from sonomatch.report.wording import MISSING
from sonomatch.runs.run import Run
from sonomatch.stats.panel import KEY
from sonomatch.stats.reading import is_reader

MOST_FOLDS = 10
ROLES = ("train", "validation", "test")


def data_check(run: Run) -> list[Block]:
    if (audit := run.json("audit")) is None:
        return []
    reasons = Counter(row["reason"] for row in audit["excluded"])
    flow = [
        *((f"Rows excluded: {reason}", rows) for reason, rows in reasons.items()),
        *([] if reasons else [("Rows excluded", 0)]),
        ("Images included", audit["images"]),
        ("Patients", audit["patients"]),
        ("Masses", audit["lesions"]),
        ("Benign masses", audit["benign"]),
        ("Malignant masses", audit["malignant"]),
    ]
    if (predictions := run.table("predictions")) is not None:
        flow.append(("Masses tested", len(predictions.drop_duplicates(KEY))))
    return side_by_side(
        Table("Case flow", pd.DataFrame(flow, columns=["Step", "Count"])),
        Items("What the data check found", audit["findings"] or ["Nothing to report."]),
    )


def partitions(run: Run) -> list[Block]:
    folds, cases = run.table("folds"), run.table("cases")
    if folds is None or cases is None:
        return []
    numeric = [
        c for c in subgroup_columns(cases) if not is_reader(c) and cases[c].dtype.kind == "f"
    ]
    measures = {
        "Masses": ("label", "size"),
        "Patients": ("patient", "nunique"),
        "Images": ("images", "sum"),
        "Malignant": ("label", "sum"),
    } | {f"Median {column}": (column, "median") for column in numeric}
    cases = cases[[*KEY, "label", "images", *numeric]]
    # Under other names, since a user's column may be called fold or role.
    rows = cases.merge(folds.rename(columns={"fold": " fold", "role": " role"}), on=KEY)
    parts = rows.groupby([" fold", " role"]).agg(**measures)
    whole = cases.groupby(lambda _: "All masses").agg(**measures).map(_plain)
    roles = [role for role in ROLES if role in parts.index.unique(1)]
    caption = "No split separates a patient's masses, or patients who share a near-duplicate image."
    if roles == ["test"]:
        caption = "No model was trained on these masses."
    if (count := folds.fold.nunique()) > MOST_FOLDS:
        spans = {role.title(): parts.xs(role, level=1).agg(_span) for role in roles}
        shown, caption = pd.DataFrame(spans).T, f"Ranges over {count} folds. {caption}"
    else:
        order = [(fold, role) for fold in parts.index.unique(0) for role in roles]
        shown = parts.loc[[key for key in order if key in parts.index]].map(_plain)
        shown.index = [
            f"Fold {fold}: {role}" if count > 1 else role.title() for fold, role in shown.index
        ]
    return [Table("Partitions", pd.concat([whole, shown]).reset_index(names="Partition"), caption)]


def _plain(value: float) -> Cell:
    return number(value, "g")


def _span(values: pd.Series) -> Cell:
    least, most = values.min(), values.max()
    text = " to ".join(dict.fromkeys(str(_plain(end)) for end in (least, most)))
    return Cell(text, {"least": least, "most": most})


def missing_inputs(run: Run) -> list[Block]:
    if (table := run.table("missing_inputs")) is None:
        return []
    rows = [
        {"Given": row["given"], "AUC": interval(row, "auc")}
        | {key.title(): share(row[key]) for key in ("sensitivity", "specificity")}
        for row in table.to_dict("records")
    ]
    return [Table("With fewer inputs", pd.DataFrame(rows), "On the same held-out masses.")]


def methods(run: Run) -> list[Block]:
    """The experiment's own sentences, between those on its data and on its statistics."""
    info, settings = run.info, run.info.get("settings", {})
    sentences = []
    if audit := run.json("audit"):
        sentences.append(
            f"The data ({info['data']['name']}) held {audit['lesions']:,} masses, "
            f"{audit['malignant']:,} of them malignant, in {audit['images']:,} images of "
            f"{audit['patients']:,} patients."
        )
    if marks := info.get("marks"):
        sentences.append(f"This run used {' and '.join(marks)}.")
    sentences += info.get("methods", [])
    sentences.append(
        "AUCs were compared by DeLong's paired test, in its clustered form where a patient had "
        "several masses, with Holm's correction. Intervals are 95% intervals."
    )
    if replicates := settings.get("replicates"):
        sentences.append(f"Bootstraps drew {replicates:,} replicates of whole patients.")
    if version := info.get("versions", {}).get("sonomatch"):
        sentences.append(f"The analysis used sonomatch {version} with seed {info.get('seed')}.")
    return [Text("Methods", "subheading"), Text(" ".join(sentences))]


def provenance(run: Run) -> list[Block]:
    info = run.info
    facts = {
        key: info.get(key) for key in ("experiment", "started", "ended", "seed", "data", "hardware")
    }
    facts |= {"seconds": info.get("timings"), "version": info.get("versions")}
    tables = {"Settings": info.get("settings", {}), "Provenance and versions": facts}
    return side_by_side(
        *(
            Table(title, pd.DataFrame(_flat(tree), columns=["Name", "Value"]), prose=True)
            for title, tree in tables.items()
        )
    )


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}: ")
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list) else value
            yield prefix + key, MISSING if text in (None, "") else str(text)
