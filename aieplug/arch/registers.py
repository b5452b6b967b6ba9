"""The memory-mapped registers of AIE2 and AIE2P shim, memory and compute tiles.

Offsets and bit positions are facts from AMD's AM025 register reference, as listed in mlir-aie
(`aie_registers_aie2.json`) and aie-rt, which also has AIE2P's; the names and the notation are
ours. Offsets are bytes within a tile. DMA addresses, lengths and steps count 32-bit words.

    words = COMPUTE.descriptor.pack(address=256, length=64, valid=1)
    offset = COMPUTE.descriptors[3]
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aieplug.errors import DesignError

COLUMN_SHIFT = 25
ROW_SHIFT = 20


def tile_address(column: int, row: int, offset: int) -> int:
    return column << COLUMN_SHIFT | row << ROW_SHIFT | offset


def split_address(address: int) -> tuple[int, int, int]:
    """Column, row and offset."""
    return address >> COLUMN_SHIFT, address >> ROW_SHIFT & 31, address & (1 << ROW_SHIFT) - 1


class Field(NamedTuple):
    word: int
    shift: int
    width: int
    bias: int  # 1 where the register holds one less than the value
    signed: bool

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1 << self.shift

    @property
    def values(self) -> range:
        lowest = -(1 << self.width - 1) if self.signed else self.bias
        return range(lowest, lowest + (1 << self.width))

    def read(self, word: int) -> int:
        value = (word & self.mask) >> self.shift
        return value - (value >> self.width - 1 << self.width) if self.signed else value + self.bias

    def replace(self, word: int, value: int) -> int:
        return word & ~self.mask | value - self.bias << self.shift & self.mask


class Layout:
    """Named fields over consecutive words, one string for each word.

    A field is `name:bit` or `name:low-high`. A final `s` means signed, and a final `+` that the
    register holds one less than the value. `pack` and `unpack` deal in actual values.
    """

    def __init__(self, *words: str) -> None:
        self.words = len(words)
        self.fields: dict[str, Field] = {}
        for index, text in enumerate(words):
            for entry in text.split():
                name, bits = entry.split(":")
                low, _, high = bits.rstrip("s+").partition("-")
                width = int(high or low) - int(low) + 1
                self.fields[name] = Field(index, int(low), width, bits[-1] == "+", bits[-1] == "s")

    def pack(self, **values: int) -> list[int]:
        """The words that hold `values`. The bits of fields left out are zero."""
        words = [0] * self.words
        for name, value in values.items():
            if name not in self.fields:
                raise DesignError(f"this register has no {name}; it has {', '.join(self.fields)}")
            field = self.fields[name]
            if not field.values[0] <= value <= field.values[-1]:
                limits = f"{field.values[0]} to {field.values[-1]}"
                raise DesignError(f"{name} is {value}, but its field holds {limits}")
            words[field.word] = field.replace(words[field.word], int(value))
        return words

    def word(self, **values: int) -> int:
        """`pack` for a register of one word."""
        (word,) = self.pack(**values)
        return word

    def unpack(self, *words: int) -> dict[str, int]:
        return {name: field.read(words[field.word]) for name, field in self.fields.items()}


# The same in every kind of tile.
TASK = Layout("descriptor:0-5 repeats:16-23+ token:31")
CHANNEL_STATUS = Layout(
    "state:0-1 stalled_acquire:2 stalled_stream:4 stalled_counts:5 overflowed:18 running:19"
    " queued:20-22 descriptor:24-29"
)
LOCK_VALUE = Layout("value:0-5")
LOCK_REQUEST = Layout("value:2-8s acquire:9 lock:10-15")  # of the offset; reading makes the request
CIRCUIT_MASTER = Layout("slave:0-6 packets:30 enable:31")
PACKET_MASTER = Layout("arbiter:0-2 selects:3-6 drop_header:7 packets:30 enable:31")
SLAVE = Layout("packets:30 enable:31")
SLOT = Layout("arbiter:0-2 select:4-5 enable:8 mask:16-20 id:24-28")
PACKET_HEADER = Layout("id:0-4 type:12-14 row:16-20 column:21-27 odd_parity:31")
CONTROL_HEADER = Layout("address:0-19 words:20-21+ operation:22-23 answer_id:24-28 odd_parity:31")
FINISHED_COUNT = Layout("words:0-17 descriptor:24-29 last_in_task:30 valid:31")
MERGE = Layout(  # of an arbiter: how many packets it takes from each slave in turn
    "slave0:0-4 packets0:8-13 slave1:16-20 packets1:24-29",
    "slave2:0-4 packets2:8-13 slave3:16-20 packets3:24-29",
    "enable:0",
)
TIMER_CONTROL = Layout("reset_event:8-15 reset:31")
TRACE_CONTROL = Layout("mode:0-1 start_event:16-23 stop_event:24-31")
MEMORY_CONTROL = Layout("zero:0")
SLOTS_PER_SLAVE = 4
TASK_QUEUE_DEPTH = 4
BROADCASTS = 16


def packet_header(packet_id: int, packet_type: int, column: int, row: int) -> int:
    return with_parity(PACKET_HEADER.word(id=packet_id, type=packet_type, column=column, row=row))


def with_parity(header: int) -> int:
    return header | PACKET_HEADER.word(odd_parity=1 - header.bit_count() % 2)


# Offsets within a module's block of event registers (`TileRegisters.event_blocks`).
TIMER_CONTROL_OFFSET = 0x000
GENERATE_OFFSET = 0x008
BROADCAST_OFFSET = 0x010  # the event that drives the first broadcast
TRACE_CONTROL_OFFSET = 0x0D0
TIMER_LOW_OFFSET = 0x0F8
TIMER_HIGH_OFFSET = 0x0FC

# From each of `TileRegisters.broadcast_blocks`, where writing blocks broadcasts.
UNBLOCK_OFFSET, BLOCKED_OFFSET = 4, 8

# Compute tiles only.
PROGRAM_MEMORY = range(0x20000, 0x24000)
CORE_PC_OFFSETS = {"aie2": 0x31100, "aie2p": 0x30E00}
CORE_CONTROL_OFFSET = 0x32000
CORE_STATUS_OFFSET = 0x32004
CORE_EVENT_OFFSETS = (0x32008, 0x3200C)
PROCESSOR_BUS_OFFSET = 0x32038
CASCADE_OFFSET = 0x36060
PROGRAM_MEMORY_CONTROL_OFFSET = 0x36070
CORE_CONTROL = Layout("enable:0 reset:1")
CORE_EVENTS = Layout("enable:0-6 disable:8-14", "reset:0-6")
CORE_STATUS = Layout(
    "enable:0 reset:1 lock_stall:6-9 stream_in_stall:10 stream_out_stall:12 cascade_in_stall:14"
    " cascade_out_stall:15 done:20"
)
PROCESSOR_BUS = Layout("enable:0")
PROCESSOR_BUS_WINDOW = range(0x80000, 0x100000)  # where a core sees its own tile's registers
CASCADE = Layout("from_west:0 to_east:1")  # otherwise from the north, and to the south

# Memory tiles only: the word that each MM2S channel pads with.
PAD_VALUE_OFFSETS = {"aie2": range(0), "aie2p": range(0xA06E0, 0xA06F8, 4)}

# Shim tiles only. Their DMA channels reach the switch through south ports, by way of a multiplexer.
SHIM_MUX_OFFSET = 0x1F000
SHIM_DEMUX_OFFSET = 0x1F004
SHIM_MUX = Layout("south2:8-9 south3:10-11 south6:12-13 south7:14-15")
SHIM_DEMUX = Layout("south2:4-5 south3:6-7 south4:8-9 south5:10-11")
SHIM_SELECT_DMA = 1
SHIM_MM2S_SLAVES = ("south3", "south7")
SHIM_S2MM_MASTERS = ("south2", "south3")


@dataclass(frozen=True, eq=False)
class TileRegisters:
    """One kind of tile. A range holds an offset for each descriptor, channel or lock.

    Ranges over channels list the S2MM channels, then the MM2S ones: see `channel`.
    """

    name: str
    memory_bytes: int  # data memory, at offset 0
    own_address: int  # of the tile's own memory, in its descriptors; west is below, east above
    own_lock: int  # likewise, of its first lock
    descriptor: Layout
    descriptors: range
    channel_control: Layout
    channel_controls: range  # each followed by its task queue
    channel_statuses: Sequence[int]
    write_counts: range  # of the S2MM channels
    finished_counts: range  # likewise; reading takes one from the channel's FIFO
    locks: range
    lock_overflows: range  # a bit for each lock
    lock_underflows: range
    lock_requests: int
    switch: int
    masters: tuple[str, ...]  # ports out of the switch
    slaves: tuple[str, ...]  # ports into it; a circuit master names one by its index here
    event_blocks: tuple[int, ...]  # the core module's comes first
    broadcast_blocks: Sequence[int]  # south, west, north and east, of each of two event switches
    first_broadcast: int  # among the numbers of events
    first_user_event: int
    isolation: dict[str, int]  # by ISA
    memory_controls: tuple[int, ...]  # of the data memory
    # Registers that bear on no data: events, counters, interrupts, ECC, clocks.
    passive: tuple[range, ...]
    # Registers whose features are off while they hold zero.
    features: dict[str, Sequence[int]]

    @property
    def channels(self) -> int:
        """In each direction."""
        return len(self.channel_controls) // 2

    def channel(self, to_stream: bool, number: int) -> int:
        """The index of MM2S (`to_stream`) or S2MM channel `number`."""
        return to_stream * self.channels + number

    def task_queue(self, to_stream: bool, number: int) -> int:
        return self.channel_controls[self.channel(to_stream, number)] + 4

    def master(self, port: str) -> int:
        return self.switch + 4 * self.masters.index(port)

    def slave(self, port: str) -> int:
        return self.switch + 0x100 + 4 * self.slaves.index(port)

    @property
    def merges(self) -> range:
        """Of the arbiters that can merge deterministically."""
        return _series(self.switch + 0x800, 2, 0x10)

    def slot(self, port: str, number: int) -> int:
        return self.switch + 0x200 + 4 * (SLOTS_PER_SLAVE * self.slaves.index(port) + number)


def _ports(**counts: int) -> tuple[str, ...]:
    return tuple(f"{name}{index}" for name, count in counts.items() for index in range(count))


def _series(first: int, count: int, step: int = 4) -> range:
    return range(first, first + count * step, step)


def _event_registers(block: int) -> tuple[range, ...]:
    """Event generation, broadcast, trace selection, watchpoints, combinations and groups."""
    spans = {0x008: 0x0CC, 0x0D4: 0x0F8, 0x100: 0x110, 0x200: 0x218, 0x400: 0x40C, 0x500: 0x524}
    return tuple(range(block + low, block + high) for low, high in spans.items())


_CHAINING = (
    "acquire_lock:0-3 acquire_value:5-11s acquire:12 release_lock:13-16 release_value:18-24s"
    " valid:25 chain:26 next:27-30 suppress_tlast:31"
)
_PACKET = "packet_type:16-18 packet_id:19-23 order_id:24-29 packet:30"
_CHANNEL_CONTROL = "out_of_order:3 controller:8-15 finish_on_tlast:16-17"

COMPUTE = TileRegisters(
    name="compute",
    memory_bytes=0x10000,
    own_address=0,
    own_lock=0,
    descriptor=Layout(
        "length:0-13 address:14-27",
        _PACKET + " compress:31",
        "step0:0-12+ step1:13-25+",
        "step2:0-12+ wrap0:13-20 wrap1:21-28",
        "iteration_step:0-12+ iteration_wrap:13-18+ iteration:19-24",
        _CHAINING,
    ),
    descriptors=_series(0x1D000, 16, 0x20),
    channel_control=Layout(_CHANNEL_CONTROL + " reset:1 compress:4"),
    channel_controls=_series(0x1DE00, 4, 8),
    channel_statuses=(0x1DF00, 0x1DF04, 0x1DF10, 0x1DF14),
    write_counts=_series(0x1DF18, 2),
    finished_counts=_series(0x1DF20, 2),
    locks=_series(0x1F000, 16, 0x10),
    lock_overflows=_series(0x1F120, 1),
    lock_underflows=_series(0x1F128, 1),
    lock_requests=0x40000,
    switch=0x3F000,
    masters=_ports(core=1, dma=2, control=1, fifo=1, south=4, west=4, north=6, east=4),
    slaves=_ports(core=1, dma=2, control=1, fifo=1, south=6, west=4, north=4, east=4, trace=2),
    event_blocks=(0x34000, 0x14000),
    broadcast_blocks=(*_series(0x34050, 4, 0x10), *_series(0x14050, 4, 0x10)),
    first_broadcast=107,
    first_user_event=124,
    isolation={"aie2": 0x36030, "aie2p": 0x60020},
    memory_controls=(0x16010,),
    passive=(
        *_event_registers(0x34000),
        *_event_registers(0x14000),
        range(0x11000, 0x11088),
        range(0x12110, 0x12128),
        range(0x1F100, 0x1F120),
        range(0x31500, 0x31590),
        range(0x32020, 0x32038),
        range(0x32100, 0x32124),
        range(0x3FF00, 0x3FF3C),
        range(0x60000, 0x60004),
    ),
    features={
        "debug halting": _series(0x32010, 3),
        "module reset": (0x60010,),
    },
)

MEMORY = TileRegisters(
    name="memory",
    memory_bytes=0x80000,
    own_address=0x20000,
    own_lock=64,
    descriptor=Layout(
        "length:0-16 order_id:17-22 packet_id:23-27 packet_type:28-30 packet:31",
        "address:0-18 chain:19 next:20-25 before0:26-31",
        "step0:0-16+ wrap0:17-26 suppress_tlast:31",
        "step1:0-16+ wrap1:17-26 before1:27-31",
        "step2:0-16+ wrap2:17-26 before2:27-30 compress:31",
        "step3:0-16+ after0:17-22 after1:23-27 after2:28-31",
        "iteration_step:0-16+ iteration_wrap:17-22+ iteration:23-28",
        "acquire_lock:0-7 acquire_value:8-14s acquire:15 release_lock:16-23 release_value:24-30s"
        " valid:31",
    ),
    descriptors=_series(0xA0000, 48, 0x20),  # even channels use 0 to 23, odd ones 24 to 47
    channel_control=COMPUTE.channel_control,
    channel_controls=_series(0xA0600, 12, 8),
    channel_statuses=(*_series(0xA0660, 6), *_series(0xA0680, 6)),
    write_counts=_series(0xA06B0, 6),
    finished_counts=_series(0xA06C8, 6),
    locks=_series(0xC0000, 64, 0x10),
    lock_overflows=_series(0xC0420, 2),
    lock_underflows=_series(0xC0428, 2),
    lock_requests=0xD0000,
    switch=0xB0000,
    masters=_ports(dma=6, control=1, south=4, north=6),
    slaves=_ports(dma=6, control=1, south=6, north=4, trace=1),
    event_blocks=(0x94000,),
    broadcast_blocks=_series(0x94050, 8, 0x10),
    first_broadcast=142,
    first_user_event=159,
    isolation={"aie2": 0x96030, "aie2p": 0xFFF20},
    memory_controls=(0x96048,),
    passive=(
        *_event_registers(0x94000),
        range(0x91000, 0x91090),
        range(0x92110, 0x92124),
        range(0xA06A0, 0xA06A4),
        range(0xB0F00, 0xB0F3C),
        range(0xC0400, 0xC0420),
        range(0xFFF00, 0xFFF04),
    ),
    features={"module reset": (0xFFF10,)},
)
NEIGHBOUR_CHANNELS = 4  # a memory tile's lower channels also reach the tiles west and east of it

SHIM = TileRegisters(
    name="shim",
    memory_bytes=0,
    own_address=0,
    own_lock=0,
    descriptor=Layout(
        "length:0-31",
        "address:2-31",
        _PACKET + " address_high:0-15",
        "step0:0-19+ wrap0:20-29 secure:30",
        "step1:0-19+ wrap1:20-29 burst:30-31",
        "step2:0-19+ qos:20-23 cache:24-27 smid:28-31",
        "iteration_step:0-19+ iteration_wrap:20-25+ iteration:26-31",
        _CHAINING,
    ),
    descriptors=_series(0x1D000, 16, 0x20),
    channel_control=Layout(_CHANNEL_CONTROL + " pause:1-2"),
    channel_controls=_series(0x1D200, 4, 8),
    channel_statuses=_series(0x1D220, 4),
    write_counts=_series(0x1D230, 2),
    finished_counts=_series(0x1D238, 2),
    locks=_series(0x14000, 16, 0x10),
    lock_overflows=_series(0x14120, 1),
    lock_underflows=_series(0x14128, 1),
    lock_requests=0x40000,
    switch=0x3F000,
    masters=_ports(control=1, fifo=1, south=6, west=4, north=6, east=4),
    slaves=_ports(control=1, fifo=1, south=8, west=4, north=4, east=4, trace=1),
    event_blocks=(0x34000,),
    broadcast_blocks=_series(0x34050, 8, 0x10),
    first_broadcast=110,
    first_user_event=126,
    isolation={"aie2": 0x36030, "aie2p": 0xFFF40},
    memory_controls=(),
    passive=(
        *_event_registers(0x34000),
        range(0x14100, 0x14118),
        range(0x15000, 0x15014),
        range(0x1E008, 0x1E024),
        range(0x31000, 0x31088),
        range(0x33000, 0x33010),
        range(0x35000, 0x35054),
        range(0x3FF00, 0x3FF3C),
        range(0xFFF00, 0xFFF08),
        range(0xFFF20, 0xFFF24),
    ),
    features={
        "module reset": (0xFFF10, 0xFFF14),
        "column reset": (0xFFF28,),
    },
)
