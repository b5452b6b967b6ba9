"""Fits an access pattern into the fields of DMA descriptors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from aieplug.arch.devices import Device
from aieplug.arch.registers import SHIM, TASK, Layout
from aieplug.design.patterns import Pattern
from aieplug.errors import DesignError

WORD_BYTES = 4
LARGEST_ARRAY = 1 << 31  # an offset's next bit is the firmware's
_MOST_TASKS = 1 << 13  # of one transfer: they make 0.7 MB of instruction stream
_LONGEST_BURSTS = {"npu1": 2, "npu2": 3}  # 256 and 512 bytes
_MODIFIABLE = 2


class Axis(NamedTuple):
    size: int
    stride: int


class Piece(NamedTuple):
    """One descriptor's part of a pattern. The offset is in words."""

    offset: int
    fields: Mapping[str, int]
    repeats: int = 1

    @property
    def words(self) -> int:
        return self.fields["length"] * self.repeats


def bus_fields(device: Device) -> dict[str, int]:
    """How mlir-aie has a shim use the host's bus: the longest bursts, which may be merged."""
    return {"burst": _LONGEST_BURSTS[device.name], "cache": _MODIFIABLE}


def tile_pieces(pattern: Pattern, itemsize: int, layout: Layout, most: int) -> list[Piece]:
    """A chain of at most so many descriptors, for a core's tile or a memory tile."""
    offset, axes = _in_words(pattern, itemsize)
    fields, outer = _fit(axes, layout)
    advice = "Move its outer loops to the host's transfer or to another DMA on the way"
    return [Piece(at, fields) for at in _offsets(pattern, offset, outer, layout, most, advice)]


def host_pieces(pattern: Pattern, itemsize: int) -> list[Piece]:
    """A shim's tasks. Each repeats its descriptor, at the same place or a step further on."""
    layout = SHIM.descriptor
    offset, axes = _in_words(pattern, itemsize)
    fields, outer = _fit(axes, layout)
    turns = [Piece(0, fields)]
    if outer and 0 <= outer[0].stride <= _most(layout, "iteration_step"):
        size, stride = outer.pop(0)
        most = _most(layout, "iteration_wrap") if stride else _most(TASK, "repeats")
        turns = []
        for first in range(0, min(size, most * (_MOST_TASKS + 1)), most):
            count = min(most, size - first)
            stepping = {"iteration_step": stride, "iteration_wrap": count} if stride else {}
            turns.append(Piece(first * stride, fields | stepping, count))
    advice = "Move larger tiles, and reorder within them in a memory tile, with forward(read=...)"
    starts = _offsets(pattern, offset, outer, layout, _MOST_TASKS, advice, len(turns))
    return [turn._replace(offset=at + turn.offset) for at in starts for turn in turns]


def _most(layout: Layout, field: str) -> int:
    return layout.fields[field].values[-1]


def _dimensions(layout: Layout) -> int:
    return sum(name.startswith("step") for name in layout.fields)


def _in_words(pattern: Pattern, itemsize: int) -> tuple[int, list[Axis]]:
    """The offset, and the fewest axes that give the same order, innermost first."""
    axes = [Axis(itemsize, 1)]
    for size, stride in zip(pattern.sizes[::-1], pattern.strides[::-1], strict=True):
        if stride * itemsize == axes[-1].size * axes[-1].stride:
            axes[-1] = Axis(axes[-1].size * size, axes[-1].stride)
        elif size > 1:
            axes.append(Axis(size, stride * itemsize))
    (run, _), *outer = axes
    offset = pattern.offset * itemsize
    amounts = [("run", run), ("offset", offset), *(("stride", stride) for _, stride in outer)]
    for what, amount in amounts:
        if amount % WORD_BYTES:
            raise DesignError(
                f"{pattern} has a {amount}-byte {what}, and a DMA moves whole 4-byte words. "
                "Keep runs, strides and offsets to multiples of 4 bytes, and let a kernel "
                "reorder what is smaller"
            )
    words = [Axis(run // WORD_BYTES, 1), *(Axis(n, apart // WORD_BYTES) for n, apart in outer)]
    return offset // WORD_BYTES, [axis for axis in words if axis.size > 1]


def _fit(axes: Sequence[Axis], layout: Layout) -> tuple[dict[str, int], list[Axis]]:
    """The fields of a descriptor for as many inner axes as it holds, and the axes left over."""
    fields, left = {"length": 1}, list(axes)
    dimensions = _dimensions(layout)
    for number in range(dimensions):
        if not left or not 0 < left[0].stride <= _most(layout, f"step{number}"):
            break
        size, stride = left.pop(0)
        fields[f"step{number}"] = stride
        taken, wraps = size, number + 1 < dimensions and bool(left) and left[0].stride > 0
        if wraps:
            taken = _largest_factor(size, _most(layout, f"wrap{number}"))
            # A further dimension must gain something: a large prime is better left outermost.
            wraps = taken == size or (taken > 1 and number + 2 < dimensions)
        if not wraps:
            taken = _largest_factor(size, _most(layout, "length") // fields["length"])
        elif fields["length"] * taken > _most(layout, "length"):
            left.insert(0, Axis(size, stride))
            break
        fields["length"] *= taken
        if taken < size:
            left.insert(0, Axis(size // taken, stride * taken))
        if not wraps:
            break
        fields[f"wrap{number}"] = taken
    return fields, left


def _largest_factor(number: int, limit: int) -> int:
    if number <= limit:
        return number
    pairs = ((x, number // x) for x in range(1, math.isqrt(number) + 1) if not number % x)
    return max(factor for pair in pairs for factor in pair if factor <= limit)


def _offsets(
    pattern: Pattern,
    offset: int,
    outer: Sequence[Axis],
    layout: Layout,
    most: int,
    advice: str,
    each: int = 1,
) -> Iterator[int]:
    if each * math.prod(size for size, _ in outer) > most:
        raise DesignError(
            f"{pattern} needs more than {most} descriptors: one holds {_dimensions(layout)} loops, "
            f"the inner ones of up to {_most(layout, 'wrap0')} turns, with strides of 1 to "
            f"{_most(layout, 'step0'):,} words. {advice}"
        )
    steps = ([turn * stride for turn in range(size)] for size, stride in reversed(outer))
    return (offset + sum(each) for each in product(*steps))
