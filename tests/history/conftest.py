import csv
import io
import os
import subprocess

import pytest


class Site:
    """The `precool` command with a configuration and a history of its own."""

    def __init__(self, build, folder, history=""):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.database = folder / "state/history.db"
        (folder / "precool.toml").write_text(
            'state_dir = "state"\n[[rack]]\nname = "r1"\nnodes = "gpu[01-08]"\ncapacity_w = 40000\n'
            f"[history]\n{history}\n"
        )
        self.command = [build / "cli/precool", "--config", folder / "precool.toml"]

    def run(self, *arguments, ok=True, zone="UTC", **options):
        result = subprocess.run(
            [*self.command, *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=os.environ | {"TZ": zone},
            **options,
        )
        assert result.returncode == (0 if ok else 1), result.stdout + result.stderr
        return result.stdout if ok else result.stderr

    def load(self, content, *arguments, **options):
        (self.folder / "jobs.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.run("history", "import", "jobs.txt", *arguments, **options)

    def jobs(self):
        return list(csv.DictReader(io.StringIO(self.run("history", "export"))))


@pytest.fixture
def new_site(build, tmp_path):
    return lambda name, **settings: Site(build, tmp_path / name, **settings)


@pytest.fixture
def site(new_site):
    return new_site("site")
