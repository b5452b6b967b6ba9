"""Keeps a vector for later iterations without copying it: they read the register that it is in."""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy

from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import Op, Reg, Var
from aieplug.compiler.codegen.pipelining.body import Delay, LoopBody

LONGEST_DELAY = 2  # iterations


def without_carried_copies(body: LoopBody) -> LoopBody | None:
    """None if there are no such copies, or if any is not of the simple kind."""
    ops = body.ops
    for var in body.lasting:
        ops = _made_apart(ops, var)
    writers: dict[Var, list[int]] = defaultdict(list)
    for place, op in enumerate(ops):
        for reg in op.definitions():
            writers[reg.var].append(place)
    copies = {
        var: places[0]
        for var, places in writers.items()
        if len(places) == 1 and _moves_a_vector(ops[places[0]])
    }

    def source(var: Var, place: int) -> Delay:
        lag = 0
        while var in copies and lag <= LONGEST_DELAY:
            lag += copies[var] >= place
            var, place = ops[copies[var]].reg("a").var, copies[var]
        return Delay(var, lag)

    delayed = {var: source(var, 0) for var in copies if body.enters(var)}
    holders = {delay: var for var, delay in delayed.items()}
    made = {delay.source for delay in holders}
    dropped = {var for var in copies if source(var, 0).source in made}
    originals_are_local = all(
        lag <= LONGEST_DELAY and not (body.lasts(var) or var.pinned or var in copies)
        for var, lag in holders
    )

    def can_go(var: Var) -> bool:
        original, place = source(var, 0).source, copies[var]
        is_whole = ops[place].reg("a").var not in made or max(writers[original]) < place
        is_wanted = body.lasts(var) and var not in delayed
        return is_whole and not is_wanted and original.allowed <= var.allowed

    if not (0 < len(holders) == len(delayed) and originals_are_local and all(map(can_go, dropped))):
        return None

    def names(place: int) -> dict[Var, Var]:
        delays = {
            reg.var: source(reg.var, place) for reg in ops[place].uses() if reg.var in dropped
        }
        return {var: holders[delay] if delay.lag else delay.source for var, delay in delays.items()}

    gone, variant = {copies[var] for var in dropped}, copy(body)
    variant.saved, variant.delayed = {}, delayed
    variant.set([_renamed(op, names(place)) for place, op in enumerate(ops) if place not in gone])
    return variant


def _made_apart(ops: list[Op], var: Var) -> list[Op]:
    """If the old value is copied away before the new one is made, the new gets its own variable."""
    first = next((i for i, op in enumerate(ops) if any(x.var is var for x in op.definitions())), 0)
    old = set(var.whole.cells)
    for op in ops[first:]:
        if any(old.intersection(reg.cells) for reg in op.uses()):
            return ops
        old.difference_update(cell for reg in op.definitions() for cell in reg.cells)
    is_saved = any(_moves_a_vector(op) and op.reg("a").var is var for op in ops[:first])
    if old or not is_saved or ops[first].is_copy:
        return ops
    new = Var(var.target, var.allowed)
    rest = [_renamed(op, {var: new}) for op in ops[first:]]
    return [*ops[:first], *rest, *moves.copies(var.whole, new.whole)]


def _renamed(op: Op, names: Mapping[Var, Var]) -> Op:
    regs = ((role, reg) for role, reg in op.operands.items() if isinstance(reg, Reg))
    return op.but({role: reg._replace(var=names.get(reg.var, reg.var)) for role, reg in regs})


def _moves_a_vector(op: Op) -> bool:
    regs = (op.reg("dst"), op.reg("a")) if op.is_copy else ()
    return bool(regs) and all(x == x.var.whole and x.kind == "X" and not x.var.pinned for x in regs)
