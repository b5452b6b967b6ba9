"""Numbers that exist only on the tile, with NumPy's rules for their types (NEP 50)."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aieplug.compiler import ir
from aieplug.compiler.frontends.python.bounds import (
    Bounds,
    Drifts,
    contains,
    overlap,
    spanning,
    union,
)
from aieplug.compiler.frontends.python.known_values import evaluated
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.compiler.ir.folding import TRUE
from aieplug.compiler.ir.types import integer_limits

DType = np.dtype[Any]
Facts = Mapping[Hashable, Bounds]  # by `Number.identity`

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# By name, since ml_dtypes is slow to import, and whoever has a bfloat16 has imported it.
_IR_TYPES = {
    **{f"{u}int{bits}": ir.integer(bits) for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{"bool": ir.I1, "bfloat16": ir.BF16, "float32": ir.F32, "float64": ir.F64},
}
_SIGNIFICANT_BITS = {ir.BF16: 8, ir.F32: 24, ir.F64: 53}
NEVER, MAYBE, SURELY = range(3)  # so `and` is their minimum, and `or` their maximum

DOUBT = "doubt: "  # the start of a callee that stands for a refusal: see `doubt`
_TOO_WIDE = (
    "this needs all of a Python int that may pass 64 bits: where it is made, write np.int32(x) or "
    "np.int64(x), which wrap, or mask it, as in x & 0xFFFFFFFF"
)


class Case(NamedTuple):
    flag: ir.Value
    kind: "Number"  # for its type, and its bounds or its literal


@dataclass(frozen=True, eq=False)
class Number:
    value: ir.Value
    dtype: DType
    weak: bool = False  # a Python int, float or bool, which takes the other operand's type
    literal: Any = None  # its value, if that is known now
    # It never leaves these. A Python int always has them, and if they pass 64 bits, then `value`
    # is only its low bits. A float has them only if it is zero.
    bounds: Bounds | None = None
    # Its values at the first and last few ids and loop counts, with an axis for each of those.
    samples: NDArray[Any] | None = None
    drifts: Drifts = field(default_factory=dict)
    facts: tuple[Facts, Facts] = ({}, {})  # that follow if it is true, and if it is false
    # On its truth at each sample, if it is made of tests with and without them.
    verdicts: Any = None
    cases: tuple[Case, ...] = ()  # if its type depends on the path: see `mixing`

    @property
    def span(self) -> Bounds:
        if isinstance(self.literal, np.integer):
            return int(self.literal), int(self.literal)
        return self.bounds or limits(self.dtype)

    @property
    def is_python_int(self) -> bool:
        return self.weak and self.dtype.kind in "iu" and not self.cases

    @property
    def is_whole(self) -> bool:
        """Whether `value` has all of its bits."""
        return self.is_float or fits(self.span, self.dtype)

    @property
    def constant(self) -> Any:
        """Its one value, if it has only one."""
        is_fixed = self.is_python_int and self.span[0] == self.span[1]
        return self.span[0] if is_fixed and self.literal is None else self.literal

    @property
    def truths(self) -> Any:
        """NEVER, MAYBE or SURELY, at each sample."""
        if self.samples is not None:
            return np.where(self.samples != 0, SURELY, NEVER)
        return MAYBE if self.verdicts is None else self.verdicts

    @property
    def identity(self) -> Hashable:
        return self.value, self.dtype, self.weak, self.is_whole

    @property
    def is_float(self) -> bool:
        return self.value.type.is_float

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"


def checked_dtype(given: Any) -> DType:
    try:
        dtype: DType | None = np.dtype(given)
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if given is None or dtype is None or dtype.name not in _IR_TYPES:
        raise Refusal(
            f"a tile has no type {getattr(given, '__name__', given)}: write a NumPy integer type "
            "such as np.int16, np.float32 or ml_dtypes.bfloat16"
        )
    return dtype if dtype.isnative else dtype.newbyteorder()


@cache
def ir_type(dtype: DType) -> ir.Type:
    return _IR_TYPES[dtype.name]


def is_float(dtype: DType) -> bool:
    return ir_type(dtype).is_float


def limits(dtype: DType) -> Bounds:
    return integer_limits(ir_type(dtype).bits, signed=dtype.kind == "i")


def fits(bounds: Bounds | None, dtype: DType) -> bool:
    low, high = limits(dtype)
    return bounds is not None and low <= bounds[0] and bounds[1] <= high


def holder(bounds: Bounds) -> DType:
    """The type that keeps a Python int, or else its low bits."""
    return next((each for each in (INT32, INT64, UINT64) if fits(bounds, each)), INT64)


def holds(dtype: DType, x: Number) -> bool:
    """Whether the type has every value that `x` may have."""
    if not is_float(dtype):
        return not x.is_float and fits(x.span, dtype)
    if not x.is_float:
        most = 1 << _SIGNIFICANT_BITS[ir_type(dtype)]
        return contains((-most, most), x.span)
    if x.literal is not None:
        with np.errstate(all="ignore"):
            return float(np.array(x.literal).astype(dtype)) == float(x.literal)
    return x.bounds == (0, 0) or x.dtype.itemsize <= dtype.itemsize


def blank(dtype: DType) -> Number:
    return Number(ir.Undefined(ir_type(dtype)), dtype)


def bounded(pattern: Number, bounds: Bounds) -> Number:
    """A blank integer with other bounds, and with room for them if it is Python's."""
    dtype = holder(bounds) if pattern.is_python_int else pattern.dtype
    return replace(pattern, value=blank(dtype).value, dtype=dtype, bounds=bounds)


def within(builder: ir.Builder, x: Number, bounds: Bounds) -> Number:
    """A Python int that is known to be in these bounds."""
    bounds = overlap(x.span, bounds)
    dtype = holder(bounds)
    return replace(x, value=convert(builder, x, dtype), dtype=dtype, bounds=bounds)


def doubt(builder: ir.Builder, why: str) -> None:
    """Refuse the kernel if this code is kept. In a loop, it may rest on too wide a guess."""
    builder.call(DOUBT + why, ir.VOID)


def need_whole(builder: ir.Builder, *values: Number) -> None:
    if not all(x.is_whole for x in values):
        doubt(builder, _TOO_WIDE)


def shared_holder(builder: ir.Builder, *values: Number) -> DType:
    """The cheapest type that has all of these integers."""
    span = union(*(x.span for x in values))
    dtype = UINT32 if fits(span, UINT32) and not fits(span, INT32) else holder(span)
    if not fits(span, dtype):
        doubt(builder, _TOO_WIDE)
    return dtype


def is_number(value: Any) -> bool:
    return isinstance(value, Number | int | float | np.generic) and not isinstance(value, str)


def number(value: Any) -> Number:
    if isinstance(value, Number):
        return value
    if not is_number(value):
        what = getattr(value, "description", f"a {type(value).__name__}")
        raise Refusal(f"this needs one number, not {'None' if value is None else what}")
    if isinstance(value, np.generic):
        dtype = checked_dtype(value.dtype)
        samples = wrapped(np.array(value), dtype)
        return Number(constant(value, dtype), dtype, literal=value, samples=samples)
    if isinstance(value, float):
        return Number(constant(value, FLOAT64), FLOAT64, True, value)
    dtype = BOOL if isinstance(value, bool) else holder((value, value))
    samples = np.array(value) if fits((value, value), INT64) else None
    return Number(constant(value, dtype), dtype, True, value, spanning(int(value)), samples)


def constant(value: Any, dtype: DType) -> ir.Constant:
    if not is_float(dtype):
        return ir.Constant(ir_type(dtype), int(bool(value) if dtype == BOOL else value))
    if isinstance(value, int) and value.bit_length() > 63:
        value = evaluated(float, value)
    with np.errstate(all="ignore"):
        bits = np.array(value).astype(dtype).view(f"u{dtype.itemsize}")
    return ir.Constant(ir_type(dtype), int(bits))


def promote(a: Number, b: Number) -> tuple[DType, bool]:
    """The type of `a + b`, and whether it is Python's own."""
    if a.weak and b.weak and a.dtype.kind in "iu" and b.dtype.kind in "iu":
        return holder(union(a.span, b.span)), True
    if a.weak == b.weak:
        return _promote_types(a.dtype, b.dtype), a.weak
    weak, strong = (a, b) if a.weak else (b, a)
    if weak.is_float and not strong.is_float:
        return FLOAT64, False
    if strong.dtype == BOOL and weak.dtype != BOOL:
        return INT64, False
    return strong.dtype, False


def _promote_types(a: DType, b: DType) -> DType:
    for half, other in ((a, b), (b, a)):
        if ir_type(half) == ir.BF16:
            return half if a == b or other.itemsize == 1 else np.promote_types(FLOAT32, other)
    return np.promote_types(a, b)


def split(builder: ir.Builder, x: Number) -> list[Case]:
    """Each type that a number may have, with the value that it then has."""
    held, found = replace(x, cases=(), facts=({}, {})), []
    for flag, kind in x.cases:
        if kind.constant is not None:
            value: ir.Value = constant(kind.constant, kind.dtype)
        else:
            value = convert(builder, held, kind.dtype)
        own = replace(kind, value=value, samples=x.samples)
        if x.bounds and kind.dtype == INT64 and not kind.weak and x.is_whole:
            own = replace(own, bounds=x.bounds)
        found.append(Case(flag, own))
    return found or [Case(TRUE, x)]


def convert(builder: ir.Builder, x: Number, dtype: DType) -> ir.Value:
    """As `astype` does."""
    type, value = ir_type(dtype), x.value
    if x.dtype == dtype:
        return value
    is_low_bits = dtype.kind in "iu" and not x.is_float
    if x.cases and not is_low_bits and not all(holds(x.dtype, kind) for _, kind in x.cases):
        value = ir.Constant(type, 0)
        for flag, each in split(builder, x):
            value = builder.select(flag, convert(builder, each, dtype), value)
        return value
    if not is_low_bits and x.literal is None:
        need_whole(builder, x)
    if x.literal is not None and (type.is_float or not x.is_float):
        return constant(x.literal, dtype)
    if dtype == BOOL:
        return builder.compare("une" if x.is_float else "ne", value, 0)
    if x.is_float and type.is_float:
        return builder.cast("fpext" if type.bits > value.type.bits else "fptrunc", value, type)
    if type.is_float and x.dtype.itemsize == 8 and fits(x.span, INT32):
        return builder.cast("sitofp", builder.cast("trunc", value, ir.I32), type)
    if type.is_float:
        return builder.cast("sitofp" if x.is_signed else "uitofp", value, type)
    if x.is_float:
        return _from_float(builder, value, dtype)
    return builder.resize(value, type, x.is_signed)


def _from_float(builder: ir.Builder, real: ir.Value, dtype: DType) -> ir.Value:
    if dtype.itemsize < 4:
        return builder.cast("trunc", builder.cast("fptosi", real, ir.I32), ir_type(dtype))
    return builder.cast("fptosi" if dtype.kind == "i" else "fptoui", real, ir_type(dtype))


def implicitly(builder: ir.Builder, x: Number, dtype: DType) -> ir.Value:
    """Convert an operand, refusing the Python constants that NumPy refuses."""
    is_constant = x.weak and isinstance(x.literal, int)
    if isinstance(x.literal, float) and dtype.kind in "iu" and not np.isfinite(x.literal):
        raise Refusal(f"{dtype} has no {x.literal}: write np.iinfo(np.{dtype}).max, or .min")
    if is_constant and dtype.kind in "iu" and not fits(x.bounds, dtype):
        wider = "int32" if fits(x.bounds, INT32) else "int64"
        raise Refusal(
            f"{x.literal} does not fit {dtype}: use a wider type, as in np.{wider}(x), or a "
            f"constant from {limits(dtype)[0]} to {limits(dtype)[1]}"
        )
    return cast(builder, x, dtype).value


def cast(builder: ir.Builder, x: Number, dtype: DType) -> Number:
    match x.value:
        case ir.Instruction(intrinsic="llvm.fptosi", operands=[real]) if (
            x.is_python_int and dtype.kind in "iu"
        ):
            # `int(real)`, which Python would refuse if this type had no room for it.
            return Number(_from_float(builder, real, dtype), dtype)
    return Number(convert(builder, x, dtype), dtype, samples=wrapped(x.samples, dtype))


def wrapped(samples: Any, dtype: DType) -> Any:
    """Samples as that type would hold them, if they are integers."""
    if samples is None or dtype.kind not in "iu" or dtype == UINT64:
        return None
    return samples.astype(dtype).astype(INT64)


def python_int(builder: ir.Builder, x: Number) -> Number:
    if x.is_python_int:
        return x
    if x.is_float:
        return _whole_part(builder, x)
    bounds = union(*(kind.span for _, kind in x.cases)) if x.cases and not x.bounds else x.span
    samples = None if x.samples is None else x.samples.astype(INT64)
    value = convert(builder, x, holder(bounds))
    return Number(value, holder(bounds), True, None, bounds, samples, x.drifts)


def _whole_part(builder: ir.Builder, x: Number) -> Number:
    """It stops at its type's ends, so that a comparison or a clamp of it is always right."""
    bounds = (-1 << 53, 1 << 53) if x.dtype == FLOAT64 else limits(INT32)
    return Number(_saturated(builder, x.value, holder(bounds)), holder(bounds), True, bounds=bounds)


def _saturated(builder: ir.Builder, real: ir.Value, dtype: DType) -> ir.Value:
    type = ir_type(dtype)
    return builder.call(f"llvm.fptosi.sat.{type.suffix}.{real.type.suffix}", type, real)


def as_numpys(builder: ir.Builder, x: Number) -> Number:
    """What NumPy makes of one of Python's numbers."""
    if not x.is_python_int:
        return replace(x, weak=False, literal=None) if x.weak else x
    wide = cast(builder, x, INT64)
    return replace(wide, bounds=x.span, drifts=x.drifts) if fits(x.span, INT64) else wide


def truth(builder: ir.Builder, x: Number) -> Number:
    samples = None if x.samples is None else x.samples != 0
    value = convert(builder, x, BOOL)
    return Number(value, BOOL, True, None, (0, 1), samples, facts=x.facts, verdicts=x.verdicts)
