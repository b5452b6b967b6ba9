"""Code whose cycles are settled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aieplug.compiler.backend.dependences import Node
from aieplug.compiler.backend.target import Option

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
