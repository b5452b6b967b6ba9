"""Where each register lives in `CoreState`."""

import functools
from typing import NamedTuple

from aieplug.arch.instruction import Register
from aieplug.arch.isa import load_isa

from .state import LATCH_BYTES, REGISTER_BYTES, CoreState

WORD = 0xFFFF_FFFF

# Status that accumulates. It is worked out only for a program that reads it.
STICKY = frozenset(
    [
        *("srSRS_of", "srUPS_of", "srCompr_uf", "srSparse_of", "srFifo_of", "srFifo_uf"),
        *("srFPFlags", "srF2IFlags", "srF2FFlags", "srF2BFlags"),
        *("srFPNlf", "srFPCnvFx2Fl", "srFPCnvFl2Fx"),
    ]
)

# The registers that a reset does not clear.
_SET_IN_BOTH = {"le": 0xFFFFF, "crSCDEn": 1, "crMCDEn": 1}
_SIGNED = {f"{unit}Sign1": 1 for unit in ("vadd", "pack", "unpack", "srs", "ups")}
AFTER_RESET = {"aie2": _SET_IN_BOTH, "aie2p": _SET_IN_BOTH | _SIGNED}

# State that no instruction names.
NEXT_RECORD = "next_record"  # `dp`, as it will be once the loads in flight have landed
HIDDEN = {NEXT_RECORD: Register(NEXT_RECORD, 20)}


class Place(NamedTuple):
    """The home of an indivisible register, or of a value on its way down the pipeline."""

    offset: int
    words: int
    mask: int = WORD  # the bits that a narrow scalar register keeps


def latch_place(index: int, words: int) -> Place:
    return Place(CoreState.latches.offset + index * LATCH_BYTES, words)


@functools.cache
def register_places(isa_name: str) -> dict[str, tuple[Place, ...]]:
    """The places of each register's parts. Those of a wide vector adjoin."""
    registers = [*load_isa(isa_name).registers.values(), *HIDDEN.values()]
    homes: dict[str, Place] = {}
    offset = CoreState.registers.offset
    # Plain vectors come first, or exponents and masks would come between their halves.
    for register in sorted(registers, key=lambda each: (each.bits.bit_count() > 1, -each.bits)):
        for part in register.parts or (register,):
            if part.name not in homes:
                words = -(-part.bits // 32)
                offset += -offset % min(4 * words, 64)
                homes[part.name] = Place(offset, words, (1 << min(part.bits, 32)) - 1)
                offset += 4 * words
    assert offset <= CoreState.registers.offset + REGISTER_BYTES
    return {
        register.name: tuple(homes[part.name] for part in register.parts or (register,))
        for register in registers
    }
