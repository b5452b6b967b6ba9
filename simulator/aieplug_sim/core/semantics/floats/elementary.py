"""AIE2P's elementary functions. AMD publishes none of their approximations, so each one warns."""

import math

from aieplug_sim.core.semantics.registry import meaning
from aieplug_sim.core.semantics.rounding import NEAREST_EVEN, rounded_shift
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, f32, f64, i32, intrinsic, routine, u16, where

from .bits import DROPPED_BITS, INFINITY, ONE, SIGN, exponent_of
from .conversion import fixed, float_bits_rounded, scale

_BFLOAT_FRACTION_BITS = 7
_BFLOAT_FRACTION = (1 << _BFLOAT_FRACTION_BITS) - 1
_BFLOAT_NAN = 0x7FC0

_TANH_IS_IDENTITY_UP_TO, _TANH_IS_CLOSE_FROM, _TANH_IS_ONE_FROM = 0.5, 0.8, 3.0


def _flushed(bits: Value) -> Value:
    return where(exponent_of(bits) == 0, bits & SIGN, bits)


def _from_fixed(op: Operation) -> Value:
    op.refuse_if_read("srFPCnvFx2Fl")
    return op.read("a", i32).astype(f32) / scale(op, "fx2flt").astype(f32)


def _to_fixed(op: Operation, number: Value) -> Value:
    op.refuse_if_read("srFPCnvFl2Fx")
    op.warn("how flt2fx rounds is unpublished; this rounds to nearest even")
    return fixed(number.view(i32), scale(op, "flt2fx"), "rint")


@meaning("mov fx2flt")
def to_float(op: Operation) -> None:
    op.write("dst", _from_fixed(op).view(i32))


@meaning("mov flt2fx")
def to_fixed(op: Operation) -> None:
    op.write("dst", _to_fixed(op, op.read("a", f32)))


@meaning("(inv|invsqrt|sqrt)(?: flt2fx)?(?: fx2flt)?")
def scalar_function(op: Operation, name: str) -> None:
    op.refuse_if_read("srFPNlf")
    op.warn(f"{name} is an unpublished approximation; silicon may differ in the last bit")
    number = _from_fixed(op) if op.has("fx2flt") else _flushed(op.read("a", i32)).view(f32)
    wide = number.astype(f64)
    if name.endswith("sqrt"):
        wide = intrinsic("sqrt", wide)
    if name.startswith("inv"):
        wide = wide.like(1) / wide
    result = where(wide != wide, _BFLOAT_NAN << DROPPED_BITS, _flushed(wide.astype(f32).view(i32)))
    op.write("dst", _to_fixed(op, result) if op.has("flt2fx") else result)


def _magnitude_as_bfloat(bits: Value, limit: float) -> Value:
    """The vector functions see only a float's upper half. This also confines it to a limit."""
    magnitude = bits & ~SIGN & -(1 << DROPPED_BITS)
    return magnitude.minimum(bits.view(f32).like(limit).view(i32)).view(f32)


def _unless_nan(bits: Value, result: Value) -> Value:
    return where((bits & ~SIGN) > INFINITY, _BFLOAT_NAN, result).astype(u16)


@routine
def _exp2(bits: Value) -> Value:
    """The argument in fixed point becomes the result's bits: exact at integers, linear between."""
    steps = (_magnitude_as_bfloat(bits, 256) * (1 << _BFLOAT_FRACTION_BITS)).astype(i32)
    negative = (bits < 0) & ((bits & ~SIGN) >> DROPPED_BITS != 0)
    result = where(negative, ~steps, steps) + (ONE >> DROPPED_BITS)
    lost = (1 - (result >> _BFLOAT_FRACTION_BITS)).maximum(0).minimum(DROPPED_BITS)
    significand = result & _BFLOAT_FRACTION | 1 << _BFLOAT_FRACTION_BITS
    denormal = rounded_shift(significand, lost, NEAREST_EVEN).minimum(_BFLOAT_FRACTION)
    return _unless_nan(bits, where(lost > 0, denormal, result.minimum(INFINITY >> DROPPED_BITS)))


@meaning("vexp2")
def exp2(op: Operation) -> None:
    op.warn("vexp2 is an unpublished approximation, modelled on others' measurements of silicon")
    op.write("dst", _exp2(op.read("a", i32)))


@routine
def _tanh(bits: Value) -> Value:
    x = _magnitude_as_bfloat(bits, _TANH_IS_ONE_FROM)
    square = x * x  # Lambert's continued fraction, cut after seven terms
    numerator = ((square + 378) * square + 17325) * square + 135135
    curve = x * numerator / (((square * 28 + 3150) * square + 62370) * square + 135135)
    start, end = _TANH_IS_IDENTITY_UP_TO, _TANH_IS_CLOSE_FROM
    ramp = (x - start) * ((math.tanh(end) - start) / (end - start)) + start
    y = where(x <= start, x, where(x < end, ramp, where(x < _TANH_IS_ONE_FROM, curve, 1)))
    return _unless_nan(bits, float_bits_rounded(y.view(i32) | bits & SIGN, NEAREST_EVEN))


@meaning("vtanh")
def tanh(op: Operation) -> None:
    op.warn("vtanh is an unpublished approximation; silicon may differ by up to 2%")
    op.write("dst", _tanh(op.read("a", i32)))
