"""Sets up the cores' trace units, with the registers and events that mlir-aie uses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from aieplug.arch import registers
from aieplug.arch.devices import Device, Tile
from aieplug.arch.registers import COMPUTE, SHIM
from aieplug.design.image import Script
from aieplug.design.memory import rounded
from aieplug.design.patterns import whole
from aieplug.design.routing import TRACE_PACKET_ID, Flow, Place
from aieplug.errors import DesignError
from aieplug.formats.containers.built import TRACE_PACKET_BYTES
from aieplug.formats.files.binary import to_words
from aieplug.formats.trace import setup as trace_setup
from aieplug.formats.trace.events import Module, event_names

if TYPE_CHECKING:
    from aieplug.design.fifos import Worker

EVENTS = ("INSTR_EVENT_0", "INSTR_EVENT_1", "MEMORY_STALL", "STREAM_STALL", "LOCK_STALL")
_SLOTS = 8
_BLOCK = COMPUTE.event_blocks[0]
# A broadcast, and the shim's user event that drives it.
_START, _STOP = (15, SHIM.first_user_event + 1), (14, SHIM.first_user_event)
# What PORT_RUNNING_0 and its like watch.
_PORTS = ((1, "dma0"), (0, "dma0"), (1, "dma1"), (0, "dma1"))


def trace_flow(tiles: Sequence[Tile], target: Place, is_guest: bool) -> Flow:
    units = [(tile, "trace0") for tile in tiles]
    return Flow("the trace", units, [target], TRACE_PACKET_ID, keeps_header=True, is_guest=is_guest)


class Tracing:
    """The events to record in `size` bytes. A shim's broadcasts start and stop all the units."""

    def __init__(
        self, device: Device, size: int, workers: Sequence[Worker] | None, events: Sequence[str]
    ) -> None:
        size = whole(size, "the size of a trace", 1, 1 << 30)
        self.size, self.workers = rounded(size, TRACE_PACKET_BYTES), workers
        numbers = {name: number for number, name in event_names(Module.CORE, device.isa).items()}
        if isinstance(events, str) or not isinstance(events, Sequence):
            raise DesignError(f"a trace's events are a list of names, not {events!r}")
        if unknown := [name for name in events if name not in numbers]:
            raise DesignError(f"a core has no event {unknown[0]!r}; it has {', '.join(numbers)}")
        if not 0 < len(events) <= _SLOTS:
            raise DesignError(f"a trace unit watches 1 to {_SLOTS} events, not {len(events)}")
        self._events = bytes(numbers[name] for name in events).ljust(_SLOTS, b"\0")

    def start(self, stream: Script, tiles: Iterable[Tile], shim: Tile) -> None:
        start, stop = (COMPUTE.first_broadcast + number for number, _ in (_START, _STOP))
        watched = bytes(
            trace_setup.PORT_SELECTION.word(
                master=master, port=(COMPUTE.masters if master else COMPUTE.slaves).index(port)
            )
            for master, port in _PORTS
        )
        control = registers.TRACE_CONTROL.word(start_event=start, stop_event=stop)
        events, (ports,) = to_words(self._events), to_words(watched)
        writes = {
            _BLOCK + registers.TRACE_CONTROL_OFFSET: control,
            _BLOCK + trace_setup.TRACE_PACKET_OFFSET: trace_setup.TRACE_PACKET.word(
                id=TRACE_PACKET_ID
            ),
            _BLOCK + trace_setup.TRACE_EVENTS_OFFSET: events[0],
            _BLOCK + trace_setup.TRACE_EVENTS_OFFSET + 4: events[1],
            COMPUTE.switch + trace_setup.PORT_SELECTION_OFFSET: ports,
            _BLOCK + registers.TIMER_CONTROL_OFFSET: registers.TIMER_CONTROL.word(
                reset_event=start
            ),
        }
        for tile in tiles:
            for offset, value in writes.items():
                stream.write(tile, offset, value)
        _broadcast(stream, shim, *_START)

    def stop(self, stream: Script, shim: Tile) -> None:
        _broadcast(stream, shim, *_STOP)


def _broadcast(stream: Script, shim: Tile, number: int, event: int) -> None:
    stream.write(shim, SHIM.event_blocks[0] + registers.BROADCAST_OFFSET + 4 * number, event)
    stream.write(shim, SHIM.event_blocks[0] + registers.GENERATE_OFFSET, event)
