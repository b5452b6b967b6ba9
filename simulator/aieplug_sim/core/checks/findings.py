"""A finding in 64 bits, and the table that keeps one for each bundle of each core."""

from enum import IntEnum
from typing import NamedTuple

from aieplug.arch.devices import Tile

from ...jit.types import pointer, u64
from ...jit.vector import Value
from ..frame import Frame
from ..operation import Operation
from ..state import CheckState, CoreState

# From the lowest bit: a detail such as a data address, half the bundle's address, tile and kind.
DETAIL_BITS, BUNDLE_BITS, _ROW_BITS, _COLUMN_BITS = 20, 13, 3, 3
SLOT_BITS = BUNDLE_BITS + _ROW_BITS + _COLUMN_BITS
KIND_SHIFT = 40


class Kind(IntEnum):
    UNDEFINED_LOAD = 0  # of memory that is unwritten, or is not there
    OUTSIDE_STORE = 1
    MISALIGNED_STORE = 2
    NULL_CALL = 3
    NULL_RETURN = 4
    STALE_ROUNDING = 5  # the detail is the setting bundle's address, above four bits of mode
    STALE_SATURATION = 6
    MISALIGNED_LOAD = 8  # a bit of its own


class Finding(NamedTuple):
    kind: Kind
    address: int  # of the bundle
    detail: int

    @classmethod
    def unpack(cls, word: int) -> "Finding":
        bundle, detail = divmod(word % (1 << DETAIL_BITS + BUNDLE_BITS), 1 << DETAIL_BITS)
        return cls(Kind(word >> KIND_SHIFT & 15), 2 * bundle, detail)


def first_slot(tile: Tile) -> int:
    return (tile[0] << _ROW_BITS | tile[1]) << BUNDLE_BITS


def check_offset(name: str) -> int:
    return int(CoreState.checks.offset + getattr(CheckState, name).offset)


def finding(frame: Frame, op: Operation, kind: Kind, detail: Value) -> Value:
    place = kind << KIND_SHIFT | op.running.source[0] // 2 << DETAIL_BITS
    tile = frame.field(check_offset("tile")).load(u64)
    return tile | place | detail.astype(u64) & (1 << DETAIL_BITS) - 1


def report(frame: Frame, found: Value) -> None:
    """Zero is no finding, and falls in a slot that belongs to no core."""
    if found.known != 0:
        table = frame.field(check_offset("findings")).load(pointer)
        table.offset((found >> DETAIL_BITS & (1 << SLOT_BITS) - 1) << 3).store(found)
