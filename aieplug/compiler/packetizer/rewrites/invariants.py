"""Takes out of loops what does not change in them. LLVM saw the kernel before it was in one."""

import math

from aieplug.compiler import ir
from aieplug.compiler.ir.editing import funnel, hoist, is_speculatable, tidy
from aieplug.compiler.ir.folding import FALSE, TRUE, comparison_of
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory, accessed_type, memory_users


def simplify_loops(function: ir.Function, memory: Memory) -> None:
    tidy(function)
    facts = Facts(function, memory)
    for it in function.instructions():
        if it.op in ("load", "store"):  # a struct of bytes is copied as an unaligned word
            known = math.gcd(accessed_type(it).size, facts.divisor(it.operands[-1]))
            it.align = max(it.align, known)
    decided = {each: _decided(each, facts) for each in function.instructions()}
    function.replace({each: value for each, value in decided.items() if value})
    tidy(function)
    facts = Facts(function, memory)
    for header in [loop.header for loop in reversed(facts.loops)]:
        loop = facts.loop_at(header)
        if _keep_in_registers(loop, facts):
            facts = Facts(function, memory)
    tidy(function)


def _decided(it: ir.Instruction, facts: Facts) -> ir.Value | None:
    """The result of a comparison, a minimum or a maximum, where ranges settle it."""
    predicate = comparison_of(it)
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


def _keep_in_registers(loop: ir.Loop, facts: Facts) -> bool:
    """Load invariant addresses before the loop, and store them after it. Returns whether any store
    moved, which adds a block."""
    ends = [*loop.latches, *(source for source, _ in loop.exits)]
    certain = {
        each
        for block in loop.blocks
        if all(facts.dominators.dominates(block, end) for end in ends)
        for each in block.instructions
    }

    def is_safe(it: ir.Instruction) -> bool:
        return it in certain or facts.is_in_bounds(it)

    def is_movable(it: ir.Instruction) -> bool:
        if it.op == "load":
            return is_safe(it) and facts.is_unchanged(it, loop)
        return is_speculatable(it)

    hoist(loop, is_movable)
    if len(loop.exits) != 1:
        return False
    users, inside = memory_users(loop), set(loop.instructions())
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
    return landing is not None


def _distance(a: ir.Instruction, b: ir.Instruction, facts: Facts) -> int | None:
    if b.op == "call":
        return None
    difference = facts.form(b.operands[-1]) - facts.form(a.operands[-1])
    return None if difference.terms else difference.constant


def _may_overlap(a: ir.Instruction, b: ir.Instruction, facts: Facts) -> bool:
    distance = _distance(a, b, facts)
    if distance is None:
        return facts.may_share_array(a, b)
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
