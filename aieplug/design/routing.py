"""Finds ways through the stream switches.

No two FIFOs share a wire or an arbiter, so one that stalls never holds up another. Only the log
and the trace may be guests on a FIFO's wires.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

from aieplug.arch import registers
from aieplug.arch.devices import NPU1, Tile
from aieplug.arch.registers import MEMORY, SHIM, TileRegisters
from aieplug.arch.switches import can_connect
from aieplug.design.image import TOKEN_ARBITER, Image, registers_of, switch_port
from aieplug.errors import DesignError

Place = tuple[Tile, str]  # a port of a switch
_WAYS = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}
_FACING = {"north": "south", "south": "north", "east": "west", "west": "east"}
WAYS_SOUTH = 4
_ARBITERS = 6
_ATTEMPTS = 12
TRACE_PACKET_ID, LOG_PACKET_ID = 1, 2
DATA_PACKET_IDS = range(3, 15)  # the firmware's tokens have the next


class Flow(NamedTuple):
    """From one source to every target, or, as packets, from several to one."""

    name: str
    sources: Sequence[Place]
    targets: Sequence[Place]
    packet_id: int | None = None
    keeps_header: bool = False
    is_host: bool = False  # guests may share its wires
    is_guest: bool = False


class Hop(NamedTuple):
    tile: Tile
    slave: str
    master: str


Routes = list[tuple[Flow, list[Hop]]]


def dma_port(tile: Tile, channel: int) -> Place:
    return tile, f"dma{channel}"


def route(flows: Sequence[Flow], narrowest: int, widest: int) -> tuple[Routes, int]:
    """The routes, and the columns that they take. A flow that finds no way goes first next time."""
    order, columns = list(flows), narrowest
    is_hopeless = sum(map(_leaves_the_cores, flows)) > WAYS_SOUTH * widest
    for _ in range(1 if is_hopeless else _ATTEMPTS):
        order.sort(key=lambda each: each.is_guest - each.is_host)
        router, routes = _Router(columns), []
        for flow in order:
            if (hops := router.add(flow)) is None:
                break
            routes.append((flow, hops))
        else:
            return routes, columns
        if columns < widest:
            columns += 1
        else:
            order.insert(0, order.pop(len(routes)))
    packets = "" if flow.packet_id is None else f", and carries {_ARBITERS} packet routes at most"
    raise DesignError(
        f"no free way is left for {flow.name}: a switch has 6 streams to the north and 4 each "
        f"other way{packets}. "
        "Place workers nearer to their data, or share streams by split() and join()"
    )


def _leaves_the_cores(flow: Flow) -> bool:
    """Southwards, on a wire of its own."""
    highest = max(row for (_, row), _ in flow.sources)
    lowest = min(row for (_, row), _ in flow.targets)
    return lowest <= NPU1.memory_tile_rows < highest and not flow.is_guest


@cache
def _masters(kind: TileRegisters, slave: str) -> tuple[str, ...]:
    """Where a slave port may lead, less turns on the spot."""
    side = slave[:-1]

    def is_useful(master: str) -> bool:
        onward = master[:-1]
        if kind is SHIM and onward == "south":
            return master in registers.SHIM_S2MM_MASTERS
        if side == "trace":
            return onward == "south"
        return onward == "dma" or (onward in _WAYS and onward != side)

    return tuple(
        each for each in kind.masters if is_useful(each) and can_connect(kind, slave, each)
    )


@cache
def _exits(tile: Tile, slave: str, columns: int) -> dict[Place, Place | None]:
    """The master ports that a slave port reaches, each with the slave port beyond it, if any."""
    exits: dict[Place, Place | None] = {}
    for master in _masters(registers_of(tile), slave):
        side, lane = master[:-1], master[-1]
        exits[tile, master] = None
        if side in _WAYS:
            column, row = tile[0] + _WAYS[side][0], tile[1] + _WAYS[side][1]
            if 0 <= column < columns and 0 <= row < NPU1.rows:
                exits[tile, master] = (column, row), _FACING[side] + lane
    return exits


class _Router:
    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._taken: set[Place] = set()
        self._hosts: set[Place] = set()  # taken, but open to guests
        self._arbiters: Counter[Tile] = Counter()

    def add(self, flow: Flow) -> list[Hop] | None:
        sources = [(tile, switch_port(tile, port, True)) for tile, port in flow.sources]
        targets = [(tile, switch_port(tile, port, False)) for tile, port in flow.targets]
        hops: list[Hop] = []
        for source in sources:
            for target in targets:
                if len(sources) > 1:
                    starts, goals = [source], {target, *((x.tile, x.master) for x in hops)}
                else:
                    starts, goals = [source, *((x.tile, x.slave) for x in hops)], {target}
                if not (path := self._search(flow, starts, goals)):
                    return None
                hops += path
                self._taken.update((hop.tile, hop.master) for hop in path)
        if flow.is_host or flow.is_guest:
            wires = {(hop.tile, hop.master) for hop in hops}
            # A guest can leave a memory tile only by the lane on which it came.
            relays = [hop for hop in hops if flow.is_host and registers_of(hop.tile) is MEMORY]
            wires |= {(hop.tile, f"south{hop.slave[-1]}") for hop in relays}
            self._hosts |= wires
            self._taken |= wires
        if flow.packet_id is not None:
            self._arbiters.update(tile for tile, _ in _groups(hops))
        return hops

    def _search(self, flow: Flow, starts: Sequence[Place], goals: set[Place]) -> list[Hop]:
        """A*, from slave ports to any of some master ports."""
        tiles, packets = {tile for tile, _ in goals}, flow.packet_id is not None
        closed = self._taken - self._hosts if flow.is_guest else self._taken

        @cache
        def distance(tile: Tile) -> int:
            return min(abs(tile[0] - column) + abs(tile[1] - row) for column, row in tiles)

        turn = count()
        waiting = [(distance(each[0]), 0, next(turn), each) for each in starts]
        heapq.heapify(waiting)
        paths: dict[Place, list[Hop]] = {each: [] for each in starts}
        while waiting:
            tile, slave = here = heapq.heappop(waiting)[-1]
            if packets and self._arbiters[tile] >= (_ARBITERS if tile[1] else TOKEN_ARBITER):
                continue
            for port, onward in _exits(tile, slave, self._columns).items():
                if port in goals:
                    return [*paths[here], Hop(tile, slave, port[1])]
                if onward and onward not in paths and port not in closed:
                    path = paths[onward] = [*paths[here], Hop(tile, slave, port[1])]
                    cost = len(path) + distance(onward[0])
                    heapq.heappush(waiting, (cost, -len(path), next(turn), onward))
        return []


def _groups(hops: Sequence[Hop]) -> Mapping[tuple[Tile, tuple[str, ...]], list[str]]:
    """A packet flow's slave ports, by the master ports that they lead to. Each takes an arbiter."""
    masters = defaultdict(list)
    for tile, slave, master in hops:
        masters[tile, slave].append(master)
    groups = defaultdict(list)
    for (tile, slave), reached in masters.items():
        groups[tile, tuple(reached)].append(slave)
    return groups


def write_routes(image: Image, routes: Routes) -> None:
    """Tile by tile, circuits before packets, as mlir-aie does."""
    by_tile = defaultdict(list)
    for flow, hops in sorted(routes, key=lambda each: each[0].packet_id is not None):
        for tile in dict.fromkeys(hop.tile for hop in hops):
            by_tile[tile].append((flow, [hop for hop in hops if hop.tile == tile]))
    for tile in sorted(by_tile):
        arbiters: dict[tuple[str, ...], int] = {}
        slots: Counter[str] = Counter()
        for flow, hops in by_tile[tile]:
            if flow.packet_id is None:
                for hop in hops:
                    image.connect(*hop)
                continue
            last = [switch_port(tile, port, False) for at, port in flow.targets if at == tile]
            for (_, masters), slaves in _groups(hops).items():
                dropping = [] if flow.keeps_header else last
                # Flows that share a master port share its arbiter, and it is set up once.
                new = () if masters in arbiters else masters
                arbiter = arbiters.setdefault(masters, len(arbiters))
                way = flow.packet_id, arbiter, 0, dropping
                image.connect_packets(tile, (), new, *way)
                for slave in slaves:
                    image.connect_packets(tile, [slave], (), *way, slot=slots[slave])
                    slots[slave] += 1
    for flow, _ in routes:
        for places, to_stream in ((flow.sources, True), (flow.targets, False)):
            for tile, port in places:
                image.select_dma(tile, port, to_stream)
