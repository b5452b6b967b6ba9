"""A tile's stream switch, as its registers have set it."""

from collections.abc import Mapping

from aieplug.arch import registers as regs

from .fields import fields_of
from .partition import SIDES

Fields = Mapping[str, int]

_OPPOSITE = {"south": "north", "north": "south", "west": "east", "east": "west"}


def beyond(column: int, row: int, master: str) -> tuple[tuple[int, int], str] | None:
    """The place and the slave port that a master port is wired to, unless it is a local one."""
    side, lane = master[:-1], master[-1]
    if side not in SIDES:
        return None
    east, north = SIDES[side]
    return (column + east, row + north), _OPPOSITE[side] + lane


class Switch:
    """Good until a routing register changes. `values` are the tile's, by offset."""

    def __init__(self, registers: regs.TileRegisters, values: Mapping[int, int]) -> None:
        self._registers, self._values = registers, values
        self._circuits: dict[int, list[str]] = {}
        self._packet_masters: dict[str, Fields] = {}
        for index, master in enumerate(registers.masters):
            if value := values.get(registers.switch + 4 * index):
                fields = fields_of(regs.CIRCUIT_MASTER, value)
                if fields["enable"] and fields["packets"]:
                    self._packet_masters[master] = fields_of(regs.PACKET_MASTER, value)
                elif fields["enable"]:
                    self._circuits.setdefault(fields["slave"], []).append(master)

    def _slave(self, slave: str) -> Fields:
        return fields_of(regs.SLAVE, self._values.get(self._registers.slave(slave), 0))

    def takes_packets(self, slave: str) -> bool:
        fields = self._slave(slave)
        return bool(fields["enable"] and fields["packets"])

    def circuit_masters(self, slave: str) -> list[str]:
        enabled = self._slave(slave)["enable"]
        return self._circuits.get(self._registers.slaves.index(slave), []) if enabled else []

    def rule(self, slave: str, packet_id: int) -> Fields | None:
        for number in range(regs.SLOTS_PER_SLAVE):
            slot = fields_of(regs.SLOT, self._values.get(self._registers.slot(slave, number), 0))
            if slot["enable"] and (packet_id ^ slot["id"]) & slot["mask"] == 0:
                return slot
        return None

    def packet_masters(self, rule: Fields) -> dict[str, bool]:
        """For each, whether it drops the header."""
        return {
            master: bool(fields["drop_header"])
            for master, fields in self._packet_masters.items()
            if fields["arbiter"] == rule["arbiter"] and fields["selects"] >> rule["select"] & 1
        }

    def masters(self, slave: str, packet_id: int) -> list[str]:
        """Where a packet goes, whether the slave port switches packets or not."""
        if not self.takes_packets(slave):
            return self.circuit_masters(slave)
        rule = self.rule(slave, packet_id)
        return list(self.packet_masters(rule)) if rule else []
