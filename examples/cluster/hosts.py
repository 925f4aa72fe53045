"""Where a cluster's programs run: as local processes, or in the containers of a docker-compose project."""

from __future__ import annotations

import getpass
import json
import os
import random
import secrets
import shutil
import socket
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SEARCH_PATH = os.environ.get("PATH", "/usr/bin:/bin") + ":/usr/local/sbin:/usr/sbin:/sbin"


class Hosts(ABC):
    """Every host sees the cluster's folder and the build at the same paths."""

    user: str
    listen_address: str
    munge_socket: Path

    @abstractmethod
    def create(self, names: list[str], folder: Path, build: Path) -> None: ...

    @abstractmethod
    def destroy(self) -> None: ...

    @abstractmethod
    def munge_hosts(self) -> list[str]: ...

    @abstractmethod
    def name_of(self, host: str) -> str: ...

    @abstractmethod
    def address_of(self, host: str) -> str:
        """As the other hosts reach it."""

    @abstractmethod
    def outside_address_of(self, host: str) -> str:
        """As this program reaches it."""

    @abstractmethod
    def port(self, service: str) -> int: ...

    @abstractmethod
    def command(self, host: str, argv: list[str], env: dict[str, str]) -> list[str]:
        """The local command that runs argv on the host, with that environment and no other."""


class LocalHosts(Hosts):
    user = getpass.getuser()
    listen_address = "127.0.0.1"

    def __init__(self) -> None:
        self._ports: dict[str, int] = {}
        self._claims: list[socket.socket] = []

    def create(self, names: list[str], folder: Path, build: Path) -> None:
        self.munge_socket = folder / "run/munge.socket"

    def destroy(self) -> None:
        for claim in self._claims:
            claim.close()

    def munge_hosts(self) -> list[str]:
        return ["ctl"]

    def name_of(self, host: str) -> str:
        return socket.gethostname().split(".")[0]

    def address_of(self, host: str) -> str:
        return "127.0.0.1"

    def outside_address_of(self, host: str) -> str:
        return "127.0.0.1"

    def port(self, service: str) -> int:
        # Below the range that the kernel hands out, and claimed against other clusters by the UDP port of that number.
        while service not in self._ports:
            port = random.randrange(20000, 32000)
            claim = socket.socket(type=socket.SOCK_DGRAM)
            self._claims.append(claim)
            try:
                claim.bind(("127.0.0.1", port))
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            self._ports[service] = port
        return self._ports[service]

    def command(self, host: str, argv: list[str], env: dict[str, str]) -> list[str]:
        return ["env", "-i", f"PATH={SEARCH_PATH}", *(f"{key}={value}" for key, value in env.items()), *argv]


def compose_command() -> list[str] | None:
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return command
    return None


def docker_works() -> bool:
    return compose_command() is not None and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


class ComposeHosts(Hosts):
    """One container for each slurmctld host, compute node and rack controller, on a network with no way out."""

    user = "root"
    listen_address = "0.0.0.0"
    munge_socket = Path("/run/precool-munge.socket")

    def __init__(self, release: str = "bookworm") -> None:
        self._image = subprocess.check_output([ROOT / "tools/cluster-image", release], text=True).strip()
        self._project = f"precool{secrets.token_hex(4)}"
        self._names: list[str] = []
        self._compose: list[str] = []
        self._addresses: dict[str, str] = {}

    def create(self, names: list[str], folder: Path, build: Path) -> None:
        self._names = names
        self._folder = folder
        services = {
            name: {
                "image": self._image,
                "container_name": self.container(name),
                "hostname": name,
                "extra_hosts": ["any:0.0.0.0"],  # slurmctld 24.11 looks this up, and no name server is in reach
                "init": True,
                "command": ["sleep", "infinity"],
                "stop_grace_period": "1s",
                "volumes": [f"{folder}:{folder}", f"{build}:{build}:ro"],
            }
            for name in names
        }
        project = {"version": "2.4", "services": services, "networks": {"default": {"internal": True}}}
        file = folder / "docker-compose.yml"
        file.write_text(json.dumps(project, indent=2))
        self._compose = [*(compose_command() or ["docker-compose"]), "-p", self._project, "-f", str(file)]
        self._run_compose("up", "-d")

    def _run_compose(self, *arguments: str) -> None:
        result = subprocess.run([*self._compose, *arguments], capture_output=True, text=True, start_new_session=True)
        if result.returncode != 0:
            raise RuntimeError(f"docker-compose {arguments[0]} failed:\n{result.stderr}")

    def destroy(self) -> None:
        if self._compose:
            owner = f"{os.getuid()}:{os.getgid()}"
            subprocess.run(self.command("ctl", ["chown", "-R", owner, str(self._folder)], {}), capture_output=True)
            self._run_compose("rm", "--stop", "--force")
            # Docker now and then keeps the endpoint of a container that is gone, and with it the network.
            subprocess.run(["docker", "network", "rm", self.network], capture_output=True)

    def container(self, host: str) -> str:
        return f"{self._project}-{host}"

    @property
    def network(self) -> str:
        return f"{self._project}_default"

    def munge_hosts(self) -> list[str]:
        return [name for name in self._names if not name.startswith("cooling")]

    def name_of(self, host: str) -> str:
        return host

    def address_of(self, host: str) -> str:
        return host

    def outside_address_of(self, host: str) -> str:
        if host not in self._addresses:
            form = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
            found = subprocess.check_output(["docker", "inspect", "-f", form, self.container(host)], text=True)
            self._addresses[host] = found.strip()
        return self._addresses[host]

    def port(self, service: str) -> int:
        return 6831 if service.startswith("cooling") else {"slurmctld": 6817, "precoold": 6830}.get(service, 6818)

    def command(self, host: str, argv: list[str], env: dict[str, str]) -> list[str]:
        variables = [f"{key}={value}" for key, value in env.items()]
        return ["docker", "exec", self.container(host), "env", "-i", "PATH=/usr/sbin:/usr/bin", *variables, *argv]
