"""Modulo scheduling: a cycle for each instruction, so that iterations can start every II."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from aieplug.compiler.codegen.bundling.dependences import Edge, Node, edges
from aieplug.compiler.codegen.bundling.timeline import Reservations
from aieplug.compiler.codegen.machine.code import Cell
from aieplug.compiler.codegen.machine.target import SLOTS, Option
from aieplug.compiler.codegen.pipelining.floors import (
    certain_claims,
    resource_floor,
    slots_of,
    with_banks,
)

Matrix = NDArray[np.int32]
_FAR = 1 << 24


class Schedule:
    def __init__(self, ii: int, times: list[int], options: list[Option]) -> None:
        self.ii, self.options = ii, options
        first = min(times)
        self.times = [time - first for time in times]

    @property
    def stages(self) -> int:
        return max(self.times) // self.ii + 1


class ModuloScheduler:
    """`rotating` cells may have a different register in each of several successive iterations."""

    def __init__(
        self, nodes: Sequence[Node], rotating: Set[Cell], unread: Set[Cell], more: Iterable[Edge]
    ) -> None:
        self.nodes, self._rotating = nodes, rotating
        self.edges = [each for each in edges(nodes, looping=True) if each.cell not in unread]
        self.edges += more
        self._options = with_banks(nodes)
        self._later: list[set[int]] = [set() for _ in nodes]
        self._feeds = [False] * len(nodes)
        forward = [each for each in self.edges if not each.distance]
        for edge in forward:
            self._later[edge.source].add(edge.sink)
        self._sooner: list[list[int]] = [[] for _ in nodes]
        for index, later in enumerate(self._later):
            for sink in later:
                self._sooner[sink].append(index)
        self._depths = self._longest_paths(forward, 0, 1)
        self._earliest = self._depths.max(axis=0)
        flow = [each for each in forward if each.carries_value]
        for edge in flow:
            self._feeds[edge.source] = True
        self._flow = self._longest_paths(flow, 0, 1)
        self._demand = Counter(bit for each in self._options for bit in certain_claims(each))
        self.floor = resource_floor(nodes)

    def _longest_paths(self, edges: Sequence[Edge], ii: int, copies: int) -> Matrix:
        count = len(self.nodes)
        direct: dict[tuple[int, int], int] = {(index, index): 0 for index in range(count)}
        for source, sink, latency, distance, cell, _, lag in edges:
            weight = latency - ii * (distance * (copies if cell in self._rotating else 1) - lag)
            direct[source, sink] = max(weight, direct.get((source, sink), weight))
        paths = np.full((count, count), -_FAR, np.int32)
        paths[tuple(zip(*direct, strict=True))] = list(direct.values())
        for via in range(count):
            if paths[via, via] > 0:
                break
            np.maximum(paths, paths[:, via, None] + paths[via], out=paths)
        return paths

    def distances(self, ii: int, copies: int) -> Matrix | None:
        """The least time from each instruction to each other. None if a recurrence is too long."""
        paths = self._longest_paths(self.edges, ii, copies)
        return None if paths.diagonal().max() > 0 else paths

    def attempts(self, ii: int, copies: int, count: int) -> Iterator[Schedule]:
        """Whatever finds no place in one attempt is placed sooner in the next of its kind."""
        if (paths := self.distances(ii, copies)) is None:
            return
        size, chance = len(self.nodes), random.Random(ii)
        orders = [[float(each) for each in range(size)], [float(each) for each in self._earliest]]
        for attempt in range(count):
            urgency = orders[attempt % 2]
            outcome = self._place(ii, paths, urgency)
            if isinstance(outcome, Schedule):
                yield outcome
                urgency[:] = [each + chance.uniform(-2, 2) for each in urgency]
            else:
                for index in np.flatnonzero(self._depths[outcome] > -_FAR // 2):
                    urgency[index] += chance.uniform(1, 2 + attempt)

    def _place(self, ii: int, paths: Matrix, urgency: list[float]) -> Schedule | int:
        """From the last instruction to the first, each as late as it can be: short lifetimes."""
        size = len(self.nodes)
        low, high = np.full(size, -_FAR, np.int32), np.full(size, _FAR, np.int32)
        needed = high.copy()  # when each value must be made, for the uses placed so far
        table, times, chosen = Reservations(ii), [0] * size, [each[0] for each in self._options]
        spare = {1 << slot: ii - self._demand[1 << slot] for slot in range(len(SLOTS))}
        waiting = [len(each) for each in self._later]
        ready = [index for index in range(size) if not waiting[index]]
        while ready:
            index = max(ready, key=urgency.__getitem__)
            ready.remove(index)
            options = self._options[index]
            if len(options) > 1:
                options = sorted(options, key=lambda each: -spare.get(slots_of(each), 0))
                options = [each for each in options if spare.get(slots_of(each), 1) > 0] or options
            cycles = islice(
                self._cycles(index, int(low[index]), int(high[index]), needed, ii), 2 * ii
            )
            found = next(((t, x) for t in cycles for x in options if table.is_free(x, t)), None)
            if found is None:
                return index
            time, option = times[index], chosen[index] = found
            table.claim(option, time)
            if len(self._options[index]) > 1 and slots_of(option) in spare:
                spare[slots_of(option)] -= 1
            np.maximum(low, time + paths[index], out=low)
            np.minimum(high, time - paths[:, index], out=high)
            np.minimum(needed, time - self._flow[:, index], out=needed)
            for each in self._sooner[index]:
                waiting[each] -= 1
                ready += [each] * (not waiting[each])
        return self._turned(Schedule(ii, times, chosen))

    def _turned(self, schedule: Schedule) -> Schedule:
        """Silicon can lose a byte or half-word store that is in a loop's last bundle."""
        for node, time in zip(self.nodes, schedule.times, strict=True):
            if len(node.shape.memory_stages) > 1 and (time + 1) % schedule.ii == 0:
                schedule.times = [each + 1 for each in schedule.times]
                break
        return schedule

    def _cycles(self, index: int, low: int, high: int, needed: Matrix, ii: int) -> Iterator[int]:
        if self._feeds[index]:
            return iter(range(high, low - 1, -1))
        known = (needed < _FAR // 2) & (self._flow[:, index] > -_FAR // 2)
        if not known.any():
            best = max(low, min(high, int(self._earliest[index])))
            return chain(range(best, max(low - 1, best - ii), -1), range(best + 1, high + 1))
        best = max(low, min(high, int((needed + self._flow[:, index])[known].max())))
        return chain(range(best, min(high + 1, best + ii)), range(best - 1, low - 1, -1))
