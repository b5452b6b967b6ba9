"""Packetized IR, run on the host against NumPy or against Python running the kernel itself."""

import linecache
import random
from textwrap import dedent, indent

import numpy as np
import pytest

import aieplug
from aieplug.compiler.frontends.python import lower
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.packetizer import Reach, packetize
from aieplug.compiler.packetizer.rewrites.division import reciprocal
from tests.compiler.packetizer.rig import on_host, run_kernel, split_of
from tests.compiler.random_kernels import Case, random_case

SUM = "x = int32({})\nfor i in range(n):\n    x += src[i]\ndst[0] = x"


def case(body, size=(150,), dtype="int32", shape=(620,), n=140):
    """A kernel over arrays dst and src, with ids i or (y, i) and a scalar n."""
    ids = [f"{name} = aieplug.global_id({k})" for k, name in enumerate("yi"[2 - len(size) :])]
    header = f"def kernel(dst: aieplug.InOut[{dtype}], src: aieplug.In[{dtype}], n: int32):"
    lines = indent("\n".join([*ids, dedent(body).strip()]), "    ").splitlines()
    arrays = np.random.default_rng(0).integers(-100, 100, (2, *shape)).astype(dtype)
    return Case([header, *lines], [*arrays, np.int32(n)], size)


def checked(case, **options):
    arguments = case.fresh_arguments()
    packed = run_kernel(lower(case.function(), arguments, case.size), arguments, **options)
    for got, expected in zip(arguments, case.expected(), strict=True):
        np.testing.assert_array_equal(got, expected)
    return packed


def explanation(packed):
    return packed.explain(lambda line: linecache.getline(*line))


def main_loop(packed):
    return next(each for each in packed.function.blocks if each.name.endswith(".main"))


@pytest.mark.parametrize("seed", range(40))
def test_random_kernels(seed):
    run = on_host(lanes=(16, 32, 64, None)[seed % 4], in_pieces=seed % 3 == 0, vectorise=seed > 3)
    assert random_case(seed).fault(run) is None


def tangled_case(seed):
    """Items that read and write one array at assorted distances, under tests of their index."""
    pick = random.Random(seed).choice
    dtype = pick(["int32", "int16", "uint8", "int8"])
    stride, count = pick([1, 1, 1, 2, 3, -1, -2]), pick([17, 64, 100, 130])

    def index(*others):
        offset = pick([0, 0, 0, 1, 2, -1, 15, 16, -16, 33, -64, 70, "n", "n - 3", *others])
        base = pick(
            ["i"] * 9 + ["max(i - 2, 0)", "min(i + 1, n)", "(i // 2)", "int(src[i] & 3)", "0"]
        )
        return f"600 + {stride} * {base} + {offset}"

    def statement(*others):
        a, b = (f"{pick(['dst', 'src', 'src'])}[{index(*others)}]" for _ in "ab")
        wide = f"int32({a}) {pick('+-*&')} {b}"
        value = pick([a, f"{a} + {b}", f"({wide}) >> 3", f"({wide}) // 7", f"min({wide}, 99)", "i"])
        return f"dst[{index(*others)}] {pick(['=', '=', '+='])} int32({value}).astype({dtype})"

    lines = ["pass"]
    for _ in range(pick([1, 1, 2, 3])):
        left = pick(["i", "i", "i - 3", "n - i", "src[i]", "n"])
        relation = pick(["<", ">", "<=", ">=", "==", "!="])
        test = f"{left} {relation} {pick([0, 1, 5, 'n', count - 1, 50])}"
        guarded = f"if {test}:\n    {statement()}"
        turns = pick(["n & 3", "40", "int(src[i] & 3)"])
        inner = f"for k in range({turns}):\n    {statement('k', '3 * k')}"
        lines.append(
            pick([statement(), guarded, guarded, f"{guarded}\nelse:\n    {statement()}", inner])
        )
    body, size = "\n".join(lines), (count,)
    if pick([False, False, True]):
        body, size = f"for i in range({pick([0, 1])}, n + {count}):\n{indent(body, '    ')}", ()
    return case(body, size, dtype, (1600,), pick([0, 1, 15, 16, 40, 70]))


@pytest.mark.parametrize("seed", range(30))
def test_items_that_share_an_array_give_the_sequential_answer(seed):
    checked(tangled_case(seed), lanes=(16, 32, 64)[seed % 3], in_pieces=seed % 2)


def test_items_print_in_order():
    body = """
        dst[i] = src[i] * 3
        if src[i] > 90:
            aieplug.printf("high %d", i)
        if src[i] & 15 == 15:
            aieplug.printf("ones %d %d", i, src[i])
    """
    kernel = case(body, (500,))
    dst, src, n = kernel.fresh_arguments()
    compiled = aieplug.kernel(kernel.function(aieplug))
    result = compiled.run(dst, src, n, size=500, backend="sim")
    expected = []
    for i, x in enumerate(src[:500]):
        expected += [f"high {i}"] * int(x > 90) + [f"ones {i} {x}"] * int(x & 15 == 15)
    assert [record.text for record in result.log] == expected
    assert compiled.build().lanes > 1
    np.testing.assert_array_equal(dst[:500], 3 * src[:500])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("dst[i] = src[3 + (n & 1)]", "dst: sequential, aligned"),
        ("dst[i] = src[i + 2]", "src: sequential, misaligned by 8"),
        ("dst[i] = src[i + n]", "src: sequential, unaligned"),
        ("dst[i + n] = src[i + n]", "src: sequential, aligned"),
        ("dst[i] = src[2 * i] + src[2 * i + 1]", "src: interleaved, stride 2"),
        ("dst[600 - 3 * i] = src[i]", "dst: interleaved, stride -3"),
        ("dst[i] = src[src[i] & 63]", "src: gather"),
        ("dst[src[i] & 7] = i", "dst: scatter"),
        ("if src[i] > 0:\n    dst[0] = i", "dst: scalar"),
        ("dst[i] = dst[i + 1]", "16 lanes"),
        ("dst[i + 16] = dst[i]", "16 lanes"),
        ("if i == 0:\n    dst[5] = 1\ndst[i] += src[i]", "scalar code at the edges"),
        ("dst[i + n] = dst[i] + 1", "turn out to be within a vector"),
        ("dst[i + n - 125] = dst[i] + 1", "turn out to be within a vector"),
        ("dst[i + n - 124] = dst[i] + 1", "turn out to be within a vector"),
        ("for c in range(3):\n    dst[3 * i + c] = max(src[3 * i + c], n - 70 * c)", "stride 3"),
        ("dst[i] = dst[i + 300] + dst[449 - i]", "reversed"),
        ("dst[2 * i] = src[i]\ndst[2 * i + 1] = dst[2 * i] + dst[2 * i + 1]", "16 lanes"),
        ("if src[i] > 9:\n    dst[1] += 1\ndst[0] = max(dst[0], src[i])", "reduction (smax)"),
        ("dst[i] = src[max(i - 1, 0)] + src[min(i + 1, n)]", "made only at the edges"),
        ("dst[i] = src[i] if src[i + 1] > 0 else dst[2 * 150 + i]", "16 lanes"),
        ("if i == 0:\n    dst[0] ^= src[i]", "16 lanes"),
        ("if i > 0:\n    dst[0] += 1\nelse:\n    dst[0] += 1000 * src[i]", "16 lanes"),
        ("if i < n:\n    dst[i + 480] = 1", "made only at the edges"),
        ("if src[i] != 0:\n    dst[i] = n // src[i]", "becomes masks"),
        ("for k in range(n):\n    dst[i] = dst[i] * 3 + src[i + k]", "stays a branch"),
        ("x = src[i]\nwhile x > 1:\n    x = x >> 1\n    dst[i] += x", "until its last lane"),
        ("k = 0\nwhile k < n and src[k] != src[i]:\n    k += 1\ndst[i] = k", "src: scalar"),
    ],
)
def test_modes_and_control_flow(body, said):
    packed = checked(case(body), lanes=16)
    assert packed.lanes == 16
    assert said in explanation(packed)


@pytest.mark.parametrize(
    ("body", "size", "reason"),
    [
        ("dst[i + 1] = dst[i] + src[i]", (150,), "may read an element of dst that another writes"),
        ("dst[i + 15] = dst[i]", (150,), "may read an element of dst"),
        ("dst[src[i] & 7] += 1", (150,), "may read an element of dst"),
        ("dst[i] = 1\ndst[i + 1] = src[i]", (150,), "may write an element of dst"),
        ("x = n\nfor i in range(99):\n    dst[i] = x = x + src[i]", (), "carried over"),
        (
            "for i in range(99):\n    dst[i] = 1\n    if src[i] > 90:\n        break",
            (),
            "not known when the loop starts",
        ),
    ],
)
def test_dependent_items_run_in_order_and_say_why(body, size, reason):
    packed = checked(case(body, size))
    summary, quoted = explanation(packed).splitlines()[:2]
    assert packed.lanes == 1
    assert "stays scalar" in summary and reason in summary
    assert quoted.startswith("  line ") and quoted.partition(": ")[2] in body


@pytest.mark.parametrize("n", [0, 1, 31, 32, 33, 97])
@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n):\n    dst[i] = src[i]",
        "for i in range(n):\n    if src[i] > 0:\n        dst[i + 523] = src[600 - 3 * i]",
        "x = 0\nfor i in range(n):\n    if src[i] == src[32]:\n        x = 5\ndst[0] = x",
        "for i in range(n):\n    if i != 5:\n        dst[i] = src[min(i + 1, n)]",
        "for i in range(n, 0, -2):\n    dst[i] = src[i] + 1",
        "x = src[9]\nfor i in range(3, n):\n    dst[i] = src[i] - x\n    x = src[i]",
    ],
)
def test_plain_loops_of_any_length(body, n):
    assert checked(case(body, (), "int16", n=n), lanes=32).lanes == 32


@pytest.mark.parametrize("test", ["src[i] > best", "src[i] <= best"])
def test_float_extremes_skip_nans(test):
    body = (
        f"best = dst[0]\nfor i in range(n):\n    if {test}:\n        best = src[i]\ndst[0] = best"
    )
    kernel = case(body, (), "float32")
    kernel.arguments[1][::7] = np.nan
    assert checked(kernel, lanes=16).lanes == 16


@pytest.mark.parametrize(
    ("body", "loads", "shuffles"),
    [
        ("dst[i] = src[i + 2]", 1, 1),
        ("dst[2 * i] = src[2 * i] + n\ndst[2 * i + 1] = src[2 * i + 1] + 3", 1, 0),
    ],
)
def test_no_block_is_loaded_or_shuffled_needlessly(body, loads, shuffles):
    packed = checked(case(body, (256,)), lanes=16)
    operations = [each.op for each in main_loop(packed).instructions if each.type.lanes]
    assert (operations.count("load"), operations.count("shufflevector")) == (loads, shuffles)


def test_a_masked_stream_may_run_past_its_array():
    kernel = case("if src[i] > 0:\n    dst[i + n] = dst[i + n] + 1", (600,), n=500)
    kernel.arguments[1][120:] = 0
    assert checked(kernel).lanes > 1


def test_lanes_are_as_narrow_as_the_values_allow():
    packed = checked(case("dst[i] = (int32(src[i]) + dst[i] + 1) // 3", (256,), "uint8"), lanes=32)
    sums = [each.type.bits for each in main_loop(packed).instructions if each.op == "add"]
    assert sums.count(16) == 2


def test_uniform_work_is_done_once_before_the_loop():
    packed = checked(case("dst[i] = src[i] + (n - 1)", (256,)))
    vectors = [each.op for each in main_loop(packed).instructions if each.type.lanes]
    assert vectors == ["load", "add"]
    assert len(packed.function.blocks) == 3
    assert "uniform  %" in explanation(packed) and "varying  store" in explanation(packed)


def test_both_sides_of_a_branch_make_one_plain_store():
    body = "if src[i] > 0:\n    dst[i] = src[i + 16]\n    dst[i + 256] = 0\nelse:\n    dst[i] = n"
    kernel = case(body, (256,))
    checked(kernel, lanes=16)
    packed = packetize(lower(kernel.function(), kernel.arguments, kernel.size), "aie2", lanes=16)
    assert [each.op for each in main_loop(packed).instructions].count("store") == 2


@pytest.mark.parametrize(
    "body",
    [
        "dst[y, i] = src[y, i] + 1",
        "if 0 < y < 4 and 0 < i < 99:\n    dst[y, i] = src[y - 1, i] + src[y + 1, i - 1]",
        "dst[y, 0] += src[y, i]",
    ],
)
def test_rows_that_are_not_aligned(body):
    assert checked(case(body, (5, 100), "uint8", (5, 100)), lanes=64, in_pieces=True).lanes == 64


@pytest.mark.parametrize(
    ("body", "size", "dst", "src"),
    [
        ("dst[i] = src[2 * i] + src[2 * i + 3]", (150,), Reach((4, 0, 4), True), Reach((8, 0, 16))),
        ("dst[149 - i] += src[src[i] & 7]", (150,), Reach((-4, 596, 600)), Reach()),
        ("if i & 1:\n    dst[i] = src[max(i - 2, 0)]", (150,), Reach((4, 0, 4)), Reach((4, -8, 4))),
        ("dst[src[i] & 7] += 1", (150,), Reach(reduction="add"), Reach((4, 0, 4))),
        (
            "for i in range(1, n):\n    dst[i] = src[i + n]",
            (),
            Reach((4, 4, 8)),
            Reach((4, 564, 568)),
        ),
        ("dst[i + 1] = dst[i]", (150,), None, None),
        ("dst[0] = src[i]", (150,), None, None),
        (SUM.format(0), (), Reach(reduction="add"), Reach((4, 0, 4))),
        (SUM.format(1), (), None, None),
        ("dst[0] = 2 * dst[0] + src[i]", (150,), None, None),
    ],
)
def test_what_a_piece_touches(body, size, dst, src):
    kernel = case(body, size)
    split = split_of(lower(kernel.function(), kernel.arguments, size), kernel.arguments)
    if dst is None:
        assert split is None
    else:
        assert [each.footprint for each in split.arrays.values()] == [dst.footprint, src.footprint]
        assert split.arrays[0].reduction == dst.reduction
        assert split.arrays[0].fills == dst.fills or not size
        checked(kernel, in_pieces=True)


def test_the_kernel_is_left_as_it_was():
    kernel = case("dst[i] = src[i]")
    lowered = lower(kernel.function(), kernel.arguments, kernel.size)
    before = list(map(repr, lowered.function.instructions()))
    assert packetize(lowered, "aie2p").lanes > 1
    assert list(map(repr, lowered.function.instructions())) == before


@pytest.mark.parametrize("span", [Range(0, 2295), Range(-32768, 32767), Range(0, 65535)])
def test_reciprocals_are_exact(span):
    x = np.arange(span.low, span.high + 1)
    found = {d: pair for d in range(1, 300) if (pair := reciprocal(d, span))}
    assert len(found) > 100
    for divisor, (multiplier, shift) in found.items():
        np.testing.assert_array_equal((x * multiplier >> shift) + (x < 0), np.trunc(x / divisor))


@pytest.mark.parametrize(
    "body",
    [
        "x = src[i]\n{}dst[i] = src[x & 31]",
        "last = n\nfor i in range(99):\n    dst[i] = last\n    x = src[i]\n{}    last = x",
        "x = n\nfor i in range(n):\n    dst[i] = 1\n    x = int32(i)\n{}dst[0] = x",
    ],
)
def test_a_value_that_is_used_twice_is_not_walked_twice(body):
    """That would take 2**40 steps."""
    is_loop = "for" in body
    chain = f"{'    ' * is_loop}x = (x * x) & (x + 2)\n" * 40
    checked(case(body.format(chain), () if is_loop else (150,)), lanes=16)


def test_edges_are_scalar_if_a_masked_body_would_not_fit():
    body = "dst[y, i + (n & 3)] = min(src[y + j, i + k] for j in range(7) for k in range(7))"
    packed = checked(case(body, (2, 634), "uint8", (8, 640)))
    assert packed.lanes > 1
    assert "scalar code at the edges" in explanation(packed)
