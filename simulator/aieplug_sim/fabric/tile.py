"""One tile's address space: what reading and writing each register does."""

import functools
import struct

from aieplug.arch import registers as regs
from aieplug.errors import DesignError, NotModelled

from ..core.core import Core
from . import events
from .array.directory import Register, offsets_by_kind
from .control_packets import ControlUnit
from .core_unit import CoreUnit
from .dma_unit import DmaUnit
from .engine.records import Lock, Processor
from .fields import fields_of
from .names import tile_name
from .partition import Partition
from .switch import Switch
from .tracer import Tracer

WORD_MASK = 0xFFFFFFFF
_LOCK_REQUEST_SPAN = 1 << regs.LOCK_REQUEST.fields["lock"].shift


_LOCK_FLAGS = {Register.LOCK_OVERFLOW: "overflowed", Register.LOCK_UNDERFLOW: "underflowed"}
_BLOCKS = Register.MEMORY, Register.PROGRAM, Register.DESCRIPTOR
_READ_BACK = (
    *(Register.FEATURE, Register.STORED, Register.ROUTING, Register.CHANNEL_CONTROL),
    *(Register.TIMER_CONTROL, Register.TRACE_CONTROL, Register.EVENT_CHOICE, Register.PAD_VALUE),
    *(Register.MEMORY_CONTROL, Register.PROGRAM_CONTROL),
)
_UNREADABLE = (
    *(Register.PASSIVE, Register.TASK_QUEUE),
    *(Register.GENERATE, Register.BLOCK, Register.UNBLOCK),
)


@functools.cache
def _directory(tile: regs.TileRegisters, isa: str) -> dict[int, tuple[Register, int]]:
    """For each offset, the kind of register and its index among those of its kind."""
    return {
        offset: (kind, index)
        for kind, group in offsets_by_kind(tile, isa).items()
        for index, offset in enumerate(group)
    }


class Tile:
    def __init__(self, tiles: "Tiles", column: int, row: int) -> None:
        self._tiles, partition = tiles, tiles.partition
        self.partition, self.column, self.row = partition, column, row
        self.name = tile_name(column, row)
        self.registers = partition.registers(row)
        self.memory = partition.memory(column, row)
        self.dma = DmaUnit(partition, column, row)
        self._directory = _directory(self.registers, partition.device.isa)
        self._values: dict[int, int] = {}
        self._switch: Switch | None = None
        self.timer_zeros = [0] * len(self.registers.event_blocks)

    @functools.cached_property
    def core_unit(self) -> CoreUnit:
        self.partition.switches_changed = True  # its cascade may complete a neighbour's
        return CoreUnit(self.partition, self.column, self.row)

    @property
    def started_core(self) -> Core | None:
        """Unlike `core_unit`, this brings nothing into being."""
        return self.core_unit.core if "core_unit" in vars(self) else None

    @functools.cached_property
    def control_unit(self) -> ControlUnit:
        return ControlUnit(self)

    @property
    def switch(self) -> Switch:
        self._switch = self._switch or Switch(self.registers, self._values)
        return self._switch

    def reset(self) -> None:
        """Clear the registers. Data and program memory keep their contents."""
        self._values.clear()
        self._switch = None
        self._tiles.tracer.reset(self)
        self.dma.reset()
        for number in range(len(self.registers.locks)):
            lock = self.lock(number)
            lock.value, lock.overflowed, lock.underflowed = 0, False, False
        if "control_unit" in vars(self):
            self.control_unit.reset()
        if "core_unit" in vars(self):
            self.core_unit.write_control(regs.CORE_CONTROL.word(reset=1))
        for module in range(len(self.timer_zeros)):
            self.reset_timer(module)

    def reset_timer(self, module: int) -> None:
        self.timer_zeros[module] = self.partition.fabric.now
        if self.registers is regs.COMPUTE:
            self.core_unit.processor.timer_zero = self.timer_zeros[0]
        self._tiles.tracer.reconsider(self)

    def lock(self, number: int) -> Lock:
        partition = self.partition
        return partition.fabric.locks[partition.lock_base(self.column, self.row) + number]

    def stored(self, offset: int) -> int:
        """The last value written."""
        return self._values.get(offset, 0)

    def identify(self, offset: int) -> tuple[Register, int]:
        registers = self.registers
        if offset in self._directory:
            return self._directory[offset]
        if offset % 4:
            raise DesignError(f"{self.name}: offset {offset:#x} is not a multiple of 4")
        if offset < registers.memory_bytes:
            return Register.MEMORY, offset
        if registers is regs.COMPUTE and offset in regs.PROGRAM_MEMORY:
            return Register.PROGRAM, offset - regs.PROGRAM_MEMORY.start
        lock = (offset - registers.lock_requests) // _LOCK_REQUEST_SPAN
        if 0 <= lock < len(registers.locks):
            return Register.LOCK_REQUEST, lock
        return Register.UNKNOWN, 0

    def write_block(self, offset: int, data: bytes) -> None:
        if len(data) % 4:
            raise DesignError(f"{self.name}: {len(data)} bytes at {offset:#x} are not whole words")
        done = 0
        while done < len(data):
            done += self._write_some(offset + done, data, done)

    def _write_some(self, offset: int, data: bytes, start: int) -> int:
        """Write as far as one memory, descriptor or register goes; returns the bytes taken."""
        match self.identify(offset):
            case Register.MEMORY, _:
                part = data[start : start + len(self.memory) - offset]
                self._write_memory(offset, part)
            case Register.PROGRAM, index:
                part = data[start : start + len(regs.PROGRAM_MEMORY) - index]
                self.core_unit.write_program(index, part)
            case Register.DESCRIPTOR, index:
                size = self.registers.descriptor.words
                number, word = divmod(index, size)
                part = data[start : start + 4 * (size - word)]
                values = struct.unpack(f"<{len(part) // 4}I", part)
                self.dma.write_descriptor(number, word, values)
            case kind, index:
                part = data[start : start + 4]
                self._write_register(offset, kind, index, int.from_bytes(part, "little"))
        return len(part)

    def _write_memory(self, offset: int, data: bytes) -> None:
        self.memory[offset : offset + len(data)] = data
        if self.partition.on_write:
            self.partition.on_write(self.column, self.row, offset, len(data))

    def write(self, offset: int, value: int) -> None:
        kind, index = self.identify(offset)
        if kind in _BLOCKS:
            self._write_some(offset, (value & WORD_MASK).to_bytes(4, "little"), 0)
        else:
            self._write_register(offset, kind, index, value & WORD_MASK)

    def write_masked(self, offset: int, mask: int, value: int) -> None:
        kind, _ = self.identify(offset)
        old = self.stored(offset) if kind in _UNREADABLE else self.read(offset)
        self.write(offset, old & ~mask | value & mask)

    def _write_register(self, offset: int, kind: Register, index: int, value: int) -> None:
        partition, fabric = self.partition, self.partition.fabric
        match kind:
            case Register.PASSIVE:
                self._tiles.tracer.reconsider(self)
            case Register.STORED:
                pass
            case Register.ROUTING:
                if value != self.stored(offset):
                    self._switch, partition.switches_changed = None, True
            case Register.CHANNEL_CONTROL:
                self.dma.write_control(index, value)
            case Register.TASK_QUEUE:
                self.dma.push_task(index, value)
            case Register.CHANNEL_STATUS:
                self.dma.write_status(index, value)
            case Register.PAD_VALUE:
                self.dma.channel(self.registers.channel(True, index)).pad_value = value
            case Register.GENERATE:
                events.generate(self._tiles, self, index, value)
            case Register.EVENT_CHOICE:
                self._values[offset] = value
                events.check_listeners(self._tiles)
                self._tiles.tracer.reconsider_all()
            case Register.BLOCK | Register.UNBLOCK:
                at = self.registers.broadcast_blocks[index] + regs.BLOCKED_OFFSET
                blocked = self.stored(at)
                self._values[at] = blocked | value if kind is Register.BLOCK else blocked & ~value
                self._tiles.tracer.reconsider_all()
            case Register.LOCK:
                count = fields_of(regs.LOCK_VALUE, value)["value"]
                partition.engine.set_lock(fabric, self.lock(index), count)
            case Register.LOCK_OVERFLOW | Register.LOCK_UNDERFLOW:
                for bit, lock in enumerate(self._flag_locks(index)):
                    if value >> bit & 1:
                        setattr(lock, _LOCK_FLAGS[kind], False)
            case Register.CORE_CONTROL:
                self.core_unit.write_control(value)
            case Register.TIMER_CONTROL:
                value = self._control_timer(index, value)
            case Register.TRACE_CONTROL:
                self._tiles.tracer.control(self, index, value)
            case Register.MEMORY_CONTROL | Register.PROGRAM_CONTROL:
                value = self._control_memory(kind, value)
            case Register.FEATURE:
                if value:
                    feature = next(n for n, at in self.registers.features.items() if offset in at)
                    raise self._not_modelled(f"{feature}, set in", offset)
            case Register.CORE_PC if value == self.read(offset):
                pass
            case _:
                raise self._not_modelled("writing", offset)
        self._values[offset] = value

    def _control_timer(self, module: int, value: int) -> int:
        reset = regs.TIMER_CONTROL.word(reset=1)
        if value & reset:
            self.reset_timer(module)
        return value & ~reset

    def _control_memory(self, kind: Register, value: int) -> int:
        zero = regs.MEMORY_CONTROL.word(zero=1)
        if value & zero and kind is Register.MEMORY_CONTROL:
            self._write_memory(0, bytes(len(self.memory)))
        elif value & zero:
            self.core_unit.write_program(0, bytes(len(regs.PROGRAM_MEMORY)))
        return value & ~zero

    def read(self, offset: int) -> int:
        kind, index = self.identify(offset)
        match kind:
            case Register.MEMORY:
                return int.from_bytes(self.memory[index : index + 4], "little")
            case Register.PROGRAM:
                return int.from_bytes(self.core_unit.program[index : index + 4], "little")
            case Register.DESCRIPTOR:
                number, word = divmod(index, self.registers.descriptor.words)
                return self.dma.descriptor_words(number)[word]
            case Register.CHANNEL_STATUS:
                return self.dma.read_status(index)
            case Register.WRITE_COUNT:
                return self.dma.channel(index).moved
            case Register.FINISHED_COUNT:
                return self.dma.take_count(index)
            case Register.LOCK:
                return self.lock(index).value
            case Register.LOCK_REQUEST:
                return self._request_lock(offset - self.registers.lock_requests)
            case Register.LOCK_OVERFLOW | Register.LOCK_UNDERFLOW:
                flags = [getattr(lock, _LOCK_FLAGS[kind]) for lock in self._flag_locks(index)]
                return sum(flag << bit for bit, flag in enumerate(flags))
            case Register.TIMER_LOW | Register.TIMER_HIGH:
                timer = self.partition.fabric.now - self.timer_zeros[index]
                return timer & WORD_MASK if kind is Register.TIMER_LOW else timer >> 32
            case Register.CORE_CONTROL:
                return self.core_unit.read_control()
            case Register.CORE_STATUS:
                return self.core_unit.read_status()
            case Register.CORE_PC:
                return int(self.core_unit.core.state.pc) if self.core_unit.core else 0
            case _ if kind in _READ_BACK:
                return self.stored(offset)
        raise self._not_modelled("reading", offset)

    def _request_lock(self, offset: int) -> bool:
        engine, fabric = self.partition.engine, self.partition.fabric
        request = fields_of(regs.LOCK_REQUEST, offset)
        if request["acquire"]:
            return bool(engine.try_acquire(fabric, self.lock(request["lock"]), request["value"]))
        engine.release(fabric, self.lock(request["lock"]), request["value"])
        return True

    def _flag_locks(self, index: int) -> list[Lock]:
        """The locks whose flags one register holds."""
        return [self.lock(n) for n in range(len(self.registers.locks))[32 * index :][:32]]

    def _not_modelled(self, action: str, offset: int) -> NotModelled:
        return NotModelled(f"{self.name}: {action} register {offset:#07x} is not modelled")


class Tiles(dict[tuple[int, int], Tile]):
    """By column and row. A tile comes into being when first used."""

    def __init__(self, partition: Partition) -> None:
        super().__init__()
        self.partition = partition
        self.tracer = Tracer(self)

    def __missing__(self, place: tuple[int, int]) -> Tile:
        partition = self.partition
        if not partition.contains(*place):
            raise DesignError(
                f"there is no tile {place}: the design has columns 0 to {partition.columns - 1}"
                f" and rows 0 to {partition.rows - 1}"
            )
        self[place] = Tile(self, *place)
        return self[place]

    def reset(self) -> None:
        """Stop everything, and empty the streams, as the firmware does before it loads a PDI."""
        for actor in self.partition.actors:
            self.partition.stop(actor)
            actor.input.count = 0
            if isinstance(actor, Processor):
                actor.cascades[0].count = actor.cascades[1].count = 0
        for tile in self.values():
            tile.reset()
        self.partition.resets += 1
        self.partition.switches_changed = True

    def locate(self, address: int) -> tuple[Tile, int]:
        """The tile and the offset within it."""
        column, row, offset = regs.split_address(address)
        return self[column, row], offset
