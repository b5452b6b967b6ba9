"""Which kind of register lies at each offset of a tile."""

import functools
from collections.abc import Sequence

import numpy as np

from aieplug.arch import registers as regs
from aieplug_sim.fabric.engine.registers.maps import (
    KIND_BITS,
    MOST_REGISTERS,
    Register,
    RegisterMap,
    field_code,
)
from aieplug_sim.native.records import Record, lazily_zeroed

_Offsets = dict[Register, Sequence[int]]
_LOCK_REQUEST_SPAN = 1 << regs.LOCK_REQUEST.fields["lock"].shift


def offsets_by_kind(tile: regs.TileRegisters, isa: str) -> _Offsets:
    """Where two kinds have an offset, the later takes it."""
    routing = [*map(tile.master, tile.masters), *map(tile.slave, tile.slaves)]
    routing += [tile.slot(port, n) for port in tile.slaves for n in range(regs.SLOTS_PER_SLAVE)]
    stored = [tile.isolation[isa], *_beyond(tile.broadcast_blocks, regs.BLOCKED_OFFSET)]
    offsets: _Offsets = {
        Register.PASSIVE: [offset for span in tile.passive for offset in span[::4]],
        Register.STORED: stored,
        Register.FEATURE: [offset for group in tile.features.values() for offset in group],
        Register.MEMORY_CONTROL: tile.memory_controls,
        Register.ROUTING: routing,
        Register.MERGE: _words(tile.merges, regs.MERGE.words),
        Register.DESCRIPTOR: _words(tile.descriptors, tile.descriptor.words),
        Register.CHANNEL_CONTROL: tile.channel_controls,
        Register.TASK_QUEUE: _beyond(tile.channel_controls, 4),
        Register.CHANNEL_STATUS: tile.channel_statuses,
        Register.WRITE_COUNT: tile.write_counts,
        Register.FINISHED_COUNT: tile.finished_counts,
        Register.LOCK: tile.locks,
        Register.LOCK_OVERFLOW: tile.lock_overflows,
        Register.LOCK_UNDERFLOW: tile.lock_underflows,
        **_event_offsets(tile),
    }
    if tile is regs.SHIM:
        routing += [regs.SHIM_MUX_OFFSET, regs.SHIM_DEMUX_OFFSET]
    if tile is regs.MEMORY:
        offsets[Register.PAD_VALUE] = regs.PAD_VALUE_OFFSETS[isa]
    if tile is regs.COMPUTE:
        routing += [regs.CASCADE_OFFSET]
        stored += [regs.PROCESSOR_BUS_OFFSET]
        offsets[Register.CORE_EVENTS] = regs.CORE_EVENT_OFFSETS
        offsets[Register.PROGRAM_CONTROL] = [regs.PROGRAM_MEMORY_CONTROL_OFFSET]
        offsets[Register.CORE_CONTROL] = [regs.CORE_CONTROL_OFFSET]
        offsets[Register.CORE_STATUS] = [regs.CORE_STATUS_OFFSET]
        offsets[Register.CORE_PC] = [regs.CORE_PC_OFFSETS[isa]]
    return offsets


def _event_offsets(tile: regs.TileRegisters) -> _Offsets:
    modules = tile.event_blocks
    return {
        Register.GENERATE: _beyond(modules, regs.GENERATE_OFFSET),
        Register.BROADCAST: _words(_beyond(modules, regs.BROADCAST_OFFSET), regs.BROADCASTS),
        Register.BLOCK: tile.broadcast_blocks,
        Register.UNBLOCK: _beyond(tile.broadcast_blocks, regs.UNBLOCK_OFFSET),
        Register.TIMER_CONTROL: _beyond(modules, regs.TIMER_CONTROL_OFFSET),
        Register.TIMER_LOW: _beyond(modules, regs.TIMER_LOW_OFFSET),
        Register.TIMER_HIGH: _beyond(modules, regs.TIMER_HIGH_OFFSET),
        Register.TRACE_CONTROL: _beyond(modules, regs.TRACE_CONTROL_OFFSET),
    }


def _beyond(blocks: Sequence[int], offset: int) -> list[int]:
    return [block + offset for block in blocks]


def _words(blocks: Sequence[int], count: int) -> list[int]:
    return [block + 4 * word for block in blocks for word in range(count)]


class Directory:
    """Of one kind of tile. `map` is the same for the engine."""

    def __init__(self, tile: regs.TileRegisters, isa: str) -> None:
        self.offsets = offsets_by_kind(tile, isa)
        self.kinds: dict[int, tuple[Register, int]] = {}  # and its index among those of its kind
        self.slots: dict[int, int] = {}
        self.map = _empty_map(tile)
        first = 1
        for kind, offsets in self.offsets.items():
            self.map.first_slots[kind] = first
            for index, offset in enumerate(offsets):
                self.kinds[offset], self.slots[offset] = (kind, index), first + index
                self.map.entries[offset // 4] = first + index << KIND_BITS | kind
            first += len(offsets)
        assert first <= MOST_REGISTERS


directory_of = functools.cache(Directory)


def _empty_map(tile: regs.TileRegisters) -> RegisterMap:
    """With all but the registers that have slots."""
    registers = lazily_zeroed(RegisterMap)
    for name in "memory_bytes", "own_address", "own_lock", "lock_requests", "channels":
        setattr(registers, name, getattr(tile, name))
    registers.locks, registers.descriptors = len(tile.locks), len(tile.descriptors)
    registers.descriptor_words = tile.descriptor.words
    bits = (len(tile.descriptors) - 1).bit_length()
    registers.task_descriptor = field_code(regs.TASK.fields["descriptor"]._replace(width=bits))
    _describe(registers.descriptor, tile.descriptor)
    _describe(registers.control, tile.channel_control)

    entries = np.ctypeslib.as_array(registers.entries)
    requests_end = tile.lock_requests + len(tile.locks) * _LOCK_REQUEST_SPAN
    entries[tile.lock_requests // 4 : requests_end // 4] = Register.LOCK_REQUEST
    if tile is regs.COMPUTE:
        entries[regs.PROGRAM_MEMORY.start // 4 : regs.PROGRAM_MEMORY.stop // 4] = Register.PROGRAM
    return registers


def _describe(codes: Record, layout: regs.Layout) -> None:
    """Fill in the fields that the record has. A name such as "step1" is an array's item."""
    for name, field in layout.fields.items():
        if name[-1].isdigit():
            getattr(codes, name[:-1])[int(name[-1])] = field_code(field)
        elif hasattr(codes, name):
            setattr(codes, name, field_code(field))
