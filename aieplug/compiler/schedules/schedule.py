"""A schedule: plain data, written apart from any kernel."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from aieplug.errors import CompileError


class ScheduleError(CompileError):
    """A schedule would change a kernel's answer, does not fit, or names what is not there."""


@dataclass(frozen=True)
class Schedule:
    """Each method gives a new schedule. Loops and arrays go by their names in the kernel."""

    steps: tuple[tuple[Any, ...], ...] = ()

    def split(self, axis: str, factor: int) -> Schedule:
        """Make a loop into `AXIS_outer`, and `AXIS_inner` of `factor` turns."""
        if not hasattr(factor, "__index__") or factor < 1:
            raise ScheduleError(f"a loop is split by a positive integer, not {factor!r}")
        return self._then("split", *_names(axis), operator.index(factor))

    def reorder(self, *axes: str) -> Schedule:
        """Put these loops in this order, outermost first, in the places that they have."""
        if len(set(_names(*axes))) < len(axes):
            raise ScheduleError(f"reorder{axes} names a loop twice")
        return self._then("reorder", *axes)

    def reuse_at(self, array: str, axis: str) -> Schedule:
        """Keep on the tile what one turn of a loop reads and later turns read again."""
        return self._then("reuse_at", *_names(array, axis))

    def buffer_at(self, array: str, axis: str) -> Schedule:
        """Accumulate on the tile what one turn of a loop writes, and write it back once."""
        return self._then("buffer_at", *_names(array, axis))

    def _then(self, *step: Any) -> Schedule:
        return Schedule((*self.steps, step))

    def __repr__(self) -> str:
        calls = (f".{name}({', '.join(map(repr, given))})" for name, *given in self.steps)
        return "Schedule()" + "".join(calls)


def _names(*names: str) -> tuple[str, ...]:
    for name in names:
        if not isinstance(name, str):
            raise ScheduleError(
                f"give a loop or an array by its name in the kernel, such as 'x', "
                f"not as {type(name).__name__}"
            )
    return names
