"""Where each scalar IR value is: in registers, in the stack frame, or a known number."""

from math import gcd

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine.code import (
    Address,
    Block,
    Function,
    Loop,
    Reg,
    Slot,
    SlotOffset,
    Word,
)
from aieplug.compiler.codegen.machine.moves import POINTER_ADD
from aieplug.compiler.codegen.machine.target import Target
from aieplug.compiler.codegen.machine.words import WORD, wrap
from aieplug.compiler.codegen.selection.addresses import Addresses
from aieplug.compiler.codegen.selection.arithmetic import Arithmetic, Words
from aieplug.compiler.ir.linear import Linear
from aieplug.compiler.ir.types import Aggregate

_NEAR_BYTES = 512  # of stack arrays that are reached straight from sp


def word_count(type: ir.Type) -> int:
    if isinstance(type, Aggregate):
        return sum(map(word_count, type.members)) * (type.count or 1)
    return -(-type.bits // WORD)


class Values(Arithmetic):
    def __init__(self, module: ir.Module, source: ir.Function, target: Target) -> None:
        dominators = ir.Dominators(source)
        self.blocks = {
            block: Block(f".L{source.name}.{number}")
            for number, block in enumerate(dominators.order)
        }
        origins = {made: block for block, made in self.blocks.items()}
        function = Function(source.name, target, list(self.blocks.values()))
        super().__init__(function, lambda a, b: dominators.dominates(origins[a], origins[b]))
        self.module, self._origins = module, origins
        self.users, self.homes = source.uses(), source.homes()
        self.affine = Addresses(module)
        self._words: dict[ir.Value, Words] = {}
        self._slots: dict[ir.Value, Slot] = {}
        for loop in ir.natural_loops(source):
            blocks = {self.blocks[each] for each in loop.blocks}
            function.loops.append(Loop(self.blocks[loop.entries[0]], blocks, loop.depth))
            for block in blocks:
                block.loop = function.loops[-1]

    def define(self, value: ir.Value, *words: Word) -> None:
        self._words[value] = words

    def parts(self, value: ir.Value) -> Words:
        """A scalar's words. The bits above its width are anything."""
        if value in self._words:
            return self._words[value]
        if isinstance(value, ir.Symbol):
            return (self.constant(Address(value.name)),)
        if value in self._slots:
            return (self._slot_address(self._slots[value]),)
        if isinstance(value, ir.Instruction) and value.op == "ptradd":
            return (self.add(*(self.word(each) for each in value.operands)),)
        assert isinstance(value, ir.Constant | ir.Undefined), value
        bits = 0 if isinstance(value, ir.Undefined) else value.bits
        if isinstance(value, ir.Constant) and value.type.bits > 1:
            bits = value.signed
        return tuple(wrap(bits >> WORD * index) for index in range(word_count(value.type)))

    def word(self, value: ir.Value) -> Word:
        return self.extend(self.parts(value)[0], 1 if value.type == ir.I1 else WORD, False)

    def handed_over(self, value: ir.Value) -> Words:
        """A scalar's words for memory, a call or another block, where a truth value is 0 or 1."""
        return (self.word(value),) if value.type == ir.I1 else self.parts(value)

    def exact(self, value: ir.Value, signed: bool) -> Words:
        """A scalar's words, extended to fill the last."""
        *low, high = self.parts(value)
        return *low, self.extend(high, value.type.bits - WORD * len(low), signed)

    def scalar(self, value: ir.Value) -> Reg:
        return self.register(self.word(value))

    def extended(self, value: ir.Value, signed: bool) -> Reg:
        return self.register(self.exact(value, signed)[0])

    def words(self, value: ir.Value) -> tuple[Reg, ...]:
        return tuple(map(self.register, self.parts(value)))

    def sum(self, total: Linear) -> Word:
        """Adds what varies least first, so that the partial sums leave their loops."""
        levels: dict[int, list[tuple[Word, int]]] = {}
        for value, factor in total.terms.items():
            word = self.word(value)
            home = word.var.home if isinstance(word, Reg) else None
            depth = home.loop.depth if home and home.loop else 0
            levels.setdefault(depth, []).append((word, factor))
        result: Word = total.constant
        for _, terms in sorted(levels.items()):
            whole = [term for term in terms if term[1] == 1]
            for group in filter(None, (whole, [term for term in terms if term[1] != 1])):
                common = gcd(*(factor for _, factor in group))
                part: Word = 0
                for word, factor in group:
                    scaled = self.multiply(word, wrap(abs(factor) // common))
                    part = self.add(part, scaled) if factor > 0 else self.subtract(part, scaled)
                result = self.add(result, self.multiply(part, wrap(common)))
        return result

    def reserve(self, alloca: ir.Instruction, size: int) -> None:
        """Gives a stack array its place."""
        function, natural = self.function, self.target.convention.stack_alignment
        align = max(alloca.align, 4)
        if align > natural:
            padded = function.add_slot(size + align - natural, natural, near=False)
            start = self._slot_address(padded)
            self.define(alloca, self.logic("and", self.add(start, align - 1), -align))
        else:
            near = size + sum(slot.size for slot in function.slots if slot.near) <= _NEAR_BYTES
            self._slots[alloca] = function.add_slot(size, align, near)

    def _slot_address(self, slot: Slot) -> Reg:
        top, step = self.emit("mov", "P", a="sp"), self.constant(SlotOffset(slot), "M")
        return self.emit_all("|".join(POINTER_ADD), {"ptr": "P"}, ptr=top, step=step)["ptr"]
