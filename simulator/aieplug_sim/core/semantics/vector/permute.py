"""Moving lanes about: copies, broadcasts, single lanes, shifts and shuffles."""

import functools

import numpy as np

from aieplug.arch.shuffles import (
    AIE2_MATRICES,
    AIE2P_MATRICES,
    EXPONENT_MATRICES,
    FLIPS,
    Matrices,
)
from aieplug.errors import NotModelled
from aieplug_sim.core.semantics.registry import meaning
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Type, Value, concatenate, funnel, integer, shuffle, u8, u32, where

from .lanes import lane_type

_MODE_MASK, _EXPONENT_MODE_MASK = 0x3F, 0xF00
_VECTOR_WORDS = 16


@functools.cache
def _shuffle_modes(matrices: Matrices, vector_bits: int) -> list[tuple[Type, list[int]]]:
    """For each mode, a lane type and which such lanes it picks from the two sources."""
    modes = []
    for matrix in matrices:
        bits, rows, columns = matrix
        lane = integer(min(bits, 64, vector_bits // 2), False)
        sources = np.arange(max(bits * rows * columns, vector_bits) // lane.bits)
        grid = sources.reshape(-1, rows, columns, bits // lane.bits)
        moved = grid[:, :, ::-1] if matrix in FLIPS else grid.swapaxes(1, 2)
        modes += [(lane, picks) for picks in moved.reshape(-1, vector_bits // lane.bits).tolist()]
    return modes


def _transposed(a: Value, b: Value, matrices: Matrices, mode: int) -> Value:
    modes = _shuffle_modes(matrices, a.type.bits)
    if mode < len(modes):
        lane, picks = modes[mode]
        return shuffle(a.view(lane), b.view(lane), picks).view(u32)
    if matrices != AIE2_MATRICES:
        raise NotModelled(f"shuffle mode {mode} is not defined")
    # On a Phoenix, a mode with no name keeps only the first byte.
    return a.view(u8).like(0).replaced(0, a.view(u8)[0])


def _shuffled(op: Operation, a: Value, b: Value) -> Value:
    matrices = AIE2_MATRICES if op.isa.name == "aie2" else AIE2P_MATRICES
    return _transposed(a, b, matrices, op.mode("mode", _MODE_MASK))


def _scalar(op: Operation, role: str, bits: int) -> Value:
    return op.read(role, integer(max(bits, 32), False)).astype(integer(bits, False))


def _index(op: Operation, vector: Value) -> Value:
    return op.read("index") & len(vector) - 1


def _broadcast(op: Operation, lane: Value) -> Value:
    return lane.broadcast(op.bits("dst") // lane.type.bits)


@meaning("vmov")
def move(op: Operation) -> None:
    a, words = op.read("a"), op.bits("dst") // 32  # a mask register is half as wide as a vector
    op.write("dst", a[:words] if words <= len(a) else concatenate([a, a.like(0)]))


@meaning(r"vmov\.d")
def move_accumulator(op: Operation) -> None:
    op.write("dst", op.read("acc"))


@meaning(r"vbcst\.(\d+)")
def broadcast(op: Operation, bits: int) -> None:
    op.write("dst", _broadcast(op, _scalar(op, "a", bits)))


@meaning(r"vextbcst(shfl)?\.(\d+)")
def broadcast_lane(op: Operation, shuffles: str | None, bits: int) -> None:
    a = op.read("a", integer(min(bits, 64), False))
    width = bits // a.type.lane_bits  # the host has no lanes of 128 bits
    first = op.read("index") * width & len(a) - 1
    copies = concatenate([a[first + lane] for lane in range(width)])
    a = copies.broadcast(len(a)) if width == 1 else copies[[*range(width)] * (len(a) // width)]
    op.write("dst", _shuffled(op, a, a.like(0)) if shuffles else a)


@meaning(r"vbcstshfl\.(\d+)")
def broadcast_and_shuffle(op: Operation, bits: int) -> None:
    a = _broadcast(op, _scalar(op, "a", bits))
    op.write("dst", _shuffled(op, a, a.like(0)))


@meaning(r"vextract\.([sd]?)(\d+)")
def extract(op: Operation, sign: str, bits: int) -> None:
    a = op.read("a", lane_type(op, sign, bits) if bits < 32 else integer(bits, False))
    op.write("dst", a[_index(op, a)])


@meaning(r"vinsert\.(\d+)")
def insert(op: Operation, bits: int) -> None:
    a = op.read("a", integer(bits, False))
    op.write("dst", a.replaced(_index(op, a), _scalar(op, "b", bits)))


@meaning(r"vpush\.lo\.(\d+)")
def push_low(op: Operation, bits: int) -> None:
    b = op.read("b", integer(bits, False))
    op.write("dst", shuffle(b, b.like(_scalar(op, "a", bits)), [len(b), *range(len(b) - 1)]))


@meaning(r"vpush\.hi\.(\d+)")
def push_high(op: Operation, bits: int) -> None:
    a = op.read("a", integer(bits, False))
    op.write("dst", shuffle(a, a.like(_scalar(op, "b", bits)), range(1, len(a) + 1)))


@meaning("vshuffle")
def shuffle_lanes(op: Operation) -> None:
    a, b = op.read("a"), op.read("b")
    result = _shuffled(op, a[:_VECTOR_WORDS], b[:_VECTOR_WORDS])
    if len(a) > _VECTOR_WORDS:  # block exponents have a mode of their own
        mode = op.mode("mode", _EXPONENT_MODE_MASK) >> 8
        exponents = _transposed(a[_VECTOR_WORDS:], b[_VECTOR_WORDS:], EXPONENT_MATRICES, mode)
        result = concatenate([result, exponents])
    op.write("dst", result)


@meaning("vshift")
def shift(op: Operation) -> None:
    op.write("dst", funnel(op.read("a", u8), op.read("b", u8), op.read("shift")))


@meaning(r"vshift\.align")
def shift_with_step(op: Operation) -> None:
    """As `vshift`, but unless `pre` is 0, the bytes that come from `a` start at `2 << pre`."""
    a, distance, pre = op.read("a", u8), op.read("shift"), op.read("pre")
    start = where(pre == 0, distance, 2 << pre.minimum(30))
    left_of_a = (len(a) - distance.minimum(len(a))).astype(u8)
    from_a = op.constant(a.type, range(len(a))) < left_of_a
    shifted = funnel(a, op.read("b", u8), distance)
    op.write("dst", where(from_a, funnel(a, a.like(0), start), shifted))
