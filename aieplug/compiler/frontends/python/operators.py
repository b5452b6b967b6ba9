"""Python's operators on numbers, with the results that NumPy gives."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import bounds, mixing, numbers
from aieplug.compiler.frontends.python.numbers import (
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    UINT32,
    UINT64,
    Facts,
    Number,
)
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.compiler.ir.folding import NEGATED, SWAPPED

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
        result = Number(value, BOOL, weak, bounds=(0, 1), samples=samples)
        return result if name == "xor" else joint(result, a, b, _BOOLEAN[name] == "and")
    if weak:
        a, b = numbers.python_int(builder, a), numbers.python_int(builder, b)
        return _python_ints(builder, name, a, b)
    is_count = dtype == INT64 and any(x.dtype == BOOL or (x.bounds and not x.weak) for x in (a, b))
    if is_count and numbers.fits(bounds.of_result(name, a.span, b.span), INT64):
        a, b = numbers.python_int(builder, a), numbers.python_int(builder, b)
        # NumPy makes int64 of a sum of truths, which 32 bits may hold.
        if a.is_whole and b.is_whole:
            return numbers.as_numpys(builder, _python_ints(builder, name, a, b))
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
    if name == "mod" and b.literal and b.literal > 0 and b.literal & b.literal - 1 == 0:
        return _python_ints(builder, "and_", a, numbers.number(b.literal - 1))
    span = bounds.of_result(name, a.span, b.span)
    kept = numbers.holder(span)
    if name in _INTEGER:
        dtype = kept
    elif name == "lshift":
        numbers.need_whole(builder, b)
        dtype = kept if numbers.fits(b.span, INT32) else INT64
    else:
        dtype = numbers.shared_holder(builder, a, b, replace(a, bounds=span, literal=None))
    x, y = numbers.convert(builder, a, dtype), numbers.convert(builder, b, dtype)
    value = _integer(builder, name, x, y, signed=dtype.kind == "i")
    has_room = all(numbers.fits(each, dtype) for each in (span, a.span, b.span))
    if name in ("add", "sub", "mul") and dtype != UINT64 and has_room:
        assert isinstance(value, ir.Instruction)
        value.flags |= {"nsw"}
    value = builder.resize(value, numbers.ir_type(kept), signed=dtype != UINT32)
    samples = _sampled(getattr(operator, name), a, b) if numbers.fits(span, INT64) else None
    return Number(value, kept, True, None, span, samples, _drifts(name, a, b))


def _drifts(name: str, a: Number, b: Number) -> bounds.Drifts:
    if name not in ("add", "sub"):
        return {}
    amount = bounds.of_result(name, (0, 0), b.span)
    others = {origin: each.plus(a.span) for origin, each in b.drifts.items() if name == "add"}
    return others | {origin: each.plus(amount) for origin, each in a.drifts.items()}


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
    facts: tuple[Facts, Facts] = {}, {}
    if a.is_float or b.is_float:
        dtype = numbers.promote(a, b)[0]
        x, y = numbers.convert(builder, a, dtype), numbers.convert(builder, b, dtype)
        value: ir.Value = builder.compare("une" if name == "ne" else f"o{name}", x, y)
    else:
        value = _compare_integers(builder, name, a, b)
        facts = _facts(name, a, b), _facts(NEGATED[name], a, b)
    samples = _sampled(getattr(operator, name), a, b)
    return Number(value, BOOL, a.weak and b.weak, bounds=(0, 1), samples=samples, facts=facts)


def _compare_integers(builder: ir.Builder, name: str, a: Number, b: Number) -> ir.Value:
    numbers.need_whole(builder, a, b)
    dtype = _covering(a, b)
    x, y = numbers.convert(builder, a, dtype), numbers.convert(builder, b, dtype)
    value = builder.compare(name if name in ("eq", "ne") else "us"[dtype.kind == "i"] + name, x, y)
    # No type holds both a uint64 and a negative number, yet NumPy compares them exactly.
    for each, bits, order in ((a, x, (0, 1)), (b, y, (1, 0))):
        if not numbers.fits(each.span, dtype):
            answer = ir.Constant(ir.I1, getattr(operator, name)(*order))
            value = builder.select(builder.compare("slt", bits, 0), answer, value)
    return value


def _covering(a: Number, b: Number) -> numbers.DType:
    """A type that holds both integers, if any does."""
    own = numbers.promote(a, b)[0]
    narrow = [own] if own.itemsize < 8 else []
    span = bounds.union(a.span, b.span)
    return next((x for x in (*narrow, INT32, UINT32, INT64) if numbers.fits(span, x)), UINT64)


def _facts(relation: str, a: Number, b: Number) -> Facts:
    return {
        a.identity: bounds.where(relation, a.span, b.span),
        b.identity: bounds.where(SWAPPED[relation], b.span, a.span),
    }


def joint(result: Number, a: Number, b: Number, is_and: bool) -> Number:
    """With what is known of `a and b`, or of `a or b`."""
    first, second = a.facts[not is_and], b.facts[not is_and]
    both = {**first} | {key: bounds.overlap(x, first.get(key, x)) for key, x in second.items()}
    verdicts = (np.minimum if is_and else np.maximum)(a.truths, b.truths)
    return replace(result, facts=(both, {}) if is_and else ({}, both), verdicts=verdicts)


def unary(builder: ir.Builder, name: str, x: Number) -> Number:
    if name == "not_":
        opposite = binary(builder, "xor", numbers.truth(builder, x), numbers.number(True))
        return replace(opposite, facts=(x.facts[1], x.facts[0]), verdicts=numbers.SURELY - x.truths)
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
    """Python's `min` or `max`, which keeps `a`, with its type, unless `b` is beyond it."""
    relation = "lt" if name == "min" else "gt"
    if a.cases or b.cases:
        compare = partial(_compare, builder, relation)
        beyond = mixing.applied(builder, getattr(operator, relation), (b, a), compare)
    else:
        beyond = _compare(builder, relation, b, a)
    choices = [(beyond.value, b), (beyond.value, a)]
    if a.is_float or b.is_float or not numbers.fits(bounds.union(a.span, b.span), _covering(a, b)):
        return mixing.chosen(builder, choices)
    dtype, pick = _covering(a, b), min if name == "min" else max
    x, y = numbers.convert(builder, a, dtype), numbers.convert(builder, b, dtype)
    value = builder.intrinsic("us"[dtype.kind == "i"] + name, x, y)
    same = Number(value, dtype, samples=_sampled(getattr(np, f"{name}imum"), a, b))
    result = mixing.chosen(builder, choices, same)
    span = pick(a.span[0], b.span[0]), pick(a.span[1], b.span[1])
    if result.is_python_int:
        return numbers.within(builder, result, span)
    return replace(result, bounds=span) if result.cases or result.bounds else result
