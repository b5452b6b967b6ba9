"""Appends instructions to a block. An int stands for a constant of the other operand's type."""

from collections.abc import Iterable, Sequence
from typing import Any

from aieplug.compiler.ir.types import I1, I32, PTR, VOID, Type
from aieplug.compiler.ir.values import (
    Block,
    Constant,
    Instruction,
    SourceLine,
    Undefined,
    Value,
)

Operand = Value | int


def typed(value: Operand, type: Type) -> Value:
    return Constant(type, value) if isinstance(value, int) else value


class Builder:
    def __init__(self, block: Block, line: SourceLine | None = None) -> None:
        self.block = block
        self.line = line

    def emit(self, op: str, type: Type, *operands: Value, **fields: Any) -> Instruction:
        instruction = Instruction(op, type, list(operands), line=self.line, **fields)
        self.block.instructions.append(instruction)
        return instruction

    def binary(self, op: str, a: Value, b: Operand, flags: Iterable[str] = ()) -> Instruction:
        return self.emit(op, a.type, a, typed(b, a.type), flags=frozenset(flags))

    def compare(self, predicate: str, a: Value, b: Operand) -> Instruction:
        op = "fcmp" if a.type.is_float else "icmp"
        return self.emit(op, I1.vector(a.type.lanes), a, typed(b, a.type), predicate=predicate)

    def select(self, condition: Value, a: Value, b: Operand) -> Instruction:
        return self.emit("select", a.type, condition, a, typed(b, a.type))

    def cast(self, op: str, value: Value, type: Type) -> Value:
        return value if value.type == type else self.emit(op, type, value)

    def resize(self, value: Value, type: Type, signed: bool) -> Value:
        """Truncate or extend an integer."""
        widen = "sext" if signed else "zext"
        return self.cast("trunc" if type.bits < value.type.bits else widen, value, type)

    def ptradd(self, pointer: Value, offset: Operand, flags: Iterable[str] = ()) -> Instruction:
        offset = typed(offset, I32)
        type = PTR.vector(pointer.type.lanes or offset.type.lanes)
        return self.emit("ptradd", type, pointer, offset, flags=frozenset(flags))

    def load(self, type: Type, pointer: Value, align: int = 0) -> Instruction:
        return self.emit("load", type, pointer, align=align or type.element.size)

    def store(self, value: Value, pointer: Value, align: int = 0) -> Instruction:
        return self.emit("store", VOID, value, pointer, align=align or value.type.element.size)

    def alloca(self, size: int, align: int) -> Instruction:
        return self.emit("alloca", PTR, Constant(I32, size), align=align)

    def call(self, callee: str, returns: Type, *arguments: Value) -> Instruction:
        return self.emit("call", returns, *arguments, callee=callee)

    def intrinsic(self, name: str, first: Value, *others: Operand) -> Instruction:
        """One of LLVM's that returns its first operand's type: `intrinsic("smax", x, 0)`."""
        rest = (typed(other, first.type) for other in others)
        return self.call(f"llvm.{name}.{first.type.suffix}", first.type, first, *rest)

    def phi(self, type: Type, *incoming: tuple[Value, Block]) -> Instruction:
        """A phi, which goes after the block's other phis wherever the builder is."""
        values, blocks = [each[0] for each in incoming], [each[1] for each in incoming]
        phi = Instruction("phi", type, values, blocks, line=self.line)
        self.block.instructions.insert(len(self.block.phis), phi)
        return phi

    def extract(self, vector: Value, lane: Operand) -> Instruction:
        return self.emit("extractelement", vector.type.element, vector, typed(lane, I32))

    def insert(self, vector: Value, value: Value, lane: Operand) -> Instruction:
        return self.emit("insertelement", vector.type, vector, value, typed(lane, I32))

    def shuffle(self, a: Value, b: Value | None, mask: Sequence[int]) -> Instruction:
        type = a.type.vector(len(mask))
        return self.emit("shufflevector", type, a, b or Undefined(a.type), indices=tuple(mask))

    def splat(self, value: Value, lanes: int) -> Value:
        type = value.type.vector(lanes)
        if isinstance(value, Constant):
            return Constant(type, value.bits)
        return self.shuffle(self.insert(Undefined(type), value, 0), None, [0] * lanes)

    def jump(self, target: Block) -> Instruction:
        return self.emit("br", VOID, blocks=[target])

    def branch(self, condition: Value, if_true: Block, if_false: Block) -> Instruction:
        return self.emit("br", VOID, condition, blocks=[if_true, if_false])

    def ret(self, *value: Value) -> Instruction:
        return self.emit("ret", VOID, *value)
