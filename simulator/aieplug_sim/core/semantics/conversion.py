"""Conversions between bfloat16, float32 and integers. Unlike the adder, they keep denormals."""

from aieplug.errors import NotModelled

from ...jit.types import f32, f64, i32, i64, u16
from ...jit.vector import Value, intrinsic, where
from ..operation import Operation
from .floating import INFINITY, SIGN, widened
from .registry import meaning
from .rounding import rounded_shift, rounding_mode

DROPPED_BITS = 16


def refuse_if_read(op: Operation, status: str) -> None:
    if op.observed(status):
        raise NotModelled(f"the program reads {status}, and when its flags rise is unpublished")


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
    refuse_if_read(op, "srF2FFlags")
    op.write("dst", float_bits_rounded(op.read("a", i32), rounding_mode(op)).astype(u16))


def scale(op: Operation, role: str) -> Value:
    """Two to the power of a signed six-bit shift."""
    power = op.read(role, i32) << 26 >> 26
    return (power.astype(i64) + 1023 << 52).view(f64)


def fixed(bits: Value, scale: Value, rounding: str) -> Value:
    """Scale floats, round them with this LLVM intrinsic and saturate. A NaN goes by its sign."""
    without_nans = (bits & ~SIGN).minimum(INFINITY) | bits & SIGN
    number = intrinsic(rounding, without_nans.view(f32).astype(f64) * scale)
    number = where(number < i32.smallest, i32.smallest, number)
    return where(number > i32.largest, i32.largest, number).astype(i32)


@meaning(r"vfloor\.s32\.bf16")
def floor(op: Operation) -> None:
    refuse_if_read(op, "srF2IFlags")
    bits = widened(op.read("a"))
    if op.has("index"):  # which names a half of an accumulator
        bits = bits.window(op.read("index") * (len(bits) // 2), len(bits) // 2)
    op.write("dst", fixed(bits, scale(op, "shift"), "floor"))
