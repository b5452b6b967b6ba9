"""Seconds from a kernel's source to its checked result: cold, from the disk cache, and again."""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import aieplug

COUNT = 2048
CPP = """
void add(int *dst, const int *src, int alpha) {
    for (int i = 0; i < 2048; i++) dst[i] = src[i] + alpha - 1;
}
"""


def add_uniform(dst: aieplug.Out[np.int32], src: aieplug.In[np.int32], alpha: np.int32) -> None:
    i = aieplug.global_id()
    dst[i] = src[i] + (alpha - 1)


def blur(dst: aieplug.Out[np.int32], src: aieplug.In[np.int32], alpha: np.int32) -> None:
    i = aieplug.global_id()
    total = src[max(i - 1, 0)] + 2 * src[i] + src[min(i + 1, COUNT - 1)]
    dst[i] = aieplug.shift_right(total, 2) + (alpha - 1)


KERNELS = {"add_uniform": add_uniform, "blur": blur, "C++": CPP}


def once(name: str) -> tuple[float, float]:
    """Seconds by the clock, and on the processor, which leaves out clang and other programs."""
    src, dst = np.arange(COUNT, dtype=np.int32), np.zeros(COUNT, np.int32)
    start, busy = time.perf_counter(), time.process_time()
    if name == "C++":
        aieplug.cpp_kernel(CPP).run(dst, src, 7, backend="sim")
    else:
        aieplug.kernel(KERNELS[name]).run(dst, src, 7, size=COUNT, backend="sim")
    assert np.array_equal(dst, src + 6)
    return time.perf_counter() - start, time.process_time() - busy


def in_new_process(name: str, cache: str) -> list[list[float]]:
    environment = {**os.environ, "AIEPLUG_CACHE": cache}
    return json.loads(subprocess.check_output([sys.executable, __file__, name], env=environment))


def main() -> None:
    if len(sys.argv) > 1:
        print(json.dumps([once(sys.argv[1]), min(once(sys.argv[1]) for _ in range(5))]))
        return
    print(f"{'clock (processor)':18}{'empty cache':>16}{'new process':>16}{'same process':>16}")
    for name in KERNELS:
        with tempfile.TemporaryDirectory() as cache:
            times = [in_new_process(name, cache)[0], *in_new_process(name, cache)]
        print(f"{name:18}" + "".join(f"{clock:8.3f} ({busy:.3f})" for clock, busy in times))


if __name__ == "__main__":
    main()
