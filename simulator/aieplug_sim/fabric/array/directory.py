"""Which kind of register lies at each offset of a tile."""

from collections.abc import Sequence
from enum import Enum, auto

from aieplug.arch import registers as regs


class Register(Enum):
    UNKNOWN = auto()
    MEMORY = auto()
    PROGRAM = auto()
    PASSIVE = auto()
    FEATURE = auto()
    STORED = auto()  # read back, and consulted where it matters
    ROUTING = auto()
    DESCRIPTOR = auto()
    CHANNEL_CONTROL = auto()
    TASK_QUEUE = auto()
    CHANNEL_STATUS = auto()
    WRITE_COUNT = auto()
    FINISHED_COUNT = auto()
    PAD_VALUE = auto()
    LOCK = auto()
    LOCK_REQUEST = auto()
    LOCK_OVERFLOW = auto()
    LOCK_UNDERFLOW = auto()
    GENERATE = auto()
    EVENT_CHOICE = auto()  # of the event that drives a broadcast, or controls a core
    BLOCK = auto()
    UNBLOCK = auto()
    TIMER_CONTROL = auto()
    TIMER_LOW = auto()
    TIMER_HIGH = auto()
    TRACE_CONTROL = auto()
    MEMORY_CONTROL = auto()
    PROGRAM_CONTROL = auto()
    CORE_CONTROL = auto()
    CORE_STATUS = auto()
    CORE_PC = auto()


def offsets_by_kind(tile: regs.TileRegisters, isa: str) -> dict[Register, Sequence[int]]:
    words = range(tile.descriptor.words)
    slots = range(regs.SLOTS_PER_SLAVE)
    routing = [*map(tile.master, tile.masters), *map(tile.slave, tile.slaves)]
    routing += [tile.slot(port, slot) for port in tile.slaves for slot in slots]
    routing += [first + 4 * word for first in tile.merges for word in range(regs.MERGE.words)]
    stored = [tile.isolation[isa], *(each + regs.BLOCKED_OFFSET for each in tile.broadcast_blocks)]
    choices = [
        block + regs.BROADCAST_OFFSET + 4 * signal
        for block in tile.event_blocks
        for signal in range(regs.BROADCASTS)
    ]
    offsets = {  # the later take precedence
        Register.PASSIVE: [offset for span in tile.passive for offset in span[::4]],
        Register.STORED: stored,
        Register.GENERATE: [block + regs.GENERATE_OFFSET for block in tile.event_blocks],
        Register.EVENT_CHOICE: choices,
        Register.BLOCK: tile.broadcast_blocks,
        Register.UNBLOCK: [each + regs.UNBLOCK_OFFSET for each in tile.broadcast_blocks],
        Register.FEATURE: [offset for group in tile.features.values() for offset in group],
        Register.ROUTING: routing,
        Register.DESCRIPTOR: [first + 4 * word for first in tile.descriptors for word in words],
        Register.CHANNEL_CONTROL: tile.channel_controls,
        Register.TASK_QUEUE: [control + 4 for control in tile.channel_controls],
        Register.CHANNEL_STATUS: tile.channel_statuses,
        Register.WRITE_COUNT: tile.write_counts,
        Register.FINISHED_COUNT: tile.finished_counts,
        Register.LOCK: tile.locks,
        Register.LOCK_OVERFLOW: tile.lock_overflows,
        Register.LOCK_UNDERFLOW: tile.lock_underflows,
        Register.TIMER_CONTROL: [block + regs.TIMER_CONTROL_OFFSET for block in tile.event_blocks],
        Register.TIMER_LOW: [block + regs.TIMER_LOW_OFFSET for block in tile.event_blocks],
        Register.TIMER_HIGH: [block + regs.TIMER_HIGH_OFFSET for block in tile.event_blocks],
        Register.TRACE_CONTROL: [block + regs.TRACE_CONTROL_OFFSET for block in tile.event_blocks],
        Register.MEMORY_CONTROL: tile.memory_controls,
    }
    if tile is regs.SHIM:
        routing += [regs.SHIM_MUX_OFFSET, regs.SHIM_DEMUX_OFFSET]
    if tile is regs.MEMORY:
        offsets[Register.PAD_VALUE] = regs.PAD_VALUE_OFFSETS[isa]
    if tile is regs.COMPUTE:
        routing += [regs.CASCADE_OFFSET]
        stored += [regs.PROCESSOR_BUS_OFFSET]
        choices += regs.CORE_EVENT_OFFSETS
        offsets[Register.PROGRAM_CONTROL] = [regs.PROGRAM_MEMORY_CONTROL_OFFSET]
        offsets[Register.CORE_CONTROL] = [regs.CORE_CONTROL_OFFSET]
        offsets[Register.CORE_STATUS] = [regs.CORE_STATUS_OFFSET]
        offsets[Register.CORE_PC] = [regs.CORE_PC_OFFSETS[isa]]
    return offsets
