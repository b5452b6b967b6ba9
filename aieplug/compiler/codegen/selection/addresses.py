"""Addresses and indices as sums of IR values: what they point into, and how they are aligned."""

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine.words import WORD
from aieplug.compiler.ir.linear import Linear, atom, expanded

_MOST_TERMS = 6
_EXACT = 1 << WORD
_PASS_POINTERS = ("ptradd", "phi", "select", "freeze")


class Addresses:
    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._sums: dict[ir.Value, Linear] = {}
        self._residues: dict[ir.Value, tuple[int, int]] = {}

    def __call__(self, value: ir.Value) -> Linear:
        if value not in self._sums:
            is_word = isinstance(value, ir.Constant) or value.type in (ir.I32, ir.PTR)
            found = expanded(value, self) if is_word else atom(value)
            self._sums[value] = found if len(found.terms) <= _MOST_TERMS else atom(value)
        return self._sums[value]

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

    def residue(self, total: Linear) -> tuple[int, int]:
        """A power of two, and what is left when the sum is divided by it."""
        modulus, rest = _EXACT, total.constant
        for value, factor in total.terms.items():
            if value not in self._residues:
                self._residues[value] = 1, 0  # in case it depends on itself
                self._residues[value] = self._leaf_residue(value)
            own_modulus, own_rest = self._residues[value]
            modulus, rest = min(modulus, own_modulus * (factor & -factor)), rest + own_rest * factor
        return modulus, rest % modulus

    def _divisor(self, total: Linear) -> int:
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
                modulus = min(modulus, self._divisor(each - atom(value)))
            else:
                own_modulus, rest = self.residue(each)
                modulus, rests = min(modulus, own_modulus), [*rests, rest]
        while len({rest % modulus for rest in rests}) > 1:
            modulus //= 2
        return (modulus, rests[0] % modulus) if rests else (1, 0)
