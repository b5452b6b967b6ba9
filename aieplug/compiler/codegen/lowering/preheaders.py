"""Gives loops the blocks around them that later stages put code in."""

from aieplug.compiler import ir
from aieplug.compiler.ir.editing import funnel


def shape_loops(function: ir.Function) -> None:
    """Gives each loop a preheader, and each one-block loop an exit block of its own."""
    function.blocks = ir.reverse_postorder(function)
    reachable = set(function.blocks)
    for phi in (phi for block in function.blocks for phi in block.phis):
        pairs = dict(zip(phi.blocks, phi.operands, strict=True))
        phi.blocks = [block for block in pairs if block in reachable]
        phi.operands = [pairs[block] for block in phi.blocks]
    loops = ir.natural_loops(function)
    for loop in loops:
        if len(loop.entries) > 1 or len(loop.entries[0].successors) > 1:
            funnel(function, list(dict.fromkeys(loop.entries)), loop.header)
    for body in (loop.header for loop in loops if len(loop.blocks) == 1):
        for after in body.successors:
            if after is not body:
                funnel(function, [body], after)
    phis = [phi for block in function.blocks for phi in block.phis]
    function.replace({phi: phi.operands[0] for phi in phis if len(phi.operands) == 1})
