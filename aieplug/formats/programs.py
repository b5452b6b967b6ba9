"""The machine code that a configuration loads into each core."""

from collections.abc import Iterable

from aieplug.arch.devices import Device, Tile, TileKind
from aieplug.formats.binary import to_bytes
from aieplug.formats.commands import BlockWrite, Command, Write, split_address

PROGRAM_MEMORY = 0x20000


def core_programs(commands: Iterable[Command], device: Device) -> dict[Tile, bytes]:
    """Return each core's program memory, from address 0 to the last byte written."""
    programs: dict[Tile, bytearray] = {}
    for command in commands:
        if not isinstance(command, Write | BlockWrite):
            continue
        column, row, offset = split_address(command.address)
        start = offset - PROGRAM_MEMORY
        if 0 <= start < device.program_memory_size and device.tile_kind(row) is TileKind.CORE:
            data = to_bytes([command.value]) if isinstance(command, Write) else command.data
            program = programs.setdefault((column, row), bytearray())
            program.extend(bytes(max(0, start - len(program))))
            program[start : start + len(data)] = data
    return {tile: bytes(programs[tile]) for tile in sorted(programs)}
