"""A core's program as an ELF file, linked or relocatable."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from aieplug.arch.objects import SourceLine
from aieplug.errors import FormatError
from aieplug.formats.code import elf_tables
from aieplug.formats.code.dwarf import line_sections
from aieplug.formats.code.elf_tables import (
    ABSOLUTE,
    ALLOCATE,
    EXECUTE,
    GLOBAL_FUNCTION,
    GLOBAL_OBJECT,
    SYMBOL,
    UNDEFINED,
    WRITE,
    RawSection,
    SectionKind,
    Strings,
    read_header,
    read_sections,
    write_sections,
)
from aieplug.formats.code.relocations import FUNCTION, NAMING_PARTS, read_symbols
from aieplug.formats.files.binary import Source, reading

MAGIC = elf_tables.MAGIC

_MACHINE = 264
_ISAS = {1: "aie1", 2: "aie2", 3: "aie2p"}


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
    # Those of no section above: absolute ones, such as mlir-aie's buffers, and uninitialised data.
    other_symbols: tuple[Symbol, ...] = ()
    file: bytes = field(default=b"", repr=False, compare=False)  # that it was read from, for DWARF

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return (
            *(each for section in self.sections for each in section.symbols),
            *self.other_symbols,
        )


def isa_of(data: bytes) -> str | None:
    """The instruction set that a core's ELF file names, if it names one."""
    header = read_header(data)
    if header.machine not in (0, _MACHINE):
        raise FormatError(f"the ELF file is not for an AI Engine core (machine {header.machine})")
    return _ISAS.get(header.flags) if header.machine else None


def read_elf(data: bytes) -> Elf:
    isa, raw = isa_of(data), read_sections(data)
    symbols = _symbols(raw)
    sections = tuple(_sections(raw, symbols))
    return Elf(isa, sections, tuple(chain(*symbols.values())), data)


def read_elfs(sources: Source | Iterable[Source], isa: str | None = None) -> tuple[Elf, ...]:
    """With `isa`, a file that names another instruction set is refused."""
    elfs = []
    for source in [sources] if isinstance(sources, str | bytes | os.PathLike) else sources:
        with reading(source) as data:
            elfs.append(elf := read_elf(data))
            if isa and elf.isa not in (None, isa):
                raise FormatError(f"it holds {elf.isa} code, and the design {isa}")
    return tuple(elfs)


def _symbols(raw: list[RawSection]) -> dict[int, list[Symbol]]:
    """The defined ones, by their sections."""
    symbols: dict[int, list[Symbol]] = {}
    for name, value, size, _, kind, home in read_symbols(raw):
        if name and kind not in NAMING_PARTS and home != UNDEFINED:
            symbols.setdefault(home, []).append(Symbol(name, value, size, kind == FUNCTION))
    return symbols


def _sections(raw: list[RawSection], symbols: dict[int, list[Symbol]]) -> Iterator[Section]:
    """Each takes its own out of `symbols`."""
    for index, each in enumerate(raw):
        if each.kind == SectionKind.DATA and each.flags & (ALLOCATE | EXECUTE) and each.data:
            inside = tuple(symbols.pop(index, ()))
            yield Section(each.name, each.address, each.data, bool(each.flags & EXECUTE), inside)


def write_elf(elf: Elf, lines: Sequence[SourceLine] = ()) -> bytes:
    """Write a linked program, with a loadable segment for each section."""
    sections, names, symbols = [RawSection("", 0)], Strings(), bytearray(SYMBOL.size)
    for each in elf.sections:
        flags = ALLOCATE | (EXECUTE if each.is_code else WRITE)
        sections.append(
            RawSection(each.name, SectionKind.DATA, each.data, flags=flags, address=each.address)
        )
    groups = [
        *enumerate((each.symbols for each in elf.sections), 1),
        (ABSOLUTE, elf.other_symbols),
    ]
    for index, group in groups:
        for symbol in group:
            info = GLOBAL_FUNCTION if symbol.is_function else GLOBAL_OBJECT
            symbols += SYMBOL.pack(names.add(symbol.name), symbol.address, symbol.size, info, index)
    sections += [
        RawSection(".symtab", SectionKind.SYMBOLS, bytes(symbols), len(sections) + 1, 1),
        RawSection(".strtab", SectionKind.STRINGS, names.data),
    ]
    if lines:
        end = max(each.address + len(each.data) for each in elf.sections if each.is_code)
        sections += line_sections(lines, end)
    flags = next((flags for flags, isa in _ISAS.items() if isa == elf.isa), 0)
    return write_sections(sections, machine=_MACHINE, flags=flags)
