"""Which vector instructions can be selected. The packetizer does the others lane by lane."""

from aieplug.compiler.codegen.vector import expansions
from aieplug.compiler.codegen.vector.matrices import MAC
from aieplug.compiler.ir import BF16, F32, I1, I8, I16, I32, I64, Constant, Instruction
from aieplug.compiler.ir.editing import DIVISIONS
from aieplug.compiler.ir.intrinsics import SHIFT

_ELEMENTS = (I1, I8, I16, I32, I64, BF16, F32)
_MOVES = {"phi", "freeze", "load", "store", "bitcast", "select", "shufflevector"}
_MOVES |= {"extractelement", "insertelement"}
_OF_MASKS = {"and", "or", "xor", "sext", "zext", "trunc", "sitofp", "uitofp"}
_OF_MASKS |= _MOVES - {"load", "store"}
_OF_ANY_WIDTH = _MOVES | {"add", "sub", "mul", "and", "or", "xor", "icmp", "sext", "zext", "trunc"}
_OF_ANY_WIDTH |= {*expansions.EXTREMES, "abs"}
_SHIFTS = {"shl", "lshr", "ashr", SHIFT}
_UP_TO_32_BITS = {"fadd", "fsub", "fmul", "fneg", "fcmp", "fpext", "fptrunc", "fabs", "copysign"}
_UP_TO_32_BITS |= {"sitofp", "uitofp", "fptosi", "fptoui", "fmuladd", *expansions.SATURATING}
_UP_TO_32_BITS |= {*expansions.FLOAT_EXTREMES, *expansions.TO_WHOLE, *_SHIFTS}
_BY_CONSTANTS = {*DIVISIONS, "fshl", "fshr"}


def is_any(instruction: Instruction) -> bool:
    callee = instruction.callee
    return callee.startswith("llvm.vector.reduce.or.") and instruction.type == I1


def selectable(instruction: Instruction) -> bool:
    name = instruction.intrinsic.removeprefix("llvm.") or instruction.op
    types = [each.type for each in (instruction, *instruction.operands) if each.type.lanes]
    if any(type.element not in _ELEMENTS for type in types):
        return False
    if is_any(instruction) or instruction.intrinsic == MAC:
        return True
    if name == "bitcast":
        return len(types) == 2 and all(type.bits > 1 for type in types)
    judged = types[1:] if name in ("icmp", "fcmp") else types
    if any(type.bits == 1 for type in judged):
        return name in _OF_MASKS
    last = instruction.operands[-1] if instruction.operands else None
    by_constant = isinstance(last, Constant)
    if any(type.bits == 64 for type in types):
        return name in _OF_ANY_WIDTH or (name in _SHIFTS and by_constant)
    if name in _BY_CONSTANTS:
        return by_constant
    return name in _OF_ANY_WIDTH or name in _UP_TO_32_BITS
