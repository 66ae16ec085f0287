"""Readers with and without a model's advice."""

import pandas as pd

from sonomatch.report.blocks import Block, Chart, Table
from sonomatch.report.cells import interval, number, p_value
from sonomatch.report.figures.clinical import changes_with_advice
from sonomatch.report.selection import Selection
from sonomatch.stats.aided import aided_study


def advice(selection: Selection) -> list[Block]:
    if not (study := aided_study(selection.panel)):
        return []
    readings = selection.panel.readings
    people = {
        row["reader"]: row["reader"].removesuffix(f", {readings[row['reader']].scale}")
        for part in study.values()
        for row in part["readers"]
    }
    rows = []
    for measure, part in study.items():
        title, form = ("AUC", ".3f") if measure == "auc" else (measure.title(), ".1%")
        tests = [(test["reader"], test) for test in part["readers"]]
        rows += [
            {
                "Measure": title,
                "Reader": name,
                "Unaided": number(test[f"{measure}_b"], form),
                "Aided": number(test[f"{measure}_a"], form),
                "Change": interval(test, "difference", f"+{form}"),
                "p": p_value(test["p"]),
            }
            for name, test in [*tests, ("Average reader", part["average"])]
            if test
        ]
    caption = (
        "The average reader is tested by the Obuchowski-Rockette method, with readers and masses "
        "as random effects. Each single reader is tested by DeLong's or McNemar's test. The "
        "p-values are not corrected for multiple tests."
    )
    chart = Chart(
        "Change with advice",
        lambda: changes_with_advice(study, people),
        "Each change is aided minus unaided, with its 95% interval.",
        selection.marks,
        wide=len(study) > 1,
    )
    return [chart, Table("Readers with and without advice", pd.DataFrame(rows), caption, names=2)]
