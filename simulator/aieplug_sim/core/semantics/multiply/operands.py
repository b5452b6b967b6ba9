"""What a multiply's registers hold, and the shape in which it takes them."""

from enum import Enum

from aieplug.arch.multiplies import (
    AIE2_FLOAT_SHAPES,
    AIE2_INTEGER_SHAPES,
    AIE2P_BLOCK_SHAPES,
    AIE2P_FLOAT_SHAPES,
    AIE2P_INFERRED_SHAPES,
    AIE2P_INTEGER_SHAPES,
)
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value

from .configuration import Configuration, adds_first_accumulator
from .shapes import Shape

_CROSSED = (
    "a multiply's configuration mixes integers and floats; "
    "silicon's result is known only in the low 16 bits of each lane"
)
_INFERRED = "AIE2P's sparse and complex multiplies are unpublished, and modelled after AIE2's"


def _aie2_shape(op: Operation, conf: Configuration, *, floating: bool) -> Shape | None:
    shapes = AIE2_FLOAT_SHAPES if conf.floating else AIE2_INTEGER_SHAPES[conf.amode, conf.bmode]
    if conf.variant >= len(shapes):
        return None
    shape = shapes[conf.variant]
    if (shape is None or shape.layout.sparse_columns) and not _has_sparsity(op):
        return None
    if floating and not conf.floating:
        if adds_first_accumulator(op):  # whose low bits silicon then garbles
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
        shapes = AIE2P_BLOCK_SHAPES if has_blocks(op) else AIE2P_FLOAT_SHAPES
    elif conf.mode in AIE2P_INFERRED_SHAPES:
        op.warn(_INFERRED)
        shapes = AIE2P_INFERRED_SHAPES
    else:
        shapes = AIE2P_INTEGER_SHAPES
    shape = shapes.get(conf.mode)
    if shape is None or bool(shape.layout.sparse_columns) != _has_sparsity(op):
        raise conf.unknown()
    return Shape(*shape)


def choose_shape(op: Operation, conf: Configuration, *, floating: bool) -> Shape | None:
    """None if the instruction adds no product."""
    if not op.has("a"):
        return None
    choose = _aie2_shape if op.isa.name == "aie2" else _aie2p_shape
    shape = choose(op, conf, floating=floating)
    if shape:
        products = shape.layout.lanes * shape.layout.terms
        for probe in op.pipeline.probes:
            probe.multiplied(_operand_types(op, conf, shape), products)
    return shape


def _operand_types(op: Operation, conf: Configuration, shape: Shape) -> str:
    if has_blocks(op):
        return "bfp16xbfp16"
    return "bfloat16xbfloat16" if conf.floating else f"int{shape.a_bits}xint{shape.b_bits}"


class Field(Enum):
    """What a part of an operand's register holds, by the first letter of its name."""

    ELEMENTS = "w"
    EXPONENTS = "e"
    SPARSITY = "q"


def _words(op: Operation, role: str, field: Field) -> list[int]:
    parts = op.register(role).parts
    letters = [part.name[0] for part in parts for _ in range(part.bits // 32)]
    return [word for word, letter in enumerate(letters) if letter == field.value]


def read_field(op: Operation, role: str, field: Field) -> Value:
    return op.read(role)[_words(op, role, field)]


def _has_sparsity(op: Operation) -> bool:
    return bool(_words(op, "b", Field.SPARSITY))


def has_blocks(op: Operation) -> bool:
    return bool(_words(op, "b", Field.EXPONENTS))


def operands(op: Operation, shape: Shape) -> tuple[Value, Value, Value | None]:
    """The elements of A and of B, and the sparsity mask if the shape uses one."""
    sparsity = read_field(op, "b", Field.SPARSITY) if shape.layout.sparse_columns else None
    return read_field(op, "a", Field.ELEMENTS), read_field(op, "b", Field.ELEMENTS), sparsity
