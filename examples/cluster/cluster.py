"""Starts, drives and removes one cluster."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from signal import Signals
from typing import Any, TypeVar

from . import layout as files
from .hosts import Hosts
from .layout import Layout

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.1)
    return result


class Cluster:
    """Use it in a `with` block. It has its own MUNGE key, ports and slurm.conf, and so meets no other Slurm.

    Its services are munged-HOST, slurmctld, precoold, each node's name, and each controller's (cooling-r1, ...).
    Beside a backup they are slurmctld2 and precoold2.
    """

    def __init__(self, layout: Layout, hosts: Hosts, build: Path) -> None:
        self.layout = layout
        self.hosts = hosts
        self.build = build
        self.folder = Path(tempfile.mkdtemp(prefix="precool-"))
        self.token = secrets.token_hex(16)
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf"), "PRECOOL_CONF": str(self.folder / "precool.toml")}
        self.heat = str(self.folder / "heat.sh")
        self._services: dict[str, tuple[str, list[str]]] = {}
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Cluster:
        try:
            self._start_all()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.ExitStack() as steps:
            steps.callback(shutil.rmtree, self.folder, ignore_errors=True)
            steps.callback(self.hosts.destroy)
            steps.callback(self._stop_all)
            if self.is_up("slurmctld"):
                with contextlib.suppress(TimeoutError, RuntimeError, subprocess.SubprocessError):
                    self.cancel_all(timeout=20)

    def _start_all(self) -> None:
        layout, folder = self.layout, self.folder
        folder.chmod(0o755)
        for name in ("run", "log", "spool", "slurm-state", "gpus", *(f"heat/{rack}" for rack in layout.rack_names)):
            (folder / name).mkdir(parents=True)
        self.hosts.create([*layout.heads, *layout.nodes, *layout.controllers], folder, self.build)
        self._write_fixed_files()
        self.write_configuration()

        socket = self.hosts.munge_socket
        for host in self.hosts.munge_hosts():
            own = [f"--{kind}-file={folder}/run/munged-{host}.own.{kind}" for kind in ("pid", "seed")]
            munged = ["munged", "--foreground", "--force", f"--socket={socket}", f"--key-file={folder}/munge.key", *own]
            self.start(f"munged-{host}", host, munged)
        for host in self.hosts.munge_hosts():
            self.await_log(f"munged-{host}", "Created")
        for controller in layout.controllers:
            self.start_controller(controller)
        for head in layout.heads:
            self.start(f"slurmctld{head[3:]}", head, ["slurmctld", "-D"])
        self.await_log("slurmctld", "Running as primary")
        for node in layout.nodes:
            self.start(node, node, ["slurmd", "-D", "-N", node])
        for controller in layout.controllers:
            self.await_log(controller, "listening on")
        wait_for(lambda: self.node_states() == {"idle"}, "every node to be idle", 120)
        for head in layout.heads:
            config = folder / f"precool{head[3:]}.toml"
            self.start(f"precoold{head[3:]}", head, [f"{self.build}/daemon/precoold", f"--config={config}"])
            self.await_log(f"precoold{head[3:]}", "listening on")

    def write(self, name: str, text: str, mode: int = 0o644) -> Path:
        """Replaces a file of the cluster's folder in one step."""
        draft = self.folder / f"{name}.new"
        draft.touch(mode)
        draft.write_text(text)
        return draft.replace(self.folder / name)

    def _write_fixed_files(self) -> None:
        self.write("munge.key", secrets.token_hex(64), 0o600)
        self.write("rack.token", self.token, 0o600)
        self.write("heat.sh", files.HEAT.format(folder=self.folder), 0o755)
        for hook in ("prolog", "epilog"):
            self.write(hook, files.HOOK.format(build=self.build, folder=self.folder, hook=hook), 0o755)
        # Slurm wants a character device for each GPU. Nothing opens them.
        for number in range(8):
            (self.folder / f"gpus/gpu{number}").symlink_to("/dev/null")
        self.write("gres.conf", f"AutoDetect=off\nName=gpu Type=h100 File={self.folder}/gpus/gpu[0-7]\n")
        self.release = tuple(int(part) for part in re.findall(r"\d+", self.run("slurmd", "-V").stdout)[:2])
        self.write("cgroup.conf", f"CgroupPlugin={'disabled' if self.release >= (24, 5) else 'cgroup/v1'}\n")

    def write_configuration(self) -> None:
        """Writes the files that follow from the layout, which may have been changed."""
        layout, hosts = self.layout, self.hosts
        self.write("slurm.conf", files.slurm_conf(layout, hosts, self.folder))
        daemons = ",".join(files.daemon_addresses(layout, hosts))
        plugin = f"optional {self.build}/plugin/precool.so daemons={daemons}\n"
        self.write("plugstack.conf", plugin if layout.plugin else "")
        for head in layout.heads:
            self.write(f"precool{head[3:]}.toml", files.precool_toml(layout, hosts, head))
        for controller in layout.controllers:
            self.write(f"{controller}.toml", files.controller_toml(layout, hosts, controller))

    # Services.

    def start(self, service: str, host: str | None = None, argv: list[str] | None = None) -> None:
        """Without host and arguments, it starts the service again as before."""
        if host and argv:
            self._services[service] = (host, argv)
        host, argv = self._services[service]
        pid_file = self.folder / f"run/{service}.pid"
        pid_file.unlink(missing_ok=True)
        script = 'echo $$ >"$0.new" && mv "$0.new" "$0" && exec "$@"'
        command = self.hosts.command(host, ["sh", "-c", script, str(pid_file), *argv], self.env)
        with open(self.folder / f"log/{service}.log", "wb") as log:
            self._running[service] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder, start_new_session=True
            )

    def start_controller(self, name: str) -> None:
        trace = self.folder / f"{name}.csv"
        trace.unlink(missing_ok=True)
        options = [f"--config={self.folder}/{name}.toml", f"--csv={trace}", f"--speed={self.layout.speed}"]
        self.start(name, name, [f"{self.build}/controller-stub/precool-controller-stub", *options])

    def is_up(self, service: str) -> bool:
        return service in self._running and self._running[service].poll() is None

    def pid(self, service: str) -> int:
        """On the service's own host."""
        pid_file = self.folder / f"run/{service}.pid"
        wait_for(pid_file.exists, f"{service} to start")
        return int(pid_file.read_text())

    def signal(self, service: str, number: Signals) -> None:
        if self.is_up(service):
            kill = ["sh", "-c", f"kill -{number.value} {self.pid(service)}"]
            subprocess.run(self.hosts.command(self._services[service][0], kill, {}), capture_output=True)

    def stop(self, service: str, number: Signals = Signals.SIGTERM) -> None:
        self.signal(service, number)
        self._running[service].wait(60)

    def _stop_all(self) -> None:
        for service in self._running:
            self.signal(service, Signals.SIGKILL)
        for process in self._running.values():
            process.wait(30)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, Signals.SIGKILL)  # slurmscriptd

    def log(self, service: str) -> str:
        """Since the service's latest start. "hooks" is the slurmctld hooks' log, and NODE.own a node's full log."""
        file = self.folder / f"log/{service}.log"
        return file.read_text(errors="replace") if file.exists() else ""

    def await_log(self, service: str, text: str, timeout: float = 60) -> None:
        def has_come() -> bool:
            if service in self._running and not self.is_up(service) and text not in self.log(service):
                raise RuntimeError(f"{service} has stopped:\n{self.log(service)[-3000:]}")
            return text in self.log(service)

        wait_for(has_come, f'"{text}" in the log of {service}', timeout)

    # Commands, on the slurmctld host.

    def popen(self, *argv: str | Path, host: str = "ctl") -> subprocess.Popen[str]:
        command = self.hosts.command(host, ["env", "-C", str(self.folder), *map(str, argv)], self.env)
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True)

    def run(self, *argv: str | Path, check: bool = True, host: str = "ctl") -> subprocess.CompletedProcess[str]:
        with self.popen(*argv, host=host) as process:
            try:
                out, err = process.communicate(timeout=300)
            finally:
                process.kill()
        if check and process.returncode != 0:
            raise RuntimeError(f"{' '.join(map(str, argv))} failed:\n{out}{err}")
        return subprocess.CompletedProcess(argv, process.returncode, out, err)

    def precool(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run(self.build / "cli/precool", *arguments, check=check)

    def sbatch(self, options: str, script: str = "sleep 600") -> int:
        return int(self.run("sbatch", "--parsable", "-o/dev/null", *options.split(), "--wrap", script).stdout)

    def job(self, job: int | str) -> dict[str, str]:
        return dict(re.findall(r"(\S+?)=(\S*)", self.run("scontrol", "-o", "show", "job", str(job)).stdout))

    def await_state(self, job: int | str, *states: str, timeout: float = 60) -> dict[str, str]:
        def in_state() -> dict[str, str] | None:
            record = self.job(job)
            return record if record["JobState"] in states else None

        return wait_for(in_state, f"job {job} to be {' or '.join(states)}", timeout)

    def node_states(self) -> set[str]:
        return set(self.run("sinfo", "-h", "-N", "-o%T", check=False).stdout.split())

    def cancel_all(self, timeout: float = 60) -> None:
        def is_empty() -> bool:
            jobs = dict(line.split() for line in self.run("squeue", "-h", "-a", "-o%A %t").stdout.splitlines())
            if live := [job for job, state in jobs.items() if state != "CG"]:
                self.run("scancel", *live, check=False)
            return not jobs

        wait_for(is_empty, "the queue to empty", timeout)

    # HTTP.

    def http(self, service: str, method: str, path: str, body: object = None) -> tuple[int, str]:
        """To a controller or a daemon."""
        port = self.hosts.port("precoold" if service.startswith("precoold") else service)
        address = self.hosts.outside_address_of(self._services[service][0])
        with contextlib.closing(http.client.HTTPConnection(address, port, timeout=30)) as connection:
            text = body if body is None or isinstance(body, str) else json.dumps(body)
            connection.request(method, path, text, {"Authorization": f"Bearer {self.token}"})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def rack(self, name: str) -> Any:
        """What its controller says."""
        return json.loads(self.http(self.layout.controller_of(name), "GET", f"/v1/racks/{name}")[1])

    def status(self, service: str = "precoold") -> Any:
        return json.loads(self.http(service, "GET", "/v1/status")[1])

    def trace(self, rack: str) -> list[tuple[float, float, float, float]]:
        """The simulated rack's time, power, flow and outlet, for each second so far."""
        text = (self.folder / f"{self.layout.controller_of(rack)}.csv").read_text()
        rows = (line.split(",") for line in text.split("\n")[1:-1])
        return [(float(row[0]), float(row[2]), float(row[3]), float(row[4])) for row in rows if row[1] == rack]
