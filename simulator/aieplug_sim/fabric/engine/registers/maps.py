"""A kind of tile's registers and their fields, in the form that compiled code reads."""

from enum import IntEnum, auto
from types import SimpleNamespace
from typing import Annotated

from aieplug.arch.registers import ROW_SHIFT, Field, Layout
from aieplug_sim.native.records import Array, Record, Word, record

TILE_BYTES = 1 << ROW_SHIFT  # of addresses
MOST_REGISTERS = 1024
DIMENSIONS = 4
WORD_MASK = 0xFFFF_FFFF
KIND_BITS = 8  # of an entry in a map; its slot lies above them


class Register(IntEnum):
    UNKNOWN = 0
    MEMORY = auto()
    PROGRAM = auto()
    LOCK_REQUEST = auto()

    # What is read is the state of some part of the tile.
    CHANNEL_STATUS = auto()
    WRITE_COUNT = auto()
    FINISHED_COUNT = auto()
    LOCK = auto()
    LOCK_OVERFLOW = auto()
    LOCK_UNDERFLOW = auto()
    TIMER_LOW = auto()
    TIMER_HIGH = auto()
    CORE_CONTROL = auto()
    CORE_STATUS = auto()
    CORE_PC = auto()

    # These cannot be read, but a masked write starts from the last value.
    PASSIVE = auto()  # bears on no data, though a trace unit may consult it
    TASK_QUEUE = auto()
    GENERATE = auto()
    BLOCK = auto()
    UNBLOCK = auto()

    # These read back what was written.
    STORED = auto()  # consulted where it matters
    FEATURE = auto()  # not modelled, and off while it holds zero
    ROUTING = auto()
    MERGE = auto()
    DESCRIPTOR = auto()
    CHANNEL_CONTROL = auto()
    PAD_VALUE = auto()
    BROADCAST = auto()  # chooses the event that drives one
    CORE_EVENTS = auto()  # chooses those that control the core
    TIMER_CONTROL = auto()
    TRACE_CONTROL = auto()
    MEMORY_CONTROL = auto()
    PROGRAM_CONTROL = auto()


FIRST_UNREADABLE, FIRST_READ_BACK = Register.PASSIVE, Register.STORED


# A field is passed about as one int, with a byte for each of its properties. Zero stands for a
# field that this kind of tile lacks, and reads as zero.


def field_code(field: Field) -> int:
    return int.from_bytes(bytes(field), "little")


def fields(layout: Layout) -> SimpleNamespace:
    """The code of each, by name."""
    return SimpleNamespace(**{name: field_code(each) for name, each in layout.fields.items()})


def word_of_field(code: int) -> int:
    return code & 0xFF


def shift_of_field(code: int) -> int:
    return code >> 8 & 0xFF


def width_of_field(code: int) -> int:
    return code >> 16 & 0xFF


def get_field(code: int, word: int) -> int:
    width = width_of_field(code)
    value = word >> shift_of_field(code) & (1 << width) - 1
    is_signed = code >> 32
    bias = code >> 24 & 0xFF
    return value - (value >> width - 1 << width) if is_signed else value + bias


def put_field(code: int, value: int) -> int:
    """A word with only that field, which has no bias."""
    return (value & (1 << width_of_field(code)) - 1) << shift_of_field(code)


@record
class DescriptorFields(Record):
    valid: int
    length: int
    address: int
    address_high: int
    iteration: int
    iteration_step: int
    iteration_wrap: int
    acquire: int
    acquire_lock: int
    acquire_value: int
    release_lock: int
    release_value: int
    chain: int
    next: int
    packet: int
    packet_id: int
    packet_type: int
    order_id: int
    suppress_tlast: int
    compress: int
    step: Annotated[Array[int], DIMENSIONS]
    wrap: Annotated[Array[int], DIMENSIONS]
    before: Annotated[Array[int], DIMENSIONS]
    after: Annotated[Array[int], DIMENSIONS]


@record
class ControlFields(Record):
    """Of a channel."""

    reset: int
    pause: int
    out_of_order: int
    compress: int
    controller: int
    finish_on_tlast: int


@record
class RegisterMap(Record):
    """Those of one kind have consecutive slots in `TileState.values`. Slot 0 is always zero."""

    # As in `TileRegisters`.
    memory_bytes: int
    own_address: int
    own_lock: int
    lock_requests: int
    channels: int
    # How many it has.
    locks: int
    descriptors: int
    descriptor_words: int

    task_descriptor: int  # the field, cut to the bits that this kind of tile has
    descriptor: DescriptorFields
    control: ControlFields
    first_slots: Annotated[Array[int], len(Register)]
    entries: Annotated[Array[Word], TILE_BYTES // 4]


def kind_at(registers: RegisterMap, offset: int) -> int:
    if offset % 4 != 0 or offset >= TILE_BYTES:
        return Register.UNKNOWN
    if offset < registers.memory_bytes:
        return Register.MEMORY
    return registers.entries[offset // 4] % (1 << KIND_BITS)


def slot_at(registers: RegisterMap, offset: int) -> int:
    return registers.entries[offset // 4] >> KIND_BITS


def index_at(registers: RegisterMap, offset: int) -> int:
    """A register's place among those of its kind."""
    return slot_at(registers, offset) - registers.first_slots[kind_at(registers, offset)]
