"""The instructions that add products and accumulators."""

from aieplug.arch.multiplies import (
    ZERO_ACCUMULATOR,
)
from aieplug.errors import NotModelled
from aieplug_sim.core.semantics.floats.bits import SIGN
from aieplug_sim.core.semantics.registry import meaning
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, i32, i64, where

from .adder import float_sum, float_sum_of_blocks, float_sum_of_products
from .configuration import SUBTRACTS, Configuration, adds_first_accumulator
from .operands import Field, choose_shape, has_blocks, operands, read_field
from .products import sum_of_products, sum_of_raw_mantissas, total
from .shapes import Shape

_NAMES = "|".join(SUBTRACTS)


def _integer_product(op: Operation, conf: Configuration, shape: Shape) -> Value:
    if conf.floating and not has_blocks(op):
        return sum_of_raw_mantissas(shape, *operands(op, shape), conf.signs_mask)
    signs = conf.a_signed, conf.b_signed, conf.negation_mask
    product = sum_of_products(shape, *operands(op, shape), *signs, conf.lane)
    return -product if conf.subtract_product else product


def _float_sum(op: Operation, conf: Configuration, shape: Shape, *accumulators: Value) -> Value:
    if not has_blocks(op):
        return float_sum_of_products(shape, *operands(op, shape), conf.signs_mask, *accumulators)
    exponents = [read_field(op, role, Field.EXPONENTS) for role in "ab"]
    return float_sum_of_blocks(shape, _integer_product(op, conf, shape), *exponents, *accumulators)


def _first_accumulator(op: Operation, conf: Configuration) -> Value:
    acc = where((op.read("conf") & ZERO_ACCUMULATOR) != 0, 0, op.read("acc", conf.lane))
    return acc << 16 if conf.shift16 else acc


@meaning(f"v({_NAMES})")
def accumulate_integers(op: Operation, name: str) -> None:
    conf = Configuration.of(op, name)
    terms = [(op.constant(conf.lane.filling(op.bits("dst")), 0), False)]
    if op.has("acc"):
        terms.append((_first_accumulator(op, conf), conf.subtract_acc))
    if op.has("acc2"):
        terms.append((op.read("acc2", conf.lane), conf.subtract_acc2))
    if shape := choose_shape(op, conf, floating=False):
        terms.append((_integer_product(op, conf, shape), False))
    op.write("dst", total([-term if subtract else term for term, subtract in terms]))


@meaning(rf"v({_NAMES})\.f")
def accumulate_floats(op: Operation, name: str) -> None:
    op.refuse_if_read("srFPFlags")
    conf = Configuration.of(op, name)
    if conf.shift16 and conf.lane == i64 and adds_first_accumulator(op):
        raise NotModelled("shifting floats in 64-bit accumulator lanes is not modelled")
    accumulators = []
    if op.has("acc"):
        accumulators.append(_first_accumulator(op, conf).view(i32) ^ SIGN * conf.subtract_acc)
    if op.has("acc2"):
        accumulators.append(op.read("acc2", i32) ^ SIGN * conf.subtract_acc2)
    if shape := choose_shape(op, conf, floating=True):
        op.write("dst", _float_sum(op, conf, shape, *accumulators))
    elif accumulators:
        op.write("dst", float_sum(*accumulators))
    else:
        clear(op)


@meaning("vclr")
def clear(op: Operation) -> None:
    op.write("dst", op.constant(i32.filling(op.bits("dst")), 0))
