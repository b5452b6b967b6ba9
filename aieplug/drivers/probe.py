"""Tries pyxrt and a board in a process of its own, since a broken XRT can abort or hang."""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from aieplug.arch.devices import Device
from aieplug.drivers.npu.binding import ADVICE, devices_named
from aieplug.errors import DeviceError

_PATIENCE = 60.0  # seconds
_MARK = "aieplug: "  # XRT writes to the same output
_WORDS = 16


@dataclass(frozen=True, slots=True)
class Probe:
    """How far it got."""

    namesake: bool = False  # whether the unrelated package `xrt` is installed
    pyxrt: str | None = None  # its file
    runs_elfs: bool = False
    device: str | None = None  # its name
    error: str = ""


def probe(index: int) -> Probe:
    command = [sys.executable, "-m", __name__, str(index)]
    try:
        child = subprocess.run(command, capture_output=True, timeout=_PATIENCE)
        output, status = child.stdout, child.returncode
        said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        error = f"XRT ended the process with status {status}: {said}" if status else ""
    except subprocess.TimeoutExpired as late:
        output, error = late.stdout or b"", f"XRT gave no answer in {_PATIENCE:g} s"
    facts: dict[str, Any] = {"error": error}
    for line in output.decode(errors="replace").splitlines():
        if line.startswith(_MARK):
            facts |= json.loads(line.removeprefix(_MARK))
    return Probe(**facts)


def _steps(index: int) -> Iterator[dict[str, object]]:
    from importlib import import_module

    try:
        yield {"namesake": find_spec("xrt") is not None}
        xrt = import_module("pyxrt")
        yield {"pyxrt": xrt.__file__, "runs_elfs": hasattr(xrt, "ext")}
        name = xrt.device(index).get_info(xrt.xrt_info_device.name)
        yield {"device": name}
        if not (devices := devices_named(name)):
            raise DeviceError("it is not a Ryzen AI NPU that aieplug knows")
        _loop_back(devices[0], index)
    except Exception as error:  # whatever XRT raises is the finding
        yield {"error": str(error).removesuffix(f"; {ADVICE}") or type(error).__name__}


def _loop_back(device: Device, index: int) -> None:
    import numpy as np

    from aieplug.backend import Launch
    from aieplug.design.image import MM2S, S2MM, Image
    from aieplug.drivers.npu.session import NpuSession
    from aieplug.formats.design import load_design

    image = Image(device=device)
    image.route((0, 0), "dma0", (0, 0), "dma0")
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=0, length=_WORDS)
    image.stream.transfer(0, S2MM, 0, descriptor=1, buffer=1, length=_WORDS, token=True)
    image.stream.wait(0, S2MM, 0)
    design = load_design(image.xclbin(), image.instructions())
    assert design.instructions
    sent, received = np.arange(4 * _WORDS, dtype=np.uint8), np.zeros(4 * _WORDS, np.uint8)
    session = NpuSession(design, index)
    try:
        session.run(Launch([sent, received], design.instructions, timeout=_PATIENCE / 2))
    finally:
        session.close()
    if not np.array_equal(sent, received):
        raise DeviceError("a loop-back design returned wrong data")


if __name__ == "__main__":
    for step in _steps(int(sys.argv[1])):
        print(f"\n{_MARK}{json.dumps(step)}", flush=True)
