"""Addresses and indices as sums of multiples of other values, modulo 2**32."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from aieplug.compiler.ir.folding import FoldingBuilder
from aieplug.compiler.ir.types import I32
from aieplug.compiler.ir.values import Constant, Instruction, Value

_MAY_BE_LINEAR = {"add", "ptradd", "or", "sub", "mul", "shl", "xor", "trunc", "freeze"}


def _wrapped(number: int) -> int:
    return (number + (1 << 31)) % (1 << 32) - (1 << 31)


@dataclass(frozen=True)
class Linear:
    terms: Mapping[Value, int]  # no factor is zero
    constant: int = 0

    @classmethod
    def sum(cls, parts: Iterable[tuple["Linear", int]], constant: int = 0) -> "Linear":
        terms: dict[Value, int] = {}
        for part, scale in parts:
            constant += part.constant * scale
            for value, factor in part.terms.items():
                terms[value] = _wrapped(terms.get(value, 0) + factor * scale)
        return cls({value: factor for value, factor in terms.items() if factor}, _wrapped(constant))

    def __add__(self, other: "Linear | int") -> "Linear":
        if isinstance(other, int):
            return Linear(self.terms, _wrapped(self.constant + other))
        return Linear.sum([(self, 1), (other, 1)])

    def __sub__(self, other: "Linear") -> "Linear":
        return Linear.sum([(self, 1), (other, -1)])

    def __mul__(self, scale: int) -> "Linear":
        return Linear.sum([(self, scale)])

    def substituted(self, values: Mapping[Value, "Linear"]) -> "Linear":
        parts = [(values.get(value) or atom(value), k) for value, k in self.terms.items()]
        return Linear.sum(parts, self.constant)

    @property
    def variable_part(self) -> frozenset[tuple[Value, int]]:
        """Equal for two sums that are a constant apart."""
        return frozenset(self.terms.items())

    @property
    def base(self) -> Value | None:
        """The pointer to which the rest is an offset, if there is just one."""
        pointers = [value for value in self.terms if value.type.is_pointer]
        return pointers[0] if len(pointers) == 1 and self.terms[pointers[0]] == 1 else None

    def build(self, builder: FoldingBuilder) -> Value:
        """Compute it, as a 32-bit integer."""
        total: Value = Constant(I32, self.constant)
        for value, factor in self.terms.items():
            word = builder.cast("ptrtoint" if value.type.is_pointer else "trunc", value, I32)
            term = builder.apply("mul", word, abs(factor))
            total = builder.apply("add" if factor > 0 else "sub", total, term)
        return total


def atom(value: Value) -> Linear:
    return Linear({value: 1})


def linear_parts(it: Instruction) -> tuple[int, list[tuple[Value, int]]] | None:
    """The instruction as a constant plus multiples of its operands, if it is that."""
    if it.op not in _MAY_BE_LINEAR or it.type.lanes or it.type.is_float or it.type.bits == 1:
        return None
    match "add" if "disjoint" in it.flags else it.op, it.operands:
        case "add" | "ptradd", [a, b]:
            return 0, [(a, 1), (b, 1)]
        case "sub", [a, b]:
            return 0, [(a, 1), (b, -1)]
        case "mul", [a, Constant(signed=scale)] | [Constant(signed=scale), a]:
            return 0, [(a, scale)]
        case "shl", [a, Constant(bits=amount)] if amount < it.type.bits:
            return 0, [(a, 1 << amount)]
        case "xor", [a, Constant(signed=-1)]:
            return -1, [(a, -1)]
        case "trunc" | "freeze", [a]:
            return 0, [(a, 1)]
    return None


def expanded(value: Value, form_of: Callable[[Value], Linear]) -> Linear:
    """A value as a sum, given a way to get those of its operands."""
    if isinstance(value, Constant):
        return Linear({}, _wrapped(value.signed))
    parts = linear_parts(value) if isinstance(value, Instruction) else None
    if parts is None or value.type.bits < I32.bits:
        return atom(value)
    return Linear.sum([(form_of(operand), scale) for operand, scale in parts[1]], parts[0])
