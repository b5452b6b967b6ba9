"""Reads the relocatable ELF files of Peano and Chess. Relocation types are from llvm-aie's lld."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from aieplug.arch.objects import Binding, Definition, ObjectFile, ObjectSection, Relocation
from aieplug.errors import FormatError, NotModelled
from aieplug.formats.code.elf import isa_of
from aieplug.formats.code.elf_tables import (
    ABSOLUTE,
    ALLOCATE,
    COMMON,
    EXECUTE,
    RELOCATABLE,
    RawSection,
    read_header,
    read_sections,
)
from aieplug.formats.code.relocations import (
    FUNCTION,
    NAMING_PARTS,
    RawRelocation,
    RawSymbol,
    read_relocations,
    read_symbols,
)

_BINDINGS: Mapping[int, Binding] = {0: "local", 1: "global", 2: "weak"}
_ADDRESS_SPACE = 1 << 20


class _Types(NamedTuple):
    """There is one for each place in each bundle format, which the instruction table also knows."""

    jump: range
    move: range
    word: range


_TYPES = {
    "aie2": _Types(range(9), range(41, 50), range(50, 54)),
    "aie2p": _Types(range(8), range(41, 49), range(62, 66)),
}


def read_object(data: bytes, name: str = "object") -> ObjectFile:
    try:
        return _read(data, name)
    except (FormatError, NotModelled) as error:
        raise type(error)(f"{name}: {error}") from None


def _read(data: bytes, name: str) -> ObjectFile:
    isa = isa_of(data) or "aie2"  # the Chess that names none came before AIE2P
    if isa not in _TYPES:
        raise NotModelled(f"{isa} objects cannot be linked, only {' and '.join(_TYPES)}")
    if read_header(data).kind != RELOCATABLE:
        raise FormatError("this ELF file is already linked; give the object (.o) that -c makes")
    raw = read_sections(data)
    loaded = [index for index, each in enumerate(raw) if each.flags & (ALLOCATE | EXECUTE)]
    numbers = {index: number for number, index in enumerate(loaded)}
    symbols = read_symbols(raw)
    common = [symbol for symbol in symbols if symbol.section == COMMON]
    if sum(raw[index].size for index in loaded) + sum(x.size for x in common) > _ADDRESS_SPACE:
        raise FormatError("its code and data are larger than a core's address space")
    sections = [_section(raw[index]) for index in loaded]
    for index, entries in read_relocations(raw, symbols).items():
        if index in numbers:
            section = sections[numbers[index]]
            found = tuple(_relocation(each, section, numbers, _TYPES[isa]) for each in entries)
            sections[numbers[index]] = replace(section, relocations=found)
    definitions = list(_definitions(symbols, numbers))
    for symbol in common:  # its value is its alignment
        definitions.append(Definition(symbol.name, len(sections), 0, symbol.size, "weak"))
        sections.append(ObjectSection(".bss", bytes(symbol.size), False, max(symbol.value, 1)))
    return ObjectFile(name, isa, tuple(sections), tuple(definitions))


def _section(raw: RawSection) -> ObjectSection:
    data = raw.data.ljust(raw.size, b"\0")
    return ObjectSection(raw.name, data, bool(raw.flags & EXECUTE), max(raw.alignment, 1))


def _definitions(symbols: list[RawSymbol], numbers: Mapping[int, int]) -> Iterator[Definition]:
    for name, value, size, binding, kind, home in symbols:
        if name and kind not in NAMING_PARTS and (home in numbers or home == ABSOLUTE):
            visible = _BINDINGS.get(binding, "weak")
            yield Definition(name, numbers.get(home), value, size, visible, kind == FUNCTION)


def _relocation(
    raw: RawRelocation, section: ObjectSection, numbers: Mapping[int, int], types: _Types
) -> Relocation:
    offset, kind, symbol, addend = raw
    in_bundle = kind in types.jump or kind in types.move
    if not in_bundle and kind not in types.word:
        raise NotModelled(
            f"relocation type {kind}, for {symbol.name!r} in {section.name!r}, "
            "is not a jump's, a movxm's or a word's"
        )
    if offset + 4 > len(section.data):
        raise FormatError(f"a relocation lies outside section {section.name!r}")
    if _BINDINGS.get(symbol.binding) != "local":
        return Relocation(offset, symbol.name, addend, in_bundle)
    if symbol.section not in numbers:
        raise FormatError(f"{section.name!r} refers to {symbol.name!r}, which is never loaded")
    return Relocation(offset, numbers[symbol.section], symbol.value + addend, in_bundle)
