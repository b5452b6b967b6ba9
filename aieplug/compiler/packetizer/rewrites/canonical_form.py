"""Undoes those of LLVM's spellings that hide sums, counters and reductions."""

import math
from dataclasses import replace

from aieplug.compiler import ir
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.editing import copy_function, name_uniquely
from aieplug.compiler.ir.folding import fold
from aieplug.compiler.ir.linear import linear_parts
from aieplug.compiler.packetizer.analysis.facts import Memory


def working_copy(kernel: ir.ScalarKernel) -> tuple[ir.Function, Memory]:
    """The kernel's function, with each sum spelled one way, and the arrays that it can reach."""
    function = copy_function(kernel.function)
    name_uniquely(function)
    for block in function.blocks:
        for each in block.instructions:
            if each.op == "or" and "disjoint" in each.flags:
                each.op, each.flags = "add", frozenset()
    intrinsics.rewrite(function, _as_clamp)
    for block in reversed(ir.reverse_postorder(function)):
        _skip_unreachable(block)
        _store_extreme(block)
    function.blocks = ir.reverse_postorder(function)
    _rejoin(function)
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


def _rejoin(function: ir.Function) -> None:
    """LLVM computes `i + 1` in each arm of a branch, which hides that i counts. So replace each
    phi of one computation, made on every edge, by that computation."""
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
            edges = zip(phi.operands, phi.blocks, strict=True)
            if all(agrees(model, value, source, block) for value, source in edges):
                flags = [v.flags for v in phi.operands if isinstance(v, ir.Instruction)]
                block.instructions.remove(phi)
                block.instructions.insert(len(block.phis), phi)
                phi.op, phi.operands, phi.blocks = model.op, list(model.operands), []
                phi.flags = frozenset.intersection(*flags)
