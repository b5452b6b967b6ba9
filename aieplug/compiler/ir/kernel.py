"""What a front end hands on: one work item's code, for arrays of known shapes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from aieplug.compiler.ir.values import Function, Module


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype[Any]
    role: Literal["in", "out", "inout", "scalar"]
    shape: tuple[int, ...] = ()  # an array is contiguous, in C's order


@dataclass
class ScalarKernel:
    """Elements of an output that the kernel does not write keep their values, and a reduction
    starts from what its output holds."""

    module: Module  # optimised, with helpers inlined
    name: str
    parameters: tuple[Parameter, ...]  # one for each argument; arrays are noalias pointers
    size: tuple[int, ...]  # work items along each dimension; () if the kernel asks for no id

    @property
    def function(self) -> Function:
        return self.module.functions[self.name]
