"""Puts a run's arrays where the device can reach them, copying only those that lie elsewhere."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aieplug.arrays import lay_out
from aieplug.errors import UsageError

Bytes = NDArray[np.uint8]

_WORD = 4  # the shim's DMA addresses whole words


class Allocation:
    """A buffer object. XRT's mapping does not keep it alive, but arrays made from this do."""

    def __init__(self, bo: Any, size: int, home: Hashable) -> None:
        self.bo, self.size, self.home = bo, size, home
        self._mapping = np.frombuffer(bo.map(), np.uint8)[:size]
        self.__array_interface__ = self._mapping.__array_interface__
        self.start = self._mapping.ctypes.data


class Argument(NamedTuple):
    bo: Any
    copy: Bytes | None  # the buffer object's memory, unless the array itself is that
    allocation: Allocation


# Device memory, or the number of the first argument that is copied to the same block; offset; size.
_Place = tuple[Allocation | int, int, int]


class DeviceMemory:
    def __init__(self, xrt: Any, device: Any, index: int) -> None:
        self._xrt, self._device = xrt, device
        self._home = xrt, index  # sessions on one board can use each other's allocations
        self._places: list[_Place] = []
        self._blocks: dict[tuple[int, int], Allocation] = {}
        self._arguments: list[Argument] = []

    def allocate(self, size: int) -> Allocation:
        # Group 0 is the host's bank. A buffer made on the device outlives any context.
        bo = self._xrt.bo(self._device, max(size, _WORD), self._xrt.bo.host_only, 0)
        return Allocation(bo, size, self._home)

    def arguments(self, buffers: Sequence[Bytes]) -> list[Argument]:
        """The same list as last time, if the same buffer objects will do."""
        places, sizes = self._place(buffers, self._home)
        if any(offset % _WORD for _, offset, _ in places):
            places, sizes = self._place(buffers, None)  # a copy starts on a word
        if places != self._places:
            blocks = {key: self._blocks.get(key) or self.allocate(key[1]) for key in sizes.items()}
            self._arguments = [
                self._argument(index, blocks[owner, sizes[owner]], offset, size, copied=True)
                if isinstance(owner, int)
                else self._argument(index, owner, offset, size, copied=False)
                for index, (owner, offset, size) in enumerate(places)
            ]
            self._places, self._blocks = places, blocks
        return self._arguments

    def _place(
        self, buffers: Sequence[Bytes], home: Hashable
    ) -> tuple[list[_Place], dict[int, int]]:
        """Arrays from `home` stay put. Also returns the size of each block that the others need."""
        places: dict[int, _Place] = {}
        elsewhere = {}
        for index, buffer in enumerate(buffers):
            owner = buffer.base
            while isinstance(owner, np.ndarray):
                owner = owner.base
            if len(buffer) and isinstance(owner, Allocation) and owner.home == home:
                places[index] = owner, buffer.ctypes.data - owner.start, len(buffer)
            else:
                elsewhere[index] = buffer
        copies, sizes = lay_out(elsewhere)
        for index, (block, offset) in copies.items():
            places[index] = block, offset, len(buffers[index])
        return [places[index] for index in range(len(buffers))], sizes

    def _argument(
        self, index: int, allocation: Allocation, offset: int, size: int, *, copied: bool
    ) -> Argument:
        if offset % _WORD:
            raise UsageError(
                f"buffer {index} begins {offset} bytes into an array that it overlaps; "
                f"a board needs a multiple of {_WORD}"
            )
        bo = allocation.bo if size == allocation.size else self._xrt.bo(allocation.bo, size, offset)
        copy = np.asarray(allocation)[offset : offset + size] if copied else None
        return Argument(bo, copy, allocation)
