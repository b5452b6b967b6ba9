"""The multiplier's matrix and convolution shapes, as a call in vector IR.

    total = multiply_accumulate(builder, "aie2", shapes.matrix(4, 8, 8), total, a, b)

`aieplug.arch.shapes` says which lanes meet, and `multiplies.dense_shapes` lists what an ISA has.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

from aieplug.arch.multiplies import Mode, configuration, dense_shapes
from aieplug.arch.shapes import Layout
from aieplug.compiler.codegen.vector.forms import WHOLE, Form, Held
from aieplug.compiler.codegen.vector.multiplier import accumulator_kind
from aieplug.compiler.ir import Builder, Constant, Instruction, Value
from aieplug.errors import CompileError

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector

MAC = "aieplug.mac"  # .CONFIGURATION.TYPES(total, a, b)


def _pairs(layout: Layout) -> list[list[tuple[int, int]]]:
    return [[layout.pick(i, term) for term in range(layout.terms)] for i in range(layout.lanes)]


def byte_configuration(isa: str, layout: Layout, a_signed: bool, b_signed: bool) -> int:
    """The configuration word that multiplies bytes by bytes in this shape."""
    mode = _mode(isa, layout, (8, 8, 32), floating=False)
    assert mode
    return configuration(mode, a_signed, b_signed)


@lru_cache(64)
def _mode(isa: str, layout: Layout, widths: tuple[int, int, int], floating: bool) -> Mode | None:
    for mode, shape in dense_shapes(isa, floating).items():
        fits = widths == (shape.a_bits, shape.b_bits, 64 if mode[0] == 1 else 32)
        if fits and shape.layout.terms == layout.terms and _pairs(shape.layout) == _pairs(layout):
            return mode
    return None


def multiply_accumulate(
    builder: Builder,
    isa: str,
    layout: Layout,
    total: Value,
    a: Value,
    b: Value,
    signed: tuple[bool, bool] = (True, True),
) -> Instruction:
    """`total` plus the products. Its lanes are i32, i64, or float if `a` and `b` are bfloat."""
    floating = total.type.is_float
    mode = _mode(isa, layout, (a.type.bits, b.type.bits, total.type.bits), floating)
    if mode and total.type.lanes == layout.lanes:
        conf = configuration(mode) if floating else configuration(mode, *signed)
        types = ".".join(each.type.suffix for each in (total, a, b))
        return builder.call(f"{MAC}.{conf}.{types}", total.type, total, a, b)
    raise CompileError(
        f"{isa} cannot multiply {a.type} by {b.type} into {total.type} in that shape"
    )


def select_mac(vectors: "VectorSelector", call: Instruction) -> Form:
    sel, (total, *factors), floating = vectors.sel, call.operands, call.type.is_float
    kind, name = accumulator_kind(sel.isa_name, floating), "vmul"
    wide = [each.type.total_bits > WHOLE for each in factors]
    operands = {
        role: vectors.form(factor).cut("Y" if is_wide or (floating and any(wide)) else "X")[0]
        for role, factor, is_wide in zip("ab", factors, wide, strict=True)
    }
    if total != Constant(total.type, 0):
        name, operands["acc"] = "vmac", vectors.form(total).cut(kind)[0]
    conf = int(call.callee.split(".")[2])
    result = sel.emit(name + ".f" * floating, kind, {}, conf=conf, **operands)
    return Held(sel, call.type.total_bits, kind, [result])
