"""A board cannot say why a run did not end. The simulator can, given the same launch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from aieplug.arrays import lay_out
from aieplug.backend import SIMULATOR, Launch, Options, load_backend
from aieplug.errors import DesignError, NotModelled, Unfinished
from aieplug.formats.design import Design
from aieplug.formats.streams.buffers import BufferUse

_MOST_RUNS = 16


class Replay:
    """Made only once a launch has failed: what the design merely reads is then still as it was.

    `runs` counts the launches since the design was loaded, with the failed one.
    """

    def __init__(
        self, design: Design, launch: Launch, uses: Sequence[BufferUse], runs: int
    ) -> None:
        self._design = design
        self._launch = replace(launch, buffers=_copies(launch.buffers), progress=None)
        self._runs = runs
        self._overwritten = [index for index, use in enumerate(uses) if use.read and use.written]

    def __call__(self, timeout: float | None = 600.0) -> str:
        """Run the launch on the simulator, with its checks, and say what happened."""
        return "\n".join([*self._simulate(timeout), *self._limits()])

    def _simulate(self, timeout: float | None) -> list[str]:
        session = load_backend(SIMULATOR).open(self._design, Options(checks=True))
        warnings: dict[str, None] = {}
        launch, run = replace(self._launch, profile=True, timeout=timeout), 0
        try:
            while run < min(self._runs, _MOST_RUNS):
                run += 1
                outcome = session.run(replace(launch, buffers=_copies(launch.buffers)))
                warnings |= dict.fromkeys(f"Warning: {each}" for each in outcome.warnings)
        except (Unfinished, DesignError, NotModelled) as error:
            verdict = f"On the simulator, run {run} stops: {error}"
        else:
            verdict = "On the simulator the launch ends"
            if outcome.profile and (cycles := outcome.profile.cycles):
                seconds = cycles / self._design.device.clock_hz
                verdict += f", after {cycles:,} cycles ({seconds:.3g} s on a board)"
            verdict += "."
        finally:
            session.close()
        return [verdict, *warnings]

    def _limits(self) -> list[str]:
        limits = ["the board's exact timing, and other programs that share it"]
        if self._runs > 1:
            repeats = min(self._runs, _MOST_RUNS)
            limits.append(
                f"the inputs of earlier runs (this was run {self._runs:,} since loading, "
                f"and the replay repeats it up to {repeats} times)"
            )
        limits += (
            f"buffer {index} as it was, if the board had begun to overwrite it"
            for index in self._overwritten
        )
        return [f"Not reproduced: {'; '.join(limits)}."]


def _copies(buffers: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.uint8]]:
    """Buffers that overlap still do in the copy, since a design may rely on it."""
    places, sizes = lay_out(dict(enumerate(buffers)))
    blocks = {block: np.empty(size, np.uint8) for block, size in sizes.items()}
    copies = []
    for number, buffer in enumerate(buffers):
        block, offset = places[number]
        copies.append(blocks[block][offset : offset + len(buffer)])
        copies[-1][:] = buffer
    return copies
