"""The Python front end, run on the host's processor, against Python running the same function."""

import math
from typing import NamedTuple

import numpy as np
import pytest

import aieplug
from aieplug import In, InOut, Out
from aieplug.compiler.frontends.python import lower
from tests.compiler.random_kernels import on_host, random_case

TABLE = np.arange(256, dtype=np.int16) ** 2
WEIGHTS = [1, -2, 3]


class Settings(NamedTuple):
    gain: int
    bias: float


SETTINGS = Settings(3, 0.25)


def lerp(a, b, weight=64):
    if weight == 0:
        return a
    return a + ((b - a) * weight >> 7)


def ordered(a, b):
    return (a, b) if a < b else (b, a)


halve = lambda x: x // 2  # noqa: E731


def helpers(out: Out[np.int32], src: In[np.int16]):
    for i in range(len(src) - 1):
        low, high = ordered(src[i], src[i + 1])
        out[i] = lerp(np.int32(low), high, weight=i & 3) + halve(lerp(low, high))


def captured_values(out: Out[np.int32], src: In[np.int16]):
    for i, x in enumerate(src):
        out[i] = TABLE[x & 255] + WEIGHTS[i % 3] * SETTINGS.gain + TABLE[3] + math.ceil(math.pi)


def local_arrays(out: Out[np.int32], src: In[np.int16]):
    counts, grid = np.zeros(4, np.int32), np.array([[1, 2], [3, src[0]]], np.int32)
    for x in src:
        counts[x & 3] += 1
    for k in range(4):
        out[k] = counts[k] * grid[k >> 1, k & 1] + grid[1][1]


def jumps(out: Out[np.int32], src: In[np.int16]):
    for i in range(src.shape[0]):
        for k in range(i, 0, -3):
            if src[k] < 0:
                continue
            if src[k] & 7 == 0:
                break
            out[i] += 1
        else:
            out[i] -= 100
        if i > 50 and src[i] > 0:
            return


def accumulator_takes_the_elements_type(out: Out[np.int32], src: In[np.int16]):
    total, best, count, mean = 0, 0, 0, 0
    for i in range(len(src)):
        total += src[i]
        if src[i] > best:
            best = src[i]
        if count > 0 and src[i] & 1:
            mean = 1000 // count
        count += src[i] > 0
        last = i
    out[0], out[1], out[2], out[3], out[4] = total, best + 30000, count, last, mean


def python_ints_do_not_wrap(out: Out[np.int32], src: In[np.int16]):
    for i in range(64):
        out[i] = (i * 1103515245 + 12345 >> 20) + int(src[i]) ** 3 % 1001 + (i - 40) // 7


def tuples_and_generators(out: Out[np.int32], src: In[np.int16]):
    for i in range(1, 63):
        out[i] = sum(w * np.int32(src[i + k - 1]) for k, w in enumerate(WEIGHTS))
        for step, weight in zip((-1, 1), (5, 7), strict=False):
            out[i] += weight * (src[i + step] in (0, 1) or 0 < src[i] <= 9999)
        out[i] ^= max(src[i + k] for k in range(-1, 2)) + src[-1] + src[-1 - i]


def mixed_types(out: Out[np.int32], src: In[np.int16]):
    for i in range(64):
        x = src[i]
        wide = np.uint32(x) + np.int32(x) >> 4
        out[i] = wide + int(x * 0.37) + round(x / 3) + (np.uint64(x) > x) + np.sign(x)


def numpy_functions(out: Out[np.int32], src: In[np.int16]):
    for i in range(64):
        x = np.float32(src[i]) * SETTINGS.bias
        out[i] = np.clip(x, -99, 99) + np.where(x > 0, x % 7, x // 3) + x**2 / 1024
        out[i] += np.fmod(src[i], np.int16(-7)) + np.int32(3) ** (src[i] & 7) + int(i).bit_length()


def while_loops(out: Out[np.int32], src: In[np.int16]):
    i = 0
    while True:
        a, b = abs(np.int32(src[i])), np.int32(360)
        while b:
            a, b = b, a % b
        out[i] = a
        if (i := i + 1) == len(src):
            break


@pytest.mark.parametrize(
    "function",
    [
        *(helpers, captured_values, local_arrays, jumps, accumulator_takes_the_elements_type),
        *(python_ints_do_not_wrap, tuples_and_generators, mixed_types, numpy_functions),
        while_loops,
    ],
)
def test_a_kernel_does_what_python_does(function):
    src = np.random.default_rng(1).integers(-30000, 30000, 64, np.int16)
    out, expected = np.zeros((2, 64), np.int32)
    with np.errstate(all="ignore"):
        function(expected, src)
    on_host(function, [out, src], ())
    assert expected.any()
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_random_kernels(seed):
    assert random_case(seed).fault(on_host) is None


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("floor", [-3, -2, -1, 0, 1, 2, 127]),
        ("half_up", [-2, -1, 0, 1, 2, 3, 127]),
        ("half_even", [-2, -2, 0, 0, 2, 2, 127]),
        ("half_away", [-3, -2, -1, 1, 2, 3, 127]),
    ],
)
def test_rounding_and_saturation(rounding, expected):
    def kernel(out: Out[np.int8], src: In[np.int32]):
        i = aieplug.global_id()
        out[i] = aieplug.shift_right(src[i], 2, np.int8, rounding=rounding)

    out, src = np.zeros(7, np.int8), np.array([-10, -6, -2, 2, 6, 10, 2**31 - 1], np.int32)
    on_host(kernel, [out, src], (7,))
    assert out.tolist() == expected
    assert aieplug.shift_right(src, 2, np.int8, rounding=rounding).tolist() == expected


def test_only_a_shared_sum_may_be_reordered():
    def kernel(each: InOut[np.float32], rows: InOut[np.float32], src: In[np.float32]):
        y, x = aieplug.global_id(0), aieplug.global_id(1)
        each[y, x] += src[y, x]
        rows[y] += src[y, x]

    arrays = [np.zeros(shape, np.float32) for shape in ((4, 8), 4, (4, 8))]
    instructions = lower(kernel, arrays, (4, 8)).function.instructions()
    assert ["reassoc" in each.flags for each in instructions if each.op == "fadd"] == [False, True]


def explain_error(body):
    text = "def k(dst: aieplug.Out[np.uint8], src: aieplug.In[np.uint8]):\n"
    text += "".join(f"    {line}\n" for line in ["i = aieplug.global_id()", *body.split("\n")])
    with pytest.raises(aieplug.CompileError) as caught:
        aieplug.kernel(text).build(np.zeros(8, np.uint8), np.zeros(8, np.uint8), size=8)
    _, line, caret, message, *_ = str(caught.value).split("\n")
    return line[caret.index("^") : len(caret)], message


@pytest.mark.parametrize(
    ("body", "marked", "advice"),
    [
        ("dst[i] = src[i + 1]", "src[i + 1]", "reaches 8, but src has 0 to 7"),
        ("dst[i] = src[i - 1]", "src[i - 1]", "reaches -1"),
        ("if i > 2 and i < 8:\n    dst[2 * i] = 0", "dst[2 * i]", "reaches 14"),
        ("for k in range(3):\n    dst[i] += src[i + k]", "src[i + k]", "reaches 9"),
        ("dst[i, 0] = 1", "dst[i, 0]", "too few dimensions"),
        ("src[i] = 1", "src[i]", "declare it aieplug.Out"),
        ("dst[i] = src[i] + 300", "src[i] + 300", "np.int32(x)"),
        ("dst[i] = src[i / 2]", "src[i / 2]", "write int(x), or //"),
        ("dst[i] = src", "dst[i]", "as in src[i]"),
        ("dst[:i] = 0", ":i", "no slices"),
        ("dst[i] = np.exp(src[i])", "np.exp(src[i])", "has no exp"),
        ("dst[i] = src.sum()", "src.sum", "write the rest as loops"),
        ("dst[i] = missing", "missing", "not defined"),
        ("if src[i]:\n    x = 1\ndst[i] = x", "x", "give it one before"),
        ("x = [0, 0]\nx[0] = 1", "x[0]", "np.zeros"),
        ("print('é', i)", "print('é', i)", "aieplug.printf"),
        ("aieplug.printf('%d %d', i)", "aieplug.printf('%d %d', i)", "takes 2 values"),
        ("aieplug.printf('%d', 0.5)", "aieplug.printf('%d', 0.5)", "write %f"),
        ("return i", "return i", "Out array"),
        ("import math", "import math", "outside the kernel"),
        ("dst[i] = aieplug.global_id(1)", "aieplug.global_id(1)", "no dimension 1"),
        ("dst[i] = 9 ** 9 ** 9", "9 ** 9 ** 9", "too large"),
        ("dst[i] = sum(k for k in range(10**9))", "k", "too long"),
        ("k(dst, src)", "k(dst, src)", "write a loop"),
    ],
)
def test_an_error_points_at_its_cause_and_advises(body, marked, advice):
    found, message = explain_error(body)
    assert advice in message
    assert marked in found


def test_guarded_indices_are_not_refused():
    def kernel(dst: Out[np.int32], src: In[np.int32]):
        i = aieplug.global_id()
        if i >= len(dst):
            return
        dst[i] = src[i - 1] if i > 0 else 0
        if 0 < i < 7 and src[i + 1] > src[i - 1]:
            dst[i] += src[min(i + 5, 7)]
        for k in range(i, 8):
            dst[i] += src[k]

    dst, src = np.zeros(8, np.int32), np.arange(8, dtype=np.int32)
    on_host(kernel, [dst, src], (16,))
    assert dst.tolist() == [28, 34, 35, 34, 32, 29, 25, 13]


def test_a_parameter_needs_a_type():
    with pytest.raises(aieplug.CompileError, match=r"write src: aieplug.In\[np.int32\]"):

        @aieplug.kernel
        def kernel(dst: Out[np.int32], src): ...
