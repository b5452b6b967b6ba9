"""One pass over a whole program, for the little that a block cannot learn from its own bundles."""

import pickle
from typing import NamedTuple

from aieplug.arch.instruction import Instruction, Register
from aieplug.arch.isa import Isa
from aieplug.arch.objects import CODE_ALIGNMENT
from aieplug.cache import digest
from aieplug.errors import FormatError
from aieplug_sim.core.layout import STICKY
from aieplug_sim.jit import cache


class Survey(NamedTuple):
    joins: frozenset[int]  # likely jump targets: blocks end there, so as not to repeat code
    observed: frozenset[str]  # the sticky status registers that are read
    reads_timer: bool


def _code_address(instruction: Instruction) -> Register | int | None:
    destination = instruction.operands.get("dst")
    if isinstance(destination, Register) and destination.name.rstrip("01234567") in ("ls", "p"):
        return instruction.operands.get("a")
    return instruction.operands.get("target")


def _scan(isa: Isa, code: bytes) -> Survey:
    joins: set[int] = set()
    observed: set[str] = set()
    reads_timer = False
    address = 0
    while address < len(code):
        boundary = address - address % CODE_ALIGNMENT + CODE_ALIGNMENT
        try:
            bundle = isa.decode(code, address) if any(code[address:boundary]) else None
        except FormatError:
            bundle = None
        for instruction in bundle.instructions if bundle else ():
            if isinstance(target := _code_address(instruction), int):
                joins.add(target)
            observed.update(access.register.name for access in instruction.reads)
            reads_timer |= instruction.text.lower().endswith("cntr")
        address = address + bundle.size if bundle else boundary
    return Survey(frozenset(joins), STICKY & observed, reads_timer)


def survey(isa: Isa, code: bytes) -> Survey:
    shelf = f"survey-{isa.name}-{digest(code).hex()}"
    found: Survey = pickle.loads(cache.cached(shelf, lambda: pickle.dumps(_scan(isa, code))))
    return found
