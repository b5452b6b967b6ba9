"""A DMA channel, as its registers show it."""

from typing import cast

from aieplug.arch import registers as regs
from aieplug_sim.fabric import timing
from aieplug_sim.fabric.engine.dma.records import Halt, Phase
from aieplug_sim.fabric.engine.needs import Need
from aieplug_sim.fabric.engine.queues import ask, refer, wake
from aieplug_sim.fabric.engine.records import PACKET_IDS, Channel, Fabric, TileState, Wait
from aieplug_sim.fabric.engine.timed.watching import stop
from aieplug_sim.native.intrinsics import address_of, copy_bytes, size_of

from .maps import fields, get_field, put_field

_TASK = fields(regs.TASK)
_STATUS = fields(regs.CHANNEL_STATUS)
_COUNT = fields(regs.FINISHED_COUNT)
_COUNTS_IN_REGISTER = 3  # a finish-on-TLAST mode
_STARTING, _RUNNING = 1, 2
_SHIM_ROW, _MEMORY_ROW = 0, 1


def channel_at(fabric: Fabric, tile: TileState, index: int) -> Channel | None:
    """None if Python must first make it."""
    if tile.channels[index] == 0:
        refer(fabric, Need.CHANNEL, tile.column, tile.row, index)
    return cast(Channel, tile.channels[index])


def open_channel(fabric: Fabric, channel: Channel) -> None:
    """Give a new one the descriptors, locks and memory that its place in the array allows."""
    tile = channel.tile
    registers = tile.map
    tile.channels[channel.number] = address_of(channel)
    number = channel.number % registers.channels
    channel.to_stream = channel.number >= registers.channels
    channel.reaches_host = tile.row == _SHIM_ROW

    channel.end_descriptor = registers.descriptors
    if tile.row == _MEMORY_ROW:  # even channels have the first half, and odd ones the second
        channel.first_descriptor = number % 2 * (registers.descriptors // 2)
        channel.end_descriptor = channel.first_descriptor + registers.descriptors // 2

    reaches_neighbours = tile.row == _MEMORY_ROW and number < regs.NEIGHBOUR_CHANNELS
    west = reaches_neighbours and tile.column > 0
    east = reaches_neighbours and tile.column + 1 < fabric.columns
    channel.lock_base = tile.lock_base - registers.own_lock
    channel.first_lock = registers.own_lock - west * registers.locks
    channel.end_lock = registers.own_lock + (1 + east) * registers.locks

    words = registers.memory_bytes // 4
    window = channel.tile_memory
    window.base = tile.memory - 4 * registers.own_address
    window.low = registers.own_address - west * words
    window.read_end = registers.own_address + (1 + east) * words
    window.write_end = window.read_end
    channel.memory = window


def reset_channel(fabric: Fabric, channel: Channel) -> None:
    stop(fabric, channel)
    channel.phase = Phase.IDLE
    channel.halt = Halt.NONE
    channel.overflowed = False
    channel.queued = 0
    channel.remaining = 0
    channel.packed_words = 0
    channel.counted = 0


def write_control(fabric: Fabric, channel: Channel, value: int) -> None:
    layout = channel.tile.map.control
    # A pause is of memory or stream: the FIFO between is not emptied.
    held = Wait.PAUSED if get_field(layout.pause, value) else Wait.IDLE
    held = Wait.RESET if get_field(layout.reset, value) else held
    if held != channel.held:
        channel.held = held
        wake(fabric, channel, fabric.now)
    if not channel.to_stream:
        channel.out_of_order = get_field(layout.out_of_order, value) != 0
        channel.finish_on_tlast = get_field(layout.finish_on_tlast, value) != 0
        channel.keeps_counts = get_field(layout.finish_on_tlast, value) == _COUNTS_IN_REGISTER
    channel.compress = get_field(layout.compress, value) != 0
    token_id = get_field(layout.controller, value) % PACKET_IDS
    if token_id != channel.token_id:
        channel.token_id = token_id
        channel.token_route_version = 0
    if held == Wait.RESET:
        reset_channel(fabric, channel)


def push_task(fabric: Fabric, channel: Channel, value: int) -> None:
    if not channel.tile.has_dma:
        ask(fabric, channel, Need.NO_DMA, 0)
        return
    if channel.queued == regs.TASK_QUEUE_DEPTH:
        channel.overflowed = True
        ask(fabric, channel, Need.LOST_TASK, 0)
        return
    task = channel.tasks[channel.queued]
    task.descriptor = get_field(channel.tile.map.task_descriptor, value)
    task.repeats = get_field(_TASK.repeats, value)
    task.token = get_field(_TASK.token, value) != 0
    channel.queued += 1
    if channel.wait == Wait.IDLE:
        if channel.reaches_host:
            channel.delay = timing.SHIM_READ_START if channel.to_stream else timing.SHIM_WRITE_START
        wake(fabric, channel, fabric.now)


def take_count(fabric: Fabric, channel: Channel) -> int:
    """The oldest entry in the FIFO of finish-on-TLAST counts."""
    if not channel.keeps_counts or channel.counted == 0:
        return 0
    oldest = channel.counts[0]
    word = put_field(_COUNT.valid, 1) | put_field(_COUNT.last_in_task, oldest.last_in_task)
    word |= put_field(_COUNT.words, oldest.words) | put_field(_COUNT.descriptor, oldest.descriptor)
    channel.counted -= 1
    copy_bytes(address_of(oldest), address_of(channel.counts[1]), channel.counted * size_of(oldest))
    if channel.wait == Wait.COUNTS:
        wake(fabric, channel, fabric.now)
    return word


def read_status(channel: Channel) -> int:
    wait = channel.wait
    busy = channel.phase != Phase.IDLE
    return (
        put_field(_STATUS.state, _RUNNING if channel.phase >= Phase.HEADER else _STARTING * busy)
        | put_field(_STATUS.stalled_acquire, wait == Wait.LOCK)
        | put_field(_STATUS.stalled_stream, wait in (Wait.DATA, Wait.ROOM, Wait.ROUTE))
        | put_field(_STATUS.stalled_counts, wait == Wait.COUNTS)
        | put_field(_STATUS.overflowed, channel.overflowed)
        | put_field(_STATUS.running, busy or channel.queued > 0)
        | put_field(_STATUS.queued, channel.queued)
        | put_field(_STATUS.descriptor, channel.current)
        | (channel.halt != Halt.NONE) << channel.halt
    )


def write_status(channel: Channel, value: int) -> None:
    if get_field(_STATUS.overflowed, value):
        channel.overflowed = False
