"""The analysis, against counts made by running the same nests in Python."""

import math
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import aieplug

pytest.importorskip("islpy")

CROSS = [(0, 1), (1, 0), (1, 1), (1, 2), (2, 1)]


def kernel(body, dtype="int32"):
    head = f"def nest(out: aieplug.Out[np.{dtype}], a: aieplug.In[np.{dtype}], n: int):"
    return aieplug.kernel(f"CROSS = {CROSS}\n{head}\n " + "\n ".join(body.strip().split("\n")))


def arrays(dtype="int32"):
    return np.zeros((12, 12), dtype), np.ones((30, 30), dtype), 9


class Watched:
    shape = 12, 12

    def __init__(self):
        self.read, self.written = Counter(), Counter()

    def __getitem__(self, index):
        self.read[index] += 1
        return 1

    def __setitem__(self, index, value):
        self.written[index] += 1


def points(elements):
    found = set()
    elements.foreach_point(lambda point: found.add(tuple(eval(str(point).strip("{ }aout")))))
    return found


NESTS = [
    "for y in range(n):\n for x in range(12):\n  for r in range(3):\n   out[y, x] += a[2*y+r, 2*x]",
    "h, w = out.shape\nfor y in range(h):\n for x in range(y, w, 2):\n  out[y, x] = a[x, y-x+20]",
    "for y in range(9,2,-3):\n for x in range(n):\n  out[y,x] = sum(a[y+i,x+j] for i, j in CROSS)",
    "for y in range(n):\n for i, j in CROSS:\n  if y != 3 and 1 <= y+i < 7:\n   out[y,j] = a[y,i]",
    "for x in range(n):\n out[0, x] = a[0, x - 1] if x > 0 else a[5, 5]\nout[1, 1] = out[0, 2]",
]


@pytest.mark.parametrize("body", NESTS)
def test_sets_and_bytes_are_those_of_python(body):
    nest, out, a = kernel(body), Watched(), Watched()
    nest.__wrapped__(out, a, 9)
    found = nest.analyse(*arrays())
    assert points(found.reads("a")) == set(a.read)
    assert points(found.reads("out")) == set(out.read)
    assert points(found.writes("out")) == set(out.written)
    assert found.bytes_used == (4 * (a.read.total() + out.read.total()), 4 * out.written.total())
    assert found.bytes_touched == (4 * (len(a.read) + len(out.read)), 4 * len(out.written))


def test_a_convolution_has_its_textbook_reuse_and_counts():
    found = kernel("""
for y in range(10):
 for x in range(12):
  for r in range(3):
   for c in range(3):
    out[y, x] += a[y + r, x + c] * n
""").analyse(*arrays())
    assert found.reuse("a") == {"y": (2 * 14, 3 * 14), "x": (6, 9), "r": (0, 3), "c": (0, 1)}
    assert found.operations == {"*": 1080, "+": 1080}
    assert found.macs == {"int32": 1080}
    assert {each.loop for each in found.dependences} == {"r", "c", None}
    assert "6 of 9 along x" in str(found)


@pytest.mark.parametrize(
    "line",
    [
        "out[0, x] = a[0, x * x]",
        "out[0, x] = a[0, a[1, x]]",
        "out[0, x // 2] = 1",
        "out[0, x] = a[0, 0 if x == 2 else x]",
        "out[0, x] = a[0, max(x - 1, 0)]",
        "while out[0, x] < 3: out[0, x] += 1",
        "for k in range(a[0, x]): out[0, x] += 1",
        "if a[0, x] > 0: out[0, x] = 1",
        "if x > 2: break",
        "at += 1; out[0, at] = 1",
        "for v in a[0]: out[0, x] += v",
    ],
)
def test_what_is_not_affine_is_refused_with_its_line(line):
    with pytest.raises(aieplug.CompileError, match="not affine") as caught:
        kernel(f"at = 0\nfor x in range(5):\n {line}").analyse(*arrays())
    assert f":5:\n    {line}\n" in str(caught.value)


SKEWED = "for y in range(1, 9):\n for x in range(9):\n  out[y, x] = out[y - 1, x + 1] + a[y, x]"
SUMMED = "for y in range(9):\n for x in range(9):\n  out[0, 0] += a[y, x]"
S = aieplug.Schedule()


@pytest.mark.parametrize(
    ("body", "dtype", "schedule", "message"),
    [
        (SKEWED, "int32", S.reorder("x", "y"), r"flow .* out\[y - 1, x \+ 1\] .*\(y \+1, x -1\)"),
        (SKEWED, "int32", S.split("x", 4).reorder("x_outer", "y"), r"x_outer -1, x_inner \+3"),
        (SUMMED, "float32", S.reorder("x", "y"), "fast_math"),
        (SKEWED, "int32", S.reuse_at("out", "y"), r"only reads \(a\)"),
        (SKEWED, "int32", S.buffer_at("a", "y"), r"writes \(out\)"),
        (SKEWED, "int32", S.split("x", 2).reuse_at("a", "x"), "can name y, x_outer, x_inner"),
        (SKEWED, "int32", "reuse", "not str"),
    ],
)
def test_an_illegal_schedule_says_why(body, dtype, schedule, message):
    with pytest.raises(aieplug.ScheduleError, match=message):
        kernel(body, dtype).plan(*arrays(dtype), schedule=schedule)


def test_a_schedule_that_does_not_fit_gives_the_sizes():
    nest = kernel("for y in range(4):\n for x in range(9000):\n  out[y, x] = a[y, x] + a[y + 1, x]")
    out, a = np.zeros((4, 9000), np.int32), np.zeros((5, 9000), np.int32)
    with pytest.raises(aieplug.ScheduleError, match=r"72,\d+ for a\[1, 9000\] of a window of 2"):
        nest.plan(out, a, 0, schedule=S.reuse_at("a", "y"))


TRIANGLE = "for i in range(900):\n for j in range(i):\n  for k in range(j):\n   for m in range(%s):"


def test_a_deep_triangle_is_counted_without_visiting_it():
    nest = kernel(TRIANGLE % "k" + " out[0, 0] += a[0, 0]")
    assert nest.analyse(*arrays()).operations == {"+": math.comb(900, 4)}


def test_a_nest_that_cannot_be_counted_is_refused():
    nest = kernel(TRIANGLE % "j + k - i" + " out[0, 0] += a[0, 0]")
    with pytest.raises(aieplug.UsageError, match="too many long counters"):
        str(nest.analyse(*arrays()))


def test_tests_that_cut_a_nest_into_too_many_parts_are_refused():
    loops = "".join(f"{' ' * k}for x{k} in range(3):\n" for k in range(9))
    tests = "".join(f"{' ' * (9 + k)}if x{k} != 1:\n" for k in range(9))
    with pytest.raises(aieplug.CompileError, match="over 256 parts"):
        kernel(f"{loops}{tests}{' ' * 18}out[0, 0] += 1").analyse(*arrays())


def test_without_islpy_the_error_has_the_command():
    script = (
        "import sys, numpy as np, aieplug; sys.modules['islpy'] = None\n"
        "aieplug.kernel('def k(a: aieplug.Out[np.int8]): a[0] = 1').analyse(np.zeros(1, np.int8))"
    )
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'UsageError: schedules need islpy: pip install "aieplug[schedules]"' in failed.stderr
