"""A finding in 64 bits, and the table that keeps one for each bundle of each core."""

from enum import IntEnum
from typing import NamedTuple

from aieplug.arch.devices import Tile
from aieplug_sim.core.state import check_offset
from aieplug_sim.core.translation.frame import Frame
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Type, Value, pointer, u64, where

# From the lowest bit: a detail such as a data address, half the bundle's address, tile and kind.
DETAIL_BITS, BUNDLE_BITS, _ROW_BITS, _COLUMN_BITS = 20, 14, 3, 3
SLOT_BITS = BUNDLE_BITS + _ROW_BITS + _COLUMN_BITS
KIND_SHIFT = 40
_SPARE_SLOT = (1 << BUNDLE_BITS) - 1  # beyond program memory


class Kind(IntEnum):
    UNDEFINED_LOAD = 0  # of memory that is unwritten, or is not there
    BAD_STORE = 1  # misaligned, or to memory that is not there
    NULL_CALL = 2
    NULL_RETURN = 3
    STALE_ROUNDING = 4  # the detail is the setting bundle's address, above four bits of mode
    STALE_SATURATION = 5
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


def setting(frame: Frame, name: str, type: Type = u64) -> Value:
    """A field that never changes, so a block loads it once."""
    field = frame.field(check_offset(name))
    return field.derive(type, f"load {type.llvm}, {field}")


def finding(frame: Frame, op: Operation, kind: int, detail: Value) -> Value:
    """`detail` is a u64 that fits its bits."""
    place = kind << KIND_SHIFT | op.address // 2 << DETAIL_BITS
    return setting(frame, "tile") | detail | place


def report(frame: Frame, found: Value) -> None:
    """Zero is no finding, and falls in a slot that belongs to no core."""
    if found.known != 0:
        slot = found >> DETAIL_BITS - 3 & (1 << SLOT_BITS) - 1 << 3
        setting(frame, "findings", pointer).offset(slot).store(found)


def report_if(frame: Frame, op: Operation, condition: Value, kind: Kind, detail: Value) -> None:
    """Report this very instruction. Otherwise write to a slot that no bundle can have."""
    slots = setting(frame, "findings", pointer).offset(setting(frame, "tile") >> DETAIL_BITS - 3)
    own = frame.constant(u64, 8 * (op.address // 2))
    slots.offset(where(condition, own, 8 * _SPARE_SLOT)).store(finding(frame, op, kind, detail))
