"""Undoes LLVM's habit of computing `i + 1` in each arm of a branch, which hides that i counts."""

from dataclasses import replace

from aieplug.compiler import ir
from aieplug.compiler.ir.folding import fold
from aieplug.compiler.ir.linear import linear_parts


def rejoin(function: ir.Function) -> None:
    """Replace each phi of one computation, made on every edge, by that computation."""
    dominators, homes = ir.Dominators(function), function.homes()
    predecessors = function.predecessors()

    def equalities(source: ir.Block, block: ir.Block) -> dict[ir.Value, ir.Value]:
        """What the tests that lead to an edge have shown."""
        known, edges = {}, [(source, block)]
        while source is not function.blocks[0]:
            if len(predecessors[source]) == 1:
                edges.append((predecessors[source][0], source))
            source = dominators.immediate[source]
        for start, end in edges:
            match start.terminator.operands:
                case [ir.Instruction(op="icmp", predicate="eq" | "ne", operands=[a, b]) as test]:
                    if end is not start.successors[test.predicate == "eq"]:
                        known[a] = b
        return known

    def agrees(model: ir.Instruction, value: ir.Value, source: ir.Block, block: ir.Block) -> bool:
        if isinstance(value, ir.Instruction):
            return (value.op, value.operands) == (model.op, model.operands)
        known = equalities(source, block)
        return value == fold(replace(model, operands=[known.get(v, v) for v in model.operands]))

    for block in dominators.order:
        for phi in block.phis:
            models = (v for v in phi.operands if isinstance(v, ir.Instruction) and linear_parts(v))
            if (model := next(models, None)) is None:
                continue
            sources = [homes[each] for each in model.operands if isinstance(each, ir.Instruction)]
            if block in sources or not all(dominators.dominates(each, block) for each in sources):
                continue
            if all(
                agrees(model, *edge, block) for edge in zip(phi.operands, phi.blocks, strict=True)
            ):
                flags = [v.flags for v in phi.operands if isinstance(v, ir.Instruction)]
                block.instructions.remove(phi)
                block.instructions.insert(len(block.phis), phi)
                phi.op, phi.operands, phi.blocks = model.op, list(model.operands), []
                phi.flags = frozenset.intersection(*flags)
