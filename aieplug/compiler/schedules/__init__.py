"""Memory schedules, and the polyhedral analysis behind them. See docs/schedules.md."""

from aieplug.compiler.schedules.schedule import Schedule, ScheduleError

__all__ = ["Schedule", "ScheduleError"]
