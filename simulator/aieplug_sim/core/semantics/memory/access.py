"""Addressing, loads and stores."""

import re

from aieplug.errors import NotModelled
from aieplug_sim.core.semantics.registry import Phase, lookup, meaning
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, concatenate, integer, u32, where

_FUSED = r"((?:ups|srs|unpack|pack|conv)\S*)"


def _ratio(conversion: str) -> int:
    """How many times wider its wide side is: 4 for `ups.s32.s8` or `ups.4x`, and 2 for `pack`."""
    numbers = [int(number) for number in re.findall(r"\d+", conversion)] or [2]
    return max(numbers) // min(numbers) if len(numbers) > 1 else numbers[0]


def _walk(op: Operation) -> Value:
    """Count through two or three dimensions, and return the step to the next element."""
    names = op.register("walk").parts
    values = [op.read(part.name) for part in names]
    step, steps, carry = values[0], [], None
    for first in range(0, len(values), 4):
        _, size, jump, count = values[first : first + 4]
        wraps = count >= size
        counted = where(wraps, 0, count + 1)
        op.write(names[first + 3].name, counted if carry is None else where(carry, counted, count))
        carry = wraps if carry is None else carry & wraps
        steps.append((carry, jump))
    for wrapped, jump in reversed(steps):
        step = where(wrapped, step, jump)
    return step


def stride(op: Operation) -> Value:
    return op.read("step") if op.has("step") else _walk(op)


def address(op: Operation) -> Value:
    """The address to use. The pointer moves on if the addressing mode says so."""
    pointer = op.read("ptr")
    if op.has("offset"):
        return pointer + op.read("offset")
    if op.has("step") or op.has("walk"):
        op.write("ptr", pointer + stride(op))
    return pointer


@meaning("padd(?:[abs]|xm)", Phase.ISSUE)
def move_pointer(op: Operation) -> None:
    address(op)


@meaning("v?ld[ab]", Phase.ISSUE)
def load(op: Operation) -> None:
    op.write("dst", op.load(address(op), u32.filling(max(op.bits("dst"), 32))))


@meaning(r"lda\.([su])(\d+)", Phase.ISSUE)
def load_part_word(op: Operation, sign: str, bits: int) -> None:
    op.write("dst", op.load(address(op), integer(bits, sign == "s")))


@meaning(r"vld[ab]\.128", Phase.ISSUE)
def load_half_vector(op: Operation) -> None:
    half = op.load(address(op), u32.filling(128))
    op.write("dst", concatenate([half, half.like(0)]))


@meaning(rf"vld[ab]\.{_FUSED}", Phase.ISSUE)
def load_for_conversion(op: Operation, conversion: str) -> None:
    op.keep("a", op.load(address(op), u32.filling(op.bits("dst") // _ratio(conversion))))


@meaning(rf"vld[ab]\.{_FUSED}")
def convert(op: Operation, conversion: str) -> None:
    phases = lookup(f"v{conversion}")
    if not phases:
        raise NotModelled("this conversion is not modelled")
    phases[Phase.EXECUTE](op)


@meaning(rf"v?st(?:\.s?\d+|\.{_FUSED})?", Phase.ISSUE)
def store_address(op: Operation, *_: object) -> None:
    op.keep("address", address(op))


@meaning("v?st")
def store(op: Operation) -> None:
    op.store(op.read("address"), op.read("src"))


@meaning(r"st\.s(\d+)")
def store_part_word(op: Operation, bits: int) -> None:
    op.store(op.read("address"), op.read("src").astype(integer(bits, False)))


@meaning(r"vst\.128")
def store_half_vector(op: Operation) -> None:
    op.store(op.read("address"), op.read("src")[:4])


class _Diverted(Operation):
    """An operation whose result goes to no register."""

    result_bits: int
    result: Value

    def bits(self, role: str) -> int:
        return self.result_bits if role == "dst" else super().bits(role)

    def write(self, role: str, value: Value, *, sticky: bool = False) -> None:
        if role == "dst":
            self.result = value
        else:
            super().write(role, value, sticky=sticky)


def converted(op: Operation, conversion: str, bits: int) -> Value:
    """A store's `src` after a conversion, whose result is `bits` wide."""
    op.keep("a", op.read("src"))
    diverted = _Diverted(op.pipeline, op.running, op.instruction)
    diverted.result_bits = bits
    convert(diverted, conversion)
    return diverted.result


@meaning(rf"vst\.{_FUSED}")
def convert_and_store(op: Operation, conversion: str) -> None:
    op.store(op.read("address"), converted(op, conversion, op.bits("src") // _ratio(conversion)))
