import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from sonomatch.models import runner
from sonomatch.models.backbones import get_backbone
from sonomatch.models.features.matching import MatchingLayer
from sonomatch.models.features.tokens import CROP_PX, stages_of
from sonomatch.models.runner import cpu as cpu_runner
from sonomatch.models.runner import load_runner, runtime_name
from sonomatch.models.runner.gpu import open_gpu_runner
from sonomatch.models.runner.network import (
    build_network,
    named_variables,
    save_overlay,
    split_network,
)
from sonomatch.models.weights import fetch_weights

IMAGES = np.random.default_rng(0).standard_normal((19, 64, 64, 3), np.float32)


def test_threads_and_batches_change_nothing(tiny, tiny_weights, kept):
    one = load_runner(tiny, tiny_weights, ("vector",), folder=kept, threads=1)
    three = load_runner(tiny, tiny_weights, ("vector",), folder=kept, threads=3)
    expected = np.concatenate([one(image[None])["vector"] for image in IMAGES])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: three(IMAGES[:n])["vector"], range(1, 20)))
    for count, vectors in enumerate(found, 1):
        np.testing.assert_allclose(vectors, expected[:count], atol=1e-6)
    assert load_runner(tiny, tiny_weights, ("vector",), folder=kept, threads=1) is one


def test_wrong_outputs_and_shapes_are_refused(tiny, tiny_weights, kept):
    with pytest.raises(ValueError, match="stage9"):
        load_runner(tiny, tiny_weights, ("stage9",), folder=kept)
    with pytest.raises(ValueError, match=r"\(19, 32, 64, 3\)"):
        load_runner(tiny, tiny_weights, ("vector",), folder=kept)(IMAGES[:, :32])


def test_only_what_the_outputs_need_is_computed(tiny, tiny_weights, kept, monkeypatch):
    opened = []
    monkeypatch.setattr(cpu_runner, "open_session", lambda *given: opened.extend(given))
    cpu_runner.open_cpu_runner(tiny, tiny_weights, ("stage1_mean",), kept)
    graph = cpu_runner.onnx.load_from_string(opened[0]).graph
    assert [node.op_type for node in graph.node].count("Conv") == 1
    assert set(opened[1]) == {"stage1.kernel", "stage1.bias"}


def test_an_overlay_changes_the_tail_alone_and_needs_no_export(tiny, tiny_weights, kept, tmp_path):
    before = load_runner(tiny, tiny_weights, tiny.outputs, folder=kept)(IMAGES)
    network = build_network(tiny, tiny_weights)
    _, tail = split_network(tiny, network)
    for variable in named_variables(tail).values():
        variable.assign(variable * 2)
    tuned = save_overlay(tail, tiny_weights, tmp_path)
    assert tuned.digest != tiny_weights.digest
    assert tuned.files[0] == tiny_weights.files[0]

    graphs = [cpu_runner.exported(tiny, w, w.read(), kept) for w in (tiny_weights, tuned)]
    assert graphs[0] == graphs[1]
    after = load_runner(tiny, tuned, tiny.outputs, folder=kept)(IMAGES)
    np.testing.assert_array_equal(after[tiny.cut], before[tiny.cut])
    np.testing.assert_allclose(after["vector"], 2 * before["vector"], rtol=1e-5)
    np.testing.assert_allclose(build_network(tiny, tuned)(IMAGES)["vector"], after["vector"], 1e-4)


def test_a_damaged_export_is_rebuilt(tiny, tiny_weights, tmp_path):
    expected = load_runner(tiny, tiny_weights, ("vector",), folder=tmp_path)(IMAGES)
    (file,) = tmp_path.glob("*.onnx")
    file.write_bytes(file.read_bytes()[:100])
    runner._open.cache_clear()
    found = load_runner(tiny, tiny_weights, ("vector",), folder=tmp_path)(IMAGES)
    np.testing.assert_array_equal(found["vector"], expected["vector"])


def test_the_gpu_path_gives_the_same_outputs(tiny, tiny_weights, kept):
    expected = load_runner(tiny, tiny_weights, tiny.outputs, folder=kept)(IMAGES)
    found = open_gpu_runner(tiny, tiny_weights, tiny.outputs, 1)(IMAGES)
    for name in tiny.outputs:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4)


def test_a_warm_process_needs_no_tensorflow_and_leaves_no_telemetry(
    tiny, tiny_weights, kept, tmp_path
):
    cpu_runner.exported(tiny, tiny_weights, tiny_weights.read(), kept)
    script = """
import os, pathlib, sys, numpy
from sonomatch.models.backbones import get_backbone
from sonomatch.models.runner import load_runner, runtime_name
from sonomatch.models.weights import fetch_weights
tiny, folder = get_backbone("tiny"), pathlib.Path(sys.argv[1])
run = load_runner(tiny, fetch_weights(tiny, folder), ("vector",), folder=folder)
assert run(numpy.zeros((1, 64, 64, 3)))["vector"].shape == (1, 48)
assert not {"tensorflow", "keras", "huggingface_hub"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"} | home
    subprocess.run([sys.executable, "-c", script, kept], env=environment, check=True)
    assert not list(tmp_path.iterdir())


def test_the_cache_key_follows_the_device_and_the_architectures_code(tiny, tmp_path):
    names = {runtime_name(tiny, "cpu"), runtime_name(tiny, "gpu")}
    for factor in (1, 2):
        file = tmp_path / f"network{factor}.py"
        file.write_text(f"def connect(net, x): return {{'stage1': x * {factor}}}")
        names.add(runtime_name(replace(tiny, connect=runpy.run_path(str(file))["connect"]), "cpu"))
    assert len(names) == 4


def test_an_int8_answer_is_close_and_depends_on_no_other_image(kept, monkeypatch):
    backbone = get_backbone("dinov2_small").at(CROP_PX)
    exact, stages = fetch_weights(backbone, kept), stages_of(backbone)
    greys = gaussian_filter(np.random.default_rng(0).random((3, CROP_PX, CROP_PX)), (0, 2, 2))
    images = MatchingLayer.usual(backbone)(greys * [[[1]], [[2]], [[0.1]]])
    expected = load_runner(backbone, exact, stages, folder=kept)(images)["block9"]

    monkeypatch.setattr(runner, "uses_gpu", lambda: True)  # It keeps its arithmetic there too.
    run = load_runner(backbone, exact.at("int8"), stages, folder=kept, threads=1)
    found = run(images)["block9"]
    np.testing.assert_array_equal(found[1], run(images[1:2])["block9"][0])
    assert 0.01 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.3
    assert exact.at("int8").digest != exact.digest
    assert runtime_name(backbone, "gpu", "int8") == runtime_name(backbone, "cpu")
