"""Functions that kernels may call, written in the kernel language. They follow NumPy's."""

from typing import Any

import numpy as np


def minimum(a: Any, b: Any) -> Any:
    return a if (a < b) | (a != a) else b


def maximum(a: Any, b: Any) -> Any:
    return a if (a > b) | (a != a) else b


def clip(x: Any, a_min: Any, a_max: Any) -> Any:
    x = x if a_min is None else np.maximum(x, a_min)
    return x if a_max is None else np.minimum(x, a_max)


def sign(x: Any) -> Any:
    size = np.abs(x)
    one = size.dtype.type(1)
    return one if x > 0 else -one if x < 0 else size


def square(x: Any) -> Any:
    return np.multiply(x, x)


def isnan(x: Any) -> Any:
    return x != x


def isinf(x: Any) -> Any:
    return abs(x) == np.inf


def isfinite(x: Any) -> Any:
    return abs(x) < np.inf


def logical_and(a: Any, b: Any) -> Any:
    return np.bool_(a) & np.bool_(b)


def logical_or(a: Any, b: Any) -> Any:
    return np.bool_(a) | np.bool_(b)


def logical_not(x: Any) -> Any:
    return ~np.bool_(x)


def quotient_and_remainder(a: Any, b: Any) -> Any:
    return a // b, a % b


def float_divmod(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    if b == 0:
        return a / b, rest
    quotient = (a - rest) / b
    if rest == 0:
        rest = np.copysign(rest, b)
    elif (b < 0) != (rest < 0):
        rest += b
        quotient -= 1
    if quotient == 0:
        return np.copysign(quotient, a / b), rest
    whole = np.floor(quotient)
    return whole + 1 if quotient - whole > 0.5 else whole, rest


def integer_fmod(a: Any, b: Any) -> Any:
    rest = a % b
    return rest - b if rest != 0 and (a < 0) != (b < 0) else rest


def integer_power(base: Any, exponent: Any) -> Any:
    result = base * 0 + 1
    while exponent > 0:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def fill(array: Any, value: Any) -> Any:
    for index in range(len(array)):
        if array.ndim == 1:
            array[index] = value
        else:
            fill(array[index], value)
    return array


def copy(array: Any, values: Any) -> Any:
    assert len(values) == len(array), "the rows of an array have one length"
    for index, value in enumerate(values):
        if array.ndim == 1:
            array[index] = value
        else:
            copy(array[index], value)
    return array
