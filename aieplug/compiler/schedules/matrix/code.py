"""The core's functions, in vector IR: one starts the write buffer, and one adds a tile to it.

Operands lie as `dataflow` delivers them: panel by panel, in the order in which they are loaded.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.codegen.vector.matrices import multiply_accumulate
from aieplug.compiler.schedules.matrix.mapping import Mapped
from aieplug.compiler.schedules.matrix.product import COLUMNS, ROWS, SUM, Matrix

_VECTOR = 64  # bytes
# With the sum written out, the back end overlaps one block's loads and stores with the next one's
# multiplies. This keeps the body within what it pipelines.
_MOST_UNROLLED = 128

Values = Sequence[ir.Value]


class _Function(ir.Builder):
    def __init__(self, module: ir.Module, name: str, pointers: int) -> None:
        self.pointers = [ir.Argument(ir.PTR, attributes={"noalias"}) for _ in range(pointers)]
        self._function = ir.Function(name, arguments=self.pointers)
        module.add(self._function)
        super().__init__(self._function.add_block())

    def loop(self, turns: int, body: Callable[..., Values | None], *firsts: ir.Value) -> Values:
        """`body(counter, *carried)` returns what the next turn carries."""
        zero = ir.Constant(ir.I32, 0)
        if turns == 1:
            return body(zero, *firsts) or ()
        before, header = self.block, self._function.add_block()
        self.jump(header)
        self.block = header
        phis = [self.phi(each.type, (each, before)) for each in (zero, *firsts)]
        results = body(*phis) or ()
        following = self.binary("add", phis[0], 1, ["nsw"])
        for phi, value in zip(phis, [following, *results], strict=True):
            phi.add_incoming(value, self.block)
        after = self._function.add_block()
        self.branch(self.compare("slt", following, turns), header, after)
        self.block = after
        return results

    def step(self, pointer: ir.Value, counter: ir.Value, stride: int) -> ir.Value:
        if isinstance(counter, ir.Constant):
            return self.ptradd(pointer, counter.bits * stride)
        return self.ptradd(pointer, self.binary("mul", counter, stride))


def write_module(mapped: Mapped) -> ir.Module:
    module = ir.Module()
    _write_start(_Function(module, "clear", 1), mapped)
    _write_start(_Function(module, "reload", 2), mapped)
    _Accumulate(module, mapped).write()
    return module


def _write_start(function: _Function, mapped: Mapped) -> None:
    """Fills the buffer from the second argument, or with zeros if there is none."""
    size = mapped.product.result.nbytes(mapped.buffer)
    piece = ir.integer(8, math.gcd(size, _VECTOR))

    def move(turn: ir.Value) -> None:
        target, *source = (function.step(each, turn, piece.size) for each in function.pointers)
        value = function.load(piece, source[0], piece.size) if source else ir.Constant(piece, 0)
        function.store(value, target, piece.size)

    function.loop(size // piece.size, move)
    function.ret()


class _Accumulate(_Function):
    """accumulate(left, right, old, new), for all of a tile's blocks, and one block's depth.

    `old` and `new` are the same buffer. No element is read after it is written, so they are
    declared apart, which lets a block's loads pass the stores of the one before.
    """

    def __init__(self, module: ir.Module, mapped: Mapped) -> None:
        super().__init__(module, "accumulate", 4)
        self._mapped, self._unit = mapped, mapped.instruction.extents
        self._counts = [whole // part for whole, part in zip(mapped.block, self._unit, strict=True)]

    def write(self) -> None:
        tile, block = self._mapped.tile, self._mapped.block
        self.loop(
            tile.i // block.i, lambda i: self.loop(tile.j // block.j, lambda j: self._block(i, j))
        )
        self.ret()

    def _block(self, i: ir.Value, j: ir.Value) -> None:
        mapped, (left, right, result) = self._mapped, self._mapped.product.matrices
        panel = mapped.block._replace(k=mapped.tile.k)
        lefts = self.step(self.pointers[0], i, left.nbytes(panel))
        rights = self.step(self.pointers[1], j, right.nbytes(panel))
        strip = result.nbytes(mapped.block._replace(j=mapped.buffer.j))
        old, new = (
            self.step(self.step(each, i, strip), j, result.nbytes(mapped.block))
            for each in self.pointers[2:]
        )
        layer = mapped.block._replace(k=self._unit.k)

        def multiply(k: ir.Value, *sums: ir.Value) -> Values:
            a = self._factors(left, self.step(lefts, k, left.nbytes(layer)), ROWS)
            b = self._factors(right, self.step(rights, k, right.nbytes(layer)), COLUMNS)
            isa, layout = mapped.device.isa, mapped.instruction.layout
            signed = left.dtype.kind != "u", right.dtype.kind != "u"
            pairs = zip(sums, ((y, x) for x in b for y in a), strict=True)
            return [multiply_accumulate(self, isa, layout, z, *pair, signed) for z, pair in pairs]

        sums = self._load(result, old, mapped.accumulators, mapped.instruction.total)
        if self._counts[SUM] * mapped.accumulators <= _MOST_UNROLLED:
            for k in range(self._counts[SUM]):
                sums = multiply(ir.Constant(ir.I32, k), *sums)
        else:
            sums = self.loop(self._counts[SUM], multiply, *sums)
        for number, total in enumerate(sums):
            if result.bits < total.type.bits:  # after a shift, the store does the narrowing
                narrow = ir.integer(result.bits, total.type.lanes)
                total = self.cast("trunc", self.binary("ashr", total, 0), narrow)
            size = total.type.size
            self.store(total, self.ptradd(new, number * size), min(size, _VECTOR))

    def _factors(self, matrix: Matrix, pointer: ir.Value, axis: int) -> Values:
        instruction = self._mapped.instruction
        lane = instruction.left if axis == ROWS else instruction.right
        values = self._load(matrix, pointer, self._counts[axis], lane)
        if matrix.axes in ((ROWS, SUM), (SUM, COLUMNS)):
            return values
        order = np.arange(matrix.size(self._unit)).reshape(matrix.shape(self._unit)).T
        return [self.shuffle(each, None, order.ravel().tolist()) for each in values]

    def _load(self, matrix: Matrix, pointer: ir.Value, count: int, lane: ir.Type) -> Values:
        """So many of an instruction's operands, one after another, widened to its lanes."""
        lanes, size = matrix.size(self._unit), matrix.nbytes(self._unit)
        stored = lane.vector(lanes) if lane.is_float else ir.integer(matrix.bits, lanes)
        loads = (
            self.load(stored, self.ptradd(pointer, number * size), min(size, _VECTOR))
            for number in range(count)
        )
        return [self.resize(each, lane.vector(lanes), matrix.dtype.kind != "u") for each in loads]
