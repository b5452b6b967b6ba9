"""Run AMD AI Engine designs on a board or on the simulator."""

from importlib import import_module
from typing import TYPE_CHECKING

from aieplug.errors import (
    CompileError,
    DesignError,
    DeviceError,
    Error,
    FormatError,
    Hang,
    NotModelled,
    Timeout,
    Unfinished,
    UsageError,
)

if TYPE_CHECKING:
    from aieplug.backend import chosen_device
    from aieplug.compiler.frontends.language import (
        In,
        InOut,
        Out,
        column,
        cycles,
        event,
        global_id,
        global_size,
        printf,
        row,
        saturate,
        shift_right,
    )
    from aieplug.compiler.schedules import Schedule, ScheduleError
    from aieplug.kernels.cpp import cpp_kernel
    from aieplug.kernels.magic import load_ipython_extension
    from aieplug.kernels.python import kernel
    from aieplug.result import Result
    from aieplug.runner import Runner
    from aieplug.sweeping import sweep

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "DesignError",
    "DeviceError",
    "Error",
    "FormatError",
    "Hang",
    "In",
    "InOut",
    "NotModelled",
    "Out",
    "Result",
    "Runner",
    "Schedule",
    "ScheduleError",
    "Timeout",
    "Unfinished",
    "UsageError",
    "chosen_device",
    "column",
    "cpp_kernel",
    "cycles",
    "event",
    "global_id",
    "global_size",
    "kernel",
    "load_ipython_extension",
    "printf",
    "row",
    "saturate",
    "shift_right",
    "sweep",
]

# Imported on first use, so that the command line starts without NumPy.
_LANGUAGE = ("In", "InOut", "Out", "global_id", "global_size", "saturate", "shift_right")
_LANGUAGE_ON_A_TILE = ("column", "cycles", "event", "printf", "row")
_HOMES = {
    "Result": "aieplug.result",
    "Runner": "aieplug.runner",
    "chosen_device": "aieplug.backend",
    "cpp_kernel": "aieplug.kernels.cpp",
    "kernel": "aieplug.kernels.python",
    "load_ipython_extension": "aieplug.kernels.magic",
    "sweep": "aieplug.sweeping",
    **dict.fromkeys(("Schedule", "ScheduleError"), "aieplug.compiler.schedules"),
    **dict.fromkeys(_LANGUAGE + _LANGUAGE_ON_A_TILE, "aieplug.compiler.frontends.language"),
}
_PACKAGES = "design", "single_kernel"


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        return import_module(f"aieplug.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'aieplug' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
