"""Does 64-bit arithmetic in 32 bits where only its low half is ever used.

LLVM does this for an expression with one use, but not for a value that a loop carries.
"""

from aieplug.compiler.ir.builder import Builder
from aieplug.compiler.ir.flow import reverse_postorder
from aieplug.compiler.ir.types import I32, I64
from aieplug.compiler.ir.values import Constant, Function, Instruction, Value

_LOW_BITS_SUFFICE = {"add", "sub", "mul", "and", "or", "xor", "shl", "phi", "select"}


def narrow(function: Function) -> None:
    wide = [it for it in function.instructions() if it.type == I64]
    if not wide:
        return
    function.remove_dead_code()
    whole = _used_whole(function)
    halves: dict[Value, Value] = {}
    phis = []

    def half(builder: Builder, value: Value) -> Value:
        if isinstance(value, Constant):
            return Constant(I32, value.bits) if value.type == I64 else value
        if isinstance(value, Instruction) and value.op in ("sext", "zext") and value.type == I64:
            return builder.resize(value.operands[0], I32, value.op == "sext")
        return halves.get(value) or (
            builder.cast("trunc", value, I32) if value.type == I64 else value
        )

    for block in reverse_postorder(function):
        instructions, block.instructions = block.instructions, []
        for it in instructions:
            builder = Builder(block, it.line)
            if not _is_candidate(it) or (it in whole and not _is_mask(it)):
                if it.op == "trunc" and it.operands[0] in halves:
                    it.operands = [builder.cast("zext", halves[it.operands[0]], I64)]
                block.instructions.append(it)
                continue
            if it.op == "phi":
                phis.append(it)
                twin = builder.phi(I32)
            elif it.op == "shl":
                amount = half(builder, it.operands[1])
                shifted = builder.binary("shl", half(builder, it.operands[0]), amount)
                twin = builder.select(builder.compare("ult", amount, 32), shifted, 0)
            else:
                twin = builder.emit(it.op, I32, *(half(builder, each) for each in it.operands))
            halves[it], twin.name = twin, it.name
            if it in whole:
                it.op, it.operands = "zext", [twin]
                block.instructions.append(it)
    for phi in phis:
        twin_phi = halves[phi]
        assert isinstance(twin_phi, Instruction)
        for value, block in zip(phi.operands, phi.blocks, strict=True):
            jump = block.instructions.pop()
            twin_phi.add_incoming(half(Builder(block, phi.line), value), block)
            block.instructions.append(jump)
    function.remove_dead_code()


def _is_candidate(it: Instruction) -> bool:
    return it.type == I64 and it.op in _LOW_BITS_SUFFICE


def _is_mask(it: Instruction) -> bool:
    """Whether it clears the high half."""
    return it.op == "and" and any(
        each.op == "zext" if isinstance(each, Instruction) else getattr(each, "bits", -1) >> 32 == 0
        for each in it.operands
    )


def _used_whole(function: Function) -> set[Value]:
    pending = [
        operand
        for it in function.instructions()
        if it.op != "trunc" and not _is_candidate(it)
        for operand in it.operands
    ]
    whole: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in whole and value.type == I64:
            whole.add(value)
            if isinstance(value, Instruction) and _is_candidate(value) and not _is_mask(value):
                pending += value.operands
    return whole
