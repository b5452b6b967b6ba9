"""Machine code as text that the assembler reads back."""

from collections.abc import Iterator
from typing import NamedTuple

from aieplug.arch.instruction import Bundle
from aieplug.arch.isa import Isa
from aieplug.arch.objects import CODE_ALIGNMENT
from aieplug.errors import FormatError

_FILLER_BYTES = 2


class Line(NamedTuple):
    address: int
    data: bytes
    text: str


def _is_filler(code: bytes, address: int, isa: Isa) -> bool:
    """Whether unreachable bytes only fill up a word: they start no bundle that fits their gap."""
    boundary = address + -address % CODE_ALIGNMENT
    if address % 4 != _FILLER_BYTES or any(code[address + _FILLER_BYTES : boundary]):
        return False
    try:
        isa.decode(code[:boundary], address)
    except FormatError:
        return True
    return False


def _walk(code: bytes, isa: Isa, address: int) -> Iterator[Bundle | Line]:
    """Loaders write whole words, so two stray bytes may follow the end of a function."""
    to_end: int | None = None  # bundles until nothing can fall through
    while address < len(code):
        if to_end == 0 and _is_filler(code, address, isa):
            data = code[address : address + _FILLER_BYTES]
            yield Line(address, data, f".short {int.from_bytes(data, 'little'):#06x}")
            address += _FILLER_BYTES
            continue
        bundle = isa.decode(code, address)
        yield bundle
        address += bundle.size
        mnemonics = {each.mnemonic for each in bundle.instructions}
        if mnemonics & {"j", "ret"}:
            to_end = isa.branch_delay
        elif to_end:
            to_end -= 1
        elif mnemonics != {"nop"}:
            to_end = None


def bundles(code: bytes, isa: Isa, start: int = 0, end: int | None = None) -> Iterator[Bundle]:
    """Decodes `code[start:end]` in order. Addresses are offsets into `code`."""
    return (each for each in _walk(code[:end], isa, start) if isinstance(each, Bundle))


def bundle_text(bundle: Bundle) -> str:
    return "; ".join(instruction.text for instruction in bundle.instructions)


def disassemble(code: bytes, isa: Isa, start: int = 0, end: int | None = None) -> Iterator[Line]:
    """Lines that cover `code[start:end]`, up to a bundle that raises `FormatError`."""
    for each in _walk(code[:end], isa, start):
        if isinstance(each, Bundle):
            data = code[each.address : each.address + each.size]
            yield Line(each.address, data, bundle_text(each))
        else:
            yield each
