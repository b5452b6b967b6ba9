"""Writes the control registers that instructions depend on, as seldom as it can."""

from aieplug.compiler.codegen.machine.code import Block, Function, Kind, Op
from aieplug.compiler.codegen.machine.moves import constant
from aieplug.compiler.codegen.selection.calls import is_helper

Modes = dict[str, int]


def set_modes(function: Function) -> None:
    if not any(op.modes for op in function.ops()):
        return
    _restore_signs(function)
    on_leaving = _hoist(function)
    predecessors = function.predecessors()
    after: dict[Block, Modes] = {}
    changed = True
    while changed:
        changed = False
        for block in function.blocks:
            known = _common(predecessors[block], after)
            _follow(block, known, on_leaving.get(block, {}))
            changed |= after.get(block) != known
            after[block] = known
    for block in function.blocks:
        block.ops = _follow(block, _common(predecessors[block], after), on_leaving.get(block, {}))


def _restore_signs(function: Function) -> None:
    """Peano's AIE2 code expects the sign registers to be zero."""
    signs = {
        name: 0
        for op in function.ops()
        for name, value in op.modes.items()
        if value and name.endswith("Sign")
    }
    for op in function.ops():
        if op.kind == Kind.RETURN or _loses_modes(op):
            op.modes = signs


def _loses_modes(op: Op) -> bool:
    return op.kind == Kind.CALL and not is_helper(op)


def _hoist(function: Function) -> dict[Block, Modes]:
    """For each preheader, the modes on which its whole loop agrees."""
    hoisted = {}
    for loop in function.loops:
        ops = [op for block in function.blocks if block in loop.blocks for op in block.ops]
        if not any(map(_loses_modes, ops)):
            wanted = dict.fromkeys(each for op in ops for each in op.modes.items())
            names = [name for name, _ in wanted]
            hoisted[loop.preheader] = {name: x for name, x in wanted if names.count(name) == 1}
    return hoisted


def _common(predecessors: list[Block], after: dict[Block, Modes]) -> Modes:
    states = [after[each].items() for each in predecessors if each in after]
    return dict(set(states[0]).intersection(*states)) if states else {}


def _follow(block: Block, known: Modes, on_leaving: Modes) -> list[Op]:
    """The block with its writes. `known` becomes the modes at its end."""
    ops: list[Op] = []
    for op in [*block.ops, None]:
        for name, value in (op.modes if op else on_leaving).items():
            if known.get(name) != value:
                known[name] = value
                ops.append(constant(name, value).but(line=op.line if op else None))
        if op:
            ops.append(op)
            if _loses_modes(op):
                known.clear()
    return ops
