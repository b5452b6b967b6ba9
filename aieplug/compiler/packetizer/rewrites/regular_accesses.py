"""Turns carried values, and choices between addresses, into accesses with a constant stride."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from aieplug.compiler import ir
from aieplug.compiler.ir import editing
from aieplug.compiler.ir.folding import EXTREMES, FALSE, TRUE, FoldingBuilder
from aieplug.compiler.ir.linear import linear_parts
from aieplug.compiler.packetizer.analysis import VECTOR_BYTES
from aieplug.compiler.packetizer.analysis.counters import Counter
from aieplug.compiler.packetizer.analysis.facts import Facts, memory_users
from aieplug.compiler.packetizer.analysis.uniformity import Uniformity

_MOST_UNFOLDED = 3  # choices in one address


def _rebuilt(
    builder: FoldingBuilder,
    value: ir.Value,
    known: dict[ir.Value, ir.Value],
    needs_copy: Callable[[ir.Instruction], bool],
) -> ir.Value:
    """A value computed afresh, with what is `known` in place of some that it depends on."""
    if value not in known and isinstance(value, ir.Instruction) and needs_copy(value):
        operands = [_rebuilt(builder, each, known, needs_copy) for each in value.operands]
        known[value] = builder.copy(value, value.type, *operands)
    return known.get(value, value)


def recompute_carried_values(loop: ir.Loop, facts: Facts, counter: Counter) -> bool:
    """After `previous = a[i]`, the next iteration can as well load `a[i - 1]`."""
    header, latch, before = loop.header, loop.latches[0], loop.entries[0]

    @cache
    def can_recompute(value: ir.Value) -> bool:
        if value in counter.steps or value not in counter.inside:
            return True
        assert isinstance(value, ir.Instruction)
        if value.op == "load":
            stride = counter.stride(address := facts.form(value.operands[0]))
            near = counter.is_affine(address) and abs(stride) <= VECTOR_BYTES
            return near and facts.is_unchanged(value, loop) and can_recompute(value.operands[0])
        return editing.is_speculatable(value) and all(map(can_recompute, value.operands))

    for phi in header.phis:
        carried, initial = phi.incoming(latch), phi.incoming(before)
        if phi in counter.steps or not can_recompute(carried):
            continue
        builder = FoldingBuilder(ir.Block(), phi.line)
        earlier = {each: builder.apply("add", each, -step) for each, step in counter.steps.items()}
        value = _rebuilt(builder, carried, earlier, counter.inside.__contains__)
        index = next(each for each in header.phis if counter.steps.get(each))
        value = builder.select(builder.compare("eq", index, index.incoming(before)), initial, value)
        _replace_phi(facts.function, header, phi, builder.block, value)
        return True
    return False


def unfold_addresses(loop: ir.Loop, facts: Facts, counter: Counter) -> bool:
    """Turn an access to one of two regular addresses, as `a[max(i - 1, 0)]`, into two accesses."""
    values = Uniformity(loop, counter)

    @cache
    def choices(value: ir.Value) -> list[ir.Instruction] | None:
        """Those that make an address irregular, outermost first; None if anything else does."""
        if values.stride(value) is not None:
            return []
        assert isinstance(value, ir.Instruction)
        own = value.op == "select" or value.intrinsic in EXTREMES
        if not own and not linear_parts(value):
            return None
        found = [choices(each) for each in value.operands[value.op == "select" :]]
        if None in found:
            return [value] if own and value.type.is_pointer else None
        inner = dict.fromkeys(choice for each in found for choice in each or ())
        return [value, *inner] if own else [*inner]

    changed = _select_for_pointer_phis(loop, facts, values)
    for access in [] if changed else memory_users(loop):
        found = choices(access.operands[-1]) if access.op != "call" else None
        if found and len(found) <= _MOST_UNFOLDED:
            _unfold(facts.function, access, found[0], values)
            changed = True
    return changed


def _select_for_pointer_phis(loop: ir.Loop, facts: Facts, values: Uniformity) -> bool:
    """LLVM merges the accesses of two branches into one, through a phi of their addresses."""
    dominators, headers = facts.dominators, [each.header for each in facts.loops]

    def is_late(block: ir.Block, it: ir.Instruction) -> bool:
        return it in values.homes and not dominators.dominates(values.homes[it], block)

    @cache
    def can_copy(block: ir.Block, it: ir.Value) -> bool:
        if not isinstance(it, ir.Instruction) or not is_late(block, it):
            return True
        return editing.is_speculatable(it) and all(can_copy(block, each) for each in it.operands)

    merges = ((block, phi) for block in loop.blocks if block not in headers for phi in block.phis)
    for block, phi in merges:
        is_irregular = phi.type.is_pointer and values.stride(phi) is None
        if not is_irregular or not all(can_copy(block, each) for each in phi.operands):
            continue
        builder, needs_copy = FoldingBuilder(ir.Block(), phi.line), partial(is_late, block)
        pointer, *others = (_rebuilt(builder, each, {}, needs_copy) for each in phi.operands)
        for other, source in zip(others, phi.blocks[1:], strict=True):
            flags = [(TRUE if each is source else FALSE, each) for each in phi.blocks]
            pointer = builder.select(builder.phi(ir.I1, *flags), other, pointer)
        _replace_phi(facts.function, block, phi, builder.block, pointer)
        return True
    return False


def _replace_phi(
    function: ir.Function, block: ir.Block, phi: ir.Instruction, code: ir.Block, value: ir.Value
) -> None:
    block.instructions.remove(phi)
    start = len(block.phis)
    block.instructions[start:start] = code.instructions
    function.replace({phi: value})


def _unfold(
    function: ir.Function, access: ir.Instruction, choice: ir.Instruction, values: Uniformity
) -> None:
    block = next(each for each in function.blocks if access in each.instructions)
    rest = editing.split_after(function, block, block.instructions.index(access))
    rest.instructions.remove(access)
    builder = FoldingBuilder(block, access.line)
    if choice.op == "select":
        condition = choice.operands[0]
    else:
        condition = builder.compare(EXTREMES[choice.intrinsic], *choice.operands)
    arms = [function.add_block("either"), function.add_block("or")]
    builder.branch(condition, *arms)
    results = []
    for builder.block, chosen in zip(arms, choice.operands[-2:], strict=True):
        pointer = _rebuilt(
            builder,
            access.operands[-1],
            {choice: chosen},
            lambda it: values.stride(it) is None and linear_parts(it) is not None,
        )
        twin = replace(access, operands=[*access.operands[:-1], pointer], blocks=[])
        builder.block.instructions.append(twin)
        builder.jump(rest)
        results.append((twin, builder.block))
    if access.op == "load":
        function.replace({access: ir.Builder(rest, access.line).phi(access.type, *results)})
