"""Peano's calling convention, which all our code follows. The facts are from llvm-aie.

The stack grows upwards: a function adds its frame to `sp`, and reaches it at negative offsets.
`lr` holds the return address. Integers narrower than a word are widened by the caller, and a
float or a bfloat16 travels as its bits, in the low end of a scalar register. Peano expects the
arithmetic helpers that it calls itself, such as `__mulsf3`, to leave vector registers unchanged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# A word is any scalar of up to 32 bits. A pair is one of 64, low word first.
Kind = Literal["pointer", "word", "pair"]
# A register's name, or an offset from the `sp` of the call.
Place = str | int

POINTER_REGISTERS = tuple(f"p{number}" for number in range(6))
SCALAR_REGISTERS = tuple(f"r{number}" for number in range(8))
SCRATCH_PREFIX = "aieplug_scratch"  # of a variable whose value never matters
_WORDS = {"pointer": 1, "word": 1, "pair": 2}


@dataclass(frozen=True, slots=True)
class Call:
    result: tuple[Place, ...]
    arguments: tuple[tuple[Place, ...], ...]  # a place for each word
    stack_bytes: int  # which the caller keeps free at the top of its frame


@dataclass(frozen=True, slots=True)
class Convention:
    callee_saved: tuple[str, ...]  # all others, and every vector register, are the caller's to save
    stack_alignment: int
    stack_adder: str  # the mnemonic of `... [sp], #bytes`

    def call(self, arguments: Sequence[Kind], result: Kind | None = None) -> Call:
        """The result takes its registers first: `int f(int a)` has `a` in r1, `void f(int)` r0."""
        pointers, scalars = list(POINTER_REGISTERS), list(SCALAR_REGISTERS)
        places: list[tuple[Place, ...]] = []
        stack = 0
        for kind in [result, *arguments] if result else arguments:
            free, words = pointers if kind == "pointer" else scalars, _WORDS[kind]
            if len(free) >= words:
                places.append(tuple(free.pop(0) for _ in range(words)))
            else:
                stack += 4 * words
                places.append(tuple(4 * word - stack for word in range(words)))
        return Call(places.pop(0) if result else (), tuple(places), stack)


def _saved(first: int) -> tuple[str, ...]:
    return (*(f"r{number}" for number in range(first, first + 8)), "p6", "p7")


CONVENTIONS = {
    "aie2": Convention(_saved(16), stack_alignment=32, stack_adder="paddb"),
    "aie2p": Convention(_saved(8), stack_alignment=64, stack_adder="paddxm"),
}
