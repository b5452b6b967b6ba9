"""Finds the signals that stand for an event of a tile."""

import re
from typing import NamedTuple

from aieplug.arch import registers as regs
from aieplug.arch.devices import Tile as Place
from aieplug.formats.trace import setup
from aieplug.formats.trace.events import Module, event_names
from aieplug_sim.core.meter import Kind
from aieplug_sim.fabric.array import events
from aieplug_sim.fabric.array.tile import Tile, Tiles
from aieplug_sim.fabric.engine.records import Lock
from aieplug_sim.fabric.engine.timed.records import Activity, Pulse, Signal, State
from aieplug_sim.fabric.routing.router import SwitchPort
from aieplug_sim.native.records import lazily_zeroed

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


class Wire(NamedTuple):
    signal: Signal | None
    held: bool = False  # just now


def _level(activity: Activity, state: State) -> Wire:
    return Wire(activity.levels[state], activity.state == state)


def module_kind(tile: Tile, module: int) -> Module:
    return (Module.SHIM, Module.MEMORY_TILE, Module(module))[min(tile.row, 2)]


class Wires:
    def __init__(self, tiles: Tiles) -> None:
        self._tiles, self._partition = tiles, tiles.partition
        self._locks: dict[Lock, Activity] = {}
        self.ports: dict[SwitchPort, Activity] = {}
        self.followed: set[Place] = set()  # cores that must log every bundle

    def of(self, tile: Tile, module: int, number: int, missing: list[str]) -> list[Wire]:
        """Adds to `missing` the names of events that are not modelled."""
        kind = module_kind(tile, module)
        name = event_names(kind, self._partition.device.isa).get(number, f"event {number}")
        if name == "NONE" or number >= tile.registers.first_user_event:
            return []
        if name == "TRUE":
            return [Wire(None, True)]
        if (signal := number - tile.registers.first_broadcast) in range(regs.BROADCASTS):
            sources = events.array_sources(self._tiles, tile, module, signal)
            return [
                wire
                for origin, its_module, event in sources
                if event < origin.registers.first_broadcast
                for wire in self.of(origin, its_module, event, missing)
            ]
        wires = self._core_wires(tile, name) if kind == Module.CORE else None
        wires = wires or self._channel_wires(tile, name) or self._port_wires(tile, name)
        wires = wires or self._memory_wires(tile, name)
        if not wires:
            missing.append(name)
        return wires

    def _core_wires(self, tile: Tile, name: str) -> list[Wire]:
        activity = tile.core_unit.processor.activity
        if name in _CORE_PULSES:
            if _CORE_PULSES[name] < len(Kind):
                self.followed.add(tile.place)
            return [Wire(activity.pulses[_CORE_PULSES[name]])]
        return [_level(activity, state) for state in _CORE_LEVELS.get(name, ())]

    def _channel_wires(self, tile: Tile, name: str) -> list[Wire]:
        match = re.fullmatch(r"DMA_(S2MM|MM2S)_(SEL)?(\d)_(\w+)", name)
        if not match:
            return []
        number, what = int(match[3]), match[4]
        if match[2]:
            chosen = _CHANNEL_SELECTION.unpack(tile.stored(_CHANNEL_SELECTION_OFFSET))
            number = chosen[f"{match[1]}{number}"]
        if number >= tile.registers.channels:
            return []
        activity = tile.channel(tile.registers.channel(match[1] == "MM2S", number)).activity
        if what in _CHANNEL_LEVELS:
            return [_level(activity, _CHANNEL_LEVELS[what])]
        return [Wire(activity.pulses[Pulse[what]])] if what in Pulse.__members__ else []

    def _port_wires(self, tile: Tile, name: str) -> list[Wire]:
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
            self._partition.fabric.switches_changed = True
        if match[1] == "TLAST":
            return [Wire(self.ports[key].pulses[Pulse.TLAST])]
        return [_level(self.ports[key], _PORT_LEVELS[match[1]])]

    def _memory_wires(self, tile: Tile, name: str) -> list[Wire]:
        if match := re.fullmatch(r"LOCK_(?:SEL)?(\d)_(ACQ_EQ|ACQ_GE|REL)", name):
            selection = tile.stored(_LOCK_SELECTIONS[tile.registers] + 4 * int(match[1]))
            lock = tile.lock(_LOCK_SELECTION.unpack(selection)["lock"] % len(tile.registers.locks))
            if lock not in self._locks:
                lock.activity = self._locks[lock] = lazily_zeroed(Activity)
            return [Wire(self._locks[lock].pulses[Pulse[match[2]]])]
        if name.startswith("CONFLICT_DM_BANK_") and tile.registers is regs.COMPUTE:
            self._partition.fabric.traces_conflicts = True
            banks = self._partition.meters.banks[tile.column, tile.row]
            return [Wire(banks.conflicts[int(name[-1])])]
        return []
