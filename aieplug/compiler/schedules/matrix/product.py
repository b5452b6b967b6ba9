"""A matrix product, and the instruction that serves its types."""

from typing import Any, NamedTuple

import numpy as np

from aieplug.arch import shapes
from aieplug.arch.devices import Device
from aieplug.compiler import ir


class Extents(NamedTuple):
    """Along the result's rows, along its columns, and along the sum."""

    i: int
    j: int
    k: int

    def __str__(self) -> str:
        return f"{self.i} x {self.k} x {self.j}"


ROWS, COLUMNS, SUM = range(3)  # the axes, as indices of Extents


class Matrix(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    axes: tuple[int, int]  # that its two indices run along

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    def shape(self, extents: Extents) -> tuple[int, int]:
        return extents[self.axes[0]], extents[self.axes[1]]

    def size(self, extents: Extents) -> int:
        return extents[self.axes[0]] * extents[self.axes[1]]

    def nbytes(self, extents: Extents) -> int:
        return self.size(extents) * self.dtype.itemsize


class Product(NamedTuple):
    """`result[i, j] += left[i, k] * right[k, j]`, where either factor may be stored transposed."""

    left: Matrix
    right: Matrix
    result: Matrix
    extents: Extents
    from_zero: bool  # the sum does not start from what the result holds

    @property
    def matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        return self.left, self.right, self.result


class Instruction(NamedTuple):
    operands: str
    extents: Extents
    left: ir.Type
    right: ir.Type
    total: ir.Type

    @property
    def layout(self) -> shapes.Layout:
        return shapes.matrix(self.extents.i, self.extents.k, self.extents.j)


ACCUMULATORS = {"aie2": 9, "aie2p": 5}
# Narrowest first. Of each type's shapes with the most products, the one that loads least for each.
_INSTRUCTIONS = {
    "aie2": [
        Instruction("int8", Extents(4, 8, 8), ir.I8, ir.I8, ir.I32),
        Instruction("int16xint8", Extents(4, 8, 4), ir.I16, ir.I8, ir.I32),
        Instruction("int16", Extents(4, 4, 4), ir.I16, ir.I16, ir.I64),
        Instruction("bfloat16", Extents(4, 4, 8), ir.BF16, ir.BF16, ir.F32),
    ],
    "aie2p": [
        Instruction("int8", Extents(8, 8, 8), ir.I8, ir.I8, ir.I32),
        Instruction("int16xint8", Extents(4, 8, 8), ir.I16, ir.I8, ir.I64),
        Instruction("int16", Extents(4, 8, 4), ir.I16, ir.I16, ir.I64),
    ],
}


def instruction_for(product: Product, device: Device) -> Instruction | None:
    def holds(lane: ir.Type, matrix: Matrix) -> bool:
        if lane.is_float:
            return matrix.dtype.name == ("float32" if lane == ir.F32 else "bfloat16")
        return matrix.dtype.kind in "iu" and matrix.bits <= lane.bits

    for each in _INSTRUCTIONS[device.isa]:
        if all(map(holds, (each.left, each.right, each.total), product.matrices)):
            return each
    return None
