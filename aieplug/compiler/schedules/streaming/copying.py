"""Copies between arrays at affine indices, in memory that does not grow with their number.

The loops' box is halved until each part is all inside the condition, all outside it, or small. A
part that is all inside is one strided copy.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from aieplug.compiler.schedules.affine import ALWAYS, Affine, Condition, all_of

_SMALL = 1 << 12  # turns, which are quicker to pick one by one than to halve again


@dataclass(frozen=True)
class Indexed:
    array: NDArray[Any]
    index: tuple[Affine, ...]

    @property
    def inside(self) -> Condition:
        ends = zip(self.index, self.array.shape, strict=True)
        return (tuple(margin for at, length in ends for margin in (at, length - 1 - at)),)


class _Box(NamedTuple):
    starts: Mapping[str, int]
    extents: Mapping[str, int]

    def bounds(self, total: Affine) -> tuple[int, int]:
        low, high = total.bounds(self.extents)
        shift = total.at(self.starts) - total.constant
        return low + shift, high + shift

    def undecided(self, condition: Condition) -> Condition:
        """Without the clauses that fail all over the box, and the sums that hold all over it."""
        possible = (each for each in condition if all(self.bounds(x)[1] >= 0 for x in each))
        return tuple(tuple(x for x in each if self.bounds(x)[0] < 0) for each in possible)

    def halves(self, total: Affine) -> list["_Box"]:
        """Along the loop that moves a sum the most."""
        loop, _ = max(total.terms, key=lambda term: abs(term[1]) * (self.extents[term[0]] - 1))
        start, extent = self.starts[loop], self.extents[loop]
        parts = (start, extent // 2), (start + extent // 2, extent - extent // 2)
        return [_Box({**self.starts, loop: at}, {**self.extents, loop: n}) for at, n in parts]

    def view(self, of: Indexed) -> NDArray[Any]:
        """Every index must be inside the array."""
        onwards: list[Any] = [slice(at.at(self.starts), None) for at in of.index]
        corner = of.array[(*onwards, ...)]
        dimensions = list(zip(of.index, of.array.strides, strict=True))
        strides = [sum(at.factor(loop) * step for at, step in dimensions) for loop in self.extents]
        return as_strided(corner, tuple(self.extents.values()), strides)

    def points(self, condition: Condition) -> dict[str, NDArray[Any]]:
        """Each loop's counter, in the turns in which the condition holds."""
        grids = np.indices(tuple(self.extents.values())).reshape(len(self.extents), -1)
        counters = {x: grid + self.starts[x] for x, grid in zip(self.extents, grids, strict=True)}
        holds = np.any([np.all([x.at(counters) >= 0 for x in each], 0) for each in condition], 0)
        return {loop: each[holds] for loop, each in counters.items()}


def copy(
    target: Indexed, source: Indexed, extents: Mapping[str, int], condition: Condition = ALWAYS
) -> None:
    """For each turn of the loops in which the condition holds and both elements exist."""
    whole = _Box(dict.fromkeys(extents, 0), extents)
    pending = [(whole, all_of(condition, target.inside, source.inside))]
    while pending:
        box, condition = pending.pop()
        if not (condition := box.undecided(condition)):
            continue
        if not all(condition):  # a clause has nothing left that could fail
            box.view(target)[...] = box.view(source)
        elif prod(box.extents.values()) > _SMALL:
            pending += [(half, condition) for half in box.halves(condition[0][0])]
        else:
            points = box.points(condition)
            to, at = (_picked(each, points) for each in (target, source))
            target.array[to] = source.array[at]


def _picked(of: Indexed, points: Mapping[str, NDArray[Any]]) -> tuple[NDArray[Any], ...]:
    shape = next(iter(points.values())).shape
    return tuple(np.broadcast_to(at.at(points), shape) for at in of.index)
