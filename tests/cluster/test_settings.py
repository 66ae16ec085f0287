import os
import re
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from sonomatch.cli.main import sonomatch
from sonomatch.cluster.nodes import Offer, Resources
from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.paths import output_path
from sonomatch.cluster.session import open_session
from sonomatch.cluster.start import connect
from sonomatch.errors import InputError
from sonomatch.runs.writer import RunWriter

ROOT = Path(__file__).parents[2]
CPU, GPU = {"CPU": 16}, {"CPU": 4, "GPU": 1}


@pytest.mark.parametrize("wanted", [Resources(8, 1), Resources(1, 2), Resources(17)])
def test_a_trial_that_fits_no_node_is_refused_unless_any_kind_may_join(wanted):
    with pytest.raises(InputError, match="the nodes have 16 CPU; 4 CPU and 1 GPU"):
        Offer([CPU], [GPU]).check(wanted)
    assert Offer([CPU], None).may_add(wanted)


def test_room_counts_whole_trials_on_each_node():
    assert [Resources(*shares).room([CPU, GPU]) for shares in [(3, 0), (1, 0.3), (0, 0.1)]] == [
        6,
        3,
        10,
    ]


@pytest.mark.parametrize(
    ("usable", "asked", "device"),
    [(False, None, "cpu"), (False, 1, "cpu"), (True, None, "gpu"), (True, 0, "cpu")],
)
def test_this_machines_gpu_counts_only_if_usable(usable, asked, device, tmp_path, monkeypatch):
    monkeypatch.setattr("sonomatch.models.runner.uses_gpu", lambda: usable)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with open_session(ClusterOptions(storage=tmp_path, gpus_per_trial=asked), key="run") as session:
        assert (session.device, session._network.gpus) == (device, device == "gpu")


def test_a_callback_may_be_named():
    (made,) = ClusterOptions(callbacks=["ray.tune.logger:JsonLoggerCallback"]).callbacks
    assert type(made).__name__ == "JsonLoggerCallback"
    for wrong in ("no_such_module:Class", "builtins:dict", type(made)):
        with pytest.raises(ValueError, match="expected"):
            ClusterOptions(callbacks=[wrong])


def test_a_start_that_times_out_says_what_to_do_and_leaves_nothing(monkeypatch):
    started = []

    def time_out(*_, **__):
        started.append(subprocess.Popen(["sleep", "60"]))
        raise Exception("The current node timed out during startup.")  # As Ray words it.

    monkeypatch.setattr("ray.init", time_out)
    with pytest.raises(InputError, match=r"Ray did not start.*again.*timed out"), connect("local"):
        pass
    assert started[0].wait(10) == -signal.SIGKILL


@pytest.mark.slow
def test_a_private_ray_starts_twice_without_a_home_and_still_needs_a_token(tmp_path):
    code = """
import ray
from sonomatch.cluster.start import connect

@ray.remote
def needs_token():
    return ray._raylet.get_authentication_mode() == ray._raylet.AuthenticationMode.TOKEN

for _ in range(2):
    with connect("local"):
        print(ray.get(needs_token.remote()))
"""
    (tmp_path / "home").touch()  # Even root can't write in this.
    homeless = os.environ | {"HOME": str(tmp_path / "home")}
    assert subprocess.check_output([sys.executable, "-c", code], env=homeless) == b"True\nTrue\n"


def test_windows_is_pointed_at_wsl(monkeypatch, tmp_path):
    monkeypatch.setattr("sonomatch.runs.provenance.sys", SimpleNamespace(platform="win32"))
    result = CliRunner().invoke(sonomatch, ["cache"])
    assert (result.exit_code, "wsl --install" in result.output) == (2, True)
    with pytest.raises(InputError, match="WSL"):
        RunWriter(tmp_path, experiment="toy", settings={}, seed=0, data={})


def test_only_one_file_uses_private_parts_of_libraries():
    private = r"(?:from|import) (?!sonomatch)[\w.]+(?:\._| import _)[a-z]|\bray\._|unittest"
    folders = ("platform", "serve", "dashboard")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    assert [f.name for f in files if re.search(private, f.read_text())] == ["ray_internals.py"]


def test_missing_storage_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SONOMATCH_STORAGE", str(tmp_path / "unmounted"))
    with pytest.raises(InputError, match="unmounted is not a folder"):
        open_session(ClusterOptions(), key="run").__enter__()


def test_a_bad_address_is_refused_at_once():
    with socket.socket() as ours:  # Bound but not listening, so that it refuses.
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        for text, message in [(address, "answers at"), (f"http://{address}", "ray job submit")]:
            with pytest.raises(InputError, match=message), connect(text):
                pass


def test_ray_is_not_even_imported_without_a_trial_to_run(tmp_path):
    code = """
import sys
from sonomatch.cluster.session import ClusterOptions
from sonomatch.cluster.session import open_session
with open_session(ClusterOptions(storage=sys.argv[1]), key="run") as session:
    print(session.run(print, {}, description="Nothing"), "ray" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]) == b"{} False\n"


def test_results_never_go_to_rays_copy_of_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert output_path("runs/a") == tmp_path / "runs/a"
    copy = tmp_path / "ray/session_1/runtime_resources/working_dir_files/_ray_pkg_1"
    copy.mkdir(parents=True)
    monkeypatch.chdir(copy)
    monkeypatch.setenv("SONOMATCH_STORAGE", "/shared")
    assert output_path("runs/a") == Path("/shared/runs/a")
    with pytest.raises(InputError, match="a folder that Ray deletes"):
        output_path(copy / "a")


def test_cluster_yaml_fits_rays_schema():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    kinds = config["available_node_types"]
    assert "GPU" not in kinds[config["head_node_type"]]["resources"]
    assert (kinds["gpu_worker"]["min_workers"], kinds["gpu_worker"]["resources"]["GPU"]) == (0, 1)
    commands = [c for name, part in config.items() if name.endswith("_commands") for c in part]
    subprocess.run(["bash", "-n", "-c", "\n".join(commands)], check=True)


def test_ray_up_sends_what_an_install_needs_and_nothing_else():
    mounts = yaml.safe_load((ROOT / "cluster.yaml").read_text())["file_mounts"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {package.partition("/")[0] for package in packages} | {project["project"]["readme"]}
    needed |= {"jobs", "pyproject.toml", "constraints.txt"}
    assert mounts == {f"~/sonomatch/{name}": name for name in needed}


@pytest.mark.parametrize(
    ("job", "command"),
    [
        ("finetune", "finetune"),
        ("svm_grid", "svm"),
        ("threshold_sweep", "sweep"),
        ("train", "train"),
    ],
)
def test_a_job_is_an_executable_with_its_commands_flags(job, command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shown = subprocess.check_output(
        [ROOT / "jobs" / f"{job}.py", "--help"], env=os.environ | {"PATH": path}, text=True
    )
    assert shown.startswith(f"Usage: sonomatch {command} ")
    assert "--gpus-per-trial" in shown
