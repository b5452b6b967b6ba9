"""Machine code as text that the assembler reads back."""

from collections.abc import Iterator
from typing import NamedTuple

from aieplug.arch.instruction import Bundle
from aieplug.arch.isa import Isa


class Line(NamedTuple):
    address: int
    data: bytes
    text: str


def bundles(code: bytes, isa: Isa, start: int = 0, end: int | None = None) -> Iterator[Bundle]:
    """Decodes `code[start:end]` in order. Addresses are offsets into `code`."""
    code = code[:end]
    while start < len(code):
        bundle = isa.decode(code, start)
        yield bundle
        start += bundle.size


def bundle_text(bundle: Bundle) -> str:
    return "; ".join(instruction.text for instruction in bundle.instructions)


def disassemble(code: bytes, isa: Isa, start: int = 0, end: int | None = None) -> Iterator[Line]:
    """A line for each bundle of `code[start:end]`, up to one that raises `FormatError`."""
    for bundle in bundles(code, isa, start, end):
        data = code[bundle.address : bundle.address + bundle.size]
        yield Line(bundle.address, data, bundle_text(bundle))
