"""`aieplug.kernel` and `aieplug.cpp_kernel`, from source to a result on the simulator."""

from importlib.util import find_spec

import ml_dtypes
import numpy as np
import pytest

import aieplug
from aieplug import In, InOut, Out
from aieplug.compiler import codegen as backend
from aieplug.compiler import runtime
from aieplug.compiler.frontends.clang import driver
from aieplug.drivers import stand_in
from aieplug.single_kernel import Kernel
from tests.compiler.random_kernels import on_device, random_case

devices = pytest.mark.parametrize("device", ["npu1", "npu2"])
needs_clang = pytest.mark.skipif(not find_spec("ziglang"), reason="install aieplug[cxx]")


@aieplug.kernel
def add_uniform(dst: Out[np.int32], src: In[np.int32], alpha: np.int32 = 1) -> None:
    i = aieplug.global_id()
    dst[i] = src[i] + (alpha - 1)


@devices
@pytest.mark.parametrize(("count", "cores"), [(1003, 1), (40_001, 3)])
def test_a_kernel_runs_whole_or_in_pieces(device, count, cores):
    src, dst = np.arange(count + 5, dtype=np.int32), np.full(count + 5, -1, np.int32)
    add_uniform.run(dst, src, alpha=7, size=count, device=device, cores=cores)
    assert np.array_equal(dst, np.where(src < count, src + 6, -1))


@devices
def test_a_kernel_is_built_for_the_board_that_it_runs_on(device):
    src, dst = np.arange(100, dtype=np.int32), np.zeros(100, np.int32)
    with stand_in.installed(device):
        assert add_uniform.run(dst, src, 7, size=100, backend="xrt").backend == "xrt"
    assert np.array_equal(dst, src + 6)


def test_a_reduction_starts_from_its_output_and_spans_cores():
    @aieplug.kernel
    def extremes(total: InOut[np.int32], largest: InOut[np.int16], src: In[np.int16]):
        i = aieplug.global_id()
        total[0] += src[i]
        largest[0] = max(largest[0], src[i])

    src = np.random.default_rng(0).integers(-9999, 9999, 30_001, np.int16)
    total, largest = np.array([5], np.int32), np.array([-1], np.int16)
    extremes.run(total, largest, src, size=len(src), cores=2)
    assert (total[0], largest[0]) == (src.sum() + 5, src.max())


@devices
@pytest.mark.parametrize("vectorise", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_random_kernels(device, vectorise, seed):
    assert random_case(seed).fault(on_device(device, vectorise)) is None


def test_printf():
    @aieplug.kernel
    def speak(src: In[np.float32], wide: np.int64):
        i = aieplug.global_id()
        if src[i] > 1:
            aieplug.printf("%s %d: %.2f %lld on row %d\n", "at", i, src[i], wide, aieplug.row())

    log = speak.run(np.array([0, 1.25, 1, 7], np.float32), -(2**40), size=4).log
    assert log.texts == [f"at {text} {-(2**40)} on row 2\n" for text in ("1: 1.25", "3: 7.00")]


def test_explain_needs_no_run():
    text = aieplug.kernel(add_uniform.__wrapped__).explain()
    assert all(word in text for word in ("uniform", "varying", "sequential", "II "))


def test_the_cache_follows_helpers_and_captured_values(monkeypatch, tmp_path):
    monkeypatch.setenv("AIEPLUG_CACHE", str(tmp_path))
    compiled, real = [], backend.compile_module
    monkeypatch.setattr(backend, "compile_module", lambda *a: compiled.append(a) or real(*a))
    table, out = np.array([3, 4], np.int32), np.zeros(2, np.int32)

    def helper(i):
        return table[i]

    def result():
        @aieplug.kernel
        def look_up(dst: Out[np.int32]):
            dst[aieplug.global_id()] = helper(aieplug.global_id())

        look_up.run(out, size=2)
        return out.tolist(), len(compiled)

    assert [result(), result()] == [([3, 4], 1), ([3, 4], 1)]
    table[1] = 9
    assert result() == ([3, 9], 2)


INTS = np.zeros(8, np.int32)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((INTS.copy(), INTS, 1), {}, "size="),
        ((INTS.copy(), INTS, 1), {"size": -1}, "count of work items"),
        ((INTS.copy(), INTS, 1), {"size": (8, 2)}, r"never calls aieplug.global_id\(1\)"),
        ((INTS.copy(), INTS, 1), {"size": 9}, "reaches 8"),
        ((INTS.copy(), INTS, 1, 2), {"size": 8}, "takes 3 arguments"),
        ((INTS.copy(), [0] * 8, 1), {"size": 8}, "must be a NumPy array"),
        ((INTS.copy(), np.zeros(8), 1), {"size": 8}, "array of int32"),
        ((INTS.copy(), INTS, 2**40), {"size": 8}, "does not fit"),
        ((INTS, INTS, 1), {"size": 8}, "shares memory"),
        ((INTS.copy(), INTS, 1), {"size": 8, "core": 2}, "no option 'core'"),
        ((INTS.copy(), INTS, 1), {"size": 8, "device": "gpu"}, "npu1"),
    ],
)
def test_bad_arguments(arguments, options, message):
    with pytest.raises(aieplug.Error, match=message):
        add_uniform.run(*arguments, **options)


def test_the_runtime_serves_other_peoples_objects():
    tail_call = ".globl copy\ncopy:\nmov p2, p0\nj #memcpy\n" + "nop\n" * 5
    src, dst = np.arange(21, dtype=np.uint8), np.zeros(21, np.uint8)
    Kernel("copy", tail_call).run(src, dst, 19)
    assert dst.tolist() == [*range(19), 0, 0]


COPY = """
#include <aieplug/printf.h>
#include <algorithm>
#include <cstdint>
struct Limits { int16_t low, high; };
static const char *const words[] = {"even", "odd"};
int weight(int x) {
    switch (x & 7) { case 1: return 5; case 2: case 7: return 9; default: return x; }
}
extern "C" void copy(const int32_t *in, int32_t *out, int n, const Limits &limits) {
    for (int i = 0; i < n; i++) out[i] = std::clamp<int>(weight(in[i]), limits.low, limits.high);
    aieplug::printf("%d is %s\\n", n, words[n & 1]);
}
"""


@devices
@needs_clang
def test_cpp(device):
    src, dst = np.arange(-20, 30, dtype=np.int32), np.zeros(50, np.int32)
    src.flags.writeable = False
    result = aieplug.cpp_kernel(COPY).run(src, dst, 49, np.array([-3, 20], np.int16), device=device)
    weights = np.select([src & 7 == 1, np.isin(src & 7, (2, 7))], [5, 9], src)
    assert dst.tolist() == [*weights.clip(-3, 20)[:49], 0]
    assert result.log.texts == ["49 is odd\n"]


@needs_clang
def test_cpp_from_a_file_as_people_save_it(tmp_path):
    (tmp_path / "gain.h").write_text("constexpr float gain = GAIN;")
    text = '#include "gain.h"\nvoid scale(bfloat16 *x, unsigned n) {\n'
    text += "while (n--) x[n] = x[n] * gain; }\nvoid other(int *x) { *x = 0; }"
    (tmp_path / "Scale.CPP").write_text(text, encoding="utf-8-sig", newline="\r\n")
    with pytest.raises(aieplug.UsageError, match="name=: scale, other"):
        aieplug.cpp_kernel(tmp_path / "Scale.CPP", defines={"GAIN": 1.5})
    x = np.arange(40).astype(ml_dtypes.bfloat16)
    aieplug.cpp_kernel(str(tmp_path / "Scale.CPP"), "scale", defines={"GAIN": 1.5}).run(x, 40)
    assert x.tolist() == (np.arange(40) * 1.5).tolist()


@needs_clang
def test_opencl():
    kernel = aieplug.cpp_kernel("""
    __kernel void brighten(__global const short *in, __global uchar *out, __global int *total) {
        int x = get_global_id(0), y = get_global_id(1), at = y * get_global_size(0) + x;
        out[at] = add_sat(convert_uchar_sat(in[at]), (uchar)y);
        atomic_add(total, x);
        if (at == 41) printf("(%d, %d)\\n", x, y);
    }""")
    src = np.arange(-30, 330, 3, dtype=np.int16).reshape(3, 40)
    dst, total = np.zeros(src.shape, np.uint8), np.zeros(1, np.int32)
    result = kernel.run(src, dst, total, size=(40, 3))
    assert np.array_equal(dst, (src.clip(0, 255) + np.arange(3)[:, None]).clip(0, 255))
    assert (total[0], result.log.texts) == (3 * sum(range(40)), ["(1, 1)\n"])


@needs_clang
def test_clangs_diagnostics_are_passed_on():
    with pytest.raises(aieplug.CompileError, match=r"(?s)kernel.cpp:2:8: error.*\*x = y;.*\^"):
        aieplug.cpp_kernel("void f(int *x) {\n  *x = y;\n}")
    with pytest.warns(UserWarning, match="division by zero"):
        aieplug.cpp_kernel("void f(int *x) { *x /= 0; }")


@needs_clang
def test_a_function_that_a_tile_lacks():
    with pytest.raises(aieplug.CompileError, match=r"kernel\.cpp:2: a tile has no expf"):
        aieplug.cpp_kernel("float expf(float);\nvoid f(float *x) { *x = expf(*x); }")


def test_a_length_beyond_the_array_is_refused():
    @aieplug.kernel
    def clear(dst: Out[np.int32], count: np.int32):
        for i in range(count):
            dst[2 * i] = 0

    clear.build(INTS, 4)
    with pytest.raises(aieplug.CompileError, match="reaches 8"):
        clear.run(INTS, 5)


def test_without_clang(monkeypatch):
    monkeypatch.setattr(driver, "find_spec", lambda name: None)
    with pytest.raises(aieplug.UsageError, match=r'pip install "aieplug\[cxx\]"'):
        aieplug.cpp_kernel("void f() {}")


def test_the_aie_api_is_for_peano():
    kernel = aieplug.cpp_kernel("""#include <aie_api/aie.hpp>
    extern "C" {
    void scale(const int16_t *__restrict in, int16_t *const out, float gain) {}
    }""")
    source, target, gain = kernel.parameters
    assert (kernel.function, source.writes, target.writes) == ("scale", False, True)
    assert gain.dtype == np.float32


def test_the_cell_magic(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = pytest.importorskip("IPython").InteractiveShell()
    for cell in (
        "%load_ext aieplug\nimport aieplug, numpy as np\nx = np.ones(4, np.int32)",
        "%%aie\nvoid triple(int *x) { x[1] *= 3; }",
        "@aieplug.kernel\ndef double(x: aieplug.InOut[np.int32]):\n    x[2] *= 2",
        "triple.run(x); double.run(x)",
    ):
        shell.run_cell(cell).raise_error()
    assert shell.user_ns["x"].tolist() == [1, 3, 2, 1]


def test_fast_math_lets_a_plain_sum_be_vectorised():
    def total(out: Out[np.float32], src: In[np.float32]):
        result = 0.0
        for x in src:
            result += x
        out[0] = result

    out, src = np.zeros(1, np.float32), np.arange(512, dtype=np.float32)
    fast = aieplug.kernel(fast_math=True)(total)
    fast.run(out, src)
    assert out[0] == src.sum()
    assert fast.build().lanes > aieplug.kernel(total).build(out, src).lanes == 1


def test_no_runtime_function_needs_itself():
    functions = runtime.library(runtime.NAMES).functions
    assert functions.keys() == runtime.NAMES
    assert {it.op for f in functions.values() for it in f.instructions()}.isdisjoint(
        {"fadd", "fmul", "fdiv", "fcmp", "sitofp", "udiv", "sdiv", "urem", "srem"}
    )
    assert "jl " not in backend.compile_module(runtime.library(["__muldi3"]), "aie2p").assembly
