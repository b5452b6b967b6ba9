"""The interval in which an integer, or each lane of a vector of them, lies.

Promises about overflow are not used, so a range holds even for an instruction that is run where
the program would not have run it.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from aieplug.compiler.ir.intrinsics import SHIFT, Shift
from aieplug.compiler.ir.types import integer_limits
from aieplug.compiler.ir.values import Constant, ConstantVector, Instruction, Value, splatted

_DEPTH = 12  # further back than this, a value could be anything


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    @classmethod
    def of_type(cls, bits: int, signed: bool = True) -> "Range":
        return cls(*integer_limits(bits, signed))

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high

    def fits(self, bits: int, signed: bool) -> bool:
        return self.within(Range.of_type(bits, signed))

    def wrapped(self, bits: int, signed: bool) -> "Range":
        """What an integer type makes of these numbers."""
        lowest, highest = integer_limits(bits, signed)
        excess = self.low - lowest >> bits << bits
        if self.high - excess > highest:
            return Range(lowest, highest)
        return Range(self.low - excess, self.high - excess) if excess else self

    def union(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def combined(self, operation: Callable[[int, int], int], other: "Range") -> "Range":
        """By an operation whose extremes lie at the corners."""
        corners = [operation(a, b) for a in self for b in other]
        return Range(min(corners), max(corners))

    def plus(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.high + other.high)

    def times(self, other: "Range") -> "Range":
        return self.combined(operator.mul, other)

    def scaled(self, factor: int) -> "Range":
        return Range(*sorted((self.low * factor, self.high * factor)))

    @property
    def signed_bits(self) -> int:
        return 1 + max(max(end, ~end).bit_length() for end in self)

    @property
    def bits(self) -> int:
        """The fewest that hold it: with a sign only if it can be negative."""
        return self.signed_bits - (self.low >= 0)


class Ranges:
    """Works ranges out as they are asked for, and remembers them."""

    def __init__(self) -> None:
        # Each holds a number with the value's bits, which need be neither of its two readings.
        self.known: dict[Value, Range] = {}

    def __call__(self, value: Value, signed: bool = True, depth: int = _DEPTH) -> Range:
        bits = value.type.bits
        if isinstance(value, Constant):
            number = value.signed if signed else value.bits
            return Range(number, number)
        if value not in self.known:
            if not depth:
                return Range.of_type(bits, signed)
            self.known[value] = self._find(value, depth - 1) or Range.of_type(bits)
        return self.known[value].wrapped(bits, signed)

    def _find(self, value: Value, depth: int) -> Range | None:
        if isinstance(value, ConstantVector):
            numbers = [Constant(value.type, lane).signed for lane in value.lanes]
            return Range(min(numbers), max(numbers))
        if scalar := splatted(value):
            return self(scalar, True, depth)
        if not isinstance(value, Instruction):
            return None
        return _result(value, lambda index, signed: self(value.operands[index], signed, depth))


_OperandRange = Callable[[int, bool], Range]  # by its position, and whether it is read as signed


def _result(it: Instruction, of: _OperandRange) -> Range | None:
    match name := it.intrinsic or it.op:
        case "sext" | "zext" | "trunc":
            return of(0, name != "zext")
        case "add" | "sub":
            return of(0, True).plus(of(1, True).scaled(1 if name == "add" else -1))
        case "mul":
            return of(0, True).times(of(1, True))
        case "and" | "or" | "xor":
            return _bitwise(it, of)
        case "udiv" | "sdiv" | "urem" | "srem" if (divisor := of(1, True)).low > 0:
            dividend = of(0, name[0] == "s")
            if name.endswith("rem"):
                return Range(1 - divisor.high if dividend.low < 0 else 0, divisor.high - 1)
            return dividend.combined(lambda x, y: x // y if x >= 0 else -(-x // y), divisor)
        case "select" | "phi":
            choices = range(name == "select", len(it.operands))
            return reduce(Range.union, (of(index, True) for index in choices))
        case "llvm.smin" | "llvm.smax" | "llvm.umin" | "llvm.umax":
            signed = name.startswith("llvm.s")
            return of(0, signed).combined(min if name.endswith("min") else max, of(1, signed))
        case "llvm.abs":
            return Range(0, max(map(abs, of(0, True))))
    return _shifted(it, of) if name in ("shl", "lshr", "ashr", SHIFT) else None


def _bitwise(it: Instruction, of: _OperandRange) -> Range:
    if it.op == "xor" and (index := _loses_its_sign(it)) is not None:
        low, high = of(index, True)
        return Range(0, max(high, ~low))
    highs = of(0, False).high, of(1, False).high
    as_unsigned = Range(0, min(highs) if it.op == "and" else (1 << max(highs).bit_length()) - 1)
    if as_unsigned.fits(it.type.bits, signed=True):
        return as_unsigned
    bits = of(0, True).union(of(1, True)).signed_bits
    return Range.of_type(bits) if bits < it.type.bits else as_unsigned


def _loses_its_sign(xor: Instruction) -> int | None:
    """Which operand is x, in the `x ^ (x >> 31)` with which a signed division starts."""
    for index, (x, other) in enumerate((xor.operands, xor.operands[::-1])):
        sign = [x, Constant(xor.type, xor.type.bits - 1)]
        if isinstance(other, Instruction) and (other.op, other.operands) == ("ashr", sign):
            return index
    return None


def _shifted(it: Instruction, of: _OperandRange) -> Range:
    amount, bits = of(1, False), it.operands[0].type.bits
    if amount.high >= bits:
        amount = Range(0, bits)
    if it.op == "shl":
        return of(0, True).combined(operator.lshift, amount)
    if it.op != "call":
        return of(0, it.op == "ashr").combined(operator.rshift, amount)
    shift = Shift.of(it)
    floor = of(0, shift.from_signed).combined(operator.rshift, amount)
    rounded = Range(floor.low, floor.high + (shift.rounding != "floor"))
    if not shift.saturate:
        return rounded
    lowest, highest = integer_limits(shift.to_bits, shift.to_signed)
    return Range(*(min(max(end, lowest), highest) for end in rounded))
