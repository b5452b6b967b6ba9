"""Conversions between bfloat16, float32 and integers. Unlike the adder, they keep denormals."""

from aieplug_sim.core.semantics.registry import meaning
from aieplug_sim.core.semantics.rounding import rounded_shift, rounding_mode
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, f32, f64, i32, i64, integer, intrinsic, u16, where

from .bits import DROPPED_BITS, INFINITY, SIGN, widened

_DOUBLE_BIAS, _DOUBLE_FRACTION_BITS = 1023, 52


@meaning(r"vconv\.fp32\.bf16")
def widen(op: Operation) -> None:
    op.write("dst", widened(op.read("a")))


def float_bits_rounded(bits: Value, mode: int) -> Value:
    """A float as a bfloat16, in the low half of its lane."""
    magnitude = bits & ~SIGN
    signed = where(bits < 0, -magnitude, magnitude)
    rounded = abs(rounded_shift(signed, bits.like(DROPPED_BITS), mode))
    # A NaN is cut, not rounded, and must not lose its whole fraction.
    nan = (magnitude >> DROPPED_BITS).maximum((INFINITY >> DROPPED_BITS) + 1)
    return where(magnitude > INFINITY, nan, rounded) | (bits & SIGN) >> DROPPED_BITS


@meaning(r"vconv\.bf16\.fp32")
def narrow(op: Operation) -> None:
    op.refuse_if_read("srF2FFlags")
    op.write("dst", float_bits_rounded(op.read("a", i32), rounding_mode(op)).astype(u16))


def scale(op: Operation, role: str) -> Value:
    """Two to the power of a signed six-bit shift."""
    power = op.read(role).astype(integer(6, True)).astype(i64)
    return (power + _DOUBLE_BIAS << _DOUBLE_FRACTION_BITS).view(f64)


def fixed(bits: Value, scale: Value, rounding: str) -> Value:
    """Scale floats, round them with this LLVM intrinsic and saturate. A NaN goes by its sign."""
    without_nans = (bits & ~SIGN).minimum(INFINITY) | bits & SIGN
    number = intrinsic(rounding, without_nans.view(f32).astype(f64) * scale)
    number = where(number < i32.smallest, i32.smallest, number)
    return where(number > i32.largest, i32.largest, number).astype(i32)


@meaning(r"vfloor\.s32\.bf16")
def floor(op: Operation) -> None:
    op.refuse_if_read("srF2IFlags")
    bits = widened(op.read("a"))
    if op.has("index"):  # which names a half of an accumulator
        bits = bits.window(op.read("index") * (len(bits) // 2), len(bits) // 2)
    op.write("dst", fixed(bits, scale(op, "shift"), "floor"))
