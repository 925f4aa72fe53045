"""Runs each Catch2 program."""

import subprocess
from pathlib import Path

import pytest

FOLDERS = sorted(path.parent.name for path in Path(__file__).parent.glob("unit/*/meson.build"))


@pytest.mark.parametrize("folder", FOLDERS)
def test_unit(build, root, folder):
    result = subprocess.run([build / f"tests/unit/{folder}/test-{folder}"], cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "All tests passed" in result.stdout
