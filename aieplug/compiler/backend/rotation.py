"""Registers for a modulo schedule. A register is free until the very cycle that a write lands."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

from aieplug.compiler.backend.machine import Cell, Var
from aieplug.compiler.backend.modulo import ModuloScheduler, Schedule
from aieplug.compiler.backend.target import Target

Assignment = dict[Var, list[str]]  # iteration `i` uses register `i` modulo their number


class Shortage(Exception):
    def __init__(self, var: Var) -> None:
        self.var = var


def assign_registers(
    target: Target,
    scheduler: ModuloScheduler,
    schedule: Schedule,
    lasting: Sequence[Var],
    local: Sequence[Var],
    hints: Mapping[Var, str],
    reserved: Set[str],
) -> Assignment:
    """A lasting variable has its register to itself. Pinned ones have the `reserved` units."""
    ii, times = schedule.ii, schedule.times
    owners = {cell: var for var in local for cell in var.whole.cells}
    copies = dict.fromkeys(local, 1)
    for edge in scheduler.edges:
        if edge.distance and isinstance(edge.cell, int) and (var := owners.get(edge.cell)):
            while times[edge.sink] + copies[var] * ii - times[edge.source] < edge.latency:
                copies[var] *= 2
    period = ii * max(copies.values(), default=1)
    spans = _lifetimes(scheduler, times)
    everything = (1 << period) - 1

    def cycles(cell: int, copy: int, count: int) -> int:
        if cell not in spans:
            return 0
        first, last = spans[cell]
        mask = 0
        for shift in range(copy * ii, period, count * ii):
            mask |= (1 << min(last + 1 - first, period)) - 1 << (first + shift) % period
        return (mask | mask >> period) & everything

    def start(var: Var) -> int:
        return min((spans[cell][0] for cell in var.whole.cells if cell in spans), default=0)

    fixed = [
        (var, [everything] * var.size) for var in sorted(lasting, key=lambda x: x not in hints)
    ]
    wanted = [
        (var, [cycles(cell, copy, copies[var]) for cell in var.whole.cells])
        for var in sorted(local, key=lambda var: start(var) % ii)
        for copy in range(copies[var])
    ]
    try:
        return _pack(target, fixed + wanted, hints, dict.fromkeys(reserved, everything))
    except Shortage:
        wanted.sort(key=lambda each: -max(mask.bit_count() for mask in each[1]))
        return _pack(target, fixed + wanted, {}, dict.fromkeys(reserved, everything))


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


def _pack(
    target: Target,
    wanted: list[tuple[Var, list[int]]],
    hints: Mapping[Var, str],
    reserved: Mapping[str, int],
) -> Assignment:
    """Large and choosy variables go first, and small ones fill the gaps."""
    busy, result = defaultdict(int, reserved), Assignment()
    for var, masks in sorted(wanted, key=lambda each: (-each[0].size, len(each[0].allowed))):
        hinted = [hints[var]] if hints.get(var) in var.allowed else []
        for name in (*hinted, *target.in_order(var.allowed)):
            pairs = list(zip(target.units[name], masks, strict=True))
            if not any(busy[unit] & mask for unit, mask in pairs):
                break
        else:
            raise Shortage(var)
        result.setdefault(var, []).append(name)
        for unit, mask in pairs:
            busy[unit] |= mask
    return result
