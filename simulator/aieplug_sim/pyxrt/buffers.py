"""Buffer objects."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .calls import Size, Unsigned, overloads
from .constants import Constant, xclBOSyncDirection
from .contexts import device, hw_context
from .memory import Memory, Region

BANK_MASK = 0xFFFF  # of a group ID


class bo:
    class flags(Constant):
        normal = 0
        cacheable = 1 << 24
        svm = 1 << 27
        device_only = 1 << 28
        host_only = 1 << 29
        p2p = 1 << 30

    normal, cacheable, svm, device_only, host_only, p2p = flags
    _region: Region

    def _on_device(self, device: device, size: Size, flags: bo.flags, group: Unsigned) -> None:
        device._check_open()
        if flags not in (bo.cacheable, bo.host_only):
            raise RuntimeError(f"Bad BO type: an NPU has host_only and cacheable, not {flags.name}")
        if not size:
            raise RuntimeError("a buffer's size must be a positive number: Invalid argument")
        memory = Memory(size, flags is bo.cacheable, group & BANK_MASK)
        self._region = Region(memory, slice(0, size))

    def _in_context(self, hwctx: hw_context, size: Size, flags: bo.flags, group: Unsigned) -> None:
        self._on_device(hwctx.get_device(), size, flags, group)

    def _without_flags(self, hwctx: hw_context, size: Size, group: Unsigned) -> None:
        self._in_context(hwctx, size, bo.normal, group)

    def _within(self, parent: bo, size: Size, offset: Size, /) -> None:
        self._region = parent._region.part(size, offset, "sub buffer size and offset")

    __init__ = overloads(_on_device, _in_context, _without_flags, _within)

    @overloads
    def write(self, data: memoryview, seek: Size, /) -> None:
        if not data.contiguous:
            raise ValueError("bo.write ignores strides, so on a board it would write other data")
        region = self._region.part(data.nbytes, seek, "attempting to write past buffer size")
        region.memory.copies.host[region.span] = np.frombuffer(data.tobytes("A"), np.uint8)

    @overloads
    def read(self, size: Size, skip: Size, /) -> NDArray[np.int8]:
        region = self._region.part(size, skip, "attempting to read past buffer size")
        return region.read().view(np.int8)

    def _sync_part(self, direction: xclBOSyncDirection, size: Size, offset: Size, /) -> None:
        if direction.value > xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE.value:
            raise RuntimeError("an NPU has no GMIO to sync with: Operation not supported")
        region = self._region.part(size, offset, "Invalid BO offset and size for sync'ing")
        region.sync(to_device=direction is xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)

    def _sync(self, direction: xclBOSyncDirection, /) -> None:
        self._sync_part(direction, self.size(), 0)

    sync = overloads(_sync_part, _sync)

    def map(self) -> memoryview:
        copies = self._region.memory.copies
        copies.mapped = True
        return copies.host[self._region.span].data

    def size(self) -> int:
        return self._region.size

    def address(self) -> int:
        return self._region.address
