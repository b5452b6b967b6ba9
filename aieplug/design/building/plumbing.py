"""Where a FIFO's items lie in tiles: rings of buffers, their locks, and their DMA."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aieplug.arch.devices import Device, Tile
from aieplug.design.body import overhung
from aieplug.design.fifos import End, Fifo, Link, Node, Port, Worker
from aieplug.design.image import registers_of
from aieplug.design.lowering import WORD_BYTES, Piece, tile_pieces
from aieplug.design.memory import ALIGNMENT, alignment_in, rounded
from aieplug.design.patterns import Pattern, Shaped
from aieplug.design.rings import descriptor_pools, seen_from
from aieplug.errors import DesignError


class Locks(NamedTuple):
    """They count a ring's empty buffers and its full ones."""

    empty: int
    full: int

    def of_sender(self, sends: bool) -> tuple[int, int]:
        """The lock taken and the lock given, by what sends the ring's items or else fills them."""
        return (self.full, self.empty) if sends else (self.empty, self.full)


@dataclass(eq=False)
class Ring:
    """The buffers of a FIFO's items in one tile."""

    label: str  # for messages
    tile: Tile
    depth: int
    parts: Sequence[Shaped]
    locks: Sequence[Locks]  # of each part
    addresses: Sequence[int] = ()
    margin: int = 0  # free bytes on each side of each item

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    @property
    def stride(self) -> int:
        """Between items that lie together."""
        return rounded(self.nbytes, alignment_in(self.tile)) + self.margin


@dataclass(eq=False)
class Channel:
    """A DMA channel. Unless it is a shim's, it has a chain for each of the parts that it moves."""

    end: End
    tile: Tile
    ring: Ring | None = None
    chains: Mapping[int, Sequence[Piece]] = field(default_factory=dict)
    number: int = 0
    iterates: bool = False  # one set of descriptors steps through all the ring's buffers
    descriptors: Sequence[int] = ()

    @property
    def words(self) -> dict[int, int]:
        """On the stream, for each part of an item."""
        return {part: sum(piece.words for piece in chain) for part, chain in self.chains.items()}

    @property
    def descriptors_needed(self) -> int:
        copies = self.ring.depth if self.ring and not self.iterates else 1
        return copies * sum(map(len, self.chains.values()))


class Plumbing:
    """The rings and channels of a placed graph."""

    def __init__(self, fifos: Sequence[Fifo], tiles: Mapping[Node, Tile], device: Device) -> None:
        self.rings: dict[End, Ring] = {}
        self.channels: dict[End, Channel] = {}
        self.by_tile: dict[Tile, list[Channel]] = {}
        self._tiles, self._device = tiles, device
        self._of_links: dict[Link, Ring] = {}
        self._locks: Counter[Tile] = Counter()
        for fifo in fifos:
            if shared := self._shared_ring(fifo):
                self.rings.update(dict.fromkeys(fifo.ends, shared))
            else:
                self.channels.update({end: self._channel(end) for end in fifo.ends})
        for worker in tiles:
            for base in overhung(worker.steps) if isinstance(worker, Worker) else ():
                if isinstance(base, End) and base in self.rings:
                    self.rings[base].margin = ALIGNMENT
        for channel in self.channels.values():
            self.by_tile.setdefault(channel.tile, []).append(channel)
        for tile, channels in self.by_tile.items():
            _assign(tile, channels)

    @property
    def distinct_rings(self) -> list[Ring]:
        return list(dict.fromkeys(self.rings.values()))

    def _tile_of(self, end: End) -> Tile:
        assert end.owner
        column, row = self._tiles[end.owner]
        if row + end.north == self._device.rows:
            raise DesignError(f"{end.owner.name} is in the top row, with no tile to its north")
        return column, row + end.north

    def new_lock(self, tile: Tile) -> int:
        limit = len(registers_of(tile).locks)
        if self._locks[tile] == limit:
            raise DesignError(
                f"tile {tile} needs more than its {limit} locks: each FIFO takes two, and "
                "parameters one. Carry several arrays in one FIFO, or spread the work"
            )
        self._locks[tile] += 1
        return self._locks[tile] - 1

    def _ring(self, label: str, tile: Tile, depth: int, parts: Sequence[Shaped]) -> Ring:
        locks = [Locks(self.new_lock(tile), self.new_lock(tile)) for _ in parts]
        return Ring(label, tile, depth, parts, locks)

    def _shared_ring(self, fifo: Fifo) -> Ring | None:
        """Two workers that both reach one of their memories need no DMA."""
        ends = fifo.ends
        plain = all(
            isinstance(end.owner, Worker) and not (end.pattern or end.north) for end in ends
        )
        if len(ends) == 2 and plain and not fifo.packet:
            cores = [self._tile_of(end) for end in ends]
            for home in cores:
                if all(seen_from(core, home) for core in cores):
                    return self._ring(repr(fifo.name), home, max(end.depth for end in ends), [fifo])
        return None

    def _channel(self, end: End) -> Channel:
        tile, owner = self._tile_of(end), end.owner
        if isinstance(owner, Port):
            return Channel(end, tile)
        if isinstance(owner, Link):
            if owner not in self._of_links:
                self._of_links[owner] = self._ring(owner.name, tile, owner.depth, owner.parts)
            ring, parts = self._of_links[owner], owner.parts_of(end)
        else:
            ring, parts = self._ring(repr(end.fifo.name), tile, end.depth, [end.fifo]), range(1)
        self.rings[end] = ring
        chains = {part: _chain(end, ring.parts[part], tile) for part in parts}
        return Channel(end, tile, ring, chains)


def _chain(end: End, part: Shaped, tile: Tile) -> list[Piece]:
    pattern = end.pattern or Pattern(part.size)
    kind = registers_of(tile)
    try:
        if part.nbytes >= kind.memory_bytes:
            raise DesignError(
                f"an item takes {part.nbytes:,} bytes, and the tile has {kind.memory_bytes:,}. "
                "Use smaller items"
            )
        pattern.check_inside(part.size, "an item")
        return tile_pieces(
            pattern, part.dtype.itemsize, kind.descriptor, len(descriptor_pools(tile)[0])
        )
    except DesignError as error:
        raise DesignError(f"{end.fifo.name!r} at tile {tile}: {error}") from None


def _assign(tile: Tile, channels: Sequence[Channel]) -> None:
    """Number a tile's channels and descriptors. Rings are unrolled, as mlir-aie's, if they fit."""
    kind = registers_of(tile)
    for produces in (False, True):
        names = [repr(each.end.fifo.name) for each in channels if each.end.produces == produces]
        if len(names) > kind.channels:
            raise DesignError(
                f"tile {tile} has {kind.channels} DMA channels {'out' if produces else 'in'}, and "
                f"{', '.join(names)} need {len(names)}. Carry several arrays in one FIFO, or use "
                "a neighbouring worker: FIFOs between neighbours take no channel"
            )
    longest = WORD_BYTES * kind.descriptor.fields["iteration_step"].values[-1]
    can_iterate = [x for x in channels if x.ring and x.ring.depth > 1 and x.ring.stride <= longest]
    while not _number(tile, channels):
        if not can_iterate:
            needs = ", ".join(f"{x.descriptors_needed} for {x.end.fifo.name!r}" for x in channels)
            pools = " and ".join(str(len(pool)) for pool in descriptor_pools(tile))
            raise DesignError(
                f"tile {tile} has {pools} descriptors, and needs {needs}. Use fewer repeats or "
                "parts, or move a pattern's outer loops to the host's transfer"
            )
        greediest = max(can_iterate, key=lambda each: each.descriptors_needed)
        can_iterate.remove(greediest)
        greediest.iterates = True


def _number(tile: Tile, channels: Sequence[Channel]) -> bool:
    """False if the descriptors run out."""
    pools = descriptor_pools(tile)
    free = {produces: list(range(registers_of(tile).channels)) for produces in (False, True)}
    if len(pools) > 1:
        channels = sorted(channels, key=lambda each: -each.descriptors_needed)
    for channel in channels:
        numbers = free[channel.end.produces]
        channel.number = max(numbers, key=lambda number: len(pools[number % len(pools)]))
        numbers.remove(channel.number)
        side, count = channel.number % len(pools), channel.descriptors_needed
        channel.descriptors, pools[side] = pools[side][:count], pools[side][count:]
        if len(channel.descriptors) < count:
            return False
    return True
