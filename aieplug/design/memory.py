"""Shares out one tile's memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE
from aieplug.design.image import registers_of
from aieplug.errors import DesignError

ALIGNMENT = 64  # the widest vector load
BANK = 1 << 14  # a pair of a core's banks, which are interleaved


class Block(NamedTuple):
    """Those of one name are the items of a FIFO."""

    name: str
    size: int
    margin: int = 0  # bytes to leave free at each end


def rounded(size: int, unit: int = ALIGNMENT) -> int:
    return size + -size % unit


def alignment_in(tile: Tile) -> int:
    """Only a core needs more than a word."""
    return ALIGNMENT if registers_of(tile) is COMPUTE else 4


def allocate(tile: Tile, blocks: Sequence[Block], reserved: int = 0) -> list[int]:
    """An address for each block, above the `reserved` bytes of a core's program.

    In a core's memory, blocks are spread over the banks, so that two loads, a store and the DMA
    seldom meet. Where that wastes too much, they are packed.
    """
    padded = [
        Block(name, rounded(size) + 2 * margin if margin else size) for name, size, margin in blocks
    ]
    starts = _allocate(tile, padded, reserved)
    return [start + block.margin for start, block in zip(starts, blocks, strict=True)]


def _allocate(tile: Tile, blocks: Sequence[Block], reserved: int) -> list[int]:
    kind = registers_of(tile)
    if kind is COMPUTE and (spread := _spread(blocks, reserved)) is not None:
        return spread
    addresses, end = [], reserved
    for block in blocks:
        addresses.append(rounded(end, alignment_in(tile)))
        end = addresses[-1] + block.size
    if end > kind.memory_bytes:
        sizes = {"the stack and the kernels' data": reserved} if reserved else {}
        for name, size, _ in blocks:
            sizes[name] = sizes.get(name, 0) + size
        listed = ", ".join(f"{size:,} for {name}" for name, size in sizes.items())
        raise DesignError(
            f"tile {tile} has {kind.memory_bytes:,} bytes of memory, and needs {end:,}: {listed}. "
            "Use smaller items or a lower depth, or spread the work"
        )
    return addresses


@dataclass
class _Bank:
    start: int
    top: int  # of what is in use
    names: list[str] = field(default_factory=list)
    turns: list[int] = field(default_factory=list)  # which of its name's blocks each is

    def crowding(self, name: str, turn: int) -> tuple[bool, int, bool]:
        """Two items of a FIFO are in use at once: one by the core and one by DMA.

        FIFOs mostly keep step, so the core uses all their first items together.
        """
        return name in self.names, len(self.names), turn in self.turns


def _spread(blocks: Sequence[Block], reserved: int) -> list[int] | None:
    """The largest first, each where it spans the fewest banks and meets the least."""
    starts = range(0, COMPUTE.memory_bytes, BANK)
    banks = [_Bank(start, min(max(start, reserved), start + BANK)) for start in starts]
    addresses = [0] * len(blocks)
    for index in sorted(range(len(blocks)), key=lambda index: -blocks[index].size):
        name, size = blocks[index].name, rounded(blocks[index].size)
        turn = [each.name for each in blocks[:index]].count(name)
        if not (spans := list(_spans(banks, size))):
            return None
        span = min(spans, key=lambda x: (len(x), x[0].crowding(name, turn), x[0].top % BANK))
        addresses[index] = span[0].top
        for bank in span:
            bank.top = min(addresses[index] + size, bank.start + BANK)
            bank.names.append(name)
            bank.turns.append(turn)
    return addresses


def _spans(banks: Sequence[_Bank], size: int) -> Iterator[Sequence[_Bank]]:
    """The runs of banks that have room for a block. All but the first must be empty."""
    for first, bank in enumerate(banks):
        span = banks[first : (bank.top + size - 1) // BANK + 1]
        is_inside = bank.top < bank.start + BANK and bank.top + size <= COMPUTE.memory_bytes
        if is_inside and all(each.top == each.start for each in span[1:]):
            yield span
