"""What precool-sampler reads from a stand-in NVML library and hwmon tree."""

import shutil
import subprocess

import pytest


@pytest.fixture
def sampler(build):
    return lambda word: subprocess.run([build / "sampler/precool-sampler", word], capture_output=True, text=True)


def test_nvml(sampler, build, tmp_path):
    library = shutil.copy(build / "sampler/stand-in-nvml.so", tmp_path)
    (tmp_path / "node").mkdir()
    for index, reading in enumerate(["71.5", "lost", "690"]):
        (tmp_path / f"node/{index}").write_text(reading)
    result = sampler(f"nvml={library}")
    assert result.stdout == "GPU 0: 71.5 W\nGPU 1: nvmlDeviceGetPowerUsage gives NVML error 15\nGPU 2: 690 W\n"
    assert result.returncode == 1
    assert not (tmp_path / "node/open").exists()


def test_hwmon_is_read_in_pci_order(sampler, tmp_path):
    for folder, driver, address, files in [
        ("hwmon0", "k10temp", "0000:00:18.3", {"power1_input": 1}),
        ("hwmon1", "amdgpu", "0000:c1:00.0", {"power1_input": 750}),
        ("hwmon10", "amdgpu", "0000:05:00.0", {"power1_average": 300, "power1_input": 420}),
        ("hwmon2", "amdgpu", "0000:d1:00.0", {}),
    ]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "name").write_text(driver + "\n")
        (tmp_path / folder / "device").symlink_to(f"../../{address}")
        for name, watts in files.items():
            (tmp_path / folder / name).write_text(f"{watts * 10**6}\n")
    assert sampler(f"hwmon={tmp_path}").stdout.splitlines() == [
        "GPU 0: 300 W",
        "GPU 1: 750 W",
        "GPU 2: GPU 2 gives no plausible power reading",
    ]


def test_no_gpus(sampler, tmp_path):
    result = sampler(f"hwmon={tmp_path}")
    assert result.returncode == 1
    assert "found neither" in result.stderr
