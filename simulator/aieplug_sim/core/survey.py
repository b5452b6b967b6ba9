"""One pass over a whole program, for the little that a block cannot learn from its own bundles."""

import json
from typing import NamedTuple

from aieplug.arch.instruction import Instruction, Register
from aieplug.arch.isa import load_isa
from aieplug.errors import FormatError

from ..jit import cache
from .layout import STICKY

_ALIGNMENT = 16  # of functions and jump targets


class Survey(NamedTuple):
    joins: frozenset[int]  # likely jump targets: blocks end there, so as not to repeat code
    observed: frozenset[str]  # the sticky status registers that are read
    reads_timer: bool


def _code_address(instruction: Instruction) -> Register | int | None:
    destination = instruction.operands.get("dst")
    if isinstance(destination, Register) and destination.name.rstrip("01234567") in ("ls", "p"):
        return instruction.operands.get("a")
    return instruction.operands.get("target")


def _scan(isa_name: str, code: bytes) -> Survey:
    isa = load_isa(isa_name)
    joins: set[int] = set()
    observed: set[str] = set()
    reads_timer = False
    address = 0
    while address < len(code):
        boundary = address - address % _ALIGNMENT + _ALIGNMENT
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


def survey(isa_name: str, code: bytes) -> Survey:
    shelf = f"survey-{isa_name}-{cache.digest(code).hex()}"
    for item in cache.read(shelf):
        joins, observed, reads_timer = json.loads(item)
        return Survey(frozenset(joins), frozenset(observed), reads_timer)
    found = _scan(isa_name, code)
    fields = [sorted(found.joins), sorted(found.observed), found.reads_timer]
    cache.write(shelf, json.dumps(fields).encode())
    return found
