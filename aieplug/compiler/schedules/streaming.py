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
from aieplug.compiler.schedules.schedule import ScheduleError
from aieplug.compiler.schedules.step import FUNCTION, Step
from aieplug.design import Buffer, BuiltDesign, End, Graph, Kernel, Pattern, Scalar, loop
from aieplug.design.fifos import DEEPEST
from aieplug.design.memory import ALIGNMENT

_SPARE = ALIGNMENT  # on each side of a buffer, where vector code may stray
_ROOM = COMPUTE.memory_bytes - 4096  # the rest is for the stack and constants
_MOST_BYTES = 1 << 31


class Buffering(NamedTuple):
    ahead: int  # records that arrive while a step runs
    channels: int  # that take results in turn
    results: int  # buffers for each


_BUFFERINGS = Buffering(1, 2, 2), Buffering(1, 2, 1), Buffering(0, 1, 1)  # the fastest first


class StreamingPlan(Plan):
    """One channel brings each step's record, and another those that are held for many steps."""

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
        fitting = (x for x in _BUFFERINGS if sum(self._memory(x).values()) <= _ROOM)
        buffering = next(fitting, None)
        if buffering is None:
            raise self._too_large()
        self.buffering = buffering._replace(channels=min(buffering.channels, self._steps[-1]))
        if max(self.host_bytes) > _MOST_BYTES:
            raise ScheduleError(
                f"this schedule moves {max(self.host_bytes):,} bytes one way, and a run can move "
                f"{_MOST_BYTES:,}: reuse more, or run a part at a time"
            )

    @property
    def host_bytes(self) -> tuple[int, int]:
        layout = self.layout
        held = prod(self._turns(layout.held_loops)) * layout.held.nbytes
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
        inputs = {}
        for name, turns in self._inputs.items():
            size, depth = getattr(layout, name).nbytes, self._depth(name, buffering)
            fifo = graph.fifo(size + 2 * _SPARE, np.uint8, depth, name=name)
            inputs[name] = fifo.consumer(write=Pattern(size, offset=_SPARE))
            graph.fill(fifo, graph.argument((*turns, size), np.uint8))
        outputs, size = [], layout.results.nbytes
        for turns in self._outputs:
            fifo = graph.fifo(size + 2 * _SPARE, np.uint8, buffering.results, name="results")
            outputs.append(fifo.producer(read=Pattern(size, offset=_SPARE)))
            graph.drain(fifo, graph.argument((*turns, size), np.uint8))
        graph.worker(_Program(self, inputs, outputs).run_loops, [])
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
    def _inputs(self) -> dict[str, list[int]]:
        """How many of each kind of record there are, along the outer loops."""
        turns = {"streamed": self._records, "held": self._turns(self.layout.held_loops)}
        return {name: each for name, each in turns.items() if getattr(self.layout, name).nbytes}

    @property
    def _outputs(self) -> list[list[int]]:
        *sweeps, steps = self._steps
        channels = self.buffering.channels
        return [[*sweeps, len(range(first, steps, channels))] for first in range(channels)]

    def _depth(self, name: str, buffering: Buffering) -> int:
        if name == "streamed":
            return self.layout.window + buffering.ahead
        return 1 + buffering.ahead * bool(self.layout.held_loops)

    def _memory(self, buffering: Buffering) -> dict[str, int]:
        counts = {name: self._depth(name, buffering) for name in self._inputs}
        counts["results"] = buffering.channels * buffering.results
        sizes = {
            _described(list(getattr(self.layout, name).offsets)) + f" ({name})": count
            * _with_spare(getattr(self.layout, name).nbytes)
            for name, count in counts.items()
        }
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
        inputs = [self._gathered(getattr(self.layout, x), n) for x, n in self._inputs.items()]
        size = self.layout.results.nbytes
        return inputs + [np.zeros((*turns, size), np.uint8) for turns in self._outputs]

    def _gathered(self, record: Record, turns: Sequence[int]) -> NDArray[np.uint8]:
        records = np.zeros((*turns, record.nbytes), np.uint8)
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
        layout, channels = self.layout, self.buffering.channels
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


class _Program:
    """The worker's body: the outer loops, around a call of the step."""

    def __init__(self, plan: StreamingPlan, inputs: dict[str, End], outputs: list[End]) -> None:
        self.layout, self.views = plan.layout, plan.step.views
        self.streamed, self.held, self.outputs = inputs.get("streamed"), inputs.get("held"), outputs
        self.kernel = Kernel(FUNCTION, plan.build.object)
        self.joined = {
            view.number: Buffer(length * view.dtype.itemsize + 2 * _SPARE, np.uint8, name="window")
            for view, length in self.views.items()
            if view.source == "joined"
        }

    def run_loops(self, counters: list[Scalar | int]) -> None:
        layout, depth = self.layout, len(counters)
        if depth == len(layout.outer):
            self._step(counters, self.outputs[0])
        elif depth < len(layout.outer) - 1:
            for turn in loop(layout.nest.extents[layout.outer[depth]]):
                self.run_loops([*counters, turn])
        else:
            self._sweep(counters, layout.nest.extents[layout.outer[-1]])
        if self.held and depth == len(layout.held_loops):
            self.held.release()

    def _sweep(self, counters: list[Scalar | int], steps: int) -> None:
        rounds, rest = divmod(steps, len(self.outputs))
        for turn in loop(rounds):
            for place, output in enumerate(self.outputs):
                self._step([*counters, turn * len(self.outputs) + place], output)
        if rest:
            self._step([*counters, steps - 1], self.outputs[0])
        if self.streamed and self.layout.window > 1:
            self.streamed.release(self.layout.window - 1)

    def _step(self, counters: list[Scalar | int], output: End) -> None:
        bases: dict[str, Any] = {
            "held": self.held and self.held.acquire(1),
            "streamed": self.streamed and self.streamed.acquire(self.layout.window),
            "joined": self.joined,
        }
        results = output.acquire()
        pointers = [
            results.at(number) if source == "results" else bases[source][number]
            for source, number, _ in self.views
        ]
        self.kernel(*(each.at(_SPARE) for each in pointers), *counters)
        output.release()
        if self.streamed:
            self.streamed.release()


def _with_spare(size: int) -> int:
    return size + -size % ALIGNMENT + 2 * _SPARE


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
