"""The functions of numbers that a kernel may call. `calls` gives them their names."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import bounds, mixing, numbers, operators, prelude
from aieplug.compiler.frontends.python.context import Context, Inline
from aieplug.compiler.frontends.python.numbers import BOOL, FLOAT32, FLOAT64, INT32, Number, number
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.compiler.ir import intrinsics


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
        return float_function("sqrt", context, base)
    if known in ((1, 2) if is_float else range(1, 9)):
        return reduce(partial(operators.binary, context.builder, "mul"), [base] * int(known))
    if is_float or (known is not None and known < 0):
        raise Refusal("a tile has only x ** 2 and x ** 0.5 for floats: write products or quotients")
    if not weak:
        return Inline(prelude.integer_power, (base, exponent))
    builder, span = context.builder, bounds.of_result("pow", base.span, exponent.span)
    numbers.need_whole(builder, exponent)
    if exponent.span[0] < 0:
        numbers.doubt(builder, "a negative power of an int is a float: write max(n, 0) for n")
    dtype = numbers.holder(span)
    return Inline(
        prelude.integer_power,
        (numbers.cast(builder, base, dtype), exponent),
        lambda x: Number(x.value, dtype, True, bounds=span),
    )


def ufunc(handler: Callable[..., Any], context: Context, *operands: Any) -> Any:
    """NumPy's functions give NumPy's types, even of Python's numbers."""
    result = handler(context, *operands)
    finish = partial(numbers.as_numpys, context.builder)
    if isinstance(result, Inline):
        return replace(result, then=lambda x: finish(result.then(x)))
    return finish(number(result))


def unary(name: str, context: Context, x: Any) -> Number:
    return operators.unary(context.builder, name, number(x))


def shift_right(
    context: Context,
    x: Any,
    amount: Any,
    dtype: Any = None,
    *,
    rounding: Any = "half_up",
    saturate: Any = True,
) -> Number:
    builder, x, amount = context.builder, number(x), number(amount)
    numbers.need_whole(builder, x)
    own = numbers.INT64 if x.is_python_int and x.is_signed else x.dtype
    to = own if dtype is None else numbers.checked_dtype(dtype)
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


def saturate(context: Context, x: Any, dtype: Any) -> Number:
    return shift_right(context, x, 0, dtype, rounding="floor")


def extreme(name: str, context: Context, *items: Any) -> Any:
    values = items[0] if len(items) == 1 and isinstance(items[0], tuple) else items
    if not values:
        raise Refusal(f"{name} needs at least one number")
    return reduce(partial(operators.extreme, context.builder, name), map(number, values))


def numpy_extreme(name: str, context: Context, a: Any, b: Any) -> Any:
    a, b = number(a), number(b)
    dtype, weak = numbers.promote(a, b)
    if numbers.is_float(dtype):
        return Inline(getattr(prelude, f"{name}imum"), _promoted(context, a, b))
    if weak:
        a, b = (a, b) if dtype == BOOL else (numbers.python_int(context.builder, x) for x in (a, b))
        return operators.extreme(context.builder, name, a, b)
    # As np.clip does, this takes a Python int beyond the other's type.
    result = operators.extreme(context.builder, name, a, b)
    is_count = dtype == numbers.INT64 and numbers.fits(result.bounds, dtype)
    return replace(
        numbers.cast(context.builder, result, dtype), bounds=result.bounds if is_count else None
    )


def _promoted(context: Context, a: Number, b: Number) -> tuple[Number, ...]:
    return tuple(numbers.cast(context.builder, x, numbers.promote(a, b)[0]) for x in (a, b))


def absolute(context: Context, given: Any) -> Number:
    builder, x = context.builder, number(given)
    if x.is_float:
        return Number(builder.intrinsic("fabs", x.value), x.dtype, x.weak)
    if x.weak:
        x = numbers.python_int(builder, x)
        numbers.need_whole(builder, x)
        span = max(x.span[0], -x.span[1], 0), max(map(abs, x.span))
        if x.span[0] >= 0:
            return x
        unsigned = Number(operators.absolute(builder, x.value), np.dtype(f"u{x.dtype.itemsize}"))
        return numbers.python_int(builder, replace(unsigned, bounds=span))
    return Number(operators.absolute(builder, x.value), x.dtype, x.weak) if x.is_signed else x


def float_function(name: str, context: Context, first: Any, *others: Any) -> Number:
    builder, x = context.builder, number(first)
    if not x.is_float and name in ("floor", "ceil", "trunc"):
        return x
    dtype = numbers.promote(x, number(others[0]))[0] if others else x.dtype
    if not numbers.is_float(dtype):
        dtype = np.promote_types(dtype, FLOAT32)
    values = [numbers.convert(builder, number(each), dtype) for each in (x, *others)]
    return Number(builder.intrinsic(name, *values), dtype)


def to_whole(name: str, context: Context, x: Any) -> Number:
    whole = float_function(name, context, x) if number(x).is_float else number(x)
    return numbers.python_int(context.builder, whole)


def python_float(context: Context, x: Any) -> Number:
    return replace(numbers.cast(context.builder, number(x), FLOAT64), weak=True)


def python_sqrt(context: Context, x: Any) -> Number:
    return replace(float_function("sqrt", context, python_float(context, x)), weak=True)


def cast(dtype: Any, context: Context, x: Any) -> Number:
    return numbers.cast(context.builder, number(x), numbers.checked_dtype(dtype))


def where(context: Context, condition: Any, a: Any, b: Any) -> Number:
    builder, a, b = context.builder, number(a), number(b)
    test = numbers.truth(builder, number(condition))
    if not (a.is_python_int and b.is_python_int):
        a, b = _promoted(context, a, b)
    return mixing.chosen(builder, [(test.value, a), (test.value, b)])


def view(context: Context, x: Number, dtype: Any) -> Number:
    to = numbers.checked_dtype(dtype)
    if numbers.ir_type(to).bits != x.value.type.bits:
        raise Refusal(f"a view of {x.dtype} needs a type of the same size: to convert, use astype")
    return Number(context.builder.cast("bitcast", x.value, numbers.ir_type(to)), to)


def bit_length(context: Context, x: Number) -> Number:
    builder = context.builder
    if x.dtype.kind not in "iu":
        raise Refusal("bit_length works on integers")
    zeros = builder.intrinsic("ctlz", absolute(context, x).value, ir.Constant(ir.I1, 0))
    length = builder.binary("sub", ir.Constant(zeros.type, zeros.type.bits), zeros)
    return Number(builder.resize(length, ir.I32, False), INT32, True, bounds=(0, zeros.type.bits))
