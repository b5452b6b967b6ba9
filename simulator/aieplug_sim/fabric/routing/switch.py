"""A tile's stream switch, as its registers have set it."""

import functools
from typing import NamedTuple

from aieplug.arch import registers as regs
from aieplug.arch.switches import can_connect
from aieplug_sim.fabric.array.directory import Directory
from aieplug_sim.fabric.array.fields import Fields, fields_of
from aieplug_sim.fabric.array.partition import SIDES
from aieplug_sim.fabric.array.tile import Tile
from aieplug_sim.fabric.engine.registers.maps import Register

_OPPOSITE = {"south": "north", "north": "south", "west": "east", "east": "west"}


class Exit(NamedTuple):
    """A master port to which a slave's words go."""

    master: str
    drops_header: bool
    is_possible: bool  # for silicon
    step: tuple[int, int] | None  # east and north, unless it is a local port
    onward: str  # the neighbour's slave port


class Switch:
    """It never changes: tiles with the same settings share one."""

    def __init__(self, registers: regs.TileRegisters, directory: Directory, words: bytes) -> None:
        self._registers = registers
        self._values = dict(
            zip(directory.offsets[Register.ROUTING], memoryview(words).cast("I"), strict=True)
        )
        self.packet_slaves: set[str] = set()
        self.circuits: dict[str, list[Exit]] = {}  # by slave
        for slave in registers.slaves:
            fields = self._fields(regs.SLAVE, registers.slave(slave))
            if fields["enable"] and fields["packets"]:
                self.packet_slaves.add(slave)
            elif fields["enable"]:
                self.circuits[slave] = []
        self._packet_masters: dict[str, Fields] = {}
        for master in registers.masters:
            fields = self._fields(regs.CIRCUIT_MASTER, registers.master(master))
            if fields["enable"] and fields["packets"]:
                self._packet_masters[master] = self._fields(
                    regs.PACKET_MASTER, registers.master(master)
                )
            elif fields["enable"] and fields["slave"] < len(registers.slaves):
                slave = registers.slaves[fields["slave"]]
                if slave in self.circuits:
                    self.circuits[slave].append(self._exit(slave, master, drops_header=False))

    def rule(self, slave: str, packet_id: int) -> Fields | None:
        for number in range(regs.SLOTS_PER_SLAVE):
            slot = self._fields(regs.SLOT, self._registers.slot(slave, number))
            if slot["enable"] and (packet_id ^ slot["id"]) & slot["mask"] == 0:
                return slot
        return None

    def packet_exits(self, slave: str, rule: Fields) -> list[Exit]:
        return [
            self._exit(slave, master, bool(fields["drop_header"]))
            for master, fields in self._packet_masters.items()
            if fields["arbiter"] == rule["arbiter"] and fields["selects"] >> rule["select"] & 1
        ]

    def exits(self, slave: str, packet_id: int) -> list[Exit]:
        """Where a packet goes, whether the slave port switches packets or not."""
        if slave not in self.packet_slaves:
            return self.circuits.get(slave, [])
        rule = self.rule(slave, packet_id)
        return self.packet_exits(slave, rule) if rule else []

    def _fields(self, layout: regs.Layout, offset: int) -> Fields:
        return fields_of(layout, self._values[offset])

    def _exit(self, slave: str, master: str, drops_header: bool) -> Exit:
        side, lane = master[:-1], master[-1]
        is_possible = can_connect(self._registers, slave, master)
        return Exit(
            master, drops_header, is_possible, SIDES.get(side), _OPPOSITE.get(side, side) + lane
        )


_shared_switch = functools.lru_cache(1024)(Switch)


class Switches:
    """Each tile's, decoded again only after its registers change."""

    def __init__(self) -> None:
        self._switches: dict[Tile, Switch] = {}

    def __getitem__(self, tile: Tile) -> Switch:
        if tile.state.switch_changed:
            tile.state.switch_changed = False
            words = tile.stored_words(Register.ROUTING)
            self._switches[tile] = _shared_switch(tile.registers, tile.directory, words)
        return self._switches[tile]
