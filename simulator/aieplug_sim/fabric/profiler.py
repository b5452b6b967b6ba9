"""Reads a timed run's meters into a profile."""

import ctypes
from collections import defaultdict

from aieplug.arch.devices import Tile
from aieplug.profile import ChannelProfile, Profile, TileProfile, Traffic

from ..core.core import Core
from ..core.state import MAC_TYPES
from ..native.intrinsics import address_of
from .counts import CAUSES, Timeline
from .engine import load_timed_engine
from .engine.records import Channel, Processor
from .engine.timed_records import STATE_BITS, TIMELINE_LENGTH, Activity, State
from .machine import Event, Machine

_LEVELS = ("host", "memory tile", "tile memory")
_CHANNEL_STATES = {
    state: state.name.lower()
    for state in (State.RUNNING, State.LOCK, State.STREAM, State.STARTING, State.IDLE)
}


class Profiler:
    """Covers one run, from when it is made. The first takes in what cores did after loading."""

    def __init__(self, machine: Machine, is_first: bool) -> None:
        self._machine, self._meters = machine, machine.partition.meters
        self._start = machine.fabric.now
        self._cuts: list[int] = []
        processors = {core: self._processor(core) for core in machine.cores()}
        early = [each.activity.totals[State.MEMORY] for each in processors.values() if is_first]
        self._meters.begin_run(profile=True)
        for index, (core, processor) in enumerate(processors.items()):
            if is_first:
                processor.activity.totals[State.MEMORY] = early[index]
            self._meters.forget(processor, core, waits_only=is_first)
        if not is_first:
            machine.take_events()

    def finish(self, cycles: int, bundles_before: dict[Tile, int]) -> Profile:
        machine, close_period = self._machine, load_timed_engine().close_period
        channels: defaultdict[Tile, dict[str, ChannelProfile]] = defaultdict(dict)
        moved = {level: [0, 0] for level in (*_LEVELS, "core")}
        for actor, activity in self._meters.activities.items():
            close_period(machine.fabric, actor, self._start + cycles)
            if isinstance(actor, Channel) and activity.totals[State.IDLE] < sum(activity.totals):
                number = actor.number % machine.partition.registers(actor.row).channels
                name = f"{'mm2s' if actor.to_stream else 's2mm'}{number}"
                channels[actor.column, actor.row][name] = self._channel(activity)
                moved[_LEVELS[min(actor.row, 2)]][not actor.to_stream] += 4 * activity.words
        tiles, intervals = {}, _intervals(machine.take_events())
        for core in machine.cores():
            bundles = core.state.bundles - bundles_before.get(core.place, 0)
            own = channels.pop(core.place, {})
            tiles[core.place] = self._core(core, bundles, intervals[core.place], own)
            moved["core"][0] += core.state.meter.loaded
            moved["core"][1] += core.state.meter.stored
        tiles.update((place, TileProfile(channels=own)) for place, own in channels.items())
        traffic = {level: Traffic(*sizes) for level, sizes in moved.items()}
        cut = min(self._cuts) - self._start if self._cuts else None
        return Profile(cycles, dict(sorted(tiles.items())), traffic=traffic, timeline_end=cut)

    def _processor(self, core: Core) -> Processor:
        return self._machine.tiles[core.place].core_unit.processor

    def _core(
        self, core: Core, bundles: int, intervals: list[int], channels: dict[str, ChannelProfile]
    ) -> TileProfile:
        processor, counted = self._processor(core), core.state.meter
        activity = self._meters.activities[processor]
        stalls = {cause: activity.totals[state] for state, cause in CAUSES.items()}
        return TileProfile(
            bundles,
            intervals,
            cycles=bundles + sum(stalls.values()) + activity.totals[State.IDLE],
            stalls=stalls,
            programs=[each.profile() for each in self._meters.take_programs(processor, core)],
            spans=self._timeline(activity, "compute"),
            channels=channels,
            loaded_bytes=counted.loaded,
            stored_bytes=counted.stored,
            macs={
                name: each for name, each in zip(MAC_TYPES, counted.macs[:], strict=True) if each
            },
        )

    def _channel(self, activity: Activity) -> ChannelProfile:
        totals = activity.totals
        cycles = {name: totals[state] for state, name in _CHANNEL_STATES.items()}
        spans = self._timeline(activity, "running")
        return ChannelProfile(4 * activity.words, activity.descriptors, cycles, spans)

    def _timeline(self, activity: Activity, running: str) -> Timeline:
        end = activity.since
        if activity.changes == TIMELINE_LENGTH:
            end = activity.timeline[TIMELINE_LENGTH - 1] >> STATE_BITS
            self._cuts.append(end)
        changes = ctypes.string_at(address_of(activity.timeline), 8 * activity.changes)
        return Timeline(changes, self._start, end, running)


def _intervals(events: list[Event]) -> defaultdict[Tile, list[int]]:
    starts: dict[Tile, int] = {}
    intervals = defaultdict(list)
    for tile, number, cycle in events:
        if number == 0:
            starts[tile] = cycle
        elif number == 1 and tile in starts:
            intervals[tile].append(cycle - starts.pop(tile))
    return intervals
