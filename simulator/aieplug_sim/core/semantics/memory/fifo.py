"""AIE2P's load and store FIFOs, which reach vectors and bfp16 blocks at any byte address.

The hardware moves aligned lines through a buffer. Here the pointer and the fill level count lines
and bytes as it does, but data goes straight to and from memory.
"""

import functools
from itertools import pairwise

from aieplug.errors import NotModelled
from aieplug_sim.core.semantics.registry import Phase, meaning, unmodelled
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, concatenate, funnel, i32, shuffle, u8, u64, where

from .access import converted, stride

_LINE = 64
_EXPONENTS = 8  # in a register, after its mantissas
_WINDOW_MASK = 63

unmodelled(r"vld[ab]\.pop\.(640|704)", "the layout of sparse vectors in memory is unpublished")
unmodelled(r"vldb\.fillx\.512", "what it leaves in the buffer is unpublished")


@functools.cache
def _memory_order(size: int) -> list[int]:
    """The register's byte at each address. A block is its exponent, then its mantissas."""
    blocks = size - _LINE
    if not blocks:
        return list(range(_LINE))
    length = _LINE // blocks
    return [
        byte
        for first in range(0, _LINE, length)
        for byte in (_LINE + first // _EXPONENTS, *range(first, first + length))
    ]


def _register_order(size: int) -> list[int]:
    """The reverse. An exponent that serves sixteen mantissas fills two bytes of the register."""
    order = _memory_order(size)
    wanted = range(_LINE if size == _LINE else _LINE + _EXPONENTS)
    return [order.index(byte if byte in order else byte - 1) for byte in wanted]


def _seek(op: Operation, address: Value) -> None:
    """Empty the buffer, and go on from `address` by the instruction's step, if it has one."""
    op.write("ptr", address + stride(op) if op.has("step") or op.has("walk") else address)
    op.write("fill", address.like(0))


def _prefetch(op: Operation, taken: int) -> None:
    """Count the rest of the pointer's line into the buffer, if there is room."""
    pointer, level = op.read("ptr", i32), op.read("fill", i32) - taken
    fetched = where(level <= _LINE, _LINE - (pointer & _LINE - 1), 0)
    op.write("ptr", pointer + fetched)
    op.write("fill", level + fetched)


def _take(op: Operation, size: int) -> Value:
    """Load `dst`, and return the address after it."""
    op.refuse_if_read("srFifo_uf")
    start = op.read("ptr") - op.read("fill")
    offsets = [*range(0, size, _LINE), size - 1]
    lines = [op.load(start + offset, u8 * _LINE) for offset in offsets]
    parts = [funnel(low, high, start & _LINE - 1) for low, high in pairwise(lines)]
    op.write("dst", shuffle(parts[0], parts[-1], _register_order(size)))
    return start + size


@meaning(r"vld[ab]\.fill\.512", Phase.ISSUE)
def fill(op: Operation) -> None:
    _prefetch(op, 0)


@meaning(r"vld[ab]\.pop\.(512|544|576)", Phase.ISSUE)
def pop(op: Operation, bits: int) -> None:
    end = _take(op, bits // 8)
    if op.has("step") or op.has("walk"):
        _seek(op, end)
    else:
        _prefetch(op, bits // 8)


@meaning(r"vldb\.popx\.512", Phase.ISSUE)
def pop_window(op: Operation) -> None:
    """A sliding window. It needs no fill, as the hardware keeps the last window's bytes."""
    if op.mode("r30", _WINDOW_MASK) != _WINDOW_MASK:
        raise NotModelled(f"only the window mask {_WINDOW_MASK}, which aie_api uses, is published")
    _seek(op, _take(op, _LINE))


_PUSH = r"vst\.push\.(\d+)(?:\.(conv\..*))?"


@meaning(_PUSH, Phase.ISSUE)
def advance(op: Operation, bits: int, _: str | None) -> None:
    op.refuse_if_read("srFifo_of")
    pointer, level = op.read("ptr"), op.read("fill")
    written = _LINE - (pointer & _LINE - 1)
    op.keep("address", pointer + level)
    op.write("ptr", pointer + written)
    op.write("fill", level + bits // 8 - written)


@meaning(_PUSH)
def push(op: Operation, bits: int, conversion: str | None) -> None:
    size, start = bits // 8, op.read("address")
    source = converted(op, conversion, 8 * (_LINE + _EXPONENTS)) if conversion else op.read("src")
    data = source.view(u8)[_memory_order(size)]
    head = data[:_LINE]
    tail = concatenate([data, head])[_LINE : 2 * _LINE]
    skipped = start & _LINE - 1
    lanes = op.constant(head.type, range(_LINE))
    for line, (low, high) in enumerate([(head, head), (head, tail), (tail, tail)]):
        if line * _LINE < size + _LINE - 1:
            # Below the first byte, the difference wraps to a large number.
            mask = lanes + line * _LINE - skipped.astype(u8) < size
            op.store(start + line * _LINE, funnel(low, high, _LINE - skipped), mask.view(u64))


@meaning(r"vst\.flush\.512(?:\.conv)?", Phase.ISSUE)
def flush(op: Operation) -> None:
    _seek(op, op.read("ptr") + op.read("fill"))
