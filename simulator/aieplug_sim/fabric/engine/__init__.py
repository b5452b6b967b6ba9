"""The run loop: scheduler, locks, streams, DMA and cores, all in the subset that `native` compiles.

Nothing here runs as Python. The rest of the fabric sets up `records` and calls the entries below.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any

from ...native import NativeModule
from . import locks, loop, queues, signals, streams, watching


class Engine:
    def __init__(self, name: str, *more: Callable[..., Any], off: Collection[str] = ()) -> None:
        self._module = module = NativeModule(
            name,
            loop.advance,
            queues.wake,
            queues.park,
            locks.try_acquire,
            locks.release,
            locks.set_lock,
            streams.remove,
            *more,
            off=off,
        )
        self.advance = module.bind(loop.advance)
        self.wake = module.bind(queues.wake)
        self.park = module.bind(queues.park)
        self.try_acquire = module.bind(locks.try_acquire)
        self.release = module.bind(locks.release)
        self.set_lock = module.bind(locks.set_lock)
        self.remove = module.bind(streams.remove)


class TimedEngine(Engine):
    def __init__(self) -> None:
        periods = watching.open_period, watching.close_period, watching.note_stopped
        super().__init__("timed-fabric", *periods, signals.pulse_slots, signals.flip_slots)
        self.open_period = self._module.bind(watching.open_period)
        self.close_period = self._module.bind(watching.close_period)
        self.note_stopped = self._module.bind(watching.note_stopped)
        self.pulse_slots = self._module.bind(signals.pulse_slots)
        self.flip_slots = self._module.bind(signals.flip_slots)


@functools.cache
def load_engine() -> Engine:
    return Engine("fabric", off=("TIMED",))


load_timed_engine = functools.cache(TimedEngine)
