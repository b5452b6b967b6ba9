"""Lays out the stack frame, and saves what the caller expects to keep."""

from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import Function, Kind, Op, SlotOffset, shape_of
from aieplug.errors import CompileError

_MOST_BYTES = 64 << 10


def build_frame(function: Function) -> None:
    saves, restores = _preserve(function)
    if size := _lay_out(function):
        adder = (function.target.convention.stack_adder,)
        saves.insert(0, moves.simple(adder, {"ptr": "sp", "step": size}, "ptr"))
        restores.append(moves.simple(adder, {"ptr": "sp", "step": -size}, "ptr"))
    for block in function.blocks:
        if block.ops and block.ops[-1].kind == Kind.RETURN:
            block.ops[-1:-1] = [op.but() for op in restores]
    function.blocks[0].ops[:1] = saves  # in place of the entry
    timelines = [op.timeline for op in function.ops() if op.timeline]
    for op in (*function.ops(), *(x.node.op for each in timelines for x in each.placed)):
        for role, value in op.operands.items():
            if isinstance(value, SlotOffset):
                op.operands[role] = value.slot.offset + value.plus
                if not shape_of(function.target, op.mnemonics, op.operands):
                    raise CompileError(f"{function.name} keeps too many values at once")


def _preserve(function: Function) -> tuple[list[Op], list[Op]]:
    target = function.target
    used = {
        unit
        for op in function.ops()
        for name in (*op.operands.values(), *(op.clobbers if op.kind == Kind.LOOP else ()))
        if isinstance(name, str)
        for unit in target.units[name]
    }
    calls = any(op.kind == Kind.CALL for op in function.ops())
    idle = [] if calls else list(target.in_order(target.kinds["R"] - used - target.preserved))
    saves, restores = [], []
    for name in ["lr"] * calls + sorted(used & target.preserved):
        if idle:
            spare = idle.pop()
            saves.append(moves.simple(moves.SCALAR_MOVE, {"dst": spare, "a": name}, "dst"))
            restores.append(moves.simple(moves.SCALAR_MOVE, {"dst": name, "a": spare}, "dst"))
        else:
            slot = function.add_slot(4, 4)
            saves.append(moves.stack_access(name, slot, 0, 4, store=True))
            restores.append(moves.stack_access(name, slot, 0, 4, store=False))
    return saves, restores


def _lay_out(function: Function) -> int:
    """Small slots go nearest to sp, since their instructions have the least reach."""
    size = function.outgoing
    for slot in sorted(function.slots, key=lambda slot: (not slot.near, slot.align)):
        size += slot.size
        size += -size % slot.align
        slot.offset = -size
    size += -size % function.target.convention.stack_alignment
    if size > _MOST_BYTES:
        raise CompileError(
            f"the local arrays of {function.name} take {size} bytes, more than a tile has"
        )
    function.caller.offset = -size
    return size
