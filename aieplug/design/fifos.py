"""FIFOs, their ends, and the links that pass one's data on to another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, overload

from numpy.typing import DTypeLike

from aieplug.arch.devices import Tile
from aieplug.arch.registers import LOCK_VALUE
from aieplug.design.body import Acquire, Pointer, Recorder, Release, Step, recorder
from aieplug.design.patterns import Pattern, Shape, Shaped, checked_order, whole
from aieplug.errors import DesignError

if TYPE_CHECKING:
    from aieplug.design.graph import Graph

DEEPEST = LOCK_VALUE.fields["value"].values[-1]


@dataclass(eq=False)
class Worker:
    name: str
    tile: Tile | None
    log: int | None
    stack: int | None
    steps: list[Step] = field(default_factory=list, repr=False)
    ends: list[End] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Link:
    """Items wait here between FIFOs. An item has a part for each end of the side with more."""

    name: str
    tile: Tile | None
    depth: int
    parts: list[Shaped]
    ends: list[End] = field(default_factory=list, repr=False)

    def parts_of(self, end: End) -> range:
        side = [each for each in self.ends if each.produces == end.produces]
        first = side.index(end)
        return range(len(self.parts)) if len(side) == 1 else range(first, first + 1)


@dataclass(eq=False)
class Port:
    """A DMA channel of a shim tile."""

    name: str
    tile: Tile | None
    ends: list[End] = field(default_factory=list, repr=False)


Node = Worker | Link | Port


@dataclass(eq=False)
class End:
    """One end of a FIFO. Its `pattern` is the order in which the DMA reads or writes an item."""

    fifo: Fifo
    produces: bool
    depth: int
    pattern: Pattern | None = None
    owner: Node | None = None
    north: bool = False  # its items and its channel are in the tile above its worker's

    def attach(self, owner: Node) -> None:
        if self.owner is owner:
            return
        if self.owner:
            advice = "use join()" if self.produces else "call consumer() for each"
            raise DesignError(
                f"{self.owner.name} and {owner.name} share an end of {self.fifo.name!r}: {advice}"
            )
        self.owner = owner
        owner.ends.append(self)

    @overload
    def acquire(self) -> Pointer: ...
    @overload
    def acquire(self, count: int) -> list[Pointer]: ...
    def acquire(self, count: int | None = None) -> Pointer | list[Pointer]:
        """Wait for the oldest item, or for a list of the oldest `count`, those held included."""
        notes = self._recorder("acquire()")
        items = 1 if count is None else whole(count, "a number of items")
        if items > self.depth:
            raise DesignError(
                f"{items} items of {self.fifo.name!r} are acquired, and it has {self.depth}: "
                f"give it a depth of {items + 1}"
            )
        notes.add(Acquire(self, items))
        first = notes.released.get(self, 0)
        window = [Pointer(self, self.fifo, first + each, notes.era) for each in range(items)]
        return window[0] if count is None else window

    def release(self, count: int = 1) -> None:
        """Pass on, or give back, the oldest items."""
        notes = self._recorder("release()")
        notes.add(Release(self, whole(count, "a number of items")))
        notes.released[self] = notes.released.get(self, 0) + count

    def _recorder(self, what: str) -> Recorder:
        notes = recorder(what)
        self.attach(notes.owner)
        return notes


class Fifo(Shaped):
    """A queue of items, from one producer to each of its consumers. `Graph.fifo` makes one."""

    def __init__(
        self, graph: Graph, name: str, shape: Shape, dtype: DTypeLike, depth: int, packet: bool
    ) -> None:
        super().__init__(name, shape, dtype)
        self._graph, self.packet = graph, packet
        self.depth = self._depth(depth)
        self.source: End | None = None
        self.sinks: list[End] = []

    @property
    def ends(self) -> list[End]:
        """The source first."""
        return [self.source, *self.sinks] if self.source else self.sinks

    def producer(
        self, *, read: Pattern | None = None, depth: int | None = None, north: bool = False
    ) -> End:
        """For a worker. Each item that it releases is sent in the order `read`."""
        if self.source:
            raise DesignError(f"{self.name!r} already has a producer: join() gathers several")
        self.source = End(self, True, self._depth(depth), checked_order(read), north=north)
        return self.source

    def consumer(
        self, *, write: Pattern | None = None, depth: int | None = None, north: bool = False
    ) -> End:
        """For a worker. Items are stored in the order `write`. Every consumer gets every item.

        With `north`, they arrive by the DMA of the tile above, whose memory the core reaches.
        """
        self.sinks.append(End(self, False, self._depth(depth), checked_order(write), north=north))
        return self.sinks[-1]

    def forward(
        self,
        shape: Shape | None = None,
        *,
        write: Pattern | None = None,
        read: Pattern | None = None,
        repeat: int = 1,
        depth: int | None = None,
        tile: Tile | None = None,
    ) -> Fifo:
        """A FIFO of what this one carries, by way of a memory tile, or of the `tile` given.

        There an item is stored in the order `write`, and sent `repeat` times in the order `read`.
        The new FIFO cuts that stream into items of `shape`.
        """
        onward = self._like("forwarded", self.shape if shape is None else shape, depth)
        self._link("forward", [self], [onward], [self], write, read, repeat, tile)
        return onward

    def split(
        self,
        parts: int | Sequence[Shape],
        *,
        write: Pattern | None = None,
        read: Pattern | None = None,
        repeat: int = 1,
        depth: int | None = None,
        tile: Tile | None = None,
    ) -> list[Fifo]:
        """A FIFO for each consecutive part of an item. Patterns apply to each part."""
        fifos = self._parts(parts, depth)
        self._link("split", [self], fifos, fifos, write, read, repeat, tile)
        return fifos

    def join(
        self,
        parts: int | Sequence[Shape],
        *,
        write: Pattern | None = None,
        read: Pattern | None = None,
        depth: int | None = None,
        tile: Tile | None = None,
    ) -> list[Fifo]:
        """FIFOs whose items, one of each, make an item of this one. Patterns apply to each part."""
        fifos = self._parts(parts, depth)
        self._link("join", fifos, [self], fifos, write, read, 1, tile)
        return fifos

    def _depth(self, depth: int | None) -> int:
        what = f"the depth of {self.name!r}, which a lock counts,"
        return self.depth if depth is None else whole(depth, what, 1, DEEPEST)

    def _like(self, suffix: str, shape: Shape, depth: int | None) -> Fifo:
        name = f"{self.name}.{suffix}"
        return self._graph.fifo(
            shape, self.dtype, self._depth(depth), name=name, packet=self.packet
        )

    def _parts(self, parts: int | Sequence[Shape], depth: int | None) -> list[Fifo]:
        if not isinstance(parts, Sequence):
            count = whole(parts, "the number of parts", 1, DEEPEST)
            rows, *rest = self.shape if self.shape and not self.shape[0] % count else [self.size]
            parts = [(max(1, rows // count), *rest)] * count
        fifos = [self._like(str(number), shape, depth) for number, shape in enumerate(parts)]
        if (total := sum(each.size for each in fifos)) != self.size:
            raise DesignError(f"the parts have {total} elements, and {self.name!r} has {self.size}")
        return fifos

    def _link(
        self,
        kind: str,
        inputs: Sequence[Fifo],
        outputs: Sequence[Fifo],
        parts: Sequence[Shaped],
        write: Pattern | None,
        read: Pattern | None,
        repeat: int,
        tile: Tile | None,
    ) -> None:
        link = Link(f"the {kind} of {self.name!r}", tile, self.depth, list(parts))
        repeat = whole(repeat, "a number of repeats")
        for fifo in inputs:
            fifo.consumer(write=write).attach(link)
        for fifo, part in zip(outputs, parts, strict=False):
            order = checked_order(read)
            if repeat > 1:
                order = (order or Pattern(part.size)).repeated(repeat)
            fifo.producer(read=order).attach(link)
        self._graph.links.append(link)
