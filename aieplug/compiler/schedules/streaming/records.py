"""The host's part in a run: it gathers arrays into records, and scatters the results back."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.compiler.schedules.affine import Affine, Condition
from aieplug.compiler.schedules.streaming.copying import Indexed, copy
from aieplug.compiler.schedules.streaming.layout import Block, Layout, Record, side


class Share:
    """The records that one channel carries. Channels take the last loop's turns in rotation."""

    def __init__(self, turns: Mapping[str, int], first: int = 0, channels: int = 1) -> None:
        self.turns, self._dealt = dict(turns), dict[str, Affine]()
        for last in list(turns)[-1:]:
            self.turns[last] = len(range(first, turns[last], channels))
            self._dealt[last] = Affine.counter(last) * channels + first

    def own(self, sums: Iterable[Affine]) -> tuple[Affine, ...]:
        """The same sums, with the last loop counting only this channel's records."""
        return tuple(each.substituted(self._dealt) for each in sums)

    def block(
        self, records: NDArray[np.uint8], record: Record, block: Block, position: Iterable[Affine]
    ) -> Indexed:
        start = record.offsets[block]
        elements = records[..., start : start + block.nbytes].view(block.dtype)
        index = (*map(Affine.counter, self.turns), *position)
        return Indexed(elements.reshape((*self.turns.values(), *block.shape)), index)


def gather(
    record: Record, share: Share, size: int, arguments: Mapping[str, Any]
) -> NDArray[np.uint8]:
    """Records of `size` bytes. What a hull has beyond its array's edges is never used, and is 0."""
    records = np.zeros((*share.turns.values(), size), np.uint8)
    for block in record.offsets:
        sides = {side(number): length for number, length in enumerate(block.shape)}
        source = Indexed(np.asarray(arguments[block.array], block.dtype), share.own(block.index))
        target = share.block(records, record, block, map(Affine.counter, sides))
        copy(target, source, share.turns | sides)
    return records


def scatter(
    layout: Layout, records: NDArray[np.uint8], share: Share, arguments: Mapping[str, Any]
) -> None:
    """Only the elements that the kernel wrote: the rest of a block is garbage."""
    for write in (each for each in layout.nest.accesses if each.writes):
        block, position = layout.places[write]
        condition: Condition = tuple(map(share.own, write.domain.condition))
        sums = [*write.index, *(each for clause in condition for each in clause)]
        loops = {name: layout.nest.extents[name] for each in sums for name in sorted(each.names)}
        target = Indexed(np.asarray(arguments[write.array]), share.own(write.index))
        source = share.block(records, layout.results, block, position)
        copy(target, source, loops | share.turns, condition)
