"""How long it takes to compile a kernel, to build a design, and to run one kernel over arrays."""

import itertools
import runpy
import tempfile
from pathlib import Path

import numpy as np

from aieplug.single_kernel import Array, Footprint, Ids, Kernel
from benchmarks import inputs
from benchmarks.measuring import cold_and_cached, empty_cache, fastest, print_table, seconds

PROGRAM = """
import aieplug, numpy as np
from aieplug import In, Out
{kernel}
def run():
    src, dst = np.arange(2048, dtype=np.int32), np.zeros(2048, np.int32)
    {launch}
    assert np.array_equal(dst, src + 6)
run()
"""
PYTHON_LAUNCH = 'aieplug.kernel(kernel).run(dst, src, 7, size=2048, backend="sim")'
ADD = """
def kernel(dst: Out[np.int32], src: In[np.int32], alpha: np.int32):
    i = aieplug.global_id()
    dst[i] = src[i] + (alpha - 1)
"""
BLUR = """
def kernel(dst: Out[np.int32], src: In[np.int32], alpha: np.int32):
    i = aieplug.global_id()
    total = src[max(i - 1, 0)] + 2 * src[i] + src[min(i + 1, 2047)]
    dst[i] = aieplug.shift_right(total, 2) + (alpha - 1)
"""
CPP = """
source = '''void add(int *dst, const int *src, int alpha) {
    for (int i = 0; i < 2048; i++) dst[i] = src[i] + alpha - 1;
}'''
"""
KERNELS = {
    "`add_uniform`": (ADD, PYTHON_LAUNCH),
    "A three-tap blur": (BLUR, PYTHON_LAUNCH),
    "A C++ loop": (CPP, 'aieplug.cpp_kernel(source).run(dst, src, 7, backend="sim")'),
}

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
COPIES = ("npu1", 1, 1 << 10), ("npu1", 1, 1 << 18), ("npu1", 16, 1 << 18), ("npu2", 32, 1 << 18)


def compiling_row(name):
    kernel, launch = KERNELS[name]
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "program.py")
        script.write_text(PROGRAM.format(kernel=kernel, launch=launch))
        cold, cached = cold_and_cached(script.name, folder)
        warm = fastest(runpy.run_path(str(script))["run"], runs=5)
    return name, f"{cold:.2f}", f"{cached:.2f}", f"{1e3 * warm:.1f}"


def building_row(columns, rows):
    amounts = itertools.count(step=100)  # new code for each core each time, so nothing is reused

    def build():
        graph = inputs.shifting_graph(columns, rows, 16, 256, next(amounts))
        graph.trace()
        graph.build()

    return columns * rows, f"{1e3 * fastest(build, runs=5):.0f}"


def copying_row(device, cores, count):
    source, out = np.arange(count, dtype=np.int32), np.zeros(count, np.int32)

    def run(profile=False):
        parameters = [Array(True, WORDS, fills=True), Array(False, WORDS), Ids.COUNT]
        options = {"device": device, "cores": cores, "backend": "sim", "profile": profile}
        return Kernel("copy", COPY, parameters).run(out, source, size=count, **options)

    first, repeat = seconds(run), fastest(run, runs=5)
    np.testing.assert_array_equal(out, source)
    rate = source.nbytes / run(profile=True).profile.cycles
    size = f"{source.nbytes >> 10:,} KiB"
    return device, cores, size, f"{1e3 * first:.0f}", f"{1e3 * repeat:.1f}", f"{rate:.1f}"


def main():
    print_table(
        ["Source to checked result", "Cold process, s", "Cached process, s", "Warm, ms"],
        map(compiling_row, KERNELS),
    )
    print_table(
        ["Cores of a traced design, each with its own program", "Build, ms"],
        itertools.starmap(building_row, [(1, 1), (8, 4)]),
    )
    print_table(
        ["One kernel's copy", "Cores", "Array", "First run, ms", "Repeat, ms", "Bytes a cycle"],
        itertools.starmap(copying_row, COPIES),
    )


if __name__ == "__main__":
    with empty_cache():
        main()
