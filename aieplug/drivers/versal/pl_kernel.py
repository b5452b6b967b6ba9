"""A Versal design's kernels in programmable logic."""

import ctypes
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.drivers.versal.api import CallFailed
from aieplug.drivers.versal.session import Seconds, Unit, VersalSession
from aieplug.drivers.versal.transfer import Transfer
from aieplug.errors import DeviceError, UsageError
from aieplug.formats.containers.versal import Argument, Passing, PlKernel, find
from aieplug.formats.files.binary import Source
from aieplug.formats.streams.parameters import checked_integer
from aieplug.result import Result

_COMPLETED = 4
_FAILED = {5: "error", 6: "abort", 9: "no response", 10: "kernel error", 11: "kernel crash"}


def open_pl_kernel(session: VersalSession, name: str | None) -> "Kernel":
    layout = find(session.design.kernels, name, "PL kernel")
    found: Kernel = session.once("kernel", layout.name, lambda: Kernel(session, layout))
    return found


class Kernel(Unit):
    """One instance of a kernel in the programmable logic."""

    def __init__(self, session: VersalSession, layout: PlKernel) -> None:
        super().__init__(session)
        self.layout = layout
        self._label = f"PL kernel {layout.name!r}"
        instance = f"{layout.alias}:{{{layout.name}}}"
        self._handle = session.open(
            f"open {self._label}", "xrtPLKernelOpen", "xrtKernelClose", instance
        )

    def start(self, *values: NDArray[Any] | float) -> "KernelRun":
        """Start it with its arrays and numbers in order, leaving out its streams."""
        api, arguments = self._api, self.layout.arguments
        if len(values) != len(arguments):
            names = ", ".join(each.name for each in arguments)
            raise UsageError(
                f"{self._label} takes {len(arguments)} arguments ({names}), not {len(values)}"
            )
        passed = list(map(self._passed, arguments, values))
        purpose = f"start {self._label}"
        handle = api.call(purpose, "xrtRunOpen", self._handle)
        try:
            for argument, value in zip(arguments, passed, strict=True):
                raw = ctypes.c_void_p(value.handle) if isinstance(value, Transfer) else value
                api.call(purpose, "xrtRunSetArg", handle, argument.index, raw)
            api.call(purpose, "xrtRunStart", handle)
        except CallFailed:
            api.release("xrtRunClose", handle)
            raise
        transfers = [each for each in passed if isinstance(each, Transfer)]
        return KernelRun(self._session, self._label, handle, transfers)

    def _passed(self, argument: Argument, value: Any) -> object:
        """In the type that XRT takes from its variable arguments."""
        what = f"argument {argument.name!r} of {self._label}"
        if argument.passing is not Passing.SCALAR:
            if not isinstance(value, np.ndarray):
                raise UsageError(f"{what} takes a NumPy array, not {type(value).__name__}")
            purpose = f"find the memory for {what}"
            group = self._api.call(purpose, "xrtKernelArgGroupId", self._handle, argument.index)
            return Transfer(self._session, value, group, whole=True)
        if argument.c_type in ("float", "double"):
            if not isinstance(value, Real):
                raise UsageError(f"{what} takes a number, not {value!r}")
            return ctypes.c_double(float(value))
        if not 0 < argument.size <= 8 or argument.c_type.endswith("*"):
            raise UsageError(f"{what} is a {argument.c_type}, which XRT's C API cannot pass")
        bits = 8 * argument.size
        number = checked_integer(value, range(-(1 << bits - 1), 1 << bits), what)
        return ctypes.c_uint32(number) if bits == 32 else ctypes.c_uint64(number)


class KernelRun(Unit):
    def __init__(
        self, session: VersalSession, label: str, handle: int, transfers: list[Transfer]
    ) -> None:
        super().__init__(session)
        self._label, self._handle, self._transfers = label, handle, transfers
        self._state = 0
        session.busy.add(self)

    def wait(
        self, *, log: NDArray[Any] | None = None, elf: Source | None = None, timeout: Seconds = ...
    ) -> Result:
        """Wait for the kernel to finish, and bring its arrays up to date."""
        result, deadline = self._session.log_reader(log, elf), self._session.deadline(timeout)
        if self in self._session.busy:
            deadline.wait(self._is_done, f"finish {self._label}")
            self._session.busy.remove(self)
            self._api.release("xrtRunClose", self._handle)
            while self._transfers:
                self._transfers.pop().finish()
        if self._state != _COMPLETED:
            raise DeviceError(f"{self._label} failed, in XRT's state {_FAILED[self._state]!r}")
        return result()

    def _is_done(self, milliseconds: int) -> bool:
        purpose = f"wait for {self._label}"
        self._state = self._api.call(purpose, "xrtRunWaitFor", self._handle, milliseconds)
        return self._state == _COMPLETED or self._state in _FAILED
