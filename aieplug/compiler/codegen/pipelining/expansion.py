"""Writes a pipeline out as a prologue, a body and an epilogue, inside one instruction."""

from aieplug.compiler.codegen.bundling.dependences import Node
from aieplug.compiler.codegen.bundling.timeline import Placed, Timeline, laps
from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import (
    Function,
    Kind,
    Op,
)
from aieplug.compiler.codegen.machine.target import Target
from aieplug.compiler.codegen.pipelining.search import Pipeline
from aieplug.compiler.codegen.registers.allocator import assign


def timeline_of(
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


def as_one_op(function: Function, pipeline: Pipeline, timeline: Timeline, trips: int) -> list[Op]:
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
