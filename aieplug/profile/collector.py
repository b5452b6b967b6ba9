"""Turns a trace into a `Profile`, whichever backend it came from."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from aieplug.arch.devices import Tile
from aieplug.formats.design import Design
from aieplug.formats.trace.dump import binary_words
from aieplug.formats.trace.packets import Mode
from aieplug.profile import Profile, TileProfile
from aieplug.profile.trace import Setup, Trace, UnitTrace, decode_trace

_STALL = re.compile(r"(MEMORY|STREAM|CASCADE|LOCK|ECC_ERROR|ECC_SCRUBBING)_STALL")


def collect(trace: Trace) -> Profile:
    units: dict[Tile, list[UnitTrace]] = defaultdict(list)
    for unit in trace.units:
        units[unit.tile].append(unit)
    tiles = {tile: _tile_profile(own) for tile, own in units.items()}
    cycles = max((tile.cycles for tile in tiles.values() if tile.cycles is not None), default=None)
    return Profile(cycles, tiles, trace=trace)


def traced_profile(
    design: Design, buffer: NDArray[Any], measured: Profile | None
) -> tuple[Profile, list[str]]:
    """The profile in a run's trace buffer, and warnings about it.

    What the backend `measured` itself comes first, since a trace may be cut short.
    """
    warnings: list[str] = []
    words = binary_words(buffer.tobytes(), warnings)
    trace = decode_trace(words, Setup.of_design(design), warnings=warnings)
    traced = replace(collect(trace), design=design)
    if measured is None:
        return traced, list(trace.warnings)
    tiles = dict(traced.tiles)
    for place, own in measured.tiles.items():
        other = tiles.get(place, own)
        tiles[place] = replace(
            own,
            intervals=own.intervals or other.intervals,
            cycles=own.cycles or other.cycles,
            stalls={**other.stalls, **own.stalls},
            ports={**other.ports, **own.ports},
        )
    notes = () if trace.units else measured.notes
    cycles = measured.cycles or traced.cycles
    profile = replace(measured, cycles=cycles, tiles=tiles, notes=notes, trace=trace, design=design)
    return profile, list(trace.warnings)


def _tile_profile(units: Sequence[UnitTrace]) -> TileProfile:
    stalls = {}
    ports: dict[str, dict[str, int]] = {}
    intervals: list[int] = []
    for unit in units:
        intervals += [closed - opened for opened, closed in zip(*unit.calls(), strict=True)]
        for event, cycles in unit.totals().items():
            if stall := _STALL.fullmatch(event):
                stalls[stall[1].lower()] = cycles
            elif port := unit.port_state(event):
                ports.setdefault(port[0], {})[port[1]] = cycles
    timed = [unit.frames.cycles for unit in units if unit.frames.mode == Mode.EVENT_TIME]
    return TileProfile(None, intervals, max(timed, default=None), stalls, ports)
