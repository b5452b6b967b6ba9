"""Removes copies, by making one variable a part of another."""

from collections import defaultdict

from aieplug.compiler.codegen.machine.code import Function, Kind, Op, Reg, Var
from aieplug.compiler.codegen.machine.target import Names
from aieplug.compiler.codegen.registers.liveness import Liveness


def coalesce(function: Function, *kinds: Kind) -> None:
    _Coalescer(function).run(kinds)


class _Coalescer:
    def __init__(self, function: Function) -> None:
        self._function, self._target = function, function.target
        self._life = Liveness(function)
        self._merged: dict[Var, Reg] = {}
        self._pinned: defaultdict[str, set[int]] = defaultdict(set)  # the cells in each register
        for var in self._life.weights:
            self._note_pin(var)

    def run(self, kinds: tuple[Kind, ...]) -> None:
        blocks = sorted(self._function.blocks, key=lambda block: -block.weight)
        for op in (op for block in blocks for op in block.ops if op.kind in kinds):
            self._merge(op.reg("dst"), op.reg("a"))
        for block in (block for block in blocks if block.loop):
            carried = self._life.on_entry[block]
            sums = {
                self._find(reg).var
                for op in block.ops
                for reg in op.uses()
                if reg.cells[0] in carried
            }
            for op in block.ops:  # a running sum stays in its register
                if "acc" in op.inputs and self._find(op.reg("acc")).var in sums:
                    self._merge(op.reg("dst"), op.reg("acc"))
        for block in blocks:
            for op in block.ops:
                for role, value in op.operands.items():
                    if isinstance(value, Reg):
                        op.operands[role] = self._find(value)
            block.ops = [
                op for op in block.ops if not (op.is_copy and op.reg("dst") == op.reg("a"))
            ]

    def _find(self, reg: Reg) -> Reg:
        while around := self._merged.get(reg.var):
            reg = Reg(around.var, around.first + reg.first, reg.length)
        return reg

    def _note_pin(self, var: Var) -> None:
        if var.pinned:
            for unit, cell in zip(self._target.units[var.pinned], var.whole.cells, strict=True):
                self._pinned[unit].add(cell)

    def _merge(self, a: Reg, b: Reg) -> None:
        inner, outer = sorted((self._find(a), self._find(b)), key=lambda reg: reg.var.size)
        small, big, first = inner.var, outer.var, outer.first - inner.first
        if small is big or first % small.size or not 0 <= first <= big.size - small.size:
            return
        place = Reg(big, first, small.size)
        allowed = self._target.narrow(big.allowed, first, small.size, small.allowed)
        pairs = list(zip(small.whole.cells, place.cells, strict=True))
        if not allowed or any(self._interfere(*pair) for pair in pairs):
            return
        if len(allowed) == 1 and self._is_taken(allowed, small, place):
            return
        for cell, into in pairs:
            self._life.live[into] |= self._life.live.pop(cell, 0)
            self._life.written[into] |= self._life.written.pop(cell, 0)
        self._merged[small] = place
        big.allowed, big.spillable = allowed, big.spillable or small.spillable
        self._note_pin(big)

    def _interfere(self, a: int, b: int) -> bool:
        """Whether one is written while the other is live, other than with the other's value."""
        life = self._life
        points = life.written[a] & life.live[b] | life.written[b] & life.live[a]
        while points:
            point = points.bit_length() - 1
            points ^= 1 << point
            op = life.ops[point // 2]
            if not (op and op.is_copy and self._copies(op, {a, b})):
                return True
        return False

    def _copies(self, op: Op, cells: set[int]) -> bool:
        to, source = self._find(op.reg("dst")), self._find(op.reg("a"))
        pairs = zip(to.cells, source.cells, strict=True)
        return any({*pair} <= cells for pair in pairs)

    def _is_taken(self, allowed: Names, small: Var, place: Reg) -> bool:
        """Whether the one register that the merged variable could have is busy."""
        life, cells = self._life, place.var.whole.cells
        joining = dict(zip(place.cells, small.whole.cells, strict=True))
        for unit, cell in zip(self._target.units[min(allowed)], cells, strict=True):
            own = {cell, joining.get(cell, cell)}
            busy = life.clobbered[unit]
            for other in self._pinned[unit] - own:
                busy |= life.live[other]
            # A call's result is written at the point where the call clobbers its register.
            if any(life.live[each] & busy & ~self._results(each, unit) for each in own):
                return True
        return False

    def _results(self, cell: int, unit: str) -> int:
        return self._life.written[cell] & self._life.clobbered[unit]
