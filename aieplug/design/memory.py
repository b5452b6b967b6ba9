"""Shares out one tile's memory."""

from collections.abc import Sequence
from typing import NamedTuple

from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE
from aieplug.design.image import registers_of
from aieplug.errors import DesignError

ALIGNMENT = 64  # the widest vector load
BANK = 1 << 14  # a pair of a core's banks, which are interleaved


class Block(NamedTuple):
    name: str
    size: int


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
    kind = registers_of(tile)
    if kind is COMPUTE and (spread := _spread(blocks, reserved)) is not None:
        return spread
    addresses, end = [], reserved
    for block in blocks:
        addresses.append(rounded(end, alignment_in(tile)))
        end = addresses[-1] + block.size
    if end > kind.memory_bytes:
        sizes = {"the stack and the kernels' data": reserved} if reserved else {}
        for name, size in blocks:
            sizes[name] = sizes.get(name, 0) + size
        listed = ", ".join(f"{size:,} for {name}" for name, size in sizes.items())
        raise DesignError(
            f"tile {tile} has {kind.memory_bytes:,} bytes of memory, and needs {end:,}: {listed}. "
            "Use smaller items or a lower depth, or spread the work"
        )
    return addresses


def _spread(blocks: Sequence[Block], reserved: int) -> list[int] | None:
    starts = range(0, COMPUTE.memory_bytes, BANK)
    tops = [min(max(start, reserved), start + BANK) for start in starts]
    guests: list[list[str]] = [[] for _ in starts]
    turns: list[list[int]] = [[] for _ in starts]  # which of its FIFO's items each guest is
    addresses = [0] * len(blocks)
    for index in sorted(range(len(blocks)), key=lambda index: -blocks[index].size):
        name, size = blocks[index]
        size = rounded(size)
        turn = [each.name for each in blocks[:index]].count(name)
        choices = []
        for bank, top in enumerate(tops):
            last = (top + size - 1) // BANK
            crossed = range(bank + 1, last + 1)
            inside = top < starts[bank] + BANK and last < len(starts)
            if inside and all(tops[each] == starts[each] for each in crossed):
                # A FIFO's two items are in use at once: one by the core and one by DMA.
                # FIFOs mostly keep step, so the core uses all their first items together.
                crowd = name in guests[bank], len(guests[bank]), turn in turns[bank]
                cost = len(crossed), crowd, top % BANK
                choices.append((cost, bank, last))
        if not choices:
            return None
        _, bank, last = min(choices)
        addresses[index] = tops[bank]
        for each in range(bank, last + 1):
            tops[each] = min(addresses[index] + size, starts[each] + BANK)
            guests[each].append(name)
            turns[each].append(turn)
    return addresses
