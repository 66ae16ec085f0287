import re
import runpy
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from sonomatch.cli.main import sonomatch
from sonomatch.errors import InputError
from sonomatch.report.export import assets_folder, write_report
from sonomatch.runs.writer import RunWriter

HOSTILE = "=1+<script>alert($x_$)</script>"


@pytest.fixture(scope="module")
def report(synthetic, tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    cases = synthetic.make_cases(60)
    cases["accession"] = "A" + cases.lesion  # Kept as a subgroup, yet an id.
    for experiment, model in ("finetune", "tiny-finetune"), ("svm", HOSTILE), ("sweep", "swept"):
        synthetic.make_run(
            runs / experiment, experiment, cases=cases, models=[model], settings={"margin": 0.05}
        )
    # Its message quotes the id that is there twice.
    synthetic.make_run(runs / "doubled", cases=pd.concat([cases, cases[:1]]), pictures=False)
    with (
        pytest.raises(RuntimeError),
        RunWriter(runs / "half", experiment="svm", settings={}, seed=0, data={}),
    ):
        raise RuntimeError
    out = tmp_path_factory.mktemp("out") / "report.html"
    assets_folder(out).mkdir()
    (assets_folder(out) / "figure_99_old.svg").write_text("stale")
    (assets_folder(out) / "notes.txt").write_text("mine")
    names = ["--name", "ROC curves=Fig2", "--name", "a=Senior reader", "--name", "scanner=Site"]
    result = CliRunner().invoke(sonomatch, ["report", str(runs), "--out", str(out), *names])
    assert result.exit_code == 0, result.output
    return out


def test_it_has_what_guidelines_ask_for(report):
    page = report.read_text()
    for part in (
        *("ROC curves", "Paired tests", "Calibration", "Decision curve"),
        *("Rows excluded: no mass", "Fold 2: validation", "Missed cancers of", "version: numpy"),
        *("The scores of swept were made up.", "Flipped images", "Learning curves", "C and γ"),
    ):
        assert part in page
    assert "A part is left out" not in page


def test_the_paper_style_tables_are_not_there_unless_asked_for(report):
    assert "Paper-style" not in report.read_text()
    assert not list(assets_folder(report).glob("*paper*"))


def test_it_holds_no_id_and_no_path(report):
    for file in (report, *assets_folder(report).glob("*.[cs]*")):
        text = re.sub(r"base64,[^\"]+", "", file.read_text())
        assert "SECRET" not in text and str(report.parent.parent) not in text, file.name


def test_it_loads_nothing(report):
    targets = re.findall(r'(?:src|href)="([^"]*)"|url\(([^)]*)\)', report.read_text())
    assert targets and all("".join(target).startswith(("#", "data:")) for target in targets)


def test_names_stay_text(report):
    page = report.read_text()
    assert "<script" not in page and "&lt;script&gt;alert($x_$)" in page
    results = pd.read_csv(next(assets_folder(report).glob("table_02_results.csv")))
    assert f"'{HOSTILE}" in list(results["Model or reader"])
    assert set(results.Marks) == {"simulated data"}


def test_each_figure_and_table_is_a_file(report):
    page, folder = report.read_text(), assets_folder(report)
    figures = sorted(folder.glob("*.svg"))
    assert len(figures) == page.count('<section class="chart')
    assert len(list(folder.glob("*.csv"))) == page.count('<section class="table')
    for figure in figures:
        assert "SIMULATED DATA" in "".join(ElementTree.parse(figure).getroot().itertext())
        assert figure.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    assert (folder / "notes.txt").read_text() == "mine"


def test_each_number_of_a_table_has_a_column_that_excel_reads(report):
    for file in assets_folder(report).glob("*.csv"):
        assert file.read_bytes().startswith(b"\xef\xbb\xbf")
        if not re.search("settings|provenance", file.name):  # These hold words.
            text = pd.read_csv(file).select_dtypes(exclude="number").stack().dropna().astype(str)
            assert not text.str.match(r"['<+−]* ?[\d.]+(%| \(| ±| of |$)").any(), file.name
    tests = pd.read_csv(next(assets_folder(report).glob("*_paired_tests.csv")))
    low, value, high = (tests[f"AUC, A − B{end}"] for end in (", 95% low", "", ", 95% high"))
    assert ((low < value) & (value < high)).all() and (value < 0).any()
    assert set(tests.Cohort) == {"made-up, simulated: 60 masses of 54 patients"}


def test_every_column_fits_on_a4(report):
    driving = runpy.run_path(str(Path(__file__).parents[1] / "dashboard/driving.py"))
    if not driving["CHROMIUM"]:
        pytest.skip("there is no chromium on the PATH")
    with driving["chromium"]() as browser:
        page = browser.new_page(viewport={"width": round(180 / 25.4 * 96), "height": 1000})
        page.emulate_media(media="print")
        page.goto(report.as_uri())
        beyond = page.locator(".scroll").evaluate_all(
            "all => all.map(e => Math.max(e.scrollWidth - e.clientWidth, "
            "e.getBoundingClientRect().right - innerWidth))"
        )
    assert len(beyond) > 20 and max(beyond) < 1


def test_figures_fit_a_journals_columns_under_the_users_names(report):
    folder = assets_folder(report)
    for file in folder.glob("*.tiff"):
        with Image.open(file) as picture:
            assert (picture.mode, picture.info["dpi"]) == ("RGB", (300, 300))
            assert round(picture.width / 300 * 25.4) in (85, 175)
    assert len(list(folder.glob("*.tiff"))) == len(list(folder.glob("*.svg")))
    drawn = ElementTree.parse(folder / "Fig2.svg").getroot()
    assert float(drawn.get("width").removesuffix("pt")) == pytest.approx(85 / 25.4 * 72)
    assert "Senior reader (0." in "".join(drawn.itertext())
    assert (folder / "figure_01_flow_diagram.tiff").exists()
    assert "Site: North" in (folder / "table_01_patients_and_masses.csv").read_text()


def test_it_says_which_runs_it_left_out(report):
    page = report.read_text()
    assert "The run doubled is left out: it is damaged." in page
    assert "The run half is left out: it is not finished (failed)." in page


def test_a_bare_run_with_one_class_and_a_damaged_file(synthetic, tmp_path):
    cases = synthetic.make_cases(20, readers=()).assign(label=0)
    run = synthetic.make_run(tmp_path / "run", cases=cases)
    shutil.rmtree(run / "crops")
    (run / "audit.json").write_text("[]")
    (run / "trials.csv").write_text("cut sho")
    page = write_report([run], tmp_path / "report.html").read_text()
    assert "needs both benign and malignant masses" in page
    assert page.count("A part is left out") == 3  # The flow, drawn and as a table; the search.
    assert "holds no picture" in page and not re.search(r">\s*(nan|None)\b", page)


def test_mistakes_write_nothing(tmp_path):
    with pytest.raises(InputError, match=r"found no run\.json"):
        write_report([tmp_path], tmp_path / "report.html")
    with pytest.raises(InputError, match="expected an HTML file's name"):
        write_report([tmp_path], tmp_path / "predictions.csv")
    with pytest.raises(InputError, match="--column-mm"):
        write_report([tmp_path], tmp_path / "report.html", column_mm=8.5)
    with pytest.raises(InputError, match="compare RUN TABLE --out"):
        write_report([__file__], tmp_path / "report.html")
    assert not list(tmp_path.iterdir())
