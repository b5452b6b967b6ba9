"""The vector adder: sums, comparisons and selections, lane by lane.

A comparison gives one bit for each lane, lane 0 lowest. Sums wrap.
"""

import operator

from aieplug_sim.core.semantics.registry import meaning
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Type, Value, boolean, i16, integer, where

_LANES = r"\.([sd]|bf|)(\d+)"
_BF16_MAGNITUDE, _BF16_INFINITY = 0x7FFF, 0x7F80


def lane_type(op: Operation, sign: str, bits: int, control: str = "crVaddSign") -> Type:
    """Lanes are signed for `s`. Else a register says: AIE2's `control`, or AIE2P's operand."""
    return integer(bits, sign == "s" or bool(op.mode("sign" if op.has("sign") else control, 1)))


def _sources(op: Operation, lane: Type) -> tuple[Value, Value]:
    return op.read("a", lane), op.read("b", lane)


def _selection(op: Operation, lanes: int) -> Value:
    return op.read("sel", integer(op.bits("sel"), False)).astype(Type(lanes, "u")).view(boolean)


def _write_mask(op: Operation, role: str, mask: Value) -> None:
    op.write(role, mask.view(Type(len(mask), "u")))


def _bf16_rank(value: Value) -> Value:
    return value ^ (value >> 15 & _BF16_MAGNITUDE)


def _compared(op: Operation, relation: str, kind: str, bits: int) -> tuple[Value, Value, Value]:
    """Both sources, and where the relation holds between them."""
    holds = getattr(operator, relation)
    if kind != "bf":
        a, b = _sources(op, lane_type(op, kind, bits))
        return a, b, holds(a, b)
    # Nothing holds of a NaN, denormals count, and -0 is less than +0.
    a, b = _sources(op, i16)
    ordered = (a & _BF16_MAGNITUDE).maximum(b & _BF16_MAGNITUDE) <= _BF16_INFINITY
    return a, b, holds(_bf16_rank(a), _bf16_rank(b)) & ordered


@meaning(r"v(add|sub)\.(\d+)")
def add_or_subtract(op: Operation, name: str, bits: int) -> None:
    op.write("dst", getattr(operator, name)(*_sources(op, integer(bits, False))))


@meaning(r"vaddsub\.(\d+)")
def add_or_subtract_each(op: Operation, bits: int) -> None:
    a, b = _sources(op, integer(bits, False))
    op.write("dst", where(_selection(op, len(a)), a - b, a + b))


@meaning("vb(and|or)")
def combine(op: Operation, name: str) -> None:
    op.write("dst", getattr(operator, f"{name}_")(op.read("a"), op.read("b")))


@meaning(r"vsel\.(\d+)")
def select(op: Operation, bits: int) -> None:
    a, b = _sources(op, integer(bits, False))
    op.write("dst", where(_selection(op, len(a)), b, a))


@meaning(rf"v(lt|ge){_LANES}")
def compare(op: Operation, relation: str, kind: str, bits: int) -> None:
    _write_mask(op, "dst", _compared(op, relation, kind, bits)[2])


@meaning(r"veqz\.(\d+)")
def compare_with_zero(op: Operation, bits: int) -> None:
    _write_mask(op, "dst", op.read("a", integer(bits, False)) == 0)


@meaning(rf"vsub_(lt|ge){_LANES}")
def subtract_and_compare(op: Operation, relation: str, kind: str, bits: int) -> None:
    a, b, holds = _compared(op, relation, kind, bits)
    op.write("dst", a - b)
    _write_mask(op, "cmp", holds)


@meaning(rf"v(?:max|min)_(lt|ge){_LANES}")
def extreme(op: Operation, relation: str, kind: str, bits: int) -> None:
    a, b, holds = _compared(op, relation, kind, bits)
    op.write("dst", where(holds, b, a))
    _write_mask(op, "cmp", holds)


@meaning(rf"vmaxdiff_lt{_LANES}")
def positive_difference(op: Operation, kind: str, bits: int) -> None:
    a, b, less = _compared(op, "lt", kind, bits)
    op.write("dst", where(less, 0, a - b))
    _write_mask(op, "cmp", less)


@meaning(r"vabs_gtz\.([sd]?)(\d+)")
def absolute(op: Operation, sign: str, bits: int) -> None:
    a = op.read("a", lane_type(op, sign, bits))
    op.write("dst", abs(a) if a.type.signed else a)
    _write_mask(op, "cmp", a > 0)


@meaning(r"vneg_gtz\.?(\d+)")
def negate(op: Operation, bits: int) -> None:
    a = op.read("a", integer(bits, True))
    op.write("dst", -a)
    _write_mask(op, "cmp", a > 0)


@meaning(r"vbneg_ltz\.s(\d+)")
def invert(op: Operation, bits: int) -> None:
    a = op.read("a", integer(bits, True))
    op.write("dst", ~a)
    _write_mask(op, "cmp", a < 0)
