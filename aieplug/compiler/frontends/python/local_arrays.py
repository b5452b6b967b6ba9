"""`np.zeros` and its kin: arrays on the stack."""

import math
from typing import Any

import numpy as np

from aieplug.compiler.frontends.python import numbers, prelude
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.context import Context, Inline
from aieplug.compiler.frontends.python.known_values import evaluated, leaves
from aieplug.compiler.frontends.python.source import Refusal

_LOCAL_ARRAY_BYTES = 16384


def empty(context: Context, shape: Any, dtype: Any = None) -> Array:
    shape = shape if isinstance(shape, tuple) else (shape,)
    if not shape or not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
        raise Refusal("a local array needs a constant shape, as in np.zeros(8, np.int32)")
    if dtype is None:
        raise Refusal("a local array needs a type, as in np.zeros(8, np.int32)")
    dtype, shape = numbers.checked_dtype(dtype), tuple(map(int, shape))
    if (size := math.prod(shape) * dtype.itemsize) > _LOCAL_ARRAY_BYTES:
        raise Refusal(f"a local array has at most {_LOCAL_ARRAY_BYTES} bytes: pass it as InOut")
    return Array("the local array", context.entry.alloca(size, dtype.itemsize), dtype, shape)


def full(context: Context, shape: Any, fill_value: Any, dtype: Any = None) -> Inline:
    return Inline(prelude.fill, (empty(context, shape, dtype), fill_value))


def filled(value: int, context: Context, shape: Any, dtype: Any = None) -> Inline:
    return full(context, shape, value, dtype)


def array(context: Context, values: Any, dtype: Any = None) -> Inline:
    shape, first = list[int](), values
    while isinstance(first, tuple | list) and first:
        shape, first = [*shape, len(first)], first[0]
    typed = [
        x.dtype for x in leaves(values) if hasattr(x, "dtype") and not getattr(x, "weak", False)
    ]
    if dtype is None and typed:
        dtype = evaluated(np.result_type, *set(typed))
    made = empty(context, (*shape, *getattr(first, "shape", ())), dtype)
    return Inline(prelude.copy, (made, values))
