"""Follows the switches' settings from a sender to the ports that its words reach."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from aieplug.arch import registers as regs
from aieplug.errors import DesignError, NotModelled
from aieplug_sim.fabric import timing
from aieplug_sim.fabric.array.fields import fields_of
from aieplug_sim.fabric.array.names import actor_name
from aieplug_sim.fabric.array.tile import Tile, Tiles
from aieplug_sim.fabric.engine.records import (
    MERGE_TURNS,
    PORT_WORDS,
    Actor,
    Arbiter,
    Channel,
    Link,
    Port,
    Relay,
    Role,
    Route,
    Wait,
)
from aieplug_sim.fabric.engine.timed.records import Activity, Watch

from .switch import Exit, Switches

SwitchPort = tuple[Tile, bool, str]  # with whether it is a master

_FIRMWARE_PORT = "south0"  # of a shim
_SENDERS = {Role.CORE: "core", Role.CONTROL: "control", Role.TRACE: "trace"}


class _Path(NamedTuple):
    """What lies between a sender and a point on its route."""

    depth: int = 0
    latency: int = 0
    drops_header: bool = False

    def through(self, depth: int, latency: int = 0) -> "_Path":
        return _Path(self.depth + depth, self.latency + latency, self.drops_header)


_Ends = Iterator[Port | None]  # None for a branch that leads nowhere


class Router:
    def __init__(self, tiles: Tiles, traced_ports: Mapping[SwitchPort, Activity]) -> None:
        self._tiles, self._partition, self._traced_ports = tiles, tiles.partition, traced_ports
        self._switches = Switches()
        self._relays: dict[tuple[Tile, str], Relay] = {}
        self._arbiters: dict[tuple[Tile, int], Arbiter] = {}
        self._parts: dict[Route, tuple[list[Link], list[Watch]]] = {}  # keeps them alive
        self._watches: list[Watch] = []  # on the route that is being resolved
        self._trace_inputs: set[Port] = set()  # those that trace packets have reached

    def reset(self) -> None:
        """After the engine has emptied the streams."""
        self._arbiters.clear()

    def is_trace_sink(self, actor: Actor) -> bool:
        return actor.row == 0 and actor.input in self._trace_inputs

    def resolve(self, sender: Actor) -> None:
        """Bring `sender.route` up to date."""
        self._watches = []
        ends = list(self._from_sender(self._tiles[sender.column, sender.row], sender))
        ports = [port for port in ends if port is not None]
        if sender.role == Role.TRACE or (self._trace_inputs and sender.input in self._trace_inputs):
            self._trace_inputs.update(ports)
        route, links = sender.route, []
        route.first = route.watches = None
        for port in ports if len(ports) == len(ends) else ():  # a dead end holds up every branch
            links.append(link := Link())
            link.port, link.next, route.first = port, route.first, link
        for watch in self._watches:
            watch.next, route.watches = route.watches, watch
        self._parts[route] = links, self._watches
        route.version = self._partition.fabric.route_version

    def resolve_tokens(self, channel: Channel) -> None:
        """A completion token is a packet from the tile's control port to the firmware."""
        channel.token_route_version = self._partition.fabric.route_version
        channel.has_token_route = False
        waiting = [(self._tiles[channel.column, channel.row], "control0")]
        for tile, slave in waiting:
            for way in self._switches[tile].exits(slave, channel.token_id):
                _check_possible(tile, slave, way)
                if tile.row == 0 and way.master == _FIRMWARE_PORT:
                    channel.has_token_route = True
                # A master port has one arbiter but may have several slaves, so a route can circle.
                onward = self._beyond(tile, way)
                if onward and (onward, way.onward) not in waiting:
                    waiting.append((onward, way.onward))

    def set_turns(self, tile: Tile, number: int) -> None:
        """Those of an arbiter that can merge deterministically."""
        arbiter, first = self._arbiters.get((tile, number)), tile.registers.merges[number]
        if arbiter is None:
            return
        fields = fields_of(
            regs.MERGE, *map(tile.stored, range(first, first + 4 * regs.MERGE.words, 4))
        )
        listed = ((fields[f"slave{n}"], fields[f"packets{n}"]) for n in range(MERGE_TURNS))
        turns = [(slave, packets) for slave, packets in listed if packets and fields["enable"]]
        if turns != [(arbiter.slaves[n], arbiter.packets[n]) for n in range(arbiter.turns)]:
            arbiter.turns, arbiter.turn, arbiter.passed = len(turns), 0, 0
            for turn, (slave, packets) in enumerate(turns):
                arbiter.slaves[turn], arbiter.packets[turn] = slave, packets
            while arbiter.waiters.first is not None:
                self._partition.wake(arbiter.waiters.first)

    # Senders

    def _from_sender(self, tile: Tile, sender: Actor) -> _Ends:
        if sender.role == Role.CHANNEL:
            return self._from_channel(tile, sender.number - tile.registers.channels)
        if sender.role == Role.RELAY:
            return self._from_relay(tile, tile.registers.slaves[sender.number])
        return self._from_slave(tile, f"{_SENDERS[sender.role]}{sender.number}", _Path())

    def _from_channel(self, tile: Tile, number: int) -> _Ends:
        if tile.registers is not regs.SHIM:
            return self._from_slave(tile, f"dma{number}", _Path(timing.DMA_DEPTH))
        slave = regs.SHIM_MM2S_SLAVES[number]
        selections = fields_of(regs.SHIM_MUX, tile.stored(regs.SHIM_MUX_OFFSET))
        if selections[slave] != regs.SHIM_SELECT_DMA:
            return iter(())
        return self._from_slave(tile, slave, _Path(timing.SHIM_DMA_DEPTH))

    def _from_relay(self, tile: Tile, slave: str) -> _Ends:
        relay, switch = self._relays[tile, slave], self._switches[tile]
        rule = switch.rule(slave, relay.packet_id)
        if rule is None:
            raise DesignError(
                f"{actor_name(relay)} has no rule for a packet with id {relay.packet_id}"
            )
        held, arbiter = relay.route.arbiter, self._arbiter(tile, rule["arbiter"])
        if held is not None and held != arbiter and held.owner == relay:
            raise NotModelled(f"{actor_name(relay)}: rerouting a packet under way is not modelled")
        relay.route.arbiter = arbiter
        for way in switch.packet_exits(slave, rule):
            yield from self._across(tile, slave, way, _Path(drops_header=way.drops_header))

    # Switches

    def _from_slave(self, tile: Tile, slave: str, path: _Path) -> _Ends:
        self._watch((tile, False, slave), path)
        path, switch = path.through(timing.PORT_DEPTH, timing.PORT_LATENCY), self._switches[tile]
        if slave in switch.packet_slaves:
            yield self._arrive(self._relay(tile, slave), path)
        elif ways := switch.circuits.get(slave):
            for way in ways:
                yield from self._across(tile, slave, way, path)
        else:
            yield None

    def _across(self, tile: Tile, slave: str, way: Exit, path: _Path) -> _Ends:
        _check_possible(tile, slave, way)
        self._watch((tile, True, way.master), path)
        if way.step is None:
            local = path.through(timing.LOCAL_MASTER_DEPTH, timing.LOCAL_MASTER_LATENCY)
            return self._from_local_master(tile, way.master, local)
        external = path.through(timing.PORT_DEPTH, timing.PORT_LATENCY)
        if tile.row == 0 and _feeds_dma(tile, way.master):
            channel = tile.channel(regs.SHIM_S2MM_MASTERS.index(way.master))
            return iter([self._arrive(channel, external.through(timing.SHIM_DMA_DEPTH))])
        neighbour = self._beyond(tile, way)
        return self._from_slave(neighbour, way.onward, external) if neighbour else iter([None])

    def _from_local_master(self, tile: Tile, master: str, local: _Path) -> _Ends:
        kind, number = master[:-1], int(master[-1])
        if kind == "control":
            yield self._arrive(tile.control_port, local)
        elif kind == "core":
            yield self._arrive(tile.core_unit.processor, local)
        elif kind == "dma":
            yield self._arrive(tile.channel(number), local.through(timing.DMA_DEPTH))
        else:
            yield from self._from_slave(tile, master, local.through(timing.SWITCH_FIFO_DEPTH))

    def _arrive(self, consumer: Actor, path: _Path) -> Port:
        port = consumer.input
        port.capacity = min(path.depth * self._partition.device.stream_words, PORT_WORDS)
        port.latency, port.drops_header = path.latency, path.drops_header
        return port

    def _watch(self, port: SwitchPort, path: _Path) -> None:
        if port in self._traced_ports:
            self._watches.append(watch := Watch(latency=path.latency))
            watch.activity = self._traced_ports[port]

    def _beyond(self, tile: Tile, way: Exit) -> Tile | None:
        """Where a master port leads. One that is not yet made has no routes."""
        if way.step is None:
            return tile if way.master == "fifo0" else None
        return self._tiles.get((tile.column + way.step[0], tile.row + way.step[1]))

    def _relay(self, tile: Tile, slave: str) -> Relay:
        if (tile, slave) not in self._relays:
            number = tile.registers.slaves.index(slave)
            relay = self._partition.new_actor(Relay, Role.RELAY, tile.state, number)
            relay.wait = Wait.DATA
            self._relays[tile, slave] = relay
        return self._relays[tile, slave]

    def _arbiter(self, tile: Tile, number: int) -> Arbiter:
        if (tile, number) not in self._arbiters:
            self._arbiters[tile, number] = Arbiter()
            if number < len(tile.registers.merges):
                self.set_turns(tile, number)
        return self._arbiters[tile, number]


def _check_possible(tile: Tile, slave: str, way: Exit) -> None:
    if not way.is_possible:
        raise DesignError(
            f"the switch of {tile.name} is set to lead {slave} to {way.master},"
            " but silicon has no such connection"
        )


def _feeds_dma(shim: Tile, master: str) -> bool:
    selections = fields_of(regs.SHIM_DEMUX, shim.stored(regs.SHIM_DEMUX_OFFSET))
    return master in regs.SHIM_S2MM_MASTERS and selections[master] == regs.SHIM_SELECT_DMA
