"""The design that carries records to the cores and back.

A run's arrays are the arriving records, the leaving ones, the resident one and the trace. Cores
fill the columns evenly. Where a column has several, its memory tile relays their records.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count, islice
from typing import NamedTuple

from aieplug.arch.devices import Device, Tile
from aieplug.design.image import MM2S, S2MM, Image, Script
from aieplug.design.linking import Program
from aieplug.design.lowering import WORD_BYTES, bus_fields
from aieplug.design.rings import Move, descriptor_pools, write_ring
from aieplug.design.routing import (
    DATA_PACKET_IDS,
    WAYS_SOUTH,
    Flow,
    Routes,
    dma_port,
    route,
    write_routes,
)
from aieplug.design.tracing import EVENTS, Tracing, trace_flow
from aieplug.single_kernel.buffers import ARRIVING, LEAVING, Buffer, Memory, Travel
from aieplug.single_kernel.caller import DONE, FREE, FULL, RESIDENT_FULL

# A run's arrays. Each but the last has the shim's descriptor of the same number.
_ARRIVING_ARRAY, _LEAVING_ARRAY, _RESIDENT_ARRAY, _TRACE_ARRAY = range(4)
_RECORDS, _RESIDENT, _TRACE = 0, 1, 1  # channels
_SIGNALLER = 0, 0  # the shim whose broadcasts start and stop all traces
_KEPT_BYTES, SPILL_BYTES = 1 << 20, 1 << 12  # of a column's trace
_KEEP, _SPILL = 14, 15  # the shim's descriptors for those


class Column(NamedTuple):
    number: int
    cores: tuple[Tile, ...]
    traced: bool

    @property
    def shim(self) -> Tile:
        return self.number, 0

    @property
    def relay(self) -> Tile | None:
        return (self.number, 1) if len(self.cores) > 1 else None

    def packet_id(self, core: Tile) -> int | None:
        """With no way south to spare, the lowest core sends packets, and the trace joins them."""
        is_shared = self.traced and len(self.cores) == WAYS_SOUTH and core == self.cores[0]
        return DATA_PACKET_IDS[0] if is_shared else None


class Outline(NamedTuple):
    """All that a design depends on, beside its program."""

    device: Device
    memory: Memory
    cores: int
    rounds: int
    traced: bool

    @property
    def columns(self) -> tuple[Column, ...]:
        """Cores are numbered across the columns, and then upwards."""
        width = min(self.cores, self.device.dma_columns)
        lowest = 1 + self.device.memory_tile_rows
        tiles = [(core % width, lowest + core // width) for core in range(self.cores)]
        return tuple(Column(x, tuple(tiles[x::width]), self.traced) for x in range(width))

    @property
    def trace_size(self) -> int:
        """Of the part of the trace's array that is kept."""
        return len(self.columns) * _KEPT_BYTES


def core_count(device: Device) -> int:
    return device.dma_columns * device.core_rows


def build(outline: Outline, program: Program) -> Image:
    columns, memory = outline.columns, outline.memory
    image = Image(len(columns), outline.device)
    for column in columns:
        for core in column.cores:
            image.program(core, program.code, program.contents)
            _load_core(image, core, memory, column.packet_id(core))
        if column.relay:
            _load_relay(image, column.relay, len(column.cores), memory)
    write_routes(image, _routes(columns, bool(memory.record_size(Travel.RESIDENT))))
    _write_run(image.stream, outline)
    return image


def _load_core(image: Image, core: Tile, memory: Memory, packet_id: int | None) -> None:
    for travel, lock in FREE.items():
        image.lock(core, lock, 1 if travel is Travel.RESIDENT else memory.depth)
    (pool,) = map(iter, descriptor_pools(core))
    for way, channel, travels, whole in (
        (S2MM, _RECORDS, ARRIVING, FULL),
        (MM2S, _RECORDS, LEAVING, DONE),
        (S2MM, _RESIDENT, [Travel.RESIDENT], RESIDENT_FULL),
    ):
        buffers = [each for each in memory.buffers if each.travel in travels]
        if moves := list(_record_moves(buffers, way, whole)):
            _start_ring(image, core, way, channel, pool, moves, packet_id if way == MM2S else None)


def _record_moves(buffers: Sequence[Buffer], way: bool, whole: int) -> Iterator[Move]:
    """The lock `whole` counts records. Room of a kind is taken at its first buffer, and freed at
    its last."""
    kinds = [None, *(each.travel for each in buffers), None]
    for addresses in zip(*(each.addresses for each in buffers), strict=True):
        for number, (travel, size, _) in enumerate(buffers):
            before, after = kinds[number], kinds[number + 2]
            if way == S2MM:
                takes, gives = None if travel is before else FREE[travel], None if after else whole
            else:
                takes, gives = None if before else whole, None if travel is after else FREE[travel]
            yield Move(addresses[number], size, takes, gives)


def _load_relay(image: Image, relay: Tile, cores: int, memory: Memory) -> None:
    """Each core has a channel here, from 1 up, and room for one record each way."""
    pools = [iter(pool) for pool in descriptor_pools(relay)]
    address, locks = 0, count()
    for cores_way, travels in (MM2S, ARRIVING), (S2MM, LEAVING):
        size, hosts_moves = memory.record_size(*travels), []
        for channel in range(1, cores + 1):
            empty, full = next(locks), next(locks)
            image.lock(relay, empty, 1)
            moves = {S2MM: Move(address, size, empty, full), MM2S: Move(address, size, full, empty)}
            _start_ring(image, relay, cores_way, channel, pools[channel % 2], [moves[cores_way]])
            hosts_moves.append(moves[not cores_way])
            address += size
        _start_ring(image, relay, not cores_way, _RECORDS, pools[0], hosts_moves)


def _start_ring(
    image: Image,
    tile: Tile,
    way: bool,
    channel: int,
    pool: Iterator[int],
    moves: Sequence[Move],
    packet_id: int | None = None,
) -> None:
    descriptors = list(islice(pool, len(moves)))
    write_ring(image, tile, descriptors, moves, packet_id)
    image.start(tile, way, channel, descriptors[0])


@lru_cache(32)
def _routes(columns: tuple[Column, ...], has_resident: bool) -> Routes:
    flows = [flow for column in columns for flow in _flows(column, has_resident)]
    return route(flows, len(columns), len(columns))[0]


def _flows(column: Column, has_resident: bool) -> Iterator[Flow]:
    shim, relay = column.shim, column.relay
    if relay:
        yield Flow("the records", [dma_port(shim, _RECORDS)], [dma_port(relay, _RECORDS)])
        yield Flow("the results", [dma_port(relay, _RECORDS)], [dma_port(shim, _RECORDS)])
    for channel, core in enumerate(column.cores, 1):
        below = [dma_port(relay, channel) if relay else dma_port(shim, _RECORDS)]
        own, packet_id = [dma_port(core, _RECORDS)], column.packet_id(core)
        yield Flow("a core's records", below, own)
        yield Flow("a core's results", own, below, packet_id, is_host=packet_id is not None)
    if has_resident:
        cores = [dma_port(core, _RESIDENT) for core in column.cores]
        yield Flow("the resident arrays", [dma_port(shim, _RESIDENT)], cores)
    if column.traced:
        is_guest = any(map(column.packet_id, column.cores))
        yield trace_flow(column.cores, dma_port(shim, _TRACE), is_guest)


def _write_run(stream: Script, outline: Outline) -> None:
    columns, memory, bus = outline.columns, outline.memory, bus_fields(outline.device)
    tracing = Tracing(outline.device, _KEPT_BYTES, None, EVENTS) if outline.traced else None
    if tracing:
        _receive_traces(stream, outline)
        tracing.start(stream, [core for each in columns for core in each.cores], _SIGNALLER)

    def transfer(column: Column, way: bool, channel: int, array: int, at: int, size: int) -> None:
        stream.host_descriptor(column.number, array, array, at, length=size // WORD_BYTES, **bus)
        stream.start(column.shim, way, channel, array, token=way == S2MM)

    arriving, leaving = memory.record_size(*ARRIVING), memory.record_size(*LEAVING)
    first = 0
    for column in columns:
        records = outline.rounds * len(column.cores)
        transfer(column, S2MM, _RECORDS, _LEAVING_ARRAY, first * leaving, records * leaving)
        transfer(column, MM2S, _RECORDS, _ARRIVING_ARRAY, first * arriving, records * arriving)
        if resident := memory.record_size(Travel.RESIDENT):
            transfer(column, MM2S, _RESIDENT, _RESIDENT_ARRAY, 0, resident)
        first += records
    for column in columns:
        stream.wait(column.number, S2MM, _RECORDS)
    if tracing:
        tracing.stop(stream, _SIGNALLER)


def _receive_traces(stream: Script, outline: Outline) -> None:
    """The array has each column's kept part, and then a part that takes all the rest.

    So a trace is never held up, and never holds up the records that share its way.
    """
    for column in outline.columns:
        for descriptor, offset, size in (
            (_SPILL, outline.trace_size, SPILL_BYTES),
            (_KEEP, column.number * _KEPT_BYTES, _KEPT_BYTES),
        ):
            fields = {"length": size // WORD_BYTES, "next": _SPILL}
            stream.host_descriptor(column.number, descriptor, _TRACE_ARRAY, offset, **fields)
        stream.start(column.shim, S2MM, _TRACE, _KEEP)
