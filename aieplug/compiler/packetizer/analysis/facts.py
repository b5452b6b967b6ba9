"""What is known of a scalar function's values: linear forms, ranges, alignment, and arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from aieplug.compiler import ir
from aieplug.compiler.ir.folding import EXTREMES
from aieplug.compiler.ir.linear import Linear, atom, expanded
from aieplug.compiler.ir.ranges import Range, Ranges
from aieplug.compiler.packetizer.analysis import VECTOR_BYTES
from aieplug.compiler.packetizer.analysis.counters import Counter, find_counter


@dataclass(frozen=True)
class Memory:
    """What lies outside a function."""

    sizes: Mapping[ir.Value, int]  # in bytes, of the arrays that arguments point to
    globals: Mapping[str, ir.Global]
    # Where idle lanes may load and store, for arrays whose start may not be on the tile.
    decoys: Mapping[ir.Value, ir.Value] = field(default_factory=dict)


class Facts:
    """A snapshot: make another after changing the function."""

    def __init__(self, function: ir.Function, memory: Memory) -> None:
        self.function, self.memory = function, memory
        self.dominators = ir.Dominators(function)
        self.loops = ir.natural_loops(function, self.dominators)
        self._order = [it for block in self.dominators.order for it in block.instructions]
        self._forms: dict[ir.Value, Linear] = {}
        for it in self._order:
            self._forms[it] = expanded(it, self.form)
        self._writers: dict[ir.Loop, list[ir.Instruction]] = {}
        self._counters = {loop.header: find_counter(loop, self.form) for loop in self.loops}

    def form(self, value: ir.Value) -> Linear:
        if isinstance(value, ir.Constant):
            return Linear({}) + value.signed
        return self._forms.get(value) or atom(value)

    def range(self, value: ir.Value, signed: bool = True) -> Range:
        return self._ranges(value, signed, depth=0)

    @cached_property
    def _ranges(self) -> Ranges:
        """Found in program order, so each rests only on those before it."""
        self._ranges = ranges = Ranges()
        counted = {header.instructions[0]: counter for header, counter in self._counters.items()}
        for it in self._order:
            if counter := counted.get(it):
                ranges.known |= self._counter_ranges(counter)
            if it.type.is_int:
                ranges(it, depth=1)
        return ranges

    def range_of(self, form: Linear) -> Range:
        total = Range(form.constant, form.constant)
        for value, factor in form.terms.items():
            total = total.plus(self.range(value).scaled(factor))
        return total

    def loop_named(self, name: str) -> ir.Loop:
        return next(each for each in self.loops if each.header.name == name)

    def loop_at(self, header: ir.Block) -> ir.Loop:
        return next(each for each in self.loops if each.header is header)

    def counter(self, loop: ir.Loop) -> Counter | None:
        return self._counters[loop.header]

    def _counter_ranges(self, counter: Counter) -> dict[ir.Value, Range]:
        ranges, whole = {}, Range.of_type(32)
        trips = self.range_of(counter.trips) if counter.trips else whole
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
                overshot = max(start.high, bound.high + step)
                last = bound.high if counter.relation == "ne" else overshot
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
        return counter.constant_trips if counter else None

    def divisor(self, value: ir.Value) -> int:
        """The largest power of two, up to a vector's bytes, that is known to divide a value."""
        if isinstance(value, ir.Instruction):
            return self._divisors.get(value, 1)
        return self._divisor_of(value)

    @cached_property
    def _divisors(self) -> dict[ir.Value, int]:
        """Phis make cycles, so all start as high as can be, and fall until they agree."""
        words = [it for it in self._order if it.type.is_int or it.type.is_pointer]
        divisors: dict[ir.Value, int] = dict.fromkeys(words, VECTOR_BYTES)
        self._divisors = divisors
        changed = True
        while changed:
            changed = False
            for it in words:
                if divisors[it] > 1 and (found := self._divisor_of(it)) < divisors[it]:
                    divisors[it], changed = found, True
        return divisors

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

    def offset(self, access: ir.Instruction, array: ir.Value) -> Linear:
        return self.form(access.operands[-1]) - atom(array)

    def may_share_array(self, access: ir.Instruction, other: ir.Instruction) -> bool:
        mine, theirs = self.may_touch(access), self.may_touch(other)
        if mine is None or theirs is None:
            return True
        if other.op == "call" and any(isinstance(array, ir.Symbol) for array in mine):
            return True
        return any(array in theirs for array in mine)

    def is_unchanged(self, load: ir.Instruction, loop: ir.Loop) -> bool:
        """Whether nothing in the loop can write to the array that a load reads."""
        if loop not in self._writers:
            self._writers[loop] = [it for it in memory_users(loop) if it.op != "load"]
        is_written = any(self.may_share_array(load, it) for it in self._writers[loop])
        return "volatile" not in load.flags and not is_written

    def is_in_bounds(self, it: ir.Instruction) -> bool:
        """Whether a load or store would stay inside its array even where it is not executed."""
        arrays = self.may_touch(it) or []
        if len(arrays) != 1:
            return False
        offset = self.range_of(self.offset(it, arrays[0]))
        return offset.within(Range(0, (self.size(arrays[0]) or 0) - accessed_type(it).size))


def accessed_type(it: ir.Instruction) -> ir.Type:
    return it.operands[0].type if it.op == "store" else it.type


def uses_memory(it: ir.Instruction) -> bool:
    return it.op in ("load", "store") or (it.op == "call" and it.has_effect)


def memory_users(loop: ir.Loop) -> list[ir.Instruction]:
    return list(filter(uses_memory, loop.instructions()))
