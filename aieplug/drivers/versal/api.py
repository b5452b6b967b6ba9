"""XRT's C API, through ctypes. pyxrt has no graphs, and its handles do not mix with these."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from threading import Thread
from typing import Any

from aieplug.errors import DeviceError, Timeout

TO_DEVICE, FROM_DEVICE, INTO_ARRAY, OUT_OF_ARRAY = range(4)  # directions of a sync

_LIBRARY = "libxrt_coreutil.so.2"
_SLICE = 0.05  # seconds; Ctrl-C is heard between slices
_HANDLE = c_void_p

# The result's type, and then the arguments'.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "xrtDeviceOpen": (_HANDLE, c_uint),
    "xrtDeviceLoadXclbin": (c_int, _HANDLE, c_char_p),
    "xrtDeviceClose": (c_int, _HANDLE),
    "xrtBOAlloc": (_HANDLE, _HANDLE, c_size_t, c_uint64, c_uint),
    "xrtBOMap": (c_void_p, _HANDLE),
    "xrtBOSync": (c_int, _HANDLE, c_int, c_size_t, c_size_t),
    "xrtBOFree": (c_int, _HANDLE),
    "xrtPLKernelOpen": (_HANDLE, _HANDLE, c_char_p, c_char_p),
    "xrtKernelArgGroupId": (c_int, _HANDLE, c_int),
    "xrtKernelClose": (c_int, _HANDLE),
    "xrtRunOpen": (_HANDLE, _HANDLE),
    "xrtRunSetArg": (c_int, _HANDLE, c_int),  # the value is a variable argument
    "xrtRunStart": (c_int, _HANDLE),
    "xrtRunWaitFor": (c_int, _HANDLE, c_uint),
    "xrtRunClose": (c_int, _HANDLE),
    "xrtGraphOpen": (_HANDLE, _HANDLE, c_char_p, c_char_p),
    "xrtGraphClose": (None, _HANDLE),
    "xrtGraphReset": (c_int, _HANDLE),
    "xrtGraphRun": (c_int, _HANDLE, c_int),
    "xrtGraphWait": (c_int, _HANDLE, c_uint64),
    "xrtGraphWaitDone": (c_int, _HANDLE, c_int),
    "xrtGraphSuspend": (c_int, _HANDLE),
    "xrtGraphResume": (c_int, _HANDLE),
    "xrtGraphEnd": (c_int, _HANDLE, c_uint64),
    "xrtGraphTimeStamp": (c_uint64, _HANDLE),
    "xrtGraphUpdateRTP": (c_int, _HANDLE, c_char_p, c_char_p, c_size_t),
    "xrtGraphReadRTP": (c_int, _HANDLE, c_char_p, c_void_p, c_size_t),
    "xrtSyncBOAIENB": (c_int, _HANDLE, _HANDLE, c_char_p, c_int, c_size_t, c_size_t),
    "xrtGMIOWait": (c_int, _HANDLE, c_char_p),
    "xrtAIEStartProfiling": (c_int, _HANDLE, c_int, c_char_p, c_char_p, c_uint),
    "xrtAIEReadProfiling": (c_uint64, _HANDLE, c_int),
    "xrtAIEStopProfiling": (None, _HANDLE, c_int),
}
_MANGLED = {  # XRT exports these under their C++ names only
    "xrtSyncBOAIENB": "_Z14xrtSyncBOAIENBPvS_PKc18xclBOSyncDirectionmm",
    "xrtGMIOWait": "_Z11xrtGMIOWaitPvPKc",
    "xrtAIEStartProfiling": "_Z20xrtAIEStartProfilingPviPKcS1_j",
    "xrtAIEReadProfiling": "_Z19xrtAIEReadProfilingPvi",
    "xrtAIEStopProfiling": "_Z19xrtAIEStopProfilingPvi",
}
_FAILURES: dict[Any, object] = {_HANDLE: None, c_int: -1, c_uint64: (1 << 64) - 1}
_PROBE = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).xrtDeviceOpen(int(sys.argv[2]))"


class CallFailed(DeviceError):
    """XRT refused a call."""

    errno = 0


class Api:
    def __init__(self) -> None:
        root = os.environ.get("XILINX_XRT")
        places = [Path(root, folder, _LIBRARY) for folder in ("lib", "lib64")] if root else []
        self.path = str(next((place for place in places if place.exists()), _LIBRARY))
        try:
            library = ctypes.CDLL(self.path, use_errno=True)
            self._functions = {name: library[_MANGLED.get(name, name)] for name in _FUNCTIONS}
        except (OSError, AttributeError) as error:
            raise DeviceError(
                f"a Versal design needs XRT's library: {error}; install XRT and source its setup.sh"
            ) from None
        for name, (result, *arguments) in _FUNCTIONS.items():
            self._functions[name].restype, self._functions[name].argtypes = result, arguments
        self._blocked: Thread | None = None

    def open_device(self, index: int) -> int:
        """A badly installed XRT aborts the process that opens a device, so another tries first."""
        command = [sys.executable, "-I", "-S", "-c", _PROBE, self.path, str(index)]
        probe = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if probe.returncode:
            raise DeviceError(
                f"XRT crashes on opening device {index} ({' '.join(probe.stderr.split())[-200:]}); "
                "check that XILINX_XRT names its folder"
            )
        device: int = self.call(f"open device {index}", "xrtDeviceOpen", index)
        return device

    @property
    def is_blocked(self) -> bool:
        """Whether a call that we gave up on is still inside XRT, using its handles."""
        return self._blocked is not None and self._blocked.is_alive()

    def call(self, purpose: str, name: str, *arguments: object) -> Any:
        """`purpose` completes "XRT could not ..."."""
        function = self._functions[name]
        ctypes.set_errno(0)
        result = function(*arguments)
        if function.restype and result == _FAILURES[function.restype]:
            number = abs(ctypes.get_errno())
            cause = os.strerror(number) if number else "see XRT's own message"
            error = CallFailed(f"XRT could not {purpose} ({name}: {cause})")
            error.errno = number
            raise error
        return result

    def release(self, name: str, *handles: int) -> None:
        """Nothing can be done about a failure to close, and the other handles must still go."""
        self._functions[name](*handles)

    def call_within(
        self, deadline: "Deadline", purpose: str, name: str, *arguments: object
    ) -> None:
        """Make a call that may block for ever, and has no time-out of its own."""
        errors: list[DeviceError] = []

        def attempt() -> None:
            try:
                self.call(purpose, name, *arguments)
            except DeviceError as error:
                errors.append(error)

        thread = self._blocked = Thread(target=attempt, daemon=True)
        thread.start()

        def has_returned(milliseconds: int) -> bool:
            thread.join(milliseconds / 1000)
            return not thread.is_alive()

        deadline.wait(has_returned, purpose)
        if errors:
            raise errors[0]


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._seconds = float("inf") if seconds is None else seconds
        self._end = time.monotonic() + self._seconds

    def wait(self, is_done: Callable[[int], bool], purpose: str) -> None:
        """`is_done` waits for at most the milliseconds that it is given."""
        if not any(map(is_done, self._slices())):
            raise Timeout(f"could not {purpose} within {self._seconds:g} s")

    def _slices(self) -> Iterator[int]:
        while True:  # never 0 milliseconds, which to XRT means no limit
            yield max(1, int(1000 * min(_SLICE, self._end - time.monotonic())))
            if time.monotonic() >= self._end:
                return
