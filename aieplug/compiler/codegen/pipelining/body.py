"""A loop's instructions and variables, reshaped until there are registers enough for them."""

from collections import Counter
from typing import NamedTuple

from aieplug.compiler.codegen.bundling.dependences import Node, edges
from aieplug.compiler.codegen.machine.code import Block, Function, Kind, Op, Slot, Var
from aieplug.compiler.codegen.machine.moves import VECTOR_BITS
from aieplug.compiler.codegen.registers.liveness import live_on_entry
from aieplug.compiler.codegen.registers.spiller import Spiller


class Delay(NamedTuple):
    """The value that `source` had `lag` iterations ago."""

    source: Var
    lag: int


class LoopBody:
    """The block itself is left as it was, for the plain loop."""

    def __init__(self, function: Function, block: Block) -> None:
        self.target, on_entry = function.target, live_on_entry(function)
        self._entering = on_entry[block]
        self._outside = self._entering | on_entry[block.successors[1]]
        self._spiller = Spiller(function)
        self.passing = [var for var in self._spiller.variables if var.pinned and self.lasts(var)]
        self.saved: dict[Var, Slot] = {}  # invariants that it loads
        self.delayed: dict[Var, Delay] = {}  # it reads these, and they borrow their registers
        self.hints: dict[Var, str] = {}  # where arguments arrive
        for op in (op for op in function.ops() if op.is_copy):
            source = op.reg("a").var
            if name := source.pinned if op.kind == Kind.ABI_COPY else self.hints.get(source):
                self.hints[op.reg("dst").var] = name
        self.set(self._with_late_loads([op for op in block.ops if op.kind != Kind.UNDEFINED]))

    def set(self, ops: list[Op]) -> None:
        self.ops = ops
        regs = (reg for op in ops for reg in (*op.uses(), *op.definitions()))
        self.variables = list(dict.fromkeys(x.var for x in regs if x.var not in self.delayed))
        self.written = {reg.var for op in ops for reg in op.definitions()}
        self.lasting = [var for var in self.variables if not var.pinned and self.lasts(var)]
        self.local = [var for var in self.variables if not var.pinned and not self.lasts(var)]

    def enters(self, var: Var) -> bool:
        return not self._entering.isdisjoint(var.whole.cells)

    def lasts(self, var: Var) -> bool:
        """Whether it matters outside one iteration."""
        return not self._outside.isdisjoint(var.whole.cells)

    def _with_late_loads(self, ops: list[Op]) -> list[Op]:
        """Moves what needs no value of this iteration down to where its result is wanted."""
        later: list[list[int]] = [[] for _ in ops]
        for edge in edges([Node(op, self.target) for op in ops]):
            later[edge.source].append(edge.sink)
        places = list(range(len(ops)))
        for index, op in reversed(list(enumerate(ops))):
            is_source = all(self.lasts(reg.var) for reg in op.uses())
            if is_source and not all(self.lasts(reg.var) for reg in op.definitions()):
                places[index] = min((places[each] for each in later[index]), default=index)
        return [ops[index] for index in sorted(range(len(ops)), key=places.__getitem__)]

    def crowded_file(self) -> str | None:
        """One that is too small even for one iteration at a time."""
        kinds, units = self.target.kinds, self.target.units
        files = {var: var.file for var in self.variables}
        room = {file: sum(len(units[name]) for name in kinds[file]) for file in set(files.values())}
        for var in filter(self.lasts, self.variables):
            room[files[var]] -= var.size
        made = {cell for op in self.ops for reg in op.definitions() for cell in reg.cells}
        made.difference_update(
            cell for var in filter(self.lasts, files) for cell in var.whole.cells
        )
        live: set[int] = set()
        for op in reversed(self.ops):
            for reg in op.definitions():
                room[files[reg.var]] += len(live.intersection(reg.cells))
                live.difference_update(reg.cells)
            for reg in op.uses():
                room[files[reg.var]] -= len(new := made.intersection(reg.cells) - live)
                live |= new
            if crowded := [file for file, left in room.items() if left < 0]:
                return min(crowded)
        return None

    def evict_invariant(self, file: str) -> bool:
        uses = Counter(reg.var for op in self.ops for reg in op.uses())
        candidates = [x for x in self.lasting if x not in self.written and x.file == file]
        if not candidates:
            return False
        var, spiller = min(candidates, key=uses.__getitem__), self._spiller
        origin = spiller.origin(var)
        if var.whole.bits < VECTOR_BITS and spiller.recipe(var):
            self.set(spiller.rewrite(self.ops, {var: None}))
        elif var.whole.bits >= VECTOR_BITS and origin and self._beats_loading(origin):
            sources = {cell for reg in origin.uses() for cell in reg.cells}
            self._entering |= sources
            self._outside |= sources
            self.set(spiller.rewrite(self.ops, {var: None}, deep=False))
        else:
            self.saved[var] = spiller.new_slot(var)
            self.set(spiller.rewrite(self.ops, {var: self.saved[var]}))
        return True

    def _beats_loading(self, origin: Op) -> bool:
        """Whether to repeat a broadcast in the loop. Only the lda slot reaches the stack."""
        if any(reg.kind != "R" or not self._spiller.is_settled(reg.var) for reg in origin.uses()):
            return False
        options = [op.shape(self.target).options for op in self.ops]
        bound = Counter(each[0].form.slot for each in options if len(each) == 1)
        return bound[origin.shape(self.target).options[0].form.slot] <= bound["lda"]

    def evict_local(self, file: str) -> bool:
        places: dict[Var, list[int]] = {x: [] for x in self.local if x.spillable and x.file == file}
        for index, op in enumerate(self.ops):
            for reg in (*op.uses(), *op.definitions()):
                places.get(reg.var, []).append(index)
        if not places:
            return False
        var = max(places, key=lambda var: (places[var][-1] - places[var][0]) / len(places[var]))
        self.set(self._spiller.rewrite(self.ops, {var: self._spiller.new_slot(var)}))
        return True
