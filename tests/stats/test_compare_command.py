import json

import pytest
from click.testing import CliRunner

from sonomatch.cli.experiment import print_run
from sonomatch.cli.main import sonomatch
from sonomatch.runs.run import Run
from sonomatch.runs.writer import RunWriter
from sonomatch.stats.options import StatsOptions
from sonomatch.stats.roc import auc
from sonomatch.stats.summary import summarise


def run(*arguments):
    return CliRunner().invoke(
        sonomatch, ["compare", "--replicates", "50", *map(str, arguments)], catch_exceptions=False
    )


def metrics_of(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def save(out, predictions, cases, *, simulated=False):
    data = {"name": "study", "fingerprint": "f", "simulated": simulated}
    with RunWriter(out, experiment="svm", settings={}, seed=7, data=data) as writer:
        writer.write_table("predictions", predictions)
        writer.write_table("cases", cases)
    return out


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return write


def test_one_run_gives_its_own_metrics_and_stays_marked(study, tmp_path):
    folder = save(tmp_path / "run", *study(), simulated=True)
    own = summarise(*study(), StatsOptions(replicates=50), seed=7, marks=["simulated data"])
    assert metrics_of(folder) == own
    printed = run(folder, "--margin", 0.05, "--prevalence", 0.05).stdout
    assert "Caution: simulated data." in printed
    assert f"{own['results']['strong']['auc']:.3f} (" in printed
    assert max(map(len, printed.splitlines())) <= 100
    alone = metrics_of(folder / "predictions.csv")
    assert alone["marks"] == ["simulated data"]
    assert alone["results"]["weak"]["sensitivity"] == own["results"]["weak"]["sensitivity"]


def test_the_paper_style_table_is_given_only_when_asked_for(study, tmp_path):
    folder = save(tmp_path / "run", *study())
    assert metrics_of(folder)["paper_style"] is None
    assert "aper style" not in run(folder).stdout
    rows = metrics_of(folder, "--paper-style")["paper_style"]["results"]
    assert "test set" in rows["strong"]["caveat"] and "merged" in rows["birads_ann"]["caveat"]
    assert "optimistic" in run(folder, "--paper-style").stdout.partition("Paper style")[2][:300]


def test_runs_of_the_same_name_on_different_masses(study, tmp_path):
    predictions, cases = study(models=["m"])
    first = save(tmp_path / "a/run", predictions, cases)
    second = save(tmp_path / "b/run", predictions[:90], cases, simulated=True)
    metrics = metrics_of(first, second)
    assert metrics["results"]["a/run/m"]["n"] == metrics["results"]["b/run/m"]["n"] == 90
    assert "only on the 90" in metrics["notes"][0]
    assert metrics["notes"][1] == "Simulated data: b/run only."


def test_ratings_that_came_later_are_joined_by_id(study, tmp_path, table):
    predictions, cases = study()
    folder = save(tmp_path / "run", predictions, cases.drop(columns="birads_bo"))
    late = cases[["patient", "birads_bo"]][::-1].assign(site="north").to_csv(index=False)
    metrics = metrics_of(folder, "--readers", table(late + "ghost,3,south\n"), "--subgroup", "Site")
    expected = summarise(predictions, cases, StatsOptions(replicates=50), seed=7)
    assert metrics["results"] == expected["results"]
    assert "row 122" in metrics["notes"][0]
    assert {row["level"] for row in metrics["subgroups"]["site"]} == {"north"}
    for text, cause in [
        ("patient,birads_x\nghost,3\n", "none of its 1 rows"),
        ("patient,birads_x\np1,3\np1,4\n", "names several"),
        ("patient,birads_ann\np1,3\n", "already has birads_ann"),
        ("patient,label,birads_x\np0,benign,3\n", "row 2: expected the run's label"),
        ("patient,birads_x\np1,\n", "found none in its 1 rows"),
        ("name,rating\np1,3\n", "expected a `patient` column"),
    ]:
        result = run(folder, "--readers", table(text))
        assert result.exit_code == 2 and cause in result.output


def test_a_spreadsheets_table(table):
    path = table(
        "Patient ID;Label;Age;[red]Net;BI-RADS (Ann);Comment\n"
        "1;Malignant;61;0,9;4C;\n1;benign;61;0,6;3;second mass\n2;Malignant;50;0,5;5;\n"
        "3;benign;44;0,2;0;\n4;benign;39;;2;no image\n"
    )
    metrics = metrics_of(path, "--threshold", 0.55)
    assert list(metrics["results"]) == ["[red]Net", "birads_ann"]
    net = metrics["results"]["[red]Net"]
    assert net["auc"] == auc([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.2])
    assert (net["n"], net["groups"], net["sensitivity"]) == (4, 3, 0.5)
    assert metrics["pairs"][0]["n"] == 3
    assert "Age, Comment" in metrics["notes"][0]
    assert "[red]Net" in run(path).stdout


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("outcome,score\n1,2\n", [], "`label` column"),
        ("label,score\n", [], "found 0 rows"),
        ("label,score\n1,0.2\n,0.3\n", [], "row 3, column label"),
        ("label,score\n1,0.2\n0,0.3\n0,high\n", [], "row 4, column score"),
        ("label,birads\n1,5\n0,3/4\n", [], "row 3, column birads"),
        ("label,ann\n1,4b\n0,3\n", [], "Rename it birads_ann"),
        ("label,patient,score\n1,a,0.2\n0,,0.3\n", [], "row 3, column patient"),
        ("label,score\n1,0.2\n1,0.3\n", [], "only malignant"),
        ("label,age\n1,50\n0,40\n", [], "found 0"),
        ("label,score\n1,0.2\n0,0.3\n", ["--subgroup", "site"], "column 'site'"),
        ("label,score\n1,0.2\n0,0.3\n", ["--prevalence", "5"], "--prevalence"),
        ("label,score\n1,0.2\n0,0.3\n", ["--threshold", "nan"], "finite"),
        ("model,patient,label,probability\nm,a,1,0.2\nm,a,1,0.3\n", [], "row 3: expected one"),
    ],
)
def test_a_mistake_is_named(table, text, flags, cause):
    result = run(table(text), *flags)
    assert result.exit_code == 2 and cause in result.output


def test_subgroups_and_density_as_a_spreadsheet_saves_them(table):
    rows = [(i % 2, i % 7, f"{10 + i}.5", ["Left", "Right"][i % 3 > 0]) for i in range(40)]
    clean = "label,score,size,side\n" + "".join(f"{a},{b},{c},{d}\n" for a, b, c, d in rows)
    typed = "label;score;size;side;BI-RADS density\n" + "".join(
        f"{a};{b};{c.replace('.', ',')};{d.lower() if i > 9 else d};{1 + i % 4}\n"
        for i, (a, b, c, d) in enumerate(rows)
    )
    flags = ("--subgroup", "size", "--subgroup", "side")
    assert metrics_of(table(typed), *flags) == metrics_of(table(clean), *flags)


def test_runs_that_differ_only_in_their_seed_are_no_rivals(study, saved_run):
    predictions, cases = study()
    weak, strong = (predictions[predictions.model == name] for name in ("weak", "strong"))
    first = saved_run("first", weak.assign(model="m"), cases)
    lucky = saved_run("lucky", strong.assign(model="m"), cases, seed=1, replicates=99)
    metrics = metrics_of(lucky, first)
    assert metrics["results"]["lucky/m"]["repeat_of"] == "first/m"
    assert "lucky" not in json.dumps(metrics["pairs"]) + metrics["conclusion"]
    assert "only in the seed" in metrics["notes"][0] and "--repeats N" in metrics["notes"][0]
    other = saved_run("other", strong.assign(model="m"), cases, seed=1, folds=5)
    assert metrics_of(other, first)["pairs"][0]["p"] < 0.05


def test_a_vendors_scores_need_no_labels_and_bring_their_thresholds(study, saved_run, table):
    predictions, cases = study(models=["m"])
    folder, scores = saved_run("run", predictions, cases), predictions.probability
    vendor = cases[["patient"]].assign(acme=100 * scores, threshold_acme=30, zen=scores, site="a")
    path = table(vendor[:20:-1].to_csv(index=False) + "ghost,5,30,0.1,a\n")
    metrics = metrics_of(folder, path, "--threshold", "zen=0.6", "--subgroup", "site")
    for name, threshold in ("acme", 0.3), ("zen", 0.6):
        result = metrics["results"][name]
        assert result["auc"] == auc(cases.label[21:], scores[21:])
        assert result["tp"] + result["fp"] == (scores[21:] >= threshold).sum()
    assert metrics["results"]["m"]["n"] == 120 and "(first: row 101)" in metrics["notes"][0]
    assert [row["level"] for row in metrics["subgroups"]["site"]][::5] == ["a", "(missing)"]


def test_a_run_prints_its_predictive_values_and_ends_on_its_conclusion(study, tmp_path, capsys):
    metrics = summarise(*study(models=["m"]), StatsOptions(replicates=20, prevalence=0.05))
    with RunWriter(tmp_path / "run", experiment="evaluate", settings={}, seed=0, data={}) as writer:
        writer.write_json("metrics", metrics)
        writer.write_json("audit", {"findings": [f"Finding {n}." for n in range(20)]})
    print_run(Run.open(tmp_path / "run"))
    printed, result = capsys.readouterr().out, metrics["results"]["m"]
    found, false = 0.05 * result["sensitivity"], 0.95 * (1 - result["specificity"])
    assert f"{100 * found / (found + false):.1f} (" in printed.partition("prevalence of 5%")[2]
    assert printed.index("17 more findings") < printed.index("Conclusion")
    assert len(printed.splitlines()) <= 40
