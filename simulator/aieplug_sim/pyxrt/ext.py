"""pyxrt.ext: buffers that need no group, and kernels from ELFs."""

from __future__ import annotations

from enum import Flag

from . import buffers, runs
from .calls import Size, overloads
from .contexts import device, hw_context
from .files import module


class access_mode(Flag):
    none = 0
    local = 0
    read = 1
    write = 2
    read_write = 3
    shared = 4
    process = 8
    hybrid = 16

    def __index__(self) -> int:
        return self.value


globals().update(access_mode.__members__)


class bo(buffers.bo):
    def _of_device(self, device: device, size: Size) -> None:
        self._on_device(device, size, bo.host_only, 0)

    def _of_device_for(self, device: device, size: Size, access: access_mode) -> None:
        self._of_device(device, size)

    def _of_context(self, hwctx: hw_context, size: Size) -> None:
        self._of_device(hwctx.get_device(), size)

    def _of_context_for(self, hwctx: hw_context, size: Size, access: access_mode) -> None:
        self._of_context(hwctx, size)

    __init__ = overloads(_of_device_for, _of_device, _of_context_for, _of_context)


class kernel(runs.kernel):
    def _of_module(self, hwctx: hw_context, module: module, name: str) -> None:
        self._of_xclbin(hwctx, name, module)

    def _of_context(self, hwctx: hw_context, name: str) -> None:
        self._of_full_elf(hwctx, name)

    __init__ = overloads(_of_module, _of_context)
