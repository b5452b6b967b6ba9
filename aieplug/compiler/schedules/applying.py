"""Applies a schedule to a nest, if that keeps the answer."""

from collections.abc import Mapping
from typing import NamedTuple

from aieplug.compiler.schedules.analysis import Analysis
from aieplug.compiler.schedules.nest import Nest
from aieplug.compiler.schedules.schedule import Schedule, ScheduleError


class Scheduled(NamedTuple):
    analysis: Analysis  # of the nest after its splits and reorders
    reuse: Mapping[str, tuple[str, ...]]  # by array, its axes, outermost first
    buffers: Mapping[str, tuple[str, ...]]
    macs: Mapping[str, int]

    @property
    def nest(self) -> Nest:
        return self.analysis.nest


def apply(schedule: Schedule, nest: Nest) -> Scheduled:
    if not isinstance(schedule, Schedule):
        raise ScheduleError(f"a schedule is an aieplug.Schedule, not {type(schedule).__name__}")
    macs = Analysis(nest).macs
    named = {each for _, *given in schedule.steps for each in given} & set(nest.extents)
    while named - set(nest.band) and (deeper := nest.deepened()):
        nest = deeper
    for name, *given in schedule.steps:
        if name == "split":
            nest = _split(nest, *given)
        elif name == "reorder":
            nest = _reordered(nest, given)
    reuse = _placed(schedule, "reuse_at", nest, [x for x in nest.arrays if x not in nest.written])
    buffers = _placed(schedule, "buffer_at", nest, nest.written)
    return Scheduled(Analysis(nest), reuse, buffers, macs)


def _check_loop(nest: Nest, axis: str) -> None:
    if axis not in nest.band:
        why = "follows or precedes statements that cannot move into it" * (axis in nest.extents)
        raise ScheduleError(
            f"the loop {axis!r} {why or 'does not exist'}: a schedule of {nest.name} can name "
            f"{', '.join(nest.band) or 'no loop'}"
        )


def _split(nest: Nest, axis: str, factor: int) -> Nest:
    _check_loop(nest, axis)
    outer, inner = f"{axis}_outer", f"{axis}_inner"
    if {outer, inner} & set(nest.extents):
        raise ScheduleError(f"{axis} cannot be split while a loop is called {outer} or {inner}")
    return nest.split(axis, min(factor, nest.extents[axis]), outer, inner)


def _reordered(nest: Nest, axes: list[str]) -> Nest:
    for axis in axes:
        _check_loop(nest, axis)
    moved = iter(axes)
    band = [next(moved) if name in axes else name for name in nest.band]
    if broken := Analysis(nest).broken_by(band):
        is_float = nest.parameters[broken.sink.array].dtype.kind not in "iub"
        advice = ". A float sum may be reordered only with fast_math=True"
        is_sum = is_float and broken.source.index == broken.sink.index and not nest.fast_math
        raise ScheduleError(f"reorder({', '.join(axes)}) would break {broken}{advice * is_sum}")
    return nest.reordered(band)


def _placed(
    schedule: Schedule, primitive: str, nest: Nest, arrays: list[str]
) -> dict[str, tuple[str, ...]]:
    pairs = [step[1:] for step in schedule.steps if step[0] == primitive]
    for array, axis in pairs:
        _check_loop(nest, axis)
        if array not in arrays:
            verb = "writes" if primitive == "buffer_at" else "only reads"
            raise ScheduleError(
                f"{primitive} takes an array that {nest.name} {verb} ({', '.join(arrays)}), "
                f"not {array!r}"
            )
    return {array: tuple(x for x in nest.band if (array, x) in pairs) for array, _ in pairs}
