"""Serving with a key, on a cluster, and from the config file. Ray runs in a network namespace."""

import asyncio
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from sonomatch.cli.main import sonomatch
from sonomatch.errors import InputError
from sonomatch_serve.application import Classifier, build
from sonomatch_serve.gate import Gate, Rules
from sonomatch_serve.options import BuilderOptions, ReplicaOptions

CONFIG = Path(__file__).parents[2] / "serve" / "config.yaml"
KEY = "key-of-the-test-server"

# Ray behaves otherwise with an address on a network. This one leads only to the namespace itself.
PRELUDE = r"""
set -e
ip address add 192.0.2.2/24 dev lo
ip route add default dev lo src 192.0.2.2
ready() {
  for _ in $(seq 600); do curl -fs "$1/health" >/dev/null && return; sleep 0.5; done; false
}
ask() {
  echo "without a key: $(curl -so /dev/null -w '%{http_code}' "$1/model")"
  curl -s "$1/predict" -H "Authorization: Bearer $KEY" -w '\n' $FORM
}
left() { echo "left: $(ps -eo stat=,args= | grep -v '^Z' | grep -c "$1")"; }
"""
PRIVATE = r"""
SONOMATCH_API_KEY=$KEY sonomatch serve "$MODEL" 2>"$HOME/first" &
first=$!
SONOMATCH_API_KEY=$KEY sonomatch serve "$MODEL" 2>"$HOME/second" &
ready 127.0.0.1:8000
echo "refused: $(cat "$HOME/first" "$HOME/second" | grep -c "listen on 127.0.0.1:8000")"
grep -q Starting "$HOME/first" || first=$!
ask 127.0.0.1:8000
echo "files with the key: $(grep -rlsD skip "$KEY" "$RAY_TMPDIR" | wc -l)"
kill -TERM $first
wait $first
left '[r]aylet\|[r]ay::\|[g]cs_server\|[a]gent'
"""
CLUSTER = r"""
export SONOMATCH_API_KEY=$KEY
sonomatch cluster start
sonomatch serve "$MODEL" --address auto --host 0.0.0.0 --port 8001 &
ready 192.0.2.2:8001
ask 192.0.2.2:8001
echo "at the proxy: $(curl -so /dev/null -w '%{http_code}' 192.0.2.2:8001/-/routes)"
kill -TERM $!
wait $!
echo "stopped: $(curl -so /dev/null -w '%{http_code}' 192.0.2.2:8001/health)"
serve deploy "$HOME/config.yaml" >&2
ready 192.0.2.2:8000
ask 192.0.2.2:8000
for _ in $(seq 20); do
  sleep 60 | curl -sT - -X POST -H "Authorization: Bearer $KEY" 192.0.2.2:8000/predict >&2 &
done
sleep 1
curl -fsm 10 192.0.2.2:8000/health >&2
sonomatch serve "$MODEL" --address auto --port 8002 || echo "refused with $?"
sonomatch cluster stop
"""


@pytest.fixture
def run_isolated(shared, study, masses, environment, tmp_path):
    wrapper = shared / "tools" / "loopback-only"
    if not (wrapper.exists() and shutil.which("strace") and shutil.which("curl")):
        pytest.skip("needs strace, curl and a network namespace")
    if subprocess.run([wrapper, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace is available")
    request, expected = masses[0]
    fields = [f"{name}={value}" for name, value in request["data"].items()]
    for view in (1, 2):
        fields += [f"image=@rf/m0001_{view}.npy", f"mask=@masks/m0001_{view}.png"]
    given = {"KEY": KEY, "MODEL": study / "model", "FORM": " -F ".join(["", *fields])}

    def run(script, *prefix, servers):
        with tempfile.TemporaryDirectory() as short:
            done = subprocess.run(
                [wrapper, *prefix, "sh", "-c", PRELUDE + script],
                cwd=study / "new",
                env=environment | given | {"HOME": tmp_path, "RAY_TMPDIR": short, "no_proxy": "*"},
                capture_output=True,
                text=True,
                timeout=400,
            )
        assert done.returncode == 0, done.stdout + done.stderr
        lines = done.stdout.splitlines()
        answers = [json.loads(line)["probability"] for line in lines if line.startswith("{")]
        assert answers == pytest.approx([expected] * servers, abs=1e-5)
        assert lines.count("without a key: 401") == servers
        assert KEY not in done.stdout + done.stderr
        return done

    return run


def test_one_of_two_private_servers_starts_uses_only_loopback_and_ends_on_sigterm(
    run_isolated, tmp_path
):
    trace = ["strace", "-fqq", "--seccomp-bpf", "-s0", "-o", tmp_path / "trace"]
    done = run_isolated(PRIVATE, *trace, "-e", "trace=bind,connect,sendto,sendmmsg", servers=1)
    assert done.stdout.startswith("refused: 1\n")
    assert done.stdout.endswith("files with the key: 0\nleft: 0\n")
    calls = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', calls))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls


@pytest.mark.slow
def test_a_cluster_serves_by_command_and_by_config_file(run_isolated, study, tmp_path):
    config = yaml.safe_load(CONFIG.read_text())
    config["applications"][0]["args"] |= {"model": str(study / "model"), "cpus_per_replica": 1}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    done = run_isolated(CLUSTER, servers=2)
    assert "at the proxy: 401\nstopped: 000\n" in done.stdout
    assert "refused with 2" in done.stdout
    assert "already running" in done.stderr


def test_the_builder_needs_a_key_and_passes_on_the_options(study, monkeypatch):
    options = BuilderOptions(model=study / "model", max_replicas=3, gpus_per_replica=0.25)
    monkeypatch.delenv("SONOMATCH_API_KEY", raising=False)
    with pytest.raises(InputError, match="SONOMATCH_API_KEY, found none"):
        build(options)
    monkeypatch.setenv("SONOMATCH_API_KEY", KEY)
    deployment = build(options)._bound_deployment
    assert deployment.ray_actor_options["num_gpus"] == 0.25
    assert deployment._deployment_config.autoscaling_config.max_replicas == 3
    assert KEY not in repr(deployment.init_args)


def test_a_replica_refuses_a_missing_or_changed_model(study, tmp_path, monkeypatch):
    monkeypatch.setattr("sonomatch_serve.application.keep_replica_to_loopback", lambda: None)
    monkeypatch.setattr("cv2.setNumThreads", lambda count: None)
    options = ReplicaOptions(gpus_per_replica=1)
    with pytest.raises(InputError, match="every node must see at the same path"):
        Classifier(tmp_path, "0", options, Rules())
    with pytest.raises(InputError, match="found another on the node"):
        Classifier(study / "model", "0", options, Rules())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host", "0.0.0.0"], "SONOMATCH_API_KEY, found none"),
        (["--host", "my-machine"], "--host: "),
        (["--replicas", "3", "--max-replicas", "2"], "at least replicas"),
        ([], "found no model.json"),
    ],
)
def test_a_mistake_is_refused_before_ray_starts(tmp_path, arguments, cause):
    result = CliRunner(env={"SONOMATCH_API_KEY": None}).invoke(
        sonomatch, ["serve", str(tmp_path), *arguments]
    )
    assert result.exit_code == 2
    assert cause in result.output


@pytest.mark.parametrize(
    ("chunk", "status"), [(b"", 408), (bytes(2**19 + 1), 503)], ids=["", "big"]
)
def test_a_stalled_upload_is_ended_and_what_all_of_them_hold_is_limited(chunk, status, monkeypatch):
    monkeypatch.setattr("sonomatch_serve.gate.STALL_SECONDS", 0.05)
    gate, statuses = Gate(None, Rules(max_upload_mib=1)), []

    async def upload():
        messages = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": chunk, "more_body": True})

        async def send(message):
            statuses.append(message.get("status"))

        await gate({"type": "http", "path": "/predict", "headers": []}, messages.get, send)

    async def many():
        await asyncio.gather(*(upload() for _ in range(64)))

    asyncio.run(many())
    assert (statuses[0], statuses.count(408) >= 63, gate.arriving) == (status, True, 0)
