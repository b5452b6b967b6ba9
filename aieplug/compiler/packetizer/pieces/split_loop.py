"""The loop whose iterations are the work items."""

from aieplug.compiler import ir
from aieplug.compiler.ir.intrinsics import EVENT
from aieplug.compiler.packetizer.analysis.counters import Counter
from aieplug.compiler.packetizer.analysis.facts import Facts, uses_memory
from aieplug.compiler.packetizer.rewrites.id_loops import ID_LOOP
from aieplug.log.layout import APPEND_FUNCTION


class SplitLoop:
    def __init__(self, facts: Facts, loop: ir.Loop, counter: Counter, size: int) -> None:
        self.facts, self.loop, self.counter, self.size = facts, loop, counter, size
        self.homes, self.dominators = facts.function.homes(), facts.dominators
        arguments = enumerate(facts.function.arguments)
        self.arrays = {place: each for place, each in arguments if each in facts.memory.sizes}

    def accesses_to(self, array: ir.Value) -> list[ir.Instruction]:
        accesses = (it for it in self.homes if it.op in ("load", "store"))
        return [it for it in accesses if array in (self.facts.may_touch(it) or ())]

    def always_runs(self, block: ir.Block) -> bool:
        returns = (each for each in self.facts.function.blocks if each.terminator.op == "ret")
        return all(self.dominators.dominates(block, each) for each in returns)

    def has_independent_items(self, reduced: set[ir.Value]) -> bool:
        """Whether only arguments and these partial results pass from one item to another."""
        if not all(map(self._keeps_to_its_item, filter(uses_memory, self.homes))):
            return False
        inside = self.counter.inside
        leaving = {value for it in self.homes if it not in inside for value in it.operands} & inside
        carried = set(self.loop.header.phis) - self.counter.steps.keys()
        return reduced.issuperset(leaving) and reduced.issuperset(carried)

    def _keeps_to_its_item(self, it: ir.Instruction) -> bool:
        if it.intrinsic == EVENT:
            return True
        arrays = self.facts.may_touch(it)
        if arrays is None:
            return False
        if it.op == "call":
            is_known = it.callee == APPEND_FUNCTION or bool(it.intrinsic)
            takes_an_argument = any(isinstance(array, ir.Argument) for array in arrays)
            return is_known and it in self.counter.inside and not takes_an_argument
        return it.op == "load" or all(map(self._is_argument_or_private, arrays))

    def _is_argument_or_private(self, array: ir.Value) -> bool:
        """A work item's local arrays are its own, and nothing reads a record of printf's back."""
        if not isinstance(array, ir.Instruction):
            return isinstance(array, ir.Argument)
        if self.loop.header.name.startswith(ID_LOOP):
            return True
        return not any(it.op == "load" for it in self.accesses_to(array))
