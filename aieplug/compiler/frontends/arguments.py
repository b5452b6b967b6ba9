"""Gives a kernel's parameters the shapes of its arguments, whatever its language."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from math import prod
from typing import Any

import numpy as np

from aieplug.compiler.ir import Parameter
from aieplug.errors import UsageError


def shaped(parameters: Sequence[Parameter], arguments: Sequence[Any]) -> tuple[Parameter, ...]:
    if len(arguments) != len(parameters):
        names = ", ".join(each.name for each in parameters)
        raise UsageError(
            f"the kernel takes {len(parameters)} arguments ({names}), not {len(arguments)}"
        )
    arrays = {
        p: given for p, given in zip(parameters, arguments, strict=True) if p.role != "scalar"
    }
    for parameter, array in arrays.items():
        if not isinstance(array, np.ndarray) or not array.ndim:
            what = (
                f"one of shape {array.shape}" if type(array) is np.ndarray else type(array).__name__
            )
            raise UsageError(f"{parameter.name} must be a NumPy array with dimensions, not {what}")
    for written, other in permutations(arrays, 2):
        if written.role != "in" and np.shares_memory(arrays[written], arrays[other]):
            raise UsageError(
                f"{written.name} shares memory with {other.name}: pass a copy, or work in place "
                "on one array that the kernel both reads and writes"
            )
    return tuple(_sized(p, arrays[p]) if p in arrays else p for p in parameters)


def _sized(parameter: Parameter, array: Any) -> Parameter:
    if parameter.dtype.itemsize:
        return replace(parameter, shape=array.shape)
    return replace(parameter, dtype=np.dtype("V1"), shape=(array.nbytes,))  # structs, or void


def integers_in(arguments: Sequence[Any]) -> dict[int, int]:
    return {k: int(x) for k, x in enumerate(arguments) if isinstance(x, int | np.integer)}


def checked_size(size: Any) -> tuple[int, ...]:
    counts = tuple(size) if isinstance(size, tuple | list) else (size,)
    if not all(isinstance(count, int | np.integer) and count >= 0 for count in counts):
        raise UsageError(f"size must be a count of work items, or a tuple of them, not {size!r}")
    if prod(map(int, counts)) >= 1 << 31:
        raise UsageError(f"size={size} is more than 2**31 - 1 work items")
    return tuple(map(int, counts))
