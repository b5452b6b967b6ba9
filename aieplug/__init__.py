"""Run AMD AI Engine designs on a board or on the simulator."""

from importlib import import_module
from typing import TYPE_CHECKING

from aieplug.errors import (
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
    from aieplug.result import Result
    from aieplug.runner import Runner

__version__ = "0.1.0"
__all__ = [
    "DesignError",
    "DeviceError",
    "Error",
    "FormatError",
    "Hang",
    "NotModelled",
    "Result",
    "Runner",
    "Timeout",
    "Unfinished",
    "UsageError",
]

# Imported on first use, so that the command line starts without NumPy.
_HOMES = {"Result": "aieplug.result", "Runner": "aieplug.runner"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'aieplug' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
