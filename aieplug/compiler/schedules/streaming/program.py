"""What the core runs: the outer loops, around a call of the step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from aieplug.compiler.building import Build
from aieplug.compiler.schedules.streaming.buffers import SPARE
from aieplug.compiler.schedules.streaming.step import FUNCTION, Step
from aieplug.design import Buffer, End, Kernel, Scalar, loop


class Program:
    """`ends` has the channels of each kind of record, which take the records of a sweep in turn."""

    def __init__(self, step: Step, build: Build, ends: Mapping[str, Sequence[End]]) -> None:
        self.layout, self.views = step.layout, step.views
        self.kernel = Kernel(FUNCTION, build.object)
        self.streamed, self.held, self.results = ends["streamed"], ends["held"], ends["results"]
        self.kept = _buffer(self.layout.held.nbytes, "held")
        self.joined = {
            view.number: _buffer(length * view.dtype.itemsize, "joined window")
            for view, length in self.views.items()
            if view.source == "joined"
        }

    def run(self) -> None:
        if self.layout.held.nbytes and not self.held:
            first = self.streamed[-1].acquire()
            kept = self.kept.at(SPARE)  # twice, since a result takes the first register
            Kernel("memcpy")(kept, kept, first.at(SPARE), self.layout.held.nbytes)
            self.streamed[-1].release()
        self._loops([])

    def _loops(self, counters: list[Scalar | int]) -> None:
        layout, depth = self.layout, len(counters)
        if not layout.outer:
            self._step([], 0)
        elif depth < len(layout.outer) - 1:
            for turn in loop(layout.nest.extents[layout.outer[depth]]):
                self._loops([*counters, turn])
        else:
            self._sweep(counters, layout.nest.extents[layout.outer[-1]])
        for end in self.held if depth == len(layout.held_loops) else ():
            end.release()

    def _sweep(self, counters: list[Scalar | int], steps: int) -> None:
        period = max(len(self.streamed), len(self.results))
        for turn in loop(steps // period):
            for phase in range(period):
                self._step([*counters, turn * period + phase], phase)
        for last in range(steps - steps % period, steps):
            self._step([*counters, last], last)
        for end, count in self._shares(steps, self.layout.window - 1).items():
            end.release(count)

    def _shares(self, first: int, records: int) -> dict[End, int]:
        """How many of some consecutive records each channel brings."""
        channels = len(self.streamed)
        return {
            self.streamed[(first + place) % channels]: len(range(place, records, channels))
            for place in range(min(channels, records))
        }

    def _step(self, counters: list[Scalar | int], phase: int) -> None:
        shares = self._shares(phase, self.layout.window)
        items = [end.acquire(count) for end, count in shares.items()]
        places = range(self.layout.window * bool(items))
        bases: dict[str, Any] = {
            "held": self.held[0].acquire(1) if self.held else [self.kept],
            "streamed": [items[place % len(items)][place // len(items)] for place in places],
            "joined": self.joined,
        }
        output = self.results[phase % len(self.results)]
        results = output.acquire()
        pointers = [
            results.at(number) if source == "results" else bases[source][number]
            for source, number, _ in self.views
        ]
        self.kernel(*(each.at(SPARE) for each in pointers), *counters)
        output.release()
        for oldest in self._shares(phase, 1):
            oldest.release()


def _buffer(size: int, name: str) -> Buffer:
    return Buffer(size + 2 * SPARE, np.uint8, name=name)
