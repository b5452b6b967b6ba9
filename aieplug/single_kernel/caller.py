"""The loop on a core that waits for a piece, calls the kernel on it, and hands it back.

All that varies comes with the piece, as its order, so one program serves every size and value.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from aieplug.arch.isa import load_isa
from aieplug.design.linking import CONVENTIONS, Library, ObjectFile, Program, assemble_object, link
from aieplug.design.linking.convention import Kind
from aieplug.design.memory import rounded
from aieplug.log import layout
from aieplug.single_kernel.memory import Travel

ORDERS = "__orders"  # room for two
# Locks. These count the pieces that have arrived and that may leave, and the resident arrays.
FULL, DONE, RESIDENT_FULL = range(3)
# These count free buffers. Each kind has its own, so that none waits longer than it must.
FREE = {travel: lock for lock, travel in enumerate(Travel, 3)}
_OWN_LOCKS = 48  # as a core numbers them
_ENTRY = "__call_for_each_piece"
_LOAD_LATENCY = 7


class Order(NamedTuple):
    """Words. Those of the kernel's arguments follow."""

    next: int  # the address of the next piece's order
    takes_resident: int  # the arrays that all pieces share arrive before the first
    frees_resident: int
    takes_room: int  # for arrays that only leave
    has_work: int  # the last round may not have a piece for every core
    log: int
    log_size: int


def order_size(kinds: Sequence[Kind]) -> int:
    return 4 * (len(Order._fields) + len(kinds) + kinds.count("pair"))


def logs(program: Program) -> bool:
    return layout.STATE_VARIABLE in program.symbols


@lru_cache(64)
def linked(
    objects: tuple[ObjectFile, ...],
    function: str,
    kinds: tuple[Kind, ...],
    library: Library | None,
    stack_size: int | None,
) -> Program:
    isa = objects[0].isa

    def program(with_log: bool) -> Program:
        text = _assembly(isa, function, kinds, with_log)
        caller = assemble_object(text, load_isa(isa), "the single-kernel flow")
        return link([caller, *objects], _ENTRY, library=library, stack_size=stack_size)

    silent = program(with_log=False)
    return program(with_log=True) if logs(silent) else silent


def _assembly(isa: str, function: str, kinds: Sequence[Kind], with_log: bool) -> str:
    convention = CONVENTIONS[isa]
    call = convention.call(kinds)
    frame = rounded(call.stack_bytes, convention.stack_alignment)
    delay = load_isa(isa).branch_delay

    def jump(text: str, *last: str) -> list[str]:
        return [text, *["nop"] * (delay - len(last)), *last]

    def fields(**registers: str) -> list[str]:
        loads = [f"lda {r}, [p6, #{4 * Order._fields.index(x)}]" for x, r in registers.items()]
        return [*loads, *["nop"] * (_LOAD_LATENCY - 1)]

    def unless_zero(flag: str, *lines: str) -> list[str]:
        return [*fields(**{flag: "r1"}), *jump(f"jz r1, #.L{flag}"), *lines, *_label(f".L{flag}")]

    arguments = ["mov p7, p6", f"mova m0, #{4 * len(Order._fields)}", "padda [p7], m0"]
    for place in (place for places in call.arguments for place in places):
        if isinstance(place, str):
            arguments.append(f"lda {place}, [p7], #4")
        else:
            arguments += ["lda r24, [p7], #4", *["nop"] * _LOAD_LATENCY, f"st r24, [sp, #{place}]"]
    # A kernel may leave other modes behind, and a piece must not depend on the one before.
    modes = "mova r24, #0", "movx crRnd, r24", "movx crSat, r24"
    start_log = [*fields(log="p0", log_size="r0"), *jump(f"jl #{layout.START_FUNCTION}")]
    lines = [
        *(".bss", f"{ORDERS}: .zero {2 * order_size(kinds)}", f".globl {ORDERS}, {_ENTRY}"),
        *(".text", f"{_ENTRY}:", f"movxm p6, #{ORDERS}"),
        *([f"{convention.stack_adder} [sp], #{frame}"] if frame else []),
        *_label(".Lpiece"),
        *_lock("acq", FULL),
        *unless_zero("takes_resident", *_lock("acq", RESIDENT_FULL)),
        *unless_zero("takes_room", *_lock("acq", FREE[Travel.OUT])),
        *(start_log if with_log else []),
        *unless_zero(
            "has_work", *arguments, *modes, *jump(f"jl #{function}", "event #0"), "event #1"
        ),
        *unless_zero("frees_resident", *_lock("rel", FREE[Travel.RESIDENT])),
        *fields(next="p6"),
        *_lock("rel", DONE),
        *_lock("rel", FREE[Travel.IN]),
        *jump("j #.Lpiece"),
    ]
    return "\n".join(lines)


def _label(name: str) -> list[str]:
    return [".p2align 4", f"{name}:"]


def _lock(mnemonic: str, lock: int) -> list[str]:
    """Memory is left alone for a while after it, as compilers leave it."""
    value = -1 if mnemonic == "acq" else 1
    return [f"mova r0, #{value}", f"{mnemonic} #{_OWN_LOCKS + lock}, r0", *["nop"] * 3]
