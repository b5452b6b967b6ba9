"""The machine code that a configuration loads into each core."""

from collections.abc import Iterable
from contextlib import suppress

from aieplug.arch.devices import NPU1, NPU2, Device, Tile
from aieplug.arch.registers import PROGRAM_MEMORY, split_address
from aieplug.errors import FormatError
from aieplug.formats.files.binary import to_bytes
from aieplug.formats.streams.commands import BlockWrite, Command, LoadPdi, Write

_UNWRITTEN = bytes(16)  # the longest bundle
_NO_OPS = ((NPU1, b"\1\0" * 4), (NPU2, b"\0\0" * 4))


def core_programs(commands: Iterable[Command], device: Device) -> dict[Tile, bytes]:
    """Return each core's program memory, from address 0 to the last byte written.

    Where a later PDI gives a core another program, it is the first that is returned.
    """
    programs: dict[Tile, bytearray] = {}
    finished: set[Tile] = set()
    for command in commands:
        if isinstance(command, LoadPdi):
            finished.update(programs)
        if not isinstance(command, Write | BlockWrite):
            continue
        column, row, offset = split_address(command.address)
        is_core = row > device.memory_tile_rows and column < device.columns
        if offset in PROGRAM_MEMORY and is_core and (column, row) not in finished:
            start = offset - PROGRAM_MEMORY.start
            data = to_bytes([command.value]) if isinstance(command, Write) else command.data
            program = programs.setdefault((column, row), bytearray())
            program.extend(bytes(max(0, start - len(program))))
            program[start : start + len(data)] = data
    return {tile: bytes(programs[tile]) for tile in sorted(programs)}


def whole_program(program: bytes, isa_name: str) -> bytes:
    """With the zeros that end its last bundle, which a configuration may leave out."""
    from aieplug.arch.disassembler import bundles
    from aieplug.arch.isa import load_isa

    padded = program + _UNWRITTEN
    with suppress(FormatError):  # whoever decodes it will say where
        for bundle in bundles(padded, load_isa(isa_name)):
            if (end := bundle.address + bundle.size) >= len(program):
                return padded[: end if bundle.address < len(program) else len(program)]
    return program


def device_of_code(commands: Iterable[Command], likely: Device = NPU1) -> Device | None:
    """Tell the NPUs apart by their code, since no field of an xclbin does.

    No-ops are a quick sign. Where they speak against the likely device, the code is decoded.
    """
    programs = set(core_programs(commands, NPU2).values())
    signs = (device for device, no_ops in _NO_OPS if any(no_ops in each for each in programs))
    sign = next(signs, None)
    if sign in (None, likely):
        return sign
    if all(map(_is_aie2, programs)):
        return NPU1 if sign is NPU1 else None  # zeros may be mere padding
    return NPU2


def _is_aie2(program: bytes) -> bool:
    from aieplug.arch.isa import load_isa

    isa, address, code = load_isa(NPU1.isa), 0, program + _UNWRITTEN
    try:
        while address < len(program):
            address += isa.decode(code, address).size
    except FormatError:
        return False
    return True
