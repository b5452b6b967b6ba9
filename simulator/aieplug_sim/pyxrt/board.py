"""Which NPU the stand-in is. Unless told, it is the one that the program's design needs."""

import os
import sys
from pathlib import Path
from weakref import WeakKeyDictionary

from aieplug.arch.devices import DEVICES, NPU1, NPU2, Device
from aieplug.drivers.stand_in import DEVICE_VARIABLE
from aieplug.errors import Error, UsageError
from aieplug.formats.code.programs import device_of_code
from aieplug.formats.containers import control_elf, xclbin
from aieplug.formats.design import kernel_names, load_design

NAMES = {NPU1: "RyzenAI-npu1", NPU2: "RyzenAI-npu4"}
CONTEXT_LIMITS = {NPU1: 6, NPU2: 16}

# The xclbins and ELFs that the program holds, and has made no context since opening.
opened: WeakKeyDictionary[object, bytes] = WeakKeyDictionary()


def pinned() -> Device | None:
    name = os.environ.get(DEVICE_VARIABLE, "").lower()
    if name and DEVICES.get(name) not in NAMES:
        raise UsageError(f"{DEVICE_VARIABLE} must be npu1 or npu2, not {name!r}")
    return DEVICES.get(name)


def presented(loaded: bytes) -> list[Device]:
    """To a handle whose last context had that file. Both, for as long as nothing says which."""
    if device := pinned():
        return [device]
    if file := [loaded, *opened.values()][-1]:
        return devices_for(file)
    # mlir-aie's helpers ask before they open anything, but the design is on the command line.
    for argument in sys.argv[1:]:
        path = Path(argument.rpartition("=")[2])
        if os.path.isfile(path) and path.suffix.lower() in (".xclbin", ".elf"):
            devices = devices_for(path.read_bytes())
            if len(devices) == 1:
                return devices
    return list(NAMES)


def devices_for(file: bytes) -> list[Device]:
    try:
        if file.startswith(xclbin.MAGIC):
            design = load_design(file, kernel=kernel_names(file)[0])
            if design.device is not NPU1 or device_of_code(design.configuration, NPU2) is NPU1:
                return [design.device]
        else:
            elf = control_elf.ControlElf(file)
            return [elf.instructions(next(iter(elf.kernels()), None)).device]
    except Error:
        pass  # reported when the program uses the file
    return list(NAMES)
