"""Names for a core's addresses, from the ELF files that hold its program."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

from aieplug.arch.devices import Tile as Place
from aieplug.arch.registers import PROGRAM_MEMORY
from aieplug.errors import FormatError
from aieplug.formats.code.elf import Elf, Symbol
from aieplug.formats.code.source_lines import SourcePlace, source_lines
from aieplug.formats.code.symbols import holds, plain_name
from aieplug_sim.core.state import PAGE_BITS
from aieplug_sim.fabric.array.tile import Tiles


def _is_variable(symbol: Symbol) -> bool:
    """Linkers mark the ends of stacks and sections with reserved names of no size."""
    is_mark = symbol.size == 0 and symbol.name.startswith("_")
    return symbol.address >> PAGE_BITS != 0 and not is_mark


class Symbols:
    def __init__(self, elfs: Sequence[Elf], program: bytes | bytearray) -> None:
        self._elfs = [elf for elf in elfs if holds(elf, program)]
        # Cores with the same code may name their buffers differently: trust what all agree on.
        tables = [set(elf.symbols) for elf in self._elfs] or [set()]
        agreed = sorted(set.intersection(*tables), key=lambda each: (each.address, each.name))
        functions = {symbol for table in tables for symbol in table if symbol.is_function}
        self._all = [*agreed, *functions]
        self._ambiguous = functions.difference(agreed)
        self._functions = sorted(
            functions, key=lambda each: (each.address, each not in self._ambiguous, each.name)
        )
        self.variables = [symbol for symbol in agreed if _is_variable(symbol)]

    def find(self, name: str) -> list[Symbol]:
        found = (each for each in self._all if name in (each.name, plain_name(each.name)))
        return list({each.address: each for each in found}.values())

    def function(self, address: int) -> str | None:
        """Where the files disagree, all of their names."""
        symbol = _around(self._functions, address)
        if symbol in self._ambiguous:
            names = [each.name for each in self._functions if each.address == symbol.address]
            return " or ".join(map(plain_name, names[:2])) + " or the like" * (len(names) > 2)
        return plain_name(symbol.name) if symbol else None

    def code(self, address: int) -> str:
        """Such as "in scale at 0x1c0 (scale.py:6)"."""
        function, source = self.function(address), self._sources.get(address)
        place = f"at {address:#x} ({source})" if source else f"at {address:#x}"
        return f"in {function} {place}" if function else place

    @functools.cached_property
    def _sources(self) -> dict[int, SourcePlace | None]:
        """By address. Files that disagree on their functions' names have other sources too."""
        if self._elfs and self._elfs[0].file and not self._ambiguous:
            with suppress(FormatError):  # a damaged table must not hide what is being reported
                return dict(enumerate(source_lines(self._elfs[0].file, len(PROGRAM_MEMORY))))
        return {}

    def variable(self, address: int) -> str | None:
        symbol = _around(self.variables, address)
        if symbol is None or symbol.address >> PAGE_BITS != address >> PAGE_BITS:
            return None
        offset = address - symbol.address
        return plain_name(symbol.name) + (f"+{offset:#x}" if offset else "")

    def data(self, address: int) -> str:
        """Such as "0x70420 (weights+0x20)"."""
        variable = self.variable(address)
        return f"{address:#x} ({variable})" if variable else f"{address:#x}"


class CoreSymbols:
    """Those of the program that the core in each place now holds."""

    def __init__(self, tiles: Tiles, symbols_of: Callable[[bytes], Symbols]) -> None:
        self._tiles, self._symbols_of = tiles, symbols_of

    def __getitem__(self, place: Place) -> Symbols:
        core = self._tiles.core(place)
        return self._symbols_of(core.code if core else b"")


def _around(symbols: Sequence[Symbol], address: int) -> Symbol | None:
    """A symbol of no size reaches to the next."""
    last = next((each for each in reversed(symbols) if each.address <= address), None)
    return last if last and (not last.size or address < last.address + last.size) else None
