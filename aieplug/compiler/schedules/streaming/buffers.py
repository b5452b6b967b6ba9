"""Chooses how many channels and buffers bring a step its records, and take its results away."""

from typing import NamedTuple

from aieplug.arch.registers import COMPUTE
from aieplug.compiler.schedules.analysis import Analysis
from aieplug.compiler.schedules.schedule import ScheduleError
from aieplug.compiler.schedules.streaming.layout import Layout
from aieplug.compiler.schedules.streaming.step import Step
from aieplug.design.memory import ALIGNMENT

SPARE = ALIGNMENT  # on each side of a buffer, where vector code may stray
_ROOM = COMPUTE.memory_bytes - 4096  # the rest is for the stack and constants


class _Buffering(NamedTuple):
    ahead: int  # records beyond the window that can arrive while a step runs
    inward: int  # channels that bring records in turn
    outward: int
    results: int  # buffers for each of those


# The fastest first.
_BUFFERINGS = (
    _Buffering(3, 2, 2, 2),
    _Buffering(1, 2, 2, 2),
    _Buffering(1, 1, 2, 2),
    _Buffering(1, 2, 2, 1),
    _Buffering(1, 1, 2, 1),
    _Buffering(0, 1, 1, 1),
)


class Buffers:
    def __init__(self, step: Step, buffering: _Buffering) -> None:
        layout, (ahead, inward, outward, results) = step.layout, buffering
        streams, holds = bool(layout.streamed.nbytes), bool(layout.held.nbytes)
        # The channels for each kind of record, and the buffers of each channel.
        self.depths = {
            "streamed": (inward * streams, -(-(layout.window + ahead) // inward)),
            "held": ((2 - inward) * holds, 1 + bool(ahead and layout.held_loops)),
            "results": (outward, results),
        }
        # If both channels stream, what is held goes first on one of them, as a whole record.
        self.held_bytes = (layout.streamed if holds and inward > 1 else layout.held).nbytes
        self.memory = {
            f"{record} ({kind})": max(channels, 1) * depth * _with_spare(record.nbytes)
            for kind, (channels, depth) in self.depths.items()
            if (record := layout.records[kind]).nbytes
        }
        if joined := [n * x.dtype.itemsize for x, n in step.views.items() if x.source == "joined"]:
            self.memory["joined windows"] = sum(map(_with_spare, joined))


def fastest_buffers(step: Step, analysis: Analysis) -> Buffers:
    for buffering in _BUFFERINGS:
        buffers = Buffers(step, buffering)
        if _has_use_for(step.layout, buffering) and sum(buffers.memory.values()) <= _ROOM:
            return buffers
    sizes, inner = buffers.memory, step.layout.inner
    listed = "; ".join(f"{size:,} for {what}" for what, size in sizes.items())
    advice = "Split a long loop, and reorder its outer part to be outermost"
    if carried := next((x for x in analysis.dependences if inner and x.loop == inner[0]), None):
        advice = f"All of {inner[0]} is in one step, because of {carried}"
    raise ScheduleError(
        f"the schedule does not fit: a step needs {sum(sizes.values()):,} bytes of tile "
        f"memory, and there are {_ROOM:,}: {listed}. {advice}"
    )


def _has_use_for(layout: Layout, buffering: _Buffering) -> bool:
    """A second channel inwards must be free of held records, and have enough to carry."""
    streamed = layout.streamed.nbytes
    is_free = layout.held.nbytes <= streamed and not layout.held_loops
    is_needed = streamed > layout.results.nbytes // 2
    steps = layout.nest.extents[layout.outer[-1]] if layout.outer else 1
    channels = max(buffering.inward, buffering.outward)
    return channels <= steps and (buffering.inward == 1 or (is_free and is_needed))


def _with_spare(size: int) -> int:
    return size + -size % ALIGNMENT + 2 * SPARE
