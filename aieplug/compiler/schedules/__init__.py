"""Memory schedules, and the polyhedral analysis behind them.

`reading` makes a `nest` of a kernel, with `affine` indices, and `analysis` finds its dependences.
`applying` carries out a `schedule`'s splits and reorders. `planning` then chooses a `plan`:
`matrix` for a product, and `streaming` for all else.

Only `schedule` is imported here, since the rest needs islpy, which is an extra.
"""

from aieplug.compiler.schedules.schedule import Schedule, ScheduleError

__all__ = ["Schedule", "ScheduleError"]
