"""`precool run`, against the real controller."""

import signal
import subprocess
import time

import pytest
from cluster import wait_for
from drivers.harness import rack


@pytest.fixture
def door(site):
    points = {"outlet_c": site.file("outlet", 26), "valve_pct": site.file("valve")}
    site.configure(rack(points=points, revert_after_s=3))
    return site


def test_the_load_is_announced_for_as_long_as_the_command_runs(door):
    with door.running():
        command = door.command("run", "--watts", "20000", "--", "sh", "-c", "read word; echo $word; exit 7")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
            wait_for(lambda: any(r["started"] for r in door.status()["request_details"]), "the start")
            time.sleep(4)  # past revert_after_s, when only a renewed request is there
            wait_for(lambda: door.status()["load_w"] == 20000, "a renewal")
            assert run.communicate("hello\n", timeout=60)[0] == "hello\n"
        assert run.returncode == 7
        assert door.status()["requests"] == []


def test_a_signal_reaches_the_command_and_the_request_is_withdrawn(door):
    with door.running():
        with subprocess.Popen(door.command("run", "--watts", "5000", "--", "sleep", "600")) as run:
            wait_for(lambda: any(r["started"] for r in door.status()["request_details"]), "the start")
            run.terminate()
        assert run.returncode == 128 + signal.SIGTERM
        assert door.status()["requests"] == []


def test_the_command_runs_even_if_nothing_can_be_announced(door):
    door.config.unlink()
    result = door.precool("run", "--watts", "900", "--", "echo", "--watts", "$HOME", "[a,b]", "--", "", "points")
    assert (result.returncode, result.stdout) == (0, "--watts $HOME [a,b] --  points\n")
    assert "no pre-cooling" in result.stderr
    assert door.precool("run", "--watts", "900", "--", str(door.folder / "absent")).returncode == 127
    assert "--watts must be" in door.precool("run", "--watts", "-5", "--", "true").stderr
