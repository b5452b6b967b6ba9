"""How values move from one iteration of a one-block loop to the next, and how often it runs."""

from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine.code import Word
from aieplug.compiler.codegen.machine.words import WORD, wrap
from aieplug.compiler.codegen.selection.values import Values
from aieplug.compiler.ir.folding import NEGATED, SWAPPED
from aieplug.compiler.ir.linear import Linear, atom
from aieplug.compiler.ir.types import integer_limits


class Motion(NamedTuple):
    """A value that gains `steps[n]` after every nth iteration."""

    start: Word
    steps: dict[int, Word]


class Induction:
    """All that it emits is invariant, and so lands before the loop."""

    def __init__(self, out: Values, body: ir.Block) -> None:
        self._out, self._body = out, body
        self._motions: dict[ir.Value, Motion | None] = {}

    def varying(self, total: Linear) -> Linear:
        homes = self._out.homes
        return Linear(
            {
                value: factor
                for value, factor in total.terms.items()
                if isinstance(value, ir.Instruction) and homes.get(value) is self._body
            }
        )

    def motion(self, total: Linear) -> Motion | None:
        varying = self.varying(total)
        result = Motion(self._out.sum(total - varying), {})
        for value, factor in varying.terms.items():
            if value not in self._motions:
                assert isinstance(value, ir.Instruction)
                self._motions[value] = None
                self._motions[value] = self._of_leaf(value)
            if (leaf := self._motions[value]) is None:
                return None
            result = self._combine(result, leaf, factor)
        return result

    def _scaled(self, motion: Motion, factor: Word) -> Motion:
        return self._combine(Motion(0, {}), motion, factor)

    def _combine(self, a: Motion, b: Motion, factor: Word) -> Motion:
        """`a + b * factor`."""
        add, multiply = self._out.add, self._out.multiply
        steps = dict(a.steps)
        for period, step in b.steps.items():
            steps[period] = add(steps.get(period, 0), multiply(step, factor))
        moving = {period: step for period, step in steps.items() if step != 0}
        return Motion(add(a.start, multiply(b.start, factor)), moving)

    def _of_leaf(self, value: ir.Instruction) -> Motion | None:
        if value.type not in (ir.I32, ir.PTR):
            return None
        affine = self._out.affine
        if value.op == "phi":
            step = affine(value.incoming(self._body)) - atom(value)
            first = value.incoming(next(each for each in value.blocks if each is not self._body))
            if self.varying(step).terms:
                return None
            return Motion(self._out.sum(affine(first)), {1: self._out.sum(step)})
        if value.op not in ("mul", "and", "lshr", "ashr", "udiv", "sdiv", "urem", "srem"):
            return None
        a, b = (self.motion(affine(each)) for each in value.operands)
        if a is None or b is None or (a.steps and b.steps):
            return None
        if value.op == "mul":
            moving, fixed = (a, b) if a.steps else (b, a)
            return self._scaled(moving, fixed.start)
        if b.steps or not isinstance(b.start, int) or b.start <= 0:
            return None
        return self._of_digits(value.op, a, b.start)

    def _of_digits(self, op: str, counter: Motion, operand: int) -> Motion | None:
        """A counter's quotient, remainder or bit field: the indices of a flattened nest."""
        if op == "and":
            low = operand & -operand
            if (operand + low).bit_count() != 1:
                return None
            below, above = _quotient(counter, low), _quotient(counter, operand + low)
            if not below or not above:
                return None
            return self._combine(self._scaled(below, low), above, wrap(-operand - low))
        quotient = _quotient(counter, 1 << operand % WORD if op.endswith("shr") else operand)
        if quotient and op.endswith("rem"):
            return self._combine(counter, quotient, -operand)
        return quotient

    def trips(self) -> Word | None:
        """How many times the block runs, if that is known when it starts."""
        branch = self._body.terminator
        test = branch.operands[0] if branch.operands else None
        if not isinstance(test, ir.Instruction) or test.op != "icmp":
            return None
        if test.operands[0].type not in (ir.I32, ir.PTR):
            return None
        relation, signed = test.predicate[-2:], test.predicate[0] == "s"
        if branch.blocks[0] is not self._body:
            relation = NEGATED[relation]
        tested = test.operands[0]
        counter, bound = (self.motion(self._out.affine(each)) for each in test.operands)
        if counter and bound and bound.steps:
            counter, bound, relation, tested = bound, counter, SWAPPED[relation], test.operands[1]
        if not counter or not bound or bound.steps or counter.steps.keys() != {1}:
            return None
        step = counter.steps[1]
        if not isinstance(step, int) or step == 0 or relation == "eq":
            return None
        if relation == "ne":
            return self._trips_until_equal(counter.start, bound.start, step)
        if (step > 0) != (relation[0] == "l"):
            return None
        reach = abs(step) - (relation[1] == "t")  # how far past the bound the counter may get
        if reach and not _stays_in_range(tested, bound.start, reach, signed):
            return None
        return self._trips_until_past(counter.start, bound.start, step, "us"[signed] + relation)

    def _trips_until_equal(self, first: Word, bound: Word, step: int) -> Word:
        out = self._out
        distance = out.subtract(bound, first) if step > 0 else out.subtract(first, bound)
        even = step & -step
        inverse = wrap(pow(abs(step) // even, -1, 1 << WORD))
        return out.add(out.multiply(out.shift_right(distance, even.bit_length() - 1), inverse), 1)

    def _trips_until_past(self, first: Word, bound: Word, step: int, predicate: str) -> Word:
        out = self._out
        distance = out.subtract(bound, first) if step > 0 else out.subtract(first, bound)
        more = out.add(out.divide(out.add(distance, -predicate.endswith("t")), abs(step))[0], 1)
        goes_on = out.subtract(0, out.compare(predicate, first, bound))  # all ones, or zero
        return out.add(out.logic("and", more, goes_on), 1)


def _quotient(counter: Motion, divisor: int) -> Motion | None:
    """Of a counter that starts at a known place and, like any index, never wraps."""
    if len(counter.steps) == 2 and counter.start == 0 and counter.steps.get(1) == 1:
        period = max(counter.steps)  # a remainder, as when three loops have become one
        if counter.steps[period] == -period and period % divisor == 0 and period > divisor:
            return Motion(0, {divisor: 1, period: -period // divisor})
    if len(counter.steps) != 1 or not isinstance(counter.start, int) or counter.start < 0:
        return None
    [(period, step)] = counter.steps.items()
    if not isinstance(step, int) or not 0 < step < 1 << 12:
        return None
    if step % divisor == 0:
        return Motion(counter.start // divisor, {period: step // divisor})
    if divisor % step or counter.start % divisor >= step:
        return None
    return Motion(counter.start // divisor, {period * divisor // step: 1})


def _stays_in_range(counter: ir.Value, bound: Word, reach: int, signed: bool) -> bool:
    if isinstance(bound, int):
        low, high = integer_limits(WORD, signed)
        if low + reach <= (bound if signed else bound % (1 << WORD)) <= high - reach:
            return True
    if counter.type.is_pointer:  # addresses have 20 bits
        return True
    if not isinstance(counter, ir.Instruction):
        return False
    steps = counter.operands if counter.op == "phi" else [counter]
    flag = "nsw" if signed else "nuw"
    return any(isinstance(each, ir.Instruction) and flag in each.flags for each in steps)
