"""What all the tiles of a loaded design share: geometry, memory and the run loop's state."""

import ctypes
import weakref
from typing import TypeVar

from aieplug.arch.devices import Device, Tile
from aieplug.arch.registers import COMPUTE, MEMORY, SHIM, TileRegisters
from aieplug_sim.fabric.engine import load_engine
from aieplug_sim.fabric.engine.records import TILE_LOCKS, Actor, Fabric, Lock, Role, TileState
from aieplug_sim.fabric.metering.meters import Meters
from aieplug_sim.native.intrinsics import address_of, size_of
from aieplug_sim.native.records import zeroed_pages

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
        width_shift = device.stream_words.bit_length() - 1
        self.fabric = Fabric(columns=columns, rows=rows, route_version=1, width_shift=width_shift)
        self.meters = Meters(weakref.proxy(self))
        self.actors: list[Actor] = []
        self._warnings: dict[str, None] = {}  # in order, each once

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

    def lock_index(self, lock: Lock) -> int:
        return (address_of(lock) - address_of(self.fabric.locks)) // size_of(lock)

    def lock_owner(self, lock: Lock) -> tuple[int, int, int]:
        """Its column, row and number."""
        tile, number = divmod(self.lock_index(lock), TILE_LOCKS)
        return tile % self.columns, tile // self.columns, number

    def new_tile(self, column: int, row: int) -> TileState:
        """The caller must keep it for as long as the partition runs."""
        tile = TileState(column=column, row=row, chip_column=self.first_column + column)
        tile.memory, tile.lock_base = self.memory_address(column, row), self.lock_base(column, row)
        tile.has_dma = row > 0 or tile.chip_column >= self.device.first_dma_column
        self.fabric.tiles[row * self.columns + column] = address_of(tile)
        return tile

    def new_actor(self, kind: type[A], role: Role, tile: TileState, number: int = 0) -> A:
        """An actor with no work yet, which lives as long as the partition."""
        actor = kind()
        self.actors.append(actor)
        self.engine.enrol(self.fabric, actor, role, tile, number)
        self.meters.attach(actor)
        return actor

    def wake(self, actor: Actor) -> None:
        self.engine.wake(self.fabric, actor, self.fabric.now)

    def stop(self, actor: Actor) -> None:
        self.engine.stop(self.fabric, actor)

    def warn(self, message: str) -> None:
        self._warnings[message] = None

    def take_warnings(self) -> list[str]:
        warnings, self._warnings = self._warnings, {}
        return list(warnings)
