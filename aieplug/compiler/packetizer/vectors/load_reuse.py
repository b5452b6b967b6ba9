"""Keeps a vector from one pass of a loop for the next, which would load it again.

A stencil then reads each block once. That matters because a bank of memory serves one access a
cycle, and an array usually lies in one bank.
"""

from aieplug.compiler import ir
from aieplug.compiler.codegen import LONGEST_DELAY
from aieplug.compiler.ir.folding import FoldingBuilder
from aieplug.compiler.ir.linear import atom
from aieplug.compiler.packetizer.analysis.facts import Facts


def reuse_loads(loop: ir.Loop, facts: Facts) -> bool:
    """Returns whether there was anything to keep."""
    counter, block, before = facts.counter(loop), loop.header, loop.entries[0]
    if not counter or len(loop.blocks) > 1:
        return False
    loads = {
        it: facts.form(it.operands[0])
        for it in block.instructions
        if it.op == "load" and it.type.lanes and facts.is_unchanged(it, loop)
    }
    places = {(form.variable_part, form.constant, it.type): it for it, form in loads.items()}
    builder, kept = FoldingBuilder(ir.Block()), dict[ir.Value, ir.Value]()
    ages = dict.fromkeys(loads, 0)  # passes since each was loaded
    foremost_first = sorted(loads, key=lambda it: -loads[it].constant * counter.stride(loads[it]))
    for it in foremost_first:
        form = loads[it]
        ahead = places.get((form.variable_part, form.constant + counter.stride(form), it.type))
        first = counter.first(form)
        is_near = ahead and ahead is not it and ages[ahead] < LONGEST_DELAY
        if ahead and is_near and counter.is_affine(form) and first.base:
            ages[it] = ages[ahead] + 1
            builder.line = it.line
            pointer = builder.apply("add", first.base, (first - atom(first.base)).build(builder))
            initial = builder.load(it.type, pointer, it.align)
            kept[it] = ir.Builder(block, it.line).phi(it.type, (initial, before), (ahead, block))
    before.instructions[-1:-1] = builder.block.instructions
    facts.function.replace(kept)
    facts.function.remove_dead_code()
    return bool(kept)
