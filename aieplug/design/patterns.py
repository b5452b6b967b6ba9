"""The order in which a DMA visits an array's elements."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from aieplug.errors import DesignError

Shape = int | Sequence[int]
_LARGEST_PICTURE = 1 << 12


def whole(value: object, what: str, least: int | None = 1, most: int | None = None) -> int:
    """An integer that a user gave, within its limits."""
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise DesignError(f"{what} must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise DesignError(f"{what} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise DesignError(f"{what} must be at most {most}, not {number}")
    return number


def integers(values: Shape, what: str, least: int | None = 1) -> tuple[int, ...]:
    listed = values if isinstance(values, Iterable) else [values]
    return tuple(whole(each, what, least) for each in listed)


class Shaped:
    """Something with a NumPy shape and type."""

    def __init__(self, name: str, shape: Shape, dtype: DTypeLike) -> None:
        self.name = name
        self.shape = integers(shape, f"a length of {name!r}")
        try:
            self.dtype = np.dtype(dtype)
        except (TypeError, ValueError, SyntaxError) as error:
            raise DesignError(f"{name!r} needs a NumPy type: {error}") from None
        if self.dtype.hasobject or not self.dtype.itemsize:
            raise DesignError(f"{name!r} cannot hold elements of type {self.dtype}")
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize


@dataclass(frozen=True, init=False)
class Pattern:
    """Nested loops over a flat array, outermost first. All numbers count elements.

    `Pattern((4, 8), (1, 4))` reads an 8 x 4 matrix by columns. A stride of 0 repeats.
    """

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def __init__(self, sizes: Shape, strides: Shape | None = None, offset: int = 0) -> None:
        sizes = integers(sizes, "a pattern's size")
        strides = _dense(sizes) if strides is None else integers(strides, "a stride", None)
        if len(sizes) != len(strides):
            raise DesignError(f"a pattern has {len(sizes)} sizes, but {len(strides)} strides")
        object.__setattr__(self, "sizes", sizes)
        object.__setattr__(self, "strides", strides)
        object.__setattr__(self, "offset", whole(offset, "a pattern's offset", 0))

    @property
    def count(self) -> int:
        return math.prod(self.sizes)

    @property
    def reach(self) -> range:
        """From the lowest element visited to the highest."""
        spans = [(size - 1) * stride for size, stride in zip(self.sizes, self.strides, strict=True)]
        below, above = sum(min(0, span) for span in spans), sum(max(0, span) for span in spans)
        return range(self.offset + below, self.offset + above + 1)

    def repeated(self, times: int) -> "Pattern":
        return Pattern((times, *self.sizes), (0, *self.strides), self.offset)

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> "Pattern":
        """Some turns of the outer loops, as in NumPy: `tiling(...)[1::2]` is every other row."""
        keys = key if isinstance(key, tuple) else (key,)
        sizes, strides, offset = list(self.sizes), list(self.strides), self.offset
        for axis, each in enumerate(keys):
            try:
                turns = range(sizes[axis])[each]
            except (IndexError, TypeError, ValueError):
                raise DesignError(f"{key!r} does not index a pattern of {self.sizes}") from None
            turns = range(turns, turns + 1) if isinstance(turns, int) else turns
            offset += turns.start * strides[axis]
            sizes[axis], strides[axis] = len(turns), turns.step * strides[axis]
        kept = [x for x in range(len(sizes)) if x >= len(keys) or isinstance(keys[x], slice)]
        return Pattern([sizes[x] for x in kept], [strides[x] for x in kept], offset)

    def check_inside(self, size: int, what: str) -> None:
        if self.reach.start < 0 or self.reach.stop > size:
            raise DesignError(
                f"{self} visits elements {self.reach[0]} to {self.reach[-1]}, and {what} has {size}"
            )

    def indices(self) -> NDArray[np.intp]:
        """So `array.ravel()[pattern.indices()]` is what a DMA that reads by it sends."""
        indices = np.array([self.offset], np.intp)
        for size, stride in zip(self.sizes, self.strides, strict=True):
            indices = np.add.outer(indices, stride * np.arange(size)).ravel()
        return indices

    def picture(self, shape: Shape) -> str:
        """An array of that shape, with the turn at which each element is first visited."""
        array = Shaped("the picture", shape, np.intp)
        if max(array.size, self.count >> 8) > _LARGEST_PICTURE:
            raise DesignError(f"a picture shows up to {_LARGEST_PICTURE} elements: scale it down")
        self.check_inside(array.size, "the picture")
        visited, turns = np.unique(self.indices(), return_index=True)
        cells = np.full(array.size, ".", object)
        cells[visited] = turns.astype(str)
        width = max(map(len, cells))
        rows = cells.reshape(-1, array.shape[-1] if array.shape else 1)
        return "\n".join(" ".join(cell.rjust(width) for cell in row) for row in rows)


def checked_order(pattern: object) -> Pattern | None:
    if pattern is None or isinstance(pattern, Pattern):
        return pattern
    raise DesignError(f"an order must be a Pattern, not a {type(pattern).__name__}")


def tiling(
    shape: Shape,
    tile: Shape,
    *,
    step: Shape | None = None,
    by_columns: bool = False,
    transposed: bool = False,
) -> Pattern:
    """A row-major array, tile by tile: an outer and an inner loop for each axis.

    Tiles begin `step` apart, by default their own size. `by_columns` reverses the order of the
    axes between tiles, and `transposed` that within a tile.
    """
    shape, tile = integers(shape, "an array's length"), integers(tile, "a tile's length")
    step = tile if step is None else integers(step, "a tiling's step")
    if not len(shape) == len(tile) == len(step):
        raise DesignError(f"shape {shape}, tile {tile} and step {step} differ in length")
    outer, inner = [], []
    for length, size, apart, stride in zip(shape, tile, step, _dense(shape), strict=True):
        if size > length or (length - size) % apart:
            raise DesignError(f"tiles of {tile}, {step} apart, do not fit {shape} exactly")
        outer.append(((length - size) // apart + 1, apart * stride))
        inner.append((size, stride))
    loops = outer[:: -1 if by_columns else 1] + inner[:: -1 if transposed else 1]
    return Pattern([size for size, _ in loops], [stride for _, stride in loops])


def _dense(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
