"""Conversions between bfloat16, float32 and integers. Unlike the adder, they keep denormals."""

from aieplug.errors import NotModelled

from ...jit.types import f32, f64, i32, i64, u16
from ...jit.vector import Value, intrinsic, where
from ..operation import Operation
from .floating import INFINITY, SIGN, widened
from .registry import meaning

_DROPPED_BITS = 16


def refuse_if_read(op: Operation, status: str) -> None:
    if op.observed(status):
        raise NotModelled(f"the program reads {status}, and when its flags rise is unpublished")


@meaning(r"vconv\.fp32\.bf16")
def widen(op: Operation) -> None:
    op.write("dst", widened(op.read("a")))


def _rounding_increment(bits: Value, mode: int) -> Value:
    """What to add to a float's magnitude before its low half is dropped."""
    negative, odd = bits >> 31 & 1, bits >> _DROPPED_BITS & 1
    away_from_zero = [negative, negative ^ 1, bits.like(0), bits.like(1), odd, odd ^ 1]
    if mode < 4:
        return away_from_zero[mode] * ((1 << _DROPPED_BITS) - 1)
    if 8 <= mode < 14:
        return away_from_zero[mode - 8] + ((1 << _DROPPED_BITS - 1) - 1)
    raise NotModelled(f"rounding mode {mode} is not defined")


@meaning(r"vconv\.bf16\.fp32")
def narrow(op: Operation) -> None:
    refuse_if_read(op, "srF2FFlags")
    bits = op.read("a", i32)
    magnitude = bits & ~SIGN
    rounded = magnitude + _rounding_increment(bits, op.mode("crRnd")) >> _DROPPED_BITS
    # A NaN is cut, not rounded, and must not lose its whole fraction.
    nan = (magnitude >> _DROPPED_BITS).maximum((INFINITY >> _DROPPED_BITS) + 1)
    result = where(magnitude > INFINITY, nan, rounded) | (bits & SIGN) >> _DROPPED_BITS
    op.write("dst", result.astype(u16))


@meaning(r"vfloor\.s32\.bf16")
def floor(op: Operation) -> None:
    """Scale by two to the power of a signed six-bit shift, round down and saturate."""
    refuse_if_read(op, "srF2IFlags")
    bits = widened(op.read("a"))
    without_nans = (bits & ~SIGN).minimum(INFINITY) | bits & SIGN
    power = op.read("shift", i32) << 26 >> 26
    scale = (power.astype(i64) + 1023 << 52).view(f64)
    number = intrinsic("floor", without_nans.view(f32).astype(f64) * scale)
    number = where(number < i32.smallest, i32.smallest, number)
    op.write("dst", where(number > i32.largest, i32.largest, number).astype(i32))
