"""Decodes a descriptor's registers, when it is first needed after a write."""

from aieplug.arch import registers as regs
from aieplug_sim.fabric.engine.records import DMA_HEADER, ORDER_SHIFT, TLAST, TileState
from aieplug_sim.fabric.engine.registers.maps import (
    DIMENSIONS,
    Register,
    fields,
    get_field,
    put_field,
    width_of_field,
    word_of_field,
)
from aieplug_sim.native.functions import out_of_line
from aieplug_sim.native.intrinsics import count_bits

from .records import UNBOUNDED, Descriptor, Dimension

_HEADER = fields(regs.PACKET_HEADER)


def packet_header(tile: TileState, packet_id: int, packet_type: int) -> int:
    header = put_field(_HEADER.id, packet_id) | put_field(_HEADER.type, packet_type)
    header |= put_field(_HEADER.column, tile.chip_column) | put_field(_HEADER.row, tile.row)
    return header | put_field(_HEADER.odd_parity, count_bits(header) + 1)


def _slot(tile: TileState, number: int, field: int) -> int:
    first = tile.map.first_slots[Register.DESCRIPTOR] + number * tile.map.descriptor_words
    return first + word_of_field(field)


@out_of_line
def _get(tile: TileState, number: int, field: int) -> int:
    return get_field(field, tile.values[_slot(tile, number, field)])


def _set_dimension(dimension: Dimension, step: int, before: int, size: int, after: int) -> None:
    dimension.step = step
    dimension.first = before
    dimension.end = before + size
    dimension.count = before + size + after


def _decode_dimensions(tile: TileState, number: int) -> None:
    """One that only continues the one inside is merged into it, which makes for long copies."""
    layout = tile.map.descriptor
    dimensions = tile.descriptors[number].dimensions
    padding = 0
    for axis in range(DIMENSIONS):
        padding += _get(tile, number, layout.before[axis]) + _get(tile, number, layout.after[axis])
        _set_dimension(dimensions[axis], 0, 0, UNBOUNDED, 0)
    used = 0
    for axis in range(DIMENSIONS):
        step = _get(tile, number, layout.step[axis])
        wrap = _get(tile, number, layout.wrap[axis])
        size = wrap if wrap else UNBOUNDED
        if used > 0 and padding == 0:
            inner = dimensions[used - 1]
            if inner.count == 1:
                used -= 1
            elif step == inner.step * inner.count:
                used -= 1
                step = inner.step
                size = size * inner.count if wrap else UNBOUNDED
        before = _get(tile, number, layout.before[axis])
        _set_dimension(dimensions[used], step, before, size, _get(tile, number, layout.after[axis]))
        used += 1
        if wrap == 0:
            return


def _decode_packet(tile: TileState, number: int) -> None:
    layout = tile.map.descriptor
    descriptor = tile.descriptors[number]
    descriptor.last_mark = 0 if _get(tile, number, layout.suppress_tlast) else TLAST
    descriptor.header_mark = 0
    if _get(tile, number, layout.packet):
        packet_id = _get(tile, number, layout.packet_id)
        descriptor.header = packet_header(tile, packet_id, _get(tile, number, layout.packet_type))
        descriptor.header_mark = DMA_HEADER | _get(tile, number, layout.order_id) << ORDER_SHIFT


def descriptor_at(tile: TileState, number: int) -> Descriptor:
    descriptor = tile.descriptors[number]
    if descriptor.decoded:
        return descriptor
    layout = tile.map.descriptor
    descriptor.decoded = True
    descriptor.valid = _get(tile, number, layout.valid) != 0
    descriptor.length = _get(tile, number, layout.length)
    descriptor.address = _get(tile, number, layout.address)
    descriptor.address |= _get(tile, number, layout.address_high) << width_of_field(layout.address)
    descriptor.iteration = _get(tile, number, layout.iteration)
    descriptor.iteration_step = _get(tile, number, layout.iteration_step)
    descriptor.iteration_wrap = _get(tile, number, layout.iteration_wrap)
    descriptor.acquire = _get(tile, number, layout.acquire) != 0
    descriptor.acquire_lock = _get(tile, number, layout.acquire_lock)
    descriptor.acquire_value = _get(tile, number, layout.acquire_value)
    descriptor.release_lock = _get(tile, number, layout.release_lock)
    descriptor.release_value = _get(tile, number, layout.release_value)
    descriptor.chain = _get(tile, number, layout.chain) != 0
    descriptor.next = _get(tile, number, layout.next)
    descriptor.compress = _get(tile, number, layout.compress) != 0
    _decode_packet(tile, number)
    _decode_dimensions(tile, number)
    return descriptor


def count_iteration(tile: TileState, number: int) -> None:
    """In a decoded descriptor, and in its register."""
    descriptor = tile.descriptors[number]
    following = descriptor.iteration + 1
    if following >= descriptor.iteration_wrap:
        following = 0
    if following != descriptor.iteration:
        field = tile.map.descriptor.iteration
        changed = put_field(field, descriptor.iteration ^ following)
        tile.values[_slot(tile, number, field)] ^= changed
        descriptor.iteration = following
