"""The addresses that an object file's code leaves for the linker."""

from collections.abc import Mapping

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


def code_references(data: bytes) -> list[References]:
    """The references in each code section that `read_elf` gives, in its order."""
    sections = read_sections(data)
    found: dict[int, dict[int, tuple[str, int | None]]] = {
        index: {}
        for index, section in enumerate(sections)
        if section.kind == SectionKind.DATA and section.flags & EXECUTE and section.data
    }
    for table in sections:
        if table.kind != SectionKind.RELOCATIONS or table.info not in found:
            continue
        symbols = _linked(table, sections)
        names = _linked(symbols, sections).data
        for start in range(0, len(table.data), RELOCATION.size):
            offset, info, addend = unpack(RELOCATION, table.data, start, "a relocation")
            place = (info >> 8) * SYMBOL.size
            name, value, *_, home = unpack(SYMBOL, symbols.data, place, "a symbol")
            address = value + addend if home == table.info else None
            found[table.info][offset] = string_at(names, name), address
    return list(found.values())


def _linked(section: RawSection, sections: list[RawSection]) -> RawSection:
    if section.link >= len(sections):
        raise FormatError(f"section {section.name!r} refers to one that does not exist")
    return sections[section.link]
