"""Cases, Try and Review in a real browser. They share one dashboard."""

import os
import re
import runpy
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from sonomatch import api
from sonomatch.data.read_scan import read_scan
from sonomatch.data.source import ScanSource
from sonomatch.experiments.gallery import save_crop
from sonomatch.imaging.crop import bounds, square_pixels
from sonomatch.imaging.pictures import png
from sonomatch.imaging.preprocessing import Preprocessing

TESTS = Path(__file__).parents[1]
V1, MODEL = TESTS / "format/v1", TESTS / "format/v2/run/model"  # This model takes age.
RF = read_scan(ScanSource(V1 / "rf.npy", mask=V1 / "mask.png", sampling_mhz=24, pitch_mm=0.18))
SCAN = square_pixels(RF)
KEY = "a-key-of-enough-length"
PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def server():
    kept = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    path = os.pathsep.join([str(Path(sys.executable).parent), kept["PATH"]])
    start = runpy.run_path(str(TESTS / "serve/conftest.py"))["Server"]
    with (
        tempfile.TemporaryDirectory() as short,  # The path of a Unix socket has a limit.
        closing(start([MODEL], kept | {"PATH": path, "SONOMATCH_API_KEY": KEY}, Path(short))) as s,
    ):
        s.wait_until_ready()
        yield s


@pytest.fixture(scope="module")
def site(driving, synthetic, tmp_path_factory):
    if not driving.CHROMIUM:
        pytest.skip("there is no chromium on the PATH")
    root = tmp_path_factory.mktemp("reading")
    run = synthetic.make_run(root / "run", cases=synthetic.make_cases(20), models=["a", "b"])
    shutil.copytree(MODEL, run / "model")
    save_crop(run / "crops", 1, RF, Preprocessing())
    (run / "crops/context/00001_heat.png").write_bytes(png(np.ones((4, 4, 4))))
    for name, gain in ("first", 1), ("second", 0.9):
        (root / f"{name}.png").write_bytes(png(gain * SCAN.pixels))
    (root / "mask.png").write_bytes(png(SCAN.outline))
    rows = {"image": ["first.png", "second.png"], "patient": ["<b>7</b>", "8"], "mask": "mask.png"}
    pd.DataFrame(rows).assign(pixel_mm=0.18).to_csv(root / "scans.csv", index=False)
    api.assess(root / "scans.csv", root / "results", MODEL)
    with driving.dashboard(root) as url, driving.chromium() as browser:
        page, requests = browser.new_page(viewport=driving.WINDOW), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"{url}/cases")
        yield SimpleNamespace(root=root, url=url, page=page, requests=requests, browser=browser)


@pytest.fixture
def page(site, driving):
    yield site.page
    driving.settle(site.page)
    assert site.page.get_by_test_id("stException").count() == 0
    assert all(url.startswith((site.url, "data:", "blob:")) for url in site.requests)


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def upload(page, position, file):
    page.locator("input[type=file]").nth(position).set_input_files(file)


def draw(page, *corners):
    """Corners are x, y as shares of the scan."""
    page.wait_for_selector('[data-test-script-state="notRunning"]')
    area = page.locator(".stage").bounding_box()
    for number, (x, y) in enumerate(corners):
        page.mouse.move(area["x"] + x * area["width"], area["y"] + y * area["height"])
        if not number:
            page.mouse.down()
    page.mouse.up()


def fact(page, name):
    return page.locator(f'dt:text-is("{name}") + dd')


def drawn_box(page):
    """The outline's top, bottom, left and right, in the scan's pixels."""
    box = page.locator("polygon").first.evaluate(
        "p => (b => [b.x, b.y, b.width, b.height])(p.getBBox())"
    )
    return box[1], box[1] + box[3], box[0], box[0] + box[2]


def test_a_mass_is_shown_true_to_its_shape_and_scale_at_every_zoom(page, driving):
    driving.pick(page, "Model", "b")
    expect(page.get_by_text("Stretched to a square").first).to_be_visible()
    enter(page, "Patient", "secret-p1")
    expect(page.locator(".card")).to_have_count(1)
    top, bottom, left, right = bounds(RF.outline)
    size_mm = (right - left) * RF.spacing_mm[1], (bottom - top) * RF.spacing_mm[0]
    for zoom in "1×", "4×":
        page.get_by_label(zoom).check()
        bar_mm = float(page.locator(".scale").inner_text().removesuffix(" mm"))
        mm = bar_mm / page.locator(".bar").bounding_box()["width"]
        shown = page.locator("polygon").evaluate("p => p.getBoundingClientRect().toJSON()")
        assert (shown["width"] * mm, shown["height"] * mm) == pytest.approx(size_mm, abs=0.3)
    window = page.locator(".window").bounding_box()
    assert shown["x"] + shown["width"] / 2 == pytest.approx(
        window["x"] + window["width"] / 2, abs=9
    )
    heat = page.get_by_alt_text("Heat map")
    expect(heat).to_be_hidden()
    page.get_by_role("checkbox", name="Heat map").check()
    page.get_by_role("checkbox", name="Outline").uncheck()
    expect(heat).to_be_visible()
    expect(page.locator("polygon")).to_be_hidden()
    driving.pick(page, "Model", "a")
    expect(page.get_by_text("This model has no heat maps")).to_be_visible()
    expect(heat).to_have_count(0)


def test_disagreements_are_with_one_reader(site, page, driving):
    enter(page, "Patient", "")
    driving.pick(page, "Show", "Disagreements with a reader")
    driving.pick(page, "Reader", "Radiologist B")
    table = pd.read_csv(site.root / "run/predictions.csv").query("model == 'a'")
    cases = pd.read_csv(site.root / "run/cases.csv", dtype=str)
    disputed = cases.lesion[(cases.birads_b >= "4") != (table.probability >= 0.3)]
    expect(page.get_by_text("Disagreements with Radiologist B")).to_be_visible()
    assert sorted(fact(page, "Lesion").all_inner_texts()) == sorted(disputed)


def test_a_review_hides_the_advice_at_first_and_outlives_a_reload(site, page, driving):
    def category(when, name):
        return page.get_by_role("radiogroup", name=f"{when} the advice").get_by_text(name)

    driving.visit(page, "Review", "Give your name")
    enter(page, "Your name", "Ann")
    expect(fact(page, "Patient")).to_have_text("<b>7</b>")
    page.get_by_role("button", name="Accept the outline").click()
    expect(page.get_by_text("Accepted by ann")).to_be_visible()
    page.get_by_role("button", name="Next unfinished").click()
    expect(fact(page, "Patient")).to_have_text("8")
    draw(page, (0.25, 0.25), (0.75, 0.25), (0.5, 0.75))
    expect(page.get_by_text("Redrawn by ann")).to_be_visible()
    category("before", "4a").click()
    expect(page.get_by_role("button", name="Show the advice")).to_be_enabled()
    assert not re.search("Probability|threshold|Heat map", page.inner_text("body"))

    page.reload()
    expect(page.get_by_role("radio", name="4a")).to_be_checked()
    rows, columns = SCAN.pixels.shape
    traced = 0.25 * rows, 0.75 * rows, 0.25 * columns, 0.75 * columns
    assert drawn_box(page) == pytest.approx(traced, abs=3)
    page.get_by_role("button", name="Show the advice").click()
    category("after", "4c").click()
    expect(page.get_by_text("1 of 2 finished")).to_be_visible()
    expect(page.get_by_role("radio", name="4a").first).to_be_disabled()
    expect(page.get_by_role("checkbox", name="Heat map")).to_be_visible()
    advice = pd.read_csv(site.root / "results/results.csv").probability[1]
    expect(fact(page, "Probability of malignancy")).to_have_text(f"{advice:.3f}")
    saved = pd.read_csv(site.root / "results/reviewed.csv", keep_default_na=False)
    columns = saved[["review", "birads_ann", "birads_ann_aided"]].to_numpy().tolist()
    assert columns == [["accepted", "", ""], ["redrawn", "4a", "4c"]]


def check_that_nothing_carries_over(site, page):
    def expect_answer(name, covariates, **outline):
        source = ScanSource(site.root / name, **outline)
        probability = api.predict(MODEL, source, covariates=covariates)["probability"]
        expect(fact(page, "Probability of malignancy")).to_have_text(f"{probability:.3f}")

    upload(page, 0, {"name": "Doe.png", "mimeType": "image/png", "buffer": b"no image"})
    expect(page.locator(".warning", has_text="image:")).to_be_in_viewport()
    upload(page, 0, site.root / "first.png")
    expect(page.locator(".card")).to_be_visible()
    upload(page, 1, site.root / "mask.png")
    expect(fact(page, "Outline")).to_have_text("your mask")
    assert drawn_box(page) == pytest.approx(bounds(SCAN.outline), abs=1.5)
    enter(page, "age", "1960")
    expect(page.locator(".warning", has_text="1960")).to_be_in_viewport()
    enter(page, "age", "80")
    enter(page, "Frame, from 0", "0")
    expect(
        page.get_by_text(re.compile("Covariates used: age 80.*does not show the effect of age"))
    ).to_be_visible()
    expect_answer("first.png", {"age": 80}, mask=site.root / "mask.png")

    upload(page, 0, site.root / "second.png")
    expect(page.get_by_text("Covariates used: none")).to_be_visible()
    expect(fact(page, "Outline").first).not_to_have_text("your mask")
    expect(page.get_by_text("mask.png")).to_have_count(0)
    for label in "age", "Frame, from 0":
        expect(page.get_by_label(label, exact=True)).to_have_value("")

    upload(page, 1, site.root / "mask.png")
    expect(fact(page, "Outline")).to_have_text("your mask")
    draw(page, (0.7, 0.6), (0.3, 0.2))
    expect(fact(page, "Outline").first).to_have_text("from your box")
    expect(page.get_by_text("mask.png")).to_have_count(0)
    expect_answer("second.png", {}, box=page.get_by_label("or box x,y,w,h").input_value())
    rows, columns = SCAN.pixels.shape
    dragged = 0.2 * rows, 0.6 * rows, 0.3 * columns, 0.7 * columns
    assert drawn_box(page) == pytest.approx(dragged, abs=2)


def test_only_try_loads_a_model_and_nothing_carries_over(site, page, driving):
    def runs_networks():
        (process,) = [p for p in psutil.Process().children() if str(site.root) in p.cmdline()]
        return any("onnxruntime" in each.path for each in process.memory_maps())

    driving.visit(page, "Try", "Drop a scan above")
    expect(page.get_by_role("combobox", name="Model")).to_have_value("pretrained")
    assert not runs_networks()
    driving.pick(page, "Model", "The run run")
    check_that_nothing_carries_over(site, page)
    assert runs_networks()


def test_pretrained_finds_two_masses_and_a_click_corrects_one(page, driving, shared):
    driving.pick(page, "Model", "pretrained")
    upload(page, 0, shared / "data/breast/BrEaST-Lesions_USG-images_and_masks/case022.png")
    expect(fact(page, "Outline")).to_have_text(["found by the model"] * 2)
    expect(fact(page, "Shape")).to_have_count(2)
    page.get_by_role("checkbox", name="Heat map").check()
    draw(page, (0.7, 0.43))
    expect(fact(page, "Outline")).to_have_text(["found by the model", "from your click"])
    expect(page.get_by_role("checkbox", name="Heat map")).to_be_checked()
    enter(page, "Pixel size (mm)", "0.1")
    expect(fact(page, "Width")).to_have_count(2)
    _, _, left, right = drawn_box(page)
    width = float(fact(page, "Width").first.inner_text().removesuffix(" mm"))
    assert width == pytest.approx(0.1 * (right - left), abs=0.3)


@pytest.mark.slow
def test_try_with_a_real_server_and_its_key(site, driving, server):
    env, address = os.environ | {"SONOMATCH_API_KEY": KEY}, f"127.0.0.1:{server.port}"
    with driving.dashboard(site.root / "run", "--endpoint", address, env=env) as url:
        page = site.browser.new_page(viewport=driving.WINDOW)
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{url}/try")
        expect(page.get_by_text(f"Ready: recommended at http://{address}")).to_be_visible()
        enter(page, "Server", f"localhost:{server.port}")  # The environment's key is not for this.
        expect(page.get_by_text("needs its API key")).to_be_in_viewport()
        enter(page, "API key", "wrong")
        expect(page.get_by_text("did not accept that API key")).to_be_in_viewport()
        enter(page, "API key", KEY)
        expect(page.get_by_text("Ready: recommended")).to_be_visible()
        check_that_nothing_carries_over(site, page)
        (replica,) = server.replicas()
        replica.suspend()
        try:  # However slow the server, the last patient is gone at once.
            upload(page, 0, site.root / "first.png")
            expect(page.locator(".card, .stage")).to_have_count(0, timeout=20_000)
        finally:
            replica.resume()
        expect(page.locator(".card").first).to_be_visible()
