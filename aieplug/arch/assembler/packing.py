"""Chooses the format of each bundle."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from aieplug.arch.assembler.statement import Statement, parse_statement
from aieplug.arch.isa import Isa
from aieplug.arch.objects import (
    CODE_ALIGNMENT,
)
from aieplug.arch.table import BundleFormat
from aieplug.errors import FormatError


class Packing(NamedTuple):
    layout: BundleFormat
    statements: Mapping[str, Statement]  # by slot; no-ops fill the rest


@lru_cache(1 << 12)
def pack(text: str, isa: Isa) -> Packing:
    statements: dict[str, Statement] = {}
    for part in filter(None, map(str.strip, text.split(";"))):
        statement = parse_statement(part, isa)
        slot = statement.form.slot
        if slot in statements:
            raise FormatError(f"{statements[slot].text!r} and {part!r} both need the {slot} slot")
        statements[slot] = statement
    for layout in isa.formats:
        if statements.keys() <= layout.slots.keys():
            return Packing(layout, statements)
    raise FormatError(f"no bundle has the slots {', '.join(statements)} together")


def padding(size: int, isa: Isa) -> list[Packing]:
    """The fewest no-op bundles that fill `size` bytes, since each takes a cycle."""
    bundles = []
    for layout in reversed(isa.formats):
        count, size = divmod(size, layout.size)
        bundles += [Packing(layout, {})] * count
    if size:
        raise FormatError("no-ops cannot pad an odd number of bytes")
    return bundles


def widened(bundles: Sequence[Packing], address: int, isa: Isa) -> list[Packing]:
    """The same bundles, in the smallest formats that end them on a boundary."""
    statements = [
        {slot: each for slot, each in bundle.statements.items() if each.form.mnemonic != "nop"}
        for bundle in bundles
    ]
    layouts = _ending_aligned(tuple(map(frozenset, statements)), address % CODE_ALIGNMENT, isa)
    return list(map(Packing, layouts, statements))


@lru_cache(256)
def _ending_aligned(needs: tuple[frozenset[str], ...], start: int, isa: Isa) -> list[BundleFormat]:
    """A format for each set of slots."""
    ways: dict[int, list[BundleFormat]] = {start: []}  # by where they end
    for slots in needs:
        ways = {
            end + layout.size: [*way, layout]
            for end, way in ways.items()
            for layout in isa.formats
            if slots <= layout.slots.keys()
        }
    ends = [end for end in ways if end % CODE_ALIGNMENT == 0]
    if not ends:
        raise FormatError(f"this call needs .align {CODE_ALIGNMENT} before it, to return to one")
    return ways[min(ends)]
