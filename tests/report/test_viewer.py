"""The crops that a run keeps, and what Cases says beside them."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sonomatch.experiments.gallery import save_crop
from sonomatch.imaging.crop import bounds, make_crops
from sonomatch.imaging.display import Display
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.imaging.scan import Scan
from sonomatch.report.crops import mass_viewer
from sonomatch.report.library import Library, stamps
from sonomatch.report.sections.cases import DISAGREEMENTS, FILTERS, Cases
from sonomatch.report.selection import Selection
from sonomatch.runs.run import Run

FORMATS = Path(__file__).parents[1] / "format"


def flat_mass(spacing, *, known=True):
    """A mass of 13 × 5 mm, 4 mm below a banner, in a frame of 40 × 40 mm."""
    y, x = np.ogrid[0 : 40 : spacing[0], 0 : 40 : spacing[1]]
    outline = ((x - 25) / 6.5) ** 2 + ((y - 10.5) / 2.5) ** 2 < 1
    pixels = np.random.default_rng(0).uniform(0.1, 0.6, outline.shape).astype(np.float32)
    pixels[y[:, 0] < 4] = 1
    aspect = spacing[0] / spacing[1]
    return Scan(pixels, outline, spacing) if known else Scan(pixels, outline, pixel_aspect=aspect)


def cases_of(run, model="recommended"):
    return Cases(Selection(Library(stamps([run])), [model]))


@pytest.fixture(scope="module")
def run(synthetic, tmp_path_factory):
    out = tmp_path_factory.mktemp("cases") / "run"
    return synthetic.make_run(out, cases=synthetic.make_cases(30), models=["other", "recommended"])


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("spacing", [(0.08, 0.08), (0.02, 0.125), (0.2, 0.1)])
def test_a_saved_crop_keeps_the_masss_proportions_and_scale(tmp_path, spacing, known):
    save_crop(tmp_path / "crops", 0, flat_mass(spacing, known=known), Preprocessing())
    viewer = mass_viewer(Run(tmp_path, {}), "00000", layers=True)
    left, top, right, bottom = viewer.boxes[1]
    assert (right - left) * viewer.aspect / (bottom - top) == pytest.approx(2.6, rel=0.05)
    assert min(left, top) > 10 and max(right, bottom) < 90
    if known:
        assert (right - left) / 100 * viewer.width_mm == pytest.approx(13, abs=0.25)
    else:
        assert viewer.width_mm is None


def test_a_crop_has_the_scans_own_pixels_and_not_its_banner():
    scan = flat_mass((0.08, 0.08))
    display = Display.around(scan)
    np.testing.assert_array_equal(display.greys(), scan.pixels[display.window])
    assert display.window[0].start == 50 and display.greys().max() < 1


@pytest.mark.parametrize("spacing", [(0.08, 0.08), (0.02, 0.125)])
@pytest.mark.parametrize("frame", [Display, Display.around])
@pytest.mark.parametrize("margin", [30, 200])
def test_a_heat_map_lies_on_the_tissue_that_it_came_from(spacing, frame, margin):
    scan, preprocessing = flat_mass(spacing), Preprocessing(margin_px=margin).unaugmented()
    evidence = np.float32(make_crops(scan, preprocessing, 224)[0].outline)
    display = frame(scan)
    layer = Image.open(io.BytesIO(display.heat_layer(evidence, preprocessing)))
    tinted = np.asarray(layer.getchannel("A").resize(display.shape[::-1])) > 80
    misplaced = np.subtract(bounds(tinted), bounds(display.outline())) * display.pixel_mm
    assert np.abs(misplaced).max() < 0.3


def test_a_run_with_stretched_crops_says_so():
    gallery = cases_of(FORMATS / "v1/run").gallery("", [0], ids=True)
    viewer = gallery.cards[0].viewer
    assert (viewer.aspect, viewer.width_mm, list(viewer.layers)) == (None, None, ["Heat map"])
    assert "stretched" in gallery.caption and "omits" not in gallery.caption


def test_a_model_with_covariates_says_that_its_map_omits_them(tmp_path):
    run = shutil.copytree(FORMATS / "v2/run", tmp_path / "run")
    shutil.copytree(FORMATS / "v1/run/crops", run / "crops", dirs_exist_ok=True)
    assert "also used age, which the heat map" in cases_of(run).gallery("", [0], ids=True).caption


def test_a_model_never_shows_anothers_heat_map(run):
    own, other = (
        cases_of(run, name).gallery("", [0], ids=True) for name in ("recommended", "other")
    )
    assert list(own.cards[0].viewer.layers) == ["Matching layer", "Heat map"]
    assert not other.cards[0].viewer.layers and "drew those of recommended" in other.caption


def test_a_stand_in_score_of_format_1_is_no_call(tmp_path):
    run = shutil.copytree(FORMATS / "v1/run", tmp_path / "run")
    listed = pd.read_csv(run / "cases.csv").loc[[0], ["lesion", "patient"]]
    listed.to_csv(run / "unfamiliar.csv", index=False)
    cases = cases_of(run)
    assert list(cases.rows("No answer")) == [0]
    assert not any(0 in cases.rows(kind) for kind in FILTERS[4:])
    (card,) = cases.gallery("", [0], ids=False).cards
    assert card.title == "No answer for a benign mass" and not card.viewer.layers
    assert "Probability" not in dict(card.facts)


def test_a_mass_with_no_answer_is_listed_where_decide_counts_it(synthetic, tmp_path):
    run = synthetic.make_run(tmp_path / "run", cases=synthetic.make_cases(10))
    table = pd.read_csv(run / "predictions.csv").assign(no_answer="")
    table.loc[[0, 2], ["probability", "no_answer"]] = np.nan, "inverted"
    table.to_csv(run / "predictions.csv", index=False)
    selection = Selection(Library(stamps([run])), ["recommended"])
    for moved in selection, selection.at(0.6):
        cases, result = Cases(moved), moved.results["recommended"]
        missed, alarms = cases.rows("Missed cancers"), cases.rows("False alarms")
        assert (len(missed), len(alarms), missed[-1], alarms[-1]) == (
            result["fn"],
            result["fp"],
            0,
            2,
        )
        for card in cases.gallery("", [0, 2], ids=False).cards:
            assert card.title.startswith("No answer") and not card.viewer.layers
            assert dict(card.facts).keys().isdisjoint({"Probability", "Threshold"})


def test_the_filters(run):
    table, ratings = (Run.open(run).table(name) for name in ("predictions", "cases"))
    table = table[table.model == "recommended"].reset_index()
    cases, called = cases_of(run), table.probability >= 0.3
    missed = table[(table.label == 1) & ~called].sort_values("probability")
    assert list(cases.rows("Missed cancers")) == list(missed.index) != []
    assert set(cases.rows("Errors")) == set(table.index[called != table.label])
    assert cases.rows("Least confident")[0] == (table.probability - 0.3).abs().idxmin()
    disputed = [set(cases.rows(DISAGREEMENTS, reader)) for reader in cases.readers]
    for found, column in zip(disputed, ("birads_a", "birads_b"), strict=True):
        assert found == set(table.index[(ratings[column] >= "4") != called])
    assert disputed[0] != disputed[1]


def test_a_patient_is_found_by_her_whole_id_first(run):
    cases = cases_of(run)
    assert list(cases.of_patient(" secret-p1 ")) == [1]
    assert list(cases.of_patient("P28")) == [28, 29]
    assert not len(cases.of_patient("P.*"))


def test_a_damaged_picture_costs_only_itself(run):
    heat = run / "crops/00003_heat.png"
    heat.write_bytes(heat.read_bytes()[:100])
    viewer = mass_viewer(Run.open(run), "00003", layers=True)
    assert viewer.boxes and list(viewer.layers) == ["Matching layer"]
