"""The command that launches a kernel: what its arguments mean to the firmware."""

from dataclasses import dataclass
from enum import IntEnum
from struct import Struct

from aieplug.formats.containers.xclbin import Convention, Kernel

DPU_HEADER = Struct("<II")  # 0, and the size of itself and the transaction that follows
_OPCODE_STREAM_AND_COUNT = {Convention.PLAIN: (None, 0, 1), Convention.BUFFERS_FIRST: (0, 5, 6)}


class Opcode(IntEnum):
    SEQUENCE = 1  # also what a kernel with no opcode runs
    DPU_TRANSACTION = 2  # behind a header, and with the buffers' addresses as the device sees them
    TRANSACTION = 3


@dataclass(frozen=True, slots=True)
class Layout:
    """The index of each argument."""

    opcode: int | None
    stream: int
    count: int  # of the stream's words
    buffers: tuple[int, ...]


def layout_of(kernel: Kernel) -> Layout:
    """For a kernel of an xclbin."""
    places = _OPCODE_STREAM_AND_COUNT.get(kernel.convention, (0, 1, 2))
    buffers = tuple(index for index in range(len(kernel.arguments)) if index not in places)
    return Layout(*places, buffers)
