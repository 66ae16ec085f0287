"""Every page, in a real browser. One dashboard, started with no runs, serves them all."""

import base64
import email
import json
import os
import re
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

from sonomatch.imaging.pictures import png
from sonomatch.report.palette import assign_pens
from sonomatch.runs.writer import RunWriter

HOSTILE = "<img src=x> ![a](x) **b** $c$"
SCAN = png(np.random.default_rng(0).random((300, 400)))
ANSWER = {
    "probability": 0.8125,
    "label": "malignant",
    "threshold": 0.25,
    "model": "recommended",
    "warnings": [HOSTILE],
    "heat_map": base64.b64encode(SCAN).decode(),
    "colour_image": None,
    "threshold_sweep": {
        "thresholds_db": [45, 50, 55],
        "probabilities": [0.7, 0.8125, 0.9],
        "low": 0.7,
        "high": 0.9,
        "emulated": True,
    },
}
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def endpoint():
    """Records each form that it is sent, and wants an outline as the real server does."""
    forms = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            form = {
                part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
                for part in email.message_from_bytes(head + body).get_payload()
            }
            forms.append(form | {"key": self.headers["Authorization"]})
            outlined = "box" in form or "mask" in form
            self.send_response(200 if outlined else 422)
            self.end_headers()
            self.wfile.write(json.dumps(ANSWER if outlined else {"detail": "Outline it."}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(address=f"http://127.0.0.1:{server.server_port}", forms=forms)
        server.shutdown()


@pytest.fixture(scope="module")
def site(driving, synthetic, endpoint, tmp_path_factory):
    if not driving.CHROMIUM:
        pytest.skip("there is no chromium on the PATH")
    runs, requests = tmp_path_factory.mktemp("runs"), []
    env = os.environ | {"SONOMATCH_API_KEY": "key-1"}
    with (
        driving.dashboard(runs, "--endpoint", endpoint.address, env=env) as url,
        driving.chromium() as browser,
    ):
        page = browser.new_page(viewport=driving.WINDOW)
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        page.get_by_text("not a medical device").wait_for()
        page.locator(".verdict").wait_for()
        page.locator("code").first.wait_for()
        empty = page.inner_text("body")

        for seed, experiment in enumerate(("finetune", "svm", "sweep", "train")):
            models = [HOSTILE] if experiment == "svm" else None
            synthetic.make_run(
                runs / experiment,
                experiment,
                seed=seed,
                models=models,
                pictures=experiment == "train",
            )
        shutil.copytree(runs / "svm", runs / "cut")
        (runs / "cut/predictions.csv").write_text("model,lesion\n")
        with RunWriter(runs / "busy", experiment="svm", settings={"folds": 7}, seed=0, data={}):
            page.reload()
            page.get_by_text("ROC curves").wait_for()
            yield SimpleNamespace(url=url, page=page, runs=runs, empty=empty, requests=requests)


@pytest.fixture
def page(site, driving):
    yield site.page
    driving.settle(site.page)
    assert site.page.get_by_test_id("stException").count() == 0
    assert site.page.get_by_text("not as the run wrote it").count() == 0
    assert site.page.locator('img[src$="x"]:not([src^="data:"])').count() == 0
    assert all(url.startswith((site.url, "data:", "blob:")) for url in site.requests)


def pick(page, label, option):
    entry = page.get_by_role("option", name=option, exact=True)
    for _ in range(10):  # The list closes if the page is still scrolling or being redrawn.
        with suppress(BrowserTimeout):
            page.get_by_role("combobox", name=label).click()
            return entry.click(timeout=3000)
    pytest.fail(f"{label} never offered {option}")


def test_with_no_runs_it_says_how_to_make_one(site):
    assert "no finished run" in site.empty and "sonomatch demo" in site.empty


def test_it_listens_on_loopback_alone(site):
    port = int(site.url.rpartition(":")[2])
    listening = [c for c in psutil.net_connections() if c.status == "LISTEN"]
    assert [c.laddr.ip for c in listening if c.laddr.port == port] == ["127.0.0.1"]


def test_compare(site, page, driving):
    driving.visit(page, "Compare", "ROC curves")
    table = pd.read_csv(site.runs / "train/predictions.csv")
    row = page.locator("tr", has_text="recommended").first
    expect(row).to_contain_text(f"{roc_auc_score(table.label, table.probability):.3f}")
    expect(page.locator(".verdict")).to_contain_text("Radiologist")
    expect(page.locator("th", has_text=HOSTILE).first).to_be_visible()
    assert assign_pens(["recommended"])["recommended"].colour in page.inner_html(".chart svg")
    expect(page.get_by_text("The run cut is left out")).to_be_visible()
    expect(page.get_by_text("The run busy has no results yet (running)")).to_be_visible()
    page.get_by_text("Predictive values and the reader study").click()
    expect(page.get_by_text("Against the average reader", exact=True)).to_be_visible()
    page.get_by_text("Flow diagram and Table 1").click()
    expect(page.get_by_text("62 images listed")).to_be_visible()


def test_figures_follow_the_theme(page, driving):
    driving.visit(page, "Compare", "ROC curves")
    label = page.locator(".chart svg text").first
    for scheme, ink in ("dark", r"2\d\d"), ("light", r"\d\d"):
        page.emulate_media(color_scheme=scheme)
        expect(label).to_have_css("fill", re.compile(rf"rgb\({ink}, {ink}, {ink}\)"))


def test_decide(site, page, driving):
    driving.visit(page, "Decide", "Biopsies avoided")
    pick(page, "Model", "recommended")
    table = pd.read_csv(site.runs / "train/predictions.csv")
    counts = page.locator(".confusion b")
    for threshold in 0.3, 1.0:
        called, cancer = table.probability >= threshold, table.label == 1
        cells = (called & cancer, ~called & cancer, called & ~cancer, ~called & ~cancer)
        expect(counts).to_have_text([str(cell.sum()) for cell in cells])
        page.get_by_role("slider").press("End")
    for text in (
        "Decision curve",
        "Probabilities by BI-RADS",
        "Fleiss' kappa",
        "Subgroups by scanner",
    ):
        expect(page.get_by_text(text).first).to_be_visible()


def test_robustness(page, driving):
    driving.visit(page, "Robustness", "AUC against threshold")
    for key, text in ("End", "called malignant at 55 dB"), ("Home", "called benign at 45 dB"):
        page.get_by_role("slider").press(key)
        expect(page.locator(".card header")).to_contain_text(text)
    expect(page.get_by_text("Defences compared")).to_be_visible()
    pick(page, "Setting", "Gamma")
    expect(page.get_by_text("AUC against gamma")).to_be_visible()


def test_search(page, driving):
    driving.visit(page, "Search", "Provenance and versions")
    for run, text in ("finetune", "Learning curves"), ("svm", "C and γ"), ("busy", "not finished"):
        pick(page, "Run", run)
        expect(page.get_by_text(text).first).to_be_visible()
        driving.settle(page)


def test_try(page, driving, endpoint):
    def upload(position, content):
        file = {"name": "Doe_Jane.png", "mimeType": "image/png", "buffer": content}
        page.locator("input[type=file]").nth(position).set_input_files(file)

    def ask(expected):
        driving.settle(page)
        page.get_by_role("button", name="Get the answer").click()
        expect(page.get_by_text(expected).first).to_be_visible()

    driving.visit(page, "Try", "Image, DICOM or RF frame")
    upload(0, b"not an image")
    expect(page.locator(".warning", has_text="image:")).to_be_visible()
    upload(0, SCAN)
    ask("Outline it.")

    area = page.locator(".stage").bounding_box()
    for action, x, y in (page.mouse.down, 0.75, 0.6), (page.mouse.up, 0.25, 0.2):
        page.mouse.move(area["x"] + x * area["width"], area["y"] + y * area["height"], steps=3)
        action()
    expect(page.get_by_role("textbox", name="Box as")).to_have_value("100,60,200,120")
    ask("0.812")
    assert endpoint.forms[-1] == {
        "image": SCAN,
        "box": b"100,60,200,120",
        "explain": b"true",
        "key": "Bearer key-1",
    }
    expect(page.get_by_text(HOSTILE, exact=True)).to_be_visible()

    upload(1, SCAN)
    expect(page.get_by_role("textbox", name="Box as")).to_be_disabled()
    page.get_by_role("textbox", name="Server").fill(endpoint.address + "/other")
    page.keyboard.press("Enter")
    page.get_by_role("textbox", name="Covariates").fill("age=54")
    page.keyboard.press("Control+Enter")
    ask("0.812")
    assert endpoint.forms[-1] == {
        "image": SCAN,
        "mask": SCAN,
        "covariate": b"age=54",
        "explain": b"true",
        "key": None,
    }

    page.get_by_role("textbox", name="Server").fill("not an address")
    page.keyboard.press("Enter")
    ask("No answer from a sonomatch server")
