"""Spares shuffles where the members of an interleaved store are all computed alike.

If each channel of a pixel is the same function of that channel alone, the function can work on the
pixels as they lie in memory.
"""

from collections.abc import Callable

from aieplug.compiler import ir
from aieplug.compiler.ir.folding import FoldingBuilder

Members = tuple[ir.Value, ...]


def _is_splat(value: ir.Value) -> bool:
    if isinstance(value, ir.Instruction):
        return value.op == "shufflevector" and set(value.indices) == {0}
    return isinstance(value, ir.Constant)


def _source(members: Members, order: list[int]) -> ir.Value | None:
    """The vector that the members were picked from, if interleaving would give it back."""
    picks = [it for it in members if isinstance(it, ir.Instruction) and it.op == "shufflevector"]
    if len(picks) < len(members) or len({it.operands[0] for it in picks}) > 1:
        return None
    lanes, source = [lane for it in picks for lane in it.indices], picks[0].operands[0]
    return source if [lanes[k] for k in order] == list(range(source.type.lanes)) else None


def _columns(members: Members) -> list[Members] | None:
    """The members' first operands, their second and so on, if all do one thing lane by lane."""
    alike = [it for it in members if isinstance(it, ir.Instruction)]
    kinds = {(it.op, it.type, it.predicate, it.callee, it.operands[0].type) for it in alike}
    if len(alike) < len(members) or len(kinds) > 1:
        return None
    if alike[0].op in ("load", "phi", "shufflevector", "insertelement"):
        return None
    return list(zip(*(it.operands for it in alike), strict=True))


def regrouped(
    builder: FoldingBuilder,
    members: Members,
    order: list[int],
    interleave: Callable[[Members], ir.Value],
) -> ir.Value | None:
    """The members interleaved in this order, if that needs no shuffle of what varies."""
    made: dict[Members, ir.Value | None] = {}

    def make(members: Members) -> ir.Value | None:
        first = members[0]
        if not first.type.lanes:
            return first if len(set(members)) == 1 else None
        type = first.type.vector(len(order))
        if isinstance(first, ir.Constant) and len(set(members)) == 1:
            return ir.Constant(type, first.bits)
        if all(map(_is_splat, members)):
            return interleave(members) if type.bits > 1 else None
        if source := _source(members, order):
            return source
        operands = [once(column) for column in _columns(members) or ()]
        if not operands or None in operands or not isinstance(first, ir.Instruction):
            return None
        return builder.widened(first, type.lanes, *filter(None, operands))

    def once(members: Members) -> ir.Value | None:
        if members not in made:
            made[members] = make(members)
        return made[members]

    return once(members)
