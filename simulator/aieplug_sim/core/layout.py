"""Where each register lives in `CoreState`."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from aieplug.arch.instruction import Register
from aieplug.arch.isa import load_isa
from aieplug.errors import NotModelled

from .state import ALIGNMENT, CoreState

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


class Place(NamedTuple):
    """The home of an indivisible register, or of a value on its way down the pipeline."""

    offset: int
    words: int
    mask: int = WORD  # the bits that a narrow scalar register keeps


def latch_places(sizes: Sequence[int]) -> list[Place]:
    """Homes for values of so many words each."""
    places, offset = [], CoreState.latches.offset
    for words in sizes:
        places.append(_aligned(offset, words))
        # A gap keeps a frame from taking two latches for the halves of one vector.
        offset = places[-1].offset + 4 * words + 4
    if offset > CoreState.latches.offset + CoreState.latches.size:
        raise NotModelled("more is in flight than the simulator has room for")
    return places


def _aligned(offset: int, words: int, mask: int = WORD) -> Place:
    return Place(offset + -offset % min(4 * words, ALIGNMENT), words, mask)


@functools.cache
def register_places(isa_name: str) -> dict[str, tuple[Place, ...]]:
    """The places of each register's parts. Those of a wide vector adjoin."""
    registers = [*load_isa(isa_name).registers.values(), Register(NEXT_RECORD, 20)]
    homes: dict[str, Place] = {}
    offset = CoreState.registers.offset
    # Plain vectors come first, or exponents and masks would come between their halves.
    for register in sorted(registers, key=lambda each: (each.bits.bit_count() > 1, -each.bits)):
        for part in register.parts or (register,):
            if part.name not in homes:
                mask = (1 << min(part.bits, 32)) - 1
                home = homes[part.name] = _aligned(offset, -(-part.bits // 32), mask)
                offset = home.offset + 4 * home.words
    assert offset <= CoreState.registers.offset + CoreState.registers.size
    return {
        register.name: tuple(homes[part.name] for part in register.parts or (register,))
        for register in registers
    }
