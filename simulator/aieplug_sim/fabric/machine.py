"""Drives the run loop, and does for it what is too rare to compile."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import Tile as Place
from aieplug.errors import UsageError
from aieplug_sim.core.checks import CHECKS
from aieplug_sim.core.core import Core
from aieplug_sim.core.meter import Metering, Tracing
from aieplug_sim.core.probe import Options, Probe

from .array.names import actor_name, lock_name
from .array.partition import Partition
from .array.tile import Tile, Tiles
from .diagnosis.checker import Checker
from .diagnosis.faults import fault
from .diagnosis.hangs import Diagnosis
from .diagnosis.symbols import CoreSymbols, Symbols
from .diagnosis.waits import WaitGraph
from .effects import Effects
from .engine.dma.records import BUFFER_WINDOWS, Window
from .engine.needs import Need
from .engine.records import Actor, Wait
from .metering.tracer import Tracer
from .routing.router import Router

Buffers = Sequence[NDArray[np.uint8]]
Progress = Callable[[int], None]
Event = tuple[Place, int, int]  # tile, number of the instruction event, cycle

_SLICE_WORK = 1_000_000  # between looks at the time: 50 ms for the slowest code
_SERVICE_WORK = _SLICE_WORK // 1024
_TRANSLATION_WORK = _SLICE_WORK // 16


class OutOfTime(Exception):
    pass


class Stuck(Exception):
    """No actor can run."""


@dataclass
class Breaks:
    """Where cores stop. They run on when `on_stop` returns."""

    stops: dict[Place, frozenset[int] | range] = field(default_factory=dict)
    on_stop: Callable[[Place], None] | None = None


class Machine:
    """Nothing that it owns refers back to its owner, so its memory is freed as soon as it is."""

    def __init__(
        self,
        partition: Partition,
        symbols_of: Callable[[bytes], Symbols],
        checks: bool,
        breaks: Breaks,
    ) -> None:
        self.partition, self.fabric = partition, partition.fabric
        self.tiles = tiles = Tiles(partition)
        self._tracer = Tracer(tiles)
        self._router = Router(tiles, self._tracer.wires.ports)
        self.effects = Effects(tiles, self._tracer, self._router)
        self.symbols = CoreSymbols(tiles, symbols_of)
        self._diagnosis = Diagnosis(tiles, self.symbols)
        self.checker = Checker(tiles, self.symbols) if checks else None
        self.buffers: Buffers = ()
        self._breaks = breaks
        self._deadline = float("inf")
        self._progress: Progress | None = None
        self._start = 0
        self._events: list[Event] = []
        self._translated: dict[Core, None] = {}

    # Running

    @contextmanager
    def running(
        self, buffers: Buffers, timeout: float | None, progress: Progress | None = None
    ) -> Iterator[None]:
        """Lend the buffers to the shim. A task left pending goes on in the next run's."""
        if len(buffers) >= BUFFER_WINDOWS:
            raise UsageError(f"{len(buffers)} buffers were given; the most is {BUFFER_WINDOWS - 1}")
        self._deadline = float("inf") if timeout is None else time.monotonic() + timeout
        self.buffers, self._progress, self._start = buffers, progress, self.fabric.now
        try:
            for index, buffer in enumerate(buffers):
                if not buffer.flags.c_contiguous:
                    raise UsageError(f"buffer {index} is not contiguous")
                words = buffer.nbytes // 4
                writable = words if buffer.flags.writeable else 0
                self.fabric.buffers[index + 1] = Window(buffer.ctypes.data, 0, words, writable)
            yield
        finally:
            for index in range(len(buffers)):
                self.fabric.buffers[index + 1] = Window()
            self.buffers, self._progress = (), None

    def advance(self) -> None:
        """Run until the firmware is at the end of its script, or at a step that is Python's."""
        while True:
            need = self.partition.engine.advance(self.fabric)
            if time.monotonic() > self._deadline:
                raise OutOfTime
            if need > Need.EQUIPMENT:
                self.fabric.work -= _SERVICE_WORK
                self._serve(need, self.tiles[self.fabric.column, self.fabric.row])
            elif need == Need.HOST:
                return
            elif need == Need.BREATH:
                self._breathe()
            elif need == Need.EQUIPMENT:
                self._equip_all()
            else:
                raise Stuck

    def _breathe(self) -> None:
        self.fabric.work = _SLICE_WORK
        self._empty_event_log()
        if self._progress:
            self._progress(self.fabric.now - self._start)

    def _serve(self, need: Need, tile: Tile) -> None:
        fabric, warn = self.fabric, self.partition.warn
        match need:
            case Need.TILE:
                pass  # looking it up has made it
            case Need.CHANNEL:
                tile.channel(fabric.detail)
            case Need.EFFECT:
                self.effects.after_write(tile, fabric.detail)
            case Need.ROUTE:
                self._router.resolve(fabric.asker)
            case Need.TOKEN_ROUTE:
                self._router.resolve_tokens(tile.channel(fabric.asker.number))
            case Need.PROGRAM:
                tile.core_unit.load_program()
            case Need.TRANSLATION:
                assert tile.core_unit.core
                self._translate(tile.core_unit.core)
            case Need.LATE_TASK:
                warn(
                    f"{actor_name(fabric.asker)} was given a task while its queue was full;"
                    " the simulator waited for room, but silicon may lose the task"
                )
            case Need.LOST_TASK:
                warn(f"{actor_name(fabric.asker)} lost a task, because its queue was full")
            case _:
                error = fault(fabric, need, tile, [buffer.nbytes for buffer in self.buffers])
                if need != Need.BAD_ADDRESS or not self._router.is_trace_sink(fabric.asker):
                    raise error
                self.partition.stop(fabric.asker)  # the design's own results are sound
                warn(f"the trace was cut short: {error}")

    # Cores

    def set_stops(self, place: Place, stops: frozenset[int] | range) -> None:
        self._breaks.stops[place] = stops
        if core := self.tiles.core(place):
            self._equip(core)

    def _equip_all(self) -> None:
        self._tracer.rewire()
        self.fabric.unequipped = False
        for core in self.tiles.cores():
            self._equip(core)

    def _equip(self, core: Core) -> None:
        stops = self._breaks.stops.get(core.place, frozenset())
        probes: tuple[type[Probe], ...] = CHECKS if self.checker else ()
        if self.partition.meters.on:
            probes += (Tracing if core.place in self._tracer.wires.followed else Metering,)
        core.set_options(Options(probes, stops))
        if self.checker:
            self.checker.attach(core)

    def _translate(self, core: Core) -> None:
        self.fabric.work -= _TRANSLATION_WORK
        if core.program.reads_timer:  # what it reads must not depend on profiling
            self.partition.meters.require()
        if core not in self._translated or self.fabric.unequipped:
            self._equip(core)
        self._translated[core] = None
        if core.at_stop and self._breaks.on_stop:
            stopped = time.monotonic()
            self._breaks.on_stop(core.place)
            self._deadline += time.monotonic() - stopped
        core.translate()

    # What a run leaves

    def bundles(self) -> dict[Place, int]:
        """How many each core has executed since loading."""
        return {core.place: core.state.bundles for core in self._translated}

    def explain(self, headline: str, awaited: Actor | None) -> str:
        """Say why the run does not end. The machine is of no further use but to look at."""
        warnings = self.take_warnings()
        graph = WaitGraph(self.tiles, self._router)
        return self._diagnosis.explain(graph, headline, awaited, warnings)

    def take_events(self) -> list[Event]:
        """Those logged since the last call."""
        self._empty_event_log()
        events, self._events = self._events, []
        return events

    def _empty_event_log(self) -> None:
        events = (self.fabric.events[index] for index in range(self.fabric.logged))
        self._events += [((each.column, each.row), each.number, each.clock) for each in events]
        self.fabric.logged = 0

    def take_findings(self) -> list[str]:
        return list(self.checker.take_findings(self._translated)) if self.checker else []

    def take_warnings(self) -> list[str]:
        """Each once, in order."""
        found = [*self.partition.take_warnings(), *self.take_findings(), *self._fabric_warnings()]
        return list(dict.fromkeys([*found, *self._core_warnings(), *self._tracer.warnings()]))

    def _fabric_warnings(self) -> Iterator[str]:
        if (lock := self.fabric.saturated) is not None:
            self.fabric.saturated = None
            yield f"{lock_name(self.partition, lock)} was released beyond 0 to 63"
        if self.fabric.has_halted:
            halted = (actor for actor in self.partition.actors if actor.wait == Wait.HALTED)
            yield from map(self._diagnosis.describe, halted)

    def _core_warnings(self) -> Iterator[str]:
        """A warning that several cores give names only the first."""
        given = set()
        for core in self._translated:
            for text, address in core.take_warnings():
                if text not in given:
                    given.add(text)
                    yield f"core {core.place} {self.symbols[core.place].code(address)}: {text}"
