"""The run loop, all in the subset that `native` compiles. Nothing here runs as Python.

`records` holds the state, `steps` a script, and `needs` what only Python can do.

`loop` picks an actor from the `queues` and steps it: the `firmware`, one of the `cores`, a channel
in `dma`, a packet switch in `streams`, or a control port in `registers`. They meet at `locks` and
on `streams`. `whole_array` reroutes and resets, and `timed` is left out of a plain run's engine.
The rest of the fabric calls only the entries below.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any

from aieplug_sim.native import NativeModule

from . import firmware, loop, queues, whole_array
from .dma import descriptors, patterns, shadows
from .registers import channels
from .timed import episodes, signals, watching

_HOT = patterns.transfer, shadows.check_words, episodes.settle  # they loop over words


class Engine:
    def __init__(self, name: str, *more: Callable[..., Any], off: Collection[str] = ()) -> None:
        self._module = module = NativeModule(
            name,
            loop.advance,
            queues.wake,
            watching.stop,
            firmware.go_to,
            firmware.sleep,
            channels.open_channel,
            descriptors.descriptor_at,
            whole_array.enrol,
            whole_array.clear_registers,
            whole_array.reset_array,
            *more,
            off=off,
            hot=_HOT,
        )
        self.advance = module.bind(loop.advance)
        self.wake = module.bind(queues.wake)
        self.stop = module.bind(watching.stop)
        self.go_to = module.bind(firmware.go_to)
        self.sleep = module.bind(firmware.sleep)
        self.open_channel = module.bind(channels.open_channel)
        self.decode_descriptor = module.bind(descriptors.descriptor_at)
        self.enrol = module.bind(whole_array.enrol)
        self.clear_registers = module.bind(whole_array.clear_registers)
        self.reset_array = module.bind(whole_array.reset_array)


class TimedEngine(Engine):
    def __init__(self) -> None:
        periods = watching.begin_watching, watching.open_periods, watching.close_periods
        super().__init__("timed-fabric", *periods, signals.pulse_slots, signals.flip_slots)
        self.begin_watching = self._module.bind(watching.begin_watching)
        self.open_periods = self._module.bind(watching.open_periods)
        self.close_periods = self._module.bind(watching.close_periods)
        self.pulse_slots = self._module.bind(signals.pulse_slots)
        self.flip_slots = self._module.bind(signals.flip_slots)


@functools.cache
def load_engine() -> Engine:
    return Engine("fabric", off=("TIMED",))


load_timed_engine = functools.cache(TimedEngine)
