"""The functions of Python, NumPy and aieplug that a kernel may call on the tile."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends import language
from aieplug.compiler.frontends.python import numbers, operators, prelude, printing
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.context import Context, RunTimeRange
from aieplug.compiler.frontends.python.known_values import called, evaluated, leaves
from aieplug.compiler.frontends.python.numbers import FLOAT32, FLOAT64, INT32, Number, number
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.compiler.ir import intrinsics
from aieplug.log import layout

_LOCAL_ARRAY_BYTES = 16384


@dataclass(frozen=True)
class Inline:
    """Asks for a function of the prelude to be translated in place, and `then` to see its value."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    then: Callable[[Any], Any] = lambda value: value


@dataclass(frozen=True)
class Zipped:
    """`zip` or `enumerate` of things that are walked while the kernel runs."""

    parts: tuple[Any, ...]


def arithmetic(name: str, context: Context, a: Any, b: Any) -> Any:
    builder, a, b = context.builder, number(a), number(b)
    dtype, weak = numbers.promote(a, b)
    if name == "pow":
        return _power(context, a, b)
    if name in ("floordiv", "mod") and numbers.is_float(dtype):
        wide = FLOAT64 if dtype == FLOAT64 else FLOAT32
        pair = (numbers.cast(builder, numbers.cast(builder, x, dtype), wide) for x in (a, b))
        return Inline(
            prelude.float_divmod,
            tuple(pair),
            lambda both: replace(numbers.cast(builder, both[name == "mod"], dtype), weak=weak),
        )
    if name == "fmod" and not numbers.is_float(dtype):
        return Inline(prelude.integer_fmod, (a, b))
    return operators.binary(builder, name, a, b)


def _power(context: Context, base: Number, exponent: Number) -> Any:
    dtype, weak = numbers.promote(base, exponent)
    is_float, known = numbers.is_float(dtype), exponent.literal
    if not weak:
        base = numbers.cast(context.builder, base, dtype)
    if is_float and known == 0.5:
        return _float_function("sqrt", context, base)
    if known in ((1, 2) if is_float else range(1, 9)):
        return reduce(partial(operators.binary, context.builder, "mul"), [base] * int(known))
    if is_float or (known is not None and known < 0):
        raise Refusal("a tile has only x ** 2 and x ** 0.5 for floats: write products or quotients")
    return Inline(prelude.integer_power, (base, exponent))


def _unary(name: str, context: Context, x: Any) -> Number:
    return operators.unary(context.builder, name, number(x))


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


def _shift_right(
    context: Context,
    x: Any,
    amount: Any,
    dtype: Any = None,
    *,
    rounding: Any = "half_up",
    saturate: Any = True,
) -> Number:
    builder, x, amount = context.builder, number(x), number(amount)
    to = x.dtype if dtype is None else numbers.checked_dtype(dtype)
    if not {x.dtype.kind, amount.dtype.kind, to.kind} <= {"i", "u"}:
        raise Refusal("this works on integers: for a float, write np.clip(np.rint(x), low, high)")
    if str(rounding) not in intrinsics.ROUNDINGS or not isinstance(saturate, bool):
        raise Refusal(f"rounding is one of {intrinsics.ROUNDINGS}, and saturate is True or False")
    bits = x.value.type.bits
    if amount.literal is not None and not 0 <= amount.literal < bits:
        raise Refusal(f"{x.dtype} shifts by 0 to {bits - 1}: widen it first, as in np.int64(x)")
    shift = intrinsics.Shift(rounding, saturate, to.kind == "i", 8 * to.itemsize, x.is_signed, bits)
    count = builder.binary("and", numbers.convert(builder, amount, x.dtype), bits - 1)
    return Number(shift.call(builder, x.value, count), to)


def _saturate(context: Context, x: Any, dtype: Any) -> Number:
    return _shift_right(context, x, 0, dtype, rounding="floor")


def _extreme(name: str, context: Context, *items: Any) -> Any:
    values = items[0] if len(items) == 1 and isinstance(items[0], tuple) else items
    if not values:
        raise Refusal(f"{name} needs at least one number")
    return reduce(partial(operators.extreme, context.builder, name), map(number, values))


def _numpy_extreme(name: str, context: Context, a: Any, b: Any) -> Any:
    a, b = number(a), number(b)
    if a.is_float or b.is_float:
        return Inline(getattr(prelude, f"{name}imum"), _promoted(context, a, b))
    return operators.extreme(context.builder, name, a, b)


def _promoted(context: Context, a: Number, b: Number) -> tuple[Number, ...]:
    return tuple(numbers.cast(context.builder, x, numbers.promote(a, b)[0]) for x in (a, b))


def _absolute(context: Context, given: Any) -> Number:
    builder, x = context.builder, number(given)
    if x.is_float:
        return Number(builder.intrinsic("fabs", x.value), x.dtype, x.weak)
    if x.weak and x.bounds:
        return operators.extreme(builder, "max", x, operators.unary(builder, "neg", x))
    return Number(operators.absolute(builder, x.value), x.dtype, x.weak) if x.is_signed else x


def _float_function(name: str, context: Context, first: Any, *others: Any) -> Number:
    builder, x = context.builder, number(first)
    if not x.is_float and name in ("floor", "ceil", "trunc"):
        return x
    dtype = numbers.promote(x, number(others[0]))[0] if others else x.dtype
    if not numbers.is_float(dtype):
        dtype = np.promote_types(dtype, FLOAT32)
    values = [numbers.convert(builder, number(each), dtype) for each in (x, *others)]
    return Number(builder.intrinsic(name, *values), dtype)


def _to_whole(name: str, context: Context, x: Any) -> Number:
    whole = _float_function(name, context, x) if number(x).is_float else number(x)
    return numbers.python_int(context.builder, whole)


def _python_float(context: Context, x: Any) -> Number:
    return replace(numbers.cast(context.builder, number(x), FLOAT64), weak=True)


def _python_sqrt(context: Context, x: Any) -> Number:
    return replace(_float_function("sqrt", context, _python_float(context, x)), weak=True)


def cast(dtype: Any, context: Context, x: Any) -> Number:
    return numbers.cast(context.builder, number(x), numbers.checked_dtype(dtype))


def _where(context: Context, condition: Any, a: Any, b: Any) -> Number:
    builder, (dtype, weak) = context.builder, numbers.covering(number(a), number(b))
    choices = [numbers.convert(builder, number(x), dtype) for x in (a, b)]
    test = numbers.truth(builder, number(condition))
    return Number(builder.select(test.value, *choices), dtype, weak)


def _view(context: Context, x: Number, dtype: Any) -> Number:
    to = numbers.checked_dtype(dtype)
    if numbers.ir_type(to).bits != x.value.type.bits:
        raise Refusal(f"a view of {x.dtype} needs a type of the same size: to convert, use astype")
    return Number(context.builder.cast("bitcast", x.value, numbers.ir_type(to)), to)


def _bit_length(context: Context, x: Number) -> Number:
    builder = context.builder
    if x.dtype.kind not in "iu":
        raise Refusal("bit_length works on integers")
    zeros = builder.intrinsic("ctlz", _absolute(context, x).value, ir.Constant(ir.I1, 0))
    length = builder.binary("sub", ir.Constant(zeros.type, zeros.type.bits), zeros)
    return Number(builder.resize(length, ir.I32, False), INT32, True, bounds=(0, zeros.type.bits))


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


def _empty(context: Context, shape: Any, dtype: Any = None) -> Array:
    shape = shape if isinstance(shape, tuple) else (shape,)
    if not shape or not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
        raise Refusal("a local array needs a constant shape, as in np.zeros(8, np.int32)")
    if dtype is None:
        raise Refusal("a local array needs a type, as in np.zeros(8, np.int32)")
    dtype, shape = numbers.checked_dtype(dtype), tuple(map(int, shape))
    if (size := math.prod(shape) * dtype.itemsize) > _LOCAL_ARRAY_BYTES:
        raise Refusal(f"a local array has at most {_LOCAL_ARRAY_BYTES} bytes: pass it as InOut")
    return Array("the local array", context.entry.alloca(size, dtype.itemsize), dtype, shape)


def _full(context: Context, shape: Any, fill_value: Any, dtype: Any = None) -> Inline:
    return Inline(prelude.fill, (_empty(context, shape, dtype), fill_value))


def _filled(value: int, context: Context, shape: Any, dtype: Any = None) -> Inline:
    return _full(context, shape, value, dtype)


def _array(context: Context, values: Any, dtype: Any = None) -> Inline:
    shape, first = list[int](), values
    while isinstance(first, tuple | list) and first:
        shape, first = [*shape, len(first)], first[0]
    typed = [
        x.dtype for x in leaves(values) if hasattr(x, "dtype") and not getattr(x, "weak", False)
    ]
    if dtype is None and typed:
        dtype = evaluated(np.result_type, *set(typed))
    array = _empty(context, (*shape, *getattr(first, "shape", ())), dtype)
    return Inline(prelude.copy, (array, values))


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
    language.shift_right: _shift_right,
    language.saturate: _saturate,
    np.empty: _empty,
    np.zeros: partial(_filled, 0),
    np.ones: partial(_filled, 1),
    np.full: _full,
    np.array: _array,
    enumerate: _enumerate,
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **ON_THE_TILE,
    **{getattr(np, ufunc): partial(arithmetic, name) for ufunc, name in _UFUNCS.items()},
    **{getattr(operator, n): partial(arithmetic, n) for n in _UFUNCS.values() if n != "fmod"},
    **{getattr(operator, n): partial(_unary, n) for n in ("neg", "pos", "invert", "not_")},
    **{getattr(np, name): partial(_float_function, name) for name in _FLOAT_FUNCTIONS},
    **{getattr(math, name): partial(_to_whole, name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys((abs, np.abs), _absolute),
    np.negative: partial(_unary, "neg"),
    np.invert: partial(_unary, "invert"),
    np.minimum: partial(_numpy_extreme, "min"),
    np.maximum: partial(_numpy_extreme, "max"),
    np.round: lambda context, x: _float_function("rint", context, x) if number(x).is_float else x,
    np.where: _where,
    math.sqrt: _python_sqrt,
    min: partial(_extreme, "min"),
    max: partial(_extreme, "max"),
    pow: partial(arithmetic, "pow"),
    round: partial(_to_whole, "rint"),
    int: lambda context, x: numbers.python_int(context.builder, number(x)),
    float: _python_float,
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
    "astype": lambda context, x, dtype: cast(dtype, context, x),
    "view": _view,
    "bit_length": _bit_length,
}
