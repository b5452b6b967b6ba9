"""Sets up each trace unit as its registers say, and taps the events that they choose."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from aieplug.arch import registers as regs
from aieplug.formats.streams.commands import Command, MaskWrite, Write, with_configurations
from aieplug.formats.trace import packets, setup
from aieplug.formats.trace.events import Module
from aieplug.formats.trace.packets import Frame, Mode
from aieplug_sim.fabric.array.tile import Tile, Tiles
from aieplug_sim.fabric.engine import load_timed_engine
from aieplug_sim.fabric.engine.records import Role, TracePort
from aieplug_sim.fabric.engine.timed.records import FrameCode, FrameCodes, Recorder, Signal, Tap
from aieplug_sim.native.intrinsics import address_of, size_of, zero_bytes
from aieplug_sim.native.records import lazily_zeroed

from .wires import Wires, module_kind

_CONTROL_OFFSETS = {
    block + regs.TRACE_CONTROL_OFFSET
    for kind in (regs.COMPUTE, regs.MEMORY, regs.SHIM)
    for block in kind.event_blocks
}


def turns_tracing_on(commands: Iterable[Command]) -> bool:
    return any(
        isinstance(each, Write | MaskWrite)
        and (place := regs.split_address(each.address))[2] in _CONTROL_OFFSETS
        and (place[1] != 1 or place[2] >= regs.MEMORY.memory_bytes)
        and regs.TRACE_CONTROL.unpack(each.value)["start_event"]
        for each in with_configurations(commands)
    )


def _code(frame: Frame, number: str = "", upper: str = "") -> FrameCode:
    pattern = frame.pattern
    limit = 1 << pattern.field(number).width if number else 0
    return FrameCode(
        frame.size, pattern.value, limit, pattern.field(upper).runs[0][0] if upper else 0
    )


@functools.cache
def _frame_codes() -> FrameCodes:
    return FrameCodes(
        tuple(_code(each, "q", "s") for each in packets.SINGLES),
        tuple(_code(each, "q", "e") for each in packets.MULTIPLES),
        tuple(_code(each, "n") for each in packets.REPEATS),
        _code(packets.EVENT_PC, "p", "e"),
        _code(packets.START, "t", "m"),
        _code(packets.STOP, "q"),
        _code(packets.SYNC),
    )


@dataclass
class _Unit:
    port: TracePort
    recorder: Recorder
    numbers: list[int] = field(default_factory=list)  # of its events, then its start and its stop
    taps: list[tuple[Signal, Tap]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Tracer:
    def __init__(self, tiles: Tiles) -> None:
        self._partition, self.wires = tiles.partition, Wires(tiles)
        self._units: dict[tuple[Tile, int], _Unit] = {}
        self._taps: defaultdict[Signal, list[Tap]] = defaultdict(list)
        self._stale: dict[Tile, None] = {}

    def control(self, tile: Tile, module: int, value: int) -> None:
        partition = self._partition
        if regs.TRACE_CONTROL.unpack(value)["start_event"] and (tile, module) not in self._units:
            partition.meters.require()
            port = partition.new_actor(TracePort, Role.TRACE, tile.state, module)
            partition.fabric.has_trace_units = True
            self._units[tile, module] = unit = _Unit(port, lazily_zeroed(Recorder))
            self._clear(unit)
        self.reconsider(tile)

    def reconsider(self, tile: Tile) -> None:
        if (tile, 0) in self._units or (tile, 1) in self._units:
            self._stale[tile] = None
            self._partition.fabric.unequipped = True

    def reconsider_all(self) -> None:
        for tile, _ in self._units:
            self.reconsider(tile)

    def reset(self) -> None:
        for unit in self._units.values():
            self._clear(unit)
        self.reconsider_all()

    def _clear(self, unit: _Unit) -> None:
        recorder = unit.port.recorder = unit.recorder
        if recorder.sender:
            zero_bytes(address_of(recorder), size_of(recorder))
        recorder.sender, recorder.codes = address_of(unit.port), _frame_codes()
        recorder.cursor = self._partition.fabric.now

    def raise_event(self, tile: Tile, module: int, event: int) -> None:
        """One that a register write generates, or its broadcast."""
        if unit := self._units.get((tile, module)):
            self.rewire()
            fabric = self._partition.fabric
            slots = sum(1 << slot for slot, number in enumerate(unit.numbers) if number == event)
            load_timed_engine().pulse_slots(fabric, unit.recorder, slots, fabric.now)

    def warnings(self) -> Iterator[str]:
        for (tile, module), unit in self._units.items():
            name = (
                f"the {module_kind(tile, module).label} trace of tile ({tile.column}, {tile.row})"
            )
            yield from (f"{name} {problem}" for problem in unit.problems)

    def rewire(self) -> None:
        while self._stale:
            tile, _ = self._stale.popitem()
            for module in range(len(tile.registers.event_blocks)):
                if unit := self._units.get((tile, module)):
                    self._configure(unit, tile, module)
                    self._connect(unit, tile, module)

    def _configure(self, unit: _Unit, tile: Tile, module: int) -> None:
        partition, block = self._partition, tile.registers.event_blocks[module]
        control = regs.TRACE_CONTROL.unpack(tile.stored(block + regs.TRACE_CONTROL_OFFSET))
        packet = setup.TRACE_PACKET.unpack(tile.stored(block + setup.TRACE_PACKET_OFFSET))
        column, recorder = partition.first_column + tile.column, unit.recorder
        recorder.header = regs.packet_header(packet["id"], packet["type"], column, tile.row)
        recorder.timer_zero = tile.state.timer_zeros[module]
        unit.numbers = setup.eight_bytes(tile.stored, block + setup.TRACE_EVENTS_OFFSET)
        unit.numbers += [control["start_event"], control["stop_event"]]
        unit.problems = []
        if module_kind(tile, module) == Module.CORE:
            recorder.by_pc = control["mode"] == Mode.EVENT_PC
            tile.core_unit.processor.meter.pc_recorder = recorder if recorder.by_pc else None
            if recorder.by_pc:
                self.wires.followed.add(tile.place)
            if control["mode"] >= Mode.EXECUTION:
                unit.numbers = []
                unit.problems.append("is empty: execution mode is not modelled")

    def _connect(self, unit: _Unit, tile: Tile, module: int) -> None:
        changed = [signal for signal, _ in unit.taps]
        for signal, tap in unit.taps:
            self._taps[signal].remove(tap)
        unit.taps, held, missing = [], 0, list[str]()
        for slot, number in enumerate(unit.numbers):
            for wire in self.wires.of(tile, module, number, missing):
                held |= wire.held << slot
                if wire.signal is not None:
                    tap = Tap(slots=1 << slot)
                    tap.recorder = unit.recorder
                    unit.taps.append((wire.signal, tap))
                    self._taps[wire.signal].append(tap)
                    changed.append(wire.signal)
        for signal in changed:
            signal.first = None
            for tap in self._taps[signal]:
                tap.next, signal.first = signal.first, tap
        if flips := held ^ unit.recorder.final_level:
            fabric = self._partition.fabric
            load_timed_engine().flip_slots(fabric, unit.recorder, flips, fabric.now)
        if missing:
            listed = ", ".join(dict.fromkeys(missing))
            unit.problems.append(f"never shows {listed}: the simulator does not model that")
