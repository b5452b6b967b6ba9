"""A profile's tracks through time, and those as a file that Perfetto opens."""

import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from aieplug.arch.devices import Tile
from aieplug.formats.trace.packets import Mode
from aieplug.profile import Profile
from aieplug.profile.spans import Spells, spells_by_state
from aieplug.profile.trace import UnitTrace
from aieplug.text import tile_name

SPANS_PER_TRACK = 100_000  # of a trace
CALLS = "event 0 to event 1"


class Track(NamedTuple):
    tile: Tile
    group: str  # "core", "DMA", or a trace unit such as "core trace"
    name: str
    states: Mapping[str, Spells]


def tracks(profile: Profile, warnings: list[str]) -> list[Track]:
    """Cycles count from the start of the run, and a trace unit's from its own start."""
    found = []
    for tile, own in profile.tiles.items():
        if own.spans:
            found.append(Track(tile, "core", "core", spells_by_state(own.spans)))
        for name, channel in sorted(own.channels.items()):
            if channel.spans:
                found.append(Track(tile, "DMA", name, spells_by_state(channel.spans)))
    if profile.timeline_end is not None:
        warnings.append(
            f"the timeline stops at cycle {profile.timeline_end:,}; totals cover the whole run"
        )
    for unit in profile.trace.units if profile.trace else ():
        found += _traced(unit, warnings)
    return sorted(found, key=lambda track: track.tile)


def _traced(unit: UnitTrace, warnings: list[str]) -> Iterator[Track]:
    if unit.frames.mode != Mode.EVENT_TIME:
        warnings.append(
            f"{unit.name}: event-PC mode records no times, so it is not on the timeline"
        )
        return
    opened, closed = (np.array(each, np.int64) for each in unit.calls())
    named = {CALLS: (opened, closed - opened)} if len(opened) else {}
    for event, slot in unit.slots().items():
        port = unit.port_state(event)
        name = f"{event} ({port[0]})" if port else event
        named[name] = unit.frames.spans(slot, SPANS_PER_TRACK + 1)
    for name, (starts, lengths) in named.items():
        if len(starts) > SPANS_PER_TRACK:
            starts, lengths = starts[:SPANS_PER_TRACK], lengths[:SPANS_PER_TRACK]
            warnings.append(f"{unit.name}: the timeline's {name} stops at cycle {starts[-1]:,}")
        yield Track(unit.tile, f"{unit.module.label} trace", name, {name: (starts, lengths)})


def perfetto_timeline(profile: Profile, warnings: list[str]) -> str:
    """Chrome's trace-event JSON, with a process for each group of a tile's tracks.

    The format has no unit but microseconds, and a trace does not record the clock's rate, so a
    microsecond stands for a cycle.
    """
    events: list[str] = []
    processes: dict[str, int] = {}
    for thread, track in enumerate(tracks(profile, warnings), 1):
        title = f"{track.group} {tile_name(track.tile)}; 1 us = 1 cycle"
        ids = {"pid": processes.setdefault(title, thread), "tid": thread}
        if ids["pid"] == thread:
            events.append(_event(name="process_name", ph="M", **ids, args={"name": title}))
        events.append(_event(name="thread_name", ph="M", **ids, args={"name": track.name}))
        for state, spells in track.states.items():
            if len(spells[0]):
                events.append(_timed_events(_event(name=state, ph="X", **ids), spells))
    if not events:
        warnings.append("the profile has no events in time, so the timeline is empty")
    return f'{{"traceEvents":[{",".join(events)}],"otherData":{{"time unit":"cycles"}}}}'


def _event(**fields: object) -> str:
    return json.dumps(fields, separators=(",", ":"))


def _timed_events(event: str, spells: Spells) -> str:
    """That event once for each spell. One format for them all is ten times as fast as `json`."""
    one = event.removesuffix("}").replace("%", "%%") + ',"ts":%d,"dur":%d}'
    return ",".join([one] * len(spells[0])) % tuple(np.stack(spells, 1).ravel().tolist())
