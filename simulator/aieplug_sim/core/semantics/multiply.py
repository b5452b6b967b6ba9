"""The vector slot: multiplies and accumulator arithmetic, as a configuration register directs."""

from collections.abc import Sequence
from typing import NamedTuple

from aieplug.errors import NotModelled

from ...jit.types import Type, i32, i64
from ...jit.vector import Value, concatenate, where
from ..operation import Operation
from .conversion import refuse_if_read
from .floating import SIGN, float_sum, float_sum_of_products
from .products import sum_of_products, total
from .registry import meaning
from .shapes import AIE2_FLOAT_SHAPES, AIE2_INTEGER_SHAPES, Shape

# Whether a mnemonic subtracts its product, its first accumulator and its second.
_SUBTRACTS = {
    "mul": (False, False, False),
    "negmul": (True, False, False),
    "mac": (False, False, False),
    "msc": (True, False, False),
    "negmac": (True, True, False),
    "negmsc": (False, True, False),
    "addmac": (False, False, False),
    "addmsc": (True, False, False),
    "submac": (False, False, True),
    "submsc": (True, False, True),
    "add": (False, False, False),
    "sub": (False, False, True),
    "negadd": (False, True, True),
    "negsub": (False, True, False),
    "neg": (False, True, False),
}
_NAMES = "|".join(_SUBTRACTS)

# This bit often changes from one pass of a loop to the next, so it is tested at run time.
_ZERO_ACCUMULATOR = 1
_SPECIALISED_BITS = 0xFF3FFE
_WHOLE_MASK = 0xFF


class Configuration(NamedTuple):
    """The fields of the configuration word, with the mnemonic's own signs folded in."""

    amode: int
    bmode: int
    variant: int
    b_signed: bool
    a_signed: bool
    shift16: bool
    subtract_product: bool
    subtract_acc: bool
    subtract_acc2: bool
    negation_mask: int

    @classmethod
    def of(cls, op: Operation, name: str) -> "Configuration":
        word = op.mode("conf", _SPECIALISED_BITS)
        product, acc, acc2 = _SUBTRACTS[name]
        return cls(
            amode=word >> 1 & 3,
            bmode=word >> 3 & 3,
            variant=word >> 5 & 7,
            b_signed=bool(word >> 8 & 1),
            a_signed=bool(word >> 9 & 1),
            shift16=bool(word >> 10 & 1),
            subtract_product=product != word >> 11 & 1,
            subtract_acc=acc != word >> 12 & 1,
            subtract_acc2=acc2 != word >> 13 & 1,
            negation_mask=word >> 16,
        )

    @property
    def floating(self) -> bool:
        return self.amode >= 2

    @property
    def shapes(self) -> Sequence[Shape | None]:
        return AIE2_FLOAT_SHAPES if self.floating else AIE2_INTEGER_SHAPES[self.amode, self.bmode]


def _shape(op: Operation, conf: Configuration, *, floating: bool) -> Shape | None:
    """None if the instruction adds no product."""
    if not op.has("a") or conf.variant >= len(conf.shapes):
        return None
    shape = conf.shapes[conf.variant]
    if (shape is None or shape.layout.sparse_columns) and not _has_sparsity(op):
        return None
    if shape is None or conf.floating != floating:
        raise NotModelled(
            f"this multiply is not modelled with amode {conf.amode}, bmode {conf.bmode} "
            f"and variant {conf.variant}"
        )
    return shape


def _has_sparsity(op: Operation) -> bool:
    """A sparse operand is a vector, and then a mask with two bits for each of its bytes."""
    return op.bits("b").bit_count() == 2


def _operands(op: Operation, shape: Shape) -> tuple[Value, Value, Value | None]:
    """A, B and the sparsity mask, cut or padded to what the shape uses."""
    a, b = op.read("a"), op.read("b")
    words = len(b) * 4 // 5 if _has_sparsity(op) else len(b)
    if not shape.layout.sparse_columns:
        return a[:words], b[:words], None
    if len(a) == words:
        a = concatenate([a, a.like(0)])
    return a, b[:words], b[words:]


def _first_accumulator(op: Operation, conf: Configuration, lane: Type) -> Value:
    acc = where((op.read("conf") & _ZERO_ACCUMULATOR) != 0, 0, op.read("acc", lane))
    return acc << 16 if conf.shift16 else acc


@meaning(f"v({_NAMES})")
def accumulate_integers(op: Operation, name: str) -> None:
    conf = Configuration.of(op, name)
    lane = i64 if conf.amode == 1 else i32
    terms = [(op.constant(lane.filling(op.bits("dst")), 0), False)]
    if op.has("acc"):
        terms.append((_first_accumulator(op, conf, lane), conf.subtract_acc))
    if op.has("acc2"):
        terms.append((op.read("acc2", lane), conf.subtract_acc2))
    if shape := _shape(op, conf, floating=False):
        product = sum_of_products(
            shape, *_operands(op, shape), conf.a_signed, conf.b_signed, conf.negation_mask, lane
        )
        terms.append((product, conf.subtract_product))
    op.write("dst", total([-term if subtract else term for term, subtract in terms]))


@meaning(rf"v({_NAMES})\.f")
def accumulate_floats(op: Operation, name: str) -> None:
    refuse_if_read(op, "srFPFlags")
    conf = Configuration.of(op, name)
    accumulators = []
    if op.has("acc"):
        if conf.shift16 and conf.amode == 1 and not op.mode("conf", _ZERO_ACCUMULATOR):
            raise NotModelled("shifting floats in 64-bit accumulator lanes is not modelled")
        accumulators.append(_first_accumulator(op, conf, i32) ^ SIGN * conf.subtract_acc)
    if op.has("acc2"):
        accumulators.append(op.read("acc2", i32) ^ SIGN * conf.subtract_acc2)
    if shape := _shape(op, conf, floating=True):
        mask = conf.negation_mask ^ _WHOLE_MASK * conf.subtract_product
        op.write("dst", float_sum_of_products(shape, *_operands(op, shape), mask, *accumulators))
    elif accumulators:
        op.write("dst", float_sum(*accumulators))
    else:
        clear(op)


@meaning("vclr")
def clear(op: Operation) -> None:
    op.write("dst", op.constant(i32.filling(op.bits("dst")), 0))
