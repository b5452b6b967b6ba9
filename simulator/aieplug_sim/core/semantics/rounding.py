"""The ten modes of crRnd, which integers and floats share."""

from collections.abc import Callable

from aieplug.errors import NotModelled
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, integer, where

# Bits 3 and 0 of crRnd choose between two biases, which are added to the bits shifted out; its
# bits 2 and 1 say which lanes take the other one, given the quotient rounded down.
_FLOOR, _UPWARDS, _TO_NEAREST = 0, 1, 8
NEAREST_EVEN = 12
_REVERSED: dict[int, Callable[[Value], Value] | None] = {
    0: None,  # down, or up
    2: lambda quotient: quotient < 0,  # towards zero, or away from it
    8: None,  # the same four, for ties alone
    10: lambda quotient: quotient < 0,
    NEAREST_EVEN: lambda quotient: quotient & 1 != 0,  # ties to even, or to odd
}


def rounding_mode(op: Operation) -> int:
    mode = op.mode("crRnd")
    if mode & ~_UPWARDS not in _REVERSED:
        raise NotModelled(f"rounding mode {mode} is not defined")
    return mode


def rounded_shift(value: Value, places: Value, mode: int) -> Value:
    """`value / 2**places`. No sum here can overflow the lanes, so they need not be widened."""
    quotient = value >> places
    if mode == _FLOOR:
        return quotient
    unsigned = integer(value.type.lane_bits, False)
    unit = 1 << places.view(unsigned)
    down, up = ((unit - 1) >> 1, unit >> 1) if mode & _TO_NEAREST else (unit.like(0), unit - 1)
    bias, other = (up, down) if mode & _UPWARDS else (down, up)
    if is_reversed := _REVERSED[mode & ~_UPWARDS]:
        bias = where(is_reversed(quotient), other, bias)
    return quotient + ((value.view(unsigned) & unit - 1) + bias >> places)
