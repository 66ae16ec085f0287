"""Every page, in a real browser. One dashboard, started with no runs, serves them all."""

import re
import shutil
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

from sonomatch.report.palette import assign_pens
from sonomatch.runs.writer import RunWriter

HOSTILE = "<img src=x> ![a](x) **b** $c$"
NORTH = "North: 100 masses of 90 patients"
CARD = {
    "name": "locked",
    "training_data": {"name": "West", "masses": 500, "patients": 480},
    "held_out": {"auc": 0.987, "sensitivity": 0.95, "specificity": 0.75},
}
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


def north_cases(synthetic):
    return synthetic.make_cases(100).assign(visits=["2", "10", "7", "7"] * 25)


def make_runs(synthetic, runs):
    """Four cohorts. North has seven models, and only the seventh keeps up with a reader."""
    cases = north_cases(synthetic)

    def make(name, experiment="train", **options):
        usual = {"cases": cases, "data": "North", "pictures": False}
        synthetic.make_run(runs / name, experiment, **usual | options)

    make("finetune", "finetune", started=2, strength=[0.3] * 2)
    make("svm", "svm", started=1, seed=1, models=["a", "b", HOSTILE], strength=[0.3, 2.3, 0.3])
    make("sweep", "sweep", started=3, seed=2, strength=[0.3])
    split = cases.assign(split=["test"] * 20 + ["validation", "train"] * 40)
    make("split", started=4, cases=split, models=["small"])
    south, toy = (synthetic.make_cases(30, cohort=name) for name in "bc")
    make("south", "evaluate", started=5, cases=south, data="South", models=["locked"], card=CARD)
    make("demo", started=6, cases=toy, data=None, models=["toy"])
    make("train", started=7, seed=3, strength=[0.7], thresholds=[0.1, 0.3, 0.35])
    for name in "cut", "blank":
        shutil.copytree(runs / "svm", runs / name)
    (runs / "cut/predictions.csv").write_bytes((runs / "svm/predictions.csv").read_bytes()[:-2])
    cases.assign(group=cases.group.shift()).to_csv(runs / "blank/cases.csv", index=False)


@pytest.fixture(scope="module")
def site(driving, synthetic, tmp_path_factory):
    if not driving.CHROMIUM:
        pytest.skip("there is no chromium on the PATH")
    runs, requests = tmp_path_factory.mktemp("runs"), []
    with (
        driving.dashboard(runs) as url,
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

        make_runs(synthetic, runs)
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


def test_with_no_runs_it_says_how_to_make_one(site):
    assert "no finished run" in site.empty and "sonomatch demo" in site.empty


def test_it_listens_on_loopback_alone(site):
    port = int(site.url.rpartition(":")[2])
    listening = [c for c in psutil.net_connections() if c.status == "LISTEN"]
    assert [c.laddr.ip for c in listening if c.laddr.port == port] == ["127.0.0.1"]


def shown(page, fact):
    """A value in the bar that says what the page is about."""
    return page.locator(".scope div", has=page.locator(f"dt:text-is('{fact}')")).locator("dd")


def table(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def auc_of(site, run, model):
    scores = pd.read_csv(site.runs / run / "predictions.csv").query("model == @model")
    return f"{roc_auc_score(scores.label, scores.probability):.3f}"


def test_compare_weighs_every_model_of_its_cohort(site, page, driving):
    driving.visit(page, "Compare", "ROC curves")
    expect(shown(page, "Patients")).to_have_text(NORTH)
    expect(shown(page, "Models")).to_have_text("all 7")
    expect(page.locator(".mark")).to_have_count(0)
    verdict = page.locator(".verdict")
    expect(verdict).to_contain_text("no detectable difference")
    expect(verdict).to_contain_text(auc_of(site, "svm", "b"))
    row = table(page, "Results").locator("tr", has_text="recommended")
    expect(row).to_contain_text(auc_of(site, "train", "recommended"))
    expect(page.locator("th", has_text=HOSTILE).first).to_be_visible()
    assert assign_pens(["recommended"])["recommended"].colour in page.inner_html(".chart svg")

    sentence = verdict.inner_text()
    page.get_by_test_id("stMultiSelect").get_by_role("button", name="Remove").first.click()
    expect(page.get_by_text("The tables hold 2 more")).to_be_visible()
    page.get_by_text("Models and radiologists").click(force=True)  # Closes the list.
    expect(verdict).to_have_text(sentence)


def test_damaged_runs_are_named_and_cost_only_themselves(page):
    expect(page.get_by_text("The run cut is left out")).to_contain_text("cut short")
    expect(page.get_by_text("The run blank is left out")).to_contain_text("row 2: expected a value")
    expect(page.get_by_text("The run busy has no results yet (running)")).to_be_visible()


def test_other_cohorts_are_named_and_can_be_chosen(site, page, driving):
    driving.visit(page, "Compare", "Other cohorts in this folder: made-up, simulated; South; North")
    rows = table(page, "Internal and outside results").locator("tbody tr")
    outside = re.compile(f"South: 30 masses.*{auc_of(site, 'south', 'locked')}", re.S)
    expect(rows).to_have_text([re.compile("West.*0.987", re.S), outside])
    every = table(page, "Every run's full result")
    expect(every.locator("tr", has_text="small")).to_contain_text(auc_of(site, "split", "small"))
    expect(every.locator("tr", has_text="toy")).to_contain_text("simulated data")

    driving.pick(page, "Cohort", "North, test split: 20 masses of 18 patients")
    expect(shown(page, "Models")).to_have_text("all 8")
    expect(page.get_by_text("Only these 20 masses are shown")).to_be_visible()
    driving.pick(page, "Cohort", "South: 30 masses of 27 patients")
    expect(shown(page, "Threshold")).to_have_text("0.300, locked in the saved model")
    page.get_by_text("Predictive values and the reader study").click()
    expect(page.get_by_text("Against the average reader", exact=True)).to_be_visible()
    page.get_by_text("Flow diagram and Table 1").click()
    expect(page.get_by_text("32 images listed")).to_be_visible()
    driving.visit(page, "Decide", "Biopsies avoided")
    expect(shown(page, "Model")).to_have_text("locked")
    driving.pick(page, "Cohort", NORTH)
    expect(shown(page, "Model")).to_have_text("recommended")


def test_figures_follow_the_theme(page, driving):
    driving.visit(page, "Compare", "ROC curves")
    label = page.locator(".chart svg text").first
    for scheme, ink in ("dark", r"2\d\d"), ("light", r"\d\d"):
        page.emulate_media(color_scheme=scheme)
        expect(label).to_have_css("fill", re.compile(rf"rgb\({ink}, {ink}, {ink}\)"))


def expect_calls(site, page, driving, threshold=None):
    """On Decide, in its subgroups and on Cases, as counted from train's predictions."""
    scores = pd.read_csv(site.runs / "train/predictions.csv")
    called = scores.probability >= (scores.threshold if threshold is None else threshold)
    cancer = scores.label == 1
    cells = (called & cancer, ~called & cancer, called & ~cancer, ~called & ~cancer)
    expect(page.locator(".confusion b")).to_have_text([str(cell.sum()) for cell in cells])
    level = table(page, "Subgroups by visits").locator("tbody tr").first
    expect(level.locator("td").nth(3)).to_contain_text(f"{called[::4][cancer].mean():.1%}")
    driving.visit(page, "Cases", f"of {(called != cancer).sum()}")
    expect(page.get_by_text(f"Errors: 1 to 12 of {(called != cancer).sum()}")).to_be_visible()
    driving.visit(page, "Decide", "Biopsies avoided")


def test_one_threshold_holds_on_every_page_and_after_a_reload(site, page, driving):
    driving.visit(page, "Decide", "Biopsies avoided")
    driving.pick(page, "Subgroups by", "visits")
    levels = table(page, "Subgroups by visits").locator("tbody th")
    expect(levels).to_have_text(["2", "7", "10", "p between levels"])
    expect(shown(page, "Threshold")).to_contain_text("0.100 to 0.350")
    expect_calls(site, page, driving)

    steps = page.evaluate("history.length")
    page.get_by_role("slider").press("End")
    expect(page.locator(".confusion b")).to_have_text(["0", "40", "0", "60"])
    page.get_by_role("spinbutton", name="Or type a threshold").fill("0.4567")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("threshold=0.4567"))
    assert page.evaluate("history.length") == steps  # Back still leaves the page at once.
    page.reload()
    expect(shown(page, "Threshold")).to_have_text("0.4567, picked on these test patients")
    expect_calls(site, page, driving, 0.4567)
    for text in "Decision curve", "Probabilities by BI-RADS", "Fleiss' kappa":
        expect(page.get_by_text(text).first).to_be_visible()

    page.get_by_role("button", name="Use the fixed threshold").click()
    expect(shown(page, "Threshold")).to_contain_text("0.100 to 0.350")


def test_robustness(page, driving):
    driving.visit(page, "Robustness", "AUC against threshold")
    for key, text in ("End", "called malignant at 55 dB"), ("Home", "called benign at 45 dB"):
        page.get_by_role("slider").press(key)
        expect(page.locator(".card header")).to_contain_text(text)
    expect(shown(page, "Patients")).to_have_text(NORTH)
    expect(page.get_by_text("Defences compared")).to_be_visible()
    driving.pick(page, "Setting", "Gamma")
    expect(page.get_by_text("AUC against gamma")).to_be_visible()


def test_search(page, driving):
    driving.visit(page, "Search", "Provenance and versions")
    for run, text in ("finetune", "Learning curves"), ("svm", "C and γ"), ("busy", "not finished"):
        driving.pick(page, "Run", run)
        expect(page.get_by_text(text).first).to_be_visible()
        driving.settle(page)


def test_the_choice_outlives_runs_that_arrive(site, page, driving, synthetic):
    driving.visit(page, "Decide", "Biopsies avoided")
    page.get_by_role("slider").press("End")
    expect(shown(page, "Threshold")).to_contain_text("1, picked")
    rerated, relabelled = north_cases(synthetic), north_cases(synthetic)
    rerated.loc[0, "birads_a"], relabelled.loc[0, "label"] = "1", 0
    for name, cases, day in ("again", rerated, 8), ("new/train", relabelled, 9):
        synthetic.make_run(site.runs / name, cases=cases, data="North", started=day, pictures=False)

    page.get_by_role("slider").press("Home")
    expect(shown(page, "Threshold")).to_contain_text("0, picked")
    driving.visit(page, "Compare", "The threshold of 0 that you picked is not used")
    expect(shown(page, "Models")).to_have_text("all 8")
    expect(page.get_by_text("have another label in new/train (1)")).to_be_visible()
    expect(page.get_by_text("The ratings in birads_a are those of again")).to_be_visible()
    expect(table(page, "Results").locator("tr", has_text="Radiologist")).to_have_count(2)
    driving.visit(page, "Decide", "Biopsies avoided")
    page.reload()
    expect(shown(page, "Model")).to_have_text(f"{site.runs.name}/train/recommended")
    expect(shown(page, "Threshold")).to_contain_text("0, picked")
