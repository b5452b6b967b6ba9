"""Loops of DMA descriptors that pass buffers between a stream and a tile's memory, under locks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE, MEMORY
from aieplug.design.image import Script, registers_of
from aieplug.design.lowering import WORD_BYTES

# A core numbers the memories and the locks within its reach in this order.
_REACH = ((0, -1), (-1, 0), (0, 1), (0, 0))
_FIRST_MEMORY = 0x40000


class View(NamedTuple):
    """A tile's first address and first lock, as a core numbers them."""

    address: int
    lock: int


_VIEWS = {
    way: View(_FIRST_MEMORY + side * COMPUTE.memory_bytes, side * len(COMPUTE.locks))
    for side, way in enumerate(_REACH)
}
OWN_TILE = _VIEWS[0, 0]


def seen_from(core: Tile, tile: Tile) -> View | None:
    """None if the tile is out of the core's reach."""
    return _VIEWS.get((tile[0] - core[0], tile[1] - core[1]))


class Move(NamedTuple):
    """One descriptor: it takes a lock, moves bytes of its own tile, and gives a lock."""

    address: int
    size: int
    takes: int | None
    gives: int | None
    order: Mapping[str, int] = {}  # further fields, such as steps and wraps


def descriptor_pools(tile: Tile) -> list[range]:
    """The descriptors of even channels and of odd ones, where a tile keeps them apart."""
    count = len(registers_of(tile).descriptors)
    halves = [range(count // 2), range(count // 2, count)]
    return halves if registers_of(tile) is MEMORY else [range(count)]


def packet_fields(packet_id: int | None) -> dict[str, int]:
    """What makes a descriptor send a packet, if its route carries them."""
    return {} if packet_id is None else {"packet": 1, "packet_id": packet_id}


def write_ring(
    script: Script,
    tile: Tile,
    descriptors: Sequence[int],
    moves: Sequence[Move],
    packet_id: int | None = None,
) -> None:
    """Once a channel is started on the first descriptor, it goes round them for ever."""
    kind, following = registers_of(tile), [*descriptors[1:], descriptors[0]]
    for number, after, move in zip(descriptors, following, moves, strict=True):
        fields = {
            **move.order,
            **packet_fields(packet_id),
            "address": kind.own_address + move.address // WORD_BYTES,
            "length": move.size // WORD_BYTES,
        }
        if move.takes is not None:
            fields |= {"acquire_lock": kind.own_lock + move.takes, "acquire_value": -1}
        if move.gives is not None:
            fields |= {"release_lock": kind.own_lock + move.gives, "release_value": 1}
        script.descriptor(tile, number, next=after, **fields)
