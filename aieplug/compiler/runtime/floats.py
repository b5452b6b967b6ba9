"""IEEE 754 arithmetic on integers, rounding to nearest even. Written in the kernel language.

A number is unpacked as `significand * 2 ** (exponent - bias - top)`. Below its own bits, the
significand has spare ones, of which the last is sticky: it says that something was shifted out.
"""

from typing import Any

import numpy as np


class Format:
    def __init__(self, width: int, fraction: int) -> None:
        self.word = np.uint64 if width == 64 else np.uint32
        self.width, self.fraction = width, fraction
        self.top = max(width, 32) - 2  # the place of a normal significand's leading bit
        self.spare = self.top - fraction
        self.special = (1 << width - 1 - fraction) - 1  # the exponent of infinities and NaNs
        self.bias = self.special >> 1
        self.sign = 1 << width - 1
        self.infinity = self.special << fraction
        self.nan = self.infinity | 1 << fraction - 1
        self.one = self.bias << fraction


FORMATS = {"bf": Format(16, 7), "sf": Format(32, 23), "df": Format(64, 52)}


def _sticky(x: Any, places: Any) -> Any:
    kept = x >> places
    return kept | (kept << places != x)


def _pack(f: Format, sign: Any, exponent: Any, significand: Any) -> Any:
    """The significand is not 0, and has no bit above `top`."""
    places = f.top + 1 - significand.bit_length()
    significand <<= places
    exponent -= places
    if exponent >= f.special:
        return sign | f.infinity
    if exponent < 1:
        significand, exponent = _sticky(significand, 1 - exponent), 1
    significand += (1 << f.spare - 1) - 1 + (significand >> f.spare & 1)
    # The leading bit adds one to the exponent, and so does a carry from rounding.
    return sign | (f.word(exponent - 1) << f.fraction) + (significand >> f.spare)


def _unpack(f: Format, magnitude: Any) -> Any:
    exponent = max(int(magnitude >> f.fraction) & f.special, 1)
    return exponent, magnitude - (f.word(exponent - 1) << f.fraction) << f.spare


def _normalised(f: Format, magnitude: Any) -> Any:
    exponent, significand = _unpack(f, magnitude)
    places = f.top + 1 - significand.bit_length()
    return exponent - places, significand << places


def add(f: Format, a: Any, b: Any) -> Any:
    if a & f.sign - 1 < b & f.sign - 1:
        a, b = b, a
    large, small, subtracts = a & f.sign - 1, b & f.sign - 1, (a ^ b) & f.sign != 0
    if large >= f.infinity:
        return f.nan if large > f.infinity or (subtracts and small == large) else a
    exponent, x = _unpack(f, large)
    lower, y = _unpack(f, small)
    y = _sticky(y, exponent - lower + 1)
    total = (x >> 1) - y if subtracts else (x >> 1) + y
    if total == 0:
        return a & b & f.sign
    return _pack(f, a & f.sign, exponent + 1, total)


def subtract(f: Format, a: Any, b: Any) -> Any:
    return add(f, a, b ^ f.sign)


def multiply(f: Format, a: Any, b: Any) -> Any:
    sign, a, b = (a ^ b) & f.sign, a & f.sign - 1, b & f.sign - 1
    if max(a, b) >= f.infinity:
        return f.nan if max(a, b) > f.infinity or min(a, b) == 0 else sign | f.infinity
    if min(a, b) == 0:
        return sign
    (first, x), (second, y) = _normalised(f, a), _normalised(f, b)
    # In halves, so that no product is wider than a word.
    half = f.fraction // 2 + 1
    x1, x0 = divmod(x >> f.spare, 1 << half)
    y1, y0 = divmod(y >> f.spare, 1 << half)
    carry, rest = divmod(x0 * y0, 1 << half)
    middle = _sticky(x1 * y0 + x0 * y1 + carry, half - f.spare) | (rest != 0)
    exponent = first + second - f.bias + 2 * half - f.fraction
    return _pack(f, sign, exponent, (x1 * y1 << f.spare) + middle)


def divide(f: Format, a: Any, b: Any) -> Any:
    sign, a, b = (a ^ b) & f.sign, a & f.sign - 1, b & f.sign - 1
    if max(a, b) > f.infinity or (a == b and a in (0, f.infinity)):
        return f.nan
    if a == f.infinity or b == 0:
        return sign | f.infinity
    if a == 0 or b == f.infinity:
        return sign
    (first, x), (second, y) = _normalised(f, a), _normalised(f, b)
    quotient = f.word(0)
    for _ in range(f.fraction + 4):
        fits = x >= y
        quotient, x = quotient << 1 | fits, (x - y if fits else x) << 1
    return _pack(f, sign, first - second + f.bias + f.spare - 3, quotient | (x != 0))


def square_root(f: Format, a: Any) -> Any:
    if a in (0, f.sign, f.infinity):
        return a
    if a > f.infinity:
        return f.nan
    exponent, x = _normalised(f, a)
    exponent -= f.bias
    x <<= exponent & 1
    root, rest = f.word(0), f.word(0)
    for _ in range(f.fraction + 3):
        rest, x = rest << 2 | x >> f.top, x << 2
        trial = root << 2 | 1
        fits = rest >= trial
        root, rest = root << 1 | fits, rest - trial if fits else rest
    return _pack(f, f.word(0), (exponent >> 1) + f.bias + f.spare - 2, root | (rest != 0))


def remainder(f: Format, a: Any, b: Any) -> Any:
    """C's fmod."""
    sign, a, b = a & f.sign, a & f.sign - 1, b & f.sign - 1
    if a >= f.infinity or b > f.infinity or b == 0:
        return f.nan
    if a < b:
        return sign | a
    (first, x), (second, y) = _normalised(f, a), _normalised(f, b)
    x = x - y if x >= y else x
    for _ in range(first - second):
        x <<= 1
        x = x - y if x >= y else x
    return _pack(f, sign, second, x) if x else sign


def to_whole(mode: str, f: Format, a: Any) -> Any:
    """`mode` is the name of C's function: floor, ceil, trunc, rint or round."""
    sign, magnitude = a & f.sign, a & f.sign - 1
    places = f.bias + f.fraction - (int(magnitude >> f.fraction) & f.special)
    if places <= 0:
        return a
    if magnitude < f.one:
        unit, rest, half = f.word(f.one), magnitude, f.word(f.one - (1 << f.fraction))
    else:
        unit = f.word(1) << places
        rest, half = magnitude & unit - 1, unit >> 1
    magnitude -= rest
    if mode == "rint":
        grows = rest + (magnitude & unit != 0) > half
    elif mode == "round":
        grows = rest >= half
    else:
        grows = mode != "trunc" and rest != 0 and (sign != 0) == (mode == "floor")
    return sign | (magnitude + unit if grows else magnitude)


def _converted(f: Format, is_negative: Any, exponent: Any, x: Any) -> Any:
    """x * 2 ** exponent, for any unsigned x."""
    sign = f.word(is_negative) << f.width - 1
    if x == 0:
        return sign
    places = max(x.bit_length() - f.top - 1, 0)
    return _pack(f, sign, exponent + places + f.bias + f.top, f.word(_sticky(x, places)))


def from_integer(f: Format, x: Any) -> Any:
    magnitude = abs(x).astype(np.uint64 if x.dtype.itemsize == 8 else np.uint32)
    return _converted(f, x < 0, 0, magnitude)


def to_integer(f: Format, to: Any, a: Any) -> Any:
    exponent, significand = _unpack(f, a & f.sign - 1)
    places = exponent - f.bias - f.top
    whole = to(significand) << places if places > 0 else to(significand >> -places)
    return -whole if a & f.sign else whole


def resize(f: Format, to: Format, a: Any) -> Any:
    magnitude = a & f.sign - 1
    if magnitude >= f.infinity:
        sign = to.word(a >= f.sign) << to.width - 1
        return sign | (to.word(to.nan) if magnitude > f.infinity else to.infinity)
    exponent, significand = _unpack(f, magnitude)
    return _converted(to, a >= f.sign, exponent - f.bias - f.top, significand)


def to_bfloat16(a: Any) -> Any:
    """What `resize` does from float32, in fewer steps: the exponents are alike."""
    is_nan = a & 0x7FFFFFFF > 0x7F800000
    return (a | 0x400000 if is_nan else a + 0x7FFF + (a >> 16 & 1)) >> 16


def compare(real: Any, unordered: int, a: Any, b: Any) -> Any:
    x, y = a.view(real), b.view(real)
    return np.int32(-1 if x < y else 1 if x > y else 0 if x == y else unordered)


def is_unordered(real: Any, a: Any, b: Any) -> Any:
    return np.int32(np.isnan(a.view(real)) | np.isnan(b.view(real)))
