"""Finds out about a scalar function, and changes nothing.

`facts` has what holds for each value, with `counters` for how loops count. Then, for one loop:
`uniformity` finds how values differ between lanes, `accesses` the addressing modes, and
`dependences` how many lanes are safe. `plan` gathers these, and `reductions` recognises what the
loop accumulates.
"""

from aieplug.compiler import ir

MOST_LANES = 64
VECTOR_BYTES = 64


class Obstacle(Exception):
    """Why a loop stays scalar."""

    def __init__(self, reason: str, line: ir.SourceLine | None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line
