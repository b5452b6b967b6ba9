"""Proves which part of each array a range of work items touches, so that it can run as a piece.

A kernel with no ids is split by the iterations of its loop, if it has just one outermost.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.packetizer import editing, ids
from aieplug.compiler.packetizer.facts import Counter, Facts, Memory, accessed_type
from aieplug.compiler.packetizer.folding import EXTREMES
from aieplug.compiler.packetizer.linear import Linear, atom
from aieplug.compiler.packetizer.preparation import improve, working_copy
from aieplug.compiler.packetizer.ranges import Range
from aieplug.compiler.packetizer.reductions import can_start_anew, operations_in, partial_results
from aieplug.compiler.packetizer.reshaping import exhaust, recompute_carried_values
from aieplug.compiler.packetizer.uniformity import Obstacle
from aieplug.log.layout import APPEND_FUNCTION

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


@dataclass(frozen=True)
class Reach:
    """Item i touches bytes from `stride * i + low` up to `stride * i + high`, or with no footprint
    any. It `fills` them if it writes all and reads none."""

    footprint: tuple[int, int, int] | None = None  # stride, low, high
    fills: bool = False
    reduction: Combination | None = None


@dataclass(frozen=True)
class Split:
    size: int
    granule: int  # pieces start at its multiples
    arrays: Mapping[int, Reach]  # by position among the arguments


def only_loop(function: ir.Function, memory: Memory) -> str | None:
    """Readies the one outermost loop, which must be counted, for splitting, and names it."""
    improve(function, memory)
    outermost = [loop for loop in ir.natural_loops(function) if not loop.parent]
    if len(outermost) != 1 or not Facts(function, memory).counter(outermost[0]):
        return None
    exhaust(recompute_carried_values, function, outermost[0].header.name, memory)
    return outermost[0].header.name


def find_split(kernel: ir.ScalarKernel, scalars: Mapping[int, int]) -> Split | None:
    """For these values of the integer arguments. None if the kernel must run as one piece."""
    function, memory = working_copy(kernel)
    name: str | None = f"{ids.ID_LOOP}.0"
    if kernel.size:
        ids.wrap_in_id_loops(function, kernel.size, memory, ranged=False, flatten=False)
    else:
        name = only_loop(function, memory)
    loop = editing.loop_named(function, name) if name else None
    if loop is None:
        return None
    granule = ids.granule(len(kernel.size) == 1 if kernel.size else not loop.children)
    given = {function.arguments[position]: value for position, value in scalars.items()}
    function.replace({k: ir.Constant(k.type, int(v)) for k, v in given.items() if k.type.is_int})
    editing.tidy(function)
    facts = Facts(function, memory)
    loop = next((each for each in facts.loops if each.header is loop.header), None)
    size = facts.constant_trips(loop) if loop else None
    counter = facts.counter(loop) if loop else None
    if not loop or not size or not counter:
        return None
    pieces = _Pieces(facts, loop, counter, size)
    arrays = {
        position: pieces.reach(argument, kernel.parameters[position].dtype)
        for position, argument in enumerate(function.arguments)
        if argument in memory.sizes
    }
    proven = {position: reach for position, reach in arrays.items() if reach}
    return Split(size, granule, proven) if proven == arrays and pieces.are_independent() else None


class _Pieces:
    def __init__(self, facts: Facts, loop: ir.Loop, counter: Counter, size: int) -> None:
        self.facts, self.loop, self.counter, self.size = facts, loop, counter, size
        self.homes, self.dominators = facts.function.homes(), ir.Dominators(facts.function)
        self.accesses = [it for it in self.homes if it.op in ("load", "store")]
        self.reduced: set[ir.Value] = set()

    def are_independent(self) -> bool:
        """Whether nothing but the arguments passes from one item to another. Ask this last."""
        for it in self.homes:
            if it.op in ("load", "store") or (it.op == "call" and it.has_effect):
                arrays = self.facts.may_touch(it)
                if arrays is None or (it.op == "call" and it not in self.counter.inside):
                    return False
                if it.op == "call" and any(isinstance(array, ir.Argument) for array in arrays):
                    return False
                if it.op == "call" and it.callee != APPEND_FUNCTION and not it.intrinsic:
                    return False
                if it.op == "store" and not all(map(self._is_argument_or_private, arrays)):
                    return False
        return all(
            phi in self.counter.steps or phi in self.reduced for phi in self.loop.header.phis
        )

    def _is_argument_or_private(self, array: ir.Value) -> bool:
        """A work item's local arrays are its own, and nothing reads a record of printf's back."""
        if not isinstance(array, ir.Instruction):
            return isinstance(array, ir.Argument)
        loads = (it for it in self._accesses_to(array) if it.op == "load")
        return self.loop.header.name.startswith(ids.ID_LOOP) or not any(loads)

    def _accesses_to(self, array: ir.Value) -> list[ir.Instruction]:
        return [it for it in self.accesses if array in (self.facts.may_touch(it) or ())]

    def reach(self, array: ir.Value, dtype: np.dtype[Any]) -> Reach | None:
        accesses = self._accesses_to(array)
        footprint = self._footprint(array, accesses)
        if all(it.op == "load" for it in accesses):
            return Reach(footprint)
        if footprint and footprint[2] - footprint[1] <= abs(footprint[0]):
            return Reach(footprint, self._fills(array, accesses, footprint))
        combination = self._combination(accesses, dtype)
        return Reach(reduction=combination) if combination else None

    def _offset(self, it: ir.Instruction, array: ir.Value) -> Linear:
        return self.facts.form(it.operands[-1]).plus(atom(array), -1)

    def _footprint(
        self, array: ir.Value, accesses: list[ir.Instruction]
    ) -> tuple[int, int, int] | None:
        found = [self._drift(self._offset(it, array)) for it in accesses]
        strides = {stride for stride, _ in found}
        if len(strides) != 1 or strides == {0} or not self.counter.inside.issuperset(accesses):
            return None
        low = min(span.low for _, span in found)
        ends = (
            span.high + accessed_type(it).size
            for it, (_, span) in zip(accesses, found, strict=True)
        )
        high = max(ends)
        return (strides.pop(), low, high) if high - low <= (self.facts.size(array) or 0) else None

    def _drift(self, form: Linear) -> tuple[int, Range]:
        """A stride, and the range of the form less that stride times the item's index."""
        stride, low, high = 0, form.constant, form.constant
        for value, scale in form.terms.items():
            step, span = self._drift_of(value)
            stride += scale * step
            low, high = (
                low + min(scale * end for end in span),
                high + max(scale * end for end in span),
            )
        return stride, Range(low, high)

    def _drift_of(self, value: ir.Value) -> tuple[int, Range]:
        if value in self.counter.steps:
            return self.counter.steps[value], self.facts.range_of(self.counter.starts[value])
        for loop in self.facts.loops:  # an inner counter that starts from the item's index
            counter, trips = self.facts.counter(loop), self.facts.constant_trips(loop)
            if counter and trips and value in counter.steps:
                step, span = self._drift(counter.starts[value])
                travel = counter.steps[value] * (trips - 1)
                return step, Range(span.low + min(travel, 0), span.high + max(travel, 0))
        if isinstance(value, ir.Instruction) and value.intrinsic in EXTREMES:
            index, limit = value.operands
            (step, span), bound = self._drift(self.facts.form(index)), self.facts.range(limit)
            least, most = sorted((0, step * (self.size - 1)))
            if (
                EXTREMES[value.intrinsic][0] == "s"
                or min(self.facts.range(index).low, bound.low) >= 0
            ):
                if value.intrinsic.endswith("max"):
                    return step, Range(span.low, max(span.high, bound.high - least))
                return step, Range(min(span.low, bound.low - most), span.high)
        return 0, self.facts.range(value)

    def _fills(
        self, array: ir.Value, stores: list[ir.Instruction], footprint: tuple[int, int, int]
    ) -> bool:
        stride, low, high = footprint
        if high - low != abs(stride) or any(it.op == "load" for it in stores):
            return False
        written = np.zeros(high - low, bool)
        for it in stores:
            offset, spread = self._offset(it, array), np.arange(accessed_type(it).size)
            block = self.homes[it]
            for loop in reversed([each for each in self.facts.loops if block in each.blocks]):
                counter, trips = self.facts.counter(loop), self.facts.constant_trips(loop)
                if not (counter and trips and self.dominators.dominates(block, loop.latches[0])):
                    break
                if loop is not self.loop:
                    spread = np.unique(
                        np.add.outer(counter.stride(offset) * np.arange(trips), spread)
                    )
                offset, block = counter.first(offset), loop.header
            else:
                returns = [self.homes[each] for each in self.homes if each.op == "ret"]
                if not offset.terms and all(
                    self.dominators.dominates(block, each) for each in returns
                ):
                    written[spread + offset.constant - low] = True
        return bool(written.all())

    def _ends_in(self, phi: ir.Instruction, stores: list[ir.Instruction]) -> bool:
        """Whether the stores, after the loop, are of this accumulator's last value."""
        last = phi.incoming(self.loop.latches[0])
        return phi not in self.counter.steps and all(
            it.operands[0] is last and it not in self.counter.inside for it in stores
        )

    def _combination(
        self, accesses: list[ir.Instruction], dtype: np.dtype[Any]
    ) -> Combination | None:
        """The one operation, if every access is part of `a[k] = a[k] op x`, or stores a total
        that the loop made."""
        places: dict[object, list[ir.Instruction]] = {}
        for it in accesses:
            form = self.facts.form(it.operands[-1])
            places.setdefault((form.variable_part, form.constant), []).append(it)
        operations: set[str] = set()
        for group in places.values():
            loads, stores = ([it for it in group if it.op == op] for op in ("load", "store"))
            others = [it for it in self.homes if it not in stores]
            seeds = loads or [it for it in self.loop.header.phis if self._ends_in(it, stores)]
            chain = partial_results(seeds, others)
            if not all(it.operands[0] in chain and it.operands[1] not in chain for it in stores):
                return None
            if self.facts.form(group[0].operands[-1]).terms.keys() & self.counter.inside:
                order = [it for it in self.homes[group[0]].instructions if it in accesses]
                start = order.index(group[0])
                if len(places) > 1 and order[start : start + len(group)] != group:
                    return None  # another update, perhaps of the same element, comes between
            try:
                found = operations_in(chain, [it for it in others if it not in seeds])
            except Obstacle:
                return None
            starts = [] if loads else [phi.incoming(self.loop.entries[0]) for phi in seeds]
            if not all(can_start_anew(each, start) for each in found for start in starts):
                return None
            operations |= found
            self.reduced |= chain
        if len(operations) != 1 or any(accessed_type(it).size != dtype.itemsize for it in accesses):
            return None
        return _COMBINATIONS.get(dtype.kind, _FLOATS).get(operations.pop())
