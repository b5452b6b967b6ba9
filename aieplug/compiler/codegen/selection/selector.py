"""What instructions are selected against: the function's values, and its loads and stores."""

from collections.abc import Mapping

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine.aliasing import Footprint
from aieplug.compiler.codegen.machine.code import (
    Address,
    Block,
    Op,
    Operand,
    Reg,
    SlotOffset,
    Word,
    shape_of,
)
from aieplug.compiler.codegen.machine.target import Target
from aieplug.compiler.codegen.selection.induction import Induction
from aieplug.compiler.codegen.selection.streams import Access, can_walk
from aieplug.compiler.codegen.selection.values import Values
from aieplug.compiler.ir.linear import Linear, atom

_LITERAL_ALIGNMENT = 64
_VECTOR_BYTES = 16
_VECTOR_REACH = 4  # every vector access has offsets of up to this many times its size, less one


class Selector(Values):
    def __init__(self, module: ir.Module, source: ir.Function, target: Target) -> None:
        super().__init__(module, source, target)
        # For each loop of one block:
        self.inductions = {
            block: Induction(self, self._origins[block])
            for loop in self.function.loops
            if len(loop.blocks) == 1
            for block in loop.blocks
        }
        self.accesses: dict[Block, list[Access]] = {}  # those that will step their pointers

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
        address = self.affine(pointer) + offset
        base = address.base if len(address.terms) == 1 else None
        table = self.module.globals.get(base.name) if isinstance(base, ir.Symbol) else None
        if table and table.constant and not volatile:
            place = self._place(mnemonics, {"dst": kind}, address, size, operands)
            return self.emit(mnemonics, kind, modes, **operands, **place)
        footprint = self._footprint(pointer, address, size, False, volatile)
        op = self._access(mnemonics, {"dst": kind}, address, footprint, modes, operands)
        return op.reg("dst")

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
        address = self.affine(pointer) + offset
        footprint = self._footprint(pointer, address, size, True, volatile)
        self._access(mnemonics, {}, address, footprint, modes, {"src": value, **operands})

    def _footprint(
        self, pointer: ir.Value, address: Linear, size: int, writes: bool, volatile: bool
    ) -> Footprint:
        steps = None
        if (induction := self.inductions.get(self.block)) and (motion := induction.motion(address)):
            known = tuple((n, step) for n, step in motion.steps.items() if isinstance(step, int))
            steps = known if len(known) == len(motion.steps) else None
        objects = self.affine.objects(pointer)
        return Footprint(
            objects, address.variable_part, address.constant, size, writes, steps, volatile
        )

    def _access(
        self,
        mnemonics: str,
        results: Mapping[str, str],
        address: Linear,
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
        address: Linear,
        size: int,
        operands: Mapping[str, Operand],
    ) -> dict[str, Operand]:
        """The pointer and the offset."""
        base, offset = address.base, address.constant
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
            return {"ptr": self._pointer(address + -offset), "offset": offset}
        if base and len(address.terms) > 1 and not offset:
            return {"ptr": self.word(base), "offset": self.sum(address - atom(base))}
        return {"ptr": self._pointer(address + -offset), "offset": offset}

    def _pointer(self, address: Linear) -> Operand:
        if isinstance(address.base, ir.Symbol) and len(address.terms) == 1:
            return Address(address.base.name, address.constant)
        return self.sum(address)
