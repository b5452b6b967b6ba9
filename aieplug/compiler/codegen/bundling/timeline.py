"""Code whose cycles are settled, and the slots and ports that it claims."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aieplug.compiler.codegen.bundling.dependences import Node
from aieplug.compiler.codegen.machine.target import Option

HORIZON = 12  # no instruction has an effect for longer


class Placed(NamedTuple):
    time: int
    node: Node
    option: Option


@dataclass(frozen=True)
class Timeline:
    """A prologue, a hardware loop's body and an epilogue, which other code is scheduled around.

    The body starts at `start`, and is written out enough times to reach past `HORIZON`. With no
    `period` there is no loop, and the code is only divided at `start`.
    """

    placed: Sequence[Placed] = ()
    start: int = 0
    period: int = 0

    @property
    def resume(self) -> int:
        """Where the epilogue starts."""
        return self.start + self.period * laps(self.period)

    def between(self, first: int, last: int) -> list[Placed]:
        return [each for each in self.placed if first <= each.time < last]


def laps(period: int) -> int:
    return -(-HORIZON // period) if period else 0


class Reservations:
    """The slots and ports that are claimed in each cycle, which repeat after `period`."""

    def __init__(self, period: int = 1 << 30) -> None:
        self._period = period
        self._strong: dict[int, int] = {}
        self._any: dict[int, int] = {}

    def is_free(self, option: Option, time: int) -> bool:
        for offset, strong, weak in option.rows:
            row = (time + offset) % self._period
            if strong & self._any.get(row, 0) or weak & self._strong.get(row, 0):
                return False
        return True

    def claim(self, option: Option, time: int) -> None:
        for offset, strong, weak in option.rows:
            row = (time + offset) % self._period
            self._strong[row] = self._strong.get(row, 0) | strong
            self._any[row] = self._any.get(row, 0) | strong | weak
