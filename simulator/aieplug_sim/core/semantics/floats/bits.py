"""The fields of a float32. Floats come and go as their bits, in int32 lanes."""

from aieplug_sim.jit import Value, i32, u16, u32

SIGN = -(1 << 31)
FRACTION_BITS = 23
BIAS = 127
TOP_EXPONENT = 255
INFINITY = TOP_EXPONENT << FRACTION_BITS
FRACTION = (1 << FRACTION_BITS) - 1
ONE = BIAS << FRACTION_BITS
DROPPED_BITS = 16  # by a bfloat16
BLOCK_LENGTH = 8  # bfp16 mantissas to each exponent of a register


def widened(bfloats: Value) -> Value:
    return (bfloats.view(u16).astype(u32) << DROPPED_BITS).view(i32)


def exponent_of(bits: Value) -> Value:
    return bits >> FRACTION_BITS & TOP_EXPONENT
