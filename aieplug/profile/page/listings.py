"""Annotated microcode and its findings, the busiest first, within what a page can hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aieplug.profile.hotspots import Hotspots, Routine, busy_cycles, weight
from aieplug.profile.microcode import Finding, Loop
from aieplug.profile.microcode.code import SUPPORT_CODE, Line
from aieplug.profile.views.tables import where

_BUNDLES = 6000
_CONCERNS = 50


class Row(NamedTuple):
    line: Line
    busy: int
    heat: float  # beside the function's hottest bundle
    depth: int
    loops: Sequence[Loop]  # that begin here
    findings: Sequence[str]
    work: str  # the bundle without its no-ops, unless it has nothing else


class Concern(NamedTuple):
    """The findings of one loop, or of a function that has no loops."""

    routine: Routine
    loop: Loop | None
    lines: Sequence[Line]
    findings: Sequence[Finding]

    @property
    def busy(self) -> int:
        return busy_cycles(self.lines)


class Listings:
    def __init__(self, spots: Hotspots) -> None:
        self.busy = spots.busy
        self.routines: list[Routine] = []
        room = _BUNDLES
        for routine in spots.routines:
            if len(routine.function.lines) <= room or not self.routines:
                self.routines.append(routine)
                room -= len(routine.function.lines)
        self.left_out = len(spots.routines) - len(self.routines)
        self._numbers = {id(routine): number for number, routine in enumerate(self.routines)}
        tunable = spots.without(SUPPORT_CODE) if self.busy else spots  # else the caller has chosen
        concerns = sorted(
            (each for routine in tunable.routines for each in _concerns(routine)),
            key=lambda each: weight(each.lines),
            reverse=True,
        )
        self.concerns, self.concern_count = concerns[:_CONCERNS], len(concerns)

    def anchor(self, routine: Routine, address: int | None = None) -> str | None:
        """Made of numbers, so that no name gets into an attribute."""
        number = self._numbers.get(id(routine))
        if number is None:
            return None
        return f"f{number}" if address is None else f"f{number}-{address:x}"

    @staticmethod
    def place(routine: Routine) -> str:
        return ", ".join(filter(None, (routine.build, where(routine.tiles))))

    @staticmethod
    def rows(routine: Routine) -> Iterator[Row]:
        function = routine.function
        depths, marks, loops = function.depths(), function.marks(), defaultdict(list)
        for loop in function.loops:
            loops[loop.first].append(loop)
        hottest = max(1, *(busy_cycles([line]) for line in function.lines))
        for line in function.lines:
            address, busy = line.address, busy_cycles([line])
            parts = [x for x in line.text.split("; ") if not x.lower().startswith("nop")]
            work = "; ".join(parts) or "nop"
            depth, kinds = depths.get(address, 0), marks.get(address, [])
            yield Row(line, busy, busy / hottest, depth, loops[address], kinds, work)


def _concerns(routine: Routine) -> Iterator[Concern]:
    if routine.function.findings:
        yield Concern(routine, None, routine.function.lines, routine.function.findings)
    for loop in routine.function.loops:
        if loop.findings and loop.iterations != 0:
            # An outer loop's findings are about its own bundles.
            nested = (each for each in routine.function.loops if each.depth > loop.depth)
            inner = {line.address for each in nested for line in each.lines}
            own = [line for line in loop.lines if line.address not in inner]
            yield Concern(routine, loop, own, loop.findings)
