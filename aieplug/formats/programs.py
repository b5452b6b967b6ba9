"""The machine code that a configuration loads into each core."""

from collections.abc import Iterable

from aieplug.arch.devices import NPU1, NPU2, Device, Tile
from aieplug.arch.registers import PROGRAM_MEMORY, split_address
from aieplug.errors import FormatError
from aieplug.formats.binary import to_bytes
from aieplug.formats.commands import BlockWrite, Command, Write

_AIE2_NO_OPS, _AIE2P_NO_OPS = b"\1\0" * 4, b"\0\0" * 4


def core_programs(commands: Iterable[Command], device: Device) -> dict[Tile, bytes]:
    """Return each core's program memory, from address 0 to the last byte written."""
    programs: dict[Tile, bytearray] = {}
    for command in commands:
        if not isinstance(command, Write | BlockWrite):
            continue
        column, row, offset = split_address(command.address)
        if offset in PROGRAM_MEMORY and row > device.memory_tile_rows and column < device.columns:
            start = offset - PROGRAM_MEMORY.start
            data = to_bytes([command.value]) if isinstance(command, Write) else command.data
            program = programs.setdefault((column, row), bytearray())
            program.extend(bytes(max(0, start - len(program))))
            program[start : start + len(data)] = data
    return {tile: bytes(programs[tile]) for tile in sorted(programs)}


def device_of_code(commands: Iterable[Command]) -> Device | None:
    """Tell the NPUs apart by the no-ops in delay slots, since no field of an xclbin does."""
    programs = core_programs(commands, NPU2).values()
    if any(_AIE2_NO_OPS in program for program in programs):
        return NPU1
    if any(_AIE2P_NO_OPS in program and not _is_aie2(program) for program in programs):
        return NPU2
    return None


def _is_aie2(program: bytes) -> bool:
    from aieplug.arch.isa import load_isa

    isa, address, code = load_isa(NPU1.isa), 0, program + bytes(16)
    try:
        while address < len(program):
            address += isa.decode(code, address).size
    except FormatError:
        return False
    return True
