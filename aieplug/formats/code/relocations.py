"""An ELF file's symbols, and the addresses that it leaves for a linker or a loader."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aieplug.errors import FormatError
from aieplug.formats.code.elf_tables import (
    EXECUTE,
    RELOCATION,
    SYMBOL,
    RawSection,
    SectionKind,
    entry_at,
    read_sections,
    string_at,
)
from aieplug.formats.files import limits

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
    addend: int  # signed


def read_symbols(
    sections: Sequence[RawSection], kind: int = SectionKind.SYMBOLS
) -> list[RawSymbol]:
    """A file has at most one table of each kind."""
    table = next((each for each in sections if each.kind == kind), None)
    if table is None:
        return []
    strings = entry_at(sections, table.link, "section").data
    symbols, characters = [], 0
    for place, value, size, info, home in SYMBOL.iter_unpack(_whole(table, SYMBOL.size)):
        name = string_at(strings, place)
        characters += len(name)
        limits.SYMBOL_NAMES.check(characters)
        symbols.append(RawSymbol(name, value, size, info >> 4, info & 0xF, home))
    return symbols


def read_relocations(
    sections: Sequence[RawSection], symbols: Sequence[RawSymbol]
) -> dict[int, list[RawRelocation]]:
    """By the number of the section that their table says they change."""
    found: dict[int, list[RawRelocation]] = {}
    for table in sections:
        if table.kind == SectionKind.RELOCATIONS:
            for offset, info, addend in RELOCATION.iter_unpack(_whole(table, RELOCATION.size)):
                symbol = entry_at(symbols, info >> 8, "symbol")
                signed = addend - (addend >> 31 << 32)
                relocation = RawRelocation(offset, info & 0xFF, symbol, signed)
                found.setdefault(table.info, []).append(relocation)
    return found


def code_references(data: bytes) -> list[References]:
    """The references in each code section that `read_elf` gives, in its order."""
    sections = read_sections(data)
    relocations = read_relocations(sections, read_symbols(sections))
    return [
        {
            offset: (symbol.name, symbol.value + addend if symbol.section == index else None)
            for offset, _, symbol, addend in relocations.get(index, ())
        }
        for index, section in enumerate(sections)
        if section.kind == SectionKind.DATA and section.flags & EXECUTE and section.data
    ]


def _whole(table: RawSection, entry_size: int) -> bytes:
    if len(table.data) % entry_size:
        raise FormatError(f"truncated: section {table.name!r} ends inside an entry")
    return table.data
