"""What `Runner` and the board's driver add to a launch, over a pyxrt that does nothing."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np

from aieplug import Runner
from aieplug.design.image import MM2S, S2MM, Image
from benchmarks.measuring import fastest, print_table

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


def row(name, runner, make, sets):
    choices = [[make(WORDS, np.int32) for _ in range(BUFFERS)] for _ in range(sets)]

    def launch_all():
        for arrays in itertools.islice(itertools.cycle(choices), LAUNCHES):
            runner.run(*arrays)

    return name, f"{fastest(launch_all, runs=ROUNDS) / LAUNCHES * 1e6:.1f}"


def main():
    sys.modules["pyxrt"] = SimpleNamespace(
        **dict.fromkeys(("device", "xclbin", "hw_context", "kernel", "run", "bo"), Idle),
        xrt_info_device=SimpleNamespace(name=0),
        xclBOSyncDirection=SimpleNamespace(
            XCL_BO_SYNC_BO_TO_DEVICE=0, XCL_BO_SYNC_BO_FROM_DEVICE=1
        ),
    )
    with Runner(*design(), backend="xrt") as runner:
        rows = [
            row("NumPy's own, copied both ways", runner, np.zeros, 2),
            row("from `runner.buffer`", runner, runner.buffer, 1),
            row("from `runner.buffer`, others at each launch", runner, runner.buffer, 2),
        ]
    print_table([f"{BUFFERS} arrays of {4 * WORDS} bytes", "us a launch"], rows)


if __name__ == "__main__":
    main()
