"""Which bytes of an array each work item touches."""

from functools import cache

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.ir.folding import EXTREMES, holds
from aieplug.compiler.ir.linear import Linear
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.packetizer.analysis.facts import accessed_type
from aieplug.compiler.packetizer.pieces.split_loop import SplitLoop

Footprint = tuple[int, int, int]  # item i keeps from `stride * i + low` up to `stride * i + high`


class Footprints:
    def __init__(self, items: SplitLoop) -> None:
        self.items, self.facts, self.counter = items, items.facts, items.counter
        self._drift_of = cache(self._find_drift)

    def stray_byte(self, array: ir.Value) -> int | None:
        """In the last iteration, since the first may have a load of ours whose value is unused."""
        for it in self.items.accesses_to(array):
            block = self.items.homes[it]
            offset = self._furthest(self.facts.offset(it, array), block)
            first, latch = self.counter.first(offset), self.items.loop.latches[0]
            is_sure = self.items.dominators.dominates(block, latch) and self.items.always_runs(
                latch
            )
            if is_sure and not first.terms and self.items.size > 1:
                last = first.constant + self.counter.stride(offset) * (self.items.size - 1)
                if not 0 <= last <= self.facts.memory.sizes[array] - accessed_type(it).size:
                    return last
        return None

    def _furthest(self, offset: Linear, block: ir.Block) -> Linear:
        """Its greatest value in those inner loops around a block whose lengths are known."""
        for loop in reversed(self.facts.loops):
            if loop is not self.items.loop and block in loop.blocks:
                counter, trips = self.facts.counter(loop), self.facts.constant_trips(loop)
                if counter and trips:
                    travel = max(counter.stride(offset), 0) * (trips - 1)
                    offset = counter.first(offset) + Linear({}, travel)
        return offset

    def find(self, array: ir.Value, accesses: list[ir.Instruction]) -> Footprint | None:
        if any(self.facts.may_touch(it) != [array] for it in accesses):
            return None
        found = [self._drift(self.facts.offset(it, array)) for it in accesses]
        strides = {stride for stride, _ in found}
        if len(strides) != 1 or strides == {0} or not self.counter.inside.issuperset(accesses):
            return None
        low = min(span.low for _, span in found)
        sizes = [accessed_type(it).size for it in accesses]
        high = max(span.high + size for (_, span), size in zip(found, sizes, strict=True))
        return (strides.pop(), low, high) if high - low <= (self.facts.size(array) or 0) else None

    def _drift(self, form: Linear) -> tuple[int, Range]:
        """A stride, and the range of the form less that stride times the item's index."""
        stride, total = 0, Range(form.constant, form.constant)
        for value, scale in form.terms.items():
            step, span = self._drift_of(value)
            stride, total = stride + scale * step, total.plus(span.scaled(scale))
        return stride, total

    def _find_drift(self, value: ir.Value) -> tuple[int, Range]:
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
            return self._drift_of_extreme(value) or (0, self.facts.range(value))
        if isinstance(value, ir.Instruction) and value.op == "select":
            return self._drift_of_choice(*value.operands) or (0, self.facts.range(value))
        return 0, self.facts.range(value)

    def _drift_of_extreme(self, it: ir.Instruction) -> tuple[int, Range] | None:
        """Of an index that is clamped, as in `min(i + 1, n - 1)`."""
        index, limit = sorted(it.operands, key=lambda each: each not in self.counter.inside)
        (step, span), bound = self._drift(self.facts.form(index)), self.facts.range(limit)
        if EXTREMES[it.intrinsic][0] == "u" and min(self.facts.range(index).low, bound.low) < 0:
            return None
        least, most = sorted((0, step * (self.items.size - 1)))
        if it.intrinsic.endswith("max"):
            return step, Range(span.low, max(span.high, bound.high - least))
        return step, Range(min(span.low, bound.low - most), span.high)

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
        (step, start), (other_step, bound) = map(self._drift, map(self.facts.form, test.operands))
        if other_step or not step or start.low != start.high or bound.low != bound.high:
            return None
        size = self.items.size
        values = Range(0, size - 1).scaled(step).plus(start)
        if test.operands[0].type != ir.I32 or not values.fits(32, signed=True):
            return None
        if test.predicate[0] == "u" and values.low < 0:
            return None

        def result(item: int) -> bool:
            pair = (ir.Constant(ir.I32, each) for each in (start.low + step * item, bound.low))
            return holds(test.predicate, *pair)

        crossing = (bound.low - start.low) // step
        near = {0, 1, size - 2, size - 1, *range(crossing - 1, crossing + 3)}
        return [item for item in near if 0 <= item < size and result(item) == truth]

    def is_filled(
        self, array: ir.Value, stores: list[ir.Instruction], footprint: Footprint
    ) -> bool:
        """Whether each item writes all of its footprint, and reads none."""
        item_stride, low, high = footprint
        if high - low != abs(item_stride) or any(it.op == "load" for it in stores):
            return False
        written = np.zeros(high - low, bool)
        for it in stores:
            offset, spread = self.facts.offset(it, array), np.arange(accessed_type(it).size)
            block = self.items.homes[it]
            for loop in reversed([each for each in self.facts.loops if block in each.blocks]):
                counter, trips = self.facts.counter(loop), self.facts.constant_trips(loop)
                if not (
                    counter and trips and self.items.dominators.dominates(block, loop.latches[0])
                ):
                    break
                if loop is not self.items.loop:
                    stride = counter.stride(offset)
                    steps = stride * np.arange(trips if stride else 1)
                    spread = np.unique(np.add.outer(steps, spread))
                offset, block = counter.first(offset), loop.header
            else:
                if not offset.terms and self.items.always_runs(block):
                    written[spread + offset.constant - low] = True
        return bool(written.all())
