"""Counts the points of an isl set. isl itself visits nearly all of them, so that comes last."""

from contextlib import suppress
from functools import reduce
from math import prod
from typing import Any

import islpy as isl
import numpy as np

from aieplug.errors import UsageError

_LARGEST_TABLE = 1 << 22  # entries
_MOST_OPERATIONS = 3_000_000  # of isl's: a few seconds


def count(points: Any) -> int:
    return sum(map(_count_convex, points.compute_divs().make_disjoint().get_basic_sets()))


def _count_convex(points: Any) -> int:
    if points.is_empty():
        return 0
    whole = points.to_set()
    ends = [
        (whole.dim_min_val(axis).to_python(), whole.dim_max_val(axis).to_python())
        for axis in range(points.dim(isl.dim_type.set))
    ]
    volume = prod(high - low + 1 for low, high in ends)
    if whole.is_box():
        return int(volume)
    is_plain = volume < 1 << 63 and not points.dim(isl.dim_type.div)
    return (is_plain and _summed_out(points.remove_redundancies(), ends)) or _scanned(whole)


def _summed_out(points: Any, ends: list[tuple[int, int]]) -> int | None:
    """Each constraint is a table of ones and zeros over its own axes, and the count is the sum of
    their product, taken one axis at a time. None if some table would be too large."""
    lengths = [high - low + 1 for low, high in ends]
    if max(lengths) > _LARGEST_TABLE:
        return None
    axes = np.ix_(*(np.arange(low, high + 1) for low, high in ends))
    tables = [np.ones_like(each) for each in axes]
    for constraint in points.get_constraints():
        factors = [constraint.get_coefficient_val(isl.dim_type.set, k) for k in range(len(axes))]
        terms = [
            each.to_python() * x
            for each, x in zip(factors, axes, strict=True)
            if not each.is_zero()
        ]
        if prod(each.size for each in terms) > _LARGEST_TABLE:
            return None
        value = sum(terms, constraint.get_constant_val().to_python())
        tables.append(value == 0 if constraint.is_equality() else value >= 0)
    left = {axis for axis, length in enumerate(lengths) if length > 1}
    while left:
        size, axis = min(
            (prod(np.broadcast_shapes(*(x.shape for x in tables if x.shape[each] > 1))), each)
            for each in left
        )
        if size > _LARGEST_TABLE:
            return None
        joint = reduce(np.multiply, (each for each in tables if each.shape[axis] > 1))
        tables = [each for each in tables if each.shape[axis] == 1]
        tables.append(joint.sum(axis, np.int64, keepdims=True))
        left.remove(axis)
    return prod(int(each.item()) for each in tables)


def _scanned(points: Any) -> int:
    context = isl.Context()  # of its own, since the limit holds for all that share one
    limited = isl.Set(str(points), context=context)
    context.set_max_operations(_MOST_OPERATIONS)
    # Past the limit isl gives the count so far, but can no longer spell it.
    with suppress(isl.Error):
        if text := limited.count_val().to_str():
            return int(text)
    raise UsageError(
        "these loops' ends and tests tie too many long counters together for their turns to be "
        "counted: let each depend on one other counter at most, or shorten the loops"
    )
