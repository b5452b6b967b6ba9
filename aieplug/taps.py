"""The array that receives a built design's log and trace, which its user never passes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.registers import SHIM, split_address, tile_address
from aieplug.formats.binary import to_words
from aieplug.formats.built import TRACE_PACKET_BYTES, Metadata
from aieplug.formats.instructions import Instructions
from aieplug.formats.parameters import change_writes


class Taps:
    """The trace's DMA stays at work between runs, so the array must stay where it is."""

    def __init__(self, metadata: Metadata, array: NDArray[np.uint8]) -> None:
        self.array, self._start = array, metadata.trace_start
        self.log = array[: metadata.log_bytes] if metadata.log_bytes else None
        ring = array[metadata.log_bytes :].view(np.uint32)
        self._packets = ring.reshape(-1, TRACE_PACKET_BYTES // 4)
        self.traces = bool(metadata.trace_bytes)
        self._position = 0
        self._resumed: tuple[Instructions, Instructions] | None = None

    def begin(self, instructions: Instructions, first: bool) -> Instructions:
        """The stream for a run. Only the first after loading starts the trace's channel."""
        self.array[:] = 0
        if first or not self.traces:
            self._position = 0
            return instructions
        if not self._resumed or self._resumed[0] is not instructions:
            # The task goes to a lock that nothing uses.
            column, row, _ = split_address(to_words(instructions.data)[self._start])
            idle = {self._start: tile_address(column, row, SHIM.locks[-1])}
            self._resumed = instructions, change_writes(instructions, idle)
        return self._resumed[1]

    def trace(self) -> NDArray[Any]:
        """This run's packets."""
        packets = np.roll(self._packets, -self._position, axis=0)
        written = np.flatnonzero(packets[:, 0])
        first, end = (written[0], written[-1] + 1) if len(written) else (0, 0)
        self._position = (self._position + int(end)) % len(packets)
        half = len(packets) // 2
        full = end - first >= half and not self._position % half
        # Zeros after the packets show a decoder that nothing was cut off.
        return np.pad(packets[first:end], ((0, 0 if full else 1), (0, 0))).ravel()
