"""Registers for a pipelined loop. A register is free until the very cycle that a write lands."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from aieplug.compiler.codegen.machine.code import Cell, Var
from aieplug.compiler.codegen.pipelining.body import LoopBody
from aieplug.compiler.codegen.pipelining.modulo import ModuloScheduler, Schedule

Assignment = dict[Var, list[str]]  # iteration `i` uses register `i` modulo their number
_ALWAYS = -1


class Shortage(Exception):
    def __init__(self, var: Var) -> None:
        self.var = var


class _Registers:
    """When each unit is taken, as bits. A lasting variable has its register to itself."""

    def __init__(self, body: LoopBody) -> None:
        self._body, self._units = body, body.target.units
        self.busy: defaultdict[str, int] = defaultdict(int)
        self.assigned = {var: [var.pinned] for var in body.variables if var.pinned}
        for var in (*self.assigned, *body.passing):
            self.busy.update(dict.fromkeys(self._units[min(var.allowed)], _ALWAYS))

    def vacant(self, var: Var, masks: Sequence[int]) -> Sequence[str]:
        names = self._body.target.in_order(var.allowed)
        for part, mask in enumerate(masks):
            names = [name for name in names if not self.busy[self._units[name][part]] & mask]
        if not names:
            raise Shortage(var)
        return names

    def take(self, var: Var, name: str, masks: Sequence[int]) -> None:
        self.assigned.setdefault(var, []).append(name)
        for unit, mask in zip(self._units[name], masks, strict=True):
            self.busy[unit] |= mask

    def pack(self, wanted: Sequence[tuple[Var, Sequence[int]]]) -> Assignment:
        """The lasting variables, and these. Large and choosy ones go first."""
        hints = self._body.hints
        lasting = [(var, [_ALWAYS] * var.size) for var in self._body.lasting]
        lasting.sort(key=lambda each: each[0] not in hints)
        for var, masks in sorted(
            [*lasting, *wanted], key=lambda x: (-x[0].size, len(x[0].allowed))
        ):
            names = self.vacant(var, masks)
            self.take(var, hints[var] if hints.get(var) in names else names[0], masks)
        return self.assigned


def after_scheduling(body: LoopBody, scheduler: ModuloScheduler, schedule: Schedule) -> Assignment:
    ii, times = schedule.ii, schedule.times
    owners = {cell: var for var in body.local for cell in var.whole.cells}
    copies = dict.fromkeys(body.local, 1)
    for source, lag in body.delayed.values():
        copies[source] = max(copies[source], lag)
    for edge in scheduler.edges:
        if edge.distance and isinstance(edge.cell, int) and (var := owners.get(edge.cell)):
            while (
                times[edge.sink] + (copies[var] - edge.lag) * ii - times[edge.source] < edge.latency
            ):
                copies[var] *= 2
    period = ii * max(copies.values(), default=1)
    spans = _lifetimes(scheduler, times)

    kept = {source for source, _ in body.delayed.values()}  # from before the loop to after it

    def cycles(cell: int, copy: int, count: int) -> int:
        if owners[cell] in kept:
            return (1 << period) - 1
        first, last = spans.get(cell, (0, -1))
        mask = 0
        for shift in range(copy * ii, period, count * ii):
            mask |= (1 << min(last + 1 - first, period)) - 1 << (first + shift) % period
        return (mask | mask >> period) & (1 << period) - 1

    wanted = [
        (var, [cycles(cell, copy, copies[var]) for cell in var.whole.cells])
        for var in sorted(body.local, key=lambda var: _start(var, spans) % ii)
        for copy in range(copies[var])
    ]
    try:
        found = _Registers(body).pack(wanted)
    except Shortage:
        found = _Registers(body).pack(sorted(wanted, key=lambda x: -max(map(int.bit_count, x[1]))))
    for var, (source, lag) in body.delayed.items():
        found[var] = found[source][-lag:] + found[source][:-lag]
    return found


def _start(var: Var, spans: Mapping[Cell, tuple[int, int]]) -> int:
    return min((spans[cell][0] for cell in var.whole.cells if cell in spans), default=0)


def _lifetimes(scheduler: ModuloScheduler, times: Sequence[int]) -> dict[Cell, tuple[int, int]]:
    spans: dict[Cell, tuple[int, int]] = {}
    for node, time in zip(scheduler.nodes, times, strict=True):
        for cell, read in node.reads:
            if cell in spans:
                spans[cell] = spans[cell][0], max(spans[cell][1], time + read.stage - 1)
        for cell, write in node.writes:
            lands = time + write.stage
            first, last = spans.get(cell, (lands - (write.any_bypass is not None), lands))
            spans[cell] = first, max(last, lands)
    return spans


def in_turn(body: LoopBody) -> Assignment:
    """Before scheduling: each variable takes the register that has been idle longest."""
    spans: dict[Cell, tuple[int, int]] = {}
    sums: dict[Var, Var] = {}
    for index, op in enumerate(body.ops):
        for cell in (cell for reg in op.uses() for cell in reg.cells if cell in spans):
            spans[cell] = spans[cell][0], max(spans[cell][1], index - 1)
        for cell in (cell for reg in op.definitions() for cell in reg.cells):
            spans[cell] = spans.get(cell, (index, index))[0], index
        if "acc" in op.inputs:
            sums[op.reg("dst").var] = op.reg("acc").var
    registers, target = _Registers(body), body.target
    assigned = registers.pack(())
    for var in sorted(body.local, key=lambda var: _start(var, spans)):
        ends = [spans.get(cell, (0, -1)) for cell in var.whole.cells]
        masks = [(1 << last + 1) - (1 << first) for first, last in ends]
        names = registers.vacant(var, masks)
        same = [name for name in assigned.get(sums.get(var, var), ()) if name in names]
        cheap = same or [name for name in names if name not in target.costly] or names
        idle_since = {
            x: max(registers.busy[unit].bit_length() for unit in target.units[x]) for x in cheap
        }
        registers.take(var, min(cheap, key=idle_since.__getitem__), masks)
    return assigned
