"""Turns a run's NumPy arrays into the flat bytes that a backend takes."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from aieplug.errors import UsageError
from aieplug.formats.streams.buffers import BufferUse

_BYTE = np.dtype(np.uint8)
_LARGEST_BUFFER = 1 << 48


def allocate_array(
    allocate: Callable[[int], NDArray[np.uint8]], shape: int | Sequence[int], dtype: DTypeLike
) -> NDArray[Any]:
    """An array over the bytes that `allocate` gives."""
    try:
        lengths = [operator.index(length) for length in np.atleast_1d(shape)]
        element = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise UsageError(f"a buffer needs a shape and a NumPy type: {error}") from None
    if element.hasobject or not element.isnative or not element.itemsize:
        raise UsageError(f"a device cannot hold elements of type {element}")
    if min(lengths, default=1) < 1:
        raise UsageError(f"a buffer's lengths must be positive, not {shape}")
    size = math.prod(lengths) * element.itemsize
    if size > _LARGEST_BUFFER:
        raise UsageError(f"a buffer of {size:,} bytes is beyond a device's 48-bit addresses")
    try:
        return np.ndarray(lengths, element, allocate(size))
    except MemoryError:
        raise UsageError(f"there is not enough memory for a buffer of {size:,} bytes") from None


def lay_out(
    buffers: Mapping[int, NDArray[np.uint8]],
) -> tuple[dict[int, tuple[int, int]], dict[int, int]]:
    """Plan copies of numbered buffers. Those that overlap share a block, and overlap there too.

    Returns each buffer's block and offset, and each block's size. A block has the number of its
    first buffer.
    """
    places, sizes = {}, {}
    block = base = end = 0
    for start, number in sorted((each.ctypes.data, number) for number, each in buffers.items()):
        size = len(buffers[number])
        if not size:
            places[number], sizes[number] = (number, 0), 0
            continue
        if start >= end:
            block, base = number, start
        end = max(end, start + size)
        places[number], sizes[block] = (block, start - base), end - base
    return places, sizes


def clear_part(
    name: str, part: NDArray[Any], arrays: Sequence[object], uses: Sequence[BufferUse]
) -> None:
    """Zero a run's log or trace, or what an earlier run left there would be read again."""
    holders = [
        uses[index] if index < len(uses) else BufferUse()
        for index, array in enumerate(arrays)
        if isinstance(part, np.ndarray) and isinstance(array, np.ndarray)
        if np.may_share_memory(part, array)
    ]
    if not holders:
        raise UsageError(
            f"{name} must be one of the run's arrays, or a slice of one, and not empty"
        )
    if not part.flags.writeable or all(use.read and not use.written for use in holders):
        raise UsageError(f"{name} lies in an input, where the design cannot write it")
    part[...] = 0


class HostBuffers:
    """Views of the arrays where their memory is in order, and copies where it is not."""

    __slots__ = ("_copies", "buffers", "warnings")

    def __init__(self, arrays: Sequence[object], uses: Sequence[BufferUse]) -> None:
        self._copies: dict[int, tuple[NDArray[Any], NDArray[Any], bytes]] = {}
        self.buffers = [self._flatten(index, array) for index, array in enumerate(arrays)]
        if len(arrays) < len(uses):
            raise UsageError(
                f"too few buffers: the design uses {len(uses)}, and {len(arrays)} were given"
            )
        self.warnings: list[str] = []
        for index, (buffer, use) in enumerate(zip(self.buffers, uses, strict=False)):
            if len(buffer) < use.size:
                raise UsageError(
                    f"buffer {index} is too small: it has {len(buffer)} bytes, "
                    f"and the design {'writes' if use.written else 'reads'} {use.size}"
                )
            if use.written and not buffer.flags.writeable:
                raise UsageError(f"buffer {index} is read-only, but the design writes to it")
            if 0 < 2 * use.capacity <= len(buffer):
                self._doubt_type(index, arrays[index], use)

    def _doubt_type(self, index: int, array: Any, use: BufferUse) -> None:
        """NumPy's default types are wider than a design's, and give nonsense without an error."""
        if array.dtype.type in (np.int64, np.float64):
            self.warnings.append(
                f"buffer {index} is {array.dtype.name}, and the design moves only {use.capacity} "
                f"of its {array.nbytes} bytes; it probably needs a narrower type"
            )

    def _flatten(self, index: int, given: object) -> NDArray[np.uint8]:
        if not isinstance(given, np.ndarray):
            raise UsageError(f"buffer {index} must be a NumPy array, not {type(given).__name__}")
        array = np.asarray(given)
        if array.dtype.hasobject:
            raise UsageError(f"buffer {index} holds Python objects, which a device cannot read")
        if not (array.flags.c_contiguous and array.dtype.isnative):
            if id(given) not in self._copies:
                copy = array.astype(array.dtype.newbyteorder("="), order="C")
                copy.flags.writeable = array.flags.writeable
                self._copies[id(given)] = array, copy, copy.tobytes()
            array = self._copies[id(given)][1]
        return array.ravel().view(_BYTE)

    def copy_back(self) -> None:
        for array, copy, before in self._copies.values():
            # An unchanged input is left alone, since it may share memory with an output.
            if copy.tobytes() != before:
                array[...] = copy
