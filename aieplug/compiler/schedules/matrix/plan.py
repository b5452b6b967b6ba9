"""The plan for a nest that is a matrix product."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import Device
from aieplug.compiler.building import compiled
from aieplug.compiler.codegen import Compiled
from aieplug.compiler.schedules.applying import Scheduled
from aieplug.compiler.schedules.matrix.code import write_module
from aieplug.compiler.schedules.matrix.dataflow import write_graph
from aieplug.compiler.schedules.matrix.mapping import Loop, Mapped
from aieplug.compiler.schedules.matrix.product import Matrix, Product, instruction_for
from aieplug.compiler.schedules.matrix.recognition import recognise
from aieplug.compiler.schedules.nest import Nest
from aieplug.compiler.schedules.plan import Plan
from aieplug.design import BuiltDesign


def matrix_plan(
    nest: Nest, scheduled: Scheduled, arguments: Mapping[str, Any], device: Device
) -> MatrixPlan | None:
    """None unless the device's matrix instructions give what the kernel would."""
    product = recognise(nest)
    instruction = product and instruction_for(product, device)
    loops = product and _loops(product, scheduled.nest)
    if not (product and instruction and loops):
        return None
    buffers = [1 + scheduled.nest.band.index(x) for x in scheduled.buffers.get(nest.written[0], ())]
    mapped = Mapped(product, instruction, loops, buffers, scheduled.reuse, device)
    return MatrixPlan(scheduled, arguments, mapped)


def _loops(product: Product, nest: Nest) -> list[Loop] | None:
    """None if the parts of a split loop have changed places, so that a tile would have gaps."""
    rows, columns = nest.accesses_of(product.result.name)[0].index
    [terms] = {index for each in nest.accesses for index in each.index} - {rows, columns}
    order, loops = [*nest.band, *(nest.extents.keys() - set(nest.band))], []
    for axis, index in enumerate((rows, columns, terms)):
        strides = {name: index.factor(name) for name in order if name in index.names}
        moving = [stride for name, stride in strides.items() if nest.extents[name] > 1]
        if any(outer < inner for outer, inner in pairwise(moving)):
            return None
        for name, stride in strides.items():
            span = stride * nest.extents[name] if nest.extents[name] > 1 else 1
            loops.append(Loop(name, axis, min(span, product.extents[axis])))
    return sorted(loops, key=lambda each: order.index(each.name))


class MatrixPlan(Plan):
    def __init__(self, scheduled: Scheduled, arguments: Mapping[str, Any], mapped: Mapped) -> None:
        super().__init__(scheduled, arguments, mapped.device)
        self.mapped = mapped

    @property
    def host_bytes(self) -> tuple[int, int]:
        return self.mapped.host_bytes

    @cached_property
    def code(self) -> Compiled:
        return compiled(write_module(self.mapped), self.device.isa)

    @cached_property
    def design(self) -> BuiltDesign:
        return write_graph(self.mapped, self.code.object).build()

    def _used(self, matrix: Matrix, array: NDArray[Any]) -> NDArray[Any]:
        rows, columns = matrix.shape(self.mapped.product.extents)
        return array[:rows, :columns]

    def _packed(self) -> list[NDArray[Any]]:
        """Row-major copies, padded with zeros to whole tiles."""
        copies = []
        for matrix in self.mapped.product.matrices:
            copies.append(np.zeros(matrix.shape(self.mapped.padded), matrix.dtype))
            self._used(matrix, copies[-1])[...] = self._used(matrix, self.arguments[matrix.name])
        return copies

    def _unpack(self, packed: list[NDArray[Any]]) -> None:
        result = self.mapped.product.result
        self._used(result, self.arguments[result.name])[...] = self._used(result, packed[-1])

    def __str__(self) -> str:
        return str(self.mapped)
