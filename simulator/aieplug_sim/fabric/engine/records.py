"""The state that the run loop works on. Addresses and lengths in DMA records count words."""

from enum import IntEnum
from typing import Annotated

from aieplug.arch.registers import MEMORY, TASK_QUEUE_DEPTH

from ...core.state import CoreState
from ...native.records import Array, Byte, Record, Ref, record
from .timed_records import Activity, Meter, Recorder, Watch

MAX_TILES = 48
TILE_LOCKS = len(MEMORY.locks)  # the most that any tile has
DIMENSIONS = 4
UNBOUNDED = 1 << 40
PACKET_IDS = 32
PORT_WORDS = 512
CHUNK_WORDS = 4096  # the most that a channel moves in one step
EVENT_LOG_LENGTH = 1024
BLOCK_WORDS = 8  # that are compressed together
ANSWER_WORDS = 5  # the most in a control port's packet
MERGE_TURNS = 4
COUNT_FIFO_DEPTH = 4  # of finish-on-TLAST counts; not published, so that of the task queue

# A shim descriptor's address holds the number of a host buffer, plus one, above these bits.
BUFFER_SHIFT = 38
BUFFER_WINDOWS = 256

# Each word on a stream has a mark. Where an out-of-order descriptor number sits in a packet header
# is not published, so it travels in the header's mark instead.
TLAST = 1
DMA_HEADER = 2
ORDER_SHIFT = 2


class Role(IntEnum):
    HOST = 0  # the instruction stream
    CORE = 1
    CHANNEL = 2
    RELAY = 3
    CONTROL = 4
    TRACE = 5


class Wait(IntEnum):
    """What keeps an actor from running."""

    IDLE = 0  # it has no work
    NOTHING = 1
    LOCK = 2
    DATA = 3
    ROOM = 4
    ROUTE = 5  # its output leads nowhere
    ARBITER = 6
    TOKEN = 7
    DONE = 8
    HALTED = 9
    COUNTS = 10  # its FIFO of finish-on-TLAST counts is full
    PAUSED = 11
    RESET = 12


class Need(IntEnum):
    """Why the run loop returned. From ROUTE on, it concerns `Fabric.asker`."""

    NOTHING = 0
    HOST = 1  # it is the instruction stream's turn
    STUCK = 2  # no actor can run
    BREATH = 3  # `work` has run out, or the event log is full
    ROUTE = 4
    TRANSLATION = 5
    REGISTER = 6
    CONTROL_PACKET = 7
    BAD_ADDRESS = 8  # `detail` is the word
    BAD_LOCK = 9  # `detail` is the lock
    COMPRESSION = 10  # of a length that is not whole blocks
    FOREIGN_HEADER = 11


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
class Queue(Record):
    """Actors in order of their clocks, and of arrival where those are equal."""

    first: Ref["Actor | None"]


@record
class Lock(Record):
    value: int
    overflowed: bool
    underflowed: bool
    releaser: Ref["Actor | None"]  # the last core to release it
    activity: Ref["Activity | None"]  # if it is traced
    waiters: Queue


@record
class Port(Record):
    """An actor's input, with all the buffering on the way to it gathered into one FIFO."""

    consumer: Ref["Actor | None"]
    capacity: int
    latency: int
    drops_header: bool
    count: int
    arrival: int  # when the newest word gets here
    drained: int  # when the consumer is through with what it has taken
    senders: Queue
    words: Annotated[Array[Byte], 4 * PORT_WORDS]
    marks: Annotated[Array[Byte], PORT_WORDS]


@record
class Link(Record):
    port: Ref[Port]
    next: Ref["Link | None"]


@record
class Arbiter(Record):
    owner: Ref["Actor | None"]
    free: int  # when the last packet was through
    turns: int  # zero, unless it merges deterministically
    turn: int
    passed: int  # packets, in this turn
    slaves: Annotated[Array[int], MERGE_TURNS]
    packets: Annotated[Array[int], MERGE_TURNS]
    waiters: Queue


@record
class Route(Record):
    """The ports that an actor's output reaches by circuits."""

    version: int  # of the switches' settings that it was traced through
    first: Ref["Link | None"]
    arbiter: Ref["Arbiter | None"]
    watches: Ref["Watch | None"]


@record
class Actor(Record):
    role: Role
    column: int
    row: int
    number: int  # a channel's index, or a relay's slave port
    clock: int
    wait: Wait
    queue: Ref["Queue | None"]
    next: Ref["Actor | None"]
    route: Ref[Route]
    activity: Ref[Activity]  # a core's or a channel's, in a timed run
    input: Port


@record
class Relay(Actor):
    """A packet-switched slave port. Its route is that of the packet passing through."""

    packet_id: int
    in_packet: bool  # the header has gone on, and TLAST has not
    routes: Annotated[Array[Route], PACKET_IDS]


@record
class ControlPort(Actor):
    answer: Annotated[Array[Byte], 4 * ANSWER_WORDS]
    answer_words: int
    unsent: int


@record
class TracePort(Actor):
    recorder: Ref[Recorder]


@record
class Dimension(Record):
    """Positions from `first` to `end` are data; the others, up to `count`, are padding."""

    step: int
    first: int
    end: int
    count: int


@record
class Descriptor(Record):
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
class DescriptorTable(Record):
    entries: Annotated[Array[Descriptor], len(MEMORY.descriptors)]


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


@record
class Channel(Actor):
    # Fixed by its place in the array.
    to_stream: bool
    reaches_host: bool
    table: Ref[DescriptorTable]
    first_descriptor: int
    end_descriptor: int
    lock_base: int  # index in `Fabric.locks` of its lock 0
    first_lock: int
    end_lock: int
    memory: Ref[Window]
    # Set by its registers.
    out_of_order: bool
    finish_on_tlast: bool
    keeps_counts: bool
    compress: bool
    held: Wait  # PAUSED or RESET; otherwise zero
    pad_value: int
    overflowed: bool
    queued: int
    tasks: Annotated[Array[Task], TASK_QUEUE_DEPTH]
    # Its progress.
    phase: Phase
    halt: Halt
    delay: int  # before its first word, when it starts from idle
    task: Task
    current: int
    descriptor: Descriptor  # the copy made when the channel reached it
    position: Annotated[Array[int], DIMENSIONS]
    moved: int
    remaining: int
    packed: Annotated[Array[Byte], 4 + 4 * BLOCK_WORDS]  # a compressed block under way
    packed_words: int
    expanded: Annotated[Array[Byte], 4 * BLOCK_WORDS]
    counts: Annotated[Array[Count], COUNT_FIFO_DEPTH]
    counted: int
    tokens: int
    watchers: Queue


@record
class Processor(Actor):
    """A core, as the fabric sees it."""

    state: Ref[CoreState]
    meter: Ref[Meter]  # in a timed run
    served: int
    requested: int
    lock_bases: Annotated[Array[int], 4]  # south, west, north, own; negative where there is none
    timer_zero: int
    cascades: Annotated[Array[Port], 2]  # to the south and to the east
    cascade_out: Ref[Port]
    cascade_in: Ref["Port | None"]


@record
class Event(Record):
    column: int
    row: int
    number: int
    clock: int


@record
class Fabric(Record):
    now: int
    ready: Queue
    unrouted: Queue
    host: Actor
    work: int  # left before the loop must return; a unit is about one bundle
    need: Need
    asker: Ref[Actor]
    detail: int
    route_version: int
    saturated: Ref["Lock | None"]  # the last lock released beyond its range
    shadow: int  # plus twice a core's word's host address, is its shadow's; zero without checks
    findings: int  # address of the checks' table
    width_shift: int  # log2 of the words that a stream moves in a cycle
    meters: Ref["Meter | None"]
    traces_conflicts: bool
    logging: bool
    logged: int
    events: Annotated[Array[Event], EVENT_LOG_LENGTH]
    locks: Annotated[Array[Lock], MAX_TILES * TILE_LOCKS]
    buffers: Annotated[Array[Window], BUFFER_WINDOWS]
    scratch: Annotated[Array[Byte], 4 * CHUNK_WORDS]
