"""Where a piece's arrays lie in a tile's memory, and in the records that carry them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from aieplug.arch.registers import COMPUTE
from aieplug.design.memory import ALIGNMENT, Block, allocate, rounded
from aieplug.errors import DesignError

_ANY_CORE = 0, 2


class Travel(Enum):
    IN = "in"
    IN_OUT = "in and out"
    OUT = "out"
    RESIDENT = "in, once for all pieces"


ARRIVING = Travel.IN, Travel.IN_OUT
LEAVING = Travel.OUT, Travel.IN_OUT


class Need(NamedTuple):
    travel: Travel
    size: int


class Buffer(NamedTuple):
    """What one descriptor moves. It has an address for each piece that can be in the tile."""

    travel: Travel
    size: int
    addresses: tuple[int, ...]


class Spot(NamedTuple):
    buffer: int
    offset: int


@dataclass(frozen=True, slots=True)
class Memory:
    buffers: tuple[Buffer, ...]  # in the order of `Travel`, with the orders first
    spots: tuple[Spot, ...]  # of each need

    @property
    def depth(self) -> int:
        """How many pieces a tile holds at once."""
        return len(self.buffers[0].addresses)

    def travel(self, need: int) -> Travel:
        return self.buffers[self.spots[need].buffer].travel

    def addresses(self, need: int) -> list[int]:
        buffer, offset = self.spots[need]
        return [address + offset for address in self.buffers[buffer].addresses]

    def record_size(self, *travels: Travel, before: int | None = None) -> int:
        """A record is the buffers that travel one way, in order."""
        return sum(each.size for each in self.buffers[:before] if each.travel in travels)

    def record_offset(self, need: int, *travels: Travel) -> int:
        buffer, offset = self.spots[need]
        return self.record_size(*travels, before=buffer) + offset


@lru_cache(256)
def lay_out(needs: tuple[Need, ...], orders: Buffer, start: int) -> Memory | None:
    """Lays the needs out from `start`, as many times as there are orders, if they fit.

    A vector of slack lies on each side of each, for loads and stores that overhang.
    """
    depth = len(orders.addresses)
    shapes, spots = list[tuple[Travel, int, int]](), dict[int, Spot]()
    for number, group in enumerate(_groups(needs, depth), 1):
        travel, end = needs[group[0]].travel, 0
        for member in group:
            spots[member] = Spot(number, end)
            end += rounded(needs[member].size) + ALIGNMENT
        shapes.append((travel, end, 1 if travel is Travel.RESIDENT else depth))
    blocks = [
        Block(str(number), size)
        for number, (_, size, copies) in enumerate(shapes)
        for _ in range(copies)
    ]
    try:
        addresses = iter(allocate(_ANY_CORE, blocks, start + ALIGNMENT))
    except DesignError:
        return None
    buffers = (
        Buffer(travel, size - ALIGNMENT, tuple(islice(addresses, copies)))
        for travel, size, copies in shapes
    )
    return Memory((orders, *buffers), tuple(spots[need] for need in range(len(needs))))


def _groups(needs: Sequence[Need], depth: int) -> list[list[int]]:
    """Each need has its own descriptors while they last. Then the smallest share theirs."""

    def descriptors(group: list[int]) -> int:
        travel = needs[group[0]].travel
        return depth * ((travel in ARRIVING) + (travel in LEAVING)) or 1

    groups = [[number] for number in range(len(needs))]
    while depth + sum(map(descriptors, groups)) > len(COMPUTE.descriptors):
        groups.sort(key=lambda group: sum(needs[member].size for member in group))
        travels = [needs[group[0]].travel for group in groups]
        second = next(n for n, travel in enumerate(travels) if travel in travels[:n])
        groups[travels.index(travels[second])] += groups.pop(second)
    return sorted(groups, key=lambda group: [*Travel].index(needs[group[0]].travel))
