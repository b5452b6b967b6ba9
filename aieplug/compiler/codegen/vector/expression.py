"""Vector IR written as Python expressions. The instructions belong to no block."""

from collections.abc import Sequence
from dataclasses import dataclass

from aieplug.compiler.ir import (
    Block,
    Builder,
    Constant,
    ConstantVector,
    Instruction,
    Type,
    Value,
    integer,
)
from aieplug.compiler.ir.intrinsics import Shift


def builder() -> Builder:
    return Builder(Block())


def operation(value: Value) -> str:
    """An opcode, the family of an intrinsic, or nothing for what is not an instruction."""
    return (value.intrinsic or value.op) if isinstance(value, Instruction) else ""


def operands(value: Value) -> list[Value]:
    return value.operands if isinstance(value, Instruction) else []


@dataclass(frozen=True)
class Lanes:
    value: Value

    @property
    def bits(self) -> int:
        return self.value.type.bits

    def _other(self, other: "Lanes | int") -> Value:
        return Constant(self.value.type, other) if isinstance(other, int) else other.value

    def like(self, bits: int) -> "Lanes":
        return Lanes(self._other(bits))

    def apply(self, op: str, other: "Lanes | int", *flags: str) -> "Lanes":
        return Lanes(builder().binary(op, self.value, self._other(other), flags))

    def call(self, name: str, *others: "Lanes | int") -> "Lanes":
        return Lanes(builder().intrinsic(name, self.value, *map(self._other, others)))

    def compare(self, predicate: str, other: "Lanes | int") -> "Lanes":
        return Lanes(builder().compare(predicate, self.value, self._other(other)))

    def __add__(self, other: "Lanes | int") -> "Lanes":
        return self.apply("add", other)

    def __sub__(self, other: "Lanes | int") -> "Lanes":
        return self.apply("sub", other)

    def __mul__(self, other: "Lanes | int") -> "Lanes":
        return self.apply("mul", other)

    def __and__(self, other: "Lanes | int") -> "Lanes":
        return self.apply("and", other)

    def __or__(self, other: "Lanes | int") -> "Lanes":
        return self.apply("or", other)

    def __xor__(self, other: "Lanes | int") -> "Lanes":
        return self.apply("xor", other)

    def __lshift__(self, other: "Lanes | int") -> "Lanes":
        return self.apply("shl", other)

    def __rshift__(self, other: "Lanes | int") -> "Lanes":
        return self.apply("lshr", other)

    def __invert__(self) -> "Lanes":
        return self ^ -1

    def __neg__(self) -> "Lanes":
        return self.like(0) - self

    def __lt__(self, other: "Lanes | int") -> "Lanes":
        return self.compare("slt", other)

    def __ge__(self, other: "Lanes | int") -> "Lanes":
        return self.compare("sge", other)

    def where(self, mask: "Lanes", other: "Lanes | int") -> "Lanes":
        """`other` in the lanes of the mask, and this elsewhere."""
        return Lanes(builder().select(mask.value, self._other(other), self.value))

    def negated(self, mask: "Lanes") -> "Lanes":
        return self.where(mask, -self)

    def cast(self, op: str, element: Type) -> "Lanes":
        return Lanes(builder().cast(op, self.value, element.vector(self.value.type.lanes)))

    def view(self, element: Type) -> "Lanes":
        """The same bits in lanes of another type."""
        value = self.value
        type = element.vector(value.type.total_bits // element.bits)
        if isinstance(value, Constant) and element.bits == self.bits:
            return Lanes(Constant(type, value.bits))
        return Lanes(builder().cast("bitcast", value, type))

    def raw(self) -> "Lanes":
        return self.view(integer(self.bits))

    def resized(self, bits: int, signed: bool = False) -> "Lanes":
        value, type = self.value, integer(bits, self.value.type.lanes)
        if isinstance(value, Constant):
            return Lanes(Constant(type, value.signed if signed else value.bits))
        if isinstance(value, ConstantVector) and bits < self.bits:
            return Lanes(ConstantVector(type, value.lanes))
        return Lanes(builder().resize(value, type, signed))

    def picked(self, indices: Sequence[int], other: "Lanes | None" = None) -> "Lanes":
        return Lanes(builder().shuffle(self.value, other.value if other else None, indices))

    def part(self, bits: int, index: int) -> "Lanes":
        """One field of each lane, counting from the lowest."""
        value, each = self.value, self.bits // bits
        if isinstance(value, Constant):
            return Lanes(Constant(integer(bits, value.type.lanes), value.bits >> bits * index))
        return self.view(integer(bits)).picked(range(index, each * value.type.lanes, each))

    def paired(self, high: "Lanes") -> "Lanes":
        """Lanes twice as wide, with these as their low halves."""
        lanes = self.value.type.lanes
        indices = [lane + half * lanes for lane in range(lanes) for half in (0, 1)]
        return self.picked(indices, high).view(integer(2 * self.bits))

    def shifted(self, shift: Shift, amount: "Lanes | int") -> "Lanes":
        return Lanes(shift.call(builder(), self.value, self._other(amount)))

    def splat(self, lanes: int) -> "Lanes":
        return Lanes(builder().splat(self.value, lanes))
