"""Integer operations that a core has no instruction for. Written in the kernel language."""

from typing import Any

import numpy as np


def divide(wants_remainder: bool, a: Any, b: Any) -> Any:
    """As C divides. By 0, the quotient is 0 and the remainder is `a`."""
    word: Any = np.uint64 if a.dtype.itemsize == 8 else np.uint32
    rest, divisor, quotient = word(abs(a)), word(abs(b)), word(0)
    if rest >= divisor and divisor != 0:
        places = rest.bit_length() - divisor.bit_length()
        divisor <<= places
        for _ in range(places + 1):
            fits = rest >= divisor
            quotient, rest = quotient << 1 | fits, rest - divisor if fits else rest
            divisor >>= 1
    if wants_remainder:
        return -rest if a < 0 else rest
    return -quotient if (a < 0) != (b < 0) else quotient


def multiply_64(a: Any, b: Any) -> Any:
    x, y = np.uint32(a), np.uint32(b)
    (x1, x0), (y1, y0) = divmod(x, 1 << 16), divmod(y, 1 << 16)
    high = x1 * y1 + x * np.uint32(b >> 32) + y * np.uint32(a >> 32)
    middle = np.uint64(x1 * y0) + np.uint64(x0 * y1)
    return (np.uint64(high) << 32 | np.uint64(x0 * y0)) + (middle << 16)


def shift_64(leftwards: bool, a: Any, places: Any) -> Any:
    places = int(places) & 63
    return a << places if leftwards else a >> places
