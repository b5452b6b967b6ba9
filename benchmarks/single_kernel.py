"""How long the single-kernel flow takes to build and to repeat, and how well it streams."""

import os
import tempfile
import time

import numpy as np

from aieplug.single_kernel import Array, Footprint, Ids, Kernel

# (int *out, const int *in, int count), for a count that is a multiple of 16
COPY = """
        .globl copy
copy:   vldb wl0, [p1], #32
        vldb wh0, [p1], #32
        add r0, r0, #-16
        nop
        nop
        jnz r0, #copy
        nop
        nop
        vst wl0, [p0], #32
        vst wh0, [p0], #32
        nop
        ret lr
        .rept 5
        nop
        .endr
"""
WORDS = Footprint(4, 0, 4)
CASES = ("npu1", 1, 1 << 10), ("npu1", 1, 1 << 18), ("npu1", 16, 1 << 18), ("npu2", 32, 1 << 18)


def measure(device: str, cores: int, count: int) -> str:
    source, out = np.arange(count, dtype=np.int32), np.zeros(count, np.int32)

    def run(profile: bool = False):
        kernel = Kernel(
            COPY, "copy", [Array(True, WORDS, fills=True), Array(False, WORDS), Ids.COUNT]
        )
        options = {"device": device, "cores": cores, "backend": "sim", "profile": profile}
        return kernel.run(out, source, size=count, **options)

    times = []
    for _ in range(6):
        start = time.process_time()
        run()
        times.append(1000 * (time.process_time() - start))
    np.testing.assert_array_equal(out, source)
    rate = source.nbytes / run(profile=True).profile.cycles
    cells = device, cores, f"{source.nbytes >> 10} KB", f"{times[0]:.0f}", f"{min(times):.1f}"
    return f"| {' | '.join(map(str, cells))} | {rate:.1f} |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["AIEPLUG_CACHE"]:
        print("| Device | Cores | Array | First run, ms | Repeat, ms | Bytes a cycle |")
        for case in CASES:
            print(measure(*case))
