"""Proves which part of each array a range of work items touches, so that it can run as a piece.

A kernel with no ids is split by the iterations of its loop, if it has just one outermost.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.ir import editing
from aieplug.compiler.ir.folding import EXTREMES, holds
from aieplug.compiler.ir.intrinsics import EVENT
from aieplug.compiler.ir.linear import Linear, atom
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.packetizer import ids
from aieplug.compiler.packetizer.facts import Counter, Facts, Memory, accessed_type
from aieplug.compiler.packetizer.preparation import improve, working_copy
from aieplug.compiler.packetizer.reductions import (
    IDEMPOTENT,
    can_start_anew,
    operations_in,
    partial_results,
)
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
_FLOATS |= {"least": "min", "greatest": "max"}
_GRANULE_BYTES = 16 << 10  # of all arrays, so that two granules leave half a tile free


@dataclass(frozen=True)
class Reach:
    """Item i touches bytes from `stride * i + low` up to `stride * i + high`, or with no footprint
    any. It `fills` them if it writes all and reads none."""

    footprint: tuple[int, int, int] | None = None  # stride, low, high
    fills: bool = False
    reduction: Combination | None = None


@dataclass(frozen=True)
class Split:
    size: int  # 0 if, with these arguments, the kernel does nothing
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
    facts, pieces = _specialised(kernel, scalars)
    if not any(
        it.has_effect and it.op not in ("br", "ret") for it in facts.function.instructions()
    ):
        return Split(0, 1, {})
    if pieces is None:
        return None
    arrays = {
        position: pieces.reach(argument, kernel.parameters[position].dtype)
        for position, argument in pieces.arrays.items()
    }
    proven = {position: reach for position, reach in arrays.items() if reach}
    if proven != arrays or not pieces.are_independent():
        return None
    granule = pieces.granule
    item_bytes = sum(abs(each.footprint[0]) for each in proven.values() if each.footprint)
    while granule > 1 and granule * item_bytes > _GRANULE_BYTES:
        granule //= 2
    return Split(pieces.size, granule, proven)


def find_overrun(kernel: ir.ScalarKernel, scalars: Mapping[int, int]) -> tuple[int, int] | None:
    """An argument's position, and a byte outside it that the outermost loop surely reaches."""
    _, pieces = _specialised(kernel, scalars)
    for position, array in pieces.arrays.items() if pieces else ():
        if pieces and (byte := pieces.stray_byte(array)) is not None:
            return position, byte
    return None


def _specialised(
    kernel: ir.ScalarKernel, scalars: Mapping[int, int]
) -> tuple[Facts, "_Pieces | None"]:
    function, memory = working_copy(kernel)
    name: str | None = f"{ids.ID_LOOP}.0"
    if kernel.size:
        ids.wrap_in_id_loops(function, kernel.size, memory, None, flatten=False)
    else:
        name = only_loop(function, memory)
    loop = editing.loop_named(function, name) if name else None
    if loop is None:
        return Facts(function, memory), None
    granule = ids.granule(len(kernel.size) == 1 if kernel.size else not loop.children)
    given = {function.arguments[position]: value for position, value in scalars.items()}
    function.replace({k: ir.Constant(k.type, int(v)) for k, v in given.items() if k.type.is_int})
    editing.tidy(function)
    facts = Facts(function, memory)
    loop = next((each for each in facts.loops if each.header is loop.header), None)
    size = facts.constant_trips(loop) if loop else None
    counter = facts.counter(loop) if loop else None
    if not loop or not size or not counter:
        return facts, None
    return facts, _Pieces(facts, loop, counter, size, granule)


class _Pieces:
    def __init__(
        self, facts: Facts, loop: ir.Loop, counter: Counter, size: int, granule: int
    ) -> None:
        self.granule, arguments = granule, enumerate(facts.function.arguments)
        self.arrays = {place: each for place, each in arguments if each in facts.memory.sizes}
        self.facts, self.loop, self.counter, self.size = facts, loop, counter, size
        self.homes, self.dominators = facts.function.homes(), ir.Dominators(facts.function)
        self.accesses = [it for it in self.homes if it.op in ("load", "store")]
        self.reduced: set[ir.Value] = set()

    def are_independent(self) -> bool:
        """Whether nothing but the arguments passes from one item to another. Ask this last."""
        for it in self.homes:
            if it.intrinsic == EVENT:
                continue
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
        inside = self.counter.inside
        leaving = {value for it in self.homes if it not in inside for value in it.operands} & inside
        return leaving <= self.reduced and all(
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

    def stray_byte(self, array: ir.Value) -> int | None:
        """In the last iteration, since the first may have a load of ours whose value is unused."""
        for it in self._accesses_to(array):
            offset, block = self._offset(it, array), self.homes[it]
            first, latch = self.counter.first(offset), self.loop.latches[0]
            is_sure = self.dominators.dominates(block, latch) and self._always_runs(latch)
            if is_sure and not first.terms and self.size > 1:
                last = first.constant + self.counter.stride(offset) * (self.size - 1)
                if not 0 <= last <= self.facts.memory.sizes[array] - accessed_type(it).size:
                    return last
        return None

    def _always_runs(self, block: ir.Block) -> bool:
        returns = (home for it, home in self.homes.items() if it.op == "ret")
        return all(self.dominators.dominates(block, each) for each in returns)

    def _offset(self, it: ir.Instruction, array: ir.Value) -> Linear:
        return self.facts.form(it.operands[-1]) - atom(array)

    def _footprint(
        self, array: ir.Value, accesses: list[ir.Instruction]
    ) -> tuple[int, int, int] | None:
        if any(self.facts.may_touch(it) != [array] for it in accesses):
            return None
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
        if value in self.facts.memory.sizes:  # where a pointer that walks its array starts
            return 0, Range(0, 0)
        if value in self.counter.steps:
            return self.counter.steps[value], self._drift(self.counter.starts[value])[1]
        for loop in self.facts.loops:  # an inner counter that starts from the item's index
            counter, trips = self.facts.counter(loop), self.facts.constant_trips(loop)
            if counter and trips and value in counter.steps:
                step, span = self._drift(counter.starts[value])
                travel = counter.steps[value] * (trips - 1)
                return step, Range(span.low + min(travel, 0), span.high + max(travel, 0))
        if isinstance(value, ir.Instruction) and value.intrinsic in EXTREMES:
            index, limit = sorted(value.operands, key=lambda each: each not in self.counter.inside)
            (step, span), bound = self._drift(self.facts.form(index)), self.facts.range(limit)
            least, most = sorted((0, step * (self.size - 1)))
            if (
                EXTREMES[value.intrinsic][0] == "s"
                or min(self.facts.range(index).low, bound.low) >= 0
            ):
                if value.intrinsic.endswith("max"):
                    return step, Range(span.low, max(span.high, bound.high - least))
                return step, Range(min(span.low, bound.low - most), span.high)
        if isinstance(value, ir.Instruction) and value.op == "select":
            return self._drift_of_choice(*value.operands) or (0, self.facts.range(value))
        return 0, self.facts.range(value)

    def _drift_of_choice(self, test: ir.Value, *arms: ir.Value) -> tuple[int, Range] | None:
        """Of `i < n - 1 ? i + 1 : n - 1`, whose fixed arm only the items at one end take."""
        if not isinstance(test, ir.Instruction) or test.op != "icmp" or not arms[0].type.is_int:
            return None
        drifts = [self._drift(self.facts.form(each)) for each in arms]
        is_first_fixed = not drifts[0][0]
        (step, span), (other_step, fixed) = drifts[::-1] if is_first_fixed else drifts
        items = self._items_where(test, is_first_fixed)
        if other_step or not step or items is None:
            return None
        offsets = [*span, *(end - step * item for end in fixed for item in items)]
        return step, Range(min(offsets), max(offsets))

    def _items_where(self, test: ir.Instruction, truth: bool) -> list[int] | None:
        """Some of those for which a comparison has this result, with the first and the last."""
        (step, start), (other_step, bound) = (
            self._drift(self.facts.form(x)) for x in test.operands
        )
        if other_step or not step or start.low != start.high or bound.low != bound.high:
            return None
        type, ends = test.operands[0].type, (start.low, start.low + step * (self.size - 1))
        if type != ir.I32 or min(ends) < (0 if test.predicate[0] == "u" else -(1 << 31)):
            return None
        crossing, limit = (bound.low - start.low) // step, ir.Constant(type, bound.low)
        near = {0, 1, self.size - 2, self.size - 1, *range(crossing - 1, crossing + 3)}
        return (
            None
            if max(ends) >= 1 << 31
            else [
                item
                for item in near
                if 0 <= item < self.size
                and holds(test.predicate, ir.Constant(type, start.low + step * item), limit)
                == truth
            ]
        )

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
                if not offset.terms and self._always_runs(block):
                    written[spread + offset.constant - low] = True
        return bool(written.all())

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
            if not all(self._may_repeat(it, chain, found) for it in others if it in chain):
                return None
            operations |= found
            self.reduced |= chain
        if len(operations) != 1 or any(accessed_type(it).size != dtype.itemsize for it in accesses):
            return None
        return _COMBINATIONS.get(dtype.kind, _FLOATS).get(operations.pop())
