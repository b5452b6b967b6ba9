"""Checks a call's arguments against the kernel's parameters, and turns them into bytes."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.design.linking.convention import Kind
from aieplug.errors import UsageError
from aieplug.formats.files.binary import to_words
from aieplug.single_kernel.signature import Argument, Array, Ids, Parameter, Scalar


@dataclass(eq=False)
class ArrayArgument:
    label: str  # for messages
    parameter: Array
    given: NDArray[Any]
    flat: NDArray[Any]  # its elements in C order and the tile's byte order: a view, or a copy

    @property
    def bytes(self) -> NDArray[np.uint8]:
        return self.flat.view(np.uint8)

    def copy_back(self) -> None:
        if self.parameter.writes and not np.may_share_memory(self.flat, self.given):
            self.given[...] = self.flat.reshape(self.given.shape)


@dataclass(eq=False)
class ScalarArgument:
    label: str
    parameter: Scalar
    value: NDArray[Any]

    def words(self) -> list[int]:
        """As registers hold it: a narrow integer is widened, and a narrow float is not."""
        value = self.value
        if value.dtype.kind in "iub" and value.itemsize < 4:
            value = value.astype(np.int32)
        return list(to_words(value.tobytes().ljust(4, b"\0")))


Bound = ArrayArgument | ScalarArgument | Ids


def kind_of(bound: Bound) -> Kind:
    if isinstance(bound, ArrayArgument):
        return "pointer"
    return "pair" if isinstance(bound, ScalarArgument) and bound.value.itemsize > 4 else "word"


def guess_parameters(arguments: Sequence[Argument]) -> list[Parameter]:
    """All that can be told with no signature: an array that can be written may be."""
    return [
        Array(writes=each.flags.writeable) if isinstance(each, np.ndarray) else Scalar()
        for each in arguments
    ]


def bind(parameters: Sequence[Parameter], arguments: Sequence[Argument]) -> list[Bound]:
    wanted = sum(not isinstance(each, Ids) for each in parameters)
    if wanted != len(arguments):
        raise UsageError(f"the kernel takes {wanted} arguments, and {len(arguments)} were given")
    remaining = enumerate(arguments)
    bound: list[Bound] = []
    for parameter in parameters:
        if isinstance(parameter, Ids):
            bound.append(parameter)
            continue
        position, given = next(remaining)
        label = repr(parameter.name) if parameter.name else f"argument {position}"
        if isinstance(parameter, Array):
            bound.append(_array(label, parameter, given))
        else:
            bound.append(ScalarArgument(label, parameter, _number(label, parameter, given)))
    written = [x for x in bound if isinstance(x, ArrayArgument) and x.parameter.writes]
    for one, other in combinations(written, 2):
        if np.shares_memory(one.given, other.given):
            raise UsageError(
                f"{one.label} and {other.label} share memory, and the kernel may write both, "
                "but each gets its own copy on the tile; pass a copy for the one that it only reads"
            )
    return bound


def _array(label: str, parameter: Array, given: Argument) -> ArrayArgument:
    if not isinstance(given, np.ndarray):
        raise UsageError(f"{label} must be a NumPy array, not {type(given).__name__}")
    native = given.dtype if given.dtype.isnative else given.dtype.newbyteorder("=")
    if native.hasobject or not native.itemsize:
        raise UsageError(f"{label} has elements of type {native}, which a tile cannot hold")
    if parameter.dtype is not None and native != np.dtype(parameter.dtype):
        raise UsageError(f"{label} must be an array of {np.dtype(parameter.dtype)}, not {native}")
    if parameter.writes and not given.flags.writeable:
        raise UsageError(f"{label} is read-only, but the kernel writes to it")
    if parameter.reduction in ("and", "or", "xor") and native.kind not in "iub":
        raise UsageError(f"{label} is reduced by {parameter.reduction!r}, so it needs integers")
    return ArrayArgument(label, parameter, given, np.ascontiguousarray(given, native).ravel())


def _number(label: str, parameter: Scalar, given: Argument) -> NDArray[Any]:
    if not isinstance(given, int | float | np.generic) or np.asarray(given).dtype.kind in "cSUMm":
        raise UsageError(f"{label} must be a number, not {type(given).__name__}")
    whole = isinstance(given, numbers.Integral | np.bool_)
    if parameter.dtype is not None:
        dtype = np.dtype(parameter.dtype)
    elif isinstance(given, np.generic):
        dtype = given.dtype
    else:
        dtype = np.dtype((np.uint32 if given >= 1 << 31 else np.int32) if whole else np.float32)
    if dtype.itemsize > 8 or dtype.hasobject:
        raise UsageError(f"{label} is a {dtype}, and a scalar is a number of at most 64 bits")
    if dtype.kind in "iu":
        if not whole:
            raise UsageError(f"{label} must be an integer, not {given!r}")
        limits = np.iinfo(dtype.name)
        if not limits.min <= int(given) <= limits.max:
            raise UsageError(f"{label} is {given}, which does not fit {dtype}")
    try:
        return np.array(given, dtype)
    except OverflowError:
        raise UsageError(f"{label} does not fit {dtype}") from None
