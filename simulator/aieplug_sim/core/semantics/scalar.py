"""The scalar unit."""

import operator

from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, i32, integer, intrinsic, u32, u64, where

from .registry import meaning


@meaning(r"mov(?:a|s|x|xm|\.d\d)?")
def move(op: Operation) -> None:
    op.write("dst", op.read("a"))


@meaning(r"add\.nc")
def add_without_carry(op: Operation) -> None:
    op.write("dst", op.read("a") + op.read("b"))


def add_with_carry(op: Operation, a: Value, b: Value, carry: Value | int) -> None:
    wide = carry.astype(u64) if isinstance(carry, Value) else carry
    total = a.astype(u64) + b.astype(u64) + wide
    op.write("dst", total.astype(u32))
    op.write("srCarry", (total >> 32).astype(u32))


@meaning("(add|adc)")
def add(op: Operation, name: str) -> None:
    add_with_carry(op, op.read("a"), op.read("b"), op.read("srCarry") & 1 if name == "adc" else 0)


@meaning("(sub|sbc)")
def subtract(op: Operation, name: str) -> None:
    add_with_carry(op, op.read("a"), ~op.read("b"), op.read("srCarry") & 1 if name == "sbc" else 1)


@meaning("abs")
def absolute(op: Operation) -> None:
    a = op.read("a", i32)
    op.write("dst", abs(a))
    op.write("srCarry", a < 0)


@meaning("(mul|and|or|xor)")
def combine(op: Operation, name: str) -> None:
    op.write("dst", getattr(operator, f"__{name}__")(op.read("a"), op.read("b")))


@meaning("m([as])c")
def multiply_and_accumulate(op: Operation, kind: str) -> None:
    product = op.read("a") * op.read("b")
    op.write("dst", op.read("acc") + product if kind == "a" else op.read("acc") - product)


@meaning("(eq|ne|lt|ge)(u?)")
def compare(op: Operation, relation: str, unsigned: str) -> None:
    lane = u32 if unsigned else i32
    op.write("dst", getattr(operator, relation)(op.read("a", lane), op.read("b", lane)))


@meaning("(eq|ne)z")
def compare_with_zero(op: Operation, relation: str) -> None:
    op.write("dst", getattr(operator, relation)(op.read("a"), 0))


@meaning(r"sel\.(eq|ne)z")
def select(op: Operation, relation: str) -> None:
    chosen = getattr(operator, relation)(op.read("sel"), 0)
    op.write("dst", where(chosen, op.read("a"), op.read("b")))


@meaning("([al])shl")
def shift(op: Operation, kind: str) -> None:
    """Left by a positive amount, right by a negative one."""
    a, amount = op.read("a", i32 if kind == "a" else u32), op.read("b", i32)
    op.write("dst", where(amount < 0, a >> (-amount & 31), a << (amount & 31)))


@meaning(r"extend\.([su])(\d+)")
def extend(op: Operation, sign: str, bits: int) -> None:
    op.write("dst", op.read("a").astype(integer(bits, sign == "s")))


@meaning("clz")
def count_leading_zeros(op: Operation) -> None:
    op.write("dst", op.read("a").leading_zeros())


@meaning("popcount")
def count_ones(op: Operation) -> None:
    op.write("dst", intrinsic("ctpop", op.read("a")))


@meaning("clb")
def count_leading_bits(op: Operation) -> None:
    a = op.read("a", i32)
    op.write("dst", (a ^ a >> 31).leading_zeros())


@meaning("divs")
def divide_step(op: Operation) -> None:
    """One step of restoring division: r31 turns from the dividend into the quotient."""
    quotient, divisor = op.read("a"), op.read("c")
    remainder = op.read("b") << 1 | quotient >> 31
    fits = remainder >= divisor
    op.write("dst", where(fits, remainder - divisor, remainder))
    op.write("a", quotient << 1 | fits.astype(u32))
