import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from sonomatch.errors import InputError
from sonomatch.runs.run import Run
from sonomatch.runs.writer import check_out


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_run_survives_a_kill_ctrl_c_and_sigterm_and_leaves_no_process(
    toys, tmp_path, monkeypatch
):
    monkeypatch.setenv("SONOMATCH_CACHE", str(tmp_path / "cache"))
    out, log = tmp_path / "run", tmp_path / "starts"
    command = [sys.executable, toys.__file__, out]
    log.touch()

    def interrupt(attempt, send):
        driver = subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            toys.wait_for(lambda: log.read_text().count("3") == attempt)
            with pytest.raises(InputError, match="Another run is writing"):
                check_out(out)
            family = psutil.Process(driver.pid).children(recursive=True)
            assert len(family) > 2
            agents = [process for process in family if "Agent" in " ".join(process.cmdline())]
            send(driver.pid)
            driver.wait(timeout=60)
        finally:
            driver.kill()
        if driver.returncode == -signal.SIGKILL:
            for agent in agents:  # They would spend a minute trying to report their raylet's death.
                with suppress(psutil.NoSuchProcess):
                    agent.kill()
        toys.wait_for(lambda: not any(map(is_running, family)), seconds=30)
        assert Run.open(out).state == "interrupted"
        return driver.communicate()[1]

    interrupt(1, lambda pid: os.kill(pid, signal.SIGKILL))
    printed = interrupt(2, lambda pid: os.killpg(pid, signal.SIGINT))
    assert "Quick: 2 of 2 trials were finished earlier." in printed
    assert "Traceback" not in printed

    def as_slurm_does(pid):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.terminate()

    printed = interrupt(3, as_slurm_does)
    assert printed.endswith("KeyboardInterrupt()\n")
    assert "Traceback" not in printed and "SIGTERM" not in printed
    (tmp_path / "gate").touch()
    assert subprocess.check_output(command) == b""  # Tune adds nothing to the results.
    assert Run.open(out).require_finished().json("squares") == [1, 4, 9]
    assert sorted(log.read_text().split()) == ["1", "2", "3", "3", "3", "3"]
