"""Wires each trace unit to the events that its registers choose."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from aieplug.arch import registers as regs
from aieplug.arch.devices import Tile as Place
from aieplug.formats import trace_packets as packets
from aieplug.formats import trace_setup as setup
from aieplug.formats.commands import Command, MaskWrite, Write, with_configurations
from aieplug.formats.trace_events import Module, event_names
from aieplug.formats.trace_packets import Frame, Mode

from ..core.meter import Kind
from ..native.intrinsics import address_of, size_of, zero_bytes
from ..native.records import lazily_zeroed
from . import events
from .engine import load_timed_engine
from .engine.records import Lock, Role, TracePort
from .engine.timed_records import (
    Activity,
    FrameCode,
    FrameCodes,
    Pulse,
    Recorder,
    Signal,
    State,
    Tap,
)

if TYPE_CHECKING:
    from .tile import Tile, Tiles

# AM025: which lock each set of lock events watches, and which of a memory tile's channels.
_LOCK_SELECTIONS = {regs.COMPUTE: 0x1F100, regs.MEMORY: 0xC0400, regs.SHIM: 0x14100}
_LOCK_SELECTION = regs.Layout("lock:16-21")
_CHANNEL_SELECTION_OFFSET = 0xA06A0
_CHANNEL_SELECTION = regs.Layout("S2MM0:0-2 S2MM1:8-10 MM2S0:16-18 MM2S1:24-26")

_CORE_PULSES: dict[str, int] = {
    **{f"INSTR_{kind.name}": kind for kind in Kind},
    **{
        f"INSTR_{name}": Pulse.EVENT_0 + number
        for number, name in enumerate(("EVENT_0", "EVENT_1", "WARNING", "ERROR"))
    },
    **{f"INSTR_{name}": Pulse[name] for name in Pulse.__members__ if name[-3:] in ("GET", "PUT")},
    **{f"INSTR_LOCK_{name}_REQ": Pulse[name] for name in ("ACQUIRE", "RELEASE")},
}
_CORE_LEVELS = {
    **{f"{name}_STALL": [State[name]] for name in ("MEMORY", "STREAM", "CASCADE", "LOCK")},
    "ACTIVE": [State.RUNNING, State.LOCK, State.STREAM, State.CASCADE],
    "DISABLED": [State.IDLE],
}
_CHANNEL_LEVELS = {
    "STALLED_LOCK": State.LOCK,
    "STREAM_STARVATION": State.STREAM,
    "STREAM_BACKPRESSURE": State.STREAM,
}
_PORT_LEVELS = {"IDLE": State.IDLE, "RUNNING": State.RUNNING, "STALLED": State.STREAM}
_CONTROL_OFFSETS = {
    block + regs.TRACE_CONTROL_OFFSET for kind in _LOCK_SELECTIONS for block in kind.event_blocks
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


class _Wire(NamedTuple):
    signal: Signal | None
    held: bool = False  # just now


def _level(activity: Activity, state: State) -> _Wire:
    return _Wire(activity.levels[state], activity.state == state)


@dataclass
class _Unit:
    port: TracePort
    recorder: Recorder
    numbers: list[int] = field(default_factory=list)  # of its events, then its start and its stop
    taps: list[tuple[Signal, Tap]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Tracer:
    def __init__(self, tiles: Tiles) -> None:
        self._tiles, self._partition = tiles, tiles.partition
        self._units: dict[tuple[Tile, int], _Unit] = {}
        self._taps: defaultdict[Signal, list[Tap]] = defaultdict(list)
        self._locks: dict[Lock, Activity] = {}
        self.ports: dict[tuple[Tile, bool, str], Activity] = {}  # by whether it is a master
        self.followed: set[Place] = set()  # cores that must log every bundle
        self.stale: dict[Tile, None] = {}

    def control(self, tile: Tile, module: int, value: int) -> None:
        partition = self._partition
        if regs.TRACE_CONTROL.unpack(value)["start_event"] and (tile, module) not in self._units:
            partition.meters.require()
            port = partition.new_actor(TracePort, Role.TRACE, tile.column, tile.row, module)
            self._units[tile, module] = unit = _Unit(port, lazily_zeroed(Recorder))
            self._clear(unit)
        self.reconsider(tile)

    def reconsider(self, tile: Tile) -> None:
        if (tile, 0) in self._units or (tile, 1) in self._units:
            self.stale[tile] = None

    def reconsider_all(self) -> None:
        self.stale.update((tile, None) for tile, _ in self._units)

    def reset(self, tile: Tile) -> None:
        for module in range(len(tile.registers.event_blocks)):
            if unit := self._units.get((tile, module)):
                self._clear(unit)
        self.reconsider(tile)

    def _clear(self, unit: _Unit) -> None:
        recorder = unit.port.recorder = unit.recorder
        if recorder.sender:
            zero_bytes(address_of(recorder), size_of(recorder))
        recorder.sender, recorder.codes = address_of(unit.port), _frame_codes()
        recorder.cursor = self._partition.fabric.now

    def raise_event(self, tile: Tile, module: int, event: int) -> None:
        """One that a register write generates, or its broadcast."""
        if event and (unit := self._units.get((tile, module))):
            self.rewire()
            fabric = self._partition.fabric
            slots = sum(1 << slot for slot, number in enumerate(unit.numbers) if number == event)
            load_timed_engine().pulse_slots(fabric, unit.recorder, slots, fabric.now)

    def warnings(self) -> Iterator[str]:
        for (tile, module), unit in self._units.items():
            name = f"the {_module(tile, module).label} trace of tile ({tile.column}, {tile.row})"
            yield from (f"{name} {problem}" for problem in unit.problems)

    def rewire(self) -> None:
        while self.stale:
            tile, _ = self.stale.popitem()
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
        recorder.timer_zero = tile.timer_zeros[module]
        unit.numbers = setup.eight_bytes(tile.stored, block + setup.TRACE_EVENTS_OFFSET)
        unit.numbers += [control["start_event"], control["stop_event"]]
        unit.problems = []
        if _module(tile, module) == Module.CORE:
            recorder.by_pc = control["mode"] == Mode.EVENT_PC
            tile.core_unit.processor.meter.pc_recorder = recorder if recorder.by_pc else None
            if recorder.by_pc:
                self._follow(tile)
            if control["mode"] >= Mode.EXECUTION:
                unit.numbers = []
                unit.problems.append("is empty: execution mode is not modelled")

    def _connect(self, unit: _Unit, tile: Tile, module: int) -> None:
        changed = [signal for signal, _ in unit.taps]
        for signal, tap in unit.taps:
            self._taps[signal].remove(tap)
        unit.taps, held, missing = [], 0, list[str]()
        for slot, number in enumerate(unit.numbers):
            for wire in self._wires(tile, module, number, missing):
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

    def _wires(self, tile: Tile, module: int, number: int, missing: list[str]) -> list[_Wire]:
        kind = _module(tile, module)
        name = event_names(kind, self._partition.device.isa).get(number, f"event {number}")
        if name == "NONE" or number >= tile.registers.first_user_event:
            return []
        if name == "TRUE":
            return [_Wire(None, True)]
        if (signal := number - tile.registers.first_broadcast) in range(regs.BROADCASTS):
            sources = events.array_sources(self._tiles, tile, module, signal)
            return [
                wire
                for origin, its_module, event in sources
                if event < origin.registers.first_broadcast
                for wire in self._wires(origin, its_module, event, missing)
            ]
        wires = self._core_wires(tile, name) if kind == Module.CORE else None
        wires = wires or self._channel_wires(tile, name) or self._port_wires(tile, name)
        wires = wires or self._memory_wires(tile, name)
        if not wires:
            missing.append(name)
        return wires

    def _follow(self, tile: Tile) -> None:
        if (tile.column, tile.row) not in self.followed:
            self.followed.add((tile.column, tile.row))
            self._partition.meters.cores_equipped = False

    def _core_wires(self, tile: Tile, name: str) -> list[_Wire]:
        activity = tile.core_unit.processor.activity
        if name in _CORE_PULSES:
            if _CORE_PULSES[name] < len(Kind):
                self._follow(tile)
            return [_Wire(activity.pulses[_CORE_PULSES[name]])]
        return [_level(activity, state) for state in _CORE_LEVELS.get(name, ())]

    def _channel_wires(self, tile: Tile, name: str) -> list[_Wire]:
        match = re.fullmatch(r"DMA_(S2MM|MM2S)_(SEL)?(\d)_(\w+)", name)
        if not match:
            return []
        number, what = int(match[3]), match[4]
        if match[2]:
            chosen = _CHANNEL_SELECTION.unpack(tile.stored(_CHANNEL_SELECTION_OFFSET))
            number = chosen[f"{match[1]}{number}"]
        if number >= tile.registers.channels:
            return []
        activity = tile.dma.channel(tile.registers.channel(match[1] == "MM2S", number)).activity
        if what in _CHANNEL_LEVELS:
            return [_level(activity, _CHANNEL_LEVELS[what])]
        return [_Wire(activity.pulses[Pulse[what]])] if what in Pulse.__members__ else []

    def _port_wires(self, tile: Tile, name: str) -> list[_Wire]:
        match = re.fullmatch(r"PORT_([A-Z]+)_(\d)", name)
        if not match:
            return []
        kind = tile.registers
        selections = setup.eight_bytes(tile.stored, kind.switch + setup.PORT_SELECTION_OFFSET)
        chosen = setup.PORT_SELECTION.unpack(selections[int(match[2])])
        ports = kind.masters if chosen["master"] else kind.slaves
        if chosen["port"] >= len(ports):
            return []
        key = tile, bool(chosen["master"]), ports[chosen["port"]]
        if key not in self.ports:
            self.ports[key] = lazily_zeroed(Activity)
            self._partition.switches_changed = True
        if match[1] == "TLAST":
            return [_Wire(self.ports[key].pulses[Pulse.TLAST])]
        return [_level(self.ports[key], _PORT_LEVELS[match[1]])]

    def _memory_wires(self, tile: Tile, name: str) -> list[_Wire]:
        if match := re.fullmatch(r"LOCK_(?:SEL)?(\d)_(ACQ_EQ|ACQ_GE|REL)", name):
            selection = tile.stored(_LOCK_SELECTIONS[tile.registers] + 4 * int(match[1]))
            lock = tile.lock(_LOCK_SELECTION.unpack(selection)["lock"] % len(tile.registers.locks))
            if lock not in self._locks:
                lock.activity = self._locks[lock] = lazily_zeroed(Activity)
            return [_Wire(self._locks[lock].pulses[Pulse[match[2]]])]
        if name.startswith("CONFLICT_DM_BANK_") and tile.registers is regs.COMPUTE:
            self._partition.fabric.traces_conflicts = True
            banks = self._partition.meters.banks[tile.column, tile.row]
            return [_Wire(banks.conflicts[int(name[-1])])]
        return []


def _module(tile: Tile, module: int) -> Module:
    return (Module.SHIM, Module.MEMORY_TILE, Module(module))[min(tile.row, 2)]
