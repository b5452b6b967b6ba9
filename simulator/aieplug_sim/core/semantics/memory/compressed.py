"""Compressed and sparse streams, as in AMD's AI Engine-ML Intrinsics User Guide (UG1583).

A record is a mask with a bit for each byte, then the bytes whose bits are set, padded to a word.
The hardware prefetches through the pointer into a buffer; here records come straight from memory.
"""

from aieplug_sim.core.layout import NEXT_RECORD
from aieplug_sim.core.semantics.registry import Phase, meaning
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import (
    Type,
    Value,
    boolean,
    concatenate,
    i32,
    integer,
    intrinsic,
    routine,
    shuffle,
    u8,
    u32,
    u64,
    where,
)

_FETCH_BYTES = 32
_ADDRESS_BITS = 20


def _moved_up(value: Value, lanes: int) -> Value:
    return shuffle(value.like(0), value, range(len(value) - lanes, 2 * len(value) - lanes))


@routine
def _expanded(packed: Value, mask: Value) -> Value:
    """Spread bytes over the places whose bits are set, and zero the rest."""
    present = mask.view(boolean)
    distances = [1 << power for power in range(len(packed).bit_length() - 1)]
    gaps = (~present).astype(u8)
    for distance in distances:
        gaps += _moved_up(gaps, distance)
    for distance in reversed(distances):
        packed = where(gaps & distance != 0, _moved_up(packed, distance), packed)
    return where(present, packed, 0)


def _flags(mask: Value, lane: Type) -> list[Value]:
    """For the first to the fourth of every four lanes, whether the mask has any of its bytes."""
    flags = mask.view(boolean).astype(u8).view(lane)
    return [flags[first::4] != 0 for first in range(4)]


@routine
def _halved(dense: Value, mask: Value) -> Value:
    """Keep two of every four lanes."""
    a, b, c, d = (dense[first::4] for first in range(4))
    has_a, has_b, has_c, has_d = _flags(mask, dense.type.lane)
    low = where(has_c & has_d, c, where(has_b & (~has_a | has_c | has_d), b, a))
    high = where(has_d, d, where(has_c, c, where(has_a, b, 0)))
    return shuffle(low, high, [lane // 2 + lane % 2 * len(low) for lane in range(2 * len(low))])


def _overfull(mask: Value, lane: Type) -> Value:
    """Whether some four lanes have more than two."""
    a, b, c, d = _flags(mask, lane)
    return (a & b & (c | d) | c & d & (a | b)).any()


def _fetch(op: Operation) -> Value:
    """Every operation on a stream prefetches. Returns where the pointer was."""
    pointer = op.read("ptr")
    op.write("ptr", pointer + _FETCH_BYTES)
    return pointer


def _seek(op: Operation, address: Value) -> None:
    op.write("dp", address)
    op.write(NEXT_RECORD, address)


def _record(op: Operation, action: str, mask_type: Type) -> tuple[Value, Value]:
    """The next record's bytes, with the zeros put back, and its mask."""
    start, mask_bytes, data_bytes = op.read(NEXT_RECORD), mask_type.bits // 8, mask_type.bits
    reach = range(0, mask_bytes + data_bytes + _FETCH_BYTES, _FETCH_BYTES)
    lines = concatenate([op.load(start + offset, u8 * _FETCH_BYTES) for offset in reach])
    record = lines.window(start & _FETCH_BYTES - 4, mask_bytes + data_bytes)
    mask = record[:mask_bytes].view(mask_type)
    end = start + mask_bytes + (intrinsic("ctpop", mask).astype(u32) + 3 & ~3)
    spare = (_fetch(op) & -_FETCH_BYTES) + _FETCH_BYTES - end
    op.flag("srCompr_uf", (spare << 32 - _ADDRESS_BITS).view(i32) < 0)
    if action == "pop":
        _seek(op, end)
    return _expanded(record[mask_bytes:], mask), mask


@meaning(r"vldb\.(?:compr|sparse)\.(reset|fill)(?:\.\d+)?", Phase.ISSUE)
def prefetch(op: Operation, action: str) -> None:
    pointer = _fetch(op)
    if action == "reset":
        _seek(op, pointer)


@meaning(r"vldb\.compr\.(peek|pop)", Phase.ISSUE)
def load_compressed(op: Operation, action: str) -> None:
    op.write("dst", _record(op, action, u32)[0])


@meaning(r"vldb\.sparse\.(peek|pop)\.(\d+)", Phase.ISSUE)
def load_sparse(op: Operation, action: str, bits: int) -> None:
    dense, mask = _record(op, action, u64)
    lane = integer(max(bits, 8), False)
    op.write("dst", concatenate([_halved(dense.view(lane), mask).view(u32), mask.view(u32)]))
    op.flag("srSparse_of", _overfull(mask, lane))
