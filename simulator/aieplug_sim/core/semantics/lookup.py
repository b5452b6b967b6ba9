"""Loads whose addresses come from data: table look-ups, and compressed and sparse streams.

The streams' formats are from AMD's AI Engine-ML Intrinsics User Guide (UG1583). A record is a mask
with a bit for each byte, then the bytes whose bits are set, padded to a word. The hardware
prefetches through the pointer into a buffer; here records are read straight from memory.
"""

from ...jit.types import Type, boolean, i32, integer, u8, u32, u64
from ...jit.vector import Value, concatenate, intrinsic, outlined, shuffle, where
from ..layout import NEXT_RECORD
from ..operation import Operation
from .registry import Phase, meaning

_BANK_LINES = {"aie2": Type(128, "u"), "aie2p": Type(256, "u")}
_FETCH_BYTES = 32
_ADDRESS_BITS = 20


@meaning(r"vldb\.4x(\d+)\.(lo|hi)", Phase.ISSUE)
def look_up(op: Operation, bits: int, half: str) -> None:
    """Four loads of 64 bits. A table holds each bank line twice, so its addresses count double.

    Even lanes read the first copy and odd lanes the second. Bytes past the copy's end are zero.
    """
    addresses, first, entries = op.read("a"), 4 if half == "hi" else 0, []
    line_type = _BANK_LINES[op.pipeline.context.isa_name]
    copy = line_type.bits // 8
    for lane in range(4):
        address = addresses[first + lane]
        line = op.load(address & ~copy | lane % 2 * copy, line_type)
        skipped_bits = address << 2 & line_type.bits - bits
        entries.append((line >> skipped_bits.astype(line_type)).astype(u64))
    op.write("dst", concatenate(entries))


def _moved_up(value: Value, lanes: int) -> Value:
    return shuffle(value.like(0), value, range(len(value) - lanes, 2 * len(value) - lanes))


@outlined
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


@outlined
def _halved(dense: Value, mask: Value) -> tuple[Value, Value]:
    """Keep two of every four lanes. Also returns whether some four had more than two."""
    flags = mask.view(boolean).astype(u8).view(dense.type.lane)
    a, b, c, d = (dense[lane::4] for lane in range(4))
    has_a, has_b, has_c, has_d = (flags[lane::4] != 0 for lane in range(4))
    low = where(has_c & has_d, c, where(has_b & (~has_a | has_c | has_d), b, a))
    high = where(has_d, d, where(has_c, c, where(has_a, b, 0)))
    overfull = has_a & has_b & (has_c | has_d) | has_c & has_d & (has_a | has_b)
    picks = [lane // 2 + lane % 2 * len(low) for lane in range(2 * len(low))]
    return shuffle(low, high, picks), overfull.any()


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
    data, overfull = _halved(dense.view(integer(max(bits, 8), False)), mask)
    op.write("dst", concatenate([data.view(u32), mask.view(u32)]))
    op.flag("srSparse_of", overfull)
