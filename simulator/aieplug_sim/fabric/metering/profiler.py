"""Reads a timed run's meters into a profile. Nothing is scaled or cut to fit.

A run's cycles are its instruction stream's, from the first command to the end of the last. Cores
also work outside them: they start up as the design loads, and go on to their next wait after the
stream has ended. That work is in a core's counts, so its cycles may be more than the run's. The
time for which it then rests, until the next run begins, is in nothing.
"""

from collections import defaultdict
from functools import partial

from aieplug.arch.devices import Tile
from aieplug.profile import ChannelProfile, Profile, TileProfile, Traffic
from aieplug_sim.core.state import MAC_TYPES, MeterState
from aieplug_sim.fabric.engine import load_timed_engine
from aieplug_sim.fabric.engine.records import FIRST_CORE_ROW
from aieplug_sim.fabric.engine.timed.records import State
from aieplug_sim.fabric.machine import Event, Machine

from .counts import CAUSES, ChannelCounts, CoreCounts, LazyMapping, program_profiles

_LEVELS = ("host", "memory tile", "tile memory")
_CHANNEL_STATES = {
    state: state.name.lower()
    for state in (State.RUNNING, State.LOCK, State.STREAM, State.STARTING, State.IDLE)
}
_NOTABLE_EXCESS = 1.05  # of a core's cycles over the run's


class Profiler:
    """Covers one run, from when it is made."""

    def __init__(self, machine: Machine, is_first: bool) -> None:
        self._machine, self._meters = machine, machine.partition.meters
        self._start = machine.fabric.now
        self._bundles_before = {} if is_first else machine.bundles()
        was_stale = self._meters.is_stale
        self._meters.begin_run(profile=True)
        load_timed_engine().open_periods(machine.fabric, is_first)
        if was_stale and not is_first:
            self._take_counts()
            machine.take_events()

    def _take_counts(self) -> dict[Tile, CoreCounts]:
        take, before = self._meters.take_counts, self._bundles_before
        return {
            core.place: take(core, core.state.bundles - before.get(core.place, 0))
            for core in self._machine.tiles.cores()
        }

    def finish(self, cycles: int) -> Profile:
        run = range(self._start, self._start + cycles)
        load_timed_engine().close_periods(self._machine.fabric, run.stop)
        cores, channels = self._take_counts(), self._meters.channel_counts()
        activities = [*channels.values(), *(core.activity for core in cores.values())]
        cuts = [each.end - run.start for each in activities if each.is_cut]
        return Profile(
            cycles,
            LazyMapping(partial(_tiles, run, cores, channels, self._machine.take_events())),
            notes=_notes(cycles, cores),
            traffic=LazyMapping(partial(_traffic, cores, channels)),
            timeline_end=min(cuts, default=None),
        )


def _notes(cycles: int, cores: dict[Tile, CoreCounts]) -> list[str]:
    longer = [place for place, core in cores.items() if core.cycles > _NOTABLE_EXCESS * cycles]
    if not longer:
        return []
    longest = max(longer, key=lambda place: cores[place].cycles)
    others = f" (as did {len(longer) - 1} more)" if longer[1:] else ""
    return [
        f"core {longest} also worked before or after the run{others}, so its counts cover"
        f" {cores[longest].cycles:,} cycles"
    ]


def _tiles(
    run: range, cores: dict[Tile, CoreCounts], counts: ChannelCounts, events: list[Event]
) -> dict[Tile, TileProfile]:
    channels, intervals = _channels(run, counts), _intervals(events)
    tiles = {place: TileProfile(channels=own) for place, own in channels.items()}
    for place, core in cores.items():
        meter = MeterState.from_buffer_copy(core.meter)
        tiles[place] = TileProfile(
            core.bundles,
            intervals[place],
            cycles=core.cycles,
            stalls={cause: core.activity.totals[state] for state, cause in CAUSES.items()},
            programs=program_profiles(core.programs),
            spans=core.activity.spans(run, "compute"),
            channels=channels[place],
            loaded_bytes=meter.loaded,
            stored_bytes=meter.stored,
            macs={name: n for name, n in zip(MAC_TYPES, meter.macs[:], strict=True) if n},
        )
    return dict(sorted(tiles.items()))


def _channels(run: range, counts: ChannelCounts) -> defaultdict[Tile, dict[str, ChannelProfile]]:
    """Those that were not idle throughout, by tile and name."""
    channels: defaultdict[Tile, dict[str, ChannelProfile]] = defaultdict(dict)
    for (place, name), own in counts.items():
        if own.totals[State.IDLE] < sum(own.totals):
            cycles = {word: own.totals[state] for state, word in _CHANNEL_STATES.items()}
            spans = own.spans(run, "running")
            channels[place][name] = ChannelProfile(4 * own.words, own.descriptors, cycles, spans)
    return channels


def _traffic(cores: dict[Tile, CoreCounts], channels: ChannelCounts) -> dict[str, Traffic]:
    moved = {level: [0, 0] for level in (*_LEVELS, "core")}
    for ((_, row), name), channel in channels.items():
        moved[_LEVELS[min(row, FIRST_CORE_ROW)]][name.startswith("s2mm")] += 4 * channel.words
    for core in cores.values():
        meter = MeterState.from_buffer_copy(core.meter)
        moved["core"][0] += meter.loaded
        moved["core"][1] += meter.stored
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
