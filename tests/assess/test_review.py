"""A review of an `assess` folder, and what other commands read of it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from sonomatch import api
from sonomatch.errors import InputError
from sonomatch.findings.review.review import Review
from sonomatch.imaging.crop import bounds

TRIANGLE = [(60, 200), (140, 200), (100, 500)]


@pytest.fixture(scope="module")
def assessed(scans, tmp_path_factory):
    """Five patients' masses, of which the last has two views. All but the first are noise."""
    root = tmp_path_factory.mktemp("review")
    scans.png(root / "mask.png", scans.outline)
    rows = []
    for number, patient in enumerate(["007", "008", "009", "010", "011", "011"]):
        noise = np.random.default_rng(number).integers(0, 256, scans.grey.shape, np.uint8)
        grey = noise if number else scans.grey
        scans.dicom(root / f"{number}.dcm", grey, PatientID=patient)
        label = "malignant" if int(patient) % 2 else "benign"
        rows.append((f"{number}.dcm", "mask.png", label, patient, "left"))
    table = pd.DataFrame(rows, columns=["image", "mask", "label", "patient", "lesion"])
    table.to_csv(root / "scans.csv", index=False)
    scans.assess(root / "scans.csv", out=root / "out")
    return root


@pytest.fixture
def folder(assessed, tmp_path):
    return shutil.copytree(assessed, tmp_path / "moved") / "out"


def read(review, mass, before, after):
    review.rate(mass, before)
    review.show_advice(mass)
    review.rate_aided(mass, after)


def test_evaluate_and_compare_read_the_outlines_and_both_categories(folder):
    ann, bo = Review(folder, "Dr Müller"), Review(folder, "Bo")
    masses = ann.worklist.masses
    for mass, before, after in zip(masses, "33335", "52525", strict=True):
        read(ann, mass, before, after)
    bo.rate(masses[0], "4a")
    ann.decide(masses[0].views[0], "accepted")
    ann.trace(masses[1].views[0], TRIANGLE)
    bo.box(masses[2].views[0], (50, 210, 60, 200))
    bo.decide(masses[3].views[0], "rejected")
    ann.decide(masses[4].views[1], "rejected")

    assert ann.decisions().unfinished(ann.reader, masses) == [5]  # One view is undecided.
    assert bo.decisions().unfinished(bo.reader, masses) == [1, 2, 3, 4, 5]

    cohort = api.load_cohort(folder / "reviewed.csv")
    table = cohort.masses
    assert list(table.patient) == ["007", "008", "009", "010", "011"]
    assert list(table.images) == [1] * 5
    assert "".join(table.birads_dr_müller + table.birads_dr_müller_aided) == "3532353255"
    assert list(table.birads_bo) == ["4a", "", "", "", ""]
    outlines = [cohort.scans(row)[0] for row in range(5)]
    assert [scan.outline_kind for scan in outlines] == ["mask", "mask", "box", "unknown", "mask"]
    assert bounds(outlines[1].outline) == pytest.approx((200, 500, 60, 140), abs=5)
    assert bounds(outlines[2].outline) == (210, 410, 50, 110)

    results = api.compare([folder / "reviewed.csv"], api.StatsOptions(replicates=20))["results"]
    assert results["birads_dr_müller"]["sensitivity"] == pytest.approx(1 / 3)
    assert results["birads_dr_müller_aided"]["sensitivity"] == 1
    assert {result["kind"] for result in results.values()} == {"reader"}


def test_the_category_before_the_advice_comes_first_and_stays(folder):
    review = Review(folder, "Ann")
    mass = review.worklist.masses[0]
    with pytest.raises(InputError, match="own category before"):
        review.show_advice(mass)
    read(review, mass, "3", "4a")
    with pytest.raises(InputError, match="seen the advice"):
        Review(folder, " ann").rate(mass, "4a")
    assert review.decisions().rating("ann", mass).unaided == "3"


def test_decisions_outlive_a_new_assess_but_no_category_follows_other_advice(folder, scans):
    review = Review(folder, "Ann")
    read(review, review.worklist.masses[0], "3", "4a")
    review.trace(review.worklist.masses[0].views[0], TRIANGLE)
    for model, aided in (scans.model, "4a"), (scans.model.with_name("run"), ""):
        scans.assess(folder.parent / "scans.csv", out=folder, model=model)
        Review(folder, "Ann").write_manifest()
        row = scans.rows(folder / "reviewed.csv")[0]
        assert (row["review"], row["birads_ann"], row["birads_ann_aided"]) == (
            "redrawn",
            "3",
            aided,
        )


def test_what_is_typed_in_either_manifest_is_kept(folder, scans):
    review = Review(folder, "Ann")
    review.rate(review.worklist.masses[0], "3")
    (folder / "reviewed.csv").write_text("my remarks")
    table = pd.read_csv(folder / "manifest.csv", dtype=str).assign(Histology="=IDC")
    pd.concat([table[::-1], table[:1].assign(patient="012")]).to_csv(
        folder / "manifest.csv", sep=";", index=False
    )
    review.rate(review.worklist.masses[1], "5")
    rows = scans.rows(folder / "reviewed.csv")
    rated = {row["patient"]: row["birads_ann"] for row in rows if row["birads_ann"]}
    assert rated == {"007": "3", "008": "5"} and len(rows) == 7
    assert {row["histology"] for row in rows} == {"'=IDC"}
    assert (folder / "reviewed-edited-1.csv").read_text() == "my remarks"


def test_bad_input_loses_nothing(folder):
    review = Review(folder, "Ann")
    view = review.worklist.masses[0].views[0]
    review.decide(view, "accepted")
    with pytest.raises(InputError, match="Trace it again"):
        review.trace(view, [(10, 10), (50, 50), (90, 90)])
    assert review.decisions().verdicts(review.worklist.masses[0]) == ["accepted"]
    shutil.copy(folder.parent / "1.dcm", folder.parent / "0.dcm")
    with pytest.raises(InputError, match="expected the image that was assessed, found another"):
        view.scan()
    for name in ("?", "Ann aided", "margin"):
        with pytest.raises(InputError, match="Expected a reader's name"):
            Review(folder, name)
    (file := folder / "review/decisions.json").write_text(cut := file.read_text()[:50])
    with pytest.raises(InputError, match="found it damaged"):
        review.undo(view)
    assert file.read_text() == cut
