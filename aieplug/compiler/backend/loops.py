"""Replaces hardware loops by their pipelines, with a plain loop for the counts that do not suit."""

from aieplug.compiler.backend import moves
from aieplug.compiler.backend.allocator import assign
from aieplug.compiler.backend.bundler import setup_bundles
from aieplug.compiler.backend.dependences import Node
from aieplug.compiler.backend.loop_body import LoopBody
from aieplug.compiler.backend.machine import (
    Block,
    Function,
    Kind,
    LoopReport,
    Op,
    Reg,
    Slot,
    Var,
    Word,
)
from aieplug.compiler.backend.pipeliner import Pipeline, Unsuitable, find_pipeline
from aieplug.compiler.backend.spiller import Spiller
from aieplug.compiler.backend.target import Target
from aieplug.compiler.backend.timeline import Placed, Timeline, laps

_SETUP_BUNDLES = 4  # a loop that would save no more than its own set-up is written out


def pipeline_loops(function: Function) -> None:
    for body in [block for block in function.blocks if block.counter]:
        assert body.counter
        try:
            found = find_pipeline(LoopBody(function, body))
        except Unsuitable as reason:
            body.obstacle = str(reason)
            continue
        figures = found.schedule.ii, found.schedule.stages, found.unrolled, found.floor
        function.reports.append(LoopReport(function.name, body.counter.line, *figures))
        _install(function, body, found)


def _install(function: Function, body: Block, pipeline: Pipeline) -> None:
    assert body.counter and body.loop
    counter, preheader, after = body.counter, body.loop.preheader, body.successors[1]
    trips, ramp, unrolled = counter.operands["a"], pipeline.schedule.stages - 1, pipeline.unrolled
    preheader.ops.remove(counter)
    for var, slot in pipeline.body.saved.items():
        _save_early(function, var, slot, preheader)
    ops: list[Op] = []

    def compute(mnemonic: str, a: Word, b: Word) -> Reg:
        if isinstance(b, int) and mnemonic != "add":
            ops.append(moves.constant(constant := function.new("R"), b))
            b = constant
        result = function.new("R")
        ops.append(moves.simple((mnemonic,), {"dst": result, "a": a, "b": b}, "dst"))
        return result

    if isinstance(trips, int):
        # Enough iterations stay outside the loop to hide its set-up, and the next delay slots.
        target, ii = function.target, pipeline.schedule.ii
        early = max(0, (setup_bundles(target) + _SETUP_BUNDLES - 1) // ii + 1 - ramp - unrolled)
        late = max(0, (target.isa.branch_delay + 1) // ii - ramp)
        count, odd = divmod(trips % (1 << 32) - ramp - early - late, unrolled)
        looped = (count - 1) * unrolled * ii > _SETUP_BUNDLES
        timeline = _timeline(
            target, pipeline, early + late + odd if looped else trips, looped, early
        )
        setup = [moves.set_count(count if count < 1 << 31 else count - (1 << 32))] * looped
        body.ops = [*setup, *_as_one_op(function, pipeline, timeline, trips)]
        body.successors, body.counter = [after], None
        return
    assert isinstance(trips, Reg)
    whole = _as_one_op(function, pipeline, _timeline(function.target, pipeline, 0, True), ramp)
    if ramp + unrolled == 1:
        body.ops, body.successors, body.counter = [counter, *whole], [after], None
        return
    left = function.new("R")  # the iterations for the plain loop
    main, plain = (Block(f"{body.name}.{name}", loop=preheader.loop) for name in ("main", "plain"))
    ops += moves.copies(left, trips)
    short = compute("ltu", trips, ramp + unrolled)
    steady = trips
    for taken in range(0, ramp, 64):
        steady = compute("add", steady, -min(64, ramp - taken))
    preheader.ops += [*ops, _branch(short)]
    preheader.successors = [plain, main]
    ops.clear()
    main.successors = [after]
    if unrolled == 1:
        main.ops = [moves.set_count(steady), *whole]
    else:
        count_register = compute("lshl", steady, 1 - unrolled.bit_length())
        rest = compute("and", steady, unrolled - 1)
        main.ops = [
            *ops,
            moves.set_count(count_register),
            *whole,
            *moves.copies(left, rest),
            _branch(left),
        ]
        main.successors = [plain, after]
    body.counter = moves.set_count(left)
    plain.ops, plain.successors = [body.counter], [body]
    at = function.blocks.index(body)
    function.blocks[at : at + 1] = [main]
    function.blocks += [plain, body]
    body.loop = preheader.loop  # it seldom runs, so its registers matter less


def _save_early(function: Function, var: Var, slot: Slot, preheader: Block) -> None:
    """Stores an invariant where it is made, so that it needs no register in the outer loops."""
    definitions = [
        (block, index)
        for block in function.blocks
        for index, op in enumerate(block.ops)
        if any(reg.var is var for reg in op.definitions())
    ]
    block, index = definitions[-1]
    if block is not definitions[0][0] or block.counter or block.weight > preheader.weight:
        block, index = preheader, len(preheader.ops)
    block.ops[index + 1 : index + 1] = Spiller(function).save(var.whole, slot)


def _branch(condition: Reg) -> Op:
    return moves.simple(("jnz",), {"cond": condition, "target": 0}).but(kind=Kind.BRANCH)


def _timeline(
    target: Target, pipeline: Pipeline, extra: int, looped: bool, early: int = 0
) -> Timeline:
    """`extra` iterations are outside the loop, apart from its ramp. `early` of them are before."""
    schedule, unrolled = pipeline.schedule, pipeline.unrolled
    ii, ramp = schedule.ii, schedule.stages - 1
    bodies = []
    for copy in range(unrolled):
        names = {var: each[copy % len(each)] for var, each in pipeline.registers.items()}
        ops = [assign(target, op, names) for op in pipeline.body.ops]
        for op in ops:
            op.memory = op.memory and op.memory.anywhere()
        bodies.append([Node(op, target) for op in ops])
    iterations = extra + looped * (ramp + unrolled * laps(unrolled * ii))
    placed = [
        Placed(iteration * ii + time, node, option)
        for iteration in range(iterations)
        for node, time, option in zip(
            bodies[iteration % unrolled], schedule.times, schedule.options, strict=True
        )
    ]
    if looped:
        return Timeline(placed, (ramp + early) * ii, unrolled * ii)
    return Timeline(placed, (max(each.time for each in placed) + 1) // 2)


def _as_one_op(function: Function, pipeline: Pipeline, timeline: Timeline, trips: int) -> list[Op]:
    """The loop as an instruction with fixed registers, between copies that mostly coalesce.

    `trips` need only be right modulo the unrolling.
    """
    units = function.target.units
    loop, before, after = Op((), {}, kind=Kind.LOOP, timeline=timeline), [], []
    body = pipeline.body
    kept = [var for var in body.variables if body.lasts(var)]
    for var in kept:
        [name] = pipeline.registers[var]
        own = var.whole if var.pinned else function.pin(name)
        role = f"_{var.cell}"
        loop.operands[role], loop.classes = own, {**loop.classes, role: own.choices}
        if body.enters(var):
            loop.inputs += (role,)
            before += [] if var.pinned else moves.copies(own, var.whole)
        if var in body.written:
            loop.outputs += (role,)
            after += [] if var.pinned else moves.copies(var.whole, own)
    for var in body.delayed:
        names = pipeline.registers[var]
        first, last = function.pin(names[0]), function.pin(names[trips % len(names)])
        roles = {f"_in{var.cell}": first, f"_out{var.cell}": last}
        loop.operands |= roles
        loop.classes = {**loop.classes, **{role: reg.choices for role, reg in roles.items()}}
        loop.inputs += (f"_in{var.cell}",)
        loop.outputs += (f"_out{var.cell}",)
        before += moves.copies(first, var.whole)
        after += moves.copies(var.whole, last)
    local = (names for var, names in pipeline.registers.items() if var not in kept)
    loop.clobbers = frozenset(unit for names in local for name in names for unit in units[name])
    return [*before, loop, *after]
