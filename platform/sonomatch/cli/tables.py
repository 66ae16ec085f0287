"""metrics.json, for reading in a terminal: results, then a conclusion, on one screen."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from sonomatch.cli.detail_tables import print_details
from sonomatch.cli.terminal import (
    NONE,
    deviation,
    heading,
    interval,
    p_value,
    paragraph,
    percent,
    table,
)
from sonomatch.stats import paper_style

Json = dict[str, Any]
MOST_ROWS = 10  # Of a table, unless all is asked for.
FEW_PAIRS = 3
MEASURES = {"auc": "AUC", "sensitivity": "sensitivity %", "specificity": "specificity %"}


def print_metrics(metrics: Json, *, full: bool = False) -> None:
    """The results, what an option asked for, and the conclusion; with `full`, every table."""
    print_results(metrics, full=full)
    print_conclusion(metrics)


def print_results(metrics: Json, *, full: bool = False, pairs: bool = True) -> None:
    """Without `pairs`, paired tests are shown only if a margin asks for them."""
    paragraph(
        "{n:,} masses ({benign:,} benign, {malignant:,} malignant) in {groups:,} patient "
        "groups.".format(**metrics["cases"])
    )
    results = metrics["results"]
    names = list(results) if full else _leading(metrics)
    count = f" ({len(names)} of {len(results)} rows)" * (len(names) < len(results))
    rows = [(name, results[name]["n"], *_measures(results[name])) for name in names]
    if patients := metrics.get("by_patient"):
        for place, name in reversed(list(enumerate(names if full else names[:1], 1))):
            rows.insert(place, ("  by patient", patients[name]["n"], *_measures(patients[name])))
    table(f"Results, with 95% intervals{count}", ("", "n", *MEASURES.values()), rows)
    _print_predictive_values(metrics, names)
    tested = [pair for pair in metrics["pairs"] if pair["p"] is not None]
    if full or metrics["settings"]["margin"] or (pairs and len(tested) <= FEW_PAIRS):
        _print_pairs(tested, len(tested) if full else MOST_ROWS)
    if metrics.get("aided"):
        _print_aided(metrics["aided"], results)
    if full:
        print_details(metrics)
    models = [name for name in names if results[name]["kind"] == "model"]
    for column in metrics["subgroups"]:
        _print_subgroups(metrics, column, names if full else models or names, full)
    # Older runs hold the table although nobody asked for it.
    if metrics["settings"].get("paper_style"):
        _print_paper_style(metrics["paper_style"])


def print_conclusion(metrics: Json, remarks: Sequence[str] = ()) -> None:
    if notes := [*metrics["notes"], *remarks]:
        heading("Notes")
        for note in notes:
            paragraph(note)
    heading("Conclusion")
    paragraph(metrics["conclusion"])
    if metrics["marks"]:
        paragraph(f"Caution: {'; '.join(metrics['marks'])}.", "bold yellow")


def _leading(metrics: Json) -> list[str]:
    """As many as fit. Models and unaided readers take turns, whatever their results."""
    results = metrics["results"]
    shown = [name for name, r in results.items() if not (r.get("aided") and metrics["aided"])]
    kinds = ([n for n in shown if results[n]["kind"] == kind] for kind in ("model", "reader"))
    kept = [name for turn in zip_longest(*kinds) for name in turn if name][:MOST_ROWS]
    return [name for name in shown if name in kept]


def _measures(row: Json) -> tuple[str, str, str]:
    return interval(row, "auc"), percent(row, "sensitivity"), percent(row, "specificity")


def _print_predictive_values(metrics: Json, names: Sequence[str]) -> None:
    if prevalence := metrics["settings"]["prevalence"]:
        table(
            f"Predictive values at a prevalence of {100 * prevalence:g}%",
            ("", "PPV %", "NPV %"),
            (
                (name, percent(r, "ppv_at_prevalence"), percent(r, "npv_at_prevalence"))
                for name in names
                if (r := metrics["results"][name])["tp"] is not None
            ),
        )


def _print_pairs(pairs: list[Json], most: int) -> None:
    tests = [pair["non_inferiority"] for pair in pairs if "non_inferiority" in pair]
    title = "Paired DeLong tests" + f" ({most} of {len(pairs)})" * (most < len(pairs))
    if tests:
        title += f", and non-inferiority at {tests[0]['margin']:g} (one-sided 2.5%, uncorrected)"

    def non_inferior(pair: Json) -> str:
        return (
            " and ".join(k for k in "ab" if pair.get("non_inferiority", {}).get(k)) or "not shown"
        )

    table(
        title,
        ("a", "b", "n", "AUC a - b", "p", "Holm p", *["non-inferior"] * bool(tests)),
        (
            (
                *(r["a"], r["b"], r["n"], interval(r, "difference")),
                *(p_value(r["p"]), p_value(r["p_holm"]), *[non_inferior(r)] * bool(tests)),
            )
            for r in pairs[:most]
        ),
    )


def _print_aided(study: Json, results: Json) -> None:
    """One row a person, whichever of their columns each measure comes from."""
    rows: dict[str, dict[str, str]] = {}
    for measure, part in study.items():
        show = interval if measure == "auc" else percent
        for row in part["readers"]:
            person = results[row["reader"]]["reader"] or row["reader"]
            rows.setdefault(person, {})[measure] = show(row, "difference")
    shown = list(rows.items())[:MOST_ROWS]
    count = f" ({len(shown)} of {len(rows)} readers)" * (len(shown) < len(rows))
    average = {
        measure: (interval if measure == "auc" else percent)(part["average"], "difference")
        for measure, part in study.items()
        if part["average"]
    }
    table(
        f"Change with advice: aided minus unaided{count}",
        ("", *(MEASURES[measure] for measure in study)),
        (
            (name, *(cells.get(measure, NONE) for measure in study))
            for name, cells in [*shown, ("average reader", average)]
            if cells
        ),
    )


def _print_subgroups(metrics: Json, column: str, names: Sequence[str], full: bool) -> None:
    rows = metrics["subgroups"][column]
    if not full:
        names = names[: max(1, MOST_ROWS // (1 + len({row["level"] for row in rows})))]
    lines: list[tuple[str, ...]] = []
    for name in names:
        lines += [
            (name, r["level"], f"{r['malignant']}/{r['n']}", *_measures(r))
            for r in rows
            if r["name"] == name
        ]
        tests = metrics.get("subgroup_tests", {}).get(column, {}).get(name, {}).values()
        if any(test["p"] is not None for test in tests):
            lines.append((name, "p between", "", *(p_value(test["p"]) for test in tests)))
    header = ("", "", "cancers", *MEASURES.values())
    if len(names) == 1:
        table(f"By {column}: {names[0]}", header[1:], (line[1:] for line in lines))
    else:
        table(f"By {column}", header, lines)


def _print_paper_style(paper: Json) -> None:
    table(
        "Paper style: optimistic, and only for comparison with the papers",
        ("", *paper_style.COLUMNS.values()),
        (
            (f"{name} ({r['caveat']})", *(deviation(r, key) for key in paper_style.COLUMNS))
            for name, r in paper["results"].items()
        ),
    )
    paragraph(paper["note"])
