"""One matrix multiply, as silicon traced it and as the simulator does."""

import numpy as np

from aieplug.formats.trace.dump import read_dump
from aieplug.profile.trace import Setup, decode_trace
from tests.corpus.cases import Case

DESIGN, RECORDING = "npu1/matmul_i8_traced", "traces/aie2_matmul_i8_with_binary"
PRODUCT = 512 * 480  # elements of the output buffer that come before the trace
# Silicon's trace opens in mid-run, just before a block's first multiply. Blocks use two buffers in
# turn, with five intervals each; its stalls are those of the first buffer. This skips the start-up.
FIRST = 10


def intervals(unit):
    """The cycles of each, and the memory stalls among them."""
    starts, lengths = unit.frames.spans(unit.slots()["MEMORY_STALL"], 1 << 30)
    before = np.append(0, np.cumsum(lengths))
    opened, closed = np.array(unit.calls())
    stalls = before[np.searchsorted(starts, closed)] - before[np.searchsorted(starts, opened)]
    return np.stack([closed - opened, stalls], axis=1)


def recorded_and_simulated(corpus):
    case = Case(DESIGN, corpus(DESIGN))
    buffers = case.buffers(np.random.default_rng(0))
    with case.runner("sim") as runner:
        simulated = runner.run(*buffers, trace=buffers[2][PRODUCT:]).profile.trace
        words = read_dump((corpus(RECORDING) / "trace.txt").read_bytes(), [])
        recorded = intervals(decode_trace(words, Setup.of_design(runner.design)).units[0])
    return recorded, intervals(simulated.units[0])[FIRST:][: len(recorded)]
