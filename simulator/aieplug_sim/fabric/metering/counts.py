"""A timed run's raw counters. They become a profile's mappings when those are read."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.isa import load_isa
from aieplug.profile import ProgramProfile
from aieplug_sim.fabric.engine.timed.records import STALL_STATES, State

Numbers = NDArray[np.int64]
CAUSES = {
    state: state.name.lower() for state in (State.LOCK, State.STREAM, State.CASCADE, State.MEMORY)
}


def as_numbers(array: Any, count: int) -> Numbers:
    """A view of the start of a record's array."""
    return np.frombuffer(array, np.int64, count)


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
    stalls: Counter[int]  # by their index in a meter's

    def __add__(self, later: ProgramCounts) -> ProgramCounts:
        steps, stalls = _sum(self.steps, later.steps), self.stalls + later.stalls
        return ProgramCounts(self.isa_name, self.code, steps, stalls)

    def without_waits(self) -> ProgramCounts:
        stalls = Counter({index: self.stalls[index] for index in self.indices(State.MEMORY)})
        return replace(self, stalls=stalls)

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

    def indices(self, state: State) -> list[int]:
        """Of the stalls in that state."""
        return [index for index in self.stalls if index % STALL_STATES == state]

    def _stalls(self, state: State) -> dict[int, int]:
        indices = sorted(index for index in self.indices(state) if self.stalls[index])
        return {2 * (index // STALL_STATES): self.stalls[index] for index in indices}


@dataclass(frozen=True)
class Work:
    """What a core did in some stretch of time."""

    bundles: int
    memory_stalls: int
    programs: list[ProgramCounts]
    loaded: int  # bytes
    stored: int
    macs: Counter[str]

    @property
    def cycles(self) -> int:
        return self.bundles + self.memory_stalls

    def __add__(self, later: Work) -> Work:
        return Work(
            self.bundles + later.bundles,
            self.memory_stalls + later.memory_stalls,
            by_program([*self.programs, *later.programs]),
            self.loaded + later.loaded,
            self.stored + later.stored,
            self.macs + later.macs,
        )


def by_program(counts: Iterable[ProgramCounts]) -> list[ProgramCounts]:
    """With those of the same code added up."""
    sums: dict[bytes, ProgramCounts] = {}
    for each in counts:
        sums[each.code] = sums[each.code] + each if each.code in sums else each
    return list(sums.values())


def shorten_waits(programs: Iterable[ProgramCounts], state: State, cycles: int) -> None:
    """Take cycles from the bundles that waited longest in that state."""
    for program in programs if cycles else ():
        for index in sorted(program.indices(state), key=program.stalls.__getitem__, reverse=True):
            cut = min(cycles, program.stalls[index])
            program.stalls[index] -= cut
            cycles -= cut
