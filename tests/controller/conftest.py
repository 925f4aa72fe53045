import http.client
import json
import re
import subprocess

import pytest
from cluster import wait_for

HEAD = """
listen = "127.0.0.1:0"
token_file = "controller.token"
admin_token_file = "admin.token"
state_dir = "state"
"""

RACK = """
[[rack]]
name = "{name}"
idle_w = 4800
servers = 8
min_flow_lpm = 3
max_flow_lpm = 63
curve = [{{ supply_c = 20, lpm_per_kw = 0.8 }}, {{ supply_c = 24, lpm_per_kw = 1.5 }}]
"""


class Program:
    """A controller or a stub, and a client of its API."""

    def __init__(self, command, log):
        self.log = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(command, stderr=errors)

    def await_address(self):
        def listening():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"listening on (\S+)", self.log.read_text())

        self.address = wait_for(listening, "the program to listen")[1]

    def raw(self, method, path, body=None, token="scheduler", timeout=30):
        connection = http.client.HTTPConnection(self.address, timeout=timeout)
        try:
            text = body if body is None or isinstance(body, str | bytes) else json.dumps(body)
            connection.request(method, path, text, {"Authorization": f"Bearer {token}"} if token else {})
            reply = connection.getresponse()
            return reply.status, reply.getheader("Content-Type"), reply.read()
        finally:
            connection.close()

    def call(self, method, path, body=None, token="scheduler"):
        status, _, text = self.raw(method, path, body, token)
        assert status < 300, text
        return json.loads(text) if text else None

    def rack(self, name="r1"):
        return self.call("GET", f"/v1/racks/{name}")

    def post(self, name="r1", **body):
        return self.call("POST", f"/v1/racks/{name}/precool", {"id": "job", "start_in_s": 0, "rack_w": 33600} | body)

    def order(self, name="r1", **body):
        self.call("PUT", f"/stub/racks/{name}", body)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


class Site:
    """A folder with a controller.toml, its tokens and its file points."""

    def __init__(self, folder, build):
        self.folder, self.build, self.programs = folder, build, []
        self.config = folder / "controller.toml"
        for name, token in (("controller", "scheduler"), ("admin", "admin")):
            (folder / f"{name}.token").touch(0o600)
            (folder / f"{name}.token").write_text(token)

    @staticmethod
    def rack(name="r1", extra=""):
        return RACK.format(name=name) + extra + "\n"

    def configure(self, text):
        self.config.write_text(HEAD + text)

    def set(self, **points):
        for name, value in points.items():
            (self.folder / "fresh").write_text(f"{value}\n")
            (self.folder / "fresh").rename(self.folder / name)

    def get(self, point):
        path = self.folder / point
        return float(text) if path.exists() and (text := path.read_text().strip()) else None

    def start(self, binary, *arguments):
        log = self.folder / f"log{len(self.programs)}"
        self.programs.append(Program([self.build / binary, "--config", self.config, *arguments], log))
        self.programs[-1].await_address()
        return self.programs[-1]

    def controller(self):
        return self.start("controller/precool-controller")

    def stub(self, *arguments):
        return self.start("controller-stub/precool-controller-stub", *arguments)

    def run(self, binary, *arguments):
        return subprocess.run([self.build / binary, *arguments], capture_output=True, text=True, timeout=300)


@pytest.fixture
def site(tmp_path, build):
    site = Site(tmp_path, build)
    yield site
    for program in site.programs:
        program.process.kill()
        program.process.wait()
