"""Imports pyxrt and opens a device, turning their failures into errors that say what to do."""

import re
from importlib import import_module
from typing import Any

from aieplug.arch.devices import NPU1, NPU2, Device
from aieplug.errors import DeviceError

ADVICE = "`aieplug doctor` checks the set-up, and the backend `sim` needs no board"

# Whole words, since RyzenAI-npu10 and -npu11 are other hardware.
_NAMES = {
    NPU1: re.compile(r"\b(RyzenAI-npu1|NPU Phoenix)\b"),
    NPU2: re.compile(r"\b(RyzenAI-npu[456]|NPU (Strix|Krackan|Gorgon Point))\b"),
}


def import_pyxrt() -> Any:
    try:
        return import_module("pyxrt")
    except ImportError as error:
        raise DeviceError(f"XRT's Python binding cannot be imported ({error}); {ADVICE}") from None


def open_device(xrt: Any, index: int) -> Any:
    try:
        return xrt.device(index)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        raise DeviceError(f"XRT cannot open device {index} ({error}); {ADVICE}") from None


def devices_named(name: str) -> list[Device]:
    """The arrays that go by a name which XRT reports."""
    return [device for device, pattern in _NAMES.items() if pattern.search(name)]


def versions(xrt: Any, device: Any) -> dict[str, str]:
    """As many of them as this XRT will tell."""
    import json

    found = {"device": device.get_info(xrt.xrt_info_device.name)}
    try:
        host = json.loads(device.get_info(xrt.xrt_info_device.host))
    except (RuntimeError, ValueError):
        return found
    return found | ({"xrt": str(host["version"])} if "version" in host else {})
