"""The real precool-controller and `precool points`, on a configuration given as Python values."""

import json
import re
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest
from cluster import wait_for

TOKEN, ADMIN_TOKEN = "scheduler-secret", "admin-secret"


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items() if item is not None) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def rack(name="r1", **keys):
    """The rear door of the worked example."""
    return {
        "name": name,
        "idle_w": 4800,
        "min_flow_lpm": 3,
        "max_flow_lpm": 63,
        "curve": [{"supply_c": 20, "lpm_per_kw": 0.8}, {"supply_c": 24, "lpm_per_kw": 1.5}],
        "valve": {"stroke_s": 1, "dead_time_s": 0},
        **keys,
    }


class Site:
    """A folder with controller.toml, and the programs that read it."""

    def __init__(self, build, folder):
        self.build, self.folder = build, folder
        self.config = folder / "controller.toml"
        self.secret("token", TOKEN)
        self.secret("admin", ADMIN_TOKEN)

    def kill(self):
        self.process.kill()
        self.process.wait(60)

    def controller(self, *options):
        command = [self.build / "controller/precool-controller", "--config", self.config, *options]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    def leave_safe(self):
        result = self.controller("--leave-safe")
        assert result.returncode == 0, result.stderr

    def wait_for_reading(self, key, value):
        wait_for(lambda: self.status()[key] == value, f"{key} to be {value}")

    def secret(self, name, text):
        (self.folder / name).touch(0o600)
        (self.folder / name).write_text(text + "\n")
        return name

    def file(self, name, value=None, **keys):
        """A point on the file driver."""
        if value is not None:
            (self.folder / name).write_text(f"{value}\n")
        return {"driver": "file", "path": name, **keys}

    def number(self, name):
        return float((self.folder / name).read_text() or "nan")

    def configure(self, *racks, **keys):
        usual = {"listen": "127.0.0.1:0", "token_file": "token", "admin_token_file": "admin", "state_dir": "state"}
        keys = {**usual, "cycle_s": 0.1, "rack": list(racks), **keys}
        self.config.write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items() if value is not None))

    def command(self, name, *arguments):
        return [self.build / "cli/precool", "--config", self.config, name, *arguments]

    def precool(self, *arguments):
        return subprocess.run(self.command(*arguments), capture_output=True, text=True, timeout=120)

    def check(self):
        return self.controller("--check")

    def points(self):
        result = self.precool("points", "--json")
        assert result.stdout, result.stderr
        points = {point["point"]: point for point in json.loads(result.stdout)["points"]}
        assert result.returncode == any(point["fault"] for point in points.values())
        return points

    def log(self):
        return (self.folder / "log").read_text()

    def audit(self):
        return [json.loads(line) for line in (self.folder / "state/audit.jsonl").read_text().splitlines()]

    @contextmanager
    def running(self, through=()):
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*through, self.build / "controller/precool-controller", "--config", self.config], stderr=log
            )
        try:
            wait_for(lambda: "listening on" in self.log() or self.process.poll() is not None, "the controller")
            assert self.process.poll() is None, self.log()
            self.address = re.search(r"listening on (\S+)", self.log())[1]
            # So that commands find the port that the system chose.
            self.config.write_text(self.config.read_text().replace('"127.0.0.1:0"', f'"{self.address}"'))
            yield self
        finally:
            self.process.terminate()
            self.process.wait(60)
            print(self.log())

    def call(self, method, path, body=None, token=TOKEN):
        request = urllib.request.Request(
            f"http://{self.address}{path}",
            method=method,
            data=body and json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def status(self, name="r1"):
        return self.call("GET", f"/v1/racks/{name}")

    def announce(self, watts, name="r1", **fields):
        return self.call("POST", f"/v1/racks/{name}/precool", {"id": "job", "rack_w": watts, **fields})

    def wait_for_alarms(self, *alarms, name="r1"):
        """Waits until all of these are raised, or with none given, until none is."""

        def reached():
            raised = set(self.status(name)["alarms"])
            return raised >= set(alarms) if alarms else not raised

        wait_for(reached, f"alarms {alarms} on {name}")

    def wait_for_state(self, *states, name="r1"):
        wait_for(lambda: self.status(name)["state"] in states, f"{name} to be in state {states}")


def door(site, name="r1", points=None, **keys):
    usual = {"outlet_c": site.file("outlet", 26), "valve_pct": site.file(f"{name}-valve", watchdog_verified=True)}
    return rack(name, points=usual | (points or {}), **keys)


def refusal(site, *call, **keys):
    with pytest.raises(urllib.error.HTTPError) as caught:
        site.call(*call, **keys)
    return caught.value.code


def reload(site):
    """Whether it took."""
    before = len(site.log())
    site.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in site.log()[before:], "the reload")
    return "not reloaded" not in site.log()[before:]
