"""The vector slot: multiplies and accumulator arithmetic, as a configuration register directs."""

from enum import Enum
from typing import NamedTuple

from aieplug.arch.multiplies import (
    AIE2_FLOAT_SHAPES,
    AIE2_INTEGER_SHAPES,
    AIE2P_BLOCK_SHAPES,
    AIE2P_FLOAT_SHAPES,
    AIE2P_INFERRED_SHAPES,
    AIE2P_INTEGER_SHAPES,
)
from aieplug.errors import NotModelled

from ...jit.types import Type, i32, i64
from ...jit.vector import Value, where
from ..operation import Operation
from .conversion import refuse_if_read
from .floating import SIGN, float_sum, float_sum_of_blocks, float_sum_of_products
from .products import sum_of_products, sum_of_raw_mantissas, total
from .registry import meaning
from .shapes import Shape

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

_CROSSED = (
    "a multiply's configuration mixes integers and floats; "
    "silicon's result is known only in the low 16 bits of each lane"
)
_INFERRED = "AIE2P's sparse and complex multiplies are unpublished, and modelled after AIE2's"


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
    def mode(self) -> tuple[int, int, int]:
        return self.amode, self.bmode, self.variant

    @property
    def floating(self) -> bool:
        return self.amode >= 2

    @property
    def lane(self) -> Type:
        return i64 if self.amode == 1 else i32

    @property
    def signs_mask(self) -> int:
        """The negation mask, inverted if the whole product is subtracted."""
        return self.negation_mask ^ _WHOLE_MASK * self.subtract_product

    def unknown(self) -> NotModelled:
        return NotModelled(
            f"this multiply is not modelled with amode {self.amode}, bmode {self.bmode} "
            f"and variant {self.variant}"
        )


def _aie2_shape(op: Operation, conf: Configuration, *, floating: bool) -> Shape | None:
    shapes = AIE2_FLOAT_SHAPES if conf.floating else AIE2_INTEGER_SHAPES[conf.amode, conf.bmode]
    if conf.variant >= len(shapes):
        return None
    shape = shapes[conf.variant]
    if (shape is None or shape.layout.sparse_columns) and not _has_sparsity(op):
        return None
    if floating and not conf.floating:
        if _adds_first_accumulator(op):  # whose low bits silicon then garbles
            raise conf.unknown()
        op.warn(_CROSSED)
        return None
    if shape is None:
        raise conf.unknown()
    if conf.floating and not floating:
        op.warn(_CROSSED)
    return Shape(*shape)


def _aie2p_shape(op: Operation, conf: Configuration, *, floating: bool) -> Shape:
    if floating:
        shapes = AIE2P_BLOCK_SHAPES if _has_blocks(op) else AIE2P_FLOAT_SHAPES
    elif conf.mode in AIE2P_INFERRED_SHAPES:
        op.warn(_INFERRED)
        shapes = AIE2P_INFERRED_SHAPES
    else:
        shapes = AIE2P_INTEGER_SHAPES
    shape = shapes.get(conf.mode)
    if shape is None or bool(shape.layout.sparse_columns) != _has_sparsity(op):
        raise conf.unknown()
    return Shape(*shape)


def _shape(op: Operation, conf: Configuration, *, floating: bool) -> Shape | None:
    """None if the instruction adds no product."""
    if not op.has("a"):
        return None
    choose = _aie2_shape if op.pipeline.context.isa_name == "aie2" else _aie2p_shape
    shape = choose(op, conf, floating=floating)
    if shape:
        products = shape.layout.lanes * shape.layout.terms
        for probe in op.pipeline.probes:
            probe.multiplied(_operand_types(op, conf, shape), products)
    return shape


def _operand_types(op: Operation, conf: Configuration, shape: Shape) -> str:
    if _has_blocks(op):
        return "bfp16xbfp16"
    return "bfloat16xbfloat16" if conf.floating else f"int{shape.a_bits}xint{shape.b_bits}"


class _Field(Enum):
    """What a part of an operand's register holds, by the first letter of its name."""

    ELEMENTS = "w"
    EXPONENTS = "e"
    SPARSITY = "q"


def _words(op: Operation, role: str, field: _Field) -> list[int]:
    parts = op.register(role).parts
    letters = [part.name[0] for part in parts for _ in range(part.bits // 32)]
    return [word for word, letter in enumerate(letters) if letter == field.value]


def _read(op: Operation, role: str, field: _Field) -> Value:
    return op.read(role)[_words(op, role, field)]


def _has_sparsity(op: Operation) -> bool:
    return bool(_words(op, "b", _Field.SPARSITY))


def _has_blocks(op: Operation) -> bool:
    return bool(_words(op, "b", _Field.EXPONENTS))


def _operands(op: Operation, shape: Shape) -> tuple[Value, Value, Value | None]:
    """The elements of A and of B, and the sparsity mask if the shape uses one."""
    sparsity = _read(op, "b", _Field.SPARSITY) if shape.layout.sparse_columns else None
    return _read(op, "a", _Field.ELEMENTS), _read(op, "b", _Field.ELEMENTS), sparsity


def _integer_product(op: Operation, conf: Configuration, shape: Shape) -> Value:
    if conf.floating and not _has_blocks(op):
        return sum_of_raw_mantissas(shape, *_operands(op, shape), conf.signs_mask)
    signs = conf.a_signed, conf.b_signed, conf.negation_mask
    product = sum_of_products(shape, *_operands(op, shape), *signs, conf.lane)
    return -product if conf.subtract_product else product


def _float_sum(op: Operation, conf: Configuration, shape: Shape, *accumulators: Value) -> Value:
    if not _has_blocks(op):
        return float_sum_of_products(shape, *_operands(op, shape), conf.signs_mask, *accumulators)
    exponents = [_read(op, role, _Field.EXPONENTS) for role in "ab"]
    return float_sum_of_blocks(shape, _integer_product(op, conf, shape), *exponents, *accumulators)


def _adds_first_accumulator(op: Operation) -> bool:
    return op.has("acc") and not op.mode("conf", _ZERO_ACCUMULATOR)


def _first_accumulator(op: Operation, conf: Configuration) -> Value:
    acc = where((op.read("conf") & _ZERO_ACCUMULATOR) != 0, 0, op.read("acc", conf.lane))
    return acc << 16 if conf.shift16 else acc


@meaning(f"v({_NAMES})")
def accumulate_integers(op: Operation, name: str) -> None:
    conf = Configuration.of(op, name)
    terms = [(op.constant(conf.lane.filling(op.bits("dst")), 0), False)]
    if op.has("acc"):
        terms.append((_first_accumulator(op, conf), conf.subtract_acc))
    if op.has("acc2"):
        terms.append((op.read("acc2", conf.lane), conf.subtract_acc2))
    if shape := _shape(op, conf, floating=False):
        terms.append((_integer_product(op, conf, shape), False))
    op.write("dst", total([-term if subtract else term for term, subtract in terms]))


@meaning(rf"v({_NAMES})\.f")
def accumulate_floats(op: Operation, name: str) -> None:
    refuse_if_read(op, "srFPFlags")
    conf = Configuration.of(op, name)
    if conf.shift16 and conf.lane == i64 and _adds_first_accumulator(op):
        raise NotModelled("shifting floats in 64-bit accumulator lanes is not modelled")
    accumulators = []
    if op.has("acc"):
        accumulators.append(_first_accumulator(op, conf).view(i32) ^ SIGN * conf.subtract_acc)
    if op.has("acc2"):
        accumulators.append(op.read("acc2", i32) ^ SIGN * conf.subtract_acc2)
    if shape := _shape(op, conf, floating=True):
        op.write("dst", _float_sum(op, conf, shape, *accumulators))
    elif accumulators:
        op.write("dst", float_sum(*accumulators))
    else:
        clear(op)


@meaning("vclr")
def clear(op: Operation) -> None:
    op.write("dst", op.constant(i32.filling(op.bits("dst")), 0))
