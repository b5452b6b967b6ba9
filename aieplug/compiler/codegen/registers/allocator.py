"""Gives every variable a register, spilling until they fit."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import takewhile
from operator import or_

from aieplug.compiler.codegen.machine.code import Function, Kind, Op, Reg, Slot, Var
from aieplug.compiler.codegen.machine.target import Target
from aieplug.compiler.codegen.registers.liveness import Liveness
from aieplug.compiler.codegen.registers.spiller import Spiller
from aieplug.errors import CompileError

_FAR = 128  # points: lifetimes this far apart seldom hinder each other's scheduling


def allocate(function: Function) -> None:
    while True:
        problem, names, homeless = _Problem(function), dict[Var, str](), list[Var]()
        for variables in problem.files.values():
            found, left = problem.colour_somehow(variables)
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
        self._clobbering = reduce(or_, self._life.clobbered.values(), 0)
        self.files: defaultdict[str, list[Var]] = defaultdict(list)
        for var in self._masks:
            self.files[var.file].append(var)
        self._partners: defaultdict[Var, list[Var]] = defaultdict(list)
        for op in function.ops():
            if op.is_copy:
                a, b = op.reg("dst").var, op.reg("a").var
                self._partners[a].append(b)
                self._partners[b].append(a)

    def _by_worth(self, var: Var) -> float:
        cheapness = 4 if self._spiller.recipe(var) else 1
        return -self._life.weights[var] / cheapness / self._whole[var].bit_count()

    def _start(self, var: Var) -> int:
        return (self._whole[var] & -self._whole[var]).bit_length()

    def colour_somehow(self, variables: list[Var]) -> tuple[dict[Var, str], list[Var]]:
        """The registers, and the variables that found none."""
        by_start = sorted(variables, key=self._start)
        for spread in (True, False):
            names = dict(takewhile(lambda each: each[1], self._colour(by_start, spread)))
            if len(names) == len(variables):
                return names, []
        names = dict(self._colour(sorted(variables, key=self._by_worth), spread=False))
        return names, [var for var, name in names.items() if not name]

    def _colour(self, variables: list[Var], spread: bool) -> Iterator[tuple[Var, str]]:
        """Each variable with its register, or with "". `spread` delays each register's reuse."""
        target, names = self._target, dict[Var, str]()
        busy: defaultdict[str, int] = defaultdict(int)
        used: set[str] = set()
        for var in sorted(variables, key=lambda x: (not x.pinned, x.spillable and not spread)):
            free = self._free(var, busy)
            if not free:
                yield var, ""
                continue
            hinted = [name for each in self._partners[var] if (name := names.get(each, "")) in free]
            cheap = hinted or [x for x in free if x in used or x not in target.costly] or [free[0]]
            name = self._longest_idle(cheap, self._start(var), busy) if spread else cheap[0]
            names[var] = name
            used.add(name)
            for unit, mask in zip(target.units[name], self._masks[var], strict=True):
                busy[unit] |= mask
            yield var, name

    def _longest_idle(self, names: list[str], point: int, busy: Mapping[str, int]) -> str:
        units, window = self._target.units, (1 << point) - (1 << max(0, point - _FAR))
        return min(names, key=lambda name: max([busy[unit] & window for unit in units[name]]))

    def _free(self, var: Var, busy: Mapping[str, int]) -> Sequence[str]:
        units, clobbered = self._target.units, self._life.clobbered
        names = self._target.in_order(var.allowed)
        for part, mask in enumerate(self._masks[var]):
            names = [name for name in names if not busy[units[name][part]] & mask]
            if exposed := mask & self._clobbering & ~self._life.written[var.cell + part]:
                names = [name for name in names if not clobbered[units[name][part]] & exposed]
        return names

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
