"""The run loop: scheduler, locks, streams, DMA and cores, all in the subset that `native` compiles.

Nothing here runs as Python. The rest of the fabric sets up `records` and calls the entries below.
"""

import functools

from ...native import NativeModule
from . import locks, loop, queues, streams


class Engine:
    def __init__(self) -> None:
        self._module = module = NativeModule(
            "fabric",
            loop.advance,
            queues.wake,
            queues.park,
            locks.try_acquire,
            locks.release,
            locks.set_lock,
            streams.remove,
        )
        self.advance = module.bind(loop.advance)
        self.wake = module.bind(queues.wake)
        self.park = module.bind(queues.park)
        self.try_acquire = module.bind(locks.try_acquire)
        self.release = module.bind(locks.release)
        self.set_lock = module.bind(locks.set_lock)
        self.remove = module.bind(streams.remove)


load_engine = functools.cache(Engine)
