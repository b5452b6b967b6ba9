"""Replaces hardware loops by their pipelines, with a plain loop for the counts that do not suit."""

from aieplug.compiler.codegen.bundling.regions import setup_bundles
from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import (
    Block,
    Function,
    LoopReport,
    Op,
    Reg,
    Slot,
    Var,
    Word,
)
from aieplug.compiler.codegen.machine.words import WORD, wrap
from aieplug.compiler.codegen.pipelining.body import LoopBody
from aieplug.compiler.codegen.pipelining.expansion import as_one_op, timeline_of
from aieplug.compiler.codegen.pipelining.search import Pipeline, Unsuitable, find_pipeline
from aieplug.compiler.codegen.registers.spiller import Spiller

_SETUP_BUNDLES = 4  # a loop that would save no more than its own set-up is written out
_MOST_SUBTRACTED = 64  # by one `add`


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
    counter, preheader = body.counter, body.loop.preheader
    preheader.ops.remove(counter)
    for var, slot in pipeline.body.saved.items():
        _save_early(function, var, slot, preheader)
    trips, ramp = counter.operands["a"], pipeline.schedule.stages - 1
    if isinstance(trips, int):
        body.ops = _counted(function, pipeline, trips)
    else:
        assert isinstance(trips, Reg)
        timeline = timeline_of(function.target, pipeline, 0, looped=True)
        loop = as_one_op(function, pipeline, timeline, ramp)
        if ramp + pipeline.unrolled > 1:
            _beside_a_plain_loop(function, body, pipeline, loop, trips)
            return
        body.ops = [counter, *loop]
    body.successors, body.counter = body.successors[1:], None


def _counted(function: Function, pipeline: Pipeline, trips: int) -> list[Op]:
    """Enough iterations stay outside the loop to hide its set-up, and the next delay slots."""
    target, unrolled = function.target, pipeline.unrolled
    ii, ramp = pipeline.schedule.ii, pipeline.schedule.stages - 1
    early = max(0, (setup_bundles(target) + _SETUP_BUNDLES - 1) // ii + 1 - ramp - unrolled)
    late = max(0, (target.isa.branch_delay + 1) // ii - ramp)
    count, odd = divmod(trips % (1 << WORD) - ramp - early - late, unrolled)
    looped = (count - 1) * unrolled * ii > _SETUP_BUNDLES
    timeline = timeline_of(target, pipeline, early + late + odd if looped else trips, looped, early)
    setup = [moves.set_count(wrap(count))] if looped else []
    return [*setup, *as_one_op(function, pipeline, timeline, trips)]


def _beside_a_plain_loop(
    function: Function, body: Block, pipeline: Pipeline, loop: list[Op], trips: Reg
) -> None:
    """`body` stays, for counts too small for the pipeline, and for what unrolling leaves over."""
    assert body.loop
    preheader, after = body.loop.preheader, body.successors[1]
    ramp, unrolled = pipeline.schedule.stages - 1, pipeline.unrolled
    main, plain = (Block(f"{body.name}.{name}", loop=preheader.loop) for name in ("main", "plain"))

    def compute(block: Block, mnemonic: str, a: Reg, b: Word) -> Reg:
        if mnemonic != "add":  # the others take no number
            block.ops.append(moves.constant(constant := function.new("R"), b))
            b = constant
        result = function.new("R")
        block.ops.append(moves.simple((mnemonic,), {"dst": result, "a": a, "b": b}, "dst"))
        return result

    left = function.new("R")  # the iterations for the plain loop
    preheader.ops += moves.copies(left, trips)
    short, steady = compute(preheader, "ltu", trips, ramp + unrolled), trips
    for taken in range(0, ramp, _MOST_SUBTRACTED):
        steady = compute(preheader, "add", steady, -min(_MOST_SUBTRACTED, ramp - taken))
    preheader.ops.append(moves.branch(short))
    preheader.successors = [plain, main]
    if unrolled == 1:
        main.ops, main.successors = [moves.set_count(steady), *loop], [after]
    else:
        count = compute(main, "lshl", steady, 1 - unrolled.bit_length())
        rest = compute(main, "and", steady, unrolled - 1)
        main.ops += [moves.set_count(count), *loop, *moves.copies(left, rest), moves.branch(left)]
        main.successors = [plain, after]
    body.counter = moves.set_count(left)
    plain.ops, plain.successors = [body.counter], [body]
    function.blocks[function.blocks.index(body)] = main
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
