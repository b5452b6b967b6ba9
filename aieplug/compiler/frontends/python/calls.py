"""The functions of Python, NumPy and aieplug that a kernel may call on the tile."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends import language
from aieplug.compiler.frontends.python import (
    local_arrays,
    mathematics,
    numbers,
    prelude,
    printing,
)
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.context import Context, RunTimeRange
from aieplug.compiler.frontends.python.known_values import called, evaluated
from aieplug.compiler.frontends.python.numbers import INT32, Number, number
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.compiler.ir import intrinsics
from aieplug.log import layout


@dataclass(frozen=True)
class Zipped:
    """`zip` or `enumerate` of things that are walked while the kernel runs."""

    parts: tuple[Any, ...]


def _dimension(context: Context, dimension: Any) -> int:
    if not isinstance(dimension, int | np.integer):
        raise Refusal("the dimension must be a constant, such as 0 or 1")
    if not 0 <= dimension < len(context.size):
        raise Refusal(
            f"there is no dimension {dimension} in size={context.size}: give `run` a size with "
            "one number for each dimension, as in size=dst.shape"
        )
    return int(dimension)


def _global_id(context: Context, dimension: Any = 0) -> Number:
    dimension = _dimension(context, dimension)
    count = context.size[dimension]
    context.dimensions_used.add(dimension)
    value = intrinsics.global_id(context.builder, dimension)
    return Number(value, INT32, True, None, (0, count - 1), context.counts(dimension, count))


def _event(context: Context, number: Any) -> None:
    if not isinstance(number, int) or number not in (0, 1):
        raise Refusal("a core has two events: write event(0) or event(1)")
    context.builder.call(f"{intrinsics.EVENT}.{int(number)}", ir.VOID)


def _core_id_field(context: Context, *, shift: int, mask: int) -> Number:
    builder = context.builder
    core_id = builder.call(layout.CORE_ID_FUNCTION, ir.I32)
    field = builder.binary("and", builder.binary("lshr", core_id, shift), mask)
    return Number(field, INT32, True, bounds=(0, mask))


def _cycles(context: Context) -> Number:
    return Number(context.builder.call(layout.CYCLES_FUNCTION, ir.I64), numbers.UINT64)


def _range(context: Context, *bounds: Any) -> RunTimeRange:
    if not 1 <= len(bounds) <= 3 or any(number(each).is_float for each in bounds):
        raise Refusal("range takes one to three integers")
    return RunTimeRange(*{1: (0, *bounds, 1), 2: (*bounds, 1), 3: bounds}[len(bounds)])


def _length(context: Context, items: Any) -> int:
    if not isinstance(items, Array | tuple):
        raise Refusal("only an array or a tuple has a length")
    return len(items) if isinstance(items, tuple) else items.shape[0]


def _zip(context: Context, *parts: Any) -> Any:
    if any(isinstance(part, Array | RunTimeRange | Zipped) for part in parts):
        return Zipped(parts)
    return called(tuple, evaluated(zip, *parts))


def _enumerate(context: Context, items: Any, start: Any = 0) -> Any:
    if not isinstance(start, int | np.integer):
        raise Refusal("enumerate needs a constant start: add to its count instead")
    start = int(start)
    return _zip(context, range(start, start + (1 << 30)), items)


_UFUNCS = {  # and their names in the `operator` module
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "fmod": "fmod",
    "power": "pow",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "bitwise_and": "and_",
    "bitwise_or": "or_",
    "bitwise_xor": "xor",
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}
_FLOAT_FUNCTIONS = ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fabs")

# These have an effect, or ask about the tile, so they are never worked out while compiling.
ON_THE_TILE: dict[Any, Callable[..., Any]] = {
    language.global_id: _global_id,
    language.global_size: lambda context, dimension=0: context.size[_dimension(context, dimension)],
    language.printf: printing.printf,
    language.event: _event,
    language.cycles: _cycles,
    language.column: partial(_core_id_field, shift=16, mask=0x7F),
    language.row: partial(_core_id_field, shift=0, mask=0x1F),
    language.shift_right: mathematics.shift_right,
    language.saturate: mathematics.saturate,
    np.empty: local_arrays.empty,
    np.zeros: partial(local_arrays.filled, 0),
    np.ones: partial(local_arrays.filled, 1),
    np.full: local_arrays.full,
    np.array: local_arrays.array,
    enumerate: _enumerate,
}
_NUMPYS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(np, ufunc): partial(mathematics.arithmetic, name) for ufunc, name in _UFUNCS.items()
    },
    **{getattr(np, name): partial(mathematics.float_function, name) for name in _FLOAT_FUNCTIONS},
    np.abs: mathematics.absolute,
    np.negative: partial(mathematics.unary, "neg"),
    np.invert: partial(mathematics.unary, "invert"),
    np.minimum: partial(mathematics.numpy_extreme, "min"),
    np.maximum: partial(mathematics.numpy_extreme, "max"),
    np.round: lambda context, x: (
        mathematics.float_function("rint", context, x) if number(x).is_float else x
    ),
    np.where: mathematics.where,
}
# What these give depends on their operands' types, and not only on their values.
BY_TYPE: dict[Any, Callable[..., Any]] = {
    **{function: partial(mathematics.ufunc, handler) for function, handler in _NUMPYS.items()},
    **{
        getattr(operator, n): partial(mathematics.arithmetic, n)
        for n in _UFUNCS.values()
        if n != "fmod"
    },
    **{getattr(operator, n): partial(mathematics.unary, n) for n in ("neg", "pos", "invert")},
    abs: mathematics.absolute,
    pow: partial(mathematics.arithmetic, "pow"),
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **ON_THE_TILE,
    **BY_TYPE,
    **{
        getattr(math, name): partial(mathematics.to_whole, name)
        for name in ("floor", "ceil", "trunc")
    },
    operator.not_: partial(mathematics.unary, "not_"),
    math.sqrt: mathematics.python_sqrt,
    min: partial(mathematics.extreme, "min"),
    max: partial(mathematics.extreme, "max"),
    round: partial(mathematics.to_whole, "rint"),
    int: lambda context, x: numbers.python_int(context.builder, number(x)),
    float: mathematics.python_float,
    bool: lambda context, x: numbers.truth(context.builder, number(x)),
    len: _length,
    range: _range,
    zip: _zip,
    **dict.fromkeys((tuple, list), lambda context, items: evaluated(tuple, items)),
}
IN_THE_PRELUDE: dict[Any, Callable[..., Any]] = {
    np.clip: prelude.clip,
    np.sign: prelude.sign,
    np.square: prelude.square,
    np.logical_and: prelude.logical_and,
    np.logical_or: prelude.logical_or,
    np.logical_not: prelude.logical_not,
    **dict.fromkeys((np.isnan, math.isnan), prelude.isnan),
    **dict.fromkeys((np.isinf, math.isinf), prelude.isinf),
    **dict.fromkeys((np.isfinite, math.isfinite), prelude.isfinite),
    divmod: prelude.quotient_and_remainder,
    sum: prelude.total,
}
METHODS: dict[str, Callable[..., Any]] = {
    "astype": lambda context, x, dtype: mathematics.cast(dtype, context, x),
    "view": mathematics.view,
    "bit_length": mathematics.bit_length,
}
