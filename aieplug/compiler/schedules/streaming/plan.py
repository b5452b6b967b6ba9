"""The plan for any affine nest: its traffic, its design, and the host's part in a run."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import Device
from aieplug.compiler.building import Build, runtime_object
from aieplug.compiler.schedules.applying import Scheduled
from aieplug.compiler.schedules.plan import Plan
from aieplug.compiler.schedules.schedule import ScheduleError
from aieplug.compiler.schedules.streaming.buffers import SPARE, fastest_buffers
from aieplug.compiler.schedules.streaming.layout import Layout
from aieplug.compiler.schedules.streaming.program import Program
from aieplug.compiler.schedules.streaming.records import Share, gather, scatter
from aieplug.compiler.schedules.streaming.step import Step
from aieplug.design import BuiltDesign, End, Graph, Pattern
from aieplug.design.fifos import DEEPEST

_MOST_BYTES = 1 << 31


class StreamingPlan(Plan):
    """Each step has a record of what it reads. What is held for many steps has its own."""

    def __init__(self, scheduled: Scheduled, arguments: Mapping[str, Any], device: Device) -> None:
        super().__init__(scheduled, arguments, device)
        if not self.nest.written:
            raise ScheduleError(f"{self.nest.name} writes nothing")
        self.layout = layout = Layout(scheduled)
        if layout.window >= DEEPEST:
            raise ScheduleError(
                f"a window of {layout.window} steps along {layout.outer[-1]} is more than the "
                f"{DEEPEST - 1} that a lock can count: split that loop, and reuse at its outer part"
            )
        self.step = Step(layout)
        self.buffers = fastest_buffers(self.step, scheduled.analysis)
        if max(self.host_bytes) > _MOST_BYTES:
            raise ScheduleError(
                f"this schedule moves {max(self.host_bytes):,} bytes one way, and a run can move "
                f"{_MOST_BYTES:,}: reuse more, or run a part at a time"
            )

    @property
    def host_bytes(self) -> tuple[int, int]:
        read, written = (sum(map(prod, self._shapes(kind))) for kind in ("streamed", "results"))
        return read + self._held_bytes, written

    @cached_property
    def build(self) -> Build:
        """The compiled step."""
        return self.step.build(self.device.isa)

    @cached_property
    def design(self) -> BuiltDesign:
        layout, ends = self.layout, dict[str, list[End]]()
        graph = Graph(self.device, library=runtime_object)
        for name, (channels, depth) in self.buffers.depths.items():
            size = layout.records[name].nbytes
            fifos = [
                graph.fifo(size + 2 * SPARE, np.uint8, depth, name=name) for _ in range(channels)
            ]
            within = Pattern(size, offset=SPARE) if fifos else None
            ends[name] = [
                each.producer(read=within) if name == "results" else each.consumer(write=within)
                for each in fifos
            ]
        if layout.held.nbytes:
            end = (ends["held"] or ends["streamed"])[-1]
            graph.fill(end.fifo, graph.argument(self._held_bytes, np.uint8))
        for name, transfer in ("streamed", graph.fill), ("results", graph.drain):
            for end, shape in zip(ends[name], self._shapes(name), strict=True):
                transfer(end.fifo, graph.argument(shape, np.uint8))
        graph.worker(Program(self.step, self.build, ends).run)
        return graph.build()

    def __str__(self) -> str:
        layout, (read, written) = self.layout, self.host_bytes
        within, steps = ", ".join(layout.outer), prod(self._turns(layout.outer).values())
        lines = [f"{steps:,} steps over {within}" if within else "one step"]
        for verb, record in (
            ("fetches", layout.streamed),
            ("holds", layout.held),
            ("writes back", layout.results),
        ):
            lines += [f"  {verb} {record}"] * bool(record.offsets)
        lines.append(f"tile memory: {sum(self.buffers.memory.values()):,} bytes")
        return "\n".join([*lines, f"host: {read:,} bytes read, {written:,} written"])

    def _turns(self, loops: Sequence[str]) -> dict[str, int]:
        return {name: self.nest.extents[name] for name in loops}

    @property
    def _held_bytes(self) -> int:
        return prod(self._turns(self.layout.held_loops).values()) * self.buffers.held_bytes

    def _packed(self) -> list[NDArray[Any]]:
        layout, buffers, packed = self.layout, self.buffers, []
        if layout.held.nbytes:
            held = Share(self._turns(layout.held_loops))
            packed.append(gather(layout.held, held, buffers.held_bytes, self.arguments))
        size = layout.streamed.nbytes
        packed += [
            gather(layout.streamed, x, size, self.arguments) for x in self._shares("streamed")
        ]
        return packed + [np.zeros(shape, np.uint8) for shape in self._shapes("results")]

    def _unpack(self, packed: list[NDArray[Any]]) -> None:
        shares = self._shares("results")
        for records, share in zip(packed[-len(shares) :], shares, strict=True):
            scatter(self.layout, records, share, self.arguments)

    def _shares(self, kind: str) -> list[Share]:
        """Each channel's records. A sweep streams more than it has steps, to fill its window."""
        layout, (channels, _) = self.layout, self.buffers.depths[kind]
        turns = self._turns(layout.outer)
        if kind == "streamed" and layout.outer:
            turns[layout.outer[-1]] += layout.window - 1
        return [Share(turns, first, channels) for first in range(channels)]

    def _shapes(self, kind: str) -> list[tuple[int, ...]]:
        size = self.layout.records[kind].nbytes
        return [(*each.turns.values(), size) for each in self._shares(kind)]
