"""Gives every variable a register, spilling until they fit."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import reduce
from operator import or_

from aieplug.compiler.backend.machine.code import Function, Kind, Op, Reg, Slot, Var
from aieplug.compiler.backend.machine.target import Target
from aieplug.compiler.backend.registers.liveness import Liveness
from aieplug.compiler.backend.registers.spiller import Spiller
from aieplug.errors import CompileError

_FAR = 128  # points: lifetimes this far apart seldom hinder each other's scheduling


def allocate(function: Function) -> None:
    while True:
        problem, names, homeless = _Problem(function), dict[Var, str](), list[Var]()
        plans = [(problem.by_start, True), (problem.by_start, False), (problem.by_worth, False)]
        for variables in problem.files.values():
            for rank, spread in plans:
                found, left = problem.colour(variables, rank, spread)
                if not left:
                    break
            names |= found
            homeless += left
        if not homeless:
            break
        problem.spill(homeless)
    for block in function.blocks:
        ops = (assign(function.target, op, names) for op in block.ops if op.kind != Kind.UNDEFINED)
        block.ops = [
            op for op in ops if not (op.is_copy and op.operands["dst"] == op.operands["a"])
        ]


def assign(target: Target, op: Op, names: Mapping[Var, str]) -> Op:
    return op.but(
        {
            role: target.part(names[value.var], value.first, value.length)
            for role, value in op.operands.items()
            if isinstance(value, Reg)
        }
    )


class _Problem:
    def __init__(self, function: Function) -> None:
        self._function, self._target = function, function.target
        self._life, self._spiller = Liveness(function), Spiller(function)
        self._masks = {var: self._life.masks(var) for var in self._life.weights}
        self._whole = {var: reduce(or_, masks) for var, masks in self._masks.items()}
        self.files: defaultdict[str, list[Var]] = defaultdict(list)
        for var in self._masks:
            self.files[var.file].append(var)
        self._partners: defaultdict[Var, list[Var]] = defaultdict(list)
        for op in function.ops():
            if op.is_copy:
                a, b = op.reg("dst").var, op.reg("a").var
                self._partners[a].append(b)
                self._partners[b].append(a)

    def by_worth(self, var: Var) -> float:
        cheapness = 4 if self._spiller.recipe(var) else 1
        return -self._life.weights[var] / cheapness / self._whole[var].bit_count()

    def by_start(self, var: Var) -> float:
        return (self._whole[var] & -self._whole[var]).bit_length()

    def colour(
        self, variables: list[Var], rank: Callable[[Var], float], spread: bool
    ) -> tuple[dict[Var, str], list[Var]]:
        """The registers, and the variables that found none. `spread` delays each one's reuse."""
        target, names, homeless = self._target, dict[Var, str](), []
        busy: defaultdict[str, int] = defaultdict(int)
        used: set[str] = set()
        for var in sorted(
            variables, key=lambda x: (not x.pinned, x.spillable and not spread, rank(x))
        ):
            free = [name for name in target.in_order(var.allowed) if self._is_free(var, name, busy)]
            if not free:
                homeless.append(var)
                continue
            hinted = [
                name for each in self._partners[var] if (name := names.get(each)) and name in free
            ]
            cheap = (
                hinted
                or [name for name in free if name in used or not target.is_preserved(name)]
                or free[:1]
            )
            start = int(self.by_start(var))
            window = (1 << start) - (1 << max(0, start - _FAR)) if spread else 0
            name = min(cheap, key=lambda x: max(busy[unit] & window for unit in target.units[x]))
            names[var] = name
            used.add(name)
            for unit, mask in zip(target.units[name], self._masks[var], strict=True):
                busy[unit] |= mask
        return names, homeless

    def _is_free(self, var: Var, name: str, busy: defaultdict[str, int]) -> bool:
        clobbered, written = self._life.clobbered, self._life.written
        for index, (unit, mask) in enumerate(
            zip(self._target.units[name], self._masks[var], strict=True)
        ):
            if busy[unit] & mask or clobbered[unit] & mask & ~written[var.cell + index]:
                return False
        return True

    def spill(self, homeless: list[Var]) -> None:
        victims = dict.fromkeys(each if each.spillable else self._rival(each) for each in homeless)
        slots: dict[Var, Slot | None] = {}
        tenancies: dict[Slot, tuple[str, int]] = {}
        for var in victims:
            if self._spiller.recipe(var):
                slots[var] = None
                continue
            kind, mask = var.whole.kind, self._whole[var]
            vacant = (
                slot for slot, (own, busy) in tenancies.items() if own == kind and not busy & mask
            )
            slot = slots[var] = next(vacant, None) or self._spiller.new_slot(var)
            tenancies[slot] = kind, tenancies.get(slot, (kind, 0))[1] | mask
        for block in self._function.blocks:
            block.ops = self._spiller.rewrite(block.ops, slots)
        self._function.remove_dead_code()

    def _rival(self, needy: Var) -> Var:
        """A pinned variable that is in the way of one that cannot be spilled."""
        units = self._target.units
        wanted = {unit for name in needy.allowed for unit in units[name]}
        for var, mask in self._whole.items():
            in_the_way = var.pinned and not wanted.isdisjoint(units[var.pinned])
            if in_the_way and var.spillable and mask & self._whole[needy]:
                return var
        raise CompileError(
            f"{self._function.name} needs more {needy.whole.kind} registers than exist"
        )
