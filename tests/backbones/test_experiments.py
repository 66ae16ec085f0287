"""A user's network through whole experiments on real Ray, and in the saved model."""

import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import save_file

from sonomatch.cli.main import sonomatch
from sonomatch.cluster.session import Session, keep_workers
from sonomatch.data.load_cohort import load_cohort
from sonomatch.data.simulation.simulate import simulate
from sonomatch.models.saved.explain import evidence_map
from sonomatch.models.saved.folder import load_model
from sonomatch.models.saved.model import Mass, Runtime
from sonomatch.runs.run import Run

CLASSIFIER = """(float[n, 3, 32, 32] x) => (scores) {
    c = Conv<strides=[4, 4]>(x, k1)  early = Relu(c)  late = Conv<strides=[2, 2]>(early, k2)
    pooled = GlobalAveragePool(late)  flat = Flatten(pooled)  scores = MatMul(flat, dense)
}"""
ENCODER = "(float[n, 3, 8, 8] x) => (y) { c = Conv<strides=[4, 4]>(x, k1)  y = Flatten(c) }"
FLAGS = {
    "train": "",
    "svm": "--c 1 --gamma 0.1 --inner-folds 2",
    "sweep": "--defence none --threshold-db 45 --gain-db 0 --gamma 1 --jitters 0",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    with pytest.MonkeyPatch.context() as patch, keep_workers():
        patch.setenv("SONOMATCH_CACHE", str(folder / "cache"))
        yield simulate(folder / "cohort", masses=16)


def invoke(command, data, out, *flags):
    given = [command, "--data", data, "--out", out, "--folds", 2, "--replicates", 200, *flags]
    return CliRunner().invoke(sonomatch, [*map(str, given), *FLAGS[command].split()])


@pytest.mark.parametrize(
    ("command", "text"),
    [("svm", CLASSIFIER), ("sweep", CLASSIFIER), ("train", CLASSIFIER), ("svm", ENCODER)],
    ids=["svm", "sweep", "train", "no maps"],
)
def test_neither_trials_nor_the_saved_model_need_the_users_file(
    data, onnx_file, tmp_path, monkeypatch, command, text
):
    file, run_trials = onnx_file(tmp_path / "mine" / "net.onnx", text), Session.run
    file.with_suffix(".json").write_text(json.dumps({"mean": 0.5, "std": 0.25}))

    def without_the_file(*arguments, **options):
        shutil.rmtree(file.parent, ignore_errors=True)
        return run_trials(*arguments, **options)

    monkeypatch.setattr(Session, "run", without_the_file)
    result = invoke(command, data, tmp_path / "run", "--backbone", file)
    assert result.exit_code == 0, result.output
    run, cohort = Run.open(tmp_path / "run"), load_cohort(data)
    assert "untrained weights" not in run.info["marks"]
    assert "px, given (grey − 0.5) ÷ 0.25" in " ".join(run.info["methods"])
    assert str(file.parent) not in json.dumps(run.info)
    answered = run.table("predictions").dropna(subset="probability")
    heat_maps = answered.lesion.nunique() * (text == CLASSIFIER)
    assert len(list(run.path.glob("crops/*_heat.png"))) == heat_maps

    runtime = Runtime(tmp_path / "empty")
    rows = answered.merge(cohort.masses[["patient", "lesion"]].reset_index())
    assert rows.probability.nunique() > 8
    for row in rows.itertuples():
        model = load_model(run.path / "folds" / f"{row.model}-{row.fold}")
        answer = model.predict(Mass(cohort.scans(row.index)), runtime)
        assert answer.probability == pytest.approx(row.probability, abs=1e-4)

    moved, mass = shutil.move(run.path / "model", tmp_path / "moved"), Mass(cohort.scans(0))
    shutil.rmtree(run.path)
    assert {each.suffix for each in moved.rglob("*.*")} == {".json", ".md", ".npz", ".onnx"}
    assert np.ptp(evidence_map(load_model(moved), mass, runtime)) > 0


def test_own_weights_reach_the_model_and_are_not_called_untrained(data, tiny_weights, tmp_path):
    own = {name: -values for name, values in tiny_weights.read().items()}
    save_file(own, file := tmp_path / "mine.safetensors")
    result = invoke("sweep", data, tmp_path / "run", "--backbone", "tiny", "--weights", file)
    assert result.exit_code == 0, result.output
    assert "untrained" not in result.output + (tmp_path / "run" / "run.json").read_text()
    np.testing.assert_equal(load_model(tmp_path / "run").extractors[0].weights.read(), own)


@pytest.mark.parametrize("flag", ["--backbone", "--weights"])
def test_a_wrong_file_is_refused_before_a_run_folder_is_made(data, tmp_path, flag):
    (tmp_path / "net.onnx").write_text("Not a network")
    result = invoke("svm", data, tmp_path / "run", flag, tmp_path / "net.onnx")
    assert (result.exit_code, "net.onnx: expected" in result.output) == (2, True)
    assert not (tmp_path / "run").exists()
