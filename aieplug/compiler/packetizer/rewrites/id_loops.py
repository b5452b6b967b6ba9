"""Wraps one work item's code in loops over its ids."""

import math

from aieplug.compiler import ir
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.folding import FoldingBuilder
from aieplug.compiler.ir.linear import linear_parts
from aieplug.compiler.packetizer.analysis import MOST_LANES
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory

ID_LOOP = "ids"  # how the names of their headers start
_LONGEST = (1 << 27) - 1  # iterations, of a loop whose length is an argument


def piece_granule(is_innermost: bool, most: int = MOST_LANES) -> int:
    """What the first index of a piece must be a multiple of."""
    return most if is_innermost else 1


def _expose_ids(function: ir.Function, size: tuple[int, ...]) -> list[ir.Instruction]:
    """Replace each id by a phi, which is in no block yet."""
    ids = [ir.Instruction("phi", ir.I32, name=f"id.{each}") for each in range(len(size))]

    def known(builder: ir.Builder, call: ir.Instruction) -> ir.Value | None:
        if call.intrinsic != intrinsics.GLOBAL_ID:
            return None
        id = ids[intrinsics.number(call)]
        id.line = id.line or call.line
        return id

    intrinsics.rewrite(function, known)
    return ids


def _only_used_together(facts: Facts, outer: ir.Value, inner: ir.Value, extent: int) -> bool:
    """Whether two ids matter only as `outer * extent + inner`, so that one loop can count both."""
    for each in facts.function.instructions():
        if each.type.bits < 32 or linear_parts(each) is None:
            for operand in each.operands:
                terms = facts.form(operand).terms
                if terms.get(outer, 0) != extent * terms.get(inner, 0):
                    return False
                if operand.type.bits > 32 and (outer in terms or inner in terms):
                    return False
    return True


def _flatten(
    function: ir.Function, ids: list[ir.Instruction], extents: list[int], memory: Memory
) -> None:
    """Merge the last two ids, for as long as one loop can count both."""
    while len(ids) > 1:
        if not _only_used_together(Facts(function, memory), ids[-2], ids[-1], extents[-1]):
            return
        function.replace({ids.pop(-2): ir.Constant(ir.I32, 0)})
        extents[-2:] = [extents[-2] * extents[-1]]
        for each in function.instructions():
            each.flags -= {"nsw", "nuw"}


def wrap_in_id_loops(
    function: ir.Function, size: tuple[int, ...], memory: Memory, step: int | None, flatten: bool
) -> None:
    """With `step`, a granule, two new last arguments give dimension 0's first index and end."""
    ids, extents = _expose_ids(function, size), list(size)
    if flatten:
        _flatten(function, ids, extents, memory)
    body = function.blocks[0]
    returns = [each for each in function.instructions() if each.op == "ret"]
    entry = FoldingBuilder(ir.Block("start"), ids[0].line)
    entry.block.instructions = [each for each in function.instructions() if each.op == "alloca"]
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if each.op != "alloca"]
    function.blocks.insert(0, entry.block)
    bounds: list[tuple[ir.Value, ir.Value]] = [
        (ir.Constant(ir.I32, 0), ir.Constant(ir.I32, extent)) for extent in extents
    ]
    if step:
        first, end = _piece(function, entry, size[0], piece_granule(len(size) == 1, step))
        scale = extents[0] // size[0]
        bounds[0] = entry.apply("mul", first, scale), entry.apply("mul", end, scale)
    builder, headers = entry, []
    for dimension, (id, (first, _)) in enumerate(zip(ids, bounds, strict=True)):
        headers.append(function.add_block(f"{ID_LOOP}.{dimension}"))
        id.add_incoming(first, builder.block)
        builder.jump(headers[-1])
        headers[-1].instructions.append(id)
        builder = FoldingBuilder(headers[-1], id.line)
    builder.jump(body)
    builder.block = function.add_block("next")
    for each in returns:
        each.op, each.operands, each.blocks = "br", [], [builder.block]
    for id, header, (_, end) in reversed(list(zip(ids, headers, bounds, strict=True))):
        following = builder.binary("add", id, 1, ["nsw", "nuw"])
        id.add_incoming(following, builder.block)
        after = function.add_block("done")
        builder.branch(builder.compare("ne", following, end), header, after)
        builder.block = after
    builder.ret()


def limit_to_piece(loop: ir.Loop, facts: Facts, step: int) -> None:
    """Make a plain counted loop run only the iterations that two new last arguments give."""
    counter, before, latch = facts.counter(loop), loop.entries[0], loop.latches[0]
    assert counter
    builder = FoldingBuilder(before, latch.terminator.line)
    before.instructions.pop()
    size = facts.constant_trips(loop) or _LONGEST
    first, end = _piece(facts.function, builder, size, piece_granule(not loop.children, step))
    builder.jump(loop.header)
    builder.block = ir.Block()
    index = builder.phi(ir.I32, (first, before))
    following = builder.binary("add", index, 1, ["nsw", "nuw"])
    index.add_incoming(following, latch)
    replacements: dict[ir.Value, ir.Value] = {
        phi: builder.apply(
            "add", phi.incoming(before), builder.apply("mul", index, counter.steps[phi])
        )
        for phi in loop.header.phis
        if phi in counter.steps
    }
    latch.terminator.operands = [builder.compare("ne", following, end)]
    latch.terminator.blocks = [loop.header, loop.exits[0][1]]
    kept = [each for each in loop.header.phis if each not in replacements]
    loop.header.instructions[: len(loop.header.phis)] = kept + builder.block.instructions
    facts.function.replace(replacements)


def _piece(
    function: ir.Function, builder: FoldingBuilder, size: int, multiple: int
) -> tuple[ir.Value, ir.Value]:
    first, end = ir.Argument(ir.I32, "first"), ir.Argument(ir.I32, "end")
    function.arguments += [first, end]
    # This changes no valid value. It tells the analyses how large they are, and what divides them.
    reach = (1 << size.bit_length()) - 1
    stop = builder.apply("and", end, reach & -math.gcd(size, multiple))
    return builder.apply("and", first, reach & -multiple), builder.apply("smin", stop, size)
