"""Where a graph's parts lie in the array, and the ways between them."""

from collections.abc import Iterator
from typing import NamedTuple

from aieplug.arch.devices import Tile
from aieplug.design.building.cores import Core
from aieplug.design.building.placement import place
from aieplug.design.building.plumbing import Channel, Plumbing
from aieplug.design.building.schedule import check_balance
from aieplug.design.fifos import Fifo, Node, Port, Worker
from aieplug.design.graph import Graph
from aieplug.design.routing import DATA_PACKET_IDS, LOG_PACKET_ID, Flow, Routes, dma_port, route
from aieplug.design.tracing import trace_flow
from aieplug.errors import DesignError

_MOST_ARRAYS = 16


class Tap(NamedTuple):
    """The channel that takes the log or the trace to the host."""

    shim: Tile
    channel: int


class Arrangement:
    def __init__(self, graph: Graph) -> None:
        _check_ends(graph)
        self.graph = graph
        nodes: list[Node] = [*graph.workers, *graph.links, *graph.ports]
        tiles = place(nodes, graph.device, graph.columns)
        self.plumbing = Plumbing(graph.fifos, tiles, graph.device)
        traced = _traced_workers(graph)
        self.traced = [tiles[worker] for worker in traced]
        self.cores = {
            tiles[worker]: Core(graph, worker, tiles[worker], self.plumbing, worker in traced)
            for worker in graph.workers
        }
        check_balance(graph, self.plumbing)
        self.logged = sum(core.logged for core in self.cores.values())  # bytes in a run

        # The log's and the trace's ports come last, so they move nothing else.
        log, trace = Port("the log", None), Port("the trace", None)
        ports = [port for port, used in ((log, self.logged), (trace, traced)) if used]
        if len(graph.arguments) + bool(ports) > _MOST_ARRAYS:
            raise DesignError(
                f"a run takes up to {_MOST_ARRAYS} arrays, one of them for the log and the trace. "
                "Put several in one array, and reach them by offsets"
            )
        tiles = place(ports, graph.device, graph.columns, placed=tiles)
        taps = self._taps({port: tiles[port] for port in ports})
        self.log, self.trace = taps.get(log), taps.get(trace)

        self.hosts: list[Fifo] = []  # whose wires the log and the trace share
        self.routes, self.columns = self._route(1 + max(column for column, _ in tiles.values()))

    def packet_id(self, channel: Channel) -> int | None:
        """Of the packets that a channel sends, if it sends any."""
        fifo = channel.end.fifo
        if channel.end.produces and (fifo.packet or fifo in self.hosts):
            return DATA_PACKET_IDS[self.graph.fifos.index(fifo) % len(DATA_PACKET_IDS)]
        return None

    def _taps(self, shims: dict[Port, Tile]) -> dict[Port, Tap]:
        drains = [each.tile for each in self.plumbing.channels.values() if not each.end.produces]
        taps = {}
        for port, shim in shims.items():
            taps[port] = Tap(shim, drains.count(shim))
            drains.append(shim)
        return taps

    def _route(self, narrowest: int) -> tuple[Routes, int]:
        try:
            return route(list(self._flows()), narrowest, self.graph.columns)
        except DesignError:
            self.hosts = self._choose_hosts()
            if not self.hosts or not (self.log or self.trace):
                raise
            return route(list(self._flows()), narrowest, self.graph.columns)

    def _choose_hosts(self) -> list[Fifo]:
        """For each column, a FIFO from a core whose way south the log and the trace can share.

        A log that is flushed in mid-run cannot, since it may be what the FIFO is waiting for.
        """
        if any(core.logged > core.log for core in self.cores.values()):
            return []
        hosts, channels = dict[int, Fifo](), self.plumbing.channels
        for fifo in self.graph.fifos:
            if fifo.source in channels and len(fifo.sinks) == 1:
                (column, row), (_, sink_row) = (channels[end].tile for end in fifo.ends)
                if sink_row <= self.graph.device.memory_tile_rows < row:
                    hosts.setdefault(column, fifo)
        return list(hosts.values())

    def _flows(self) -> Iterator[Flow]:
        channels, is_guest = self.plumbing.channels, bool(self.hosts)
        for fifo in self.graph.fifos:
            if fifo.source in channels:
                ends = [channels[end] for end in fifo.ends]
                source, *targets = (dma_port(each.tile, each.number) for each in ends)
                packet_id, is_host = self.packet_id(ends[0]), fifo in self.hosts
                yield Flow(repr(fifo.name), [source], targets, packet_id, is_host=is_host)
        if self.trace:
            yield trace_flow(self.traced, dma_port(*self.trace), is_guest)
        if self.log:
            cores = [(tile, "core0") for tile, core in self.cores.items() if core.log]
            yield Flow("the log", cores, [dma_port(*self.log)], LOG_PACKET_ID, is_guest=is_guest)


def _traced_workers(graph: Graph) -> list[Worker]:
    traced = list(graph.tracing.workers or graph.workers) if graph.tracing else []
    if any(worker not in graph.workers for worker in traced):
        raise DesignError("only this graph's workers can be traced")
    return traced


def _check_ends(graph: Graph) -> None:
    if not graph.transfers and not graph.workers:
        raise DesignError("the graph does nothing: it has no worker, fill or drain")
    nodes = {*graph.workers, *graph.links, *graph.ports}
    for fifo in graph.fifos:
        if not fifo.source or not fifo.sinks:
            missing = "consumer or drain" if fifo.source else "producer or fill"
            raise DesignError(f"{fifo.name!r} has no {missing}")
        for end in fifo.ends:
            if end.owner not in nodes:
                role = "producer" if end.produces else "consumer"
                raise DesignError(f"no worker of this graph acquires a {role} of {fifo.name!r}")
    for worker in graph.workers:
        if any(end.fifo not in graph.fifos for end in worker.ends):
            raise DesignError(f"{worker.name} uses a FIFO of another graph")
