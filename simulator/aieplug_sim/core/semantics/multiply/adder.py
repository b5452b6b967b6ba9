"""The floating-point adder, which is not IEEE's. Floats come and go as their bits."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from aieplug_sim.core.semantics.floats.bits import (
    BIAS,
    BLOCK_LENGTH,
    DROPPED_BITS,
    FRACTION,
    FRACTION_BITS,
    INFINITY,
    ONE,
    SIGN,
    TOP_EXPONENT,
    exponent_of,
    widened,
)
from aieplug_sim.jit import Value, f32, i32, intrinsic, return_if, routine, u8, u16, u32, where

from .products import total
from .shapes import Shape, padded

_BLOCK_FRACTION_BITS = 6
_MODERATE = 80  # the largest exponent, of either sign, that takes the short way
_LIVE = 512  # lifts a non-zero factor's exponent, so that a zero never sets the alignment


class _Term(NamedTuple):
    mantissa: Value  # a signed float32, in units of the adder's last place
    exponent: Value


def _factor(bits: Value, scale: int) -> _Term:
    """Denormals count as zero. Infinities and NaNs go through the adder as large numbers."""
    exponent = exponent_of(bits)
    mantissa = bits & (SIGN | FRACTION) | ONE + (scale << FRACTION_BITS)
    zero = exponent == 0
    return _Term(where(zero, 0, mantissa).view(f32), where(zero, 0, exponent + _LIVE))


def _accumulated(bits: Value) -> _Term:
    """A denormal keeps its value. The exponent is on a product's scale: two lifts, two biases."""
    exponent = exponent_of(bits)
    magnitude = bits & FRACTION | exponent.minimum(1) << FRACTION_BITS
    mantissa = magnitude.astype(f32).view(i32) | bits & SIGN
    return _Term(mantissa.view(f32), exponent.maximum(1) + (2 * _LIVE + BIAS))


def _add(terms: list[_Term]) -> Value:
    """Round every term to the last place of the one with the largest exponent, then add."""
    largest = functools.reduce(Value.maximum, [term.exponent for term in terms])
    aligned = []
    for mantissa, exponent in terms:
        scale = (exponent - (largest - BIAS)).maximum(0) << FRACTION_BITS
        aligned.append(intrinsic("rint", mantissa * scale.view(f32)).astype(i32))
    exact = total(aligned)
    rounded = exact.astype(f32).view(i32)
    exponent = exponent_of(rounded) + largest - (2 * (_LIVE + BIAS) + FRACTION_BITS)
    magnitude = exponent << FRACTION_BITS | rounded & FRACTION
    magnitude = where(exponent >= TOP_EXPONENT, INFINITY, magnitude)
    return where((exponent <= 0) | (exact == 0), 0, magnitude) | rounded & SIGN


def _power_of_two(exponent: int) -> int:
    return exponent + BIAS << FRACTION_BITS


def _power(number: Value) -> Value:
    """The power of two that has a float's exponent."""
    return (number.view(i32) & INFINITY).view(f32)


def _is_tiny(magnitudes: Value, limit: int) -> Value:
    """Whether any lane is below the limit without being zero. The lanes must be unsigned."""
    return (magnitudes - 1 < limit - 1).any()


def _return_if_moderate(
    products: list[tuple[Value, Value]], accumulators: Sequence[Value], *doubts: Value
) -> None:
    """`_add` in a third of the steps, for when no lane is near either end of the range.

    Each product is a host float, and a float that has its exponent or is zero.
    """
    terms = [*products, *((each.view(f32), each & ~SIGN) for each in accumulators)]
    largest = functools.reduce(Value.maximum, [size.view(u32) for _, size in terms])
    least, most = _power_of_two(-_MODERATE), _power_of_two(_MODERATE)
    unit = (largest & INFINITY).maximum(least) - (FRACTION_BITS << FRACTION_BITS)
    per_unit = (2 * ONE - unit).view(f32)
    exact = total([intrinsic("rint", value * per_unit).astype(i32) for value, _ in terms])
    extreme = functools.reduce(
        operator.or_, [_is_tiny(largest, least), (largest > most).any(), *doubts]
    )
    return_if(~extreme, (exact.astype(f32) * unit.view(f32)).view(i32))


def _is_special(bits: Value) -> Value:
    return (bits & INFINITY) == INFINITY


def _return_unless_special(number: Value, *inputs: Value) -> None:
    special = functools.reduce(operator.or_, [_is_special(each).any() for each in inputs])
    return_if(~special, number)


def _kind(bits: Value) -> Value:
    """The float zero, or one, infinity or NaN with the sign of `bits`."""
    finite = where(exponent_of(bits) == 0, 0, bits & SIGN | ONE)
    return where(_is_special(bits), bits, finite).view(f32)


def _with_specials(number: Value, kinds: list[Value]) -> Value:
    """A NaN is the adder's own result, with its exponent and its lowest bit set."""
    kind = total(kinds)
    result = where(_is_special(kind.view(i32)), kind.view(i32), number)
    return where(kind != kind, number | INFINITY | 1, result)


@routine
def float_sum(*accumulators: Value) -> Value:
    _return_if_moderate([], accumulators)
    number = _add([_accumulated(each) for each in accumulators])
    _return_unless_special(number, *accumulators)
    return _with_specials(number, [_kind(each) for each in accumulators])


@routine
def float_sum_of_products(
    shape: Shape,
    a: Value,
    b: Value,
    sparsity: Value | None,
    negation_mask: int,
    *accumulators: Value,
) -> Value:
    """The products of bfloat16 elements and the accumulators, all added in one go."""
    # Factors above this make no product that the host would treat as denormal.
    least = _power_of_two(-(BIAS // 2)) >> DROPPED_BITS
    doubts = [_is_tiny(each.view(u16) & ~SIGN >> DROPPED_BITS, least) for each in (a, b)]
    a, b = shape.padded(widened(a), widened(b))

    def products(x: Value, y: Value) -> list[Value]:
        terms = [left * right for left, right in shape.factors(x, y, sparsity)]
        return shape.with_signs(terms, negation_mask)

    factors = shape.factors(a.view(f32), b.view(f32), sparsity)
    sizes = [_power(x) * _power(y) for x, y in factors]
    sized = zip(products(a.view(f32), b.view(f32)), sizes, strict=True)
    _return_if_moderate(list(sized), accumulators, *doubts)

    x, y = _factor(a, FRACTION_BITS), _factor(b, 0)
    exponents = [left + right for left, right in shape.factors(x.exponent, y.exponent, sparsity)]
    terms = map(_Term, products(x.mantissa, y.mantissa), exponents)
    number = _add([*terms, *map(_accumulated, accumulators)])
    _return_unless_special(number, a, b, *accumulators)
    return _with_specials(number, [*products(_kind(a), _kind(b)), *map(_kind, accumulators)])


@routine
def float_sum_of_blocks(
    shape: Shape, sums: Value, a_exponents: Value, b_exponents: Value, *accumulators: Value
) -> Value:
    """Each lane's exact sum of mantissa products is one term, with both its blocks' exponents."""
    blocks = [[element // BLOCK_LENGTH for element in picks] for picks in shape.picks([0])]
    x, y = (
        padded(exponents.view(u8).astype(i32), max(picks))[picks]
        for exponents, picks in zip((a_exponents, b_exponents), blocks, strict=True)
    )
    power = (x + y - BIAS).maximum(1).minimum(TOP_EXPONENT) << FRACTION_BITS
    size = where(sums == 0, 0, power).view(f32)
    value = sums.astype(f32) * 4.0**-_BLOCK_FRACTION_BITS * size
    _return_if_moderate([(value, size)], accumulators)

    mantissas = (sums << FRACTION_BITS - 2 * _BLOCK_FRACTION_BITS).astype(f32)
    product = _Term(mantissas, where(sums == 0, 0, x + y + 2 * _LIVE))
    number = _add([product, *map(_accumulated, accumulators)])
    if not accumulators:
        return number
    _return_unless_special(number, *accumulators)
    return _with_specials(number, [_kind(each) for each in accumulators])
