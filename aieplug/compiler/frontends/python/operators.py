"""Python's operators on numbers, with the results that NumPy gives."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import numbers
from aieplug.compiler.frontends.python.numbers import (
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    Bounds,
    Number,
)
from aieplug.compiler.frontends.python.source import Refusal

# Operations go by their names in the `operator` module.
_INTEGER = {"add": "add", "sub": "sub", "mul": "mul", "and_": "and", "or_": "or", "xor": "xor"}
_BOOLEAN = {"add": "or", "mul": "and", "and_": "and", "or_": "or", "xor": "xor"}
_FLOAT = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv", "fmod": "frem"}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def binary(builder: ir.Builder, name: str, a: Number, b: Number) -> Number:
    if name in _COMPARISONS:
        return _compare(builder, name, a, b)
    dtype, weak = numbers.promote(a, b)
    if name == "truediv" and not numbers.is_float(dtype):
        a, b, dtype = numbers.cast(builder, a, FLOAT64), numbers.cast(builder, b, FLOAT64), FLOAT64
    if numbers.is_float(dtype):
        if name not in _FLOAT:
            raise Refusal("this operator needs integers: convert first, as in np.int32(x)")
        x, y = numbers.convert(builder, a, dtype), numbers.convert(builder, b, dtype)
        return Number(builder.binary(_FLOAT[name], x, y), dtype, weak)
    if dtype == BOOL and name in (("and_", "or_", "xor") if weak else _BOOLEAN):
        value: ir.Value = builder.binary(_BOOLEAN[name], a.value, b.value)
        samples = _sampled(getattr(operator, name), a, b)
        return Number(value, BOOL, weak, bounds=(0, 1), samples=samples)
    if weak:
        a, b = numbers.python_int(builder, a), numbers.python_int(builder, b)
        return _python_ints(builder, name, a, b)
    if dtype == BOOL:
        if name == "sub":
            raise Refusal("NumPy does not subtract truth values: write a ^ b, or np.int8(a) - b")
        dtype = np.dtype(np.int8)
    x, y = numbers.implicitly(builder, a, dtype), numbers.implicitly(builder, b, dtype)
    samples = _sampled(lambda p, q: getattr(operator, name)(p.astype(dtype), q.astype(dtype)), a, b)
    value = _integer(builder, name, x, y, dtype.kind == "i")
    return Number(value, dtype, samples=numbers.wrapped(samples, dtype))


def _sampled(function: Callable[..., Any], *operands: Number) -> Any:
    if any(each.samples is None for each in operands):
        return None
    with np.errstate(all="ignore"):
        return np.asarray(function(*(each.samples for each in operands)))


def _python_ints(builder: ir.Builder, name: str, a: Number, b: Number) -> Number:
    """In 32 bits, or in 64 where the operands' bounds show that 32 may be too few."""
    bounds = _bounds(name, a.bounds, b.bounds)
    dtypes = [numbers.holder(bounds), a.dtype, b.dtype]
    dtype = INT32 if all(each == INT32 for each in dtypes) else INT64
    is_unsigned = UINT64 in dtypes and numbers.fits(numbers.union(a.bounds, b.bounds), UINT64)
    x, y = numbers.convert(builder, a, dtype), numbers.convert(builder, b, dtype)
    value = _integer(builder, name, x, y, signed=not is_unsigned)
    if name in ("add", "sub", "mul") and UINT64 not in dtypes and numbers.fits(bounds, dtype):
        assert isinstance(value, ir.Instruction)
        value.flags |= {"nsw"}
    if numbers.fits(bounds, numbers.holder(bounds)):
        dtype = numbers.holder(bounds)
    else:
        bounds = None
    value = builder.resize(value, numbers.ir_type(dtype), signed=True)
    samples = None if UINT64 in dtypes else _sampled(getattr(operator, name), a, b)
    return Number(value, dtype, True, None, bounds, samples)


def _bounds(name: str, a: Bounds | None, b: Bounds | None) -> Bounds | None:
    if name == "mod" and b and b[0] > 0:
        return 0, b[1] - 1
    if name == "and_" and (masks := [each[1] for each in (a, b) if each and each[0] >= 0]):
        return 0, min(masks)
    if a is None or b is None:
        return None
    if name in ("and_", "or_", "xor"):
        top = 1 << max(each.bit_length() for each in (*a, *b))
        return -top if min(a[0], b[0]) < 0 else 0, top - 1
    if name in ("lshift", "rshift"):
        b = (min(max(b[0], 0), 64), min(max(b[1], 0), 64))
    if name == "mod" or (name == "floordiv" and b[0] <= 0 <= b[1]):
        return None
    corners = [getattr(operator, name)(x, y) for x, y in product(a, b)]
    return min(corners), max(corners)


def _integer(builder: ir.Builder, name: str, x: ir.Value, y: ir.Value, signed: bool) -> ir.Value:
    if name in _INTEGER:
        return builder.binary(_INTEGER[name], x, y)
    if name in ("floordiv", "mod"):
        return _divide(builder, x, y, signed)[name == "mod"]
    bits = x.type.bits
    if name == "rshift" and signed:
        return builder.binary("ashr", x, builder.intrinsic("umin", y, bits - 1))
    shifted = builder.binary("shl" if name == "lshift" else "lshr", x, y)
    return builder.select(builder.compare("ult", y, bits), shifted, 0)


def _divide(builder: ir.Builder, x: ir.Value, y: ir.Value, signed: bool) -> tuple[ir.Value, ...]:
    """The quotient, rounded down, and the remainder. Both are 0 after a division by 0."""
    divisor = (y.signed if signed else y.bits) if isinstance(y, ir.Constant) else 0
    if divisor > 0:
        quotient: ir.Value
        if divisor & divisor - 1 == 0:
            quotient = builder.binary("ashr" if signed else "lshr", x, divisor.bit_length() - 1)
            return quotient, builder.binary("and", x, divisor - 1)
        # For negative x, x // y == ~(~x // y).
        sign = builder.binary("ashr", x, x.type.bits - 1) if signed else ir.Constant(x.type, 0)
        quotient = builder.binary("udiv", builder.binary("xor", x, sign), y)
        quotient = builder.binary("xor", quotient, sign)
        return quotient, builder.binary("sub", x, builder.binary("mul", quotient, y))
    dividend, magnitude = x, y
    differ: ir.Value = ir.Constant(x.type, 0)
    if signed:
        # On magnitudes, so that nothing overflows. Signs that differ round the magnitude up.
        dividend, magnitude = (absolute(builder, each) for each in (x, y))
    safe = builder.intrinsic("umax", magnitude, 1)
    if signed:
        differ = builder.binary("ashr", builder.binary("xor", x, y), x.type.bits - 1)
        bias = builder.binary("and", builder.binary("sub", safe, 1), differ)
        dividend = builder.binary("add", dividend, bias)
    quotient = builder.binary("xor", builder.binary("udiv", dividend, safe), differ)
    quotient = builder.binary("sub", quotient, differ)
    remainder = builder.binary("sub", x, builder.binary("mul", quotient, y))
    is_defined = builder.compare("ne", y, 0)
    return builder.select(is_defined, quotient, 0), builder.select(is_defined, remainder, 0)


def absolute(builder: ir.Builder, x: ir.Value) -> ir.Value:
    return builder.intrinsic("abs", x, ir.Constant(ir.I1, 0))


def _compare(builder: ir.Builder, name: str, a: Number, b: Number) -> Number:
    dtype, _ = numbers.covering(a, b)
    x, y = numbers.convert(builder, a, dtype), numbers.convert(builder, b, dtype)
    if numbers.is_float(dtype):
        predicate = "une" if name == "ne" else f"o{name}"
    else:
        predicate = name if name in ("eq", "ne") else "us"[dtype.kind == "i"] + name
    value: ir.Value = builder.compare(predicate, x, y)
    if not (a.is_float or b.is_float) and UINT64 in (a.dtype, b.dtype):
        # No type holds both a uint64 and a negative number, yet NumPy compares them exactly.
        x, y = (numbers.convert(builder, each, INT64) for each in (a, b))
        value = builder.compare(name if name in ("eq", "ne") else f"u{name}", x, y)
        for each, bits, order in ((a, x, (0, 1)), (b, y, (1, 0))):
            if each.is_signed and not numbers.fits(each.bounds, UINT64):
                answer = ir.Constant(ir.I1, getattr(operator, name)(*order))
                value = builder.select(builder.compare("slt", bits, 0), answer, value)
    samples = _sampled(getattr(operator, name), a, b)
    return Number(value, BOOL, a.weak and b.weak, bounds=(0, 1), samples=samples)


def unary(builder: ir.Builder, name: str, x: Number) -> Number:
    if name == "not_":
        return binary(builder, "xor", numbers.truth(builder, x), numbers.number(True))
    if name == "pos":
        return x
    if name == "neg" and x.is_float:
        return Number(builder.emit("fneg", x.value.type, x.value), x.dtype, x.weak)
    if name == "neg" and x.dtype == BOOL and not x.weak:
        raise Refusal("NumPy does not negate truth values: write ~x, or -np.int8(x)")
    if name == "neg":
        return binary(builder, "sub", numbers.number(0), x)
    if x.weak or x.is_float:
        return binary(builder, "xor", x, numbers.number(-1))
    return Number(builder.binary("xor", x.value, -1), x.dtype)


def extreme(builder: ir.Builder, name: str, a: Number, b: Number) -> Number:
    """Python's `min` or `max`, which keeps `a` unless `b` is beyond it."""
    dtype, weak = numbers.covering(a, b)
    x, y = numbers.convert(builder, a, dtype), numbers.convert(builder, b, dtype)
    if numbers.is_float(dtype):
        beyond = builder.compare("olt" if name == "min" else "ogt", y, x)
        return Number(builder.select(beyond, y, x), dtype, weak)
    value = builder.intrinsic("us"[dtype.kind == "i"] + name, x, y)
    pick, bounds = min if name == "min" else max, None
    if weak and a.bounds and b.bounds:
        bounds = pick(a.bounds[0], b.bounds[0]), pick(a.bounds[1], b.bounds[1])
    return Number(value, dtype, weak, None, bounds, _sampled(getattr(np, f"{name}imum"), a, b))
