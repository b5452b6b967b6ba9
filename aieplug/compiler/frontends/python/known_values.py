"""Lets Python work on what is known while compiling, within limits, and with no side effects."""

import math
import operator
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from aieplug.compiler.frontends.python.source import Refusal

NO_TEXT = 'a tile formats no text: write aieplug.printf("x=%d\\n", x)'
MOST_ITEMS = 1 << 20
_MOST_BITS = 4096
_LARGEST_COUNT = 1 << 16  # given to a function that may take it for a length
_OUTSIDE = "work it out outside the kernel"

_SEQUENCES = (tuple, list, str, bytes)
_POWERS = (operator.pow, pow)
_TAKE_ANY_RANGE = (len, bool, reversed, getattr, operator.getitem, operator.contains)
_TAKE_LENGTHS = (bytes, bytearray, math.comb, math.factorial, math.perm)
_TAKE_NO_LENGTHS = (np.asarray, np.clip, np.interp, np.round, np.where)
_UNCHANGING = (ModuleType, type, np.ndarray, np.generic, np.dtype, np.ufunc, int, float, range)
_CONTAINERS = (*_SEQUENCES, dict, set, frozenset)
_MUTATORS = {
    *("add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove"),
    *("reverse", "setdefault", "sort", "update"),
}
_WITH_EFFECTS = {"breakpoint", "delattr", "eval", "exec", "input", "next", "open", "setattr"}


def evaluated(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Whatever goes wrong is a fault of the kernel's."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(f"{type(error).__name__}: {error}") from None


def called(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """The result of a call or an operator that the kernel applies to known values."""
    if _has_effect(function):
        raise Refusal(f"this would run once, while compiling, and not on the tile: {_OUTSIDE}")
    if function is operator.mod and isinstance(arguments[0], str | bytes):
        raise Refusal(NO_TEXT)
    if _is_too_large(function, *arguments, *keywords.values()):
        raise Refusal(f"this is too large for a tile: use smaller numbers, or {_OUTSIDE}")
    keywords = {name: _guarded(function, each) for name, each in keywords.items()}
    result = evaluated(function, *(_guarded(function, each) for each in arguments), **keywords)
    is_long = isinstance(result, _SEQUENCES) and len(result) > MOST_ITEMS
    if is_long or (isinstance(result, int) and result.bit_length() > _MOST_BITS):
        raise Refusal("this is too large for a tile")
    return result


def _has_effect(function: Any) -> bool:
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(owner, _CONTAINERS):
        return name in _MUTATORS
    is_stateful = owner is not None and not isinstance(owner, _UNCHANGING)  # as random numbers are
    return is_stateful or name in _WITH_EFFECTS


def _is_too_large(function: Any, *arguments: Any) -> bool:
    """Judged beforehand, since Python would take hours, or all memory, to find out."""
    integers = [abs(int(each)) for each in arguments if isinstance(each, int | np.integer)]
    largest = max(integers, default=0)
    if function in _POWERS:
        return len(integers) == 2 and (integers[0].bit_length() - 1) * integers[1] > _MOST_BITS
    if function in (operator.lshift, round):
        return len(integers) == 2 and integers[1] > _MOST_BITS
    if function is operator.mul:
        lengths = [len(each) for each in arguments if isinstance(each, _SEQUENCES)]
        return max(lengths, default=0) * largest > MOST_ITEMS
    return largest > _LARGEST_COUNT and _may_take_a_length(function)


def _may_take_a_length(function: Any) -> bool:
    """As `np.arange` and `str.ljust` do."""
    owner = getattr(function, "__self__", None)
    if function in _TAKE_LENGTHS or isinstance(owner, str | bytes | int | np.ndarray):
        return True
    if isinstance(function, np.ufunc) or function in (*np.ScalarType, *_TAKE_NO_LENGTHS):
        return False
    library = str(getattr(function, "__module__", "")).partition(".")[0]
    return library in ("numpy", "itertools")


def _guarded(function: Any, argument: Any) -> Any:
    """An argument that the function can neither change nor walk for ever."""
    if isinstance(argument, np.ndarray):
        argument = argument.view()
        argument.flags.writeable = False
    is_walked = is_long_range(argument) and function not in _TAKE_ANY_RANGE
    return _limited(argument) if is_walked or isinstance(argument, Iterator) else argument


def is_long_range(items: Any) -> bool:
    return isinstance(items, range) and bool(items[MOST_ITEMS:])  # `len` could overflow


def leaves(value: Any) -> Iterator[Any]:
    """All that is in a tuple, and in those within it. Anything else is its own only leaf."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _limited(items: Any) -> Iterator[Any]:
    for count, item in enumerate(items):
        if count == MOST_ITEMS:
            raise Refusal(f"this has more than {MOST_ITEMS:,} items: write a `for` statement")
        yield item
