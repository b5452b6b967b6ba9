"""Whatever the source, the outcome is the right result, or an error that quotes the line."""

from importlib.util import find_spec

import numpy as np
import pytest

import aieplug
from aieplug.compiler import runtime
from aieplug.compiler.frontends.python import lower, symbol_for
from tests.compiler.frontends import odd_kernels
from tests.compiler.frontends.odd_kernels import SIZE, arguments, case_of
from tests.compiler.random_kernels import on_host

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::UserWarning")
needs_clang = pytest.mark.skipif(not find_spec("ziglang"), reason="install aieplug[cxx]")
HELPERS = """
import functools, itertools, math
TAPS = [1, 2, 3]
def one_more(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x) + 1
    return wrapper
@one_more
def decorated(x):
    return x
def generator(x):
    yield x
"""


def test_odd_python():
    assert 10 < sum(map(odd_kernels.try_python, range(60))) < 50


def test_damaged_ir():
    text = odd_kernels.sound_ir()
    assert 5 < sum(odd_kernels.try_ir(text, seed) for seed in range(40)) < 35


@needs_clang
@pytest.mark.parametrize("text", [odd_kernels.CPP, odd_kernels.OPENCL], ids=["cpp", "opencl"])
def test_damaged_c(text):
    assert sum(odd_kernels.try_c(text, seed) for seed in range(3))


@pytest.mark.parametrize(
    "body",
    [
        "d[i] = decorated(s[i])",
        "d[i] = dict(a=10**6).get('b', 10**7) + np.int32(10**8) + np.clip(s[i], 0, 10**9)",
        "d[i] = 'ab' in 'abc' and 5 in range(10**12)",
        "d[i] = np.int64(s[i]) < 2**63",
        "d[i] = int(np.uint64(s[i])) >> 40",
        "d[i] = (i * 0x9E3779B97F4A7C15 & 2**64 - 1) >> 50",
        "d[i] = (1, 2**63 + 1)[i & 1] % 1000",
        "for k in range(np.int64(n) << 32, (np.int64(n) << 32) + 3):\n    d[i] += k >> 30",
        "for k in range(n, 2**40):\n    d[i] += k\n    break",
        "for k, x in enumerate(s, 2**31):\n    d[i] += k & 1",
        "d[i] = np.array([s[i], np.int64(2**40)])[1] >> 20",
        "d[i] = np.clip(s[i], None, 3) + np.fabs(np.int16(s[i]) | -32768)",
        "d[i] = " + " + ".join(["s[i]"] * 600),
        "é = s[i]\n变量 = 2 * é\nd[i] = 变量",
    ],
    ids=lambda body: body[:40],
)
def test_odd_python_does_what_python_does(body):
    assert case_of(body, HELPERS).fault(on_host) is None


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("d[i] = np.random.rand()", "would run once"),
        ("TAPS.append(4)", "would run once"),
        ("TABLE.fill(0)", "read-only"),
        ("d[i] = sum(range(10**12))", "more than 1,048,576 items"),
        ("d[i] = max(itertools.count())", "more than 1,048,576 items"),
        ("d[i] = len([0] * 10**10)", "too large"),
        ("d[i] = math.factorial(10**8)", "too large"),
        ("d[i] = np.arange(10**10)[3]", "too large"),
        ("d[i] = range(10**10)[i]", "too large"),
        ("x = 3\nfor _ in (0,) * 60: x = x * x", "too large"),
        ("x = ()\nfor _ in (0,) * 60: x = x, x", "nest 8 deep"),
        ("d[i] = " + " and ".join(["s[i]"] * 2000), "nests too deeply"),
        ("for x in map(int, 'ax'): pass", "ValueError"),
        ("d[i] = sum(generator(s[i]))", "cannot yield"),
        ("d[i] = 1 if range(s[i]) else 0", "not a range"),
        ("d[i] = (i > 0) is True", "compare numbers with =="),
        ("d[i] = s[2**63]", "no array has"),
        ("d[i] = math.inf", "int32 has no inf"),
        ("d[i] = np.array([[1, 2], [3]], np.int32)[1, 1]", "one length"),
        ("aieplug.printf('\\ud800')", "surrogates"),
        ("assert False, '\\x1b[2J' * 9999", r"fails: \\x1b"),
    ],
    ids=lambda text: text[:30],
)
def test_odd_python_is_refused_at_its_line(body, message):
    with pytest.raises(aieplug.CompileError, match=rf"(?s)>:\d+:\n.*\^.*{message}") as caught:
        lower(case_of(body, HELPERS).function(), arguments(), SIZE)
    assert len(str(caught.value)) < 3000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def k():\n    x = = 1", r":2:\n    x = = 1\n.*\ninvalid syntax"),
        ("x = 1\ny = x // 0\ndef k(): pass", r":2:\n    y = x // 0\n.*\nZeroDivisionError"),
        ("def k(x: 'np.int32['): pass", "SyntaxError"),
        ("def k(): x = 1\0", "null bytes"),
        ("def k(): x = " + "-" * 50_000 + "1", "nests too deeply"),
        ("def k(): pass" + "\n" * 2**20, "at most 1,048,576 characters"),
    ],
    ids=range(6),
)
def test_text_that_defines_no_kernel(text, message):
    with pytest.raises(aieplug.CompileError, match=message):
        aieplug.kernel(text)


@pytest.mark.parametrize("name", ["floor", "é"])
def test_a_kernel_may_have_any_name(name):
    x = np.array([2.5])
    aieplug.kernel(f"def {name}(x: aieplug.InOut[np.float64]): x[0] = np.floor(x[0])").run(x)
    assert x[0] == 2
    assert runtime.NAMES.isdisjoint(map(symbol_for, runtime.NAMES))


@needs_clang
def test_odd_cpp_does_what_it_says():
    d, s, _ = arguments()
    aieplug.cpp_kernel("""
    struct Same { virtual int of(int x) const { return x; } };
    struct Negated : Same { int of(int x) const override { return -x; } };
    thread_local int calls;
    void größe(int *d, const int *s) {
        for (unsigned u = 0; u != 0xA0000000; u += 0x4000000) d[u >> 26] = s[u >> 26];
        d[0] = static_cast<const Same &>(Negated()).of(s[0]) + ++calls;
    }""").run(d, s)
    assert d.tolist() == [31, *s[1:]]


@needs_clang
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("long double x = *d; *d = x / 3;", "no `long double`"),
        ("int __attribute__((vector_size(16))) x = {*d}; *d = x[d[1]];", "no vector types"),
        ("int a[*d]; a[1] = 1; *d = a[d[1]];", "constant length"),
        ("static int a[1 << 28]; *d = a[*d]++;", "too many for a tile"),
    ],
)
def test_odd_cpp_is_refused_at_its_line(line, message):
    with pytest.raises(aieplug.CompileError, match=f"kernel.cpp:2: .*{message}") as caught:
        aieplug.cpp_kernel(f"void k(int *d) {{\n{line}\n}}")
    assert line in str(caught.value)


@needs_clang
def test_calls_that_double_at_every_level():
    source = "template <int N> int f(int x) { if constexpr (N) return f<N - 1>(f<N - 1>(x));"
    with pytest.raises(aieplug.CompileError, match="with its calls inlined"):
        aieplug.cpp_kernel(source + " else return x * x + 1; } void k(int *d) { *d = f<30>(*d); }")


@pytest.mark.parametrize(
    ("statement", "count", "message"),
    [
        ("for k in range(n): d[k] += s[k] * j", 130, "130 loops"),
        ("x ^= x * x + j", 2100, "operations"),
    ],
)
def test_a_kernel_that_cannot_fit_is_refused_before_it_is_scheduled(statement, count, message):
    body = f"x = s[i]\nfor j in TAPS:\n    {statement}\nd[i] = x"
    with pytest.raises(aieplug.CompileError, match=message):
        lower(case_of(body, f"TAPS = [*range(1, {count + 1})]").function(), arguments(), SIZE)
