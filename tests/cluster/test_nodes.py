import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def play(isolated, toys, tmp_path_factory):
    def run(scene):
        folder = tmp_path_factory.mktemp("nodes")
        script = Path(__file__).with_name("several_nodes.py")
        subprocess.run([*isolated, sys.executable, script, scene, folder], check=True)
        return json.loads((folder / "seen.json").read_text())

    return run


@pytest.fixture(scope="module")
def seen(play):
    return play("by_hand")


def gpus(trials):
    return {(trial["device"], trial["gpus_held"], trial["gpus_seen"]) for trial in trials}


def test_unnamed_or_unshared_storage_is_refused_at_the_start(seen):
    assert "no shared storage is named" in seen["head alone"]
    assert "no shared storage is named" in seen["unnamed"]
    assert "does not see the files in" in seen["unshared"]


def test_a_head_without_cpus_waits_for_a_worker_whose_unusable_gpu_is_left_alone(seen):
    assert gpus(seen["unusable"]) == {("cpu", 0, "")}


def test_trials_spread_over_nodes_that_see_only_the_storage(seen):
    assert len({trial["node"] for trial in seen["fit"]}) == 2
    assert [trial["sees"] for trial in seen["fit"] + seen["network"]] == [[True, False]] * 4


def test_only_networks_hold_or_see_a_gpu_and_only_a_usable_one(seen):
    assert gpus(seen["network"]) == {("gpu", 1, "0")}
    assert seen["unusable"][0]["node"] not in {trial["node"] for trial in seen["network"]}
    assert gpus(seen["fit"]) == {("gpu", 0, "")}


def test_a_lost_nodes_trial_alone_is_repeated(seen):
    assert seen["lost node"] == [[4, 9], 3]


@pytest.mark.slow
def test_rays_autoscaler_adds_the_gpu_worker_of_cluster_yaml_from_zero(play):
    seen = play("autoscaled")
    assert "no shared storage is named" in seen["may grow"]
    assert "the nodes have 6 CPU; 8 CPU and 1 GPU" in seen["too big"]
    (head,) = seen["nodes at first"]
    assert seen["from zero"]["node"] != head
    assert (seen["from zero"]["gpus_held"], seen["from zero"]["gpus_seen"]) == (1, "0")
