"""Rewrites of a scalar loop that only pay if it is then packetized."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from aieplug.compiler import ir
from aieplug.compiler.ir import editing, intrinsics
from aieplug.compiler.ir.folding import EXTREMES, FALSE, TRUE, FoldingBuilder
from aieplug.compiler.ir.linear import linear_parts
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.packetizer.facts import Counter, Facts, Memory
from aieplug.compiler.packetizer.preparation import is_unchanged, memory_users
from aieplug.compiler.packetizer.uniformity import Uniformity

_MOST_VERSIONS = 4
_MOST_COPIED = 160  # instructions, in all versions of a loop
_MOST_UNFOLDED = 3  # choices in one address


def reshape(function: ir.Function, name: str, memory: Memory) -> list[str]:
    """Returns the names of the loop's versions."""
    for step in (recompute_carried_values, _unfold_addresses, _multiply_for_division):
        exhaust(step, function, name, memory)
    return _unswitch(function, name)


def exhaust(
    step: Callable[[ir.Loop, Facts, Counter], bool],
    function: ir.Function,
    name: str,
    memory: Memory,
) -> None:
    """Apply a rewrite to a counted loop until it finds nothing to do."""
    while True:
        facts = Facts(function, memory)
        loop = facts.loop_named(name)
        counter = facts.counter(loop)
        if not counter or not step(loop, facts, counter):
            return
        editing.tidy(function)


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

    def can_recompute(value: ir.Value) -> bool:
        if value in counter.steps or value not in counter.inside:
            return True
        assert isinstance(value, ir.Instruction)
        if value.op == "load":
            stride = counter.stride(address := facts.form(value.operands[0]))
            near = counter.is_affine(address) and abs(stride) <= 64
            return near and is_unchanged(value, loop, facts) and can_recompute(value.operands[0])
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
        header.instructions.remove(phi)
        header.instructions[len(header.phis) : len(header.phis)] = builder.block.instructions
        facts.function.replace({phi: value})
        return True
    return False


def _unfold_addresses(loop: ir.Loop, facts: Facts, counter: Counter) -> bool:
    """Turn an access to one of two regular addresses, as `a[max(i - 1, 0)]`, into two accesses."""
    values = Uniformity(loop, counter)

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
        return [value] * own + [choice for each in found for choice in each or ()]

    changed = _select_for_pointer_phis(loop, facts, values)
    for access in [] if changed else memory_users(loop):
        found = choices(access.operands[-1]) if access.op != "call" else None
        if found and len(set(found)) <= _MOST_UNFOLDED:
            _unfold(facts.function, access, found[0], values)
            changed = True
    return changed


def _select_for_pointer_phis(loop: ir.Loop, facts: Facts, values: Uniformity) -> bool:
    """LLVM merges the accesses of two branches into one, through a phi of their addresses."""
    dominators, headers = ir.Dominators(facts.function), [each.header for each in facts.loops]
    for block in loop.blocks:

        def is_late(it: ir.Instruction, block: ir.Block = block) -> bool:
            return it in values.homes and not dominators.dominates(values.homes[it], block)

        def can_copy(it: ir.Value) -> bool:
            if not isinstance(it, ir.Instruction) or not is_late(it):
                return True
            return editing.is_speculatable(it) and all(map(can_copy, it.operands))

        for phi in [] if block in headers else block.phis:
            if (
                phi.type.is_pointer
                and values.stride(phi) is None
                and all(map(can_copy, phi.operands))
            ):
                builder = FoldingBuilder(ir.Block(), phi.line)
                pointer, *others = (_rebuilt(builder, each, {}, is_late) for each in phi.operands)
                for other, source in zip(others, phi.blocks[1:], strict=True):
                    flags = [(TRUE if each is source else FALSE, each) for each in phi.blocks]
                    pointer = builder.select(builder.phi(ir.I1, *flags), other, pointer)
                block.instructions.remove(phi)
                block.instructions[len(block.phis) : len(block.phis)] = builder.block.instructions
                facts.function.replace({phi: pointer})
                return True
    return False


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


def _multiply_for_division(loop: ir.Loop, facts: Facts, counter: Counter) -> bool:
    """There is no vector division, but a small number's quotient is the top of a 32-bit product."""
    done = []

    def divide(builder: ir.Builder, it: ir.Instruction) -> ir.Value | None:
        if it.op not in editing.DIVISIONS or it not in counter.inside or it.type.bits > 32:
            return None
        (x, divisor), signed = it.operands, it.op[0] == "s"
        if not isinstance(divisor, ir.Constant) or divisor.signed <= 0:
            return None
        span = facts.range(x, signed)
        if not (found := _reciprocal(divisor.bits, span)):
            return None
        wide = builder.resize(x, ir.I32, signed)
        product = builder.binary("mul", wide, found[0])
        quotient = builder.binary("ashr" if span.low < 0 else "lshr", product, found[1])
        if span.low < 0:
            quotient = builder.binary("sub", quotient, builder.binary("ashr", wide, 31))
        result = builder.resize(quotient, it.type, signed)
        done.append(it)
        if it.op.endswith("div"):
            return result
        return builder.binary("sub", x, builder.binary("mul", result, divisor))

    intrinsics.rewrite(facts.function, divide)
    return bool(done)


def _reciprocal(divisor: int, span: Range) -> tuple[int, int] | None:
    """The smallest multiplier, and its shift, that is exact over a range."""
    largest = max(-span.low, span.high)
    for shift in range(32):
        multiplier = (1 << shift) // divisor + 1
        if (multiplier * divisor - (1 << shift)) * largest < 1 << shift:
            return (multiplier, shift) if multiplier * largest < 1 << 32 - (span.low < 0) else None
    return None


def copy_loop(
    function: ir.Function, loop: ir.Loop, condition: ir.Value
) -> tuple[ir.Block, Mapping[ir.Value, ir.Value]]:
    """Add a copy of a loop with one exit, to run instead of it where the condition is false."""
    before, (latch, after) = loop.entries[0], loop.exits[0]
    landing = editing.funnel(function, [latch], after)
    blocks, copies = editing.copy_blocks(loop.blocks)
    merged: dict[ir.Value, ir.Value] = {}
    for each in [
        it for block in function.blocks if block not in blocks for it in block.instructions
    ]:
        for index, value in enumerate(each.operands):
            if value in copies and each.op == "phi" and each in landing.instructions:
                each.add_incoming(copies[value], blocks[latch])
            elif value in copies:
                if value not in merged:
                    pair = (value, latch), (copies[value], blocks[latch])
                    merged[value] = ir.Builder(landing, each.line).phi(value.type, *pair)
                each.operands[index] = merged[value]
    function.blocks += blocks.values()
    before.terminator.operands = [condition]
    before.terminator.blocks = [loop.header, blocks[loop.header]]
    for header in before.successors[:]:
        editing.funnel(function, [before], header)
    for block in blocks.values():
        block.name = f"{block.name}.{len(function.blocks)}"
    return blocks[loop.header], copies


def _unswitch(function: ir.Function, name: str) -> list[str]:
    """Take branches that always go one way out of a loop, so that it can be pipelined."""
    names = [name]
    for each in names:
        while len(names) < _MOST_VERSIONS and (loop := editing.loop_named(function, each)):
            members = editing.instructions_of(loop)
            tests = (it.operands[0] for it in members if it.op == "br" and it.operands)
            condition = next((test for test in tests if test not in members), None)
            if (
                not condition
                or len(loop.exits) > 1
                or len(members) * (len(names) + 1) > _MOST_COPIED
            ):
                break
            header, copies = copy_loop(function, loop, condition)
            for it in members:
                for version, truth in ((copies[it], FALSE), (it, TRUE)):
                    assert isinstance(version, ir.Instruction)
                    version.operands = [truth if v is condition else v for v in version.operands]
            names.append(header.name)
            editing.tidy(function)
    return [each for each in names if editing.loop_named(function, each)]
