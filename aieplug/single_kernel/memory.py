"""Where a piece's arrays lie in a tile's memory, and in the records that carry them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from aieplug.arch.registers import COMPUTE
from aieplug.design.memory import ALIGNMENT, BANK, rounded

_BANKS = COMPUTE.memory_bytes // BANK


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

    def address(self, need: int, slot: int) -> int:
        buffer, offset = self.spots[need]
        addresses = self.buffers[buffer].addresses
        return addresses[slot % len(addresses)] + offset

    def record_size(self, *travels: Travel, before: int | None = None) -> int:
        """A record is the buffers that travel one way, in order."""
        return sum(each.size for each in self.buffers[:before] if each.travel in travels)

    def record_offset(self, need: int, *travels: Travel) -> int:
        buffer, offset = self.spots[need]
        return self.record_size(*travels, before=buffer) + offset


def allocate(needs: Sequence[Need], orders: Buffer, start: int) -> Memory | None:
    """Lays the needs out from `start`, as many times as there are orders, if they fit.

    A vector of slack lies on each side of each, for loads and stores that overhang.
    """
    depth = len(orders.addresses)
    travels, sizes, spots = list[Travel](), list[int](), dict[int, Spot]()
    for group in _groups(needs, depth):
        end = 0
        for member in group:
            spots[member] = Spot(1 + len(sizes), end)
            end += rounded(needs[member].size) + ALIGNMENT
        travels.append(needs[group[0]].travel)
        sizes.append(end - ALIGNMENT)
    slots = [range(1 if travel is Travel.RESIDENT else depth) for travel in travels]
    copies = [(number, slot) for number, each in enumerate(slots) for slot in each]
    places = (
        _in_banks(copies, sizes, start)
        or _in_a_row(copies, sizes, start, BANK)
        or _in_a_row(copies, sizes, start, 1)
    )
    if places is None:
        return None
    buffers = (
        Buffer(travel, size, tuple(places[number, slot] for slot in slots[number]))
        for number, (travel, size) in enumerate(zip(travels, sizes, strict=True))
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


_Copy = tuple[int, int]  # a buffer's number, and a slot


def _in_banks(copies: list[_Copy], sizes: list[int], start: int) -> dict[_Copy, int] | None:
    """One piece's buffers keep apart first, since the core uses them at once."""
    ends = [max(start, bank * BANK) + ALIGNMENT for bank in range(_BANKS)]
    slots: list[list[int]] = [[] for _ in ends]
    places = {}
    for number, slot in sorted(copies, key=lambda copy: -sizes[copy[0]]):
        size = sizes[number] + ALIGNMENT
        roomy = [bank for bank, end in enumerate(ends) if end + size <= (bank + 1) * BANK]
        if not roomy:
            return None
        *_, bank = min((slots[bank].count(slot), len(slots[bank]), bank) for bank in roomy)
        places[number, slot] = ends[bank]
        ends[bank] += size
        slots[bank].append(slot)
    return places


def _in_a_row(
    copies: list[_Copy], sizes: list[int], start: int, boundary: int
) -> dict[_Copy, int] | None:
    """Each but the first starts at a multiple of `boundary`."""
    places: dict[_Copy, int] = {}
    end = start + ALIGNMENT
    for copy in copies:
        places[copy] = rounded(end, boundary) if places else end
        end = places[copy] + sizes[copy[0]] + ALIGNMENT
    return places if end <= COMPUTE.memory_bytes else None
