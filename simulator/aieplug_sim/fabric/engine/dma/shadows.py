"""The fabric's part in the checks, which keep a shadow for each word of a core's memory."""

from typing import Annotated, cast

from aieplug_sim.core.checks.findings import DETAIL_BITS, SLOT_BITS
from aieplug_sim.fabric.engine.records import FIRST_CORE_ROW, Channel, Fabric, TileState
from aieplug_sim.native.intrinsics import zero_bytes
from aieplug_sim.native.records import Array, Record, record


@record
class Table(Record):
    entries: Annotated[Array[int], 1 << SLOT_BITS]


def is_checked(fabric: Fabric, channel: Channel) -> bool:
    return fabric.shadow != 0 and channel.row >= FIRST_CORE_ROW


def mark_written(fabric: Fabric, tile: TileState, offset: int, size: int) -> None:
    """Bytes of a tile's memory that were written from outside."""
    if fabric.shadow != 0 and tile.row >= FIRST_CORE_ROW:
        zero_bytes(fabric.shadow + 2 * (tile.memory + offset), 2 * size)


def all_zero(shadows: Table, count: int) -> bool:
    bits = 0
    for index in range(count):
        bits |= shadows.entries[index]
    return bits == 0


def check_words(fabric: Fabric, channel: Channel, memory: int, step: int, count: int) -> None:
    """Words that arrive are sound. A doubt about one that leaves is reported."""
    shadows = cast(Table, fabric.shadow + 2 * memory)
    if step == 1 and all_zero(shadows, count):
        return
    for index in range(count):
        doubt = shadows.entries[index * step]
        if not channel.to_stream:
            shadows.entries[index * step] = 0
        elif doubt > 0:  # a word that is merely unwritten has all its bits set
            slot = doubt >> DETAIL_BITS & (1 << SLOT_BITS) - 1
            cast(Table, fabric.findings).entries[slot] = doubt
