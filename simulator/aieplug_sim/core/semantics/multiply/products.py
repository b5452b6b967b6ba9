"""Integer sums of products, written so that LLVM finds the host's multiply-add instructions."""

import functools
import operator

from aieplug_sim.jit import Type, Value, concatenate, i16, i32, i64, integer, routine, u16

from .shapes import Shape, nibbles


@routine
def sum_of_products(
    shape: Shape,
    a: Value,
    b: Value,
    sparsity: Value | None,
    a_signed: bool,
    b_signed: bool,
    negation_mask: int,
    result: Type,
) -> Value:
    a_type, b_type = integer(shape.a_bits, a_signed), integer(shape.b_bits, b_signed)
    a, b = shape.padded(_elements(a, a_type), _elements(b, b_type))
    if not negation_mask and _pairs_up(shape, a_type, b_type):
        if sparsity is not None:
            shape, b = shape.densified(b, sparsity)
        # If LLVM sees that the elements are narrow, it picks slower instructions.
        a, b = a.astype(i16).opaque(), b.astype(i16).opaque()
        return _sum_in_pairs(shape, a, b, a_type, b_type, result)
    product_type = i64 if shape.a_bits > 16 else integer(32, a_signed or b_signed)
    products = [
        (x.astype(product_type) * y.astype(product_type)).astype(result)
        for x, y in shape.factors(a, b, sparsity)
    ]
    return total(shape.with_signs(products, negation_mask))


@routine
def sum_of_raw_mantissas(
    shape: Shape, a: Value, b: Value, sparsity: Value | None, negation_mask: int
) -> Value:
    """What AIE2 makes of a float shape in an integer instruction, in twice the shape's lanes.

    It multiplies the low byte of each bfloat16, and keeps 14 bits of each product.
    """
    a, b = shape.padded(*(each.view(u16).astype(i32) & 0xFF for each in (a, b)))
    products = shape.with_signs([x * y for x, y in shape.factors(a, b, sparsity)], negation_mask)
    sums = total([product << 18 >> 18 for product in products])
    return concatenate([sums, sums.like(0)])


def total(values: list[Value]) -> Value:
    return functools.reduce(operator.add, values)


def _elements(register: Value, lane: Type) -> Value:
    return nibbles(register, signed=lane.signed) if lane.lane_bits == 4 else register.view(lane)


def _pairs_up(shape: Shape, a: Type, b: Type) -> bool:
    return shape.layout.terms % 2 == 0 and max(a.largest, b.largest) <= i16.largest


def _sum_in_pairs(
    shape: Shape, a: Value, b: Value, a_type: Type, b_type: Type, result: Type
) -> Value:
    sums = []
    for term in range(0, shape.layout.terms, 2):
        from_a, from_b = shape.picks([term, term + 1])
        sums.append(_multiply_pairs(_gather_pairs(a, from_a), b[from_b]))
    if result.lane_bits == 32 or a_type.lane_bits + b_type.lane_bits < 32:
        return total(sums).astype(result)
    # Two products of -32768 make 2**31, one more than a lane holds.
    return total([(each - 1).astype(result) for each in sums]) + len(sums)


def _multiply_pairs(x: Value, y: Value) -> Value:
    products = x.astype(i32) * y.astype(i32)
    return products[0::2] + products[1::2]


def _gather_pairs(elements: Value, picks: list[int]) -> Value:
    """Neighbours move as one word."""
    firsts = picks[0::2]
    if any(first % 2 for first in firsts) or picks[1::2] != [first + 1 for first in firsts]:
        return elements[picks]
    return elements.view(i32)[[first // 2 for first in firsts]].view(i16)
