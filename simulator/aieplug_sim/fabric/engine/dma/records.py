"""What a channel works from. Addresses and lengths count words."""

from enum import IntEnum
from typing import Annotated

from aieplug_sim.fabric.engine.registers.maps import DIMENSIONS
from aieplug_sim.native.records import Array, Record, record

UNBOUNDED = 1 << 40
BLOCK_WORDS = 8  # that are compressed together
COUNT_FIFO_DEPTH = 4  # of finish-on-TLAST counts; not published, so that of the task queue

# A shim descriptor's address holds the number of a host buffer, plus one, above these bits.
BUFFER_SHIFT = 38
BUFFER_WINDOWS = 256


class Phase(IntEnum):
    """Where a channel is in its task."""

    IDLE = 0
    LOADING = 1
    ACQUIRING = 2
    HEADER = 3
    MOVING = 4


class Halt(IntEnum):
    """An error that stops a channel until it is reset. The value is its bit in the status."""

    NONE = 0
    LOCK_UNAVAILABLE = 8
    DESCRIPTOR_UNAVAILABLE = 10
    DESCRIPTOR_INVALID = 11
    NO_TLAST = 12


@record
class Dimension(Record):
    """Positions from `first` to `end` are data; the others, up to `count`, are padding."""

    step: int
    first: int
    end: int
    count: int


@record
class Descriptor(Record):
    decoded: bool  # since its registers were last written
    valid: bool
    length: int
    address: int
    iteration: int
    iteration_step: int
    iteration_wrap: int
    acquire: bool
    acquire_lock: int
    acquire_value: int
    release_lock: int
    release_value: int
    chain: bool
    next: int
    header: int
    header_mark: int  # zero for no header
    last_mark: int
    compress: bool
    dimensions: Annotated[Array[Dimension], DIMENSIONS]


@record
class Window(Record):
    """The words that a channel may touch."""

    base: int  # host address of word 0
    low: int
    read_end: int
    write_end: int


@record
class Task(Record):
    descriptor: int
    repeats: int
    token: bool


@record
class Count(Record):
    """How a descriptor finished on TLAST."""

    words: int
    descriptor: int
    last_in_task: bool
