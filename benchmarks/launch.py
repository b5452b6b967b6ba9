"""Time what Runner and the driver add to a launch, over a pyxrt that does nothing.

python -m benchmarks.launch
"""

import itertools
import sys
import time
from types import SimpleNamespace

import numpy as np

from aieplug import Runner
from aieplug.design.image import MM2S, S2MM, Image

BUFFERS, WORDS = 3, 256
LAUNCHES, ROUNDS = 500, 40


class Idle:
    """Every class of pyxrt at once."""

    host_only = cacheable = 0

    def __init__(self, *arguments):
        self._memory = bytearray(arguments[1]) if len(arguments) == 4 else None

    def nothing(self, *arguments):
        return 0

    register_xclbin = get_uuid = group_id = set_arg = start = sync = write = nothing

    def get_info(self, key):
        return "RyzenAI-npu1"

    def map(self):
        return self._memory

    def size(self):
        return len(self._memory)

    def wait(self, milliseconds):
        return 4


def design():
    image = Image()
    image.route((0, 0), "dma0", (0, 0), "dma0")
    for buffer in range(BUFFERS - 1):
        image.stream.transfer(0, MM2S, 0, descriptor=buffer, buffer=buffer, length=WORDS // 2)
    image.stream.transfer(0, S2MM, 0, descriptor=2, buffer=2, length=WORDS, token=True)
    image.stream.wait(0, S2MM, 0)
    return image.xclbin(), image.instructions()


def microseconds(runner, choices):
    """Of the fastest round, which other processes disturbed least."""
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for arrays in itertools.islice(itertools.cycle(choices), LAUNCHES):
            runner.run(*arrays)
        rounds.append(time.perf_counter() - start)
    return min(rounds) / LAUNCHES * 1e6


def main():
    sys.modules["pyxrt"] = SimpleNamespace(
        **dict.fromkeys(("device", "xclbin", "hw_context", "kernel", "run", "bo"), Idle),
        xrt_info_device=SimpleNamespace(name=0),
        xclBOSyncDirection=SimpleNamespace(
            XCL_BO_SYNC_BO_TO_DEVICE=0, XCL_BO_SYNC_BO_FROM_DEVICE=1
        ),
    )
    print(f"| {BUFFERS} arrays of {4 * WORDS} bytes | µs a launch |\n|---|---:|")
    with Runner(*design(), backend="xrt") as runner:
        for name, make, sets in [
            ("NumPy's own, copied both ways", np.zeros, 2),
            ("from `runner.buffer`", runner.buffer, 1),
            ("from `runner.buffer`, others at each launch", runner.buffer, 2),
        ]:
            choices = [[make(WORDS, np.int32) for _ in range(BUFFERS)] for _ in range(sets)]
            print(f"| {name} | {microseconds(runner, choices):.1f} |")


if __name__ == "__main__":
    main()
