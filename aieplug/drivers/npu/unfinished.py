"""Waits for runs, and keeps alive those that are given up.

XRT cannot stop a run, and aborts the process if one is destroyed before it ends.
"""

import atexit
import ctypes
import time
from typing import Any

_SLICE_MS = 10  # pyxrt holds the GIL as it waits, which keeps out other threads and Ctrl-C

COMPLETED, ABORT, TIMEOUT = 4, 6, 8
_SUBMITTED = 7

_kept: dict[Any, object] = {}  # each run, and all that it uses


def wait(run: Any, deadline: float) -> int | None:
    """The run's final state, or None if it is still running at that `time.monotonic()`."""
    while True:
        left = 1000 * (deadline - time.monotonic())
        state = int(run.wait(_SLICE_MS if left > _SLICE_MS else max(1, int(left))))
        if state == TIMEOUT:  # either our slice ran out, or the watchdog ended the command
            state = int(run.state())
        if _is_final(state):
            return state
        if time.monotonic() >= deadline:
            return None


def keep(run: Any, resources: object) -> None:
    _kept[run] = resources


def release_finished() -> None:
    for run in list(_kept):
        if _is_final(int(run.state())):
            _kept.pop(run, None)


def _is_final(state: int) -> bool:
    return state >= COMPLETED and state != _SUBMITTED


@atexit.register
def _outlast_the_interpreter() -> None:
    """The operating system's driver cleans up after those that still run."""
    if _kept:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_kept.items())))
