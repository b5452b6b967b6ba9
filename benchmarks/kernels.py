"""Cycles of compiled kernels, from event 0 to event 1. Arguments choose kernels by name.

Each is checked against NumPy, and set beside its scalar build, the floor that its loads and stores
set, and any other slot of the core that has more to do than that. Those named after a corpus design
are also set beside that design's own kernel, both as bundles from entry to return.
"""

import math
import sys
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

import aieplug
from aieplug import In, InOut, Out, global_id
from aieplug.profile.hotspots import hotspots
from benchmarks.measuring import print_table
from tests.corpus.cases import Case, Unavailable, gather

PORT_BYTES = {"npu1": 32, "npu2": 64}  # a core has two ports for loads, and one for stores
RANDOM = np.random.default_rng(0)


@aieplug.kernel
def add_uniform(dst: Out[np.int32], src: In[np.int32], alpha: np.int32):
    i = global_id()
    dst[i] = src[i] + (alpha - 1)


@aieplug.kernel
def uniform(dst: Out[np.int32], src: In[np.int32]):
    dst[global_id()] = src[3]


@aieplug.kernel
def offset(dst: Out[np.int32], src: In[np.int32]):
    i = global_id()
    dst[i] = src[i + 2]


@aieplug.kernel
def pairs(dst: Out[np.int32], src: In[np.int32]):
    i = global_id()
    dst[i] = src[2 * i] + src[2 * i + 1]


@aieplug.kernel
def interleave(dst: Out[np.int16], left: In[np.int16], right: In[np.int16]):
    i = global_id()
    dst[2 * i] = left[i]
    dst[2 * i + 1] = right[i]


@aieplug.kernel
def reverse(dst: Out[np.int32], src: In[np.int32]):
    i = global_id()
    dst[i] = src[len(src) - 1 - i]


@aieplug.kernel
def look_up(dst: Out[np.uint8], table: In[np.uint8], src: In[np.uint8]):
    i = global_id()
    dst[i] = table[src[i]]


@aieplug.kernel
def scatter(dst: Out[np.int32], order: In[np.int32], src: In[np.int32]):
    i = global_id()
    dst[order[i]] = src[i]


@aieplug.kernel
def masked(dst: InOut[np.int16], src: In[np.int16]):
    i = global_id()
    if src[i] > 0:
        dst[i] = src[i]


@aieplug.kernel
def blur(dst: Out[np.uint8], src: In[np.uint8]):
    i = global_id()
    dst[i] = (src[max(i - 1, 0)] + 2 * np.int32(src[i]) + src[min(i + 1, len(src) - 1)]) >> 2


@aieplug.kernel
def convolve(dst: Out[np.uint8], src: In[np.uint8], weights: In[np.int8]):
    y, x = global_id(0), global_id(1)
    total = np.int32(0)
    for j in range(3):
        for i in range(3):
            total += np.int32(src[y + j, x + i]) * weights[j, i]
    dst[y, x] = min(max(total >> 7, 0), 255)


@aieplug.kernel
def scale(dst: Out[np.int16], src: In[np.int16], factor: np.int16):
    i = global_id()
    dst[i] = src[i] * factor


@aieplug.kernel
def add(dst: Out[bfloat16], a: In[bfloat16], b: In[bfloat16]):
    i = global_id()
    dst[i] = a[i] + b[i]


@aieplug.kernel
def total(dst: InOut[np.int32], src: In[np.int32]):
    dst[0] += src[global_id()]


@aieplug.kernel
def threshold(
    dst: Out[np.uint8], src: In[np.uint8], r: np.uint8, g: np.uint8, b: np.uint8, a: np.uint8
):
    i = global_id()
    dst[4 * i] = 0 if src[4 * i] > r else 255
    dst[4 * i + 1] = 0 if src[4 * i + 1] > g else 255
    dst[4 * i + 2] = 0 if src[4 * i + 2] > b else 255
    dst[4 * i + 3] = 0 if src[4 * i + 3] > a else 255


class Benchmark(NamedTuple):
    kernel: object
    size: int | tuple[int, int]
    inputs: tuple
    reference: Callable
    design: str = ""  # of the corpus, whose kernel does the same work in each call


def data(dtype, count):
    return RANDOM.integers(-120, 120, count).astype(dtype)


def blurred(src):
    wide = np.pad(src, 1, "edge").astype(int)
    return ((wide[:-2] + 2 * wide[1:-1] + wide[2:]) >> 2).astype(np.uint8)


def convolved(src, weights):
    windows = np.lib.stride_tricks.sliding_window_view(src.astype(int), (3, 3))
    return ((windows * weights).sum((2, 3)) >> 7).clip(0, 255).astype(np.uint8)


def thresholded(src, *limits):
    return np.where(src.reshape(-1, 4) > limits, 0, 255).astype(np.uint8).ravel()


WORDS, HALVES, BYTES = data(np.int32, 4096), data(np.int16, 8192), data(np.uint8, 16384)
FLOATS, ORDER = data(bfloat16, 2048), RANDOM.permutation(2048).astype(np.int32)
BENCHMARKS = {
    "add_uniform": Benchmark(add_uniform, 4096, (WORDS, 7), lambda src, alpha: src + alpha - 1),
    "uniform": Benchmark(uniform, 4096, (WORDS[:16],), lambda src: np.full(4096, src[3])),
    "offset": Benchmark(offset, 4080, (WORDS,), lambda src: src[2:4082]),
    "pairs": Benchmark(pairs, 2048, (WORDS,), lambda src: src[::2] + src[1::2]),
    "interleave": Benchmark(
        interleave, 4096, (HALVES[:4096], HALVES[4096:]), lambda *both: np.stack(both, 1).ravel()
    ),
    "reverse": Benchmark(reverse, 4096, (WORDS,), lambda src: src[::-1]),
    "gather": Benchmark(look_up, 16384, (BYTES[:256], BYTES), lambda table, src: table[src]),
    "scatter": Benchmark(
        scatter, 2048, (ORDER, WORDS[:2048]), lambda order, src: src[np.argsort(order)]
    ),
    "masked": Benchmark(masked, 8192, (HALVES,), lambda src: np.maximum(src, 0)),
    "blur": Benchmark(blur, 16384, (BYTES,), blurred),
    "convolve": Benchmark(
        convolve, (16, 512), (data(np.uint8, (18, 514)), data(np.int8, (3, 3))), convolved
    ),
    "scale_i16": Benchmark(scale, 1024, (HALVES[:1024], 3), np.multiply, "scale_i16"),
    "add_bf16": Benchmark(add, 1024, (FLOATS[:1024], FLOATS[1024:]), np.add, "add_bf16"),
    "reduce_add_i32": Benchmark(
        total,
        1024,
        (WORDS[:1024],),
        lambda src: src.sum(dtype=np.int32, keepdims=True),
        "reduce_add_i32",
    ),
    "threshold": Benchmark(
        threshold,
        640,
        (BYTES[:2560], 200, 200, 200, 0),
        thresholded,
        "riallto_color_threshold_v1_720p",
    ),
}


def cycles(result):
    return sum(each for tile in result.profile.tiles.values() for each in tile.intervals)


def checked_run(benchmark, device, vectorise=True):
    expected = benchmark.reference(*benchmark.inputs)
    output = np.zeros(expected.shape, expected.dtype)
    options = {"size": benchmark.size, "device": device, "vectorise": vectorise}
    result = benchmark.kernel.run(output, *benchmark.inputs, backend="sim", profile=True, **options)
    np.testing.assert_array_equal(output, expected)
    return result


def floor(benchmark, device):
    """An array of this size lies in one bank, which serves one access a cycle."""
    loaded = [each.nbytes for each in benchmark.inputs if isinstance(each, np.ndarray)]
    output = benchmark.reference(*benchmark.inputs).nbytes
    blended = 2 * output if benchmark.kernel is masked else output
    return math.ceil(max(sum(loaded) / 2, *loaded, blended) / PORT_BYTES[device])


def busiest_slot(routine, least):
    """The slot that issues most, if that alone takes 15% longer than `least`."""
    issued = Counter()
    for line in routine.function.lines:
        for slot in (slot for each in line.operations for slot in each.slots):
            issued[slot] += line.executions or 0
    [(slot, count)] = issued.most_common(1)
    return f"{slot} {count}" if count > 1.15 * least else ""


def bundles_a_call(routine):
    """Its cycles, had it never been stalled."""
    return routine.bundles // routine.function.lines[0].executions


def vendor_bundles(design):
    try:
        case = Case(f"npu1/{design}", gather(f"npu1/{design}"))
    except Unavailable:
        return "not gathered"
    with case.runner("sim") as runner:
        result = runner.run(*case.buffers(RANDOM), profile=True)
    return bundles_a_call(hotspots(result.profile).routines[0])


def row(name, device):
    benchmark = BENCHMARKS[name]
    scalar = cycles(checked_run(benchmark, device, vectorise=False))
    result, least = checked_run(benchmark, device), floor(benchmark, device)
    routines = hotspots(result.profile).routines
    ours = next(each for each in routines if each.name == benchmark.kernel.name)
    has_rival = benchmark.design and device == "npu1"
    return {
        "Kernel": name,
        "Device": device,
        "Lanes": benchmark.kernel.build().lanes,
        "Cycles": cycles(result),
        "Floor": least,
        "Busier slot": busiest_slot(ours, least),
        "Scalar": scalar,
        "Gain": f"{scalar / cycles(result):.1f}",
        "Bundles: ours, vendor's": (
            f"{bundles_a_call(ours)}, {vendor_bundles(benchmark.design)}" if has_rival else ""
        ),
    }


if __name__ == "__main__":
    rows = [row(name, device) for name in sys.argv[1:] or BENCHMARKS for device in PORT_BYTES]
    print_table(rows[0], (each.values() for each in rows), labels=2)
