"""An event trace: each unit's frames, tied to the tile and the events that the design chose."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from aieplug.arch.devices import NPU1, NPU2, Device, Tile, TileKind
from aieplug.arch.registers import PACKET_HEADER
from aieplug.errors import UsageError
from aieplug.formats.trace.dump import Words, payloads
from aieplug.formats.trace.events import Module, event_names
from aieplug.formats.trace.packets import SLOTS, Mode
from aieplug.formats.trace.setup import UnitSetup
from aieplug.profile.trace.diagnosis import unit_name, why_empty, why_silent
from aieplug.profile.trace.frames import Frames, decode_frames, stated_mode
from aieplug.profile.trace.setup import UNUSED, Setup

_PORT_EVENT = re.compile(r"PORT_(IDLE|RUNNING|STALLED)_(\d)")


@dataclass(frozen=True)
class UnitTrace:
    tile: Tile  # as the design counts columns
    module: Module
    events: tuple[str, ...]  # by slot; "slot 3" where the design is not known
    ports: tuple[str, ...]
    frames: Frames

    @property
    def name(self) -> str:
        return unit_name(self.tile, self.module)

    def port_state(self, event: str) -> tuple[str, str] | None:
        """The port and the state that an event such as PORT_RUNNING_0 stands for."""
        match = _PORT_EVENT.fullmatch(event)
        if not match:
            return None
        number = int(match[2])
        return self.ports[number] if self.ports else f"port {number}", match[1].lower()

    def slots(self) -> dict[str, int]:
        """The slot of each event that is watched."""
        return {name: self.events.index(name) for name in self.events if name != UNUSED}

    def totals(self) -> dict[str, int]:
        """The cycles in which each event fired."""
        totals = self.frames.totals()
        return {name: totals[slot] for name, slot in self.slots().items()}

    def calls(self) -> tuple[list[int], list[int]]:
        """The cycles of each event 0 and of the event 1 that follows it."""
        slots = self.slots()
        markers = [slots[name] for name in ("INSTR_EVENT_0", "INSTR_EVENT_1") if name in slots]
        if len(markers) < 2 or self.frames.mode != Mode.EVENT_TIME:
            return [], []
        opened, closed = self.frames.between(*markers)
        return opened.tolist(), closed.tolist()


@dataclass(frozen=True)
class Trace:
    units: tuple[UnitTrace, ...]
    device: Device | None
    column_shift: int  # the device's column, less the design's
    warnings: tuple[str, ...]  # what was lost; or, with no units, why


@dataclass(frozen=True)
class _Sender:
    column: int
    row: int
    type: int
    id: int

    def setup(self, units: Iterable[UnitSetup], shift: int) -> UnitSetup | None:
        alike = [
            unit
            for unit in units
            if unit.tile == (self.column - shift, self.row) and unit.packet_type == self.type
        ]
        return min(alike, key=lambda unit: unit.packet_id != self.id, default=None)

    @property
    def module(self) -> Module:
        kind = NPU1.tile_kind(self.row)
        if kind == TileKind.CORE:
            return Module.MEMORY if self.type == Module.MEMORY.value else Module.CORE
        return Module.SHIM if kind == TileKind.SHIM else Module.MEMORY_TILE


def decode_trace(
    words: Words, setup: Setup, *, core_events: Sequence[str] = (), warnings: Iterable[str] = ()
) -> Trace:
    """`core_events` names the slots of cores that `setup` does not cover."""
    warnings = list(warnings)
    known = setup.units or ()
    core_events = _checked(core_events, (setup.device or NPU1).isa)
    streams = {}
    pairs = {(unit.tile[1], unit.packet_type) for unit in known}
    for header, payload in payloads(words, pairs, warnings).items():
        fields = PACKET_HEADER.unpack(header)
        streams[_Sender(fields["column"], fields["row"], fields["type"], fields["id"])] = payload
    if not streams:
        return Trace((), setup.device, 0, (why_empty(words, setup),))

    shift = _column_shift(list(streams), setup, warnings)
    units = [
        unit
        for sender, payload in streams.items()
        if (unit := _decode_unit(sender, payload, setup, shift, core_events, warnings))
    ]
    units.sort(key=lambda unit: (unit.tile, unit.module.value))
    heard = [sender.setup(known, shift) for sender in streams]
    warnings += [why_silent(unit, setup) for unit in known if unit not in heard]
    return Trace(tuple(units), setup.device, shift, tuple(warnings))


def _decode_unit(
    sender: _Sender,
    payload: Words,
    setup: Setup,
    shift: int,
    core_events: tuple[str, ...],
    warnings: list[str],
) -> UnitTrace | None:
    own = sender.setup(setup.units or (), shift)
    tile, module = (sender.column - shift, sender.row), own.module if own else sender.module
    events = own.events if own else core_events if module == Module.CORE else ()
    unit, remarks = None, []
    if not events:
        events = tuple(f"slot {slot}" for slot in range(SLOTS))
        remarks.append(
            "its events have no names; give the instruction stream or the design"
            if setup.units is None
            else "the files given do not set it up, so its events have no names"
        )
    mode = stated_mode(payload)
    if mode is None:
        mode = own.mode if own else Mode.EVENT_TIME
    if mode in (Mode.EVENT_TIME, Mode.EVENT_PC):
        frames = decode_frames(payload, Mode(mode), remarks)
        unit = UnitTrace(tile, module, events, own.ports if own else (), frames)
    else:
        remarks.append("execution mode is not decoded; trace in event-time or event-PC mode")
    warnings += [f"{unit_name(tile, module)}: {remark}" for remark in remarks]
    return unit


def _checked(events: Sequence[str], isa: str) -> tuple[str, ...]:
    names = tuple(name.strip().upper() for name in events)
    if len(names) > SLOTS:
        raise UsageError(f"a trace unit watches {SLOTS} events, and {len(names)} were named")
    for name in names:
        if name not in event_names(Module.CORE, isa).values():
            raise UsageError(f"{name!r} is not a core event, such as INSTR_EVENT_0 or LOCK_STALL")
    return names and names + (UNUSED,) * (SLOTS - len(names))


def _column_shift(senders: Sequence[_Sender], setup: Setup, warnings: list[str]) -> int:
    """Headers hold the device's columns, and the driver may place a design at any of several."""

    def fit(shift: int) -> tuple[int, int, bool]:
        found = [(sender, sender.setup(setup.units or (), shift)) for sender in senders]
        ids = [unit.packet_id == sender.id for sender, unit in found if unit]
        return len(ids), sum(ids), shift in setup.start_columns

    fits = {shift: fit(shift) for shift in range(NPU2.columns)}
    best = [shift for shift in fits if fits[shift] == max(fits.values())]
    if not fits[best[0]][0]:
        return 0
    if len(best) > 1:
        warnings.append(f"the design may have begun at any of columns {best}; took the first")
    return best[0]
