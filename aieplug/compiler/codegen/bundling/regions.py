"""List scheduling of straight code, around the loops and in the delay slots that border it."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from aieplug.compiler.codegen.bundling.dependences import (
    Node,
    edges,
    memory_latency,
    read_after_write,
    write_after_read,
    write_after_write,
)
from aieplug.compiler.codegen.bundling.timeline import HORIZON, Placed, Reservations, Timeline
from aieplug.compiler.codegen.machine.aliasing import may_meet
from aieplug.compiler.codegen.machine.code import Cell, Kind, Op
from aieplug.compiler.codegen.machine.target import Target, Touch

_LOOP_REGISTERS = ("lc", "ls", "le")
_FIRST_MEMORY_STAGE = 5
_MOST_SHRUNK = 16  # instructions


def setup_bundles(target: Target) -> int:
    """The full bundles that must lie between a loop's set-up and its last bundle."""
    return target.isa.limits["loop_setup_bytes"] // target.isa.formats[-1].size


def jump_timeline(target: Target, op: Op) -> Timeline:
    node = Node(op, target)
    return Timeline([Placed(0, node, node.shape.options[0])], 1 + target.isa.branch_delay)


class _Fixed:
    """Instructions whose times are settled, indexed by what they touch."""

    def __init__(self, placed: Sequence[Placed]) -> None:
        self.placed = placed
        self._accesses = [(each, each.node.op.memory) for each in placed if each.node.op.memory]
        self._barriers = [each for each in placed if each.node.op.kind == Kind.BARRIER]
        self._reads: dict[Cell, list[tuple[int, Touch]]] = {}
        self._writes: dict[Cell, list[tuple[int, Touch]]] = {}
        for time, node, _ in placed:
            for index, touches in ((self._reads, node.reads), (self._writes, node.writes)):
                for cell, touch in touches:
                    index.setdefault(cell, []).append((time, touch))

    def _others(self, node: Node) -> list[Placed]:
        """The accesses that `node`'s may meet."""
        own = node.op.memory
        return [each for each, memory in self._accesses if may_meet(own, memory)] if own else []

    def earliest(self, node: Node) -> int:
        """When `node` may issue if it follows them all."""
        times = [time + memory_latency(other, node) for time, other, _ in self._others(node)]
        for cell, read in node.reads:
            times += [time + read_after_write(x, read) for time, x in self._writes.get(cell, ())]
        for cell, write in node.writes:
            times += [time + write_after_write(x, write) for time, x in self._writes.get(cell, ())]
            times += [time + write_after_read(x, write) for time, x in self._reads.get(cell, ())]
        passed = self.placed if node.op.kind == Kind.BARRIER else self._barriers
        times += [each.time + 1 for each in passed]
        return max([0, *times])

    def leads(self, node: Node) -> list[int]:
        """How long before their time 0 `node` must issue if it precedes them all."""
        leads = [memory_latency(node, other) - time for time, other, _ in self._others(node)]
        for cell, write in node.writes:
            leads += [read_after_write(write, x) - time for time, x in self._reads.get(cell, ())]
            leads += [write_after_write(write, x) - time for time, x in self._writes.get(cell, ())]
        for cell, read in node.reads:
            leads += [write_after_read(read, x) - time for time, x in self._writes.get(cell, ())]
        return leads


class Region:
    """Code between the loop that ends `above` and the loop or the jump that starts `below`."""

    def __init__(self, target: Target, ops: Sequence[Op], above: Timeline, below: Timeline) -> None:
        self._target, self._below = target, below
        self._nodes = [Node(op, target) for op in ops]
        tail = above.between(above.resume - HORIZON, 1 << 30)
        self._top = _Fixed([each._replace(time=each.time - above.resume) for each in tail])
        self._bottom = _Fixed(below.between(0, below.start + HORIZON))
        self._successors: list[list[tuple[int, int]]] = [[] for _ in ops]
        self._predecessor_counts = [0] * len(ops)
        for edge in edges(self._nodes):
            self._successors[edge.source].append((edge.sink, edge.latency))
            self._predecessor_counts[edge.sink] += 1
        self._earliest = [self._top.earliest(node) for node in self._nodes]
        self._leads = [self._lead(node) for node in self._nodes]
        self._heights = list(self._leads)
        for index in reversed(range(len(ops))):
            onward = (self._heights[sink] + latency for sink, latency in self._successors[index])
            self._heights[index] = max([self._heights[index], *onward])

    def _lead(self, node: Node) -> int:
        below, op = self._below, node.op
        end = below.start + below.period
        leads = [1 - below.start, node.shape.span - end, *self._bottom.leads(node)]
        if stages := node.shape.memory_stages:
            leads.append(stages[-1] - _FIRST_MEMORY_STAGE + 1 - end)
        if op.operands.get("dst") in _LOOP_REGISTERS:
            leads.append(setup_bundles(self._target) + 2 - end)
        if op.kind == Kind.BARRIER:
            leads.append(0)
        return max(leads)

    def schedule(self) -> tuple[list[Placed], int]:
        """All that issues up to the start of the loop below, or to the end of the delay slots."""
        least = max([0, *(time + self._lead(node) for time, node, _ in self._top.placed)])
        placed, table = self._place(self._reserve(None))
        least = max([least, *(x.time + lead for x, lead in zip(placed, self._leads, strict=True))])
        for origin in count(least):
            if self._has_room(table, origin):
                break
            if self._has_room(self._reserve(None), origin):
                other, _ = self._place(self._reserve(origin))
                if all(x.time + lead <= origin for x, lead in zip(other, self._leads, strict=True)):
                    placed = other
                    break
        if self._is_short_call():
            self._shrink(placed, origin)
        placed += [each for each in self._top.placed if each.time >= 0]
        head = self._below.between(0, self._below.start)
        return placed + [x._replace(time=x.time + origin) for x in head], origin + self._below.start

    def _is_short_call(self) -> bool:
        is_call = any(each.node.op.kind == Kind.CALL for each in self._bottom.placed)
        return is_call and len(self._nodes) <= _MOST_SHRUNK and not self._top.placed

    def _shrink(self, placed: list[Placed], origin: int) -> None:
        """Moves instructions to where they take fewest bytes. A call's delay slots leave room."""
        fixed = [each._replace(time=each.time + origin) for each in self._bottom.placed]
        for index, node in [*enumerate(self._nodes)][::-1] * 2:
            others = [*placed[:index], *placed[index + 1 :], *fixed]
            table, slots = Reservations(), defaultdict[int, frozenset[str]](frozenset)
            for time, _, option in others:
                table.claim(option, time)
                slots[time] |= {option.form.slot}
            after = (
                placed[source].time + latency
                for source, successors in enumerate(self._successors)
                for sink, latency in successors
                if sink == index
            )
            before = (placed[sink].time - latency for sink, latency in self._successors[index])
            size = self._target.bundle_size
            growth = {
                Placed(time, node, option): (
                    size(slots[time] | {option.form.slot}) - size(slots[time]),
                    size(slots[time]),
                )
                for time in range(max([0, *after]), min([origin - self._leads[index], *before]) + 1)
                for option in node.shape.options
                if table.is_free(option, time)
            }
            placed[index] = min(growth, key=growth.__getitem__)

    def _has_room(self, table: Reservations, origin: int) -> bool:
        return all(table.is_free(option, origin + time) for time, _, option in self._bottom.placed)

    def _reserve(self, origin: int | None) -> Reservations:
        table = Reservations()
        for time, _, option in self._top.placed:
            table.claim(option, time)
        if origin is not None:
            for time, _, option in self._bottom.placed:
                table.claim(option, origin + time)
        return table

    def _place(self, table: Reservations) -> tuple[list[Placed], Reservations]:
        earliest, waiting = list(self._earliest), list(self._predecessor_counts)
        ready = sorted((-self._heights[index], index) for index, x in enumerate(waiting) if not x)
        placed: dict[int, Placed] = {}
        while ready:
            index = heapq.heappop(ready)[1]
            node = self._nodes[index]
            trials = ((t, x) for t in count(earliest[index]) for x in node.shape.options)
            time, option = next(each for each in trials if table.is_free(each[1], each[0]))
            table.claim(option, time)
            placed[index] = Placed(time, node, option)
            for sink, latency in self._successors[index]:
                earliest[sink] = max(earliest[sink], time + latency)
                waiting[sink] -= 1
                if not waiting[sink]:
                    heapq.heappush(ready, (-self._heights[sink], sink))
        return [placed[index] for index in range(len(placed))], table
