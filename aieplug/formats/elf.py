"""A core's program as an ELF file, linked or relocatable."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from struct import Struct
from typing import Any

from aieplug.errors import FormatError
from aieplug.formats.binary import padded, part

MAGIC = b"\x7fELF"

_MACHINE = 264
_ISAS = {1: "aie1", 2: "aie2", 3: "aie2p"}
_WRITE, _ALLOCATE, _EXECUTE = 1, 2, 4

_HEADER = Struct("<16sHHIIIIIHHHHHH")
_SEGMENT = Struct("<8I")
_SECTION = Struct("<10I")
_SYMBOL = Struct("<IIIBxH")


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str
    address: int
    size: int = 0
    is_function: bool = False


@dataclass(frozen=True, slots=True)
class Section:
    """Code or initialised data. In an object file, each section's addresses start at 0."""

    name: str
    address: int
    data: bytes = field(repr=False)
    is_code: bool
    symbols: tuple[Symbol, ...] = ()


@dataclass(frozen=True, slots=True)
class Elf:
    isa: str | None  # older Chess does not say
    sections: tuple[Section, ...]


def read_elf(data: bytes) -> Elf:
    from elftools.elf.elffile import ELFFile

    if not data.startswith(MAGIC):
        raise FormatError("not an ELF file")
    *_, machine, _, _, _, _, flags = _HEADER.unpack(part(data, 0, _HEADER.size, "the header"))[:8]
    if data[4:6] != b"\1\1" or machine not in (0, _MACHINE):
        raise FormatError(f"the ELF file is not for an AI Engine core (machine {machine})")
    try:
        sections = tuple(_sections(ELFFile(io.BytesIO(data)), data))
    except FormatError:
        raise
    except Exception as error:  # pyelftools lets many kinds through
        raise FormatError(f"the ELF file is damaged or truncated: {error}") from None
    return Elf(_ISAS.get(flags) if machine else None, sections)


def _sections(file: Any, data: bytes) -> Iterator[Section]:
    symbols: dict[int, list[Symbol]] = {}
    for table in file.iter_sections("SHT_SYMTAB"):
        for symbol in table.iter_symbols():
            kind = symbol["st_info"]["type"]
            if symbol.name and kind not in ("STT_SECTION", "STT_FILE"):
                found = Symbol(
                    symbol.name, symbol["st_value"], symbol["st_size"], kind == "STT_FUNC"
                )
                symbols.setdefault(symbol["st_shndx"], []).append(found)
    for index, section in enumerate(file.iter_sections()):
        flags, size = section["sh_flags"], section["sh_size"]
        if section["sh_type"] == "SHT_PROGBITS" and flags & (_ALLOCATE | _EXECUTE) and size:
            content = part(data, section["sh_offset"], size, f"section {section.name!r}")
            inside = tuple(symbols.get(index, ()))
            yield Section(section.name, section["sh_addr"], content, bool(flags & _EXECUTE), inside)


def write_elf(elf: Elf) -> bytes:
    """Write a linked program, with a loadable segment for each section."""
    strings = bytearray(1)
    body = bytearray(_HEADER.size + len(elf.sections) * _SEGMENT.size)

    def string(text: str) -> int:
        offset = len(strings)
        strings.extend(text.encode() + b"\0")
        return offset

    def place(data: bytes) -> tuple[int, int]:
        offset = len(body)
        body.extend(padded(data, 4))
        return offset, len(data)

    segments, headers, symbols = b"", bytes(_SECTION.size), bytes(_SYMBOL.size)
    for index, section in enumerate(elf.sections, 1):
        offset, size = place(section.data)
        address = section.address
        flags, access = (_EXECUTE, 5) if section.is_code else (_WRITE, 6)
        segments += _SEGMENT.pack(1, offset, address, address, size, size, access, 1)
        name = string(section.name)
        headers += _SECTION.pack(name, 1, _ALLOCATE | flags, address, offset, size, 0, 0, 1, 0)
        for symbol in section.symbols:
            info = 0x12 if symbol.is_function else 0x11  # a global function or object
            symbols += _SYMBOL.pack(string(symbol.name), symbol.address, symbol.size, info, index)
    strings_index = len(elf.sections) + 2
    names = string(".symtab"), string(".strtab")
    headers += _SECTION.pack(names[0], 2, 0, 0, *place(symbols), strings_index, 1, 4, _SYMBOL.size)
    headers += _SECTION.pack(names[1], 3, 0, 0, *place(bytes(strings)), 0, 0, 1, 0)
    flags = next((flags for flags, isa in _ISAS.items() if isa == elf.isa), 0)
    front = _HEADER.pack(
        *(MAGIC + b"\1\1\1", 2, _MACHINE, 1, 0, _HEADER.size, len(body), flags, _HEADER.size),
        *(_SEGMENT.size, len(elf.sections), _SECTION.size, strings_index + 1, strings_index),
    )
    return front + segments + body[len(front + segments) :] + headers
