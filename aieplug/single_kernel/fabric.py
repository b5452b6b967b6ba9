"""The design that carries records to the cores and back.

A run's arrays are the arriving records, the leaving ones, the resident one and the trace. Cores
fill the columns evenly. Where a column has several, its memory tile relays their records.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from aieplug.arch.devices import Device, Tile
from aieplug.arch.registers import MEMORY
from aieplug.cache import cached
from aieplug.design.image import MM2S, S2MM, Image
from aieplug.design.linking import DATA_START, Program
from aieplug.single_kernel import tracing
from aieplug.single_kernel.caller import DONE, FREE, FULL, RESIDENT_FULL
from aieplug.single_kernel.memory import ARRIVING, LEAVING, Buffer, Travel

_ARRIVING_ARRAY, _LEAVING_ARRAY, _RESIDENT_ARRAY, _TRACE_ARRAY = range(4)
_LENGTH = struct.Struct("<I")


class Built(NamedTuple):
    xclbin: bytes
    instructions: bytes


class Outline(NamedTuple):
    """All that a design depends on, beside its program."""

    device: Device
    buffers: tuple[Buffer, ...]
    cores: int
    rounds: int
    traced: bool

    @property
    def trace_size(self) -> int:
        """Of the part of the trace's array that is kept."""
        return len(_columns(self.device, self.cores)) * tracing.KEPT_BYTES


class _Step(NamedTuple):
    """One descriptor of a ring."""

    address: int
    size: int
    acquire: int | None
    release: int | None


def core_count(device: Device) -> int:
    return (device.columns - device.first_dma_column) * (device.rows - 1 - device.memory_tile_rows)


def _columns(device: Device, cores: int) -> list[list[Tile]]:
    width, row = min(cores, device.columns - device.first_dma_column), 1 + device.memory_tile_rows
    return [[(x, row + n // width) for n in range(x, cores, width)] for x in range(width)]


def record_rows(device: Device, cores: int, rounds: int) -> list[list[int]]:
    """By round and core, where a record lies: each column's are together."""
    rows: list[list[int]] = [[] for _ in range(rounds)]
    start = 0
    for column in _columns(device, cores):
        for each in rows:
            each += range(start, start + len(column))
            start += len(column)
    return rows


@lru_cache(32)
def build(outline: Outline, program: Program) -> Built:
    def make() -> bytes:
        xclbin, instructions = _built(outline, program)
        return _LENGTH.pack(len(xclbin)) + xclbin + instructions

    item = cached("design", repr(outline).encode() + program.elf, make)
    end = _LENGTH.size + _LENGTH.unpack_from(item)[0]
    return Built(item[_LENGTH.size : end], item[end:])


def _built(outline: Outline, program: Program) -> Built:
    device, buffers, cores, rounds, traced = outline
    columns = _columns(device, cores)
    image = Image(len(columns), device)
    arriving, leaving, resident = (
        sum(each.size for each in buffers if each.travel in travels)
        for travels in (ARRIVING, LEAVING, [Travel.RESIDENT])
    )
    units = tracing.start_traces(image, columns, _TRACE_ARRAY) if traced else None
    start = 0
    for x, tiles in enumerate(columns):
        sharer = tiles[0] if traced and len(tiles) == tracing.LANES else None
        if traced:
            tracing.route_traces(image, tiles, 1 if sharer else None)
        for tile in tiles:
            _load_core(image, tile, program, buffers, as_packets=tile == sharer)
        if len(tiles) == 1:
            image.route((x, 0), "dma0", tiles[0], "dma0")
            image.route(tiles[0], "dma0", (x, 0), "dma0")
        else:
            _relay(image, tiles, arriving, leaving, sharer)
        count = rounds * len(tiles)
        for way, array, size in (S2MM, _LEAVING_ARRAY, leaving), (MM2S, _ARRIVING_ARRAY, arriving):
            place = {"buffer": array, "offset": start * size, "length": count * size // 4}
            image.stream.transfer(x, way, 0, descriptor=array, token=way == S2MM, **place)
        if resident:
            for tile in tiles:
                image.route((x, 0), "dma1", tile, "dma1")
            array = _RESIDENT_ARRAY
            image.stream.transfer(x, MM2S, 1, descriptor=array, buffer=array, length=resident // 4)
        start += count
    for x in range(len(columns)):
        image.stream.wait(x, S2MM, 0)
    if units:
        units.stop(image.stream, tracing.SIGNALLER)
    return Built(image.xclbin(), image.instructions())


def _load_core(
    image: Image, tile: Tile, program: Program, buffers: Sequence[Buffer], as_packets: bool
) -> None:
    image.program(tile, program.code, {program.data_address - DATA_START: program.data})
    for travel, lock in FREE.items():
        image.lock(tile, lock, 1 if travel is Travel.RESIDENT else len(buffers[0].addresses))
    first = 0
    for way, channel, travels, lock in (
        (S2MM, 0, ARRIVING, FULL),
        (MM2S, 0, LEAVING, DONE),
        (S2MM, 1, [Travel.RESIDENT], RESIDENT_FULL),
    ):
        steps = list(_steps([each for each in buffers if each.travel in travels], way, lock))
        if steps:
            _ring(image, tile, way, channel, first, steps, as_packets and way == MM2S)
        first += len(steps)


def _steps(buffers: Sequence[Buffer], way: bool, lock: int) -> Iterator[_Step]:
    """`lock` counts whole records. Each kind is taken at its first buffer, or freed at its last."""
    kinds = [None, *(each.travel for each in buffers), None]
    for addresses in zip(*(each.addresses for each in buffers), strict=True):
        for n, (travel, size, _) in enumerate(buffers):
            before, after = kinds[n], kinds[n + 2]
            if way == S2MM:
                locks = None if travel is before else FREE[travel], None if after else lock
            else:
                locks = None if before else lock, None if travel is after else FREE[travel]
            yield _Step(addresses[n], size, *locks)


def _relay(
    image: Image, tiles: Sequence[Tile], arriving: int, leaving: int, sharer: Tile | None
) -> None:
    """Each core has room here for one record each way. The `sharer` has its way back already."""
    column = tiles[0][0]
    shim, relay = (column, 0), (column, 1)
    half = len(MEMORY.descriptors) // 2
    free = [0, half]  # the next descriptor, for even channels and for odd ones
    address, lock = 4 * MEMORY.own_address, 0

    def ring(way: bool, channel: int, steps: Sequence[_Step]) -> None:
        _ring(image, relay, way, channel, free[channel % 2], steps)
        free[channel % 2] += len(steps)

    for towards_cores, size in (True, arriving), (False, leaving):
        shared = []
        for channel, tile in enumerate(tiles, 1):
            empty, full = MEMORY.own_lock + lock, MEMORY.own_lock + lock + 1
            image.lock(relay, lock, 1)
            fill, drain = _Step(address, size, empty, full), _Step(address, size, full, empty)
            shared.append(fill if towards_cores else drain)
            ring(MM2S if towards_cores else S2MM, channel, [drain if towards_cores else fill])
            ends = (relay, f"dma{channel}"), (tile, "dma0")
            if towards_cores or tile != sharer:
                image.route(*ends[not towards_cores], *ends[towards_cores])
            address, lock = address + size, lock + 2
        ring(S2MM if towards_cores else MM2S, 0, shared)
    image.route(shim, "dma0", relay, "dma0")
    image.route(relay, "dma0", shim, "dma0")


def _ring(
    image: Image,
    tile: Tile,
    way: bool,
    channel: int,
    first: int,
    steps: Sequence[_Step],
    as_packets: bool = False,
) -> None:
    for number, (address, size, acquire, release) in enumerate(steps):
        fields = {"address": address // 4, "length": size // 4}
        if as_packets:
            fields |= {"packet": 1, "packet_id": tracing.RECORD_PACKET}
        if acquire is not None:
            fields |= {"acquire_lock": acquire, "acquire_value": -1}
        if release is not None:
            fields |= {"release_lock": release, "release_value": 1}
        image.descriptor(tile, first + number, next=first + (number + 1) % len(steps), **fields)
    image.start(tile, way, channel, first)
