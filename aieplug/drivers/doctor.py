"""Finds what keeps a Ryzen AI NPU from working, and says how to put it right."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from aieplug.drivers import host
from aieplug.drivers.host import read_text
from aieplug.drivers.probe import Probe

_HEAP_BYTES = 64 << 20  # XRT locks this much on opening the device
_CAP_IPC_LOCK = 1 << 14
_PYXRT_FOLDERS = ("opt/xilinx/xrt/python", "usr/lib/python3/dist-packages")

_RAISE_LIMIT = (
    "Put `* - memlock unlimited` in /etc/security/limits.d/99-amdxdna.conf and log in again. "
    "A service needs LimitMEMLOCK=infinity, and a container `--ulimit memlock=-1`."
)
_INSTALL_XRT = "Install XRT with its amdxdna plug-in: see github.com/amd/xdna-driver."


@dataclass(frozen=True, slots=True)
class Finding:
    topic: str
    text: str
    remedy: str | None = None  # None if all is well


def examine(
    probe: Probe, root: Path = host.ROOT, environment: Mapping[str, str] = os.environ
) -> list[Finding]:
    """In the order in which to put things right. `root` is the file system's."""
    findings: list[Finding] = []
    npus = host.npus(root)
    for folder in npus:
        findings += _hardware(folder, root)
    if npus:
        findings += [_device_file(root), _locked_memory(root)]
    elif probe.device is None:
        findings.append(_no_npu(root))
    findings += _binding(probe, root, environment)
    if probe.pyxrt and (npus or probe.device):
        findings += _trial(probe)
    return findings


def _no_npu(root: Path) -> Finding:
    if host.has_versal(root):
        return Finding(
            "NPU",
            "none: this is a Versal board, and these checks are for Ryzen AI",
            "Check its set-up with `xrt-smi examine`. Versal designs do not need pyxrt.",
        )
    return Finding(
        "NPU",
        "none found",
        "The simulator needs none. On a Ryzen AI machine, enable the NPU (or IPU) in the BIOS.",
    )


def _hardware(folder: Path, root: Path) -> Iterator[Finding]:
    identity = read_text(folder / "device").removeprefix("0x")
    yield Finding("NPU", f"1022:{identity} at PCI {folder.name}")
    if (folder / "iommu_group").exists():
        yield Finding("IOMMU", "on")
    else:
        yield Finding(
            "IOMMU",
            "off, so the driver cannot share a process's addresses with the NPU",
            "Enable the IOMMU in the BIOS, and take amd_iommu=off off the kernel's command line.",
        )
    if (folder / "driver").exists():
        version = read_text(folder / "fw_version") or "of unknown version"
        yield Finding("driver", f"bound, with firmware {version}")
    elif not (root / "sys/module/amdxdna").exists():
        yield Finding(
            "driver",
            "amdxdna is not loaded",
            "Run `sudo modprobe amdxdna`. It comes with Linux 6.14 and later, and from "
            "github.com/amd/xdna-driver.",
        )
    elif not any(root.glob(f"lib/firmware/amdnpu/{identity}_*/npu*")):
        yield Finding(
            "driver",
            f"there is no firmware in /lib/firmware/amdnpu/{identity}_*",
            "Install a recent linux-firmware, and reboot.",
        )
    else:
        yield Finding(
            "driver",
            "amdxdna is loaded, but did not take the NPU",
            "`sudo dmesg | grep amdxdna` says why; often the firmware does not match the driver.",
        )


def _device_file(root: Path) -> Finding:
    files = sorted(root.glob("dev/accel/accel*"))
    if not files:
        return Finding(
            "access",
            "there is no /dev/accel/accel0",
            "The driver makes it. A container needs `--device /dev/accel/accel0`.",
        )
    usable = [file for file in files if os.access(file, os.R_OK | os.W_OK)]
    if usable:
        return Finding("access", f"/dev/accel/{usable[0].name} can be opened")
    return Finding(
        "access",
        f"no permission to open /dev/accel/{files[0].name}",
        "Run `sudo usermod -aG render $USER`, and log in again.",
    )


def _locked_memory(root: Path) -> Finding:
    limit = re.search(r"^Max locked memory\s+(\d+)", read_text(root / "proc/self/limits"), re.M)
    rights = re.search(r"^CapEff:\s+([0-9a-f]+)", read_text(root / "proc/self/status"), re.M)
    if not limit or (rights and int(rights[1], 16) & _CAP_IPC_LOCK):
        return Finding("locked memory", "no limit")
    text = f"limited to {int(limit[1]) >> 10:,} KiB"
    if int(limit[1]) > _HEAP_BYTES:
        return Finding("locked memory", text)
    return Finding("locked memory", f"{text}; opening the NPU alone locks 64 MiB", _RAISE_LIMIT)


def _binding(probe: Probe, root: Path, environment: Mapping[str, str]) -> Iterator[Finding]:
    if probe.pyxrt:
        elfs = "with" if probe.runs_elfs else "without"
        yield Finding("pyxrt", f"{probe.pyxrt}, {elfs} the ELF flows of XRT 2.20 and later")
        return
    folders = [root / folder for folder in _PYXRT_FOLDERS]
    if prefix := environment.get("XILINX_XRT"):
        folders.insert(0, root / prefix.lstrip("/") / "python")
    files = [file for folder in folders for file in sorted(folder.glob("pyxrt*.so"))]
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    suitable = [file for file in files if _python_of(file) in (ours, None)]
    if "No module named 'pyxrt'" not in probe.error:
        remedy = "Run `source /opt/xilinx/xrt/setup.sh`, which finds XRT's libraries."
        yield Finding("pyxrt", f"it fails to load: {probe.error}", remedy)
    elif suitable:
        folder = f"/{suitable[0].parent.relative_to(root).as_posix()}"
        remedy = (
            "Make the virtual environment with --system-site-packages."
            if folder.endswith("dist-packages")
            else f"Run `source {folder.removesuffix('/python')}/setup.sh`, or add it to PYTHONPATH."
        )
        yield Finding("pyxrt", f"it is in {folder}, which is not on Python's path", remedy)
    elif files:
        theirs = _python_of(files[0])
        text = f"it was built for Python {theirs}, and this is {ours}"
        yield Finding("pyxrt", text, f"Install aieplug under Python {theirs}.")
    else:
        yield Finding("pyxrt", "not installed", _INSTALL_XRT)
    packages = read_text(root / "var/lib/dpkg/status")
    if probe.namesake or re.search(r"^Package: python3-xrt\n(.+\n)*?Version: 1\.", packages, re.M):
        yield Finding(
            "pyxrt",
            "the package `xrt` (Debian's python3-xrt 1.x) is an X-ray tracer, not AMD's XRT",
            "On Debian 13, take python3-xrt from backports. pip has no pyxrt.",
        )


def _python_of(file: Path) -> str | None:
    tag = re.search(r"\.cpython-(\d)(\d+)", file.name)
    return f"{tag[1]}.{tag[2]}" if tag else None


def _trial(probe: Probe) -> Iterator[Finding]:
    if probe.device:
        yield Finding("device", probe.device)
    topic = "test run" if probe.device else "device"
    if not probe.error:
        yield Finding(topic, "a loop-back design copied its data")
        return
    remedies = {
        r"err=-11\b": _RAISE_LIMIT,
        r"err=-(95|22)\b|not supported|Invalid argument": (
            "XRT may be newer than the driver. Install both from one release."
        ),
        r"err=-5\b": "The NPU is wedged. Reload the amdxdna module, or reboot.",
        r"err=-2\b": "All hardware contexts may be in use. Close other programs that use the NPU.",
        r"aborted the run": (
            "The firmware does not match the driver. Install both from one release, and reboot."
        ),
    }
    otherwise = (
        "Put right what is listed above. `sudo dmesg | grep amdxdna` shows the driver's view, "
        "such as a failed SVA bind (the IOMMU)."
    )
    known = (remedy for sign, remedy in remedies.items() if re.search(sign, probe.error))
    yield Finding(topic, probe.error, next(known, otherwise))
