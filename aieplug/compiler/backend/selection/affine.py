"""Addresses and indices as sums of IR values: what they point into, and how they are aligned."""

from collections.abc import Mapping
from dataclasses import dataclass

from aieplug.compiler import ir
from aieplug.compiler.backend.machine.words import WORD, wrap

_MOST_TERMS = 6
_EXACT = 1 << WORD
_PASS_POINTERS = ("ptradd", "phi", "select", "freeze")


@dataclass(frozen=True)
class Affine:
    terms: Mapping[ir.Value, int]
    constant: int = 0

    def __add__(self, other: "Affine") -> "Affine":
        terms = dict(self.terms)
        for value, factor in other.terms.items():
            terms[value] = wrap(terms.get(value, 0) + factor)
        kept = {value: factor for value, factor in terms.items() if factor}
        return Affine(kept, wrap(self.constant + other.constant))

    def __mul__(self, scale: int) -> "Affine":
        terms = {value: factor * scale for value, factor in self.terms.items()}
        return Affine({}) + Affine(terms, self.constant * scale)

    def __sub__(self, other: "Affine") -> "Affine":
        return self + other * -1

    def plus(self, constant: int) -> "Affine":
        return Affine(self.terms, wrap(self.constant + constant))

    @property
    def key(self) -> frozenset[tuple[ir.Value, int]]:
        return frozenset(self.terms.items())

    @property
    def base(self) -> ir.Value | None:
        pointers = [value for value in self.terms if value.type.is_pointer]
        return pointers[0] if len(pointers) == 1 and self.terms[pointers[0]] == 1 else None


class AffineAnalysis:
    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._sums: dict[ir.Value, Affine] = {}
        self._residues: dict[ir.Value, tuple[int, int]] = {}

    def __call__(self, value: ir.Value) -> Affine:
        if value not in self._sums:
            found = self._expand(value)
            simple = found is not None and len(found.terms) <= _MOST_TERMS
            self._sums[value] = found if found and simple else Affine({value: 1})
        return self._sums[value]

    def _expand(self, value: ir.Value) -> Affine | None:
        if isinstance(value, ir.Constant):
            return Affine({}, value.signed)
        if not isinstance(value, ir.Instruction) or value.type not in (ir.I32, ir.PTR):
            return None
        match value.op, value.operands:
            case (("add" | "ptradd"), [a, b]):
                return self(a) + self(b)
            case "or", [a, b] if "disjoint" in value.flags:
                return self(a) + self(b)
            case "sub", [a, b]:
                return self(a) - self(b)
            case ("mul", [a, ir.Constant() as b]) | ("mul", [ir.Constant() as b, a]):
                return self(a) * b.signed
            case "shl", [a, ir.Constant() as b]:
                return self(a) * (1 << b.bits % WORD)
            case "xor", [a, ir.Constant(signed=-1)]:
                return (self(a) * -1).plus(-1)
            case "freeze", [a]:
                return self(a)
        return None

    def objects(self, pointer: ir.Value) -> frozenset[ir.Value]:
        """The arguments, globals, stack arrays or unknown pointers that it may come from."""
        found, seen, pending = set(), set(), [pointer]
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if isinstance(value, ir.Instruction) and value.op in _PASS_POINTERS:
                pending += [each for each in value.operands if each.type.is_pointer]
            else:
                found.add(value)
        return frozenset(found)

    def residue(self, total: Affine) -> tuple[int, int]:
        """A power of two, and what is left when the sum is divided by it."""
        modulus, rest = _EXACT, total.constant
        for value, factor in total.terms.items():
            if value not in self._residues:
                self._residues[value] = 1, 0  # in case it depends on itself
                self._residues[value] = self._leaf_residue(value)
            own_modulus, own_rest = self._residues[value]
            modulus, rest = min(modulus, own_modulus * (factor & -factor)), rest + own_rest * factor
        return modulus, rest % modulus

    def _divisor(self, total: Affine) -> int:
        modulus, rest = self.residue(total)
        return rest & -rest or modulus

    def _leaf_residue(self, value: ir.Value) -> tuple[int, int]:
        if isinstance(value, ir.Symbol) and value.name in self._module.globals:
            return self._module.globals[value.name].align or 1, 0
        if isinstance(value, ir.Argument):
            return value.align or 1, 0
        if not isinstance(value, ir.Instruction):
            return 1, 0
        if value.op == "alloca":
            return value.align or 1, 0
        if value.op == "mul":
            a, b = (self._divisor(self(each)) for each in value.operands)
            return min(a * b, _EXACT), 0
        if value.op == "and":
            return max(self._divisor(self(each)) for each in value.operands), 0
        if value.op not in ("phi", "select"):
            return 1, 0
        modulus, rests = _EXACT, list[int]()
        for each in map(self, value.operands[value.op == "select" :]):
            if each.terms.get(value) == 1:
                modulus = min(modulus, self._divisor(each - Affine({value: 1})))
            else:
                own_modulus, rest = self.residue(each)
                modulus, rests = min(modulus, own_modulus), [*rests, rest]
        while len({rest % modulus for rest in rests}) > 1:
            modulus //= 2
        return (modulus, rests[0] % modulus) if rests else (1, 0)
