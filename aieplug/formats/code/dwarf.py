"""Writes a program's source lines as DWARF 4, which any ELF tool reads."""

import struct
from collections.abc import Sequence

from aieplug.arch.objects import SourceLine
from aieplug.formats.code.elf_tables import RawSection, SectionKind

_VERSION = 4
_COPY, _ADVANCE_LINE, _SET_FILE = b"\1", b"\3", b"\4"
_SET_ADDRESS, _END_SEQUENCE = b"\0\5\2", b"\0\1\1"
# The instruction size, operations in one, is_stmt, line base and range, and the first special
# opcode; then the operand counts of the standard opcodes.
_PARAMETERS = struct.pack("<BBBbBB", 1, 1, 1, -5, 14, 13) + bytes(
    [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1]
)
# A compile unit with no children, and the forms of its name, stmt_list, low_pc and high_pc.
_ABBREVIATIONS = bytes([1, 0x11, 0, 0x03, 0x08, 0x10, 0x17, 0x11, 0x01, 0x12, 0x01, 0, 0, 0])


def line_sections(lines: Sequence[SourceLine], end: int) -> list[RawSection]:
    """`lines` rise by address, and the code ends at `end`. Readers find them through a unit."""
    files = {name: number for number, name in enumerate(dict.fromkeys(x.file for x in lines), 1)}
    header = _PARAMETERS + b"\0" + b"".join(name.encode() + bytes(4) for name in files) + b"\0"
    program, current = bytearray(), 1
    for address, file, line in lines:
        program += _SET_ADDRESS + struct.pack("<I", address) + _SET_FILE + _leb128(files[file])
        program += _ADVANCE_LINE + _leb128(line - current) + _COPY
        current = line
    program += _SET_ADDRESS + struct.pack("<I", end) + _END_SEQUENCE
    unit = struct.pack("<HIBB", _VERSION, 0, 4, 1) + lines[0].file.encode() + b"\0"
    contents = {
        ".debug_line": _sized(struct.pack("<H", _VERSION) + _sized(header) + program),
        ".debug_info": _sized(unit + struct.pack("<III", 0, lines[0].address, end)),
        ".debug_abbrev": _ABBREVIATIONS,
    }
    return [RawSection(name, SectionKind.DATA, data) for name, data in contents.items()]


def _sized(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def _leb128(value: int) -> bytes:
    """The signed form, which an unsigned reader also takes for a positive number."""
    if -0x40 <= value < 0x40:
        return bytes([value & 0x7F])
    return bytes([value & 0x7F | 0x80]) + _leb128(value >> 7)
