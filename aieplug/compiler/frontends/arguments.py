"""Checks a kernel's arguments against its parameters, whatever its language."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from aieplug.compiler.ir import Parameter
from aieplug.errors import UsageError


def bind(
    parameters: Sequence[Parameter], arguments: Sequence[Any]
) -> tuple[tuple[Parameter, ...], list[Any]]:
    """The parameters with their arrays' shapes, and the arguments with NumPy's types."""
    if len(arguments) != len(parameters):
        names = ", ".join(each.name for each in parameters)
        raise UsageError(
            f"the kernel takes {len(parameters)} arguments ({names}), not {len(arguments)}"
        )
    pairs = list(zip(parameters, arguments, strict=True))
    values = [(_scalar if p.role == "scalar" else _array)(p, value) for p, value in pairs]
    arrays = [(p, value) for p, value in pairs if p.role != "scalar"]
    for written, output in arrays:
        for other, array in arrays:
            if written.role != "in" and other is not written and np.shares_memory(output, array):
                raise UsageError(
                    f"{written.name} shares memory with {other.name}: pass a copy, or work in "
                    "place on one array that the kernel both reads and writes"
                )
    shaped = (replace(p, shape=value.shape) for p, value in zip(parameters, values, strict=True))
    return tuple(shaped), values


def _array(parameter: Parameter, value: Any) -> Any:
    name, dtype = parameter.name, parameter.dtype
    if not isinstance(value, np.ndarray) or not value.ndim:
        raise UsageError(f"{name} must be a NumPy array of {dtype}, not {type(value).__name__}")
    if dtype.itemsize and value.dtype != dtype:
        raise UsageError(f"{name} must be an array of {dtype}, not of {value.dtype}: use astype")
    if not value.size:
        raise UsageError(f"{name} is empty")
    if parameter.role != "in" and not value.flags.writeable:
        raise UsageError(f"{name} is an output, but its array is read-only")
    return value


def _scalar(parameter: Parameter, value: Any) -> Any:
    name, dtype = parameter.name, parameter.dtype
    is_integer = isinstance(value, int | np.integer | np.bool_)
    if not isinstance(value, int | float | np.generic) or isinstance(value, str | bytes):
        raise UsageError(f"{name} must be one number, not {type(value).__name__}")
    if dtype.kind in "iu" and not is_integer:
        raise UsageError(f"{name} must be an integer, not {value}")
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max:
        raise UsageError(f"{name} is {dtype}, which cannot hold {value}")
    with np.errstate(all="ignore"):
        return dtype.type(value)


def checked_size(size: Any) -> tuple[int, ...]:
    counts = tuple(size) if isinstance(size, tuple | list) else (size,)
    if not all(isinstance(count, int | np.integer) and count > 0 for count in counts):
        raise UsageError(f"size must be a positive integer or a tuple of them, not {size!r}")
    if prod(map(int, counts)) >= 1 << 31:
        raise UsageError(f"size={size} is more than 2**31 - 1 work items")
    return tuple(map(int, counts))
