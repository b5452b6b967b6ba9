"""Why a trace, or one of its units, has nothing in it."""

from aieplug.arch.devices import Tile
from aieplug.formats.trace.dump import Words
from aieplug.formats.trace.events import Module
from aieplug.formats.trace.setup import UnitSetup
from aieplug.profile.trace.setup import UNUSED, Setup
from aieplug.text import tile_name


def unit_name(tile: Tile, module: Module) -> str:
    return f"{module.label} {tile_name(tile)}"


def why_silent(unit: UnitSetup, setup: Setup) -> str:
    cause = _fault(unit, setup) or "it saw too few events to fill a packet, or the buffer was full"
    return f"{unit_name(unit.tile, unit.module)} sent nothing: {cause}"


def _fault(unit: UnitSetup, setup: Setup) -> str | None:
    if unit.start_event == UNUSED:
        return "it has no start event"
    if setup.has_routes and not unit.routed:
        return "no route leads from its trace port"
    return None


def why_empty(words: Words, setup: Setup) -> str:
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
        listed = (f"{unit_name(unit.tile, unit.module)}: {fault}" for unit, fault in faults)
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
