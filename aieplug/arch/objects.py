"""Code and data that have no addresses yet: what the assembler makes and the linker takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

CODE_ALIGNMENT = 16  # of functions, jump targets and loop ends
LONG_SLOT = "lng"  # the only one whose immediate can hold an address

Binding = Literal["local", "global", "weak"]


class Relocation(NamedTuple):
    """An address to fill in: a 32-bit word, or the long immediate of the bundle at `offset`."""

    offset: int
    target: str | int  # a global symbol, or the number of a section of the same object
    addend: int = 0
    in_bundle: bool = True


class SourceLine(NamedTuple):
    """The code from `address` up to the next entry's came from this line; 0 is from none."""

    address: int
    file: str
    line: int


class Definition(NamedTuple):
    name: str
    section: int | None  # None makes `offset` an absolute value
    offset: int
    size: int = 0
    binding: Binding = "local"
    is_function: bool = False


@dataclass(frozen=True, slots=True)
class ObjectSection:
    """Zero-initialised data holds its zeros, since a tile's memory does not start with them."""

    name: str
    data: bytes = field(repr=False)
    is_code: bool
    alignment: int
    relocations: tuple[Relocation, ...] = ()
    lines: tuple[SourceLine, ...] = ()


@dataclass(frozen=True, slots=True)
class ObjectFile:
    name: str  # for messages
    isa: str
    sections: tuple[ObjectSection, ...]
    symbols: tuple[Definition, ...]

    @property
    def exports(self) -> Mapping[str, Definition]:
        return {each.name: each for each in self.symbols if each.binding != "local"}
