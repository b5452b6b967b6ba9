"""The actors, and the tiles and fabric that hold them. These records all refer to one another."""

from enum import IntEnum
from typing import Annotated

from aieplug.arch.registers import MEMORY, PROGRAM_MEMORY, TASK_QUEUE_DEPTH
from aieplug_sim.core.state import CoreState
from aieplug_sim.native.records import Array, Byte, Record, Ref, Word, record

from .dma.records import (
    BLOCK_WORDS,
    BUFFER_WINDOWS,
    COUNT_FIFO_DEPTH,
    Count,
    Descriptor,
    Halt,
    Phase,
    Task,
    Window,
)
from .needs import Need
from .registers.maps import DIMENSIONS, MOST_REGISTERS, RegisterMap
from .steps import Stage, Steps
from .timed.records import Activity, Meter, Recorder, Watch

MAX_TILES = 48
FIRST_CORE_ROW = 2
TILE_LOCKS = len(MEMORY.locks)  # the most that any tile has
LOCKS_PER_SIDE = 16  # of a core
PACKET_IDS = 32
PORT_WORDS = 512
CHUNK_WORDS = 4096  # the most that a channel moves in one step
EVENT_LOG_LENGTH = 1024
CONTROL_WORDS = 4  # the most that one control packet reads or writes
MERGE_TURNS = 4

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
    later: Ref["Actor | None"]  # the one that was made next
    tile: Ref["TileState"]
    route: Ref[Route]
    own_route: Route  # which `route` is, but in a relay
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
    request: Annotated[Array[Word], 2 + CONTROL_WORDS]  # a packet header and a control header first
    received: int
    done: int  # of the words that the request reads or writes
    answer: Annotated[Array[Word], 1 + CONTROL_WORDS]
    answer_words: int
    unsent: int


@record
class TracePort(Actor):
    recorder: Ref[Recorder]


@record
class Channel(Actor):
    # Fixed by its place in the array.
    to_stream: bool
    reaches_host: bool
    first_descriptor: int
    end_descriptor: int
    lock_base: int  # index in `Fabric.locks` of its lock 0
    first_lock: int
    end_lock: int
    memory: Ref[Window]
    tile_memory: Window  # which `memory` is, but in a shim
    # Set by its registers.
    out_of_order: bool
    finish_on_tlast: bool
    keeps_counts: bool
    compress: bool
    held: Wait  # PAUSED or RESET; otherwise zero
    pad_value: int
    token_id: int  # of the packets that carry its tokens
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
    # Its dealings with the firmware.
    next_task: int  # the earliest time for one; zero if a shim's has had none
    unsent_tokens: int
    token_route_version: int
    has_token_route: bool
    tokens: int  # that have arrived
    watchers: Queue


@record
class Processor(Actor):
    """A core, as the fabric sees it."""

    started: bool  # and so it has a `state`
    state: Ref[CoreState]
    meter: Ref[Meter]  # in a timed run
    served: int
    requested: int
    lock_bases: Annotated[Array[int], 4]  # south, west, north, own; negative where there is none
    cascades: Annotated[Array[Port], 2]  # to the south and to the east
    cascade_out: Ref[Port]
    cascade_in: Ref["Port | None"]
    program_changed: bool
    program: Annotated[Array[Byte], len(PROGRAM_MEMORY)]


@record
class TileState(Record):
    map: Ref[RegisterMap]
    column: int
    row: int
    chip_column: int  # which packet headers carry
    has_dma: bool
    memory: int  # its host address
    lock_base: int  # index in `Fabric.locks` of its lock 0
    core: Ref[Processor]  # of a compute tile
    channels: Annotated[Array[int], len(MEMORY.channel_controls)]  # the addresses of those made
    timer_zeros: Annotated[Array[int], 2]  # by module
    switch_changed: bool
    values: Annotated[Array[Word], MOST_REGISTERS]  # as last written, by slot
    descriptors: Annotated[Array[Descriptor], len(MEMORY.descriptors)]


@record
class Firmware(Actor):
    steps: Ref[Steps]
    count: int
    index: int
    stage: Stage
    done: int  # of the step's bytes or tokens
    acting: bool  # no other actor runs until it has to wait
    watching: bool
    since: int  # when it began to watch
    awaited: Ref["Channel | None"]


@record
class Event(Record):
    column: int
    row: int
    number: int
    clock: int


@record
class Fabric(Record):
    now: int
    columns: int
    rows: int
    tiles: Annotated[Array[int], MAX_TILES]  # the addresses of those made, row after row
    first_made: Ref["Actor | None"]
    last_made: Ref["Actor | None"]
    ready: Queue
    unrouted: Queue
    host: Firmware
    work: int  # left before the loop must return; a unit is about one bundle
    need: Need
    asker: Ref[Actor]
    column: int
    row: int
    detail: int
    unequipped: bool  # Python has wiring to do before the array may run
    switches_changed: bool
    route_version: int
    saturated: Ref["Lock | None"]  # the last lock released beyond its range
    has_halted: bool  # some channel, since loading
    shadow: int  # plus twice a core's word's host address, is its shadow's; zero without checks
    findings: int  # address of the checks' table
    width_shift: int  # log2 of the words that a stream moves in a cycle
    meters: Ref["Meter | None"]
    has_trace_units: bool
    traces_conflicts: bool
    logging: bool
    logged: int
    events: Annotated[Array[Event], EVENT_LOG_LENGTH]
    locks: Annotated[Array[Lock], MAX_TILES * TILE_LOCKS]
    buffers: Annotated[Array[Window], BUFFER_WINDOWS]
    scratch: Annotated[Array[Byte], 4 * CHUNK_WORDS]
