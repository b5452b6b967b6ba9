"""The constant strings that a core can point to, from its ELF file or from the configuration."""

import re
from collections.abc import Iterable
from itertools import chain

from aieplug.arch.devices import Tile, TileKind
from aieplug.arch.registers import split_address
from aieplug.formats.code.elf import Elf
from aieplug.formats.code.symbols import holds
from aieplug.formats.design import Design
from aieplug.formats.files.binary import to_bytes
from aieplug.formats.streams.commands import BlockWrite, Command, LoadPdi, Write

LONGEST_STRING = 4096

# Where a core sees the data memory to its south, west and north, and its own.
_WINDOWS = {0x40000: (0, -1), 0x50000: (-1, 0), 0x60000: (0, 1), 0x70000: (0, 0)}
_RUN = re.compile(b"\1+")


class Strings:
    """Initialised data, as pieces at the addresses that a core uses."""

    def __init__(self, pieces: Iterable[tuple[int, bytes]] = ()) -> None:
        self.pieces = tuple(pieces)

    def at(self, address: int) -> bytes | None:
        for start, data in self.pieces:
            if 0 <= (offset := address - start) < len(data):
                end = data.find(0, offset, offset + LONGEST_STRING + 1)
                return data[offset:end] if end >= 0 else None
        return None


def elf_strings(elf: Elf) -> Strings:
    """Chess keeps strings in sections such as .rodata.DMb.1, and Peano in .data or .rodata."""
    return Strings((each.address, each.data) for each in elf.sections if not each.is_code)


def design_strings(design: Design) -> dict[Tile, Strings]:
    """For each core with a program: its ELF file's strings, or else those loaded around it."""
    loaded = _loaded_data(design)
    found = {}
    for (column, row), program in design.programs().items():
        image = [
            (window + offset, data)
            for window, (east, north) in _WINDOWS.items()
            for offset, data in loaded.get((column + east, row + north), ())
        ]
        own = [each for each in design.elfs if holds(each, program)]
        # Cores may share code and differ in strings, so the image has the last word.
        pieces = elf_strings(own[0]).pieces if len(own) == 1 else ()
        agrees = all(_agrees(piece, other) for piece in pieces for other in image)
        found[column, row] = Strings([*pieces, *image] if agrees else image)
    return found


def _agrees(one: tuple[int, bytes], other: tuple[int, bytes]) -> bool:
    (start, early), (later_start, late) = sorted((one, other))
    shared = early[later_start - start :][: len(late)]
    return late.startswith(shared)


def _loading_commands(design: Design) -> list[Command]:
    """Ordered so that the first configuration, whose programs are the design's, prevails."""
    stream = design.instructions.commands if design.instructions else ()
    loads = [each.configuration or () for each in stream if isinstance(each, LoadPdi)]
    return list(chain(stream, *reversed(loads), design.configuration))


def _loaded_data(design: Design) -> dict[Tile, list[tuple[int, bytes]]]:
    """What the configuration writes to each compute tile's data memory, adjacent writes joined."""
    device, size = design.device, design.device.data_memory_size
    memories: dict[Tile, tuple[bytearray, bytearray]] = {}
    for command in _loading_commands(design):
        if isinstance(command, Write | BlockWrite):
            column, row, offset = split_address(command.address)
            if offset < size and device.tile_kind(row) is TileKind.CORE:
                data = to_bytes([command.value]) if isinstance(command, Write) else command.data
                data = data[: size - offset]
                if (column, row) not in memories:
                    memories[column, row] = bytearray(size), bytearray(size)
                memory, written = memories[column, row]
                memory[offset : offset + len(data)] = data
                written[offset : offset + len(data)] = b"\1" * len(data)
    return {
        tile: [(run.start(), bytes(memory[slice(*run.span())])) for run in _RUN.finditer(written)]
        for tile, (memory, written) in memories.items()
    }
