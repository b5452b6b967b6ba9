"""The state of instruction selection: where each IR value is, and how memory is reached."""

from collections.abc import Mapping
from math import gcd

from aieplug.compiler import ir
from aieplug.compiler.backend.affine import Affine, AffineAnalysis
from aieplug.compiler.backend.aliasing import Footprint
from aieplug.compiler.backend.arithmetic import WORD, Arithmetic, Words, wrap
from aieplug.compiler.backend.induction import Induction
from aieplug.compiler.backend.machine import (
    Address,
    Block,
    Function,
    Loop,
    Op,
    Operand,
    Reg,
    Slot,
    SlotOffset,
    Word,
    shape_of,
)
from aieplug.compiler.backend.moves import POINTER_ADD
from aieplug.compiler.backend.streams import Access, can_walk
from aieplug.compiler.backend.target import Target
from aieplug.compiler.ir.types import Aggregate

_NEAR_BYTES = 512  # of stack arrays that are reached straight from sp
_LITERAL_ALIGNMENT = 64
_VECTOR_BYTES = 16
_VECTOR_REACH = 4  # every vector access has offsets of up to this many times its size, less one


def word_count(type: ir.Type) -> int:
    if isinstance(type, Aggregate):
        return sum(map(word_count, type.members)) * (type.count or 1)
    return -(-type.bits // WORD)


class Selector(Arithmetic):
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
        self.affine = AffineAnalysis(module)
        self.inductions: dict[Block, Induction] = {}
        self.accesses: dict[Block, list[Access]] = {}
        self._words: dict[ir.Value, Words] = {}
        self._slots: dict[ir.Value, Slot] = {}
        for loop in ir.natural_loops(source):
            blocks = {self.blocks[each] for each in loop.blocks}
            function.loops.append(Loop(self.blocks[loop.entries[0]], blocks, loop.depth))
            for block in blocks:
                block.loop = function.loops[-1]
            if len(blocks) == 1:
                self.inductions[self.blocks[loop.header]] = Induction(self, loop.header)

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

    def sum(self, total: Affine) -> Word:
        """Adds what varies least first, so that the partial sums leave their loops."""
        levels: dict[int, list[tuple[Word, int]]] = {}
        for value, factor in total.terms.items():
            word = self.word(value)
            home = word.var.home if isinstance(word, Reg) else None
            levels.setdefault(home.loop.depth if home and home.loop else 0, []).append(
                (word, factor)
            )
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
            start = self._slot_address(
                function.add_slot(size + align - natural, natural, near=False)
            )
            self.define(alloca, self.logic("and", self.add(start, align - 1), -align))
        else:
            near = size + sum(slot.size for slot in function.slots if slot.near) <= _NEAR_BYTES
            self._slots[alloca] = function.add_slot(size, align, near)

    def _slot_address(self, slot: Slot) -> Reg:
        top, step = self.emit("mov", "P", a="sp"), self.constant(SlotOffset(slot), "M")
        return self.emit_all("|".join(POINTER_ADD), {"ptr": "P"}, ptr=top, step=step)["ptr"]

    def scratch(self, size: int) -> ir.Value:
        """A stack array that is aligned for vectors."""
        align = self.target.convention.stack_alignment
        alloca = ir.Instruction("alloca", ir.PTR, [ir.Constant(ir.I32, size)], align=align)
        self.reserve(alloca, size)
        return alloca

    def literal(self, data: bytes) -> ir.Value:
        """Read-only data that is aligned for vectors."""
        prefix, known = ".Lliteral.", self.module.globals
        for name, each in known.items():
            if name.startswith(prefix) and each.data == data:
                return ir.Symbol(name)
        return self.module.add(ir.Global(f"{prefix}{len(known)}", data, _LITERAL_ALIGNMENT))

    def offset_pointer(self, pointer: ir.Value, offset: Word) -> ir.Value:
        stand_in = ir.Instruction("register", ir.I32)
        self.define(stand_in, offset)
        self.homes[stand_in] = self._origins[self.block]
        return ir.Instruction("ptradd", ir.PTR, [pointer, stand_in])

    def misalignment(self, pointer: ir.Value, boundary: int) -> int | None:
        modulus, rest = self.affine.residue(self.affine(pointer))
        return rest % boundary if modulus >= boundary else None

    def load(
        self,
        mnemonics: str,
        kind: str,
        pointer: ir.Value,
        size: int,
        /,
        offset: int = 0,
        modes: Mapping[str, int] = {},
        volatile: bool = False,
        **operands: Operand,
    ) -> Reg:
        address = self.affine(pointer).plus(offset)
        base = address.base if len(address.terms) == 1 else None
        table = self.module.globals.get(base.name) if isinstance(base, ir.Symbol) else None
        if table and table.constant and not volatile:
            place = self._place(mnemonics, {"dst": kind}, address, size, operands)
            return self.emit(mnemonics, kind, modes, **operands, **place)
        footprint = self._footprint(pointer, address, size, False, volatile)
        return self._access(mnemonics, {"dst": kind}, address, footprint, modes, operands).reg(
            "dst"
        )

    def store(
        self,
        mnemonics: str,
        value: Word,
        pointer: ir.Value,
        size: int,
        /,
        offset: int = 0,
        modes: Mapping[str, int] = {},
        volatile: bool = False,
        **operands: Operand,
    ) -> None:
        address = self.affine(pointer).plus(offset)
        footprint = self._footprint(pointer, address, size, True, volatile)
        self._access(mnemonics, {}, address, footprint, modes, {"src": value, **operands})

    def read(self, mnemonics: str, kind: str, pointer: ir.Value, /, **operands: Operand) -> Reg:
        """A load that takes its addresses from elsewhere, and may read all of `pointer`'s array."""
        op, results = self.build(self.block, mnemonics, {"dst": kind}, operands)
        op.memory = Footprint(self.affine.objects(pointer), None, 0, 0, writes=False)
        return results["dst"]

    def _footprint(
        self, pointer: ir.Value, address: Affine, size: int, writes: bool, volatile: bool
    ) -> Footprint:
        steps = None
        if (induction := self.inductions.get(self.block)) and (motion := induction.motion(address)):
            known = tuple((n, step) for n, step in motion.steps.items() if isinstance(step, int))
            steps = known if len(known) == len(motion.steps) else None
        objects = self.affine.objects(pointer)
        return Footprint(objects, address.key, address.constant, size, writes, steps, volatile)

    def _access(
        self,
        mnemonics: str,
        results: Mapping[str, str],
        address: Affine,
        footprint: Footprint,
        modes: Mapping[str, int],
        operands: Mapping[str, Operand],
    ) -> Op:
        induction = self.inductions.get(self.block)
        motion = induction.motion(address) if induction else None
        if induction and motion and can_walk(motion):
            # The addressing is chosen once it is known which of the loop's accesses are needed.
            place: dict[str, Operand] = {"ptr": self.fresh(self.block, "P"), "offset": 0}
            op, _ = self.build(self.block, mnemonics, results, {**operands, **place}, modes)
            needs = {"_start": motion.start, **{f"_step{n}": x for n, x in motion.steps.items()}}
            op.operands |= needs
            op.inputs += tuple(needs)
            access = Access(op, address, induction.varying(address), motion)
            self.accesses.setdefault(self.block, []).append(access)
        else:
            place = self._place(mnemonics, results, address, footprint.size, operands)
            op, _ = self.build(self.block, mnemonics, results, {**operands, **place}, modes)
        op.memory = footprint
        return op

    def _place(
        self,
        mnemonics: str,
        results: Mapping[str, str],
        address: Affine,
        size: int,
        operands: Mapping[str, Operand],
    ) -> dict[str, Operand]:
        """The pointer and the offset."""
        base, offset = address.base, address.constant
        variable = address.plus(-offset)
        slot = self._slots.get(base) if base and len(address.terms) == 1 else None
        if slot and slot.near and 0 <= offset <= slot.size - size and offset % size == 0:
            place: dict[str, Operand] = {"ptr": "sp", "offset": SlotOffset(slot, offset)}
            given = {role: self.function.new(kind) for role, kind in results.items()}
            if slot.align >= size and shape_of(
                self.target, tuple(mnemonics.split("|")), {**given, **operands, **place}
            ):
                return place
        if size >= _VECTOR_BYTES:
            offset = offset % (_VECTOR_REACH * size) // size * size
            return {"ptr": self._pointer(address.plus(-offset)), "offset": offset}
        if base and len(address.terms) > 1 and not offset:
            return {"ptr": self.word(base), "offset": self.sum(address - Affine({base: 1}))}
        return {"ptr": self._pointer(variable), "offset": offset}

    def _pointer(self, address: Affine) -> Operand:
        if isinstance(address.base, ir.Symbol) and len(address.terms) == 1:
            return Address(address.base.name, address.constant)
        return self.sum(address)
