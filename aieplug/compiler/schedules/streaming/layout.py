"""Cuts a scheduled nest into steps, and works out what each step needs on the tile."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from aieplug.compiler.schedules.affine import Affine
from aieplug.compiler.schedules.applying import Scheduled
from aieplug.compiler.schedules.nest import Access, Nest
from aieplug.compiler.schedules.schedule import ScheduleError
from aieplug.design.lowering import WORD_BYTES
from aieplug.design.memory import ALIGNMENT


@dataclass(frozen=True, eq=False)
class Block:
    """A box of an array's elements. If it slides, it is the part that one step adds to a window."""

    array: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    index: tuple[Affine, ...]  # into the array, from the steps' counters and `side`s
    span: int = 0  # of the window, along the first side

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def window(self) -> int:
        """How many steps' blocks are in use at once."""
        return -(-self.span // self.shape[0]) if self.span else 1

    def __str__(self) -> str:
        sides = f"[{', '.join(map(str, self.shape))}]" if self.shape else ""
        return self.array + sides + f" of a window of {self.span}" * bool(self.span)


def side(number: int) -> str:
    return f"side {number}"


class Place(NamedTuple):
    block: Block
    position: tuple[Affine, ...]  # in the block or its window, from the counters within a step


@dataclass
class Record:
    """Blocks that travel together, at these offsets in bytes."""

    offsets: dict[Block, int] = field(default_factory=dict)
    end: int = 0

    def add(self, block: Block, gap: int = 0) -> None:
        alignment = ALIGNMENT if gap or block.nbytes >= ALIGNMENT else block.dtype.itemsize
        self.offsets[block] = self.end and self.end + gap + -self.end % alignment
        self.end = self.offsets[block] + block.nbytes

    @property
    def nbytes(self) -> int:
        return self.end + -self.end % WORD_BYTES

    def __str__(self) -> str:
        counts = Counter(map(str, self.offsets))
        return ", ".join(f"{count} of " * (count > 1) + text for text, count in counts.items())


class Layout:
    """The `outer` loops make the steps, which are independent. One call runs the `inner` ones."""

    def __init__(self, scheduled: Scheduled) -> None:
        self.nest = nest = scheduled.nest
        self._parallel = {loop for array in nest.written for loop in nest.loops_indexing(array)}
        depth = self._depth(scheduled)
        self.outer, self.inner = nest.band[:depth], nest.band[depth:]
        self.never_made = {x for x in nest.accesses if not scheduled.analysis.is_ever_made(x)}
        self.places: dict[Access, Place] = {}
        self.streamed, self.held, self.results = Record(), Record(), Record()
        self.records = {"streamed": self.streamed, "held": self.held, "results": self.results}
        for array in nest.arrays:
            axis = scheduled.reuse.get(array, (None,))[0]
            if array in nest.written:
                (block,) = self._blocks(array, None)
                self.results.add(block, gap=ALIGNMENT)  # a vector store may rewrite its neighbours
                if scheduled.analysis.reads_old_values(array):
                    self.streamed.add(block)
            elif axis in self.outer and self.outer[-1] not in nest.loops_indexing(array):
                for block in self._blocks(array, None):
                    self.held.add(block)
            else:
                for block in self._blocks(array, self._by_hull(array, axis), axis in self.outer):
                    self.streamed.add(block)
        for name, parameter in nest.parameters.items():
            if parameter.role == "scalar":
                self.held.add(Block(name, parameter.dtype, (), ()))
        self.window = max((block.window for block in self.streamed.offsets), default=1)
        varying = {x for block in self.held.offsets for at in block.index for x in at.names}
        self.held_loops = self.outer[: _past_last(self.outer, varying)]

    def _depth(self, scheduled: Scheduled) -> int:
        """A step is a row of results, unless a buffer or a dependence needs it to be more."""
        nest, band = self.nest, self.nest.band
        carriers = [band.index(x.loop) for x in scheduled.analysis.dependences if x.loop in band]
        buffers = [band.index(axes[0]) + 1 for axes in scheduled.buffers.values()]
        depth = min([max(_past_last(band, self._parallel) - 1, 0), *carriers, *buffers])
        while True:
            is_settled = all(_moves_as_one(nest, each, band[:depth]) for each in nest.written)
            for array, (axis, *_) in scheduled.reuse.items():
                within = set(band[band.index(axis) : depth])
                is_settled &= len(within) < 2 or not within & nest.loops_indexing(array)
            if is_settled:
                return depth
            depth -= 1

    def _by_hull(self, array: str, axis: str | None) -> set[int]:
        """The dimensions in which accesses share their elements."""
        if axis is None:
            return set()
        band, accesses = self.nest.band, self.nest.accesses_of(array)
        reused = {axis} | (self._parallel & set(band[band.index(axis) :]))
        loops = [
            {name for at in column for name in at.names}
            for column in zip(*(each.index for each in accesses), strict=True)
        ]
        return {d for d, names in enumerate(loops) if names & reused or not names & self._parallel}

    def _blocks(self, array: str, hull: set[int] | None, slides: bool = False) -> list[Block]:
        groups: dict[tuple[Affine, ...], list[Access]] = defaultdict(list)
        hull = set(range(len(self.nest.parameters[array].shape))) if hull is None else hull
        for access in self.nest.accesses_of(array):
            key = (at.part(self.outer) if d in hull else at for d, at in enumerate(access.index))
            groups[tuple(key)].append(access)
        return [self._block(each, key, hull, slides) for key, each in groups.items()]

    def _block(
        self, accesses: Sequence[Access], shared: Sequence[Affine], hull: set[int], slides: bool
    ) -> Block:
        array, extents, index = accesses[0].array, self.nest.extents, list(shared)
        moving = [d for d in hull if slides and shared[d].factor(self.outer[-1])]
        if len(moving) > 1:
            raise ScheduleError(
                f"no window of {array} can slide along {self.outer[-1]}, which is in "
                f"{len(moving)} indices of {accesses[0]}"
            )
        loops = {name for at in shared for name in at.names} - set(self.outer)
        # The loops that make a row go last, so that vectors find their elements side by side.
        own = sorted(loops, key=lambda x: (x in self._parallel, accesses[0].domain.loops.index(x)))
        shape, span = list[int](), 0
        positions: list[list[Affine]] = []
        sides: list[int | str] = [*moving, *own, *sorted(hull - set(moving))]  # dimensions or loops
        for each in sides:
            counter = Affine.counter(side(len(shape)))
            if isinstance(each, str):
                index = [at.substituted({each: counter}) for at in index]
                shape.append(extents[each])
                positions.append([Affine.counter(each)] * len(accesses))
                continue
            advance = shared[each].factor(self.outer[-1]) if each in moving else 0
            within = [access.index[each] - shared[each] for access in accesses]
            first, unit, length = _hull(within, advance, extents)
            index[each] += counter * unit + first
            positions.append([(at - first).divided(unit) for at in within])
            if 0 < advance // unit < length:
                span, length = length, advance // unit
            shape.append(length)
        block = Block(array, self.nest.parameters[array].dtype, tuple(shape), tuple(index), span)
        for number, access in enumerate(accesses):
            self.places[access] = Place(block, tuple(each[number] for each in positions))
        return block


def _hull(sums: Sequence[Affine], advance: int, extents: Mapping[str, int]) -> tuple[int, int, int]:
    """The first value, the step and the count of the sparsest run that has all these sums take."""
    gaps = [each.constant - sums[0].constant for each in sums]
    unit = gcd(advance, *gaps, *(factor for each in sums for _, factor in each.terms)) or 1
    ends = [end for each in sums for end in each.bounds(extents)]
    length = (max(ends) - min(ends)) // unit + 1
    return (max(ends), -unit, length) if advance < 0 else (min(ends), unit, length)


def _moves_as_one(nest: Nest, array: str, loops: Sequence[str]) -> bool:
    return len({tuple(at.part(loops) for at in x.index) for x in nest.accesses_of(array)}) == 1


def _past_last(loops: Sequence[str], wanted: set[str]) -> int:
    return max((place + 1 for place, name in enumerate(loops) if name in wanted), default=0)
