"""Turns a graph into an image: what loads the design, and the instruction stream of a run."""

from collections import defaultdict
from collections.abc import Iterator

from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE, LOCK_VALUE, SHIM, TASK_QUEUE_DEPTH
from aieplug.design import tracing
from aieplug.design.body import Variable
from aieplug.design.core_code import GATE_OPEN, LOG
from aieplug.design.cores import LOG_PACKET_ID, Core
from aieplug.design.fifos import Fifo, Node, Port
from aieplug.design.graph import Graph
from aieplug.design.image import S2MM, Image
from aieplug.design.linking import DATA_START, Program
from aieplug.design.lowering import WORD_BYTES
from aieplug.design.memory import Block, allocate
from aieplug.design.placement import place
from aieplug.design.rings import Channel, Plumbing, Ring, write_descriptors
from aieplug.design.routing import Flow, Place, route, write_routes
from aieplug.design.schedule import Wait, check_balance, order_tasks
from aieplug.errors import DesignError
from aieplug.formats.binary import to_words
from aieplug.formats.built import BuiltDesign, Metadata
from aieplug.formats.commands import MaskPoll
from aieplug.formats.parameters import Parameter
from aieplug.formats.transaction import write_fields

MOST_BUFFERS = 16
# How mlir-aie has a shim use the host's bus: bursts of 256 or 512 bytes, which may be merged.
_LONGEST_BURSTS, _MODIFIABLE = {"npu1": 2, "npu2": 3}, 2
_PACKET_IDS = range(3, 15)  # the trace, the log and the firmware's tokens have the others


def build(graph: Graph) -> BuiltDesign:
    _check_ends(graph)
    return _Builder(graph).design()


def _check_ends(graph: Graph) -> None:
    if not graph.transfers and not graph.workers:
        raise DesignError("the graph does nothing: it has no worker, fill or drain")
    for fifo in graph.fifos:
        if not fifo.source or not fifo.sinks:
            missing = "consumer or drain" if fifo.source else "producer or fill"
            raise DesignError(f"{fifo.name!r} has no {missing}")
        for end in (fifo.source, *fifo.sinks):
            if end.owner not in (*graph.workers, *graph.links, *graph.ports):
                role = "producer" if end.produces else "consumer"
                raise DesignError(f"no worker of this graph acquires a {role} of {fifo.name!r}")
    for worker in graph.workers:
        if any(end.fifo not in graph.fifos for end in worker.ends):
            raise DesignError(f"{worker.name} uses a FIFO of another graph")


class _Builder:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        nodes: list[Node] = [*graph.workers, *graph.links, *graph.ports]
        tiles = place(nodes, graph.device, graph.columns)
        for worker in graph.workers:
            if tiles[worker][1] + 1 == graph.device.rows and any(x.north for x in worker.ends):
                raise DesignError(f"{worker.name} is in the top row, with no tile to its north")
        self._plumbing = Plumbing(graph.fifos, tiles)
        traced = [] if not graph.tracing else graph.tracing.workers or graph.workers
        if any(worker not in graph.workers for worker in traced):
            raise DesignError("only this graph's workers can be traced")
        self._traced = [tiles[worker] for worker in traced]
        self._cores = {
            tiles[worker]: Core(graph, worker, tiles[worker], self._plumbing, worker in traced)
            for worker in graph.workers
        }
        check_balance(graph, self._plumbing)
        self._logged = sum(core.logged for core in self._cores.values())

        # The log's and the trace's ports come last, so they move nothing else.
        log, trace = Port("the log", None), Port("the trace", None)
        extra = [port for port, used in ((log, self._logged), (trace, traced)) if used]
        tiles = place([*nodes, *extra], graph.device, graph.columns)
        self._taps: dict[Port, tuple[Tile, int]] = {}
        for port in extra:
            drains = [x.tile for x in self._plumbing.channels.values() if not x.end.produces]
            drains += [tile for tile, _ in self._taps.values()]
            self._taps[port] = tiles[port], drains.count(tiles[port])
        self._log, self._trace = self._taps.get(log), self._taps.get(trace)
        if len(graph.arguments) + bool(extra) > MOST_BUFFERS:
            raise DesignError(
                f"a run takes up to {MOST_BUFFERS} arrays, one of them for the log and the trace. "
                "Put several in one array, and reach them by offsets"
            )

        narrowest = 1 + max(column for column, _ in tiles.values())
        self._hosts: list[Fifo] = []
        try:
            self._routes, columns = route(list(self._flows()), narrowest, graph.columns)
        except DesignError:
            self._hosts = self._choose_hosts()
            if not (extra and self._hosts):
                raise
            self._routes, columns = route(list(self._flows()), narrowest, graph.columns)
        self._image = Image(columns, graph.device)
        self._bus = {"burst": _LONGEST_BURSTS[graph.device.name], "cache": _MODIFIABLE}
        self._programs: dict[Tile, Program] = {}
        self._parameter_writes: defaultdict[Variable, list[int]] = defaultdict(list)
        self._trace_start: int | None = None

    def design(self) -> BuiltDesign:
        self._load_memories()
        self._load_dma()
        write_routes(self._image, self._routes)
        self._write_run()
        graph, insts = self._graph, self._image.instructions()
        words = write_fields(to_words(insts))
        parameters = tuple(
            Parameter("", x.name, x.type or "", x.default, tuple(words[at][1] for at in writes))
            for x in graph.parameters
            for writes in [self._parameter_writes[x]]
        )
        metadata = Metadata(
            len(graph.arguments),
            parameters,
            self._logged,
            graph.tracing.size if graph.tracing and self._trace else 0,
            0 if self._trace_start is None else words[self._trace_start][0],
        )
        elfs = {tile: program.elf for tile, program in self._programs.items()}
        return BuiltDesign(self._image.xclbin(), insts, elfs, metadata)

    def _choose_hosts(self) -> list[Fifo]:
        """For each column, a FIFO from a core whose way south the log and the trace can share.

        A log that is flushed in mid-run cannot, since it may be what the FIFO is waiting for.
        """
        if any(core.logged > core.log for core in self._cores.values()):
            return []
        hosts, channels = dict[int, Fifo](), self._plumbing.channels
        for fifo in self._graph.fifos:
            if fifo.source in channels and len(fifo.sinks) == 1:
                (column, row), (_, sink_row) = (
                    channels[x].tile for x in (fifo.source, *fifo.sinks)
                )
                if sink_row <= self._graph.device.memory_tile_rows < row:
                    hosts.setdefault(column, fifo)
        return list(hosts.values())

    def _packet_id(self, fifo: Fifo) -> int | None:
        number = self._graph.fifos.index(fifo)
        packets = fifo.packet or fifo in self._hosts
        return _PACKET_IDS[number % len(_PACKET_IDS)] if packets else None

    def _packet(self, channel: Channel) -> dict[str, int]:
        number = self._packet_id(channel.end.fifo) if channel.end.produces else None
        return {} if number is None else {"packet": 1, "packet_id": number}

    def _flows(self) -> Iterator[Flow]:
        def port(tile: Tile, number: int) -> Place:
            return tile, f"dma{number}"

        channels, guest = self._plumbing.channels, bool(self._hosts)
        for fifo in self._graph.fifos:
            if fifo.source in channels:
                ends = [channels[end] for end in (fifo.source, *fifo.sinks)]
                source, *targets = (port(each.tile, each.number) for each in ends)
                flow = Flow(repr(fifo.name), [source], targets, self._packet_id(fifo))
                yield flow._replace(is_host=fifo in self._hosts)
        if self._trace:
            units = [(tile, "trace0") for tile in self._traced]
            sink = [port(*self._trace)]
            yield Flow("the trace", units, sink, tracing.PACKET_ID, True, is_guest=guest)
        if self._log:
            cores = [(tile, "core0") for tile, core in self._cores.items() if core.log]
            yield Flow("the log", cores, [port(*self._log)], LOG_PACKET_ID, is_guest=guest)

    def _load_memories(self) -> None:
        rings: dict[Tile, list[Ring]] = {tile: [] for tile in self._cores}
        for ring in self._plumbing.distinct_rings:
            rings.setdefault(ring.tile, []).append(ring)
        own = {tile: self._allocate(tile, each) for tile, each in rings.items()}
        for tile, core in self._cores.items():
            program = self._programs[tile] = core.link(own[tile])
            data = {program.data_address - DATA_START: program.data} if program.data else {}
            data |= {own[tile][symbol]: x.initial.tobytes() for x, symbol in core.buffers.items()}
            if core.log:  # all of it is sent, however little was written
                data[own[tile][LOG]] = bytes(core.log)
            self._image.program(tile, program.code, data)

    def _allocate(self, tile: Tile, rings: list[Ring]) -> dict[str, int]:
        """Gives the rings their addresses, and returns those of the core's other blocks."""
        stepped = {channel.ring for channel in self._plumbing.channels.values() if channel.iterates}
        core = self._cores.get(tile)
        apart = {ring: ring.depth == 2 and ring not in stepped for ring in rings}
        blocks = []
        for ring in rings:
            name = ring.name if " " in ring.name else repr(ring.name)
            whole = [Block(name, ring.depth * ring.stride)]
            blocks += [Block(name, ring.nbytes)] * 2 if apart[ring] else whole
        others = core.blocks if core else {}
        reserved = core.layout.memory_size if core else 0
        addresses = iter(allocate(tile, [*blocks, *others.values()], reserved))
        for ring in rings:
            first = next(addresses)
            together = range(first, first + ring.depth * ring.stride, ring.stride)
            ring.addresses = [first, next(addresses)] if apart[ring] else together
        return dict(zip(others, addresses, strict=True))

    def _load_dma(self) -> None:
        image = self._image
        for ring in self._plumbing.distinct_rings:
            for empty, full in ring.locks:
                image.lock(ring.tile, empty, ring.depth)
                image.lock(ring.tile, full, 0)
        by_tile = defaultdict(list)
        for channel in self._plumbing.channels.values():
            if channel.ring:
                by_tile[channel.tile].append(channel)
        for tile in sorted(by_tile, key=lambda tile: tile[1] == 1):  # memory tiles come last
            for channel in by_tile[tile]:
                write_descriptors(image, channel, self._packet(channel))
            for channel in by_tile[tile]:
                image.start(tile, channel.end.produces, channel.number, channel.descriptors[0])

    def _write_run(self) -> None:
        graph, stream = self._graph, self._image.stream
        if graph.tracing and self._trace:
            self._receive_trace(*self._trace, graph.tracing.size)
            graph.tracing.start(stream, self._traced, self._trace[0])
        if self._log:
            (column, _), number = self._log
            stream.transfer(
                column,
                S2MM,
                number,
                descriptor=_descriptor(S2MM, number, 0),
                buffer=len(graph.arguments),
                length=self._logged // WORD_BYTES,
                offset=0,
                repeats=1,
                token=True,
                **self._bus,
            )
        for core in self._cores.values():
            if core.gate is not None:
                self._open_gate(core, core.gate)
        self._write_tasks()
        if self._log:
            stream.wait(self._log[0][0], S2MM, self._log[1])
        for core in self._cores.values():
            if core.gate is not None:
                gate = stream.address(core.tile, COMPUTE.locks[core.gate])
                stream.commands.append(MaskPoll(gate, LOCK_VALUE.fields["value"].mask, 0))
        if graph.tracing and self._trace:
            graph.tracing.stop(stream, self._trace[0])

    def _open_gate(self, core: Core, gate: int) -> None:
        """The last run ended only when the core was back at its gate, so nothing reads these."""
        stream = self._image.stream
        for parameter, symbol in core.parameters.items():
            self._parameter_writes[parameter].append(len(stream.commands))
            address = self._programs[core.tile].symbols[symbol] - DATA_START
            stream.write(core.tile, address, parameter.default)
        stream.lock(core.tile, gate, GATE_OPEN)

    def _write_tasks(self) -> None:
        stream, order = self._image.stream, order_tasks(self._graph, self._plumbing)
        waited = {each for each in order if isinstance(each, Wait)}
        for step in order:
            channel = self._plumbing.channels[step.end]
            column, to_stream = channel.tile[0], step.end.produces
            if isinstance(step, Wait):
                stream.wait(column, to_stream, channel.number)
                continue
            stream.transfer(
                column,
                to_stream,
                channel.number,
                descriptor=_descriptor(to_stream, channel.number, step.number),
                buffer=step.buffer,
                offset=WORD_BYTES * step.piece.offset,
                repeats=step.piece.repeats,
                token=Wait(step.end, step.number) in waited,
                **step.piece.fields,
                **self._bus,
                **self._packet(channel),
            )

    def _receive_trace(self, shim: Tile, number: int, size: int) -> None:
        """Two descriptors in a loop, since a shim channel cannot be stopped when a trace ends.

        Each run lets the channel begin one more of them. So it has room for `size` bytes at least,
        and never comes round to what the same run wrote. But where the trace shares a FIFO's
        wires it must never stall, so it goes round freely.
        """
        stream, buffer = self._image.stream, len(self._graph.arguments)
        halves = [_descriptor(S2MM, number, half) for half in (0, 1)]
        for half, descriptor in enumerate(halves):
            stream.host_descriptor(
                shim[0],
                descriptor,
                buffer,
                self._logged + half * size,
                length=size // WORD_BYTES,
                next=halves[1 - half],
                **({} if self._hosts else {"acquire_lock": 0, "acquire_value": -1}),
                **self._bus,
            )
        stream.lock(shim, 0, 1)
        self._trace_start = len(stream.commands)
        stream.start(shim, S2MM, number, halves[0])


def _descriptor(to_stream: bool, channel: int, task: int) -> int:
    """Each of a shim's channels has a descriptor for every place in its queue."""
    return TASK_QUEUE_DEPTH * SHIM.channel(to_stream, channel) + task % TASK_QUEUE_DEPTH
