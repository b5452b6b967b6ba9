"""Keeps variables out of registers between their uses: in the stack, or made again each time."""

from collections.abc import Iterable, Mapping, Sequence

from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import Function, Kind, Op, Reg, Slot, Var

_RECIPE_DEPTH = 2  # a broadcast of a constant


class Spiller:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._definitions: dict[Var, list[Op]] = {}
        for op in function.ops():
            for reg in op.definitions():
                self._definitions.setdefault(reg.var, []).append(op)

    @property
    def variables(self) -> Iterable[Var]:
        """All that the function writes."""
        return self._definitions.keys()

    def is_settled(self, var: Var) -> bool:
        """Whether it is written in one place, and may be kept for as long as anyone likes."""
        return len(self._definitions.get(var, ())) == 1 and not var.pinned

    def origin(self, var: Var) -> Op | None:
        """Its only definition, if running that again would give the same value."""
        match self._definitions.get(var):
            case [Op(kind=Kind.PLAIN, memory=None, outputs=("dst",)) as op]:
                return op if not op.modes and op.reg("dst") == var.whole else None
        return None

    def recipe(self, var: Var, depth: int = _RECIPE_DEPTH) -> Op | None:
        """The instruction that can make it again from nothing."""
        op = self.origin(var) if depth else None
        return op if op and all(self.recipe(each.var, depth - 1) for each in op.uses()) else None

    def new_slot(self, var: Var) -> Slot:
        size = moves.cell_bytes(var.whole) * var.size
        align = min(size, self._function.target.convention.stack_alignment)
        return self._function.add_slot(size, align)

    def save(self, reg: Reg, slot: Slot, store: bool = True, into: Reg | None = None) -> list[Op]:
        offset = reg.first * moves.cell_bytes(reg)
        return moves.transfers(self._function, into or reg, slot, offset, store)

    def rewrite(
        self, ops: Sequence[Op], spilled: Mapping[Var, Slot | None], deep: bool = True
    ) -> list[Op]:
        """`ops` without the spilled. One with no slot is remade, with its inputs if `deep`."""
        result: list[Op] = []
        for op in ops:
            regs = {
                role: x
                for role, x in op.operands.items()
                if isinstance(x, Reg) and x.var in spilled
            }
            made = self._rewrite(op, regs, spilled, deep) if regs else [op]
            for each in made:
                each.line = op.line
            result += made
        return result

    def _rewrite(
        self, op: Op, regs: Mapping[str, Reg], spilled: Mapping[Var, Slot | None], deep: bool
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
                remade, own = self._remake(reg, names, deep)
                before += remade
            elif not set(roles).isdisjoint(op.inputs):
                before += self.save(reg, slot, False, own)
            if slot and not set(roles).isdisjoint(op.outputs):
                after += self.save(reg, slot, True, own)
            renamed.update(dict.fromkeys(roles, own))
        return [*before, op.but(renamed), *after]

    def _remake(self, reg: Reg, names: frozenset[str], deep: bool) -> tuple[list[Op], Reg]:
        [op], target = self._definitions[reg.var], self._function.target
        allowed = target.narrow(op.classes["dst"], reg.first, reg.length, names)
        whole = self._function.new(allowed, spillable=False)
        ops, renamed = [], {"dst": whole}
        for role in op.inputs:
            if deep and isinstance(source := op.operands[role], Reg):
                earlier, renamed[role] = self._remake(source, op.classes[role], deep)
                ops += earlier
        return [*ops, op.but(renamed)], Reg(whole.var, reg.first, reg.length)
