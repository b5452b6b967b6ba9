"""Finds the best schedule and registers for the body of a hardware loop."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from aieplug.compiler.backend.dependences import Node
from aieplug.compiler.backend.liveness import Liveness
from aieplug.compiler.backend.machine import Block, Cell, Function, Kind, Op, Slot, Var
from aieplug.compiler.backend.modulo import ModuloScheduler, Schedule
from aieplug.compiler.backend.moves import VECTOR_BITS
from aieplug.compiler.backend.rotation import Assignment, Shortage, assign_registers
from aieplug.compiler.backend.spiller import Spiller

_MOST_OPS = 600
_MOST_BUNDLES = 96  # of a body that is unrolled for its lifetimes' sake
_EFFORT = 400  # instructions placed for each II, over all attempts
_FILES = {"L": "R", "W": "X", "Y": "X", "AM": "CM", "BM": "CM", "DM": "CM"}


class Pipeline(NamedTuple):
    saved: Mapping[Var, Slot]  # invariants that the body loads
    nodes: list[Node]
    schedule: Schedule
    registers: Assignment
    inputs: list[Var]
    outputs: list[Var]

    @property
    def unrolled(self) -> int:
        return max(map(len, self.registers.values()), default=1)


def _file(var: Var) -> str:
    return _FILES.get(kind := var.whole.kind, kind)


class Pipeliner:
    def __init__(self, function: Function, body: Block) -> None:
        self._function, self._target = function, function.target
        life = Liveness(function)
        self._entering, self._leaving = life.on_entry[body], life.on_entry[body.successors[1]]
        self._passing = [var for var in life.weights if var.pinned and self._lasts(var)]
        self._ops, self._saved = list(body.ops), dict[Var, Slot]()
        self._spiller = Spiller(function)
        self._hints: Mapping[Var, str] = {
            op.reg("dst").var: name
            for op in function.ops()
            if op.kind == Kind.ABI_COPY and (name := op.reg("a").var.pinned)
        }
        for op in function.ops():
            if op.is_copy and op.reg("a").var in self._hints:
                self._hints = {op.reg("dst").var: self._hints[op.reg("a").var], **self._hints}
        self.floor, self.obstacle = 0, ""

    def _lasts(self, var: Var) -> bool:
        return any(cell in self._entering or cell in self._leaving for cell in var.whole.cells)

    def _variables(self) -> list[Var]:
        regs = (reg for op in self._ops for reg in (*op.uses(), *op.definitions()))
        return list(dict.fromkeys(reg.var for reg in regs))

    def run(self) -> Pipeline | None:
        """None leaves the loop to the ordinary scheduler, for the reason in `obstacle`."""
        while crowded := self._crowded_file():
            if not (self._evict_invariant(crowded) or self._evict_local(crowded)):
                self.obstacle = f"it carries more values than there are {crowded} registers"
                return None
        if not 0 < sum(op.kind != Kind.UNDEFINED for op in self._ops) <= _MOST_OPS:
            self.obstacle = "its body is too long" if self._ops else "its body is empty"
            return None
        scheduler = self._scheduler()
        self.floor = scheduler.floor
        ii = first = self._least_ii(scheduler)
        while ii <= first + scheduler.critical_path:
            outcome = self._try(scheduler, ii)
            if isinstance(outcome, Pipeline):
                return outcome
            ii += 1 + (ii - first) // 4 + ii // 32
            if outcome and self._evict_invariant(outcome):
                scheduler = self._scheduler()
                ii = max(ii, scheduler.floor)
        self.obstacle = "overlapping its iterations needs too many registers"
        return None

    def _scheduler(self) -> ModuloScheduler:
        nodes = [Node(op, self._target) for op in self._ops if op.kind != Kind.UNDEFINED]
        local = (var for var in self._variables() if not var.pinned and not self._lasts(var))
        rotating = {cell for var in local for cell in var.whole.cells}
        read: set[Cell] = {cell for node in nodes for cell, _ in node.reads}
        read.update(unit for var in self._passing for unit in self._target.units[min(var.allowed)])
        # Results that nobody wants, such as the mask of a maximum, may land in any order.
        return ModuloScheduler(nodes, rotating, self._target.allocatable - read)

    def _least_ii(self, scheduler: ModuloScheduler) -> int:
        low, step = scheduler.floor, 1
        if scheduler.distances(low, 4) is not None:
            return low
        while scheduler.distances(low + step, 4) is None:
            low, step = low + step, 2 * step
        while step > 1:
            step //= 2
            low += step * (scheduler.distances(low + step, 4) is None)
        return low + 1

    def _try(self, scheduler: ModuloScheduler, ii: int) -> Pipeline | str:
        """A pipeline, else the register file that ran out, if one did."""
        variables = self._variables()
        free = [var for var in variables if not var.pinned]
        lasting = [var for var in free if self._lasts(var)]
        local = [var for var in free if not self._lasts(var)]
        pinned = {var: [var.pinned] for var in (*variables, *self._passing) if var.pinned}
        reserved = {unit for [name] in pinned.values() for unit in self._target.units[name]}
        short, attempts = "", min(12, max(2, _EFFORT // len(scheduler.nodes)))
        for copies in (1, 2, 4):
            small = copies == 1 or copies * ii <= _MOST_BUNDLES
            if not small or (paths := scheduler.distances(ii, copies)) is None:
                continue
            for schedule in scheduler.attempts(ii, paths, attempts):
                _avoid_part_word_end(scheduler, schedule)
                try:
                    registers = assign_registers(
                        self._target, scheduler, schedule, lasting, local, self._hints, reserved
                    )
                except Shortage as shortage:
                    short = _file(shortage.var)
                    continue
                registers |= {var: pinned[var] for var in variables if var.pinned}
                written = {reg.var for op in self._ops for reg in op.definitions()}
                inputs = [x for x in variables if not self._entering.isdisjoint(x.whole.cells)]
                outputs = [x for x in variables if x in written and self._lasts(x)]
                return Pipeline(
                    self._saved, [*scheduler.nodes], schedule, registers, inputs, outputs
                )
        return short

    def _crowded_file(self) -> str | None:
        """A file that is too small even for one iteration at a time."""
        variables = self._variables()
        size = Counter[str]()
        for file in dict.fromkeys(map(_file, variables)):
            size[file] = sum(len(self._target.units[name]) for name in self._target.kinds[file])
        for var in filter(self._lasts, variables):
            size[_file(var)] -= var.size
        live: dict[int, str] = {}
        for op in reversed(self._ops):
            for regs, needed in ((op.definitions(), False), (op.uses(), True)):
                for reg in regs:
                    for cell in () if self._lasts(reg.var) else reg.cells:
                        if needed != (cell in live):
                            size[live.setdefault(cell, _file(reg.var))] += -1 if needed else 1
                        if not needed:
                            live.pop(cell, None)
            if (file := min(size, key=size.__getitem__, default=None)) and size[file] < 0:
                return file
        return None

    def _evict_invariant(self, file: str) -> bool:
        written = {reg.var for op in self._ops for reg in op.definitions()}
        uses = Counter(reg.var for op in self._ops for reg in op.uses() if reg.var not in written)
        candidates = [var for var in uses if _file(var) == file and not var.pinned]
        if not candidates:
            return False
        var = min(candidates, key=uses.__getitem__)
        origin = self._spiller.origin(var)
        if origin and self._spiller.recipe(var) and var.whole.bits < VECTOR_BITS:
            self._ops = self._spiller.rewrite(self._ops, {var: None})
        elif origin and self._is_cheaper_than_loading(origin, var):
            self._ops = self._spiller.rewrite(self._ops, {var: None}, deep=False)
            self._entering |= {cell for reg in origin.uses() for cell in reg.cells}
        else:
            self._saved[var] = self._spiller.new_slot(var)
            self._ops = self._spiller.rewrite(self._ops, {var: self._saved[var]})
        return True

    def _is_cheaper_than_loading(self, origin: Op, var: Var) -> bool:
        """Whether to repeat a broadcast in the loop. Only the lda slot reaches the stack."""
        sources = [reg.var for reg in origin.uses()]
        if any(_file(each) != "R" or not self._spiller.origin(each) for each in sources):
            return False
        shapes = [op.shape(self._target) for op in self._ops if op.mnemonics]
        bound = Counter(each.options[0].form.slot for each in shapes if len(each.options) == 1)
        slot = origin.shape(self._target).options[0].form.slot
        return var.whole.bits >= VECTOR_BITS and bound[slot] <= bound["lda"]

    def _evict_local(self, file: str) -> bool:
        places: dict[Var, list[int]] = {}
        for index, op in enumerate(self._ops):
            for reg in (*op.uses(), *op.definitions()):
                if reg.var.spillable and _file(reg.var) == file and not self._lasts(reg.var):
                    places.setdefault(reg.var, []).append(index)
        if not places:
            return False
        var = max(places, key=lambda var: (places[var][-1] - places[var][0]) / len(places[var]))
        self._ops = self._spiller.rewrite(self._ops, {var: self._spiller.new_slot(var)})
        return True


def _avoid_part_word_end(scheduler: ModuloScheduler, schedule: Schedule) -> None:
    """Silicon can lose a byte or half-word store in a loop's last bundle, so the body is turned."""
    pairs = zip(scheduler.nodes, schedule.times, strict=True)
    rows = {time % schedule.ii for node, time in pairs if len(node.shape.memory_stages) > 1}
    if schedule.ii - 1 in rows:
        schedule.times = [time + 1 for time in schedule.times]
