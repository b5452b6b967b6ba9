"""Reads a timed run's meters into a profile.

Some work is done just outside a run: cores start up as the design loads, and finish an iteration
after the stream has ended. It is counted, as if it had been done while they waited in the run. If
they did not wait that long, the run lasts until they are done, unless they would spin for ever.
A start-up that does not fit is left out instead, if it is the lesser part of the core's work.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from aieplug.arch.devices import Tile
from aieplug.profile import ChannelProfile, Profile, TileProfile, Traffic
from aieplug.profile.spans import Spans
from aieplug_sim.core.core import Core
from aieplug_sim.fabric.engine import load_timed_engine
from aieplug_sim.fabric.engine.records import FIRST_CORE_ROW, Channel, Processor, Wait
from aieplug_sim.fabric.engine.timed.records import STATE_BITS, TIMELINE_LENGTH, Activity, State
from aieplug_sim.fabric.machine import Event, Machine

from .counts import CAUSES, Work, as_numbers, shorten_waits

_LEVELS = ("host", "memory tile", "tile memory")
_WAITS = State.IDLE, State.LOCK, State.STREAM, State.CASCADE
_CHANNEL_STATES = {
    state: state.name.lower()
    for state in (State.RUNNING, State.LOCK, State.STREAM, State.STARTING, State.IDLE)
}
_SPAN_NAMES: dict[int, str] = {state: state.name.lower() for state in State if state != State.IDLE}


class Profiler:
    """Covers one run, from when it is made."""

    def __init__(self, machine: Machine, is_first: bool) -> None:
        self._machine, self._meters = machine, machine.partition.meters
        self._start, self._cycles = machine.fabric.now, 0
        self._cuts: list[int] = []
        self._bundles_before, cores = machine.bundles(), self._cores()
        self._spinning = _running(cores) if is_first else set()
        self._start_ups = self._take_earlier_work() if is_first else {}
        self._meters.begin_run(profile=True)
        if not is_first:  # what unprofiled runs have left
            self._take_earlier_work()
            machine.take_events()

    def _take_earlier_work(self) -> dict[Core, Work]:
        cores = self._cores().items()
        return {
            core: self._meters.take_work(each, core, core.state.bundles) for core, each in cores
        }

    def finish(self, stream_cycles: int) -> Profile:
        cores = self._cores()
        spinning = self._spinning | _running(cores)
        self._close_periods(stream_cycles)
        works = {core: self._work(core, each, stream_cycles) for core, each in cores.items()}
        rested = (work.cycles for core, work in works.items() if core not in spinning)
        self._cycles = max([stream_cycles, *rested])

        channels, intervals = self._channels(), _intervals(self._machine.take_events())
        tiles = {place: TileProfile(channels=own) for place, own in channels.items()}
        for core, processor in cores.items():
            place = core.place
            tiles[place] = self._core(processor, works[core], intervals[place], channels[place])
        return Profile(
            self._cycles,
            dict(sorted(tiles.items())),
            notes=[
                f"core {place} did not rest between runs, so its counts cover more than this one"
                for place, own in tiles.items()
                if (own.cycles or 0) > self._cycles
            ],
            traffic=_traffic(tiles),
            timeline_end=min(self._cuts) - self._start if self._cuts else None,
        )

    def _cores(self) -> dict[Core, Processor]:
        tiles = self._machine.tiles
        return {core: tiles[core.place].core_unit.processor for core in tiles.cores()}

    def _close_periods(self, cycles: int) -> None:
        close_period, fabric = load_timed_engine().close_period, self._machine.fabric
        for actor in self._meters.activities:
            close_period(fabric, actor, self._start + cycles)

    def _work(self, core: Core, processor: Processor, room: int) -> Work:
        bundles = core.state.bundles - self._bundles_before.get(core.place, 0)
        work, start_up = self._meters.take_work(processor, core, bundles), self._start_ups.get(core)
        if not start_up or (start_up.cycles < work.cycles and start_up.cycles + work.cycles > room):
            return work
        programs = [each.without_waits() for each in start_up.programs]
        return replace(start_up, programs=programs) + work

    def _fitted(self, activity: Activity, busy: int) -> list[int]:
        """Its cycles by state, with its waits cut to what the run has room for."""
        totals = list(activity.totals)
        excess = busy + sum(totals[state] for state in _WAITS) - self._cycles
        for state in _WAITS if excess > 0 else ():
            cut = min(excess, totals[state])
            totals[state], excess = totals[state] - cut, excess - cut
        return totals

    def _core(
        self,
        processor: Processor,
        work: Work,
        intervals: list[int],
        channels: dict[str, ChannelProfile],
    ) -> TileProfile:
        activity = self._meters.activities[processor]
        totals = self._fitted(activity, work.cycles)
        totals[State.MEMORY] = work.memory_stalls
        for state in _WAITS[1:]:
            shorten_waits(work.programs, state, activity.totals[state] - totals[state])
        return TileProfile(
            work.bundles,
            intervals,
            cycles=work.cycles + sum(totals[state] for state in _WAITS),
            stalls={cause: totals[state] for state, cause in CAUSES.items()},
            programs=[each.profile() for each in work.programs],
            spans=self._timeline(activity, "compute"),
            channels=channels,
            loaded_bytes=work.loaded,
            stored_bytes=work.stored,
            macs=dict(work.macs),
        )

    def _channels(self) -> defaultdict[Tile, dict[str, ChannelProfile]]:
        """Those that were not idle throughout, by tile and name."""
        channels: defaultdict[Tile, dict[str, ChannelProfile]] = defaultdict(dict)
        for actor, activity in self._meters.activities.items():
            if isinstance(actor, Channel) and activity.totals[State.IDLE] < sum(activity.totals):
                number = actor.number % self._machine.partition.registers(actor.row).channels
                name = f"{'mm2s' if actor.to_stream else 's2mm'}{number}"
                channels[actor.column, actor.row][name] = self._channel(activity)
        return channels

    def _channel(self, activity: Activity) -> ChannelProfile:
        busy = activity.totals[State.RUNNING] + activity.totals[State.STARTING]
        totals = self._fitted(activity, busy)
        cycles = {name: totals[state] for state, name in _CHANNEL_STATES.items()}
        spans = self._timeline(activity, "running")
        return ChannelProfile(4 * activity.words, activity.descriptors, cycles, spans)

    def _timeline(self, activity: Activity, running: str) -> Spans:
        changes, end = as_numbers(activity.timeline, activity.changes), activity.since
        if activity.changes == TIMELINE_LENGTH:
            end = int(changes[-1]) >> STATE_BITS
            self._cuts.append(end)
        edges = np.empty(len(changes) + 1, np.int64)
        edges[:-1], edges[-1] = changes >> STATE_BITS, end
        edges = np.minimum(edges - self._start, self._cycles)
        return Spans(edges, changes & (1 << STATE_BITS) - 1, _SPAN_NAMES | {State.RUNNING: running})


def _running(cores: dict[Core, Processor]) -> set[Core]:
    return {core for core, processor in cores.items() if processor.wait == Wait.NOTHING}


def _traffic(tiles: dict[Tile, TileProfile]) -> dict[str, Traffic]:
    moved = {level: [0, 0] for level in (*_LEVELS, "core")}
    for (_, row), tile in tiles.items():
        for name, channel in tile.channels.items():
            moved[_LEVELS[min(row, FIRST_CORE_ROW)]][name.startswith("s2mm")] += channel.bytes
        moved["core"][0] += tile.loaded_bytes or 0
        moved["core"][1] += tile.stored_bytes or 0
    return {level: Traffic(*sizes) for level, sizes in moved.items()}


def _intervals(events: list[Event]) -> defaultdict[Tile, list[int]]:
    starts: dict[Tile, int] = {}
    intervals = defaultdict(list)
    for tile, number, cycle in events:
        if number == 0:
            starts[tile] = cycle
        elif number == 1 and tile in starts:
            intervals[tile].append(cycle - starts.pop(tile))
    return intervals
