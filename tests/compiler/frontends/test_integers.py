"""Python's ints, and types that depend on the path, against Python running the same function."""

import numpy as np
import pytest

import aieplug
from aieplug.compiler import ir
from aieplug.compiler.frontends.python import lower
from tests.compiler.frontends import random_integers
from tests.compiler.random_kernels import Case, on_device, on_host

HEADER = (
    "def kernel(d: aieplug.Out[np.int64], g: aieplug.Out[np.float64], s: aieplug.In[np.int32], "
    "b: aieplug.In[np.int8], f: aieplug.In[np.float32], n: int, far: int):"
)


def case_of(body):
    random = np.random.default_rng(0)
    s, b = random.integers(2**30, 2**31, 40, np.int32), random.integers(-40, 40, 40, np.int8)
    outputs = np.zeros(40, np.int64), np.zeros(40)
    lines = [HEADER, *(f"    {line}" for line in body.split("\n"))]
    return Case(lines, [*outputs, s, b, b / np.float32(7), 40, 2**31 - 1], ())


WIDE = [
    "t = 0\nfor x in s: t += int(x)\nd[0] = t // 3",
    "t = i = 0\nwhile i < n:\n t += int(s[i]); i += 1\nd[0] = t // n",
    "t = 0\nfor j in range(n):\n for x in s: t -= int(x)\nd[0] = t >> 1",
    "t = 0\nfor j in range(n):\n for i in range(n): t += int(s[i])\nd[0] = t // (n * n)",
    "h = 7\nfor x in s: h = h * 31 + int(x)\nd[0] = h % 2**64 >> 1",
    "h = 7\nfor x in s: h = (h * 48271 + int(x)) % (2**31 - 1)\nd[0] = h",
    "p = 1\nfor _ in range(30): p *= 3\nd[0] = p // 7",
    "d[0] = far * far + 2 ** (n & 63) + abs(-far - 1)",
    "for i in range(n): d[i] = (2**30, -5)[i & 1] * 4 + int(s[i] * 1000.0)",
    "for k in range(-far, far, 2**28): d[0] += 1; d[1] = k",
    "for k in range(s[0], -s[1], -s[2] >> 3): d[0] += 1; d[1] = k",
    "for k in range(-far, far):\n d[0] += 1\n if k > 9 - far: break",
    "for k in range(-np.int64(far) << 32, np.int64(far) << 32, 2**61): d[0] += 1; d[1] = k",
]
MIXED = [
    "for i in range(n): d[i] = min(b[i], 20) + 120",
    "for i in range(n): d[i] = (b[i] if i & 1 else s[i]) * 100",
    "for i in range(n): g[i] = max(f[i], 0.1) * 3",
    "for i in range(n): g[i] = (f[i] if i & 1 else s[i]) + 1",
    "t = 100\nfor i in range(n):\n d[i] = t + 100\n t += b[i]",
    "t = 0\nfor x in b: t += x > 0\nd[0] = t * np.int8(100)",
    "for i in range(n): d[i] = np.minimum(i, 30) * b[i] + np.where(i, 100, 3) * b[i]",
    "for i in range(n): x = b[i] > 0 or i > 9; d[i] = x + x",
    "for i in range(n): d[i] = (True, False)[i & 1] + (True, False)[i >> 1 & 1]",
]
OTHERS = [
    "for i in range(n):\n if s[i] > 0: d[i] = s[i - 1]",
    "for i in range(n): d[i] = min(max(round(f[i] * 1e12) + 3, -128), 127)",
    "for i in range(n): d[i] = int(f[i] * 1e12)",
    "for i in range(n): d[i] = s[b[i]] + TABLE[b[i]]",
    "last = -1\nfor i in range(n):\n d[i] = s[last]\n if b[i] > 20: last = i",
    "x = 5\nd[0] = sum(int(x) for x in s)\nd[1] = sum(b[k] for k in range(n) if b[k] > 0) + x",
]


@pytest.mark.parametrize("body", [*WIDE, *MIXED, *OTHERS])
def test_it_does_what_python_does(body):
    assert case_of(body).fault(on_host) is None


@pytest.mark.parametrize("body", [WIDE[0], WIDE[8], WIDE[10], MIXED[0]])
def test_so_does_a_tile(body):
    assert case_of(body).fault(on_device("npu1")) is None


@pytest.mark.parametrize("vectorise", [True, False])
def test_a_clamp_of_a_huge_floats_whole_part(vectorise):
    case = case_of("for i in range(n): d[i] = min(max(int(f[i] * 1e9), -128), 127)")
    assert case.fault(on_device("npu1", vectorise)) is None


@pytest.mark.parametrize(
    "body",
    [
        "h = 7\nfor x in s: h = h * 31 + int(x)\nd[0] = h % 1000",
        "d[0] = far * far * far >> 40",
        "x = int(s[0])\nwhile x != 1: x = 3 * x + 1 if x & 1 else x // 2",
        "g[0] = 1 << int(s[0])",
    ],
)
def test_an_int_that_may_pass_64_bits_is_refused_where_all_of_it_is_needed(body):
    case = case_of(body)
    with pytest.raises(aieplug.CompileError, match=r"np\.int64\(x\).*mask") as caught:
        lower(case.function(), case.arguments)
    assert body.split("\n")[-1] in str(caught.value)


@pytest.mark.parametrize(
    "body",
    [
        "t = 0\nfor i in range(n): t += int(s[i])\ns32[0] = t",
        "t = 0\nfor i in range(n): t += s[i] > 5\ns32[0] = t // 3",
        "t = i = 0\nwhile i < 40:\n t += int(b[i]); i += 1\ns32[0] = t // 3",
        "i = 0\nwhile b[i]: i += 1\ns32[0] = i // 3",
        "h = 1\nfor x in s: h = h * 33 + int(x) & 0xFFFFFFFF\ns32[0] = h >> 1",
        "r = 0\nfor i in range(n):\n r = r + 1 if b[i] > 0 else 0\n s32[0] += r // 2",
        "lo, hi = 0, n\nwhile lo < hi:\n m = (lo + hi) // 2\n if b[m]: lo = m + 1\n else: hi = m\n"
        "s32[0] = lo",
    ],
)
def test_everyday_integers_have_32_bits(body):
    case = case_of(body)
    case.lines[0] = HEADER.replace("d: aieplug.Out[np.int64]", "s32: aieplug.Out[np.int32]")
    function = lower(case.function(), case.arguments).function
    assert ir.I64 not in {it.type for it in function.instructions()}


def test_random_kernels():
    outcomes = [random_integers.outcome(seed, on_host) for seed in (*range(6, 14), 83)]
    assert set(outcomes) <= {"right", "refused", "no result"}
    assert outcomes.count("right") > 4
