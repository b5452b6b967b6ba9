"""A Riallto application's parameters: its .json names them, and its .seq writes them.

As built, the .seq gives each parameter the number of its port in place of a value.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE
from aieplug.errors import FormatError
from aieplug.formats.containers.xclbin import Kernel
from aieplug.formats.files.binary import WORD, to_words
from aieplug.formats.files.metadata import read_json, refusing
from aieplug.formats.streams.instructions import SEQUENCE, Instructions
from aieplug.formats.streams.parameters import Parameter
from aieplug.formats.streams.sequence import Opcode, named_tile, operations

_INSTANCE = "Riallto"  # what its builder names the instance of every kernel
_MOST_BUFFER_PORTS = 16  # which come before a kernel's first parameter


class _MemoryWrite(NamedTuple):
    tile: Tile
    offset: int
    value: int
    word: int  # where the stream holds the value


def read_parameters(data: bytes, instructions: Instructions) -> tuple[Parameter, ...]:
    """Match the ports in a .json to the stream's writes."""
    places = {(each.tile, each.value): each.word for each in _memory_writes(instructions)}
    with refusing("not Riallto metadata"):
        parameters = tuple(_parameters(read_json(data), places))
    claimed = {word for parameter in parameters for word in parameter.words}
    for (tile, number), word in places.items():
        if word not in claimed:  # the core would take the port's number for its value
            raise FormatError(
                f"the stream sets port {number} of tile {tile}, which is not a parameter here; "
                "the file is another application's, or its ports have been reordered"
            )
    return parameters


def holds_port_numbers(kernel: Kernel | None, instructions: Instructions) -> bool:
    """Whether a stream is as Riallto built it. Its denoisers are published with values instead.

    A tile's parameters lie in an array, by port, so port numbers rise in step with their addresses.
    """
    if not kernel or kernel.instance != _INSTANCE or instructions.format != SEQUENCE:
        return False
    writes = _memory_writes(instructions)
    tiles = {each.tile for each in writes}
    arrays = {(each.tile, each.offset - 4 * each.value) for each in writes}
    begin_low = {each.tile for each in writes if each.value <= _MOST_BUFFER_PORTS}
    return bool(writes) and len(arrays) == len(tiles) and begin_low == tiles


def _memory_writes(instructions: Instructions) -> list[_MemoryWrite]:
    return [
        _MemoryWrite(named_tile(words[0]), words[1], words[2], at + 2)
        for at, opcode, words in operations(to_words(instructions.data))
        if opcode is Opcode.WRITE and words[1] < COMPUTE.memory_bytes
    ]


def _parameters(metadata: Any, places: Mapping[tuple[Tile, int], int]) -> Iterator[Parameter]:
    for kernel in metadata["kernels"].values():
        if kernel["type"] != "CT":  # a compute tile
            continue
        column, row = kernel["tloc"]
        for number, port in enumerate(kernel["ports"].values()):
            word = places.get(((column, row), number))
            if port["ctype"] != "rtp" or word is None:
                continue
            name, default = str(port["name"]), port["value"]
            if not (isinstance(default, int) and -(1 << 31) <= default <= WORD):
                raise ValueError(f"port {name!r} has the value {default!r}, not a 32-bit integer")
            yield Parameter(str(kernel["name"]), name, str(port["c_dtype"]), default, (word,))
