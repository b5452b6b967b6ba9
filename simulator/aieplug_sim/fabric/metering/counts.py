"""Copies of a timed run's counters. They are quick to take, and are worked out when read."""

from __future__ import annotations

import ctypes
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import Tile
from aieplug.arch.isa import load_isa
from aieplug.profile import ProgramProfile
from aieplug.profile.spans import Spans
from aieplug_sim.fabric.engine.timed.records import (
    STALL_STATES,
    STATE_BITS,
    TIMELINE_LENGTH,
    Activity,
    State,
)

Numbers = NDArray[np.int64]
Key = TypeVar("Key")
Item = TypeVar("Item")

CAUSES = {
    state: state.name.lower() for state in (State.LOCK, State.STREAM, State.CASCADE, State.MEMORY)
}
_SPAN_NAMES: dict[int, str] = {state: state.name.lower() for state in State if state != State.IDLE}
_TIMELINE = vars(Activity)["timeline"].offset


class LazyMapping(Mapping[Key, Item]):
    def __init__(self, make: Callable[[], dict[Key, Item]]) -> None:
        self._make = make

    @functools.cached_property
    def _items(self) -> dict[Key, Item]:
        return self._make()

    def __getitem__(self, key: Key) -> Item:
        return self._items[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


class ActivityCounts(NamedTuple):
    """How a core or a channel spent a run."""

    totals: list[int]  # by state
    words: int
    descriptors: int
    timeline: bytes
    end: int  # of the timeline

    @classmethod
    def of(cls, activity: Activity) -> ActivityCounts:
        changes = activity.changes
        timeline = ctypes.string_at(ctypes.addressof(activity) + _TIMELINE, 8 * changes)
        is_cut = changes == TIMELINE_LENGTH
        end = activity.timeline[changes - 1] >> STATE_BITS if is_cut else activity.since
        return cls(list(activity.totals), activity.words, activity.descriptors, timeline, end)

    @property
    def is_cut(self) -> bool:
        return len(self.timeline) == 8 * TIMELINE_LENGTH

    def spans(self, run: range, running: str) -> Spans:
        changes = np.frombuffer(self.timeline, np.int64)
        edges = np.minimum(np.append(changes >> STATE_BITS, self.end), run.stop) - run.start
        return Spans(edges, changes & (1 << STATE_BITS) - 1, _SPAN_NAMES | {State.RUNNING: running})


ChannelCounts = dict[tuple[Tile, str], ActivityCounts]  # by tile and name


class Sparse(NamedTuple):
    """Those of an array's counters that are not zero."""

    indices: Numbers
    counts: Numbers

    @classmethod
    def take(cls, counters: Numbers, indices: Numbers) -> Sparse:
        taken = cls(indices, counters[indices])
        counters[indices] = 0
        return taken


class ProgramCounts(NamedTuple):
    """What a core did between two changes of its program."""

    isa_name: str
    code: bytes
    steps: Sparse  # in order; their running sum is how often a bundle ran
    stalls: Sparse


class CoreCounts(NamedTuple):
    bundles: int
    activity: ActivityCounts
    programs: list[ProgramCounts]
    meter: bytes  # a `MeterState`

    @property
    def cycles(self) -> int:
        totals = self.activity.totals
        return self.bundles + sum(totals) - totals[State.RUNNING]


def program_profiles(counts: Iterable[ProgramCounts]) -> list[ProgramProfile]:
    """One for each program, however many times it was loaded."""
    by_code = defaultdict(list)
    for each in counts:
        by_code[each.isa_name, each.code].append(each)
    return [
        ProgramProfile(*program, LazyMapping(functools.partial(_executions, own)), _stalls(own))
        for program, own in by_code.items()
    ]


@functools.lru_cache(maxsize=1 << 16)
def _bundle_size(isa_name: str, code: bytes, address: int) -> int:
    return load_isa(isa_name).decode(code, address).size


def _executions(counts: list[ProgramCounts]) -> dict[int, int]:
    executions: Counter[int] = Counter()
    for each in counts:
        stretches = pairwise((2 * each.steps.indices).tolist())
        for (address, end), times in zip(
            stretches, accumulate(each.steps.counts.tolist()), strict=False
        ):
            while times and address < end:
                executions[address] += times
                address += _bundle_size(each.isa_name, each.code, address)
    return dict(sorted(executions.items()))


def _stalls(counts: list[ProgramCounts]) -> dict[str, dict[int, int]]:
    by_state: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for each in counts:
        for index, cycles in zip(*(part.tolist() for part in each.stalls), strict=True):
            slot, state = divmod(index, STALL_STATES)
            by_state[state][2 * slot] += cycles
    return {cause: dict(sorted(by_state[state].items())) for state, cause in CAUSES.items()}
