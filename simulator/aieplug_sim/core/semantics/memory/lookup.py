"""Table look-ups: loads whose addresses come from a vector."""

from aieplug.arch.devices import BANK_BYTES
from aieplug_sim.core.semantics.registry import Phase, meaning
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import (
    concatenate,
    integer,
    u64,
)


@meaning(r"vldb\.4x(\d+)\.(lo|hi)", Phase.ISSUE)
def look_up(op: Operation, bits: int, half: str) -> None:
    """Four loads of 64 bits. A table holds each bank line twice, so its addresses count double.

    Even lanes read the first copy and odd lanes the second. Bytes past the copy's end are zero.
    """
    addresses, first, entries = op.read("a"), 4 if half == "hi" else 0, []
    copy = BANK_BYTES[op.isa.name]
    line_type = integer(8 * copy, False)
    for lane in range(4):
        address = addresses[first + lane]
        line = op.load(address & ~copy | lane % 2 * copy, line_type)
        skipped_bits = address << 2 & line_type.bits - bits
        entries.append((line >> skipped_bits.astype(line_type)).astype(u64))
    op.write("dst", concatenate(entries))
