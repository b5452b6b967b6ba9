"""The DMA's part in the checks, which keep a shadow for each word of a core's memory."""

from typing import Annotated, cast

from ...core.checks.findings import DETAIL_BITS, SLOT_BITS
from ...native.records import Array, Record, record
from .records import Channel, Fabric

FIRST_CORE_ROW = 2


@record
class Table(Record):
    entries: Annotated[Array[int], 1 << SLOT_BITS]


def is_checked(fabric: Fabric, channel: Channel) -> bool:
    return fabric.shadow != 0 and channel.row >= FIRST_CORE_ROW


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
            cast(Table, fabric.findings).entries[doubt >> DETAIL_BITS & (1 << SLOT_BITS) - 1] = (
                doubt
            )
