"""Reads and writes any address of a tile.

An access that needs a channel that is not yet made does nothing, and is tried again once Python
has made it. A write whose effect is too rare to compile is stored, and then referred to Python.
"""

from aieplug.arch import registers as regs
from aieplug_sim.core.state import Service
from aieplug_sim.fabric.engine.dma.shadows import mark_written
from aieplug_sim.fabric.engine.locks import release, set_lock, try_acquire
from aieplug_sim.fabric.engine.needs import Need
from aieplug_sim.fabric.engine.queues import refer
from aieplug_sim.fabric.engine.records import LOCKS_PER_SIDE, Fabric, Lock, TileState, Wait
from aieplug_sim.native.functions import out_of_line
from aieplug_sim.native.intrinsics import (
    address_of,
    copy_bytes,
    load_word,
    size_of,
    store_word,
    zero_bytes,
)

from .channels import channel_at, push_task, read_status, take_count, write_control, write_status
from .maps import (
    FIRST_READ_BACK,
    FIRST_UNREADABLE,
    WORD_MASK,
    Register,
    fields,
    get_field,
    index_at,
    kind_at,
    put_field,
    slot_at,
)

UNDONE = -1  # instead of the word that was to be read

_FLAGS_PER_WORD = 32
_LOCK = fields(regs.LOCK_VALUE)
_REQUEST = fields(regs.LOCK_REQUEST)
_CONTROL = fields(regs.CORE_CONTROL)
_STATUS = fields(regs.CORE_STATUS)
_MEMORY = fields(regs.MEMORY_CONTROL)


def stored(tile: TileState, offset: int) -> int:
    """The last value written."""
    return tile.values[slot_at(tile.map, offset)]


def lock_at(fabric: Fabric, tile: TileState, offset: int) -> Lock:
    """The one whose value or request register that is."""
    if kind_at(tile.map, offset) == Register.LOCK:
        return fabric.locks[tile.lock_base + index_at(tile.map, offset)]
    return fabric.locks[tile.lock_base + get_field(_REQUEST.lock, offset - tile.map.lock_requests)]


def _host_address(tile: TileState, kind: int, offset: int) -> int:
    """Of a byte of data or program memory."""
    if kind == Register.MEMORY:
        return tile.memory + offset
    return address_of(tile.core.program) + offset - regs.PROGRAM_MEMORY.start


def _take_lock_flags(fabric: Fabric, tile: TileState, offset: int, clearing: int) -> int:
    """The flags that a register holds, of which those in `clearing` are then cleared."""
    first = _FLAGS_PER_WORD * index_at(tile.map, offset)
    flags = 0
    for bit in range(min(_FLAGS_PER_WORD, tile.map.locks - first)):
        lock = fabric.locks[tile.lock_base + first + bit]
        kept = not clearing >> bit & 1
        if kind_at(tile.map, offset) == Register.LOCK_OVERFLOW:
            flags |= lock.overflowed << bit
            lock.overflowed &= kept
        else:
            flags |= lock.underflowed << bit
            lock.underflowed &= kept
    return flags


# Reading


def _request_lock(fabric: Fabric, tile: TileState, offset: int) -> bool:
    request = offset - tile.map.lock_requests
    lock = lock_at(fabric, tile, offset)
    if get_field(_REQUEST.acquire, request):
        return try_acquire(fabric, lock, get_field(_REQUEST.value, request))
    release(fabric, lock, get_field(_REQUEST.value, request))
    return True


def _core_control(tile: TileState) -> int:
    value = stored(tile, regs.CORE_CONTROL_OFFSET)
    enabled = get_field(_CONTROL.enable, value) and tile.core.wait != Wait.DONE
    return put_field(_CONTROL.enable, enabled) | value & put_field(_CONTROL.reset, 1)


def _core_status(tile: TileState) -> int:
    wait = tile.core.wait
    status = _core_control(tile) | put_field(_STATUS.done, wait == Wait.DONE)
    if wait in (Wait.LOCK, Wait.DATA, Wait.ROOM, Wait.ROUTE):
        request = tile.core.state.requests[tile.core.served]
        side = request.first // LOCKS_PER_SIDE % 4
        status |= put_field(_STATUS.lock_stall, (wait == Wait.LOCK) << side)
        status |= put_field(_STATUS.stream_in_stall, request.service == Service.STREAM_GET)
        status |= put_field(_STATUS.stream_out_stall, request.service == Service.STREAM_PUT)
        status |= put_field(_STATUS.cascade_in_stall, request.service == Service.CASCADE_GET)
        status |= put_field(_STATUS.cascade_out_stall, request.service == Service.CASCADE_PUT)
    return status


def _read_channel(fabric: Fabric, tile: TileState, kind: int, index: int) -> int:
    channel = channel_at(fabric, tile, index)
    if channel is None:
        return UNDONE
    if kind == Register.CHANNEL_STATUS:
        return read_status(channel)
    return channel.moved if kind == Register.WRITE_COUNT else take_count(fabric, channel)


@out_of_line
def read(fabric: Fabric, tile: TileState, offset: int) -> int:
    kind = kind_at(tile.map, offset)
    if kind >= FIRST_READ_BACK:
        return stored(tile, offset)
    if kind in (Register.MEMORY, Register.PROGRAM):
        return load_word(_host_address(tile, kind, offset))
    if kind in (Register.CHANNEL_STATUS, Register.WRITE_COUNT, Register.FINISHED_COUNT):
        return _read_channel(fabric, tile, kind, index_at(tile.map, offset))
    if kind == Register.LOCK:
        return lock_at(fabric, tile, offset).value
    if kind == Register.LOCK_REQUEST:
        return _request_lock(fabric, tile, offset)
    if kind in (Register.LOCK_OVERFLOW, Register.LOCK_UNDERFLOW):
        return _take_lock_flags(fabric, tile, offset, 0)
    if kind in (Register.TIMER_LOW, Register.TIMER_HIGH):
        timer = fabric.now - tile.timer_zeros[index_at(tile.map, offset)]
        return timer & WORD_MASK if kind == Register.TIMER_LOW else timer >> 32
    if kind == Register.CORE_CONTROL:
        return _core_control(tile)
    if kind == Register.CORE_STATUS:
        return _core_status(tile)
    if kind == Register.CORE_PC:
        return tile.core.state.pc if tile.core.started else 0
    refer(fabric, Need.BAD_READ, tile.column, tile.row, offset)
    return UNDONE


# Writing


def _note_written(fabric: Fabric, tile: TileState, kind: int, offset: int, size: int) -> None:
    fabric.work -= size // 64
    if kind == Register.MEMORY:
        mark_written(fabric, tile, offset, size)
    else:
        tile.core.program_changed = True


def _write_channel(fabric: Fabric, tile: TileState, kind: int, index: int, value: int) -> bool:
    first = tile.map.channels if kind == Register.PAD_VALUE else 0  # only MM2S channels pad
    channel = channel_at(fabric, tile, first + index)
    if channel is None:
        return False
    if kind == Register.TASK_QUEUE:
        push_task(fabric, channel, value)
    elif kind == Register.CHANNEL_CONTROL:
        write_control(fabric, channel, value)
    elif kind == Register.CHANNEL_STATUS:
        write_status(channel, value)
    else:
        channel.pad_value = value
    return True


def _zero_memory(fabric: Fabric, tile: TileState, control: int) -> None:
    if control == Register.MEMORY_CONTROL:
        zero_bytes(tile.memory, tile.map.memory_bytes)
        _note_written(fabric, tile, Register.MEMORY, 0, tile.map.memory_bytes)
    else:
        zero_bytes(address_of(tile.core.program), size_of(tile.core.program))
        _note_written(fabric, tile, Register.PROGRAM, 0, size_of(tile.core.program))


def _block_broadcasts(tile: TileState, kind: int, offset: int, signals: int) -> None:
    if kind == Register.BLOCK:
        tile.values[slot_at(tile.map, offset + regs.BLOCKED_OFFSET)] |= signals
    else:
        blocked = offset - regs.UNBLOCK_OFFSET + regs.BLOCKED_OFFSET
        tile.values[slot_at(tile.map, blocked)] &= ~signals


def _concerns_python(fabric: Fabric, tile: TileState, kind: int, value: int) -> bool:
    if kind in (Register.PASSIVE, Register.BLOCK, Register.UNBLOCK):
        return fabric.has_trace_units
    if kind == Register.CORE_CONTROL:
        return tile.core.started or get_field(_CONTROL.enable, value) != 0
    return kind != Register.STORED


@out_of_line
def write(fabric: Fabric, tile: TileState, offset: int, value: int) -> bool:
    """False if it must be tried again."""
    kind = kind_at(tile.map, offset)
    value &= WORD_MASK
    if kind in (Register.MEMORY, Register.PROGRAM):
        store_word(_host_address(tile, kind, offset), value)
        _note_written(fabric, tile, kind, offset, 4)
        return True
    if kind in (Register.UNKNOWN, Register.LOCK_REQUEST):
        refer(fabric, Need.EFFECT, tile.column, tile.row, offset)
        return True

    index = index_at(tile.map, offset)
    if kind == Register.DESCRIPTOR:
        tile.descriptors[index // tile.map.descriptor_words].decoded = False
    elif kind == Register.LOCK:
        set_lock(fabric, lock_at(fabric, tile, offset), get_field(_LOCK.value, value))
    elif kind == Register.ROUTING:
        if value != stored(tile, offset):
            tile.switch_changed = True
            fabric.switches_changed = True
    elif kind in (
        Register.TASK_QUEUE,
        Register.CHANNEL_CONTROL,
        Register.CHANNEL_STATUS,
        Register.PAD_VALUE,
    ):
        if not _write_channel(fabric, tile, kind, index, value):
            return False
    elif kind in (Register.LOCK_OVERFLOW, Register.LOCK_UNDERFLOW):
        _take_lock_flags(fabric, tile, offset, value)
    elif kind in (Register.MEMORY_CONTROL, Register.PROGRAM_CONTROL):
        if get_field(_MEMORY.zero, value):
            _zero_memory(fabric, tile, kind)
        value &= ~put_field(_MEMORY.zero, 1)
    else:
        if kind in (Register.BLOCK, Register.UNBLOCK):
            _block_broadcasts(tile, kind, offset, value)
        if _concerns_python(fabric, tile, kind, value):
            refer(fabric, Need.EFFECT, tile.column, tile.row, offset)
    tile.values[slot_at(tile.map, offset)] = value
    return True


def write_masked(fabric: Fabric, tile: TileState, offset: int, mask: int, value: int) -> bool:
    is_stored = kind_at(tile.map, offset) >= FIRST_UNREADABLE
    old = stored(tile, offset) if is_stored else read(fabric, tile, offset)
    return old != UNDONE and write(fabric, tile, offset, old & ~mask | value & mask)


def write_block(fabric: Fabric, tile: TileState, offset: int, data: int, size: int) -> int:
    """Write bytes from a host address, until Python is needed. Returns how many were taken."""
    done = 0
    while done < size and fabric.need == Need.NOTHING:
        at = offset + done
        kind = kind_at(tile.map, at)
        if kind in (Register.MEMORY, Register.PROGRAM):
            end = tile.map.memory_bytes if kind == Register.MEMORY else regs.PROGRAM_MEMORY.stop
            part = min(size - done, end - at)
            copy_bytes(_host_address(tile, kind, at), data + done, part)
            _note_written(fabric, tile, kind, at, part)
            done += part
        elif write(fabric, tile, at, load_word(data + done)):
            done += 4
    return done
