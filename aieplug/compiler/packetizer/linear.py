"""Addresses and indices as sums of multiples of other values, modulo 2**32."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from aieplug.compiler import ir
from aieplug.compiler.packetizer.folding import FoldingBuilder


def _wrapped(number: int) -> int:
    return ir.Constant(ir.I32, number).signed


@dataclass(frozen=True, eq=False)
class Linear:
    constant: int
    terms: Mapping[ir.Value, int]  # no coefficient is zero

    @classmethod
    def sum(cls, constant: int, parts: Iterable[tuple["Linear", int]]) -> "Linear":
        terms: dict[ir.Value, int] = {}
        for part, scale in parts:
            constant += part.constant * scale
            for value, coefficient in part.terms.items():
                terms[value] = _wrapped(terms.get(value, 0) + coefficient * scale)
        return cls(_wrapped(constant), {value: k for value, k in terms.items() if k})

    def plus(self, other: "Linear | int", scale: int = 1) -> "Linear":
        addend = Linear(other, {}) if isinstance(other, int) else other
        return Linear.sum(0, [(self, 1), (addend, scale)])

    def times(self, scale: int) -> "Linear":
        return Linear.sum(0, [(self, scale)])

    def substituted(self, values: Mapping[ir.Value, "Linear"]) -> "Linear":
        parts = [(values.get(value) or atom(value), k) for value, k in self.terms.items()]
        return Linear.sum(self.constant, parts)

    @property
    def variable_part(self) -> frozenset[tuple[ir.Value, int]]:
        return frozenset(self.terms.items())

    def build(self, builder: FoldingBuilder) -> ir.Value:
        """Compute it, as a 32-bit integer."""
        total: ir.Value = ir.Constant(ir.I32, self.constant)
        for value, coefficient in self.terms.items():
            word = builder.cast("ptrtoint" if value.type.is_pointer else "trunc", value, ir.I32)
            term = builder.apply("mul", word, abs(coefficient))
            total = builder.apply("add" if coefficient > 0 else "sub", total, term)
        return total


def atom(value: ir.Value) -> Linear:
    return Linear(0, {value: 1})


def linear_parts(it: ir.Instruction) -> tuple[int, list[tuple[ir.Value, int]]] | None:
    """The instruction as a constant plus multiples of its operands, if it is that."""
    if it.type.lanes or it.type.is_float or it.type.bits == 1:
        return None
    match it.op, it.operands:
        case "add" | "ptradd", [a, b]:
            return 0, [(a, 1), (b, 1)]
        case "sub", [a, b]:
            return 0, [(a, 1), (b, -1)]
        case "mul", [a, ir.Constant(signed=scale)] | [ir.Constant(signed=scale), a]:
            return 0, [(a, scale)]
        case "shl", [a, ir.Constant(bits=amount)] if amount < it.type.bits:
            return 0, [(a, 1 << amount)]
        case "xor", [a, ir.Constant(signed=-1)]:
            return -1, [(a, -1)]
        case "trunc", [a]:
            return 0, [(a, 1)]
    return None
