"""Shapes of code that the back end has a quicker way for: right answers, legal code and the II."""

import numpy as np
import pytest

import aieplug
from aieplug import In, InOut, Out, global_id
from aieplug.arch.isa import load_isa
from aieplug.design.linking import link
from tests.compiler.bare import library
from tests.compiler.verifier import Listing

ISAS = {"npu1": "aie2", "npu2": "aie2p"}
devices = pytest.mark.parametrize("device", ISAS)
RANDOM = np.random.default_rng(5)


def numbers(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def cycles_for_64_items(kernel, device, expected, *inputs):
    out = np.zeros_like(expected)
    kernel.run(out, *inputs, size=out.shape, device=device, backend="sim")
    np.testing.assert_array_equal(out, expected)
    build = kernel.build()
    code = link([build.object], kernel.name, library=library).code
    assert not list(Listing(code, load_isa(ISAS[device])).violations())
    return max(build.iis, default=0) * 64 // build.lanes


@pytest.mark.parametrize(("dtype", "cycles"), [(np.int32, 8), (np.int16, 6), (np.int8, 7)])
@pytest.mark.parametrize("step", [1, 2])
def test_reversal_on_npu1(dtype, cycles, step):
    @aieplug.kernel
    def reverse(dst: Out[dtype], src: In[dtype]):
        dst[global_id()] = src[len(src) - 1 - step * global_id()]

    src = numbers(dtype, 2048)
    took = cycles_for_64_items(reverse, "npu1", src[::-step].copy(), src)
    assert took <= cycles * step


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("holds", [np.less, np.less_equal, np.greater, np.greater_equal])
def test_a_threshold_on_npu2_stores_every_cycle(dtype, holds):
    below, strict = holds in (np.less, np.less_equal), holds in (np.less, np.greater)

    @aieplug.kernel
    def threshold(dst: Out[np.uint8], src: In[dtype], limit: dtype):
        x = src[global_id()]
        a = x if below else limit
        b = limit if below else x
        dst[global_id()] = 255 if (a < b if strict else a <= b) else 0

    src = np.arange(2048).astype(dtype)
    for limit in np.array([0, 127, 128, 255]).astype(dtype):
        expected = 255 * holds(src, limit).astype(np.uint8)
        assert cycles_for_64_items(threshold, "npu2", expected, src, limit) == 1


@devices
def test_a_reduction_folds_its_lanes_with_one_rotation_a_level(device):
    @aieplug.kernel
    def total(dst: InOut[np.int32], src: In[np.int32]):
        dst[0] += src[global_id()]

    src, dst = numbers(np.int32, 1024), np.zeros(1, np.int32)
    total.run(dst, src, size=len(src), device=device, backend="sim")
    assert dst[0] == src.sum(dtype=np.int32)
    assembly = total.build().assembly
    assert (assembly.count("vshift"), assembly.count("vshuffle")) == (4, 0)


@devices
@pytest.mark.parametrize("size", [64, 320, 384, 448, 512, 1000, 8256])
def test_neighbours_are_kept_from_earlier_iterations(device, size):
    @aieplug.kernel
    def blur(dst: Out[np.uint8], src: In[np.uint8]):
        i = global_id()
        dst[i] = (src[max(i - 1, 0)] + 2 * np.int32(src[i]) + src[min(i + 1, len(src) - 1)]) >> 2

    src = numbers(np.uint8, size)
    expected = (np.correlate(np.pad(src, 1, "edge"), [1, 2, 1]) >> 2).astype(np.uint8)
    took = cycles_for_64_items(blur, device, expected, src)
    assert size < 2000 or took == 2


def test_fields_are_subtracted_as_fast_as_npu2_loads_them():
    @aieplug.kernel
    def pairs(dst: Out[np.int32], src: In[np.int32]):
        dst[global_id()] = src[2 * global_id()] - src[2 * global_id() + 1]

    src = numbers(np.int32, 2048)
    assert cycles_for_64_items(pairs, "npu2", src[::2] - src[1::2], src) == 8


@pytest.mark.parametrize(
    ("device", "columns", "dtype", "cycles"),
    [
        ("npu1", 320, np.uint8, 12),
        ("npu1", 258, np.int8, 18),
        ("npu2", 320, np.int8, 6),
        ("npu2", 258, np.uint8, 9),
    ],
)
def test_a_3x3_convolution_of_bytes(device, columns, dtype, cycles):
    @aieplug.kernel
    def convolve(dst: Out[np.uint8], src: In[dtype], weights: In[np.int8]):
        y, x = global_id(0), global_id(1)
        total = np.int32(0)
        for j in range(3):
            for i in range(3):
                total += np.int32(src[y + j, x + i]) * weights[j, i]
        dst[y, x] = min(max(total >> 7, 0), 255)

    src, weights = numbers(dtype, 10, columns), numbers(np.int8, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(src.astype(int), (3, 3))[:, :256]
    expected = ((windows * weights).sum((2, 3)) >> 7).clip(0, 255).astype(np.uint8)
    assert cycles_for_64_items(convolve, device, expected, src, weights) <= cycles


@devices
def test_a_filter_with_gaps_and_weights_of_every_kind(device):
    @aieplug.kernel
    def uneven(dst: Out[np.int32], src: In[np.uint8], w: np.uint8):
        i = global_id()
        near = 200 * np.int32(src[i]) + 129 * np.int32(src[i + 7]) - 3 * np.int32(src[i + 1])
        far = np.int32(src[i + 3]) + 999 * np.int32(src[i + 9]) - 4 * np.int32(src[i + 63])
        dst[i] = near + far + np.int32(src[i + 65]) * 5 - np.int32(src[i + 70]) * w

    src = numbers(np.uint8, 640)
    weights = np.zeros(71, int)
    weights[[0, 7, 1, 3, 9, 63, 65, 70]] = 200, 129, -3, 1, 999, -4, 5, -250
    expected = np.correlate(src, weights)[:512].astype(np.int32)
    cycles_for_64_items(uneven, device, expected, src, 250)
