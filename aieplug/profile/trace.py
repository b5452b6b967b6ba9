"""An event trace: each unit's frames, tied to the tile and the events that the design chose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from aieplug.arch.devices import NPU1, NPU2, Device, Tile, TileKind
from aieplug.arch.registers import PACKET_HEADER
from aieplug.errors import UsageError
from aieplug.formats.binary import Source, reading
from aieplug.formats.buffers import BufferUse, buffer_uses
from aieplug.formats.commands import Command, with_configurations
from aieplug.formats.control_elf import ControlElf, is_control_elf
from aieplug.formats.design import Design, load_design
from aieplug.formats.instructions import read_instructions
from aieplug.formats.trace_dump import Words, payloads
from aieplug.formats.trace_events import Module, event_names
from aieplug.formats.trace_packets import SLOTS, Mode
from aieplug.formats.trace_setup import UnitSetup, is_mlir, mlir_writes, trace_units
from aieplug.profile.frames import Frames, decode_frames, stated_mode

UNUSED = "NONE"


@dataclass(frozen=True)
class Setup:
    """What is known of the design that made a trace."""

    units: tuple[UnitSetup, ...] | None = None  # None if no design or stream was given
    device: Device | None = None
    start_columns: tuple[int, ...] = ()
    has_routes: bool = False  # the design was given, and not only its stream
    buffers: tuple[BufferUse, ...] = ()
    design: Design | None = None

    @classmethod
    def of_design(cls, design: Design) -> "Setup":
        stream = design.instructions.commands if design.instructions else ()
        units = trace_units(chain(design.configuration, with_configurations(stream)), design.device)
        return cls(units, design.device, design.start_columns, True, buffer_uses(stream), design)

    @classmethod
    def read(
        cls, design: Source | None = None, insts: Source | None = None, kernel: str | None = None
    ) -> "Setup":
        """Either file may be missing, or be the design's lowered MLIR."""
        commands: Sequence[Command]
        for source in filter(None, (insts, design)):
            with reading(source) as data:
                if is_mlir(data):
                    commands, device = mlir_writes(data)
                    return cls(trace_units(commands, device), device)
        if design:
            return cls.of_design(load_design(design, insts, kernel=kernel))
        if insts:
            with reading(insts) as data:
                in_elf = is_control_elf(data)
                stream = ControlElf(data).instructions() if in_elf else read_instructions(data)
            commands, device = stream.commands, stream.device
            return cls(trace_units(commands, device), device, buffers=buffer_uses(commands))
        return cls()


@dataclass(frozen=True)
class UnitTrace:
    tile: Tile  # as the design counts columns
    module: Module
    events: tuple[str, ...]  # by slot; "slot 3" where the design is not known
    ports: tuple[str, ...]
    frames: Frames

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
        return Trace((), setup.device, 0, (_why_empty(words, setup),))

    shift = _column_shift(list(streams), setup, warnings)
    units = []
    silent = list(known)
    for sender, payload in streams.items():
        own = sender.setup(known, shift)
        tile, module = (sender.column - shift, sender.row), own.module if own else sender.module
        events = own.events if own else core_events if module == Module.CORE else ()
        silent = [unit for unit in silent if unit is not own]
        remarks = []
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
            units.append(UnitTrace(tile, module, events, own.ports if own else (), frames))
        else:
            remarks.append("execution mode is not decoded; trace in event-time or event-PC mode")
        warnings += [f"{_unit_name(tile, module)}: {remark}" for remark in remarks]
    warnings += [
        f"{_unit_name(unit.tile, unit.module)} sent nothing: "
        + (_fault(unit, setup) or "it saw too few events to fill a packet, or the buffer was full")
        for unit in silent
    ]
    units.sort(key=lambda unit: (unit.tile, unit.module.value))
    return Trace(tuple(units), setup.device, shift, tuple(warnings))


def _checked(events: Sequence[str], isa: str) -> tuple[str, ...]:
    names = tuple(name.strip().upper() for name in events)
    if len(names) > SLOTS:
        raise UsageError(f"a trace unit watches {SLOTS} events, and {len(names)} were named")
    for name in names:
        if name not in event_names(Module.CORE, isa).values():
            raise UsageError(f"{name!r} is not a core event, such as INSTR_EVENT_0 or LOCK_STALL")
    return names and names + (UNUSED,) * (SLOTS - len(names))


def _unit_name(tile: Tile, module: Module) -> str:
    return f"{module.label} {tile}"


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


def _fault(unit: UnitSetup, setup: Setup) -> str | None:
    if unit.start_event == UNUSED:
        return "it has no start event"
    if setup.has_routes and not unit.routed:
        return "no route leads from its trace port"
    return None


def _why_empty(words: Words, setup: Setup) -> str:
    opening = "the trace is empty"
    if words.any():
        opening = f"none of the {len(words):,} words begins a trace packet"
    if setup.units is None:
        return (
            f"{opening}. The design may not be traced, or this may be the wrong buffer; "
            "give the instruction stream and the design to have them checked"
        )
    if not setup.units:
        given = "the design" if setup.has_routes else "the file given"
        return f"{opening}: {given} sets up no trace unit. Build the design with tracing on"
    faults = [(unit, _fault(unit, setup)) for unit in setup.units]
    if all(fault for _, fault in faults):
        listed = (f"{_unit_name(unit.tile, unit.module)}: {fault}" for unit, fault in faults)
        return f"{opening}. {'; '.join(listed)}"
    places = [
        f"bytes {use.size:,} to {use.capacity:,} of buffer {index}"
        for index, use in enumerate(setup.buffers)
        if use.written and use.capacity > use.size
    ]
    where = f" (the stream points to {' or '.join(places)})" if places else ""
    starts = ", ".join(sorted({unit.start_event for unit in setup.units}))
    return (
        f"{opening}, though the design sets up tracing. Check that this is the buffer that "
        f"receives it{where}, that the start event ({starts}) fires, and that a stop event "
        "flushes the last packet"
    )
