"""Runs any affine nest on one core, as a stream of steps."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import Device
from aieplug.arch.registers import COMPUTE
from aieplug.compiler.building import Build, runtime_object
from aieplug.compiler.schedules.applying import Scheduled
from aieplug.compiler.schedules.layout import Block, Layout, Record, side
from aieplug.compiler.schedules.plan import Plan
from aieplug.compiler.schedules.program import SPARE, Program
from aieplug.compiler.schedules.schedule import ScheduleError
from aieplug.compiler.schedules.step import Step
from aieplug.design import BuiltDesign, End, Graph, Pattern
from aieplug.design.fifos import DEEPEST
from aieplug.design.memory import ALIGNMENT

_ROOM = COMPUTE.memory_bytes - 4096  # the rest is for the stack and constants
_MOST_BYTES = 1 << 31


class Buffering(NamedTuple):
    ahead: int  # records beyond the window that can arrive while a step runs
    inward: int  # channels that bring records in turn
    outward: int
    results: int  # buffers for each of those


# The fastest first.
_BUFFERINGS = (
    Buffering(3, 2, 2, 2),
    Buffering(1, 2, 2, 2),
    Buffering(1, 1, 2, 2),
    Buffering(1, 2, 2, 1),
    Buffering(1, 1, 2, 1),
    Buffering(0, 1, 1, 1),
)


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
        self._steps = self._turns(layout.outer) or [1]
        self._records = [*self._steps[:-1], self._steps[-1] + layout.window - 1]
        buffering = next(filter(self._suits, _BUFFERINGS), None)
        if buffering is None:
            raise self._too_large()
        self.buffering = buffering
        if max(self.host_bytes) > _MOST_BYTES:
            raise ScheduleError(
                f"this schedule moves {max(self.host_bytes):,} bytes one way, and a run can move "
                f"{_MOST_BYTES:,}: reuse more, or run a part at a time"
            )

    @property
    def host_bytes(self) -> tuple[int, int]:
        layout = self.layout
        held = prod(self._turns(layout.held_loops)) * self._held_bytes
        streamed = prod(self._records) * layout.streamed.nbytes
        return streamed + held, prod(self._steps) * layout.results.nbytes

    @cached_property
    def build(self) -> Build:
        """The compiled step."""
        return self.step.build(self.device.isa)

    @cached_property
    def design(self) -> BuiltDesign:
        layout, buffering = self.layout, self.buffering
        graph = Graph(self.device, library=runtime_object)
        depths, ends = self._depths(buffering), dict[str, list[End]]()
        for name, (channels, depth) in depths.items():
            size = getattr(layout, name).nbytes
            fifos = [
                graph.fifo(size + 2 * SPARE, np.uint8, depth, name=name) for _ in range(channels)
            ]
            within = Pattern(size, offset=SPARE) if fifos else None
            ends[name] = [
                each.producer(read=within) if name == "results" else each.consumer(write=within)
                for each in fifos
            ]
        if layout.held.nbytes:
            size = prod(self._turns(layout.held_loops)) * self._held_bytes
            graph.fill((ends["held"] or ends["streamed"])[-1].fifo, graph.argument(size, np.uint8))
        for name, transfer in ("streamed", graph.fill), ("results", graph.drain):
            for end, shape in zip(ends[name], self._dealt(name), strict=True):
                transfer(end.fifo, graph.argument(shape, np.uint8))
        graph.worker(Program(self.step, self.build, ends).run)
        return graph.build()

    def __str__(self) -> str:
        layout, (read, written) = self.layout, self.host_bytes
        within = ", ".join(layout.outer)
        lines = [f"{prod(self._steps):,} steps over {within}" if within else "one step"]
        for verb, record in (
            ("fetches", layout.streamed),
            ("holds", layout.held),
            ("writes back", layout.results),
        ):
            lines += [f"  {verb} {_described(list(record.offsets))}"] * bool(record.offsets)
        lines.append(f"tile memory: {sum(self._memory(self.buffering).values()):,} bytes")
        return "\n".join([*lines, f"host: {read:,} bytes read, {written:,} written"])

    def _turns(self, loops: Sequence[str]) -> list[int]:
        return [self.nest.extents[name] for name in loops]

    @property
    def _held_bytes(self) -> int:
        """If both channels stream, what is held goes first on one of them, as a whole record."""
        is_padded = self.buffering.inward > 1 and self.layout.held.nbytes
        return (self.layout.streamed if is_padded else self.layout.held).nbytes

    def _suits(self, buffering: Buffering) -> bool:
        streamed, held = self.layout.streamed.nbytes, self.layout.held.nbytes
        is_free = held <= streamed and not self.layout.held_loops
        is_needed = streamed > self.layout.results.nbytes // 2
        return (
            (buffering.inward == 1 or (is_free and is_needed))
            and max(buffering.inward, buffering.outward) <= self._steps[-1]
            and sum(self._memory(buffering).values()) <= _ROOM
        )

    def _depths(self, buffering: Buffering) -> dict[str, tuple[int, int]]:
        """The channels for each kind of record, and the buffers of each channel."""
        layout, (ahead, inward, outward, results) = self.layout, buffering
        return {
            "streamed": (
                inward * bool(layout.streamed.nbytes),
                -(-(layout.window + ahead) // inward),
            ),
            "held": (
                (2 - inward) * bool(layout.held.nbytes),
                1 + bool(ahead and layout.held_loops),
            ),
            "results": (outward, results),
        }

    def _dealt(self, name: str) -> list[tuple[int, ...]]:
        """The shape of each channel's share of the records."""
        *sweeps, last = self._steps if name == "results" else self._records
        channels, size = self._depths(self.buffering)[name][0], getattr(self.layout, name).nbytes
        return [(*sweeps, len(range(first, last, channels)), size) for first in range(channels)]

    def _memory(self, buffering: Buffering) -> dict[str, int]:
        sizes = {}
        for name, (channels, depth) in self._depths(buffering).items():
            if (record := getattr(self.layout, name)).nbytes:
                what = f"{_described(list(record.offsets))} ({name})"
                sizes[what] = max(channels, 1) * depth * _with_spare(record.nbytes)
        copies = [n * x.dtype.itemsize for x, n in self.step.views.items() if x.source == "joined"]
        return sizes | ({"joined windows": sum(map(_with_spare, copies))} if copies else {})

    def _too_large(self) -> ScheduleError:
        sizes, inner = self._memory(_BUFFERINGS[-1]), self.layout.inner
        listed = "; ".join(f"{size:,} for {what}" for what, size in sizes.items())
        dependences = self.scheduled.analysis.dependences
        carried = next((x for x in dependences if inner and x.loop == inner[0]), None)
        advice = "Split a long loop, and reorder its outer part to be outermost"
        if carried:
            advice = f"All of {inner[0]} is in one step, because of {carried}"
        return ScheduleError(
            f"the schedule does not fit: a step needs {sum(sizes.values()):,} bytes of tile "
            f"memory, and there are {_ROOM:,}: {listed}. {advice}"
        )

    def _packed(self) -> list[NDArray[Any]]:
        layout, packed = self.layout, []
        if layout.held.nbytes:
            turns = self._turns(layout.held_loops)
            packed.append(self._gathered(layout.held, turns, self._held_bytes))
        records = self._gathered(layout.streamed, self._records, layout.streamed.nbytes)
        channels = len(self._dealt("streamed"))
        packed += [np.ascontiguousarray(records[..., x::channels, :]) for x in range(channels)]
        return packed + [np.zeros(shape, np.uint8) for shape in self._dealt("results")]

    def _gathered(self, record: Record, turns: Sequence[int], size: int) -> NDArray[np.uint8]:
        records = np.zeros((*turns, size), np.uint8)
        for block in record.offsets:
            array = np.asarray(self.arguments[block.array], block.dtype)
            grids = np.indices((*turns, *block.shape), sparse=True)
            counters = dict(zip(self.layout.outer, grids[: len(turns)], strict=False))
            counters |= {side(number): each for number, each in enumerate(grids[len(turns) :])}
            # What a hull has beyond the array's edges is never used.
            ends = zip(block.index, array.shape, strict=True)
            index = tuple(np.clip(at.at(counters), 0, length - 1) for at, length in ends)
            _elements(records, record, block)[...] = array[index]
        return records

    def _unpack(self, packed: list[NDArray[Any]]) -> None:
        layout, channels = self.layout, self.buffering.outward
        records = np.empty((*self._steps, layout.results.nbytes), np.uint8)
        for first, each in enumerate(packed[-channels:]):
            records[..., first::channels, :] = each
        records = records.reshape(*self._turns(layout.outer), -1)
        for write in (each for each in self.nest.accesses if each.writes):
            (block, position), condition = layout.places[write], write.domain.condition
            sums = [*write.index, *(each for clause in condition for each in clause)]
            loops = sorted(set(layout.outer).union(*(each.names for each in sums)))
            turns = self._turns(loops)
            counters = dict(zip(loops, np.indices(turns, sparse=True), strict=True))
            happens = np.zeros(turns, bool)
            for clause in condition:
                happens |= np.all([np.broadcast_to(x.at(counters) >= 0, turns) for x in clause], 0)
            source = [counters[x] for x in layout.outer] + [x.at(counters) for x in position]
            values = _elements(records, layout.results, block)[_where(happens, source)]
            target = _where(happens, [each.at(counters) for each in write.index])
            self.arguments[write.array][target] = values


def _with_spare(size: int) -> int:
    return size + -size % ALIGNMENT + 2 * SPARE


def _elements(records: NDArray[np.uint8], record: Record, block: Block) -> NDArray[Any]:
    start = record.offsets[block]
    elements = records[..., start : start + block.nbytes].view(block.dtype)
    return elements.reshape(records.shape[:-1] + block.shape)


def _where(happens: NDArray[np.bool_], index: Sequence[Any]) -> tuple[NDArray[Any], ...]:
    return tuple(np.broadcast_to(each, happens.shape)[happens] for each in index)


def _described(blocks: Sequence[Block]) -> str:
    names = [
        f"{x.array}[{', '.join(map(str, x.shape))}]".removesuffix("[]")
        + f" of a window of {x.span}" * bool(x.span)
        for x in blocks
    ]
    return ", ".join(
        f"{names.count(x)} of " * (names.count(x) > 1) + x for x in dict.fromkeys(names)
    )
