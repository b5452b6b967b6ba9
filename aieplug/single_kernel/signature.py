"""What a compiler or a user says about a kernel's parameters, in the order of the call."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from aieplug.errors import UsageError

_LARGEST = (1 << 31) - 1
Reduction = Literal["add", "multiply", "min", "max", "and", "or", "xor"]
REDUCTIONS: Mapping[str, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def whole_number(name: str, value: Any, least: int, most: int = _LARGEST) -> int:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise UsageError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return operator.index(value)


class Footprint(NamedTuple):
    """The id `i` touches only bytes from `stride * i + low` up to `stride * i + high`."""

    stride: int
    low: int
    high: int

    def span(self, first: Any, count: Any) -> tuple[Any, Any]:
        """The bytes that `count` ids from `first` touch, which may overhang the array.

        Both may be arrays, with an element for each piece.
        """
        last = first + count - 1
        lowest, highest = (first, last) if self.stride >= 0 else (last, first)
        return self.stride * lowest + self.low, self.stride * highest + self.high


@dataclass(frozen=True, slots=True)
class Array:
    """A pointer. With no `footprint`, every piece has the whole array.

    `fills` promises that the kernel writes all of its footprint and reads none, so that old values
    need not travel. With a `reduction`, the kernel only combines values into what the array holds:
    each piece gets a copy of its own, and the host combines those.
    """

    writes: bool = True
    footprint: Footprint | None = None
    fills: bool = False
    reduction: Reduction | None = None
    dtype: DTypeLike | None = None  # None takes any
    name: str = ""

    def __post_init__(self) -> None:
        _check_type(self.dtype)
        if self.reduction not in (None, *REDUCTIONS):
            raise UsageError(f"there is no reduction {self.reduction!r}: {', '.join(REDUCTIONS)}")
        if self.footprint is not None:
            if not isinstance(self.footprint, Footprint):
                raise UsageError(f"write Footprint(stride, low, high), not {self.footprint!r}")
            for number in self.footprint:
                whole_number("a footprint's bytes", number, -_LARGEST)

    @property
    def cut_by(self) -> Footprint | None:
        """None if every piece has all of it."""
        return None if self.reduction else self.footprint


@dataclass(frozen=True, slots=True)
class Scalar:
    """A number of up to 64 bits. With no `dtype`, a Python int or float has 32."""

    dtype: DTypeLike | None = None
    name: str = ""

    def __post_init__(self) -> None:
        _check_type(self.dtype)


def _check_type(dtype: DTypeLike | None) -> None:
    try:
        np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise UsageError(f"{dtype!r} is not a NumPy type") from None


class Ids(Enum):
    """A 32-bit parameter that the flow supplies, and the caller leaves out."""

    FIRST = "the piece's first id"
    COUNT = "the number of ids in the piece"
    END = "the id after the piece's last"


Parameter = Array | Scalar | Ids
Argument = Any  # a NumPy array for an `Array`, and a number for a `Scalar`

IN, IN_OUT = Array(writes=False), Array()
