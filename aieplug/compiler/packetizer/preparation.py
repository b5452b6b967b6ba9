"""Scalar improvements that id loops need, since LLVM saw the kernel before it was in a loop."""

import math
from dataclasses import replace

from aieplug.compiler import ir
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.editing import (
    copy_function,
    funnel,
    hoist,
    instructions_of,
    is_speculatable,
    name_uniquely,
    tidy,
)
from aieplug.compiler.ir.folding import EXTREMES, FALSE, TRUE
from aieplug.compiler.packetizer.facts import Facts, Memory, accessed_type
from aieplug.compiler.packetizer.rejoining import rejoin

_HINTS = ("llvm.lifetime", "llvm.assume", "llvm.experimental")


def working_copy(kernel: ir.ScalarKernel) -> tuple[ir.Function, Memory]:
    """The kernel's function, with each sum spelled one way, and the arrays that it can reach."""
    function = copy_function(kernel.function)
    name_uniquely(function)
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if each.intrinsic not in _HINTS]
        for each in block.instructions:
            if each.op == "or" and "disjoint" in each.flags:
                each.op, each.flags = "add", frozenset()
    intrinsics.rewrite(function, _as_clamp)
    for block in reversed(ir.reverse_postorder(function)):
        _skip_unreachable(block)
        _store_extreme(block)
    function.blocks = ir.reverse_postorder(function)
    rejoin(function)
    sizes: dict[ir.Value, int] = {
        argument: math.prod(parameter.shape) * parameter.dtype.itemsize
        for argument, parameter in zip(function.arguments, kernel.parameters, strict=True)
        if parameter.role != "scalar"
    }
    globals = {name: replace(each) for name, each in kernel.module.globals.items()}
    return function, Memory(sizes, globals)


def _skip_unreachable(block: ir.Block) -> None:
    """The default of a full `switch` would look like a way out of its loop."""
    live = [each for each in block.successors if each.instructions[0].op != "unreachable"]
    if block.terminator.op == "br" and len(live) < len(block.successors):
        block.terminator.op = "br" if live else "unreachable"
        block.terminator.operands, block.terminator.blocks = [], live


def _store_extreme(block: ir.Block) -> None:
    """`if x > a[k]: a[k] = x` becomes `a[k] = max(a[k], x)`, which is seen to be a reduction."""
    branch = block.terminator
    if branch.op != "br" or not branch.operands:
        return
    test, (then, after) = branch.operands[0], branch.blocks
    if [it.op for it in then.instructions] != ["store", "br"] or then.successors != [after]:
        return
    store, (new, pointer) = then.instructions[0], then.instructions[0].operands
    if not isinstance(test, ir.Instruction) or test.op not in ("icmp", "fcmp") or after.phis:
        return
    if store.flags or test.predicate in ("eq", "ne"):
        return
    old = test.operands[test.operands[0] is new]
    effects = [it for it in block.instructions if it is old or (it.has_effect and it is not branch)]
    if new not in test.operands or not effects or effects[-1] is not old or new.type.is_pointer:
        return
    if (effects[-1].op, effects[-1].operands) != ("load", [pointer]):
        return
    builder = ir.Builder(block, store.line)
    block.instructions.pop()
    if test.op == "icmp":
        is_larger = (test.predicate[1] == "g") == (test.operands[0] is new)
        kept = builder.intrinsic(test.predicate[0] + ("max" if is_larger else "min"), old, new)
    else:
        kept = builder.select(test, new, old)
    builder.store(kept, pointer, store.align)
    builder.jump(after)


def _as_clamp(builder: ir.Builder, it: ir.Instruction) -> ir.Value | None:
    """LLVM hides an index such as max(i - 1, 0) in a saturating subtraction."""
    if it.callee != "llvm.usub.sat.i32":
        return None
    return builder.binary("sub", builder.intrinsic("umax", *it.operands), it.operands[1])


def improve(function: ir.Function, memory: Memory) -> None:
    tidy(function)
    facts = Facts(function, memory)
    for it in function.instructions():
        if it.op in ("load", "store"):  # a struct of bytes is copied as an unaligned word
            it.align = max(
                it.align, math.gcd(accessed_type(it).size, facts.divisor(it.operands[-1]))
            )
    decided = {each: _decided(each, facts) for each in function.instructions()}
    function.replace({each: value for each, value in decided.items() if value})
    tidy(function)
    for header in [loop.header for loop in reversed(ir.natural_loops(function))]:
        facts = Facts(function, memory)
        loop = next(each for each in facts.loops if each.header is header)
        _keep_in_registers(loop, facts)
    tidy(function)


def _decided(it: ir.Instruction, facts: Facts) -> ir.Value | None:
    """The result of a comparison, a minimum or a maximum, where ranges settle it."""
    predicate = it.predicate if it.op == "icmp" else EXTREMES.get(it.intrinsic)
    if not predicate or not it.operands[0].type.is_int:
        return None
    a, b = (facts.range(each, signed=predicate[0] != "u") for each in it.operands)
    if predicate[-2:] in ("gt", "ge"):
        a, b = b, a
    if it.op != "icmp":
        return it.operands[0] if a.high <= b.low else it.operands[1] if b.high <= a.low else None
    if predicate in ("eq", "ne"):
        apart = a.high < b.low or b.high < a.low
        return ir.Constant(ir.I1, predicate == "ne") if apart else None
    allowance = predicate.endswith("e")
    return TRUE if a.high < b.low + allowance else FALSE if a.low >= b.high + allowance else None


def memory_users(loop: ir.Loop) -> list[ir.Instruction]:
    return [
        each
        for each in instructions_of(loop)
        if each.op in ("load", "store") or (each.op == "call" and each.has_effect)
    ]


def is_unchanged(load: ir.Instruction, loop: ir.Loop, facts: Facts) -> bool:
    """Whether nothing in the loop can write to the array that a load reads."""
    writers = [each for each in memory_users(loop) if each.op != "load"]
    return "volatile" not in load.flags and not any(_share(load, it, facts) for it in writers)


def _share(access: ir.Instruction, other: ir.Instruction, facts: Facts) -> bool:
    mine, theirs = facts.may_touch(access), facts.may_touch(other)
    if mine is None or theirs is None:
        return True
    if other.op == "call" and any(isinstance(array, ir.Symbol) for array in mine):
        return True
    return any(array in theirs for array in mine)


def _keep_in_registers(loop: ir.Loop, facts: Facts) -> None:
    """Load invariant addresses before the loop, and store them after it."""
    dominators = ir.Dominators(facts.function)
    ends = [*loop.latches, *(source for source, _ in loop.exits)]
    certain = {
        each
        for block in loop.blocks
        if all(dominators.dominates(block, end) for end in ends)
        for each in block.instructions
    }

    def is_safe(it: ir.Instruction) -> bool:
        return it in certain or facts.is_in_bounds(it)

    hoist(
        loop,
        lambda it: (
            is_speculatable(it)
            or (it.op == "load" and is_safe(it) and is_unchanged(it, loop, facts))
        ),
    )
    if len(loop.exits) != 1:
        return
    users, inside = memory_users(loop), set(instructions_of(loop))
    landing = None
    for store in [each for each in users if each.op == "store"]:
        if store not in users or store.operands[1] in inside or "volatile" in store.flags:
            continue
        aliases = [each for each in users if _may_overlap(store, each, facts)]
        same = all(_is_same_place(store, each, facts) for each in aliases)
        if same and any(map(is_safe, aliases)) and any(each.op == "load" for each in aliases):
            source, target = loop.exits[0]
            landing = landing or funnel(facts.function, [source], target)
            _promote(store, aliases, loop, landing, facts.function)
            users = [each for each in users if each not in aliases]


def _distance(a: ir.Instruction, b: ir.Instruction, facts: Facts) -> int | None:
    if b.op == "call":
        return None
    difference = facts.form(b.operands[-1]) - facts.form(a.operands[-1])
    return None if difference.terms else difference.constant


def _may_overlap(a: ir.Instruction, b: ir.Instruction, facts: Facts) -> bool:
    distance = _distance(a, b, facts)
    if distance is None:
        return _share(a, b, facts)
    return -accessed_type(b).size < distance < accessed_type(a).size


def _is_same_place(a: ir.Instruction, b: ir.Instruction, facts: Facts) -> bool:
    alike = accessed_type(a) == accessed_type(b) and "volatile" not in b.flags
    return alike and _distance(a, b, facts) == 0


def _promote(
    store: ir.Instruction,
    aliases: list[ir.Instruction],
    loop: ir.Loop,
    landing: ir.Block,
    function: ir.Function,
) -> None:
    type, pointer = accessed_type(store), store.operands[1]
    preheader, predecessors = loop.entries[0], function.predecessors()
    first = ir.Instruction("load", type, [pointer], align=store.align, line=store.line)
    preheader.instructions.insert(-1, first)
    held: dict[ir.Block, ir.Value] = {preheader: first}  # at the end of each block
    phis = {block: ir.Builder(block, store.line).phi(type) for block in loop.blocks}
    replacements: dict[ir.Value, ir.Value] = {}
    for block, phi in phis.items():
        held[block] = phi
        for each in block.instructions:
            if each in aliases and each.op == "load":
                replacements[each] = held[block]
            elif each in aliases:
                held[block] = each.operands[0]
        block.instructions = [each for each in block.instructions if each not in aliases]
    for block, phi in phis.items():
        for source in predecessors[block]:
            phi.add_incoming(held[source], source)
    store.operands[0] = held[predecessors[landing][0]]
    landing.instructions.insert(-1, store)
    function.replace(replacements)
