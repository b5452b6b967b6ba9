"""Drives the run loop, and does for it what is too rare to compile."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from aieplug.arch import registers as regs
from aieplug.arch.devices import Tile as Place
from aieplug.errors import DesignError, Error, NotModelled, UsageError

from ..core.checks import CHECKS
from ..core.core import Core
from ..core.meter import Metering, Tracing
from ..core.probe import Options, Probe
from ..core.state import Service
from .checker import Checker
from .core_unit import pending_request
from .diagnosis import Diagnosis
from .engine.cores import LOCKS_PER_SIDE
from .engine.records import BUFFER_WINDOWS, Actor, Channel, Need, Processor, Queue, Wait, Window
from .fields import fields_of
from .names import actor_name, lock_name
from .partition import SIDES, Partition
from .routing import Router
from .symbols import Symbols
from .tile import Tile, Tiles
from .waits import WaitGraph

Buffers = Sequence[NDArray[np.uint8]]
Progress = Callable[[int], None]
Event = tuple[tuple[int, int], int, int]  # tile, number of the instruction event, cycle

_SLICE_WORK = 1_000_000  # between looks at the time: 50 ms for the slowest code


class OutOfTime(Exception):
    pass


@dataclass
class Breaks:
    """Where cores stop. They run on when `on_stop` returns."""

    stops: dict[Place, frozenset[int] | range] = field(default_factory=dict)
    on_stop: Callable[[Place], None] | None = None


class Machine:
    def __init__(
        self,
        partition: Partition,
        symbols_of: Callable[[bytes], Symbols],
        checks: bool,
        breaks: Breaks,
    ) -> None:
        self.partition, self.fabric = partition, partition.fabric
        self.tiles = Tiles(partition)
        self._router = Router(self.tiles)
        self._symbols_of, self._breaks = symbols_of, breaks
        self._diagnosis = Diagnosis(self.tiles, self.symbols)
        self.checker = Checker(self.tiles, self.symbols) if checks else None
        self._buffers: Buffers = ()
        self._deadline = float("inf")
        self._progress: Progress | None = None
        self._start = 0
        self._events: list[Event] = []
        self._translated: dict[Core, None] = {}

    # A run's resources

    @contextmanager
    def running(
        self, buffers: Buffers, timeout: float | None, progress: Progress | None = None
    ) -> Iterator[None]:
        """Lend the buffers to the shim. A task left pending goes on in the next run's."""
        if len(buffers) >= BUFFER_WINDOWS:
            raise UsageError(f"{len(buffers)} buffers were given; the most is {BUFFER_WINDOWS - 1}")
        self._deadline = float("inf") if timeout is None else time.monotonic() + timeout
        self._buffers, self._progress, self._start = buffers, progress, self.fabric.now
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
            self._buffers, self._progress = (), None

    def bundles(self) -> dict[tuple[int, int], int]:
        """How many each core has executed since loading."""
        cores = (actor for actor in self.partition.actors if isinstance(actor, Processor))
        started = (core for core in cores if core.state is not None)
        return dict(sorted(((core.column, core.row), core.state.bundles) for core in started))

    def cores(self) -> list[Core]:
        """Those that have been enabled."""
        return [core for place in sorted(self.tiles) if (core := self.tiles[place].started_core)]

    def explain(self, headline: str, awaited: Actor | None) -> str:
        """Say why the run does not end. The machine is of no further use but to look at."""
        warnings = self.take_warnings()
        graph = WaitGraph(self.tiles, self._router)
        return self._diagnosis.explain(graph, headline, awaited, warnings)

    def symbols(self, place: Place) -> Symbols:
        tile = self.tiles.get(place)
        core = tile.started_core if tile else None
        return self._symbols_of(core.code if core else b"")

    def set_stops(self, place: Place, stops: frozenset[int] | range) -> None:
        self._breaks.stops[place] = stops
        self._equip_all()

    def _equip_all(self) -> None:
        self.partition.meters.cores_equipped = True
        for core in self.cores():
            self._equip(core)

    def _equip(self, core: Core) -> None:
        stops = self._breaks.stops.get(core.place, frozenset())
        probes: tuple[type[Probe], ...] = CHECKS if self.checker else ()
        if self.partition.meters.on:
            probes += (Tracing if core.place in self.tiles.tracer.followed else Metering,)
        core.set_options(Options(probes, stops))
        if self.checker:
            self.checker.attach(core)

    def take_findings(self) -> list[str]:
        return list(self.checker.take_findings(self._translated)) if self.checker else []

    def take_events(self) -> list[Event]:
        """Those logged since the last call."""
        self._empty_event_log()
        events, self._events = self._events, []
        return events

    def take_warnings(self) -> list[str]:
        partition, saturated = self.partition, self.fabric.saturated
        for finding in self.take_findings():
            partition.warn(finding)
        if saturated is not None:
            partition.warn(f"{lock_name(partition, saturated)} was released beyond 0 to 63")
            self.fabric.saturated = None
        for actor in partition.actors:
            if actor.wait == Wait.HALTED:
                partition.warn(self._diagnosis.describe(actor))
        given: dict[str, str] = {}
        for core in self._translated:
            for text, address in core.take_warnings():
                where = self.symbols(core.place).code(address)
                given.setdefault(text, f"core {core.place} {where}: {text}")
        for warning in given.values():
            partition.warn(warning)
        for warning in self.tiles.tracer.warnings():
            partition.warn(warning)
        warnings, partition.warnings = partition.warnings, {}
        return list(warnings)

    # The passing of time, as the instruction stream sees it

    def sleep(self, cycles: int) -> None:
        self.partition.engine.wake(self.fabric, self.fabric.host, self.fabric.now + cycles)
        self._run()

    def wait_in(self, queue: Queue, wait: Wait) -> bool:
        """Run until the queue is woken. False if that can never be."""
        self.partition.engine.park(self.fabric.host, wait, queue)
        return self._run()

    @property
    def is_still(self) -> bool:
        """Whether nothing can happen until the instruction stream acts."""
        return self.fabric.ready.first is None and not self.partition.switches_changed

    def _run(self) -> bool:
        partition, fabric, tracer = self.partition, self.fabric, self.tiles.tracer
        while True:
            if tracer.stale:
                tracer.rewire()
            if not partition.meters.cores_equipped:
                self._equip_all()
            if partition.switches_changed:
                self._router.forget_routes()
            need = partition.engine.advance(fabric)
            if time.monotonic() > self._deadline:
                raise OutOfTime
            if need == Need.HOST:
                return True
            if need == Need.STUCK:
                return False
            self._serve(need)

    # What the run loop asks for

    def _serve(self, need: Need) -> None:
        if need == Need.BREATH:
            self.fabric.work = _SLICE_WORK
            self._empty_event_log()
            if self._progress:
                self._progress(self.fabric.now - self._start)
            return
        asker = self.fabric.asker
        tile = self.tiles[asker.column, asker.row]
        if need == Need.REGISTER:
            self._access_register(tile)
            self.fabric.work -= _SLICE_WORK // 1024
        elif need == Need.ROUTE:
            self._router.resolve(asker)
        elif need == Need.TRANSLATION:
            assert tile.core_unit.core
            self._translate(tile.core_unit.core)
            self.fabric.work -= _SLICE_WORK // 16  # slow, so that progress is due sooner
        elif need == Need.CONTROL_PACKET:
            tile.control_unit.serve()
            self.fabric.work -= _SLICE_WORK // 1024
        elif (
            need == Need.BAD_ADDRESS and asker.row == 0 and asker.input in self._router.trace_ports
        ):
            self.partition.stop(asker)  # the design's own results are sound
            self.partition.warn(f"the trace was cut short: {self._fault(need, tile)}")
        else:
            raise self._fault(need, tile)

    def _translate(self, core: Core) -> None:
        self._translated[core] = None
        if core.program.reads_timer:  # what it reads must not depend on profiling
            self.partition.meters.require()
        self._equip(core)
        if core.at_stop and self._breaks.on_stop:
            stopped = time.monotonic()
            self._breaks.on_stop(core.place)
            self._deadline += time.monotonic() - stopped
        core.translate()

    def _empty_event_log(self) -> None:
        events = (self.fabric.events[index] for index in range(self.fabric.logged))
        self._events += [((each.column, each.row), each.number, each.clock) for each in events]
        self.fabric.logged = 0

    def _access_register(self, tile: Tile) -> None:
        processor = tile.core_unit.processor
        request = pending_request(processor)
        enabled = fields_of(regs.PROCESSOR_BUS, tile.stored(regs.PROCESSOR_BUS_OFFSET))["enable"]
        if not enabled or request.first not in regs.PROCESSOR_BUS_WINDOW:
            where = f"{actor_name(processor)} at {processor.state.request_pc:#x}"
            if not enabled:
                raise DesignError(f"{where} uses the processor bus, which is not enabled")
            raise DesignError(f"{where}: {request.first:#x} is not on the processor bus")
        offset = request.first - regs.PROCESSOR_BUS_WINDOW.start
        processor.served += 1  # first, for the write may reset this very core
        if request.service == Service.READ_REGISTER:
            request.reply = tile.read(offset)
        else:
            tile.write(offset, request.second)

    def _fault(self, need: Need, tile: Tile) -> Error:
        asker, detail = self.fabric.asker, self.fabric.detail
        name = actor_name(asker)
        if need == Need.BAD_LOCK:
            return DesignError(
                f"{name} at {tile.core_unit.processor.state.request_pc:#x} uses lock {detail},"
                f" but has no compute tile to its {list(SIDES)[detail // LOCKS_PER_SIDE]}"
            )
        if need == Need.FOREIGN_HEADER:
            return NotModelled(
                f"{name} is in out-of-order mode, which is modelled only for headers made by a DMA"
            )
        channel = tile.dma.channel(asker.number)
        name += f", in descriptor {channel.current},"
        if need == Need.COMPRESSION:
            return NotModelled(
                f"{name} uses compression on part of a 32-byte block, which is not modelled"
            )
        if channel.reaches_host:
            return self._buffer_fault(name, channel, 4 * detail + 4)
        return DesignError(f"{name} reaches address {4 * detail:#x}, which is outside its memory")

    def _buffer_fault(self, name: str, channel: Channel, end: int) -> Error:
        windows = [self.fabric.buffers[number] for number in range(BUFFER_WINDOWS)]
        index = windows.index(channel.memory) - 1
        if index < 0:
            return DesignError(f"{name} has an address that was never pointed at a buffer")
        if index >= len(self._buffers):
            return UsageError(f"{name} needs buffer {index}, but {len(self._buffers)} were given")
        size = self._buffers[index].nbytes
        if end > size:
            return UsageError(f"{name} needs {end} bytes of buffer {index}, which has {size}")
        return UsageError(f"{name} writes to buffer {index}, which is read-only")
