"""What all the tiles of a loaded design share: geometry, memory and the run loop's state."""

import ctypes
from collections.abc import Callable
from typing import TypeVar

from aieplug.arch.devices import Device, Tile
from aieplug.arch.registers import COMPUTE, MEMORY, SHIM, TileRegisters

from ..native.records import zeroed_pages
from .engine import load_engine, load_timed_engine
from .engine.records import TILE_LOCKS, Actor, Fabric, Role, Route, Wait
from .meters import Meters

A = TypeVar("A", bound=Actor)

SIDES = {"south": (0, -1), "west": (-1, 0), "north": (0, 1), "east": (1, 0)}

# A core's four data pages, and its four groups of locks, in order. Its own module lies to its east.
MODULES = (SIDES["south"], SIDES["west"], SIDES["north"], (0, 0))
FIRST_PAGE = 4


class Partition:
    """Columns are the design's own, from 0; `first_column` is where that lies on the chip."""

    def __init__(self, device: Device, columns: int) -> None:
        self.device, self.columns = device, columns
        # The westmost place where all its columns have DMA, if there is one.
        self.first_column = min(device.first_dma_column, device.columns - columns)
        self.rows = rows = device.rows
        self.engine = load_engine()
        self.fabric = Fabric(route_version=1, width_shift=device.stream_words.bit_length() - 1)
        self.meters = Meters(self)
        self.actors: list[Actor] = []
        self.warnings: dict[str, None] = {}  # in order, each once
        self.switches_changed = False
        self.resets = 0  # of the whole array
        self.on_write: Callable[[int, int, int, int], None] | None = None  # tile, offset, size
        self._routes: list[Route] = []

        # Row after row, so that a memory tile's neighbours adjoin it. Untouched pages cost nothing.
        sizes = [self.registers(row).memory_bytes * columns for row in range(rows)]
        self._row_offsets = [sum(sizes[:row]) for row in range(rows)]
        self._memory = zeroed_pages(sum(sizes))
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))

    @staticmethod
    def registers(row: int) -> TileRegisters:
        return (SHIM, MEMORY, COMPUTE)[min(row, 2)]

    def contains(self, column: int, row: int) -> bool:
        return 0 <= column < self.columns and 0 <= row < self.rows

    def memory_address(self, column: int, row: int) -> int:
        return self._base + self._row_offsets[row] + column * self.registers(row).memory_bytes

    def memory(self, column: int, row: int) -> memoryview:
        start = self.memory_address(column, row) - self._base
        return memoryview(self._memory)[start : start + self.registers(row).memory_bytes]

    def data_pages(self, core: Tile) -> dict[int, Tile]:
        """Whose memory a core finds in each page of its addresses."""
        places = ((core[0] + east, core[1] + north) for east, north in MODULES)
        return {
            page: place
            for page, place in enumerate(places, FIRST_PAGE)
            if self.contains(*place) and self.registers(place[1]) is COMPUTE
        }

    def lock_base(self, column: int, row: int) -> int:
        """The index of a tile's first lock in `Fabric.locks`."""
        return (row * self.columns + column) * TILE_LOCKS

    def lock_owner(self, index: int) -> tuple[int, int, int]:
        """The column, row and number of the lock with that index."""
        tile, number = divmod(index, TILE_LOCKS)
        return tile % self.columns, tile // self.columns, number

    def new_actor(self, kind: type[A], role: Role, column: int, row: int, number: int = 0) -> A:
        """An actor with no work yet, which lives as long as the partition."""
        actor = kind(role=role, column=column, row=row, number=number)
        actor.input.consumer = actor
        actor.route = route = Route()
        self._routes.append(route)
        self.actors.append(actor)
        self.meters.attach(actor)
        return actor

    def wake(self, actor: Actor) -> None:
        self.engine.wake(self.fabric, actor, self.fabric.now)

    def stop(self, actor: Actor) -> None:
        if self.meters.on:
            load_timed_engine().note_stopped(self.fabric, actor)
        self.engine.park(actor, Wait.IDLE, None)

    def warn(self, message: str) -> None:
        self.warnings[message] = None
