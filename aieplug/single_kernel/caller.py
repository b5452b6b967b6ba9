"""The loop on a core that waits for a piece, calls the kernel on it, and hands it back.

All that varies comes with the piece, as its order, so one program serves every size and value.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from aieplug.cache import kept
from aieplug.compiler.building import runtime_object
from aieplug.design.bundles import SCRATCH, Bundles
from aieplug.design.linking import ObjectFile, Program, link
from aieplug.design.linking.convention import SCRATCH_PREFIX, Call, Kind
from aieplug.design.linking.sources import assembled
from aieplug.design.rings import OWN_TILE
from aieplug.log import layout
from aieplug.single_kernel.buffers import Travel

ORDERS = "__orders"  # room for two
# Locks. These count the pieces that have arrived and that may leave, and the resident arrays.
FULL, DONE, RESIDENT_FULL = range(3)
# These count free buffers. Each kind has its own, so that none waits longer than it must.
FREE = {travel: lock for lock, travel in enumerate(Travel, 3)}
_ENTRY, _ORDERS_SECTION = "__call_for_each_piece", f".bss.{ORDERS}"
_ORDER, _ARGUMENT, _FLAG = "p6", "p7", "r1"


class Order(NamedTuple):
    """Words, or arrays with a word for each piece. Those of the kernel's arguments follow."""

    next: Any  # the address of the next piece's order
    takes_resident: Any  # the arrays that all pieces share arrive before the first
    frees_resident: Any
    takes_room: Any  # for arrays that only leave
    has_work: Any  # the last round may not have a piece for every core
    log: Any
    log_size: Any


def order_size(kinds: Sequence[Kind]) -> int:
    return 4 * (len(Order._fields) + len(kinds) + kinds.count("pair"))


def logs(program: Program) -> bool:
    return layout.STATE_VARIABLE in program.symbols


def has_variables(program: Program) -> bool:
    """Of the kernel's own, which a run may leave changed."""
    others = program.variables - {_ORDERS_SECTION, f".bss.{layout.STATE_VARIABLE}"}
    return any(not section.startswith(f".data.{SCRATCH_PREFIX}") for section in others)


@lru_cache(64)
def linked(
    objects: tuple[ObjectFile, ...], function: str, kinds: tuple[Kind, ...], stack_size: int | None
) -> Program:
    """With the compiler's runtime. It is kept on disk, which spares a new process the assembler."""
    isa = objects[0].isa

    def program(with_log: bool) -> Program:
        text = _assembly(isa, function, kinds, with_log)
        caller = assembled(text, isa, "the single-kernel flow")
        return link([caller, *objects], _ENTRY, library=runtime_object, stack_size=stack_size)

    def make() -> Program:
        silent = program(with_log=False)
        return program(with_log=True) if logs(silent) else silent

    contents = [section.data for each in objects for section in each.sections]
    return kept("program", (objects, contents, function, kinds, stack_size), make)


def _assembly(isa: str, function: str, kinds: Sequence[Kind], with_log: bool) -> str:
    code = Bundles(isa)
    call = code.convention.call(kinds)

    def load(register: str, field: str) -> str:
        code.load(register, f"[{_ORDER}, #{4 * Order._fields.index(field)}]")
        return register

    code.label(_ENTRY)
    code.constant(_ORDER, ORDERS)
    code.open_frame(call.stack_bytes)
    code.label(".Lpiece")
    code.acquire(OWN_TILE.lock + FULL)
    with code.unless_zero(load(_FLAG, "takes_resident")):
        code.acquire(OWN_TILE.lock + RESIDENT_FULL)
    with code.unless_zero(load(_FLAG, "takes_room")):
        code.acquire(OWN_TILE.lock + FREE[Travel.OUT])
    if with_log:
        load("p0", "log")
        load("r0", "log_size")
        code.call(layout.START_FUNCTION)
    with code.unless_zero(load(_FLAG, "has_work")):
        _pass_arguments(code, call)
        # A kernel may leave other modes behind, and a piece must not depend on the one before.
        code.constant(SCRATCH, 0)
        code.compute("movx", "crRnd", SCRATCH)
        code.compute("movx", "crSat", SCRATCH)
        code.call(function, last="event #0")
        code.add("event #1")
    with code.unless_zero(load(_FLAG, "frees_resident")):
        code.release(OWN_TILE.lock + FREE[Travel.RESIDENT])
    load(_ORDER, "next")
    code.release(OWN_TILE.lock + DONE)
    code.release(OWN_TILE.lock + FREE[Travel.IN])
    code.jump("j #.Lpiece")
    orders = f".section {_ORDERS_SECTION}", f"{ORDERS}: .zero {2 * order_size(kinds)}"
    return "\n".join([f".globl {ORDERS}, {_ENTRY}", *code.lines, *orders])


def _pass_arguments(code: Bundles, call: Call) -> None:
    code.compute("mov", _ARGUMENT, _ORDER)
    code.compute("mova", "m0", f"#{4 * len(Order._fields)}")
    code.add(f"padda [{_ARGUMENT}], m0")
    for place in (place for places in call.arguments for place in places):
        code.load(place if isinstance(place, str) else SCRATCH, f"[{_ARGUMENT}], #4")
        if isinstance(place, int):
            code.store(SCRATCH, f"[sp, #{place}]")
