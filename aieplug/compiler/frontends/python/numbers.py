"""Numbers that exist only on the tile, with NumPy's rules for their types (NEP 50)."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.compiler import ir
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.compiler.ir.types import integer_limits

DType = np.dtype[Any]
Bounds = tuple[int, int]

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# By name, since ml_dtypes is slow to import, and whoever has a bfloat16 has imported it.
_IR_TYPES = {
    **{f"{u}int{bits}": ir.integer(bits) for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{"bool": ir.I1, "bfloat16": ir.BF16, "float32": ir.F32, "float64": ir.F64},
}


@dataclass(frozen=True, eq=False)
class Number:
    value: ir.Value
    dtype: DType
    weak: bool = False  # a Python int, float or bool, which takes the other operand's type
    literal: Any = None  # its value, if that is known now
    bounds: Bounds | None = None  # of a Python int, if known: it never leaves them
    # Its values at the first and last few ids and loop counts, with an axis for each of those.
    samples: NDArray[Any] | None = None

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


def holder(bounds: Bounds | None) -> DType:
    """The type that keeps a Python int."""
    if bounds is None or fits(bounds, INT32):
        return INT32
    return UINT64 if fits(bounds, UINT64) and not fits(bounds, INT64) else INT64


def union(*bounds: Bounds | None) -> Bounds | None:
    ends = [end for each in bounds for end in each or ()]
    return None if None in bounds else (min(ends), max(ends))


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
    if not -(1 << 63) <= value < 1 << 64:
        raise Refusal("this integer needs more than 64 bits")
    dtype = BOOL if isinstance(value, bool) else holder((value, value))
    samples = np.array(value) if value < 1 << 63 else None
    return Number(constant(value, dtype), dtype, True, value, (value, value), samples)


def constant(value: Any, dtype: DType) -> ir.Constant:
    if not is_float(dtype):
        return ir.Constant(ir_type(dtype), int(bool(value) if dtype == BOOL else value))
    with np.errstate(all="ignore"):
        bits = np.array(value).astype(dtype).view(f"u{dtype.itemsize}")
    return ir.Constant(ir_type(dtype), int(bits))


def promote(a: Number, b: Number) -> tuple[DType, bool]:
    """The type of `a + b`, and whether it is Python's own."""
    if a.weak and b.weak and UINT64 in (a.dtype, b.dtype) and not (a.is_float or b.is_float):
        return UINT64 if fits(union(a.bounds, b.bounds), UINT64) else INT64, True
    if a.weak == b.weak:
        return _promote_types(a.dtype, b.dtype), a.weak
    weak, strong = (a, b) if a.weak else (b, a)
    if weak.is_float and not strong.is_float:
        return FLOAT64, False
    if strong.dtype == BOOL and weak.dtype != BOOL:
        return weak.dtype, True  # NumPy says int64, which would make every count slow
    return strong.dtype, False


def _promote_types(a: DType, b: DType) -> DType:
    for half, other in ((a, b), (b, a)):
        if ir_type(half) == ir.BF16:
            return half if a == b or other.itemsize == 1 else np.promote_types(FLOAT32, other)
    return np.promote_types(a, b)


def covering(a: Number, b: Number) -> tuple[DType, bool]:
    """A type for a value that is either `a` or `b`. Unlike `promote`, it wraps neither."""
    dtype, weak = promote(a, b)
    if is_float(dtype) or weak or all(not n.weak or fits(n.bounds, dtype) for n in (a, b)):
        return dtype, weak
    return (dtype if dtype.itemsize == 8 else np.promote_types(a.dtype, b.dtype)), False


def convert(builder: ir.Builder, x: Number, dtype: DType) -> ir.Value:
    """As `astype` does."""
    type, value = ir_type(dtype), x.value
    if x.dtype == dtype:
        return value
    if x.literal is not None and (type.is_float or not x.is_float):
        return constant(x.literal, dtype)
    if dtype == BOOL:
        return builder.compare("une" if x.is_float else "ne", value, 0)
    if x.is_float and type.is_float:
        return builder.cast("fpext" if type.bits > value.type.bits else "fptrunc", value, type)
    if type.is_float:
        return builder.cast("sitofp" if x.is_signed else "uitofp", value, type)
    if x.is_float and type.bits >= 32:
        return builder.cast("fptosi" if dtype.kind == "i" else "fptoui", value, type)
    if x.is_float:
        value = builder.cast("fptosi", value, ir.I32)
    return builder.resize(value, type, x.is_signed)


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
    return convert(builder, x, dtype)


def cast(builder: ir.Builder, x: Number, dtype: DType) -> Number:
    return Number(convert(builder, x, dtype), dtype, samples=wrapped(x.samples, dtype))


def wrapped(samples: Any, dtype: DType) -> Any:
    """Samples as that type would hold them, if they are integers."""
    if samples is None or dtype.kind not in "iu" or dtype == UINT64:
        return None
    return samples.astype(dtype).astype(INT64)


def python_int(builder: ir.Builder, x: Number) -> Number:
    if x.weak and x.dtype.kind in "iu":
        return x
    bounds = None if x.is_float else limits(x.dtype)
    value = convert(builder, x, holder(bounds))
    samples = None if x.samples is None else x.samples.astype(INT64)
    return Number(value, holder(bounds), True, bounds=bounds, samples=samples)


def truth(builder: ir.Builder, x: Number) -> Number:
    samples = None if x.samples is None else x.samples != 0
    return replace(cast(builder, x, BOOL), weak=True, bounds=(0, 1), samples=samples)
