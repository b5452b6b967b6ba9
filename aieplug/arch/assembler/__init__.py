"""Assembles text in llvm-aie's syntax.

`source` cuts the text into lines. `packing` makes a bundle of each line's instructions, which
`statement` parses, and `placement` lays bundles and data out in sections. Once every label has its
place, `emission` makes the bytes.
"""

from dataclasses import dataclass

from aieplug.arch.assembler.emission import emit
from aieplug.arch.assembler.placement import Placement
from aieplug.arch.isa import Isa
from aieplug.arch.objects import ObjectFile
from aieplug.errors import FormatError


@dataclass(frozen=True, slots=True)
class Assembly:
    code: bytes
    symbols: dict[str, int]


def assemble(text: str, isa: Isa, origin: int = 0) -> Assembly:
    """The machine code of `text`, which has only code, for loading at the address `origin`."""
    placement = Placement(text, isa, origin=origin)
    if len(placement.sections) > 1:
        raise FormatError("text with several sections must be assembled as an object, and linked")
    return Assembly(emit(placement, placement.sections[".text"]).data, placement.offsets)


def assemble_object(text: str, isa: Isa, name: str = "assembly", path: str = "") -> ObjectFile:
    """An object for the linker. Until a `.loc`, code is put down to the lines of `path`, if any."""
    try:
        placement = Placement(text, isa, path=path)
        sections = tuple(emit(placement, each) for each in placement.sections.values())
    except FormatError as error:
        raise FormatError(f"{name}: {error}") from None
    return ObjectFile(name, isa.name, sections, placement.definitions())
