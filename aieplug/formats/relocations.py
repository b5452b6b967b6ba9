"""An object file's symbols, and the addresses that it leaves for the linker."""

from collections.abc import Mapping
from typing import NamedTuple

from aieplug.errors import FormatError
from aieplug.formats.binary import unpack
from aieplug.formats.elf_tables import (
    EXECUTE,
    RELOCATION,
    SYMBOL,
    RawSection,
    SectionKind,
    read_sections,
    string_at,
)

# By a bundle's address: the symbol that it names, and the address if that is in the same section.
References = Mapping[int, tuple[str, int | None]]

FUNCTION, NAMING_PARTS = 2, (3, 4)  # kinds of symbol; the latter name a section and a file


class RawSymbol(NamedTuple):
    name: str
    value: int
    size: int
    binding: int
    kind: int
    section: int


class RawRelocation(NamedTuple):
    offset: int
    kind: int
    symbol: RawSymbol
    addend: int


def read_symbols(table: RawSection, sections: list[RawSection]) -> list[RawSymbol]:
    return [_symbol(table, sections, number) for number in range(len(table.data) // SYMBOL.size)]


def all_symbols(sections: list[RawSection]) -> list[RawSymbol]:
    tables = (each for each in sections if each.kind == SectionKind.SYMBOLS)
    return [symbol for table in tables for symbol in read_symbols(table, sections)]


def read_relocations(sections: list[RawSection]) -> dict[int, list[RawRelocation]]:
    """By the number of the section that they change."""
    found: dict[int, list[RawRelocation]] = {}
    for table in sections:
        if table.kind != SectionKind.RELOCATIONS:
            continue
        for start in range(0, len(table.data), RELOCATION.size):
            offset, info, addend = unpack(RELOCATION, table.data, start, "a relocation")
            symbol = _symbol(_linked(table, sections), sections, info >> 8)
            signed = addend - (addend >> 31 << 32)
            found.setdefault(table.info, []).append(
                RawRelocation(offset, info & 0xFF, symbol, signed)
            )
    return found


def code_references(data: bytes) -> list[References]:
    """The references in each code section that `read_elf` gives, in its order."""
    sections = read_sections(data)
    relocations = read_relocations(sections)
    return [
        {
            offset: (symbol.name, symbol.value + addend if symbol.section == index else None)
            for offset, _, symbol, addend in relocations.get(index, ())
        }
        for index, section in enumerate(sections)
        if section.kind == SectionKind.DATA and section.flags & EXECUTE and section.data
    ]


def _symbol(table: RawSection, sections: list[RawSection], number: int) -> RawSymbol:
    name, value, size, info, home = unpack(SYMBOL, table.data, number * SYMBOL.size, "a symbol")
    text = string_at(_linked(table, sections).data, name)
    return RawSymbol(text, value, size, info >> 4, info & 0xF, home)


def _linked(section: RawSection, sections: list[RawSection]) -> RawSection:
    if section.link >= len(sections):
        raise FormatError(f"section {section.name!r} refers to one that does not exist")
    return sections[section.link]
