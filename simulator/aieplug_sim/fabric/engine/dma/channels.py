"""A DMA channel's tasks and descriptors."""

from aieplug_sim.fabric import timing
from aieplug_sim.fabric.engine.locks import acquire, release
from aieplug_sim.fabric.engine.needs import Need
from aieplug_sim.fabric.engine.queues import ask, park, wake_all
from aieplug_sim.fabric.engine.records import DMA_HEADER, ORDER_SHIFT, Channel, Fabric, Wait
from aieplug_sim.fabric.engine.registers.maps import DIMENSIONS
from aieplug_sim.fabric.engine.streams import await_data, await_room, receive, remove, send
from aieplug_sim.fabric.engine.timed.records import TIMED, Pulse, State
from aieplug_sim.fabric.engine.timed.signals import announce, enter
from aieplug_sim.fabric.engine.timed.traffic import note_moved
from aieplug_sim.native.functions import out_of_line
from aieplug_sim.native.intrinsics import address_of, copy_bytes, size_of, store_word

from .compression import receive_compressed, send_compressed
from .descriptors import count_iteration, descriptor_at
from .patterns import gather, locate
from .records import BLOCK_WORDS, BUFFER_SHIFT, COUNT_FIFO_DEPTH, Halt, Phase


def start_task(fabric: Fabric, channel: Channel) -> None:
    if TIMED:
        announce(fabric, channel.activity, Pulse.START_TASK, channel.clock)
        enter(fabric, channel.activity, State.STREAM, channel.clock)
    task = channel.task
    queue = address_of(channel.tasks)
    channel.queued -= 1
    copy_bytes(address_of(task), queue, size_of(task))
    copy_bytes(queue, queue + size_of(task), channel.queued * size_of(task))
    channel.current = task.descriptor
    channel.phase = Phase.LOADING


def read_order(fabric: Fabric, channel: Channel) -> bool:
    """Out of order, each packet's header names the descriptor that takes it."""
    if not await_data(fabric, channel):
        return False
    mark = channel.input.marks[0]
    if not mark & DMA_HEADER:
        ask(fabric, channel, Need.FOREIGN_HEADER, 0)
        return False
    channel.current = mark >> ORDER_SHIFT
    channel.clock += 1
    remove(fabric, channel.input, 1, channel.clock)
    return True


def has_lock(channel: Channel, lock: int) -> bool:
    return lock >= channel.first_lock and lock < channel.end_lock


def load_descriptor(fabric: Fabric, channel: Channel) -> Halt:
    if channel.current < channel.first_descriptor or channel.current >= channel.end_descriptor:
        return Halt.DESCRIPTOR_UNAVAILABLE
    stored = descriptor_at(channel.tile, channel.current)
    if not stored.valid:
        return Halt.DESCRIPTOR_INVALID
    if stored.acquire and not has_lock(channel, stored.acquire_lock):
        return Halt.LOCK_UNAVAILABLE
    if stored.release_value != 0 and not has_lock(channel, stored.release_lock):
        return Halt.LOCK_UNAVAILABLE

    loaded = channel.descriptor
    copy_bytes(address_of(loaded), address_of(stored), size_of(loaded))
    loaded.compress = stored.compress and channel.compress
    if loaded.compress and loaded.length % BLOCK_WORDS != 0:
        ask(fabric, channel, Need.COMPRESSION, 0)
        return Halt.NONE
    if channel.reaches_host:
        channel.memory = fabric.buffers[loaded.address >> BUFFER_SHIFT]
        loaded.address &= (1 << BUFFER_SHIFT) - 1
    loaded.address += stored.iteration * stored.iteration_step
    count_iteration(channel.tile, channel.current)
    for axis in range(DIMENSIONS):
        channel.position[axis] = 0
        if not channel.to_stream:  # only MM2S channels pad
            dimension = loaded.dimensions[axis]
            dimension.end -= dimension.first
            dimension.count = dimension.end
            dimension.first = 0
    channel.moved = 0
    channel.phase = Phase.ACQUIRING
    return Halt.NONE


def begin_descriptor(fabric: Fabric, channel: Channel) -> None:
    descriptor = channel.descriptor
    if descriptor.acquire:
        lock = fabric.locks[channel.lock_base + descriptor.acquire_lock]
        if not acquire(fabric, channel, lock, descriptor.acquire_value):
            if TIMED:
                enter(fabric, channel.activity, State.LOCK, channel.clock)
            return
    if TIMED:
        enter(fabric, channel.activity, State.STARTING, channel.clock)
    channel.clock += timing.DESCRIPTOR + channel.delay
    if TIMED:
        enter(fabric, channel.activity, State.STREAM, channel.clock)
    channel.delay = 0
    channel.remaining = descriptor.length
    channel.phase = Phase.HEADER if channel.to_stream and descriptor.header_mark else Phase.MOVING


def send_header(fabric: Fabric, channel: Channel) -> None:
    if await_room(fabric, channel) > 0:
        descriptor = channel.descriptor
        mark = descriptor.header_mark | (descriptor.last_mark if descriptor.length == 0 else 0)
        store_word(address_of(fabric.scratch), descriptor.header)
        send(fabric, channel, address_of(fabric.scratch), 1, mark)
        channel.phase = Phase.MOVING


def send_data(fabric: Fabric, channel: Channel) -> None:
    count = min(channel.remaining, await_room(fabric, channel))
    if count > 0:
        data = gather(fabric, channel, count)
        if data != 0:
            mark = channel.descriptor.last_mark if channel.remaining == 0 else 0
            send(fabric, channel, data, count, mark)


def move_data(fabric: Fabric, channel: Channel) -> None:
    if not channel.to_stream:
        if channel.descriptor.compress:
            receive_compressed(fabric, channel)
        else:
            receive(fabric, channel)
        return
    if TIMED:
        address = locate(channel)
        before = channel.moved
    if channel.descriptor.compress:
        send_compressed(fabric, channel)
    else:
        send_data(fabric, channel)
    if TIMED and channel.moved > before:
        note_moved(fabric, channel, address, channel.moved - before)


def finish_descriptor(fabric: Fabric, channel: Channel) -> None:
    descriptor = channel.descriptor
    chains = descriptor.chain and not channel.out_of_order
    if TIMED:
        channel.activity.descriptors += 1
        announce(fabric, channel.activity, Pulse.FINISHED_BD, channel.clock)
    if channel.keeps_counts:
        count = channel.counts[channel.counted]
        count.words = channel.moved
        count.descriptor = channel.current
        count.last_in_task = not chains and channel.task.repeats == 1
        channel.counted += 1
    if descriptor.release_value != 0:
        lock = fabric.locks[channel.lock_base + descriptor.release_lock]
        release(fabric, lock, descriptor.release_value)
    channel.phase = Phase.LOADING
    if chains:
        channel.current = descriptor.next
        return
    channel.task.repeats -= 1
    if channel.task.repeats > 0:
        channel.current = channel.task.descriptor
        return
    channel.phase = Phase.IDLE
    if TIMED:
        announce(fabric, channel.activity, Pulse.FINISHED_TASK, channel.clock)
        enter(fabric, channel.activity, State.IDLE, channel.clock)
    channel.unsent_tokens += channel.task.token


def send_tokens(fabric: Fabric, channel: Channel) -> bool:
    """Without a route to the firmware, they wait for one. False if Python must first look."""
    if channel.token_route_version != fabric.route_version:
        ask(fabric, channel, Need.TOKEN_ROUTE, 0)
        return False
    if channel.has_token_route:
        channel.tokens += channel.unsent_tokens
        channel.unsent_tokens = 0
        wake_all(fabric, channel.watchers)
    return True


def has_data(channel: Channel) -> bool:
    return channel.remaining > 0 or channel.packed_words > 0


@out_of_line
def step_channel(fabric: Fabric, channel: Channel) -> None:
    """Do all that happens at the channel's clock, and start what follows."""
    if channel.held:
        park(channel, channel.held, None)
        return
    if channel.phase == Phase.MOVING and not has_data(channel) and not channel.halt:
        if channel.keeps_counts and channel.counted == COUNT_FIFO_DEPTH:
            park(channel, Wait.COUNTS, None)
            return
        finish_descriptor(fabric, channel)
    if channel.unsent_tokens > 0 and not send_tokens(fabric, channel):
        return
    if channel.phase == Phase.IDLE:
        if channel.queued == 0:
            park(channel, Wait.IDLE, None)
            return
        start_task(fabric, channel)
    if channel.phase == Phase.LOADING and (not channel.out_of_order or read_order(fabric, channel)):
        channel.halt = load_descriptor(fabric, channel)
    if channel.halt:
        fabric.has_halted = True
        park(channel, Wait.HALTED, None)
        return
    if channel.phase == Phase.ACQUIRING:
        begin_descriptor(fabric, channel)
    if channel.phase == Phase.HEADER:
        send_header(fabric, channel)
    elif channel.phase == Phase.MOVING and has_data(channel):
        move_data(fabric, channel)
