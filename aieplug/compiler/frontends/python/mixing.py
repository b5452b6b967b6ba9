"""Numbers whose type in Python depends on the path, such as `max(x, 0)`, which is x's or an int.

One value, in a type that holds them all, stands for every case, and a flag for each says which it
is. An operator is worked out for each case. Mostly they provably agree, and no flag is ever read.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import bounds, numbers
from aieplug.compiler.frontends.python.numbers import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    Case,
    DType,
    Number,
)
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.compiler.ir.folding import FALSE, TRUE

_MOST_CONSTANTS = 4  # floats that are each a case
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_NO_COMMON_TYPE = (
    "is a 64-bit integer on one path and a float on another: convert one, as in np.float64(x)"
)


class NoCommonType(Refusal):
    pass


def kinds(x: Number) -> list[Number]:
    return [case.kind for case in x.cases] or [x]


def python_type(x: Number) -> Hashable:
    return int if x.is_python_int else (x.dtype, x.weak)


def identity(kind: Number) -> Hashable:
    """What sets a case apart from the others."""
    return python_type(kind), repr(kind.literal) if kind.is_float else "None"


def either(*values: Number) -> Number:
    """A number that is any of these. Its value and its flags are left blank."""
    groups: dict[Hashable, list[Number]] = {}
    for kind in (kind for x in values for kind in kinds(x)):
        groups.setdefault(python_type(kind), []).append(kind)
    if len(groups) == 1:
        return _of_one_type(values)
    found: list[Number] = []
    for group in groups.values():
        constants = {identity(kind): kind for kind in group}
        are_constants = all(kind.is_float and kind.literal is not None for kind in group)
        is_few = are_constants and len(constants) <= _MOST_CONSTANTS
        found += constants.values() if is_few else [_of_one_type(group)]
    cases = tuple(Case(ir.Undefined(ir.I1), kind) for kind in found)
    dtype = _holder(found)
    mixed = replace(numbers.blank(dtype), weak=all(kind.weak for kind in found), cases=cases)
    return mixed if mixed.is_float else _with_bounds(mixed, values)


def _of_one_type(values: Sequence[Number]) -> Number:
    first = kinds(values[0])[0]
    x = replace(numbers.blank(first.dtype), weak=first.weak)
    if x.is_float and x.weak and len(set(map(identity, values))) == 1:
        x = replace(x, literal=first.literal)
    if x.is_float:
        return replace(x, bounds=(0, 0)) if all(map(_is_zero, values)) else x
    x = _with_bounds(x, values)
    return numbers.bounded(x, x.span) if x.is_python_int else x


def _with_bounds(x: Number, values: Sequence[Number]) -> Number:
    if not x.weak and (
        x.dtype.itemsize < 8 or not any(each.bounds for each in (*values, *kinds(x)))
    ):
        return x if numbers.fits(_span(values), x.dtype) else replace(x, bounds=_span(values))
    drifts = bounds.either_drifts(*((each.span, each.drifts) for each in values))
    return replace(x, bounds=_span(values), drifts=drifts)


def _span(values: Sequence[Number]) -> bounds.Bounds:
    return bounds.union(*(each.span for each in values))


def _holder(found: list[Number]) -> DType:
    """Constants need no room, since each can be had from its flag."""
    varying = [kind for kind in found if kind.constant is None]
    own = sorted((kind.dtype for kind in found if not kind.weak), key=lambda each: each.itemsize)
    if not any(kind.is_float for kind in found):
        choices = [*own, np.dtype(np.int16), INT32, INT64, UINT64]
        return next((each for each in choices if numbers.fits(_span(found), each)), INT64)
    for dtype in (*filter(numbers.is_float, own), FLOAT32, FLOAT64):
        if all(numbers.holds(dtype, kind) for kind in varying):
            return dtype
    raise NoCommonType(_NO_COMMON_TYPE)


def _is_zero(x: Number) -> bool:
    return x.bounds == (0, 0) or x.constant == 0


def flags(builder: ir.Builder, x: Number, pattern: Number) -> list[ir.Value]:
    """For each case of a pattern that covers `x`, whether `x` is of that case."""
    places = {identity(case.kind): place for place, case in enumerate(pattern.cases)}
    found: list[ir.Value] = [FALSE] * len(places)
    for flag, kind in (x.cases or [Case(TRUE, x)]) if places else ():
        place = places.get(identity(kind), places.get((python_type(kind), "None"), 0))
        found[place] = flag if found[place] == FALSE else builder.binary("or", found[place], flag)
    return found


def chosen(
    builder: ir.Builder, choices: Sequence[tuple[ir.Value, Number]], same: Number | None = None
) -> Number:
    """The first number whose test holds, or else the last. `same` is known to have its value."""
    pattern = either(*(x for _, x in choices))

    def select(values: Sequence[ir.Value]) -> ir.Value:
        result = values[-1]
        for (test, _), value in reversed(list(zip(choices, values[:-1], strict=False))):
            result = result if value == result else builder.select(test, value, result)
        return result

    sources = [same] if same else [x for _, x in choices]
    value = select([numbers.convert(builder, x, pattern.dtype) for x in sources])
    columns = zip(*(flags(builder, x, pattern) for _, x in choices), strict=True)
    cases = tuple(map(Case, map(select, columns), kinds(pattern)))
    result = replace(pattern, value=value, cases=cases)
    if same is None:
        return result
    if same.bounds and result.bounds and same.drifts:
        result = replace(result, bounds=same.bounds, drifts=same.drifts)
    return replace(result, samples=same.samples, facts=same.facts, verdicts=same.verdicts)


def applied(
    builder: ir.Builder, function: Any, operands: Sequence[Number], emit: Callable[..., Number]
) -> Number:
    """A function that has no effect, whose code for operands of one type each `emit` gives."""
    choices, agree = [], True
    held = [replace(x, cases=()) for x in operands]
    for combination in product(*(numbers.split(builder, x) for x in operands)):
        tests, parts = zip(*combination, strict=True)
        result = _folded(function, parts) or _keeping_zero(function, parts, emit(*parts))
        choices.append((reduce(lambda a, b: builder.binary("and", a, b), tests), result))
        agree = agree and _agrees(function, operands, parts, result)
    same = emit(*held) if agree else None
    if same and same.is_float and same.dtype != either(*(x for _, x in choices)).dtype:
        same = None
    return chosen(builder, choices, same)


def _folded(function: Any, parts: Sequence[Number]) -> Number | None:
    """A float that is a constant stays one, and so needs no float64 on the tile."""
    constants = [x.constant for x in parts]
    if any(each is None for each in constants):
        return None
    try:
        with np.errstate(all="ignore"):
            result = numbers.number(function(*constants))
    except (ArithmeticError, TypeError, ValueError, Refusal):  # perhaps in a case never met
        return None
    return result if result.is_float else None


def _keeping_zero(function: Any, parts: Sequence[Number], result: Number) -> Number:
    """As the mean of no terms is: a zero that any float holds."""
    is_scaled = function in (operator.mul, operator.truediv) and _is_zero(parts[0])
    is_zero = is_scaled and result.is_float and result.weak and not parts[1].is_float
    return replace(result, bounds=(0, 0)) if is_zero else result


def _agrees(
    function: Any, operands: Sequence[Number], parts: Sequence[Number], result: Number
) -> bool:
    """Whether the function gives this case's result when given the values that stand for all."""
    if len(operands) > 2 or any(x.cases and (x.weak or not x.is_whole) for x in operands):
        return False
    dtype = numbers.promote(operands[0], operands[-1])[0]
    own, is_pythons = numbers.promote(parts[0], parts[-1])
    pairs = list(zip(operands, parts, strict=True))
    if (own, is_pythons) == (dtype, False) and not result.weak:
        return all(x.dtype == dtype or numbers.holds(x.dtype, part) for x, part in pairs)
    if result.is_float and result.literal is not None and numbers.is_float(dtype):
        with np.errstate(all="ignore"):
            rounded = [numbers.number(dtype.type(float(part.constant))) for part in parts]
        other = _folded(function, rounded)
        are_alike = all(x.dtype == dtype for x in operands if x.cases)
        wanted = numbers.constant(result.literal, dtype)
        return are_alike and other is not None and other.value == wanted
    if not all(numbers.holds(x.dtype, part) for x, part in pairs if x.cases):
        return False
    are_integers = not any(x.is_float for x in operands)
    if are_integers and function in (*_COMPARISONS, operator.truediv):
        return True
    if function in _COMPARISONS:
        return all(numbers.holds(each, part) for each in (dtype, own) for part in parts)
    if result.is_float:
        return result.weak and _is_zero(result) and _is_zero(parts[0]) and not parts[-1].is_float
    if numbers.is_float(dtype):  # whose zero has a sign, which an int's lacks
        is_product = function is operator.mul and all(x.is_float or x.span[0] >= 0 for x in parts)
        is_exact = is_pythons and all(numbers.holds(dtype, x) for x in (result, *parts))
        return is_exact and (is_product or function in (operator.add, operator.sub))
    is_plain = are_integers and is_pythons and dtype != BOOL and result.dtype != BOOL
    needed = (
        [result] if function in (operator.add, operator.sub, operator.mul) else [result, *parts]
    )
    return is_plain and all(numbers.holds(dtype, x) for x in needed)
