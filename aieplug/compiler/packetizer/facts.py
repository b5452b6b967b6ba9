"""What is known of a scalar function's values: linear forms, ranges, alignment, and arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from aieplug.compiler import ir
from aieplug.compiler.ir.editing import instructions_of
from aieplug.compiler.ir.folding import EXTREMES, NEGATED, SWAPPED
from aieplug.compiler.ir.linear import Linear, atom, expanded
from aieplug.compiler.ir.ranges import Range, Ranges

VECTOR_BYTES = 64


@dataclass(frozen=True)
class Memory:
    """What lies outside a function."""

    sizes: Mapping[ir.Value, int]  # in bytes, of the arrays that arguments point to
    globals: Mapping[str, ir.Global]
    # Where idle lanes may load and store, for arrays whose start may not be on the tile.
    decoys: Mapping[ir.Value, ir.Value] = field(default_factory=dict)


@dataclass
class Counter:
    """How a loop with one exit counts: it repeats while `tested relation bound`."""

    steps: dict[ir.Value, int]  # of each phi that advances by a constant
    starts: dict[ir.Value, Linear]
    tested: Linear
    relation: str  # as icmp spells it
    bound: Linear
    inside: frozenset[ir.Value]

    def stride(self, form: Linear) -> int:
        return sum(k * self.steps.get(value, 0) for value, k in form.terms.items())

    def first(self, form: Linear) -> Linear:
        """Its value in the first iteration."""
        return form.substituted(self.starts)

    def is_affine(self, form: Linear) -> bool:
        """Whether it changes by its stride, and only so, from one iteration to the next."""
        return all(value in self.steps or value not in self.inside for value in form.terms)

    @property
    def trips(self) -> Linear | None:
        """The number of iterations, where it is linear."""
        distance, stride = self.bound - self.first(self.tested), self.stride(self.tested)
        if self.relation != "ne" or any(
            k % stride for k in (distance.constant, *distance.terms.values())
        ):
            return None
        terms = {value: k // stride for value, k in distance.terms.items()}
        return Linear(terms, distance.constant // stride + 1)


class Facts:
    """A snapshot: make another after changing the function."""

    def __init__(self, function: ir.Function, memory: Memory) -> None:
        self.function, self.memory = function, memory
        self.loops = ir.natural_loops(function)
        self._forms: dict[ir.Value, Linear] = {}
        self._ranges = Ranges()
        self._divisors: dict[ir.Value, int] = {}
        self._counters: dict[ir.Block, Counter | None] = {}
        order = ir.reverse_postorder(function)
        for block in order:
            for each in block.instructions:
                self._forms[each] = expanded(each, self.form)
        headers = {loop.header: loop for loop in self.loops}
        for block in order:
            if block in headers:
                self._counters[block] = counter = self._count(headers[block])
                self._ranges.known |= (
                    self._counter_ranges(headers[block], counter) if counter else {}
                )
            for each in block.instructions:
                if each.type.is_int:
                    self._ranges(each, depth=1)

    def form(self, value: ir.Value) -> Linear:
        return self._forms.get(value) or (
            expanded(value, atom) if isinstance(value, ir.Constant) else atom(value)
        )

    def range(self, value: ir.Value, signed: bool = True) -> Range:
        return self._ranges(value, signed, depth=0)

    def range_of(self, form: Linear) -> Range:
        total = Range(form.constant, form.constant)
        for value, factor in form.terms.items():
            total = total.plus(self.range(value).scaled(factor))
        return total

    def loop_named(self, name: str) -> ir.Loop:
        return next(each for each in self.loops if each.header.name == name)

    def counter(self, loop: ir.Loop) -> Counter | None:
        return self._counters[loop.header]

    def _count(self, loop: ir.Loop) -> Counter | None:
        latch = loop.latches[0]
        if len(loop.latches) > 1 or [source for source, _ in loop.exits] != [latch]:
            return None
        test = latch.terminator.operands[0]
        if not isinstance(test, ir.Instruction) or test.op != "icmp":
            return None
        steps: dict[ir.Value, int] = {}
        starts: dict[ir.Value, Linear] = {}
        for phi in loop.header.phis:
            change = self.form(phi.incoming(latch)) - atom(phi)
            if not change.terms and not phi.type.is_float and phi.type.bits == 32:
                steps[phi], starts[phi] = change.constant, self.form(phi.incoming(loop.entries[0]))
        sign, relation = test.predicate[:-2], test.predicate[-2:]
        if latch.successors[0] is not loop.header:
            relation = NEGATED[relation]
        a, b = map(self.form, test.operands)
        inside = frozenset(instructions_of(loop))
        if not inside.isdisjoint(b.terms):
            a, b, relation = b, a, SWAPPED[relation]
        counter = Counter(steps, starts, a, sign + relation, b, inside)
        stride = counter.stride(a)
        approaches = relation in (("ne", "lt", "le") if stride > 0 else ("ne", "gt", "ge"))
        fits = test.operands[0].type.bits == 32 and inside.isdisjoint(b.terms)
        return counter if stride and approaches and fits and counter.is_affine(a) else None

    def _counter_ranges(self, loop: ir.Loop, counter: Counter) -> dict[ir.Value, Range]:
        ranges, whole = {}, Range.of_type(32)
        trips = self.range_of(counter.trips) if counter.trips else whole
        if known := self.constant_trips(loop):
            trips = Range(known, known)
        stops = self.range_of(counter.bound).within(whole)
        bound = self.range_of(counter.bound + -counter.tested.constant)
        for phi, step in counter.steps.items():
            start = self.range_of(counter.starts[phi])
            travel = step * (trips.high - 1)
            found = Range(start.low + min(travel, 0), start.high + max(travel, 0))
            if not trips.within(Range(-whole.high, whole.high - 1)) or not found.within(whole):
                found = whole
            # A counter that is tested itself stops at its bound, or C's would have overflowed.
            if stops and counter.tested.terms == {phi: 1} and step > 0 and self._never_wraps(phi):
                last = (
                    bound.high if counter.relation == "ne" else max(start.high, bound.high + step)
                )
                if counter.relation[0] != "u" or bound.low + counter.tested.constant >= 0:
                    found = Range(max(start.low, whole.low), min(found.high, last))
            ranges[phi] = found
        return ranges

    @staticmethod
    def _never_wraps(phi: ir.Value) -> bool:
        return isinstance(phi, ir.Instruction) and any(
            isinstance(each, ir.Instruction) and phi in each.operands and "nsw" in each.flags
            for each in phi.operands
        )

    def constant_trips(self, loop: ir.Loop) -> int | None:
        counter = self.counter(loop)
        if counter is None:
            return None
        distance = counter.bound - counter.first(counter.tested)
        if distance.terms:
            return None
        stride = counter.stride(counter.tested)
        reach = distance.constant * (1 if stride > 0 else -1) + (
            counter.relation[-2:] in ("le", "ge")
        )
        return 1 + max(0, -(-reach // abs(stride)))

    def divisor(self, value: ir.Value) -> int:
        """The largest power of two, up to a vector's bytes, that is known to divide a value."""
        if value not in self._divisors:
            known = dict(self._divisors)
            self._divisors[value] = VECTOR_BYTES
            while (found := self._divisor_of(value)) < self._divisors[value]:
                # What was found through a phi's cycle rested on too hopeful a guess.
                self._divisors = known | {value: found}
        return self._divisors[value]

    def _divisor_of(self, value: ir.Value) -> int:
        match value:
            case ir.Constant(bits=bits):
                return math.gcd(bits, VECTOR_BYTES)
            case ir.Argument() if value in self.memory.sizes:
                return VECTOR_BYTES
            case ir.Symbol(name=name) if name in self.memory.globals:
                return math.gcd(self.memory.globals[name].align or 1, VECTOR_BYTES)
            case ir.Instruction(op="alloca", align=align):
                return math.gcd(align or 1, VECTOR_BYTES)
            case ir.Instruction() if self.form(value).terms != {value: 1}:
                return math.gcd(self.form(value).constant, self.modulus(self.form(value)))
            case ir.Instruction(op="mul", operands=[a, b]):
                return math.gcd(self.divisor(a) * self.divisor(b), VECTOR_BYTES)
            case ir.Instruction(op="and", operands=operands):
                return max(map(self.divisor, operands))
            case ir.Instruction(op="select", operands=[_, *operands]):
                return min(map(self.divisor, operands))
            case ir.Instruction() if value.op == "phi" or value.intrinsic in EXTREMES:
                return min(map(self.divisor, value.operands))
        return 1

    def modulus(self, form: Linear) -> int:
        """The largest power of two, up to a vector's bytes, modulo which a form is its constant."""
        return math.gcd(VECTOR_BYTES, *(k * self.divisor(each) for each, k in form.terms.items()))

    def size(self, array: ir.Value) -> int | None:
        match array:
            case ir.Instruction(op="alloca", operands=[ir.Constant(bits=size)]):
                return size
            case ir.Symbol(name=name) if name in self.memory.globals:
                return len(self.memory.globals[name].data)
        return self.memory.sizes.get(array)

    def arrays(self, pointer: ir.Value) -> list[ir.Value] | None:
        """Those that a pointer may point into, or None if it could point anywhere."""
        found, pending = [], [pointer]
        for value in pending:
            match value:
                case ir.Instruction(op="ptradd", operands=[base, _]):
                    sources = [base]
                case ir.Instruction(op="select", operands=[_, *sources]):
                    pass
                case ir.Instruction(op="phi", operands=sources):
                    pass
                case _ if self.size(value) is None:
                    return None
                case _:
                    found.append(value)
                    sources = []
            pending += [each for each in dict.fromkeys(sources) if each not in pending]
        return found

    def may_touch(self, it: ir.Instruction) -> list[ir.Value] | None:
        """The arrays that a load, a store or a call may use, or None for any."""
        if it.op != "call":
            return self.arrays(it.operands[-1])
        found = [self.arrays(each) for each in it.operands if each.type.is_pointer]
        return None if None in found else [array for arrays in found for array in arrays or ()]

    def is_in_bounds(self, it: ir.Instruction) -> bool:
        """Whether a load or store would stay inside its array even where it is not executed."""
        arrays = self.may_touch(it) or []
        if len(arrays) != 1:
            return False
        offset = self.range_of(self.form(it.operands[-1]) - atom(arrays[0]))
        return offset.within(Range(0, (self.size(arrays[0]) or 0) - accessed_type(it).size))


def accessed_type(it: ir.Instruction) -> ir.Type:
    return it.operands[0].type if it.op == "store" else it.type
