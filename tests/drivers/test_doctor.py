"""`aieplug doctor`, on made-up machines."""

import json
import os
import shutil
import sys
from dataclasses import replace

import pytest
from click.testing import CliRunner

from aieplug.cli import main
from aieplug.drivers import host
from aieplug.drivers.doctor import examine
from aieplug.drivers.probe import Probe, probe
from aieplug.drivers.stand_in import installed

NPU = "sys/bus/pci/devices/0000:c5:00.1"
LIMITS = "Max open files  1024  4096  files\nMax locked memory  {0}  {0}  bytes\n"
HEALTHY = {
    f"{NPU}/vendor": "0x1022\n",
    f"{NPU}/device": "0x17f0\n",
    f"{NPU}/fw_version": "1.1.2.64\n",
    f"{NPU}/driver": "",
    f"{NPU}/iommu_group": "",
    "sys/module/amdxdna/version": "0.7\n",
    "lib/firmware/amdnpu/17f0_10/npu.sbin.zst": "",
    "dev/accel/accel0": "",
    "proc/self/limits": LIMITS.format("unlimited"),
    "proc/self/status": "CapEff:\t0000000000000000\n",
}
WORKING = Probe(pyxrt="/opt/pyxrt.so", runs_elfs=True, device="NPU Strix")
UNOPENED = replace(WORKING, device=None)
NO_PYXRT = Probe(error="No module named 'pyxrt'")
OURS = f"pyxrt.cpython-3{sys.version_info.minor}-x86_64-linux-gnu.so"
RAY_TRACER = "Package: python3-xrt\nStatus: install ok installed\nVersion: 1.6.0+ds1-1\n"


def machine(root, changes):
    for name, text in (HEALTHY | changes).items():
        if text is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
    return root


def problems(root, trial, **environment):
    found = examine(trial, root, environment)
    return [f"{each.text} {each.remedy}" for each in found if each.remedy]


def test_a_healthy_machine_has_no_problem(tmp_path):
    assert problems(machine(tmp_path, {}), WORKING) == []
    assert host.driver_versions(0, tmp_path) == {"driver": "0.7", "firmware": "1.1.2.64"}


@pytest.mark.parametrize(
    ("changes", "trial", "words"),
    [
        ({f"{NPU}/vendor": "0x8086"}, UNOPENED, "BIOS"),
        ({f"{NPU}/iommu_group": None}, WORKING, "amd_iommu=off"),
        ({f"{NPU}/driver": None, "sys/module/amdxdna/version": None}, WORKING, "modprobe"),
        ({f"{NPU}/driver": None, f"{NPU}/device": "0x1502"}, WORKING, "amdnpu/1502_"),
        ({f"{NPU}/driver": None}, WORKING, "dmesg"),
        ({"dev/accel/accel0": None}, WORKING, "--device /dev/accel/accel0"),
        ({"proc/self/limits": LIMITS.format(8 << 20)}, WORKING, "8,192 KiB"),
        ({"proc/self/limits": LIMITS.format(64 << 20)}, WORKING, "memlock unlimited"),
        ({}, NO_PYXRT, "not installed"),
        ({f"opt/xilinx/xrt/python/{OURS}": ""}, NO_PYXRT, "source /opt/xilinx/xrt/setup.sh"),
        ({f"usr/lib/python3/dist-packages/{OURS}": ""}, NO_PYXRT, "--system-site-packages"),
        ({"opt/xilinx/xrt/python/pyxrt.cpython-38-x.so": ""}, NO_PYXRT, "under Python 3.8"),
        ({}, Probe(error="libxrt_coreutil.so.2: cannot open"), "XRT's libraries"),
        ({}, replace(UNOPENED, error="mmap failed (err=-11)"), "memlock unlimited"),
        ({}, replace(WORKING, error="GET_INFO failed (err=-95)"), "newer than the driver"),
        ({}, replace(WORKING, error="EXEC_CMD failed (err=-5)"), "wedged"),
        ({}, replace(WORKING, error="the driver aborted the run"), "firmware does not match"),
        ({}, replace(UNOPENED, error="Open failed"), "SVA"),
    ],
)
def test_each_fault_has_its_remedy(tmp_path, changes, trial, words):
    (problem,) = problems(machine(tmp_path, changes), trial)
    assert words in problem


def test_a_device_file_that_is_not_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may open anything
    assert "usermod -aG render" in problems(machine(tmp_path, {}), WORKING)[0]


def test_a_privileged_process_has_no_limit(tmp_path):
    changes = {"proc/self/limits": LIMITS.format(0), "proc/self/status": "CapEff:\t00004000\n"}
    assert problems(machine(tmp_path, changes), WORKING) == []


def test_xrt_in_another_place(tmp_path):
    root = machine(tmp_path, {f"srv/xrt/python/{OURS}": ""})
    assert "source /srv/xrt/setup.sh" in problems(root, NO_PYXRT, XILINX_XRT="/srv/xrt")[0]


def test_the_x_ray_tracer_is_told_from_xrt(tmp_path):
    root = machine(tmp_path, {"var/lib/dpkg/status": RAY_TRACER})
    assert "X-ray" in problems(root, NO_PYXRT)[-1]
    root = machine(tmp_path, {"var/lib/dpkg/status": RAY_TRACER.replace("1.6.0", "1:2.25.0")})
    assert "X-ray" not in problems(root, NO_PYXRT)[-1]
    assert "X-ray" in problems(root, replace(NO_PYXRT, namesake=True))[-1]


def test_a_board_counts_as_attached_without_its_driver(tmp_path):
    assert host.npus(machine(tmp_path, {f"{NPU}/driver": None}))
    shutil.rmtree(tmp_path / NPU)
    assert not host.npus(tmp_path)


def test_a_binding_that_ends_the_process_is_a_finding(tmp_path, monkeypatch):
    (tmp_path / "pyxrt.py").write_text("import os\ndef device(index): os._exit(7)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    trial = probe(0)
    assert trial.pyxrt and "status 7" in trial.error


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_the_command_tries_a_design(device):
    with installed(device):
        result = CliRunner().invoke(main, ["doctor", "--json"])
    report = json.loads(result.stdout)
    assert result.exit_code == 0 and report["usable"]
    assert report["findings"][-1]["topic"] == "test run" and report["findings"][-1]["ok"]
