"""Outputs into which all items accumulate, so that pieces' results can be combined."""

from typing import Any, Literal

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.packetizer.analysis import Obstacle
from aieplug.compiler.packetizer.analysis.facts import accessed_type
from aieplug.compiler.packetizer.analysis.reductions import (
    IDEMPOTENT,
    can_start_anew,
    operations_in,
    partial_results,
)
from aieplug.compiler.packetizer.pieces.split_loop import SplitLoop

Combination = Literal["add", "multiply", "min", "max", "and", "or", "xor"]
_INTEGERS: dict[str, Combination] = {
    "add": "add",
    "mul": "multiply",
    "and": "and",
    "or": "or",
    "xor": "xor",
}
_COMBINATIONS: dict[str, dict[str, Combination]] = {  # by NumPy's kind of type
    "i": _INTEGERS | {"smin": "min", "smax": "max"},
    "u": _INTEGERS | {"umin": "min", "umax": "max"},
}
_FLOATS: dict[str, Combination] = {"fadd": "add", "minimum": "min", "maximum": "max"}
_FLOATS |= {"least": "min", "greatest": "max"}


class Combinations:
    def __init__(self, items: SplitLoop) -> None:
        self.facts, self.loop, self.counter = items.facts, items.loop, items.counter
        self.homes = items.homes
        self.reduced: set[ir.Value] = set()  # the partial results of all that were found

    def _ends_in(self, phi: ir.Instruction, stores: list[ir.Instruction]) -> bool:
        """Whether the stores, after the loop, are of this accumulator's last value."""
        last = phi.incoming(self.loop.latches[0])
        return phi not in self.counter.steps and all(
            it.operands[0] is last and it not in self.counter.inside for it in stores
        )

    def _may_repeat(self, it: ir.Instruction, chain: set[ir.Value], operations: set[str]) -> bool:
        """Every piece runs what is outside the loop, so that may add only the piece's own total."""
        if it in self.counter.inside or it.op in ("load", "phi"):
            return True
        added = set(it.operands) - chain
        totals = (
            phi for phi in self.loop.header.phis if phi.incoming(self.loop.latches[0]) in added
        )
        if (phi := next(totals, None)) is None:
            return operations <= IDEMPOTENT
        others = [each for each in self.homes if each is not it and each is not phi]
        total, start = partial_results([phi], others), phi.incoming(self.loop.entries[0])
        try:
            found = operations_in(total, others)
        except Obstacle:
            return False
        self.reduced |= total
        is_alike = found == operations and total <= self.counter.inside
        return is_alike and all(can_start_anew(each, start) for each in found)

    def find(self, accesses: list[ir.Instruction], dtype: np.dtype[Any]) -> Combination | None:
        """The one operation, if every access is part of `a[k] = a[k] op x`, or stores a total
        that the loop made."""
        places: dict[object, list[ir.Instruction]] = {}
        for it in accesses:
            form = self.facts.form(it.operands[-1])
            places.setdefault((form.variable_part, form.constant), []).append(it)
        operations: set[str] = set()
        for group in places.values():
            found = self._operations_on(group)
            if found is None or (len(places) > 1 and self._is_interrupted(group, accesses)):
                return None
            operations |= found
        if len(operations) != 1 or any(accessed_type(it).size != dtype.itemsize for it in accesses):
            return None
        return _COMBINATIONS.get(dtype.kind, _FLOATS).get(operations.pop())

    def _is_interrupted(self, group: list[ir.Instruction], accesses: list[ir.Instruction]) -> bool:
        """Whether another update, perhaps of the same element, comes between its accesses."""
        if self.counter.inside.isdisjoint(self.facts.form(group[0].operands[-1]).terms):
            return False
        order = [it for it in self.homes[group[0]].instructions if it in accesses]
        start = order.index(group[0])
        return order[start : start + len(group)] != group

    def _operations_on(self, group: list[ir.Instruction]) -> set[str] | None:
        """Those by which the accesses to one address accumulate, if they do nothing else."""
        loads, stores = ([it for it in group if it.op == op] for op in ("load", "store"))
        others = [it for it in self.homes if it not in stores]
        seeds = loads or [it for it in self.loop.header.phis if self._ends_in(it, stores)]
        chain = partial_results(seeds, others)
        if not all(it.operands[0] in chain and it.operands[1] not in chain for it in stores):
            return None
        try:
            found = operations_in(chain, [it for it in others if it not in seeds])
        except Obstacle:
            return None
        starts = [] if loads else [phi.incoming(self.loop.entries[0]) for phi in seeds]
        if not all(can_start_anew(each, start) for each in found for start in starts):
            return None
        if not all(self._may_repeat(it, chain, found) for it in others if it in chain):
            return None
        self.reduced |= chain
        return found
