"""Follows the switches' settings from a sender to the ports that its words reach."""

from collections.abc import Iterator
from typing import NamedTuple

from aieplug.arch import registers as regs
from aieplug.arch.switches import can_connect
from aieplug.errors import DesignError, NotModelled

from . import timing
from .engine.records import (
    MERGE_TURNS,
    PACKET_IDS,
    PORT_WORDS,
    Actor,
    Arbiter,
    Link,
    Port,
    Relay,
    Role,
    Route,
    Wait,
)
from .engine.timed_records import Watch
from .fields import fields_of
from .names import actor_name
from .partition import SIDES
from .switch import beyond
from .tile import Tile, Tiles


class _Path(NamedTuple):
    """What lies between a sender and a point on its route."""

    depth: int = 0
    latency: int = 0
    drops_header: bool = False

    def through(self, depth: int, latency: int = 0) -> "_Path":
        return _Path(self.depth + depth, self.latency + latency, self.drops_header)


_Ends = Iterator[Port | None]  # None for a branch that leads nowhere


class Router:
    def __init__(self, tiles: Tiles) -> None:
        self._tiles, self._partition = tiles, tiles.partition
        self._relays: dict[tuple[Tile, str], Relay] = {}
        self._arbiters: dict[tuple[Tile, int], Arbiter] = {}
        self._links: dict[Route, list[Link]] = {}  # keeps them alive
        self._resets = self._partition.resets
        self._watches: dict[Route, list[Watch]] = {}
        self._passed: list[Watch] = []  # on the route that is being resolved
        self.trace_ports: set[Port] = set()  # those that trace packets have reached

    def forget_routes(self) -> None:
        """After the switches change. Each sender asks for its route when it next has data."""
        partition = self._partition
        partition.fabric.route_version += 1
        if self._resets != partition.resets:
            self._resets = partition.resets
            self._arbiters.clear()
            for relay in self._relays.values():
                relay.wait, relay.in_packet = Wait.DATA, False
                for packet_id in range(PACKET_IDS):
                    relay.routes[packet_id].arbiter = None
        for (tile, number), arbiter in self._arbiters.items():
            self._set_turns(tile, number, arbiter)
        for actor in partition.actors:  # linking may add to them
            if actor.role == Role.CORE:
                self._link_cascade(self._tiles[actor.column, actor.row])
            if actor.wait in (Wait.ROOM, Wait.ROUTE):
                partition.wake(actor)
        partition.switches_changed = False

    def resolve(self, sender: Actor) -> None:
        """Bring `sender.route` up to date."""
        tile, route = self._tiles[sender.column, sender.row], sender.route
        self._passed = self._watches[route] = []
        if sender.role == Role.RELAY:
            ends = self._from_relay(tile, self._relays[tile, tile.registers.slaves[sender.number]])
        elif sender.role == Role.CORE:
            ends = self._from_slave(tile, "core0", _Path())
        elif sender.role == Role.CONTROL:
            ends = self._from_slave(tile, "control0", _Path())
        elif sender.role == Role.TRACE:
            ends = self._from_slave(tile, f"trace{sender.number}", _Path())
        else:
            ends = self._from_channel(tile, sender.number - tile.registers.channels)
        ports = list(ends)
        route.first = route.watches = None
        for watch in self._passed:
            watch.next, route.watches = route.watches, watch
        if sender.role == Role.TRACE or sender.input in self.trace_ports:
            self.trace_ports.update(port for port in ports if port is not None)
        links = self._links[route] = []
        for port in ports:
            if port is None:  # a branch that takes nothing holds up the others
                route.first = None
                break
            link = Link()
            link.port, link.next = port, route.first
            route.first = link
            links.append(link)
        route.version = self._partition.fabric.route_version

    # Senders

    def _from_channel(self, tile: Tile, number: int) -> _Ends:
        if tile.registers is not regs.SHIM:
            return self._from_slave(tile, f"dma{number}", _Path(timing.DMA_DEPTH))
        slave = regs.SHIM_MM2S_SLAVES[number]
        selections = fields_of(regs.SHIM_MUX, tile.stored(regs.SHIM_MUX_OFFSET))
        if selections[slave] != regs.SHIM_SELECT_DMA:
            return iter(())
        return self._from_slave(tile, slave, _Path(timing.SHIM_DMA_DEPTH))

    def _from_relay(self, tile: Tile, relay: Relay) -> _Ends:
        slave = tile.registers.slaves[relay.number]
        slot = tile.switch.rule(slave, relay.packet_id)
        if slot is None:
            raise DesignError(
                f"{actor_name(relay)} has no rule for a packet with id {relay.packet_id}"
            )
        arbiter = self._arbiters.setdefault((tile, slot["arbiter"]), Arbiter())
        self._set_turns(tile, slot["arbiter"], arbiter)
        held = relay.route.arbiter
        if held is not None and held != arbiter and held.owner == relay:
            raise NotModelled(f"{actor_name(relay)}: rerouting a packet under way is not modelled")
        relay.route.arbiter = arbiter
        for master, drops_header in tile.switch.packet_masters(slot).items():
            yield from self._across(tile, slave, master, _Path(drops_header=drops_header))

    def _set_turns(self, tile: Tile, number: int, arbiter: Arbiter) -> None:
        if number >= len(tile.registers.merges):
            return
        first = tile.registers.merges[number]
        words = [tile.stored(first + 4 * n) for n in range(regs.MERGE.words)]
        fields = fields_of(regs.MERGE, *words)
        if not (fields["enable"] or arbiter.turns):
            return
        listed = ((fields[f"slave{n}"], fields[f"packets{n}"]) for n in range(MERGE_TURNS))
        turns = [(slave, packets) for slave, packets in listed if packets and fields["enable"]]
        if turns != [(arbiter.slaves[n], arbiter.packets[n]) for n in range(arbiter.turns)]:
            arbiter.turns, arbiter.turn, arbiter.passed = len(turns), 0, 0
            for turn, (slave, packets) in enumerate(turns):
                arbiter.slaves[turn], arbiter.packets[turn] = slave, packets
            while arbiter.waiters.first is not None:
                self._partition.wake(arbiter.waiters.first)

    # Switches

    def _pass(self, tile: Tile, is_master: bool, port: str, path: _Path) -> None:
        if activity := self._tiles.tracer.ports.get((tile, is_master, port)):
            self._passed.append(Watch(latency=path.latency))
            self._passed[-1].activity = activity

    def _from_slave(self, tile: Tile, slave: str, path: _Path) -> _Ends:
        self._pass(tile, False, slave, path)
        path = path.through(timing.PORT_DEPTH, timing.PORT_LATENCY)
        if tile.switch.takes_packets(slave):
            yield self._arrive(self._relay(tile, slave), path)
        elif masters := tile.switch.circuit_masters(slave):
            for master in masters:
                yield from self._across(tile, slave, master, path)
        else:
            yield None

    def _across(self, tile: Tile, slave: str, master: str, path: _Path) -> _Ends:
        if not can_connect(tile.registers, slave, master):
            self._partition.warn(
                f"the switch of {tile.name} leads {slave} to {master}, which silicon cannot"
            )
        self._pass(tile, True, master, path)
        onward = beyond(tile.column, tile.row, master)
        if onward is None:
            local = path.through(timing.LOCAL_MASTER_DEPTH, timing.LOCAL_MASTER_LATENCY)
            return self._from_local_master(tile, master, local)
        external = path.through(timing.PORT_DEPTH, timing.PORT_LATENCY)
        if self._feeds_shim_dma(tile, master):
            channel = tile.dma.channel(regs.SHIM_S2MM_MASTERS.index(master))
            return iter([self._arrive(channel, external.through(timing.SHIM_DMA_DEPTH))])
        neighbour = self._tiles.get(onward[0])
        return self._from_slave(neighbour, onward[1], external) if neighbour else iter([None])

    def _from_local_master(self, tile: Tile, master: str, local: _Path) -> _Ends:
        kind, number = master[:-1], int(master[-1])
        if kind == "control":
            yield self._arrive(tile.control_unit.port, local)
        elif kind == "core":
            yield self._arrive(tile.core_unit.processor, local)
        elif kind == "dma":
            yield self._arrive(tile.dma.channel(number), local.through(timing.DMA_DEPTH))
        else:
            yield from self._from_slave(tile, master, local.through(timing.SWITCH_FIFO_DEPTH))

    def _arrive(self, consumer: Actor, path: _Path) -> Port:
        port = consumer.input
        port.capacity = min(path.depth * self._partition.device.stream_words, PORT_WORDS)
        port.latency, port.drops_header = path.latency, path.drops_header
        return port

    def _feeds_shim_dma(self, tile: Tile, master: str) -> bool:
        if tile.registers is not regs.SHIM or master not in regs.SHIM_S2MM_MASTERS:
            return False
        selections = fields_of(regs.SHIM_DEMUX, tile.stored(regs.SHIM_DEMUX_OFFSET))
        return selections[master] == regs.SHIM_SELECT_DMA

    def _neighbour(self, tile: Tile, side: str) -> Tile | None:
        east, north = SIDES[side]
        return self._tiles.get((tile.column + east, tile.row + north))

    def _relay(self, tile: Tile, slave: str) -> Relay:
        if (tile, slave) not in self._relays:
            number = tile.registers.slaves.index(slave)
            relay = self._partition.new_actor(Relay, Role.RELAY, tile.column, tile.row, number)
            relay.wait = Wait.DATA
            self._relays[tile, slave] = relay
        return self._relays[tile, slave]

    # The cascade

    def _link_cascade(self, tile: Tile) -> None:
        """A value waits on the side to which it was sent, even if its sender then turns."""
        processor = tile.core_unit.processor
        fields = fields_of(regs.CASCADE, tile.stored(regs.CASCADE_OFFSET))
        processor.cascade_out = processor.cascades[fields["to_east"]]
        processor.cascade_in = None
        if source := self._neighbour(tile, "west" if fields["from_west"] else "north"):
            processor.cascade_in = port = source.core_unit.processor.cascades[fields["from_west"]]
            port.consumer = processor
            if processor.wait == Wait.DATA:
                self._partition.wake(processor)
