"""A profile's tracks through time, and those as a file that Perfetto opens."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from aieplug.arch.devices import Tile
from aieplug.formats.trace_packets import Mode
from aieplug.profile import Profile, Span
from aieplug.profile.collector import port_event
from aieplug.profile.frames import Numbers
from aieplug.profile.trace import UnitTrace
from aieplug.text import tile_name

SPANS_PER_TRACK = 100_000  # of a trace
CALLS = "event 0 to event 1"

Spells = tuple[Numbers, Numbers]  # first cycles, in order, and lengths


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
            found.append(Track(tile, "core", "core", _by_state(own.spans)))
        for name, channel in sorted(own.channels.items()):
            if channel.spans:
                found.append(Track(tile, "DMA", name, _by_state(channel.spans)))
    if profile.timeline_end is not None:
        warnings.append(
            f"the timeline stops at cycle {profile.timeline_end:,}; totals cover the whole run"
        )
    for unit in profile.trace.units if profile.trace else ():
        found += _traced(unit, warnings)
    return sorted(found, key=lambda track: track.tile)


def _by_state(spans: Sequence[Span]) -> dict[str, Spells]:
    own = defaultdict(list)
    for start, end, state in spans:
        own[state].append((start, end - start))
    tables = {state: np.array(sorted(spells), np.int64) for state, spells in own.items()}
    return {state: (table[:, 0], table[:, 1]) for state, table in tables.items()}


def _traced(unit: UnitTrace, warnings: list[str]) -> Iterator[Track]:
    title = f"{unit.module.label} {tile_name(unit.tile)}"
    if unit.frames.mode != Mode.EVENT_TIME:
        warnings.append(f"{title}: event-PC mode records no times, so it is not on the timeline")
        return
    opened, closed = (np.array(each, np.int64) for each in unit.calls())
    named = {CALLS: (opened, closed - opened)} if len(opened) else {}
    for event, slot in unit.slots().items():
        port = port_event(unit, event)
        name = f"{event} ({port[0]})" if port else event
        named[name] = unit.frames.spans(slot, SPANS_PER_TRACK + 1)
    for name, (starts, lengths) in named.items():
        if len(starts) > SPANS_PER_TRACK:
            starts, lengths = starts[:SPANS_PER_TRACK], lengths[:SPANS_PER_TRACK]
            warnings.append(f"{title}: the timeline's {name} stops at cycle {starts[-1]:,}")
        yield Track(unit.tile, f"{unit.module.label} trace", name, {name: (starts, lengths)})


def perfetto_timeline(profile: Profile, warnings: list[str]) -> str:
    """Chrome's trace-event JSON, with a process for each group of a tile's tracks.

    The format has no unit but microseconds, and a trace does not record the clock's rate, so a
    microsecond stands for a cycle.
    """
    events: list[dict[str, object]] = []
    processes: dict[str, int] = {}
    for thread, track in enumerate(tracks(profile, warnings), 1):
        title = f"{track.group} {tile_name(track.tile)}; 1 us = 1 cycle"
        ids = {"pid": processes.setdefault(title, thread), "tid": thread}
        if ids["pid"] == thread:
            events.append({"name": "process_name", "ph": "M", **ids, "args": {"name": title}})
        events.append({"name": "thread_name", "ph": "M", **ids, "args": {"name": track.name}})
        for state, (starts, lengths) in track.states.items():
            events += (
                {"name": state, "ph": "X", **ids, "ts": start, "dur": length}
                for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)
            )
    if not events:
        warnings.append("the profile has no events in time, so the timeline is empty")
    timeline = {"traceEvents": events, "otherData": {"time unit": "cycles"}}
    return json.dumps(timeline, separators=(",", ":"))
