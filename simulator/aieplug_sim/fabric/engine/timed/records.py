"""The state that the run loop keeps only in a timed run."""

from enum import IntEnum
from typing import Annotated

from aieplug.formats.trace.packets import PACKET_WORDS, SLOTS
from aieplug_sim.core import meter
from aieplug_sim.native.records import Array, Byte, Record, Ref, record

# The engine is compiled twice. A plain run's leaves out each `if TIMED:`.
TIMED: bool = True

TIMELINE_LENGTH = 1 << 14  # changes of state that an actor remembers
STATE_BITS = 3
BANKS = 8
TILE_CHANNELS = 4
TRANSFERS = 256  # that a channel remembers
CLAIM_CYCLES = 1 << 14
# A core logs for a quantum, and may then finish a region. A bundle makes up to twelve entries.
LOG_ENTRIES = 8192 * 12
EPISODES = 64  # that a core remembers
EPISODE_WORDS = 2048

RING_CYCLES = 1 << 15
OUTPUT_WORDS = 1024 * PACKET_WORDS
# A trace unit's start and stop events are kept as two more slots.
START_SLOT = 1 << SLOTS
STOP_SLOT = 2 << SLOTS


class State(IntEnum):
    """Of a core, a channel or a switch port."""

    IDLE = 0
    RUNNING = 1
    LOCK = 2
    STREAM = 3
    CASCADE = 4
    MEMORY = 5  # never entered: a core's memory stalls are counted within RUNNING
    STARTING = 6


class Pulse(IntEnum):
    """Events of a moment, beside a core's `meter.Kind`s, which come first."""

    EVENT_0 = 5  # and 1, the warning and the error
    STREAM_GET = 9
    STREAM_PUT = 10
    CASCADE_GET = 11
    CASCADE_PUT = 12
    ACQUIRE = 13
    RELEASE = 14
    START_TASK = 15
    FINISHED_BD = 16
    FINISHED_TASK = 17
    TLAST = 18
    ACQ_EQ = 19
    ACQ_GE = 20
    REL = 21


STALL_STATES = State.MEMORY + 1


@record
class FrameCode(Record):
    """A `trace_packets.Frame`, whose lowest field holds a number."""

    size: int
    bits: int
    limit: int  # of that number, exclusive
    shift: int  # of the field above it


@record
class FrameCodes(Record):
    singles: Annotated[Array[FrameCode], 3]
    multiples: Annotated[Array[FrameCode], 3]
    repeats: Annotated[Array[FrameCode], 2]
    event_pc: FrameCode
    start: FrameCode
    stop: FrameCode
    sync: FrameCode


@record
class Recorder(Record):
    """A trace unit. Actors run ahead of one another, so events wait in `ring` to be encoded."""

    sender: int  # the address of its actor
    codes: Ref[FrameCodes]
    header: int
    by_pc: bool
    timer_zero: int
    cursor: int  # the first cycle that is not yet encoded
    latest: int  # the last one with anything in the ring
    level: int  # the slots that are held at `cursor`
    final_level: int  # and after `latest`
    pc: int
    running: bool
    overrun: bool
    quiet: int
    previous: int  # the last frame's slots, and
    previous_number: int
    repeats: int  # of it, not yet written
    word: int
    word_bytes: int
    written: int
    sent: int
    output: Annotated[Array[Byte], 4 * OUTPUT_WORDS]
    ring: Annotated[Array[int], RING_CYCLES]


@record
class Tap(Record):
    recorder: Ref[Recorder]
    slots: int
    next: Ref["Tap | None"]


@record
class Signal(Record):
    """An event's wire."""

    first: Ref["Tap | None"]


@record
class Transfer(Record):
    """Words that a compute tile's channel moved at full rate."""

    start: int
    end: int
    address: int  # in bytes
    stride: int  # bytes from one access to the next
    pace: int  # log2 of the cycles between them


@record
class Transfers(Record):
    count: int
    recent: Annotated[Array[Transfer], TRANSFERS]


@record
class Activity(Record):
    """How a core, a channel or a port has spent its time. A lock has one for its pulses."""

    state: State
    since: int
    totals: Annotated[Array[int], len(State)]
    words: int
    descriptors: int
    changes: int
    transfers: Ref["Transfers | None"]
    levels: Annotated[Array[Signal], len(State)]
    pulses: Annotated[Array[Signal], max(Pulse) + 1]
    timeline: Annotated[Array[int], TIMELINE_LENGTH]  # a cycle above a state


@record
class Watch(Record):
    """A traced switch port on a route."""

    activity: Ref[Activity]
    latency: int
    next: Ref["Watch | None"]


@record
class Banks(Record):
    """A compute tile's memory."""

    touched: int  # banks, by any core
    shared: int  # by several
    conflicts: Annotated[Array[Signal], BANKS]
    channels: Annotated[Array[Transfers], TILE_CHANNELS]
    claims: Annotated[Array[int], CLAIM_CYCLES]  # a cycle above the banks that cores took in it


@record
class Rival(Record):
    """A channel, as one core meets it."""

    number: int  # of the transfer that is under way or next
    transfer: Transfer
    reach: int  # the banks that it touches while it is under way, as in `Meter.contested`
    banks: Ref[Banks]
    shift: int  # of those banks, in such a set
    next: Ref["Rival | None"]
    served: int  # accesses
    due: int  # the cycle before which it wants no other
    seen: int  # the first cycle that `served` does not cover


@record
class Page(Record):
    banks: Ref["Banks | None"]
    rivals: Annotated[Array[Rival], TILE_CHANNELS]


@record
class Episode(Record):
    """A log and the transfers that it met, with the outcome. Times count from its origin."""

    words: int
    stalls: int
    rivals: Annotated[Array[Rival], 4 * TILE_CHANNELS]  # as it left them
    # The description's `words`, and then the slot of each stall's bundle: so few pages are touched.
    contents: Annotated[Array[int], 2 * EPISODE_WORDS]


@record
class Digest(Record):
    """The log that is being served. Cores share one, so that it stays in the host's cache."""

    accesses: Annotated[Array[int], LOG_ENTRIES]


@record
class Meter(Record):
    """A core's counters and log. Sets of banks have eight bits for each of its four pages."""

    next: Ref["Meter | None"]
    unsettled: bool  # the log has bundles whose stalls are not yet known
    origin: int  # the cycle of the first of them
    touched: int  # by this core
    shared: int  # with another
    contested: int  # by a transfer
    rivals: Ref["Rival | None"]  # whose transfers those are
    review: int  # the cycle at which that may change
    pc_recorder: Ref["Recorder | None"]
    following: int  # the first access after the bundle that was last served
    logs_issues: bool
    described: int  # words of the log, with what `episodes` adds
    recording: Ref["Episode | None"]
    digest: Ref[Digest]
    stalled_count: int
    pages: Annotated[Array[Page], 4]
    # Of the last description to fall to each episode, whether or not it was kept.
    fingerprints: Annotated[Array[int], EPISODES]
    steps: Annotated[Array[int], meter.SLOTS + 1]
    stalls: Annotated[Array[int], meter.SLOTS * STALL_STATES]  # by slot, then by state
    stalled: Annotated[Array[int], meter.SLOTS * STALL_STATES]  # the indices of those not zero
    log: Annotated[Array[int], LOG_ENTRIES]
    episodes: Annotated[Array[Episode], EPISODES]
