"""The interval in which each integer lies."""

from collections.abc import Callable
from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.ir import intrinsics


class Range(NamedTuple):
    """Of a value read as signed, with both ends included."""

    low: int
    high: int

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high

    def union(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def unsigned(self, bits: int) -> "Range":
        if self.high < 0:
            return Range(self.low + (1 << bits), self.high + (1 << bits))
        return self if self.low >= 0 else Range(0, (1 << bits) - 1)

    @property
    def signed_bits(self) -> int:
        return 1 + max(max(end, ~end).bit_length() for end in self)

    @property
    def bits(self) -> int:
        """The fewest that hold it: with a sign only if it can be negative."""
        return self.signed_bits - (self.low >= 0)


def full_range(bits: int) -> Range:
    return Range(-(1 << bits - 1), (1 << bits - 1) - 1)


def _corners(operation: Callable[[int, int], int], a: Range, b: Range) -> Range:
    results = [operation(x, y) for x in a for y in b]
    return Range(min(results), max(results))


def result_range(it: ir.Instruction, range_of: Callable[[ir.Value], Range]) -> Range:
    """From the ranges of its operands. Promises about overflow are not used, so it holds even for
    an instruction that is run where the program would not have run it."""
    whole = full_range(it.type.bits)
    integers = [each for each in it.operands if each.type.is_int]
    exact = _exact_range(it, [range_of(each) for each in integers]) if integers else None
    return exact if exact and exact.within(whole) else whole


def _without_sign(it: ir.Instruction) -> int | None:
    """Which operand is x, in the `x ^ (x >> 31)` with which a signed division starts."""
    for index, (x, other) in enumerate((it.operands, it.operands[::-1])):
        sign = [x, ir.Constant(it.type, it.type.bits - 1)]
        if isinstance(other, ir.Instruction) and (other.op, other.operands) == ("ashr", sign):
            return index
    return None


def _exact_range(it: ir.Instruction, operands: list[Range]) -> Range | None:
    bits = it.type.bits
    a, b = operands[0], operands[-1]
    amount = b if b.within(Range(0, bits - 1)) else Range(0, bits - 1)
    match it.intrinsic or it.op:
        case "sext" | "trunc":
            return a
        case "zext":
            return a.unsigned(it.operands[0].type.bits)
        case "add":
            return Range(a.low + b.low, a.high + b.high)
        case "sub":
            return Range(a.low - b.high, a.high - b.low)
        case "mul":
            return _corners(int.__mul__, a, b)
        case "shl":
            return _corners(int.__lshift__, a, amount)
        case "ashr":
            return _corners(int.__rshift__, a, amount)
        case "lshr":
            return _corners(int.__rshift__, a.unsigned(bits), amount)
        case "and" if max(a.low, b.low) >= 0:
            return Range(0, min(each.high for each in operands if each.low >= 0))
        case "xor" if (k := _without_sign(it)) is not None:
            return Range(0, max(operands[k].high, ~operands[k].low))
        case "and" | "or" | "xor":
            both = a.union(b)
            return Range(0, (1 << both.bits) - 1) if both.low >= 0 else full_range(both.bits)
        case "udiv" if b.low > 0:
            return _corners(int.__floordiv__, a.unsigned(bits), b)
        case "sdiv" if b.low > 0:
            return _corners(lambda x, y: x // y if x >= 0 else -(-x // y), a, b)
        case "urem" | "srem" if b.low > 0:
            return Range(1 - b.high if it.op == "srem" and a.low < 0 else 0, b.high - 1)
        case "select":
            return operands[1].union(b)
        case "phi":
            return Range(min(each.low for each in operands), max(each.high for each in operands))
        case "llvm.smin":
            return _corners(min, a, b)
        case "llvm.smax":
            return _corners(max, a, b)
        case "llvm.umin":
            return _corners(min, a.unsigned(bits), b.unsigned(bits))
        case "llvm.umax":
            return _corners(max, a.unsigned(bits), b.unsigned(bits))
        case "llvm.abs":
            return Range(0, max(-a.low, a.high))
        case intrinsics.SHIFT:
            shift = intrinsics.Shift.of(it)
            source = a if shift.from_signed else a.unsigned(shift.from_bits)
            if b.low >= 0 and b.high < shift.from_bits and (source.low >= 0 or shift.to_signed):
                floor = _corners(int.__rshift__, source, b)
                return Range(floor.low, floor.high + 1)
    return None
