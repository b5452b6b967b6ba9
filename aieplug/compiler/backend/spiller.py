"""Keeps variables out of registers between their uses: in the stack, or made again each time."""

from collections.abc import Mapping, Sequence

from aieplug.compiler.backend import moves
from aieplug.compiler.backend.machine import Function, Kind, Op, Reg, Slot, Var

_RECIPE_DEPTH = 2  # a broadcast of a constant


class Spiller:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._definitions: dict[Var, list[Op]] = {}
        for op in function.ops():
            for reg in op.definitions():
                self._definitions.setdefault(reg.var, []).append(op)

    def recipe(self, var: Var, depth: int = _RECIPE_DEPTH) -> Op | None:
        """The instruction that can make it again from nothing."""
        ops = self._definitions.get(var, [])
        if len(ops) != 1 or not depth:
            return None
        [op] = ops
        if op.kind != Kind.PLAIN or op.modes or op.memory or op.outputs != ("dst",):
            return None
        if op.reg("dst") != var.whole or any(
            self.recipe(x.var, depth - 1) is None for x in op.uses()
        ):
            return None
        return op

    def new_slot(self, var: Var) -> Slot:
        size = moves.cell_bytes(var.whole) * var.size
        align = min(size, self._function.target.convention.stack_alignment)
        return self._function.add_slot(size, align)

    def save(self, reg: Reg, slot: Slot, store: bool = True, into: Reg | None = None) -> list[Op]:
        offset = reg.first * moves.cell_bytes(reg)
        return moves.transfers(self._function, into or reg, slot, offset, store)

    def rewrite(self, ops: Sequence[Op], spilled: Mapping[Var, Slot | None]) -> list[Op]:
        """`ops` without the spilled variables. Those that have no slot have recipes."""
        result: list[Op] = []
        for op in ops:
            regs = {
                role: x
                for role, x in op.operands.items()
                if isinstance(x, Reg) and x.var in spilled
            }
            made = self._rewrite(op, regs, spilled) if regs else [op]
            for each in made:
                each.line = op.line
            result += made
        return result

    def _rewrite(
        self, op: Op, regs: Mapping[str, Reg], spilled: Mapping[Var, Slot | None]
    ) -> list[Op]:
        if "dst" in regs and (op.kind == Kind.UNDEFINED or spilled[regs["dst"].var] is None):
            return []
        if op.is_copy and len(regs) == 1:
            [(role, reg)] = regs.items()
            if slot := spilled[reg.var]:
                return self.save(reg, slot, role == "dst", op.reg("a" if role == "dst" else "dst"))
        before, after, renamed = [], [], {}
        for reg in dict.fromkeys(regs.values()):
            roles = [role for role in regs if regs[role] == reg]
            names = frozenset.intersection(*(op.classes[role] for role in roles))
            own, slot = self._function.new(names, spillable=False), spilled[reg.var]
            if slot is None:
                remade, own = self._remake(reg, names)
                before += remade
            elif not set(roles).isdisjoint(op.inputs):
                before += self.save(reg, slot, False, own)
            if slot and not set(roles).isdisjoint(op.outputs):
                after += self.save(reg, slot, True, own)
            renamed.update(dict.fromkeys(roles, own))
        return [*before, op.but(renamed), *after]

    def _remake(self, reg: Reg, names: frozenset[str]) -> tuple[list[Op], Reg]:
        [op], target = self._definitions[reg.var], self._function.target
        allowed = target.narrow(op.classes["dst"], reg.first, reg.length, names)
        whole = self._function.new(allowed, spillable=False)
        ops, renamed = [], {"dst": whole}
        for role in op.inputs:
            if isinstance(source := op.operands[role], Reg):
                earlier, renamed[role] = self._remake(source, op.classes[role])
                ops += earlier
        return [*ops, op.but(renamed)], Reg(whole.var, reg.first, reg.length)
