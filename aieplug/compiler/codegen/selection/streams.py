"""Strength reduction: a loop's accesses become pointers that the accesses themselves move on."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from aieplug.compiler.codegen.machine.code import Block, Op, Operand, Reg, Word, shape_of
from aieplug.compiler.codegen.selection.induction import Induction, Motion
from aieplug.compiler.codegen.selection.values import Values
from aieplug.compiler.ir.linear import Linear

_POINTERS = 7  # one is left for accesses that follow no pattern
_ADDRESSING = ("ptr", "offset", "_start", "_step")
_ROOMY_POINTERS = 4  # each may also need the registers of a 3-D walk
_ROW_GAP = 128  # bytes
_MOST_PERIOD = 1 << 19


class Access(NamedTuple):
    op: Op
    address: Linear
    varying: Linear
    motion: Motion

    @property
    def writes(self) -> bool:
        return bool(self.op.memory and self.op.memory.writes)


# A pointer of its own lets an access be scheduled freely. Sharing one needs fewer registers.
_SHARING: Sequence[Callable[[Access], Hashable]] = (
    lambda each: (each.address.variable_part, each.writes),
    lambda each: (each.varying.variable_part, each.writes, each.address.base),
    lambda each: (each.varying.variable_part, each.writes),
)


def can_walk(motion: Motion) -> bool:
    """Whether an address generator, which has up to three dimensions, can follow it."""
    periods = sorted({1, *motion.steps})
    nested = all(outer % inner == 0 for inner, outer in pairwise(periods))
    return bool(motion.steps) and len(periods) <= 3 and nested and periods[-1] < _MOST_PERIOD


def reduce_strength(
    out: Values, body: Block, induction: Induction, accesses: Sequence[Access]
) -> None:
    out.block = body
    for sharing in _SHARING:
        groups: dict[Hashable, list[Access]] = {}
        for access in accesses:
            groups.setdefault(sharing(access), []).append(access)
        if len(groups) <= _POINTERS:
            break
    rows = [row for group in groups.values() for row in _rows(group)]
    for group in rows if len(rows) <= _ROOMY_POINTERS else groups.values():
        _Stream(out, body).follow(group, induction)


def _rows(group: list[Access]) -> list[list[Access]]:
    """Accesses that share a pointer must stay within an II of each other, so far ones do not."""
    places = sorted(each.address.constant for each in group)
    starts = [after for before, after in pairwise(places) if after - before > _ROW_GAP]
    rows: dict[int, list[Access]] = {}
    for access in group:
        rows.setdefault(bisect_right(starts, access.address.constant), []).append(access)
    return list(rows.values())


class _Stream:
    def __init__(self, out: Values, body: Block) -> None:
        assert body.loop
        self._out, self._preheader = out, body.loop.preheader
        self._pointer = out.fresh(body, "P")

    def follow(self, group: list[Access], induction: Induction) -> None:
        first = group[0]
        start = first.address if self._lead(group) else self._trail(group)
        motion = induction.motion(start)
        assert motion
        self._out.line = first.op.line
        self._out.copy(self._pointer, motion.start, self._preheader)

    def _lead(self, group: list[Access]) -> bool:
        """If offsets reach, the first access moves the pointer, which then needs no adjusting."""
        first, *later = group
        step = first.motion.steps.get(1)
        if len(first.motion.steps) > 1 or not isinstance(step, int):
            return False
        offsets = [(each.op, each.address - first.address + -step) for each in later]
        if any(at.terms or not self._fits(op, "offset", at.constant) for op, at in offsets):
            return False
        self._step(first.op, step)
        for op, at in offsets:
            self._address(op, "offset", at.constant)
        return True

    def _trail(self, group: list[Access]) -> Linear:
        """The last access moves the pointer, and so does any that an offset would not reach."""
        out = self._out
        *earlier, last = group
        position = last.address
        for access in reversed(earlier):
            distance = access.address - position
            if distance.terms or not self._fits(access.op, "offset", distance.constant):
                self._step(access.op, out.sum(distance * -1))
                position = access.address
            else:
                self._address(access.op, "offset", distance.constant)
        extras = dict(last.motion.steps)
        step = out.add(extras.pop(1, 0), out.sum(position - last.address))
        if extras:
            self._walk(last.op, step, extras)
        else:
            self._step(last.op, step)
        return position

    def _operands(self, op: Op, role: str, value: Operand) -> dict[str, Operand]:
        kept = {
            name: each for name, each in op.operands.items() if not name.startswith(_ADDRESSING)
        }
        return {**kept, "ptr": self._pointer, role: value}

    def _fits(self, op: Op, role: str, value: int) -> bool:
        """Whether the number fits without losing one of the instruction's alternatives."""
        target = self._out.target
        shape = shape_of(target, op.mnemonics, self._operands(op, role, value))
        return shape is not None and len(shape.options) >= len(op.shape(target).options)

    def _step(self, op: Op, step: Word) -> None:
        out = self._out
        if not isinstance(step, int):
            self._address(op, "step", out.convert(step, "M"))
        elif self._fits(op, "step", step):
            self._address(op, "step", step)
        else:
            self._address(op, "step", out.constant(step, "M"))

    def _walk(self, op: Op, step: Word, extras: dict[int, Word]) -> None:
        """Each dimension has a step (dj), a count less one (dn) and a counter (dc). m follows."""
        out = self._out
        walk = out.fresh(out.block, f"D{len(extras) + 1}")
        inner, fields = 1, walk.split(1)
        for dimension, (period, extra) in enumerate(sorted(extras.items())):
            modifier, size, stride, counter = fields[4 * dimension : 4 * dimension + 4]
            if dimension:
                out.copy(modifier, 0, self._preheader)
            for field, value in ((size, period // inner - 1), (stride, step), (counter, 0)):
                out.copy(field, value, self._preheader)
            inner, step = period, out.add(step, extra)
        out.copy(fields[0], step, self._preheader)
        parts = (name.partition(".") for name in op.mnemonics)
        op.mnemonics = tuple(f"{head}.{len(extras) + 1}d{dot}{tail}" for head, dot, tail in parts)
        self._address(op, "walk", walk)
        op.outputs += ("walk",)

    def _address(self, op: Op, role: str, value: Operand) -> None:
        op.operands = self._operands(op, role, value)
        op.inputs = (*(name for name in op.inputs if not name.startswith(_ADDRESSING)), "ptr", role)
        op.outputs += ("ptr",) * (role != "offset")
        op.classes = {**op.classes, "ptr": self._pointer.choices}
        if isinstance(value, Reg):
            op.classes = {**op.classes, role: self._out.target.kinds[value.kind]}
