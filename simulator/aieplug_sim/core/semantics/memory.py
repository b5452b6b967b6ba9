"""Addressing, loads and stores."""

from aieplug.errors import NotModelled

from ...jit.types import integer, u32
from ...jit.vector import Value, concatenate, where
from ..operation import Operation
from .registry import Phase, lookup, meaning

# Such as `ups.s32.s8`: the operation, then the lanes of its result and of its source.
_FUSED = r"((?:ups|srs|unpack|pack|conv)\.[a-z]+(\d+)\.[a-z]+(\d+))"


def _walk(op: Operation) -> Value:
    """Count through two or three dimensions, and return the step to the next element."""
    step = op.read_parts("walk")[0]
    names, values = op.register("walk").parts, op.read_parts("walk")
    steps, carry = [], None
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


def address(op: Operation) -> Value:
    """The address to use. The pointer moves on if the addressing mode says so."""
    pointer = op.read("ptr")
    if op.has("offset"):
        return pointer + op.read("offset")
    if op.has("step"):
        op.write("ptr", pointer + op.read("step"))
    elif op.has("walk"):
        op.write("ptr", pointer + _walk(op))
    return pointer


@meaning("padd[abs]", Phase.ISSUE)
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
def load_for_conversion(op: Operation, _: str, result_bits: int, source_bits: int) -> None:
    op.keep("a", op.load(address(op), u32.filling(op.bits("dst") * source_bits // result_bits)))


@meaning(rf"vld[ab]\.{_FUSED}")
def convert(op: Operation, conversion: str, *_: int) -> None:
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


class _IntoMemory(Operation):
    """An operation whose `dst` is the memory that its instruction addresses."""

    stored_bits: int

    def bits(self, role: str) -> int:
        return self.stored_bits if role == "dst" else super().bits(role)

    def write(self, role: str, value: Value, *, sticky: bool = False) -> None:
        if role == "dst":
            self.store(self.read("address"), value)
        else:
            super().write(role, value, sticky=sticky)


@meaning(rf"vst\.{_FUSED}")
def convert_and_store(op: Operation, conversion: str, result_bits: int, source_bits: int) -> None:
    op.keep("a", op.read("src"))
    storing = _IntoMemory(op.pipeline, op.running, op.instruction)
    storing.stored_bits = op.bits("src") * result_bits // source_bits
    convert(storing, conversion)
