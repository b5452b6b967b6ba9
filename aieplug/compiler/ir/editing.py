"""Copying and reshaping of functions, and the tidying that follows every transformation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from aieplug.compiler.ir.builder import Builder
from aieplug.compiler.ir.flow import Dominators, Loop, natural_loops, reverse_postorder
from aieplug.compiler.ir.folding import TRUE, fold
from aieplug.compiler.ir.text.printer import FunctionPrinter
from aieplug.compiler.ir.values import (
    Block,
    Constant,
    Function,
    Instruction,
    Module,
    Value,
)

DIVISIONS = ("sdiv", "udiv", "srem", "urem")


def copy_blocks(
    blocks: Iterable[Block],
) -> tuple[dict[Block, Block], dict[Value, Value]]:
    """Copies that refer to each other, and each block's and each instruction's copy."""
    new_blocks = {block: Block(block.name) for block in blocks}
    values: dict[Value, Value] = {}
    for block, twin in new_blocks.items():
        twin.instructions = [each.copy() for each in block.instructions]
        values.update(zip(block.instructions, twin.instructions, strict=True))
    for twin in new_blocks.values():
        for each in twin.instructions:
            each.operands = [values.get(operand, operand) for operand in each.operands]
            each.blocks = [new_blocks.get(target, target) for target in each.blocks]
    return new_blocks, values


def copy_function(function: Function) -> Function:
    blocks = list(copy_blocks(function.blocks)[0].values())
    return replace(function, arguments=list(function.arguments), blocks=blocks)


def copy_module(module: Module) -> Module:
    functions = {name: copy_function(each) for name, each in module.functions.items()}
    return Module(functions, {name: replace(each) for name, each in module.globals.items()})


def name_uniquely(function: Function) -> None:
    """So that a loop can be found again in a copy, and a value in a listing."""
    for item, name in FunctionPrinter(function).names.items():
        if isinstance(item, Block | Instruction):
            item.name = name.strip('"')


def loop_named(function: Function, name: str) -> Loop | None:
    return next((each for each in natural_loops(function) if each.header.name == name), None)


def retarget(instructions: Iterable[Instruction], old: Block, new: Block) -> None:
    """Make branches go to `new` instead of `old`, or phis arrive from it."""
    for each in instructions:
        each.blocks = [new if block is old else block for block in each.blocks]


def funnel(function: Function, sources: list[Block], target: Block) -> Block:
    """A new block through which the edges from `sources` to `target` pass."""
    builder = Builder(function.add_block(f"to.{target.name}"), sources[0].terminator.line)
    for phi in target.phis:
        pairs = list(zip(phi.operands, phi.blocks, strict=True))
        merged = builder.phi(phi.type, *(pair for pair in pairs if pair[1] in sources))
        _drop_incoming(phi, sources)
        phi.add_incoming(fold(merged) or merged, builder.block)
    builder.jump(target)
    retarget([source.terminator for source in sources], target, builder.block)
    return builder.block


def split_after(function: Function, block: Block, count: int) -> Block:
    """Move all but the first `count` instructions to a new block, leaving the old one open."""
    rest = function.add_block(f"{block.name}.rest")
    block.instructions, rest.instructions = block.instructions[:count], block.instructions[count:]
    for successor in rest.successors:
        retarget(successor.phis, block, rest)
    return rest


def copy_loop(
    function: Function, loop: Loop, condition: Value
) -> tuple[Block, Mapping[Value, Value]]:
    """Add a copy of a loop with one exit, to run instead of it where the condition is false."""
    before, (latch, after) = loop.entries[0], loop.exits[0]
    landing = funnel(function, [latch], after)
    blocks, copies = copy_blocks(loop.blocks)
    merged: dict[Value, Value] = {}
    outside = [it for block in function.blocks if block not in blocks for it in block.instructions]
    for each in outside:
        for index, value in enumerate(each.operands):
            if value in copies and each.op == "phi" and each in landing.instructions:
                each.add_incoming(copies[value], blocks[latch])
            elif value in copies:
                if value not in merged:
                    pair = (value, latch), (copies[value], blocks[latch])
                    merged[value] = Builder(landing, each.line).phi(value.type, *pair)
                each.operands[index] = merged[value]
    function.blocks += blocks.values()
    before.terminator.operands = [condition]
    before.terminator.blocks = [loop.header, blocks[loop.header]]
    for header in before.successors[:]:
        funnel(function, [before], header)
    for block in blocks.values():
        block.name = f"{block.name}.{len(function.blocks)}"
    return blocks[loop.header], copies


def _drop_incoming(phi: Instruction, blocks: list[Block]) -> None:
    kept = [index for index, block in enumerate(phi.blocks) if block not in blocks]
    phi.operands, phi.blocks = [phi.operands[k] for k in kept], [phi.blocks[k] for k in kept]


def fold_constants(function: Function, keep: Iterable[Instruction] = ()) -> None:
    """Fold instructions and branches, and drop the blocks that then cannot be reached."""
    kept, changed = set(keep), True
    function.blocks = reverse_postorder(function)
    while changed:
        replacements: dict[Value, Value] = {}
        changed = False
        for block in function.blocks:
            for each in block.instructions:
                each.operands = [replacements.get(operand, operand) for operand in each.operands]
                if each not in kept and (simpler := fold(each)) not in (None, each):
                    replacements[each] = simpler or each
            block.instructions = [each for each in block.instructions if each not in replacements]
            match block.terminator:
                case Instruction(op="br", operands=[Constant(bits=taken)]) as branch:
                    branch.operands, branch.blocks = [], [branch.blocks[1 - taken]]
                    changed = True
                case Instruction(op="br", operands=[Instruction(op="xor") as negation]) as branch:
                    if negation.operands[1] == TRUE:
                        branch.operands, branch.blocks = negation.operands[:1], branch.blocks[::-1]
        function.replace(replacements)
        function.blocks = reverse_postorder(function)
        for block, before in function.predecessors().items():
            for phi in block.phis:
                _drop_incoming(phi, [each for each in phi.blocks if each not in before])
        changed |= bool(replacements)


def _merge_blocks(function: Function) -> None:
    predecessors = function.predecessors()
    merged: set[Block] = set()
    for block in function.blocks:
        while block not in merged and len(block.successors) == 1:
            follower = block.successors[0]
            if len(predecessors[follower]) > 1:
                break
            block.instructions[-1:] = follower.instructions
            merged.add(follower)
            for successor in block.successors:
                retarget(successor.phis, follower, block)
    function.blocks = [block for block in function.blocks if block not in merged]


def _give_loops_one_entry_and_latch(function: Function) -> None:
    for loop in natural_loops(function):
        if len(loop.latches) > 1:
            funnel(function, loop.latches, loop.header)
    for loop in natural_loops(function):
        if len(loop.entries) > 1 or len(loop.entries[0].successors) > 1:
            funnel(function, loop.entries, loop.header)


def is_speculatable(it: Instruction) -> bool:
    """Whether it does no harm to run the instruction where the program would not have."""
    if it.op in DIVISIONS:
        return isinstance(it.operands[1], Constant) and it.operands[1].signed > 0
    return not it.has_effect and it.op not in ("phi", "load", "alloca")


def hoist(loop: Loop, movable: Callable[[Instruction], bool]) -> None:
    """Move to the loop's preheader whatever is movable and depends on nothing in the loop."""
    inside = set(loop.instructions())
    preheader = loop.entries[0].instructions
    for block in loop.blocks:
        for each in block.instructions:
            if inside.isdisjoint(each.operands) and movable(each):
                inside.remove(each)
                preheader.insert(-1, each)
        block.instructions = [each for each in block.instructions if each in inside]


def _share_common_values(function: Function) -> None:
    dominators = Dominators(function)
    seen: dict[object, list[tuple[Instruction, Block]]] = {}
    replacements: dict[Value, Value] = {}
    for block in dominators.order:
        for it in filter(is_speculatable, block.instructions):
            it.operands = [replacements.get(operand, operand) for operand in it.operands]
            key = (it.op, it.type, it.predicate, it.callee, it.indices, *it.operands)
            earlier = seen.setdefault(key, [])
            twin = next((each for each, home in earlier if dominators.dominates(home, block)), None)
            if twin:
                twin.flags &= it.flags
                replacements[it] = twin
            else:
                earlier.append((it, block))
    function.replace(replacements)


def tidy(function: Function) -> None:
    """Afterwards every loop has a preheader and one latch, and computes nothing invariant.

    Vector registers are few, so vectors leave only innermost loops.
    """
    fold_constants(function)
    function.remove_dead_code()
    _merge_blocks(function)
    _give_loops_one_entry_and_latch(function)
    for loop in reversed(natural_loops(function)):
        if loop.children:
            hoist(loop, lambda it: not it.type.lanes and is_speculatable(it))
        else:
            hoist(loop, is_speculatable)
    _share_common_values(function)
    function.remove_dead_code()
    function.blocks = reverse_postorder(function)
