"""A Versal design on a board: the device, its memory, and its profiling counters."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.backend import checked_timeout
from aieplug.drivers.versal.api import Api, Deadline
from aieplug.errors import DeviceError, UsageError
from aieplug.formats.code.elf import read_elfs
from aieplug.formats.containers.versal import VersalDesign, find
from aieplug.formats.files.binary import Source
from aieplug.formats.streams.parameters import checked_integer
from aieplug.log import Log, LogDecoder
from aieplug.result import Result, announced

Seconds = float | EllipsisType | None  # `...` is the runner's time-out, and None sets no limit

COUNTERS = ("running_to_idle", "start_to_bytes", "start_difference", "running_events")
BANK_BITS = 0xFFFF  # of a group ID

# What XRT may still be using when its session closes. Freeing it could crash the process.
_abandoned: list[object] = []


@dataclass(frozen=True)
class _Block:
    handle: int
    address: int
    size: int
    bank: int


class VersalSession:
    def __init__(self, design: VersalDesign, device_index: int) -> None:
        if design.xclbin is None:
            raise UsageError("this is only a Versal design's metadata; give its xclbin")
        self.design = design
        self.default_timeout: Callable[[], float | None] = lambda: None
        self.loads = 0  # what was opened under an earlier load is dead
        self.busy: set[object] = set()  # transfers and PL runs that the device has not finished
        self._handles: list[tuple[str, tuple[int, ...]]] = []  # with the function that closes each
        self._opened: dict[tuple[str, str], Any] = {}
        self._blocks: dict[int, _Block] = {}
        self._api, self._is_open = Api(), True
        self.device = self._api.open_device(device_index)
        try:
            self._load()
        except DeviceError:
            self.close()
            raise

    @property
    def api(self) -> Api:
        if not self._is_open:
            raise UsageError("the runner is closed")
        if self._api.is_blocked:
            raise DeviceError("XRT has not returned from an earlier call; close the runner")
        return self._api

    def _load(self) -> None:
        self.api.call("load the xclbin", "xrtDeviceLoadXclbin", self.device, self.design.xclbin)

    def once(self, kind: str, name: str, make: Callable[[], Any]) -> Any:
        if (kind, name) not in self._opened:
            self._opened[kind, name] = make()
        return self._opened[kind, name]

    def open(self, purpose: str, opener: str, closer: str, name: str) -> int:
        """A graph's or a kernel's handle, which is closed with the session."""
        handle: int = self.api.call(purpose, opener, self.device, self.design.uuid, name.encode())
        self._handles.append((closer, (handle,)))
        return handle

    def deadline(self, timeout: Seconds) -> Deadline:
        return Deadline(checked_timeout(self.default_timeout() if timeout is ... else timeout))

    def allocate(self, size: int, group: int = 0) -> NDArray[np.uint8]:
        """Zeroed device memory, which is freed with the last array that views it."""
        api, blocks = self.api, self._blocks
        handle = api.call(f"allocate {size:,} bytes", "xrtBOAlloc", self.device, size, 0, group)

        def free() -> None:
            blocks.pop(handle, None)
            if not api.is_blocked:
                api.release("xrtBOFree", handle)

        try:
            address = api.call("map a buffer", "xrtBOMap", handle)
        except DeviceError:
            free()
            raise
        memory = (ctypes.c_uint8 * size).from_address(address)
        # Also at exit: XRT's own clean-up of a live buffer runs after its shim is gone.
        weakref.finalize(memory, free)
        blocks[handle] = _Block(handle, address, size, group & BANK_BITS)
        ctypes.memset(memory, 0, size)
        return np.frombuffer(memoryview(memory), np.uint8)

    def block_of(self, view: NDArray[np.uint8]) -> tuple[_Block | None, int]:
        for block in list(self._blocks.values()):
            if 0 <= (offset := view.ctypes.data - block.address) < block.size:
                return block, offset
        return None, 0

    @contextmanager
    def counter(
        self, kind: str, port: str, other: str | None = None, *, size: int = 0
    ) -> Iterator[Callable[[], int]]:
        """Count at a GMIO or PLIO port for the length of a `with`, which gives the reader."""
        if kind not in COUNTERS:
            raise UsageError(f"there is no counter {kind!r}; choose {', '.join(COUNTERS)}")
        if (kind == "start_difference") != (other is not None):
            raise UsageError("the counter 'start_difference' takes two ports, and the others one")
        sizes = range(1, 1 << 32) if kind == "start_to_bytes" else range(1)
        value = checked_integer(size, sizes, f"the size of counter {kind!r}")
        first, second = (
            find(self.design.ports, name, "port").name.encode() if name else b""
            for name in (port, other)
        )
        arguments = self.device, COUNTERS.index(kind), first, second, value
        handles = self.device, self.api.call("start a counter", "xrtAIEStartProfiling", *arguments)
        entry = "xrtAIEStopProfiling", handles
        self._handles.append(entry)

        def read() -> int:
            if entry not in self._handles:
                raise UsageError("the counter has stopped: read it inside its `with`")
            return int(self.api.call("read a counter", "xrtAIEReadProfiling", *handles))

        try:
            yield read
        finally:
            if entry in self._handles and not self._api.is_blocked:
                self._handles.remove(entry)
                self._api.release(entry[0], *handles)

    def log_reader(self, log: NDArray[Any] | None, elf: Source | None) -> Callable[[], Result]:
        """Check a wait's `log` and `elf` before it waits, and make its result afterwards."""
        if log is None:
            return lambda: announced(Result("xrt", [], None, Log()))
        if elf is None and len(self.design.elfs) != 1:
            raise UsageError(
                "a Versal log's strings are in its core's ELF file: "
                "give that as `elf`, or as the only one of the runner's `elfs`"
            )
        decoder = LogDecoder(self.design.elfs[0] if elf is None else read_elfs(elf)[0])
        return lambda: announced(Result("xrt", [], None, decoder.decode(log)))

    def reset(self) -> None:
        if self._api.is_blocked or self.busy:
            raise UsageError("transfers or PL kernels are under way; wait for them before a reset")
        self._release_handles()
        self._load()

    def close(self) -> None:
        self._is_open = False
        if self.busy or self._api.is_blocked:
            _abandoned.append(self)
        else:
            self._release_handles()
            self._api.release("xrtDeviceClose", self.device)

    def _release_handles(self) -> None:
        self.loads += 1
        self._opened.clear()
        while self._handles:
            closer, handles = self._handles.pop()
            self._api.release(closer, *handles)


class Unit:
    """A part of the design that the host drives, until the design is loaded again."""

    def __init__(self, session: VersalSession) -> None:
        self._session, self._load = session, session.loads

    @property
    def _api(self) -> Api:
        api = self._session.api
        if self._load != self._session.loads:
            raise UsageError("the runner has been reset since; ask it for this part again")
        return api
