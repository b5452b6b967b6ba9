"""The range of numbers that an integer's lanes can hold, which decides how wide a multiply is."""

from typing import NamedTuple

from aieplug.compiler.backend.vector.expression import operands, operation, uniform
from aieplug.compiler.ir import Constant, ConstantVector, Instruction, Value
from aieplug.compiler.ir.intrinsics import SHIFT, Shift

_DEPTH = 12  # further back than this, a value could be anything


class Span(NamedTuple):
    low: int
    high: int

    @classmethod
    def of_type(cls, bits: int, signed: bool) -> "Span":
        low = -(1 << bits - 1) if signed else 0
        return cls(low, low + (1 << bits) - 1)

    def fits(self, bits: int, signed: bool) -> bool:
        low, high = Span.of_type(bits, signed)
        return low <= self.low and self.high <= high

    def wrapped(self, bits: int, signed: bool) -> "Span":
        whole = Span.of_type(bits, signed)
        turns = self.low - whole.low >> bits << bits
        moved = Span(self.low - turns, self.high - turns)
        return moved if moved.fits(bits, signed) else whole

    def plus(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def times(self, other: "Span") -> "Span":
        corners = [a * b for a in self for b in other]
        return Span(min(corners), max(corners))

    def scaled(self, factor: int) -> "Span":
        return self.times(Span(factor, factor))


class Spans:
    def __init__(self) -> None:
        self._known: dict[Value, Span] = {}

    def __call__(self, value: Value, signed: bool, depth: int = _DEPTH) -> Span:
        bits = value.type.bits
        if value not in self._known:
            if not depth:
                return Span.of_type(bits, signed)
            self._known[value] = self._find(value, depth - 1) or Span.of_type(bits, True)
        return self._known[value].wrapped(bits, signed)

    def _find(self, value: Value, depth: int) -> Span | None:
        """A range that holds a number with the bits of each lane."""
        if isinstance(value, Constant):
            return Span(value.bits, value.bits)
        if isinstance(value, ConstantVector):
            numbers = [Constant(value.type, lane).signed for lane in value.lanes]
            return Span(min(numbers), max(numbers))
        if scalar := uniform(value):
            return self(scalar, True, depth)
        op, inputs = operation(value), operands(value)

        def of(index: int, signed: bool = True) -> Span:
            return self(inputs[index], signed, depth)

        if op in ("sext", "zext", "trunc"):
            return of(0, op != "zext")
        if op in ("add", "sub"):
            return of(0).plus(of(1).scaled(1 if op == "add" else -1))
        if op == "mul":
            return of(0).times(of(1))
        if op == "and":
            return Span(0, min(of(0, False).high, of(1, False).high))
        if op in ("or", "xor"):
            return Span(0, (1 << max(of(0, False).high, of(1, False).high).bit_length()) - 1)
        if op == "select":
            return Span(min(of(1).low, of(2).low), max(of(1).high, of(2).high))
        if op in ("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax"):
            choose, signed = min if op.endswith("min") else max, op[5] == "s"
            return Span(*map(choose, of(0, signed), of(1, signed)))
        if op == "llvm.abs":
            return Span(0, max(map(abs, of(0))))
        if op in ("shl", "lshr", "ashr", SHIFT):
            assert isinstance(value, Instruction)
            return self._shifted(value, depth)
        return None

    def _shifted(self, shift: Instruction, depth: int) -> Span | None:
        x, amount = shift.operands
        least, most = (min(each, x.type.bits) for each in self(amount, False, depth))
        if shift.op == "shl":
            return self(x, True, depth).times(Span(1 << least, 1 << most))
        call = Shift.of(shift) if shift.op == "call" else None
        low, high = self(x, call.from_signed if call else shift.op == "ashr", depth)
        span = Span(min(low >> least, low >> most), max(high >> least, high >> most))
        if call is None:
            return span
        span = span.plus(Span(0, int(call.rounding != "floor")))
        if call.saturate:
            lowest, highest = Span.of_type(call.to_bits, call.to_signed)
            return Span(*(min(max(end, lowest), highest) for end in span))
        return span
