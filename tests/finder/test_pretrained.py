"""The packaged model and finder. OASBUD is the one real set that they were not trained on."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.datasets import load_sample_image

from sonomatch.api import InputError, ScanSource, StudySettings, evaluate, load_model, predict
from sonomatch.cli.main import sonomatch
from sonomatch.data.read_scan import read_scan
from sonomatch.imaging.crop import bounds
from sonomatch.imaging.pictures import picture_crop
from sonomatch.imaging.scan import withhold
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.finder.ready_made import PACKAGED, ready_made_finders
from sonomatch.models.saved.folder import save_model
from sonomatch.models.saved.model import Mass

V1 = Path(__file__).parents[1] / "format" / "v1"


def manifest(path):
    table = pd.read_csv(path)
    return table.assign(
        **{key: [path.parent / name for name in table[key]] for key in ("image", "mask")}
    )


@pytest.fixture(scope="module")
def breast(shared):
    return manifest(shared / "data/breast_manifest.csv")


@pytest.fixture(scope="module")
def scans(breast):
    return [read_scan(ScanSource(row.image, mask=row.mask)) for row in breast[::32].itertuples()]


@pytest.fixture(scope="module")
def finder():
    return ready_made_finders(Runtime().folder).without["BrEaST"]


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def test_the_package_is_small_and_its_card_says_what_it_rests_on():
    assert sum(file.stat().st_size for file in PACKAGED.rglob("*.*")) < 10e6
    page = CliRunner().invoke(sonomatch, ["pretrained"]).stdout
    assert page == (PACKAGED / "model_card.md").read_text()
    card = json.loads(CliRunner().invoke(sonomatch, ["pretrained", "--json"]).stdout)
    assert card["training_data"]["name"] == "BrEaST + BUSI"
    assert set(card["sources"]) == {"BrEaST", "BUSI", "DINOv2-small"}
    assert card["outside_results"][0]["n"] == 100


def test_a_bare_scan_gets_the_same_answer_from_the_command_a_path_and_an_array(breast):
    image = str(breast.image[4])
    printed = json.loads(
        CliRunner().invoke(sonomatch, ["predict", "pretrained", image, "--json"]).stdout
    )
    assert printed["outlines"][0]["source"] == "found"
    x, y, width, height = printed["outlines"][0]["box"]
    drawn = read_scan(ScanSource(image, mask=breast["mask"][4])).outline
    assert drawn[y + height // 2, x + width // 2]
    for given in (image, np.asarray(Image.open(image))):
        assert predict("pretrained", given)["probability"] == pytest.approx(printed["probability"])


def test_a_folder_of_that_name_wins_and_a_saved_copy_answers_alike(breast, tmp_path, monkeypatch):
    model = load_model("pretrained")
    expected = predict(model, breast.image[4])
    monkeypatch.chdir(tmp_path)
    save_model(model.model_copy(update={"name": "mine"}), Path("pretrained"))
    answer = predict("pretrained", breast.image[4])
    assert (answer["model"], answer["probability"]) == ("mine", expected["probability"])
    assert answer["fingerprint"] != expected["fingerprint"]
    for each in model, load_model("pretrained"):
        assert each.extractors[0].weights.precision == each.finder.weights.precision == "int8"


def test_a_finder_outlines_a_set_that_it_never_saw(finder, scans):
    def scores(change):
        return [dice(finder.find(change(s), Runtime())[0].outline, s.outline) for s in scans]

    def point(scan):
        top, bottom, left, right = bounds(scan.outline)
        outline = np.zeros_like(scan.outline)
        outline[(top + bottom) // 2, (left + right) // 2] = True
        return replace(scan, outline=outline, outline_kind="point")

    assert np.median(scores(lambda scan: withhold(scan, "place"))) > 0.7
    assert np.median(scores(point)) > 0.7
    assert np.mean(scores(lambda scan: withhold(scan, "outline"))) > 0.8


def test_two_masses_in_a_frame_each_get_an_answer(shared):
    answer = predict("pretrained", shared / "data/busi/benign/benign (100).png")
    assert len(answer["other_masses"]) == 1
    assert answer["other_masses"][0]["box"] != answer["outlines"][0]["box"]
    assert "More than one mass" in answer["warnings"][-1]


def test_size_and_borders_hardly_move_the_probability(scans):
    model = load_model("pretrained")

    def bordered(scan):
        return replace(scan, pixels=np.pad(scan.pixels, 80), outline=np.pad(scan.outline, 80))

    def doubled(scan):
        image = Image.fromarray(scan.pixels).resize([2 * n for n in scan.pixels.shape[::-1]])
        outline = scan.outline.repeat(2, 0).repeat(2, 1)
        return replace(scan, pixels=np.asarray(image).clip(0, 1), outline=outline)

    plain = np.array([model.predict(Mass([scan])).probability for scan in scans])
    for change in (bordered, doubled):
        changed = [model.predict(Mass([change(scan)])).probability for scan in scans]
        assert np.abs(changed - plain).mean() < 0.03


def test_what_is_no_upright_scan_gets_no_answer(scans):
    pixels = np.rint(scans[0].pixels * 255).astype(np.uint8)
    images = {
        "unlike the training data": [
            np.full((300, 400), 90, np.uint8),
            np.random.default_rng(0).integers(256, size=(300, 400), dtype=np.uint8),
            load_sample_image("china.jpg"),
        ],
        "inverted": [255 - pixels],
        "upside-down": [pixels[::-1]],
    }
    for reason, own in images.items():
        for image in own:
            answer = predict("pretrained", image, explain=True)
            assert (answer["no_answer"], answer["probability"]) == (reason, None)
            assert (answer["label"], answer["heat_map"]) == ("indeterminate", None)


@pytest.mark.parametrize("size", [1, 2, 9])
def test_the_smallest_boxes_and_the_corners_are_outlined(finder, scans, size):
    for place in (np.s_[:size, :size], np.s_[-size:, -size:], np.s_[100 : 100 + size, :]):
        outline = np.zeros_like(scans[0].outline)
        outline[place] = True
        for kind in ("box", "point"):
            (found,) = finder.find(replace(scans[0], outline=outline, outline_kind=kind), Runtime())
            assert found.outline.any()


def test_pretrained_is_not_evaluated_on_its_training_images(breast, tmp_path):
    with pytest.raises(InputError, match="expected patients new to the model, found 12"):
        evaluate("pretrained", breast[:12], tmp_path / "run")


def test_an_older_model_gets_outlines_from_a_finder_that_never_saw_the_images(
    breast, finder, shared, tmp_path
):
    blind = ready_made_finders(Runtime().folder).without["BUSI"]
    empty = next(
        file
        for file in sorted((shared / "data/busi_normal").glob("*.png"))
        if blind.find(read_scan(ScanSource(file)), Runtime())[0].outline_kind == "missed"
    )
    normal = {
        "image": empty,
        "label": "malignant",
        "patient": "n",
    }
    rows = pd.concat([breast[:6].drop(columns="mask"), pd.DataFrame([normal])])
    run = evaluate(V1 / "svm-model", rows, tmp_path / "run", StudySettings(replicates=100))
    assert "trained without BrEaST" in " ".join(run.info["methods"])
    cases = run.table("cases")
    scan = read_scan(ScanSource(breast.image[4]))
    preprocessing = load_model(V1 / "svm-model").extractors[0].preprocessing
    expected = picture_crop(finder.find(scan, Runtime())[0], preprocessing).outline
    saved = np.asarray(Image.open(run.path / "crops" / f"{cases.crop[4]}_outline.png")) > 0
    assert (saved == expected).all()
    assert list(cases.outline_source[[4, 6]]) == ["found", "none"]
    assert not list(run.path.glob(f"crops/**/{cases.crop[6]}*"))
    assert np.isnan(run.table("predictions").probability[6])


def test_evaluate_and_predict_agree_on_bare_scans(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("sonomatch.cluster.session.connect", lambda _: pytest.fail("Ray started"))
    table = manifest(shared / "data/oasbud_bmode/manifest.csv").drop(columns="mask")
    table = table.drop_duplicates("patient").groupby("label").head(3)
    run = evaluate("pretrained", table, tmp_path / "run", StudySettings(replicates=100))
    expected = [predict("pretrained", image)["probability"] for image in table.image]
    assert any(expected)
    assert not list(run.path.glob("crops/*_heat.png"))
    found = run.table("predictions").probability.to_numpy()
    assert found == pytest.approx(np.array(expected, float), abs=1e-5, nan_ok=True)
