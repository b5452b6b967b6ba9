"""The tables of a 32-bit little-endian ELF file, whatever its sections mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from struct import Struct
from typing import NamedTuple, TypeVar

from aieplug.errors import FormatError
from aieplug.formats.files import limits
from aieplug.formats.files.binary import padded, part, unpack

MAGIC = b"\x7fELF"

HEADER = Struct("<16sHHIIIIIHHHHHH")
SEGMENT = Struct("<8I")
SECTION = Struct("<10I")
SYMBOL = Struct("<IIIBxH")  # name, value, size, binding and kind, section
RELOCATION = Struct("<III")  # offset, symbol << 8 | type, addend

WRITE, ALLOCATE, EXECUTE = 1, 2, 4
UNDEFINED, ABSOLUTE, COMMON = 0, 0xFFF1, 0xFFF2  # in place of a symbol's section
RELOCATABLE, EXECUTABLE = 1, 2  # kinds of file
# A symbol's binding and kind, as one byte.
GLOBAL_OBJECT, GLOBAL_FUNCTION, WEAK_OBJECT, WEAK_FUNCTION = 0x11, 0x12, 0x21, 0x22
_LONGEST_NAME = 4096
_IDENTITY = MAGIC + bytes([1, 1, 1])  # 32 bits, little-endian, version 1
_LOADED, _READ_AND_EXECUTE, _READ_AND_WRITE = 1, 5, 6  # a segment's kind, and its access

_T = TypeVar("_T")


class Header(NamedTuple):
    identity: bytes
    kind: int
    machine: int
    version: int
    entry: int
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_size: int
    segments: int
    section_size: int
    sections: int
    names_section: int


class SectionKind(IntEnum):
    DATA = 1
    SYMBOLS = 2
    STRINGS = 3
    RELOCATIONS = 4
    NOTE = 7
    NO_DATA = 8
    DYNAMIC_SYMBOLS = 11
    GROUP = 17


_ENTRY_SIZES: dict[int, int] = {
    SectionKind.SYMBOLS: SYMBOL.size,
    SectionKind.DYNAMIC_SYMBOLS: SYMBOL.size,
    SectionKind.RELOCATIONS: RELOCATION.size,
    SectionKind.GROUP: 4,
}


@dataclass(slots=True)
class RawSection:
    name: str
    kind: int
    data: bytes = b""
    link: int = 0
    info: int = 0
    flags: int = 0  # one that is to be allocated gets a segment of its own
    address: int = 0
    alignment: int = 1  # as read
    size: int = 0  # as read: a section may have a size and no data


class Strings:
    """A string table being made."""

    def __init__(self) -> None:
        self._data = bytearray(1)

    def add(self, text: str) -> int:
        offset = len(self._data)
        self._data += text.encode() + b"\0"
        return offset

    @property
    def data(self) -> bytes:
        return bytes(self._data)


def string_at(table: bytes, offset: int) -> str:
    return table[offset : offset + _LONGEST_NAME].partition(b"\0")[0].decode(errors="replace")


def entry_at(table: Sequence[_T], index: int, what: str) -> _T:
    if index >= len(table):
        raise FormatError(f"the ELF file refers to {what} {index}, which it lacks")
    return table[index]


def read_header(data: bytes) -> Header:
    if not data.startswith(MAGIC):
        raise FormatError("not an ELF file")
    if not data.startswith(_IDENTITY[:-1]):
        raise FormatError("the ELF file is not for an AI Engine: it is not 32-bit little-endian")
    return Header(*unpack(HEADER, data, 0, "the ELF header"))


def read_sections(data: bytes) -> list[RawSection]:
    header = read_header(data)
    listed = part(data, header.sections_at, header.sections * SECTION.size, "the section table")
    table = list(SECTION.iter_unpack(listed))
    _, _, _, _, offset, size, *_ = entry_at(table, header.names_section, "section")
    names = part(data, offset, size, "the sections' names")
    sections, unclaimed = [], len(data)
    for name, kind, flags, address, offset, size, link, info, alignment, _ in table:
        content = b"" if kind == SectionKind.NO_DATA else part(data, offset, size, "a section")
        unclaimed -= len(content)
        if unclaimed < 0:
            raise FormatError("the ELF file's sections overlap")
        name = string_at(names, name)
        sections.append(
            RawSection(name, kind, content, link, info, flags, address, alignment, size)
        )

    def entries(*kinds: int) -> int:
        return sum(len(x.data) // _ENTRY_SIZES[x.kind] for x in sections if x.kind in kinds)

    limits.SYMBOLS.check(entries(SectionKind.SYMBOLS, SectionKind.DYNAMIC_SYMBOLS))
    limits.RELOCATIONS.check(entries(SectionKind.RELOCATIONS))
    return sections


def write_sections(
    sections: Sequence[RawSection], abi: bytes = b"", *, machine: int, flags: int = 0
) -> bytes:
    """An executable file. `sections` begin with the null one; a table of their names is added."""
    names = Strings()
    offsets = [names.add(name) for name in (*(each.name for each in sections[1:]), ".shstrtab")]
    listed = [*sections[1:], RawSection(".shstrtab", SectionKind.STRINGS, names.data)]
    loaded = sum(bool(section.flags & ALLOCATE) for section in listed)
    start = HEADER.size + loaded * SEGMENT.size
    segments, body, table = bytearray(), bytearray(), bytearray(SECTION.size)
    for name, each in zip(offsets, listed, strict=True):
        offset, size, address = start + len(body), len(each.data), each.address
        body += padded(each.data, 4)
        if each.flags & ALLOCATE:
            access = _READ_AND_EXECUTE if each.flags & EXECUTE else _READ_AND_WRITE
            segments += SEGMENT.pack(_LOADED, offset, address, address, size, size, access, 1)
        entry = _ENTRY_SIZES.get(each.kind, 0)
        table += SECTION.pack(
            *(name, each.kind, each.flags, address, offset, size),
            *(each.link, each.info, 4 if entry else 1, entry),
        )
    header = Header(
        identity=_IDENTITY + abi,
        kind=EXECUTABLE,
        machine=machine,
        version=1,
        entry=0,
        segments_at=HEADER.size if loaded else 0,
        sections_at=start + len(body),
        flags=flags,
        size=HEADER.size,
        segment_size=SEGMENT.size,
        segments=loaded,
        section_size=SECTION.size,
        sections=len(listed) + 1,
        names_section=len(listed),
    )
    return HEADER.pack(*header) + segments + body + table
