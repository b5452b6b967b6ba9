"""A tile, as Python sees it. The engine reads and writes its registers."""

import ctypes
import functools

from aieplug.arch import registers as regs
from aieplug.arch.devices import Tile as Place
from aieplug.errors import DesignError
from aieplug_sim.core.core import Core
from aieplug_sim.fabric.engine.dma.records import Descriptor
from aieplug_sim.fabric.engine.records import Channel, ControlPort, Lock, Role, Wait
from aieplug_sim.fabric.engine.registers.maps import Register
from aieplug_sim.native.intrinsics import address_of

from .core_unit import CoreUnit
from .directory import directory_of
from .names import tile_name
from .partition import Partition


class Tile:
    core_unit: CoreUnit  # of a compute tile

    def __init__(self, partition: Partition, column: int, row: int) -> None:
        self._partition, self.column, self.row = partition, column, row
        self.place = column, row
        self.registers = partition.registers(row)
        self.directory = directory_of(self.registers, partition.device.isa)
        self.state = state = partition.new_tile(column, row)
        state.map = self.directory.map
        partition.engine.clear_registers(state)
        self._values, self._channels = state.values, dict[int, Channel]()
        if self.registers is regs.COMPUTE:
            self.core_unit = CoreUnit(partition, state)

    @property
    def name(self) -> str:
        return tile_name(self.column, self.row)

    def stored(self, offset: int) -> int:
        """The last value written."""
        return self._values[self.directory.slots[offset]]

    def stored_words(self, kind: Register) -> bytes:
        """Of all the registers of a kind."""
        first = address_of(self._values) + 4 * self.directory.map.first_slots[kind]
        return ctypes.string_at(first, 4 * len(self.directory.offsets[kind]))

    def store(self, offset: int, value: int) -> None:
        """Change a register, to no other effect."""
        self._values[self.directory.slots[offset]] = value

    def lock(self, number: int) -> Lock:
        return self._partition.fabric.locks[self.state.lock_base + number]

    def descriptor(self, number: int) -> Descriptor:
        self._partition.engine.decode_descriptor(self.state, number)
        return self.state.descriptors[number]

    def channel(self, index: int) -> Channel:
        if index not in self._channels:
            partition = self._partition
            channel = self._channels[index] = partition.new_actor(
                Channel, Role.CHANNEL, self.state, index
            )
            partition.engine.open_channel(partition.fabric, channel)
        return self._channels[index]

    @functools.cached_property
    def control_port(self) -> ControlPort:
        port = self._partition.new_actor(ControlPort, Role.CONTROL, self.state)
        port.wait = Wait.DATA
        return port


class Tiles(dict[Place, Tile]):
    """By column and row. A tile comes into being when first used."""

    def __init__(self, partition: Partition) -> None:
        super().__init__()
        self.partition = partition
        self.core_units: list[CoreUnit] = []

    def __missing__(self, place: Place) -> Tile:
        partition = self.partition
        if not partition.contains(*place):
            raise DesignError(
                f"there is no tile {place}: the design has columns 0 to {partition.columns - 1}"
                f" and rows 0 to {partition.rows - 1}"
            )
        tile = self[place] = Tile(partition, *place)
        if tile.registers is regs.COMPUTE:
            self.core_units.append(tile.core_unit)
        return tile

    def core(self, place: Place) -> Core | None:
        """If one has been started there."""
        tile = self.get(place)
        return tile.core_unit.core if tile and tile.registers is regs.COMPUTE else None

    def cores(self) -> list[Core]:
        """Those that have been started."""
        started = (unit.core for unit in self.core_units if unit.core)
        return sorted(started, key=lambda core: core.place)
