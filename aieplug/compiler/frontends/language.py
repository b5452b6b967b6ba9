"""The names that a Python kernel takes from aieplug."""

from typing import Any, Generic, Literal, NoReturn, TypeVar, get_args

import numpy as np

from aieplug.errors import UsageError

Element = TypeVar("Element")
Rounding = Literal["floor", "half_up", "half_even", "half_away"]


class In(Generic[Element]):
    """An array that the kernel only reads. Its shape is that of the array given to `run`."""

    shape: tuple[int, ...]
    size: int

    def __len__(self) -> int:
        _only_in_a_kernel("In")

    def __getitem__(self, index: Any) -> Any:
        _only_in_a_kernel("In")


class Out(In[Element]):
    """An array that the kernel writes. Elements that it does not write keep their values."""

    def __setitem__(self, index: Any, value: Any) -> None:
        _only_in_a_kernel("Out")


class InOut(Out[Element]):
    """An array that the kernel reads and writes."""


def global_id(dimension: int = 0) -> int:
    """This work item's index along one dimension of `size`, which is in NumPy's order."""
    _only_in_a_kernel("global_id")


def global_size(dimension: int = 0) -> int:
    """The number of work items along one dimension."""
    _only_in_a_kernel("global_size")


def printf(format: str, *arguments: Any) -> None:
    """Add a record to `Result.log`, with C's conversions."""
    _only_in_a_kernel("printf")


def event(number: int) -> None:
    """Raise the core's instruction event 0 or 1, which a profile times."""
    _only_in_a_kernel("event")


def cycles() -> np.uint64:
    """The tile's timer."""
    _only_in_a_kernel("cycles")


def column() -> int:
    """The tile's physical column."""
    _only_in_a_kernel("column")


def row() -> int:
    """The tile's row."""
    _only_in_a_kernel("row")


def shift_right(
    x: Any, amount: Any, dtype: Any = None, *, rounding: Rounding = "half_up", saturate: bool = True
) -> Any:
    """x / 2**amount, rounded, as a `dtype`, which is x's own by default. Also works on the host.

    Only as many low bits of `amount` count as it takes to number x's bits.
    """
    if rounding not in get_args(Rounding):
        raise UsageError(f"rounding is one of {get_args(Rounding)}, not {rounding!r}")
    x = np.asarray(x)
    limits = np.iinfo(dtype or x.dtype)
    exact = np.atleast_1d(x).astype(object)
    unit = 1 << np.atleast_1d(amount).astype(object) % (8 * x.itemsize)
    floor, twice_rest = exact // unit, exact % unit * 2
    ties_up = {"half_up": True, "half_even": floor % 2 == 1, "half_away": exact >= 0}
    if rounding != "floor":
        floor = floor + ((twice_rest > unit) | (twice_rest == unit) & ties_up[rounding])
    if saturate:
        floor = np.clip(floor, limits.min, limits.max)
    wrapped = (floor - limits.min) % (1 << limits.bits) + limits.min
    return wrapped.astype(limits.dtype).reshape(np.broadcast(x, amount).shape)[()]


def saturate(x: Any, dtype: Any) -> Any:
    """The `dtype` nearest to the integer x. Also works on the host."""
    return shift_right(x, 0, dtype, rounding="floor")


def _only_in_a_kernel(name: str) -> NoReturn:
    raise UsageError(f"aieplug.{name} works only inside a kernel, which `kernel.run(...)` starts")
