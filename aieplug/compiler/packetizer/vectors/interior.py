"""Finds the iterations away from the edges of a range, in which tests of the index are decided.

The main loop runs only those, so `if 0 < i < n` and `a[min(i + 1, n)]` cost it nothing. A wrong
guess at which side is the interior costs only speed.
"""

from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.ir.editing import fold_constants
from aieplug.compiler.ir.folding import SWAPPED, FoldingBuilder, comparison_of
from aieplug.compiler.ir.linear import Linear, atom
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.packetizer.analysis.accesses import Access
from aieplug.compiler.packetizer.analysis.counters import Counter
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory
from aieplug.compiler.packetizer.analysis.plan import Plan

_SMALL = 1 << 28  # sums of a few numbers within this cannot overflow
_MARGIN = 64  # iterations that count as an edge


class Limit(NamedTuple):
    """An index, `first + step * iteration`, stays strictly to one side of `threshold + offset`."""

    first: Linear
    step: int  # 1 or -1
    threshold: ir.Value
    offset: int
    below: bool
    unsigned: bool

    def narrow(
        self, builder: FoldingBuilder, low: ir.Value, end: ir.Value
    ) -> tuple[ir.Value, ir.Value]:
        threshold = builder.apply("umin" if self.unsigned else "smin", self.threshold, 4 * _SMALL)
        threshold = builder.apply("add", builder.apply("smax", threshold, -4 * _SMALL), self.offset)
        pair = (threshold, self.first.build(builder))[:: self.step]
        crossing = builder.apply("sub", *pair)
        end = builder.apply("smin", end, _SMALL)
        if self.below == (self.step > 0):
            return low, builder.apply("smin", end, crossing)
        return builder.apply("smax", low, builder.apply("add", crossing, 1)), end


def within_array(
    access: Access, plan: Plan, builder: FoldingBuilder, low: ir.Value, end: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """Narrow a range of iterations to those in which a stream is inside its array."""
    array, stride = access.arrays[0], plan.counter.stride(access.address)
    last = (plan.facts.size(array) or 0) - access.type.size
    offset = plan.counter.first(access.address) - atom(array)
    first = (offset if stride > 0 else offset * -1 + last).build(builder)
    first = builder.apply("smax", builder.apply("smin", first, _SMALL), -_SMALL)

    def reaching(place: int) -> ir.Value:
        distance = builder.apply("sub", ir.Constant(ir.I32, place + abs(stride) - 1), first)
        return builder.apply("udiv", builder.apply("smax", distance, 0), abs(stride))

    return builder.apply("smax", low, reaching(0)), builder.apply("smin", end, reaching(last + 1))


def index_tests(
    loop: ir.Loop, facts: Facts, counter: Counter
) -> dict[ir.Value, tuple[ir.Value, list[Limit]]]:
    """What each test comes to in the interior, and the limits within which that is so."""
    found: dict[ir.Value, tuple[ir.Value, list[Limit]]] = {}
    for it in loop.instructions():
        predicate = comparison_of(it)
        ends_the_loop = it in loop.latches[0].terminator.operands
        if not predicate or it.operands[0].type != ir.I32 or ends_the_loop:
            continue
        if decision := _decide(predicate, it.operands, facts, counter):
            is_true, limits = decision
            result = ir.Constant(ir.I1, is_true) if it.predicate else it.operands[not is_true]
            found[it] = result, limits
    return found


def _decide(
    predicate: str, operands: list[ir.Value], facts: Facts, counter: Counter
) -> tuple[bool, list[Limit]] | None:
    (index, threshold), relation = operands, predicate[-2:]
    if threshold in counter.inside:
        index, threshold, relation = threshold, index, SWAPPED[relation]
    form = facts.form(index)
    first, step, span = counter.first(form), counter.stride(form), facts.range_of(form)
    if threshold in counter.inside or abs(step) != 1 or not counter.is_affine(form):
        return None
    if not facts.range_of(first).within(Range(-_SMALL, _SMALL)):
        return None
    below = True
    if isinstance(threshold, ir.Constant):
        start = facts.range_of(first).low if step > 0 else span.low
        below = threshold.signed - start > min(_MARGIN, (span.high - start) // 2)
        if below and _MARGIN < span.high - threshold.signed < _SMALL:
            return None
    elif relation in ("eq", "ne") and not (first - facts.form(threshold)).terms:
        below = step < 0
    unsigned = predicate[0] == "u"
    offset = int(relation in ("le", "gt")) if below else -int(relation in ("lt", "ge"))
    limits = [Limit(first, step, threshold, offset, below, unsigned)]
    if unsigned and span.low < 0:
        limits.append(Limit(first, step, ir.Constant(ir.I32, 0), -1, False, False))
    return relation in (("lt", "le", "ne") if below else ("gt", "ge", "ne")), limits


def specialise(function: ir.Function, header: ir.Block, memory: Memory) -> list[Limit]:
    """Make a loop right for its interior only."""
    limits: list[Limit] = []
    while True:
        facts = Facts(function, memory)
        loop = facts.loop_at(header)
        counter = facts.counter(loop)
        assert counter
        tests = index_tests(loop, facts, counter)
        if not tests:
            return limits
        limits += [limit for _, found in tests.values() for limit in found]
        function.replace({it: value for it, (value, _) in tests.items()})
        for block in loop.blocks:
            block.instructions = [each for each in block.instructions if each not in tests]
        fold_constants(function, keep=header.phis)
