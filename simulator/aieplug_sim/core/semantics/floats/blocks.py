"""Conversions to AIE2P's block floating point, bfp16.

A register holds 64 signed 8-bit mantissas and then an exponent for every eight of them. A value is
its mantissa times 2 ** (exponent - 133). A block of sixteen has its exponent twice.
"""

from aieplug_sim.core.semantics.registry import meaning
from aieplug_sim.core.semantics.rounding import rounded_shift, rounding_mode
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, concatenate, i8, i32, return_if, routine, u8, where

from .bits import BLOCK_LENGTH, FRACTION, FRACTION_BITS, TOP_EXPONENT, exponent_of

_ELEMENTS = 64
_LOST_BITS = 17  # of a float's 24, for the largest element of its block
_ALL_BITS = 26  # a longer shift rounds as this one does


def _spread_maximum(lanes: Value, block: int) -> Value:
    for step in range(block.bit_length() - 1):
        lanes = lanes.maximum(lanes[[lane ^ 1 << step for lane in range(len(lanes))]])
    return lanes


def _shared(significands: Value, exponents: Value, block: int, mode: int) -> Value:
    """Give each block its largest exponent, or the next if a mantissa would round up to 128."""

    def rounded(shared: Value) -> Value:
        places = (shared - exponents + _LOST_BITS).minimum(_ALL_BITS)
        return rounded_shift(significands, places, mode)

    def packed(mantissas: Value, shared: Value) -> Value:
        return concatenate([mantissas.astype(u8), shared[::BLOCK_LENGTH].astype(u8)]).view(i32)

    shared = _spread_maximum(exponents, block)
    mantissas = rounded(shared)
    return_if(~(mantissas > i8.largest).any(), packed(mantissas, shared))
    carried = _spread_maximum(mantissas, block) > i8.largest
    shared = where(carried, shared + 1, shared).minimum(TOP_EXPONENT)
    return packed(rounded(shared).minimum(i8.largest), shared)


@routine
def _from_floats(bits: Value, block: int, mode: int) -> Value:
    exponents = exponent_of(bits)
    magnitudes = where(exponents == 0, 0, bits & FRACTION | 1 << FRACTION_BITS)
    return _shared(where(bits < 0, -magnitudes, magnitudes), exponents, block, mode)


@routine
def _from_short_blocks(register: Value, block: int, mode: int) -> Value:
    significands = register[:_ELEMENTS].view(i8).astype(i32) << _LOST_BITS
    exponents = register[[_ELEMENTS + lane // BLOCK_LENGTH for lane in range(_ELEMENTS)]]
    return _shared(significands, exponents.astype(i32), block, mode)


@meaning(r"vconv\.bfp16ebs(8|16)\.(fp32|ebs8)")
def share_exponents(op: Operation, block: int, source: str) -> None:
    op.refuse_if_read("srF2BFlags")
    if source == "fp32":
        op.write("dst", _from_floats(op.read("a", i32), block, rounding_mode(op)))
    else:
        op.write("dst", _from_short_blocks(op.read("a", u8), block, rounding_mode(op)))
