"""Walks a descriptor's access pattern. Every address that a DMA touches is checked here."""

from aieplug_sim.fabric.engine.needs import Need
from aieplug_sim.fabric.engine.queues import ask
from aieplug_sim.fabric.engine.records import Channel, Fabric
from aieplug_sim.fabric.engine.registers.maps import DIMENSIONS
from aieplug_sim.native.intrinsics import address_of, copy_bytes, load_word, store_word

from .shadows import check_words, is_checked

PADDING = -1
SHORT_RUN = 8  # words below which a loop beats calling memmove


def locate(channel: Channel) -> int:
    """The address of the channel's next word."""
    address = channel.descriptor.address
    for axis in range(DIMENSIONS):
        dimension = channel.descriptor.dimensions[axis]
        position = channel.position[axis]
        if position < dimension.first or position >= dimension.end:
            return PADDING
        address += (position - dimension.first) * dimension.step
    return address


def run_length(channel: Channel) -> int:
    """Words to the next edge of the innermost dimension."""
    inner = channel.descriptor.dimensions[0]
    position = channel.position[0]
    if position < inner.first:
        return inner.first - position
    return (inner.end if position < inner.end else inner.count) - position


def move_on(channel: Channel, run: int, rows: int) -> None:
    """Pass `run` words of one row, or several whole rows."""
    channel.moved += run * rows
    channel.remaining -= run * rows
    channel.position[0] += run
    carry = rows
    for axis in range(DIMENSIONS - 1):
        if channel.position[axis] < channel.descriptor.dimensions[axis].count:
            return
        channel.position[axis] = 0
        channel.position[axis + 1] += carry
        carry = 1


def allowed(fabric: Fabric, channel: Channel, first: int, last: int) -> bool:
    memory = channel.memory
    end = memory.read_end if channel.to_stream else memory.write_end
    if first >= memory.low and last < end:
        return True
    ask(fabric, channel, Need.BAD_ADDRESS, first if first < memory.low else last)
    return False


def copy_words(target: int, target_step: int, source: int, source_step: int, count: int) -> None:
    if count >= SHORT_RUN and target_step == 1 and source_step == 1:
        copy_bytes(target, source, 4 * count)
        return
    while count > 0:
        store_word(target, load_word(source))
        target += 4 * target_step
        source += 4 * source_step
        count -= 1


def transfer(fabric: Fabric, channel: Channel, data: int, count: int) -> bool:
    """Copy the pattern's next `count` words to or from consecutive words at `data`."""
    inner = channel.descriptor.dimensions[0]
    outer = channel.descriptor.dimensions[1]
    step = inner.step
    row_step = outer.step
    to_stream = channel.to_stream
    while count > 0:
        address = locate(channel)
        run = min(count, run_length(channel))
        rows = 1
        if address == PADDING:
            for index in range(run):
                store_word(data + 4 * index, channel.pad_value)
        else:
            if run == inner.count:
                rows = min(count // run, outer.end - channel.position[1])
            last = address + (run - 1) * step + (rows - 1) * row_step
            if not allowed(fabric, channel, address, last):
                return False
            memory = channel.memory.base + 4 * address
            for row in range(rows):
                if to_stream:
                    copy_words(data + 4 * row * run, 1, memory + 4 * row * row_step, step, run)
                else:
                    copy_words(memory + 4 * row * row_step, step, data + 4 * row * run, 1, run)
            if is_checked(fabric, channel):
                for row in range(rows):
                    check_words(fabric, channel, memory + 4 * row * row_step, step, run)
        move_on(channel, run, rows)
        data += 4 * run * rows
        count -= run * rows
    return True


def gather(fabric: Fabric, channel: Channel, count: int) -> int:
    """The host address of the next `count` words in a row, or zero after a bad address."""
    address = locate(channel)
    contiguous = channel.descriptor.dimensions[0].step == 1 and run_length(channel) >= count
    if address == PADDING or not contiguous:
        scratch = address_of(fabric.scratch)
        return scratch if transfer(fabric, channel, scratch, count) else 0
    if not allowed(fabric, channel, address, address + count - 1):
        return 0
    move_on(channel, count, 1)
    memory = channel.memory.base + 4 * address
    if is_checked(fabric, channel):
        check_words(fabric, channel, memory, 1, count)
    return memory
