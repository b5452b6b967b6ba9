"""A trace as a timeline that Perfetto opens (Chrome's trace-event JSON)."""

from collections.abc import Iterable, Iterator

from aieplug.formats.trace_packets import SLOTS, Mode
from aieplug.profile.collector import port_event
from aieplug.profile.trace import Trace, UnitTrace

SPANS_PER_TRACK = 100_000

_Event = dict[str, object]


def perfetto_timeline(trace: Trace, warnings: list[str]) -> dict[str, object]:
    """A process for each unit and a track for each event, with each unit's start at time 0.

    The format has no unit but microseconds, and a trace does not record the clock's rate, so a
    microsecond stands for a cycle.
    """
    events: list[_Event] = []
    for process, unit in enumerate(trace.units, 1):
        title = f"{unit.module.label} {unit.tile}"
        if unit.frames.mode != Mode.EVENT_TIME:
            warnings.append(
                f"{title}: event-PC mode records no times, so it is not on the timeline"
            )
            continue
        events.append(_name("process_name", process, 0, f"{title}; 1 us = 1 cycle"))
        for track, name, spans in _tracks(unit):
            shown = list(spans)
            if len(shown) > SPANS_PER_TRACK:
                del shown[SPANS_PER_TRACK:]
                warnings.append(f"{title}: the timeline's {name} stops at cycle {shown[-1][0]:,}")
            events.append(_name("thread_name", process, track, name))
            events += (
                {"name": name, "ph": "X", "pid": process, "tid": track, "ts": start, "dur": length}
                for start, length in shown
            )
    return {"traceEvents": events, "otherData": {"time unit": "cycles"}}


def _tracks(unit: UnitTrace) -> Iterator[tuple[int, str, Iterable[tuple[int, int]]]]:
    opened, closed = unit.calls()
    if opened:
        calls = ((start, end - start) for start, end in zip(opened, closed, strict=True))
        yield SLOTS + 1, "event 0 to event 1", calls
    for event, slot in unit.slots().items():
        port = port_event(unit, event)
        starts, lengths = unit.frames.spans(slot, SPANS_PER_TRACK + 1)
        spans = zip(starts.tolist(), lengths.tolist(), strict=True)
        yield slot + 1, f"{event} ({port[0]})" if port else event, spans


def _name(kind: str, process: int, track: int, name: str) -> _Event:
    return {"name": kind, "ph": "M", "pid": process, "tid": track, "args": {"name": name}}
