"""Buffers' memory. The host and the device each have a copy, so a missing sync shows."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from .messages import caller, warn

Bytes = NDArray[np.uint8]

_HEAP_BYTES, _HEAP_ALIGNMENT = 64 << 20, 32 << 10  # of cacheable buffers
_FIRST_ADDRESS = 0x7F00_0000_0000  # like a process's own, which is what an NPU uses


@dataclass(eq=False)
class Copies:
    host: Bytes
    device: Bytes
    synced: Bytes  # as of each byte's last sync, which tells who has changed it since
    made_at: tuple[str, int]
    role: str = ""  # in the last run
    mapped: bool = False
    awaits_first_fetch: bool | None = None  # None until a run has used it
    overwritten: bool = False  # the last run's results were, by a sync in the wrong direction

    @property
    def name(self) -> str:
        file, line = self.made_at
        role = f" in {self.role}" if self.role else ""
        return f"the buffer{role} ({len(self.host):,} bytes, made at {Path(file).name}:{line})"

    def report_unfetched(self) -> None:
        """Reads through a mapping cannot be seen, so this waits for the buffer's end."""
        if self.mapped and self.awaits_first_fetch and not np.array_equal(self.device, self.synced):
            warn(
                f"the device wrote to {self.name}, which was never synced from the device; "
                "whatever the host read from it was stale",
                self.made_at,
            )
        elif self.mapped and self.awaits_first_fetch:
            self.report_overwritten(self.made_at)

    def report_overwritten(self, place: tuple[str, int] | None = None) -> None:
        if self.overwritten:
            warn(f"{self.name} was synced to the device instead of from it, so it is stale", place)


class Memory:
    """That of a buffer object and its sub-buffers."""

    _live: ClassVar[weakref.WeakSet[Memory]] = weakref.WeakSet()
    _next_address = _FIRST_ADDRESS
    _lock = Lock()

    def __init__(self, size: int, cacheable: bool, bank: int) -> None:
        self.bank, self.cacheable = bank, cacheable
        self.heap_bytes = size + -size % _HEAP_ALIGNMENT if cacheable else 0
        self.clones: list[Memory] = []
        with self._lock:
            if cacheable and self.heap_bytes + sum(m.heap_bytes for m in self._live) > _HEAP_BYTES:
                raise RuntimeError("Cannot allocate memory: cacheable buffers share 64 MiB")
            try:
                host, device, synced = (np.zeros(size, np.uint8) for _ in range(3))
            except (MemoryError, ValueError):
                raise RuntimeError(f"Cannot allocate memory: {size:,} bytes") from None
            self.copies = Copies(host, device, synced, caller())
            self.address = Memory._next_address
            Memory._next_address += size + -size % _HEAP_ALIGNMENT + _HEAP_ALIGNMENT
            self._live.add(self)
        weakref.finalize(self, self.copies.report_unfetched)

    @classmethod
    def at(cls, address: int) -> Memory | None:
        with cls._lock:
            found = (m for m in cls._live if 0 <= address - m.address < len(m.copies.host))
            return next(found, None)


@dataclass(frozen=True, eq=False)
class Region:
    memory: Memory = field(repr=False)
    span: slice

    @property
    def size(self) -> int:
        return int(self.span.stop - self.span.start)

    @property
    def address(self) -> int:
        return int(self.memory.address + self.span.start)

    @property
    def on_device(self) -> Bytes:
        return self.memory.copies.device[self.span]

    def part(self, size: int, offset: int, complaint: str) -> Region:
        if offset + size > self.size:
            raise RuntimeError(f"{complaint}: Invalid argument")
        start = self.span.start + offset
        return Region(self.memory, slice(start, start + size))

    def sync(self, to_device: bool) -> None:
        copies, span = self.memory.copies, self.span
        if to_device:
            unfetched = not np.array_equal(copies.device[span], copies.synced[span])
            untouched = np.array_equal(copies.host[span], copies.synced[span])
            copies.overwritten = untouched and (unfetched or copies.overwritten)
            copies.device[span] = copies.synced[span] = copies.host[span]
        else:
            copies.host[span] = copies.synced[span] = copies.device[span]
            copies.awaits_first_fetch = False

    def lend(self, role: str) -> None:
        """A run is about to use it."""
        copies = self.memory.copies
        copies.role, copies.overwritten = role, False
        if copies.awaits_first_fetch is None:
            copies.awaits_first_fetch = True
        if not np.array_equal(copies.host[self.span], copies.synced[self.span]):
            warn(f"{copies.name} was written but not synced to the device, which sees stale data")

    def read(self) -> Bytes:
        copies = self.memory.copies
        if not np.array_equal(copies.device[self.span], copies.synced[self.span]):
            warn(f"{copies.name} is read without a sync from the device, so the data is stale")
        copies.report_overwritten()
        return copies.host[self.span].copy()
