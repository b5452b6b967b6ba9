"""Finds the best schedule and registers for the body of a hardware loop.

At each II it first schedules freely and then looks for registers. Where they are scarce, it does
better to deal them out in program order, and to schedule within the reuse that this implies.
"""

from contextlib import suppress
from typing import NamedTuple

from aieplug.compiler.codegen.bundling.dependences import Node, delay_edges
from aieplug.compiler.codegen.machine.code import Cell, Op
from aieplug.compiler.codegen.pipelining.body import LoopBody
from aieplug.compiler.codegen.pipelining.delays import without_carried_copies
from aieplug.compiler.codegen.pipelining.floors import resource_floor
from aieplug.compiler.codegen.pipelining.modulo import ModuloScheduler, Schedule
from aieplug.compiler.codegen.pipelining.rotation import (
    Assignment,
    Shortage,
    after_scheduling,
    in_turn,
)
from aieplug.compiler.codegen.registers.allocator import assign

# Beyond these, a prologue and an epilogue cost more program memory and time than they are worth.
_MOST_OPS = 360
_MOST_II = 160
_TOO_LONG = "its body is too long"
_MOST_BUNDLES = 96  # of a body that is unrolled for its lifetimes' sake
_MOST_COPIES = 4
_SHORT_BODY = 48  # instructions: it is quick to try the same II again with one invariant fewer
_VARIANT_TRIES = 3
_EFFORT = 400  # instructions placed for each II, over all attempts


class Pipeline(NamedTuple):
    body: LoopBody
    schedule: Schedule
    registers: Assignment
    floor: int

    @property
    def unrolled(self) -> int:
        return max(map(len, self.registers.values()), default=1)


class Unsuitable(Exception):
    """Why a loop is left to the ordinary scheduler."""


def find_pipeline(body: LoopBody) -> Pipeline:
    if not 0 < len(body.ops) <= _MOST_OPS:
        raise Unsuitable(_TOO_LONG if body.ops else "its body is empty")
    variant = without_carried_copies(body)
    plain = _first_pipeline(body)
    if variant and variant.ops:
        scheduler = _scheduler(variant, variant.ops)
        for ii in range(scheduler.floor, plain.schedule.ii)[:_VARIANT_TRIES]:
            with suppress(Shortage):
                if found := _freely(variant, scheduler, ii):
                    return Pipeline(variant, *found, scheduler.floor)
    return plain


def _attempts(body: LoopBody) -> int:
    return min(12, max(2, _EFFORT // len(body.ops)))


def _freely(
    body: LoopBody, scheduler: ModuloScheduler, ii: int
) -> tuple[Schedule, Assignment] | None:
    """A schedule that is made first, and then given registers."""
    for copies in (1, 2, _MOST_COPIES):
        small, shortage = copies == 1 or copies * ii <= _MOST_BUNDLES, None
        for schedule in scheduler.attempts(ii, copies, _attempts(body)) if small else ():
            try:
                return schedule, after_scheduling(body, scheduler, schedule)
            except Shortage as error:
                shortage = error
        if shortage:  # longer lifetimes would not help
            raise shortage
    return None


def _first_pipeline(body: LoopBody) -> Pipeline:
    floor, search = resource_floor([Node(op, body.target) for op in body.ops]), _Search(body)
    ii = first = search.least_ii()
    while ii <= _MOST_II:
        if found := search.schedule(ii):
            return Pipeline(body, *found, floor)
        following = ii + 1 + (ii - first) // 4 + ii // 32
        evictions = range(1 + len(body.ops) // 64 if search.short else 0)
        if sum(body.evict_invariant(search.short) for _ in evictions):
            search = _Search(body)
            following = max(ii if len(body.ops) <= _SHORT_BODY else following, search.free.floor)
        ii = following
    raise Unsuitable(_TOO_LONG)


def _scheduler(body: LoopBody, ops: list[Op]) -> ModuloScheduler:
    target = body.target
    nodes = [Node(op, target) for op in ops]
    rotating = {cell for var in body.local for cell in var.whole.cells}
    read: set[Cell] = {cell for node in nodes for cell, _ in node.reads}
    # Results that nobody wants, such as the mask of a maximum, may land in any order.
    pinned = (var.pinned for var in body.variables if var.pinned)
    unread = {unit for name in pinned for unit in target.units[name]} - read
    unread -= {unit for var in body.passing for unit in target.units[min(var.allowed)]}
    sources: dict[Cell, tuple[Cell, int]] = {
        cell: (original, lag)
        for var, (source, lag) in body.delayed.items()
        for cell, original in zip(var.whole.cells, source.whole.cells, strict=True)
    }
    return ModuloScheduler(nodes, rotating, unread, delay_edges(nodes, sources))


class _Search:
    def __init__(self, body: LoopBody) -> None:
        self._body, self.short = body, ""
        while crowded := body.crowded_file():
            self._relieve(crowded)
        while True:
            try:
                self._dealt = in_turn(body)
                break
            except Shortage as shortage:
                self._relieve(shortage.var.file)
        self.free = _scheduler(body, body.ops)
        self._bound: ModuloScheduler | None = None

    def _relieve(self, file: str) -> None:
        if not (self._body.evict_invariant(file) or self._body.evict_local(file)):
            raise Unsuitable(f"it carries more values than there are {file} registers")
        if len(self._body.ops) > _MOST_OPS:
            raise Unsuitable(_TOO_LONG)

    def least_ii(self) -> int:
        def allows(ii: int) -> bool:
            return self.free.distances(ii, _MOST_COPIES) is not None

        low, step = self.free.floor - 1, 1
        while not allows(low + step):
            low, step = low + step, 2 * step
        while step > 1:
            step //= 2
            low += 0 if allows(low + step) else step
        return low + 1

    def schedule(self, ii: int) -> tuple[Schedule, Assignment] | None:
        self.short = ""
        try:
            if free := _freely(self._body, self.free, ii):
                return free
        except Shortage as shortage:
            self.short = shortage.var.file
        if not self._bound:
            names = {var: name for var, [name] in self._dealt.items()}
            ops = [assign(self._body.target, op, names) for op in self._body.ops]
            self._bound = _scheduler(self._body, ops)
        found = next(self._bound.attempts(ii, 1, _attempts(self._body)), None)
        return (found, self._dealt) if found else None
