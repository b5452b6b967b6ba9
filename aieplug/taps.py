"""The array that receives a built design's log and trace, which its user never passes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.registers import SHIM, split_address, tile_address
from aieplug.formats.containers.built import TRACE_PACKET_BYTES, Metadata
from aieplug.formats.files.binary import to_words
from aieplug.formats.streams.instructions import Instructions
from aieplug.formats.streams.parameters import change_writes


class Taps:
    """The trace's DMA stays at work between runs, so the array must stay where it is."""

    def __init__(self, metadata: Metadata, array: NDArray[np.uint8]) -> None:
        self.array, self._start = array, metadata.trace_start
        self.log = array[: metadata.log_bytes] if metadata.log_bytes else None
        ring = array[metadata.log_bytes :].view(np.uint32)
        self._packets = ring.reshape(-1, TRACE_PACKET_BYTES // 4)
        self.traces = bool(metadata.trace_bytes)
        self._resumed: tuple[Instructions, Instructions] | None = None

    def begin(self, instructions: Instructions, first: bool) -> Instructions:
        """The stream for a run. Only the first after loading starts the trace's channel."""
        self.array[:] = 0
        if first or not self.traces:
            return instructions
        if not self._resumed or self._resumed[0] is not instructions:
            # The task goes to a lock that nothing uses.
            column, row, _ = split_address(to_words(instructions.data)[self._start])
            idle = {self._start: tile_address(column, row, SHIM.locks[-1])}
            self._resumed = instructions, change_writes(instructions, idle)
        return self._resumed[1]

    def trace(self, warnings: list[str]) -> NDArray[Any] | None:
        """This run's packets, which begin wherever the last run's ended."""
        written = self._packets[:, 0] != 0
        if written.all():
            warnings.append("the trace overwrote its own start: give Graph.trace a larger size")
            return None
        first = np.argmax(written & ~np.roll(written, 1))
        count, half = np.count_nonzero(written), len(written) // 2
        if count >= half and not (first + count) % half:
            warnings.append("the trace's buffer is full: give Graph.trace a larger size")
        return np.roll(self._packets, -first, axis=0)[: count + 1].ravel()
