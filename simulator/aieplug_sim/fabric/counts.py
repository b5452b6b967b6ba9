"""A timed run's raw counters. They become a profile's mappings and spans when those are read."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.isa import load_isa
from aieplug.profile import ProgramProfile, Span

from .engine.banks import STALL_STATES
from .engine.timed_records import STATE_BITS, State

Numbers = NDArray[np.int64]
CAUSES = {
    state: state.name.lower() for state in (State.LOCK, State.STREAM, State.CASCADE, State.MEMORY)
}


class _LazyCounts(Mapping[int, int]):
    def __init__(self, make: Callable[[], dict[int, int]]) -> None:
        self._make = make

    @functools.cached_property
    def _counts(self) -> dict[int, int]:
        return self._make()

    def __getitem__(self, address: int) -> int:
        return self._counts[address]

    def __iter__(self) -> Iterator[int]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return repr(self._counts)


@functools.lru_cache(maxsize=1 << 16)
def _bundle_size(isa_name: str, code: bytes, address: int) -> int:
    return load_isa(isa_name).decode(code, address).size


def _sum(first: Numbers, second: Numbers) -> Numbers:
    """A later array may be longer, as a core reaches more of its program."""
    return second + np.pad(first, (0, len(second) - len(first)))


@dataclass(frozen=True)
class ProgramCounts:
    isa_name: str
    code: bytes
    steps: Numbers
    stalls: Numbers

    def __add__(self, later: ProgramCounts) -> ProgramCounts:
        steps, stalls = _sum(self.steps, later.steps), _sum(self.stalls, later.stalls)
        return ProgramCounts(self.isa_name, self.code, steps, stalls)

    def profile(self) -> ProgramProfile:
        stalls = {
            cause: _LazyCounts(functools.partial(self._stalls, state))
            for state, cause in CAUSES.items()
        }
        return ProgramProfile(self.isa_name, self.code, _LazyCounts(self._executions), stalls)

    def _executions(self) -> dict[int, int]:
        counts, executions, following = np.cumsum(self.steps), {}, 0
        for slot in np.flatnonzero(counts).tolist():
            if 2 * slot >= following:
                executions[2 * slot] = int(counts[slot])
                following = 2 * slot + _bundle_size(self.isa_name, self.code, 2 * slot)
        return executions

    def _stalls(self, state: State) -> dict[int, int]:
        cycles = self.stalls[state::STALL_STATES]
        return {2 * slot: int(cycles[slot]) for slot in np.flatnonzero(cycles).tolist()}


class Timeline(Sequence[Span]):
    """`changes` are an activity's, and the last lasts until `end`. Idle time has no span."""

    def __init__(self, changes: bytes, start: int, end: int, running: str) -> None:
        self._changes, self._start, self._end, self._running = changes, start, end, running

    @functools.cached_property
    def _spans(self) -> list[Span]:
        names = {state: state.name.lower() for state in State} | {State.RUNNING: self._running}
        changes = [divmod(each, 1 << STATE_BITS) for each in memoryview(self._changes).cast("q")]
        return [
            Span(start - self._start, end - self._start, names[State(state)])
            for (start, state), (end, _) in pairwise([*changes, (self._end, 0)])
            if state != State.IDLE and end > start
        ]

    def __getitem__(self, index: Any) -> Any:
        return self._spans[index]

    def __iter__(self) -> Iterator[Span]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._spans == list(other)

    def __repr__(self) -> str:
        return repr(self._spans)
