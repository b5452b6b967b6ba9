"""Kernels as people first write them, at awkward sizes."""

import numpy as np
import pytest

import aieplug
from aieplug import In, InOut, Out

SCALE = "void scale(const int *s, int *d, int n) { for (int i = 0; i < n; i++) d[i] = 3 * s[i]; }"


def numbers(shape, dtype):
    return np.random.default_rng(0).integers(0, 120, shape).astype(dtype)


@aieplug.kernel
def show(src: In[np.int32]):
    aieplug.printf("%d\n", src[aieplug.global_id()])


def test_idle_lanes_stay_inside_a_piece():
    @aieplug.kernel
    def widen(dst: Out[np.int32], src: In[np.int8]):
        i = aieplug.global_id()
        dst[i] = src[i]

    src, dst = numbers(69_985, np.int8), np.zeros(69_985, np.int32)
    result = widen.run(dst, src, size=len(src), device="npu2", cores=3, checks=True)
    assert widen.build().lanes > 16
    assert np.array_equal(dst, src)
    assert result.warnings == []


def test_no_work_is_no_error():
    empty = np.zeros(0, np.int32)
    assert show.run(empty, size=0, cores=2).log == []
    assert aieplug.cpp_kernel(SCALE).run(empty, empty.copy(), 0, cores=2).warnings == []
    with pytest.raises(aieplug.UsageError, match="array of int32"):
        show.run(np.zeros(0), size=0)


def test_the_log_grows_and_losses_are_reported():
    src = np.arange(1000, dtype=np.int32)
    assert show.run(src, size=1000).log.texts == [f"{each}\n" for each in src]
    (warning,) = show.run(src, size=1000, log_size=256).warnings
    assert "records were dropped" in warning


def test_records_from_several_cores_come_in_id_order():
    src = np.arange(40_000, dtype=np.int32)
    log = (
        aieplug.cpp_kernel("""#include <stdio.h>
    void f(const int *s, int n) {
        for (int i = 0; i < n; i++) if (s[i] % 512 == 0) printf("%d", s[i]);
    }""")
        .run(src, len(src), cores=2)
        .log
    )
    assert log.texts == [str(each) for each in src[::512]]
    assert len({record.tile for record in log}) == 2


def test_cpp_arguments_that_cannot_be_right():
    src = numbers(100, np.int32)
    with pytest.raises(aieplug.UsageError, match=r"reach d\[99\], but that array has 50"):
        aieplug.cpp_kernel(SCALE).run(src, src[:50].copy(), 100)
    with pytest.raises(aieplug.UsageError, match="array of uint8, not int32"):
        aieplug.cpp_kernel("void f(uint8_t *x) { *x = 1; }").run(src)


def test_a_filter_whose_halo_is_forgotten():
    fir = aieplug.cpp_kernel("""void f(const int *x, const int *h, int *y, int n) {
        for (int i = 0; i < n; i++) for (int k = 0; k < 16; k++) y[i] += x[i + k] * h[k];
    }""")
    x = numbers(115, np.int32)
    with pytest.raises(aieplug.UsageError, match=r"reach x\[114\]"):
        fir.run(x[:100], x[:16], x[:100].copy(), 100)
    with pytest.raises(aieplug.UsageError, match=r"reach h\[15\]"):
        fir.run(x, x[:8], x[:100].copy(), 100)


def test_a_counter_that_steps_over_its_end_never_stops():
    spin = aieplug.kernel("def spin(x: aieplug.InOut[np.int32]):\n while x[0] != 1: x[0] += 2")
    with pytest.raises(aieplug.Timeout):
        spin.run(np.zeros(1, np.int32), timeout=0.05)


def test_a_carried_value_is_no_overrun():
    src, dst = numbers(50, np.int32), np.zeros(50, np.int32)
    aieplug.cpp_kernel("""void change(const int *s, int *d, int n, int last) {
        for (int i = 0; i < n; i++) { d[i] = s[i] - last; last = s[i]; }
    }""").run(src, dst, 50, 1000)
    assert np.array_equal(dst, np.diff(src, prepend=1000))


@pytest.mark.parametrize("dtype", [np.int16, np.uint8, np.float32])
def test_extremes_kept_by_an_if_are_shared_among_cores(dtype):
    @aieplug.kernel
    def extremes(low: InOut[dtype], high: InOut[dtype], src: In[dtype]):
        x = src[aieplug.global_id()]
        if x > high[0]:
            high[0] = x
        if low[0] > x:
            low[0] = x

    src, low, high = numbers(500, dtype) + 9, np.full(1, 50, dtype), np.full(1, 50, dtype)
    src[[77, 444]] = 200, 2
    extremes.run(low, high, src, size=len(src), cores=2)
    assert (low[0], high[0]) == (2, 200)


def test_pieces_along_the_second_id():
    @aieplug.kernel
    def ramp(dst: Out[np.int16], src: In[np.int16]):
        x, y = aieplug.global_id(0), aieplug.global_id(1)
        dst[y, x] = src[y, x] + x - 2 * y

    src, dst = numbers((150, 201), np.int16), np.zeros((150, 201), np.int16)
    ramp.run(dst, src, size=(201, 150))
    assert np.array_equal(dst, src + np.arange(201) - 2 * np.arange(150)[:, None])


def test_a_work_item_with_a_long_row():
    @aieplug.kernel
    def product(dst: Out[np.int32], matrix: In[np.int32], vector: In[np.int32]):
        y, total = aieplug.global_id(), 0
        for x in range(len(vector)):
            total += matrix[y, x] * vector[x]
        dst[y] = total

    matrix, vector = numbers((71, 999), np.int32), numbers(999, np.int32)
    dst = np.zeros(71, np.int32)
    product.run(dst, matrix, vector, size=71, cores=2)
    assert np.array_equal(dst, matrix @ vector)


def test_cpp_in_pieces_with_pointers_structs_a_switch_and_the_library():
    kernel = aieplug.cpp_kernel("""
    #include <array>
    #include <cassert>
    #include <limits>
    struct Pixel { uint8_t r, g, b; };
    constexpr std::array<int, 2> table{5, std::numeric_limits<int16_t>::min()};
    int unused(int x) { return x; }
    void pick(const Pixel *s, int *d, int n) {
        while (n--) {
            Pixel p = *s++;
            switch (p.r & 3) {
            case 0: *d = table[p.g & 1]; break;
            case 1: *d = p.g; break;
            case 2: *d = -p.b; break;
            case 3: *d = std::numeric_limits<uint16_t>::max();
            }
            assert(p.r < 255);
            d++;
        }
    }""")
    src, dst = numbers((25_001, 3), np.uint8), np.zeros(25_001, np.int32)
    src[9, 0] = 255
    result = kernel.run(src, dst, len(dst))
    r, g, b = src.T.astype(int)
    assert np.array_equal(dst, np.choose(r & 3, [np.where(g & 1, -32768, 5), g, -b, 65535]))
    assert result.log.texts == ["line 17: assertion failed\n"]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ("i < n - 1 ? i + 1 : n - 1", lambda i, n: np.minimum(i + 1, n - 1)),
        ("i >= 70 ? i - 70 : 3", lambda i, n: np.where(i >= 70, i - 70, 3)),
        ("std::min(i + 300, n - 1)", lambda i, n: np.minimum(i + 300, n - 1)),
    ],
)
def test_clamped_indices_in_pieces(index, expected):
    kernel = aieplug.cpp_kernel(f"""#include <algorithm>
    void f(const int *s, int *d, int bytes) {{
        int n = bytes / 4;
        event0();
        for (int i = 0; i < n; i++) d[i] = s[{index}];
        event1();
    }}""")
    src, dst = np.arange(20_003, dtype=np.int32), np.zeros(20_003, np.int32)
    assert kernel.run(src, dst, src.nbytes, checks=True).warnings == []
    assert np.array_equal(dst, expected(src, len(src)))


def test_an_update_outside_the_loop_counts_once():
    source = "void f(const int *s, int *d, int n) { int t = 0; "
    source += "for (int i = 0; i < n; i++) t += s[i]; d[0] += t; %s }"
    src, dst = numbers(999, np.int32), np.full(2, 7, np.int32)
    aieplug.cpp_kernel(source % "").run(src, dst, len(src), cores=3)
    assert dst.tolist() == [src.sum() + 7, 7]
    for more in "d[1] += n;", "d[0] += 1;":
        with pytest.raises(aieplug.UsageError, match="could change the answer"):
            aieplug.cpp_kernel(source % more).run(src, dst, len(src), cores=3)


def test_the_last_iterations_value_is_not_taken_from_every_piece():
    kernel = aieplug.cpp_kernel("""void f(const int *s, int *d, int n) {
        int last = 0;
        for (int i = 0; i < n; i++) d[1] |= last = s[i] * i;
        d[0] |= last;
    }""")
    with pytest.raises(aieplug.UsageError, match="could change the answer"):
        kernel.run(numbers(999, np.int32), np.zeros(2, np.int32), 999, cores=3)


def test_a_refusal_names_the_array_that_stays_whole():
    kernel = aieplug.cpp_kernel(SCALE.replace("s[i]", "s[s[i]]"))
    with pytest.raises(aieplug.UsageError, match=r"for 's' \(any piece may read any of it\)"):
        kernel.run(np.zeros(20_000, np.int32), np.zeros(20_000, np.int32), 20_000)


def test_a_header_in_angle_brackets_is_read_again(tmp_path):
    x = np.zeros(1, np.int32)
    for value in 1, 2:
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        source = f"#include <{tmp_path / 'value.h'}>\nvoid f(int *x) {{ *x = VALUE; }}"
        aieplug.cpp_kernel(source).run(x)
        assert x[0] == value


def test_a_long_float_expression_stays_scalar():
    @aieplug.kernel
    def horner(dst: Out[np.float32], src: In[np.float32]):
        i, total = aieplug.global_id(), np.float32(1)
        for k in range(1, 24):
            total = total * src[i] * 0.01 + k
        dst[i] = total

    src, dst, expected = numbers(40, np.float32), np.zeros(40, np.float32), np.float32(1)
    for k in range(1, 24):
        expected = expected * src * 0.01 + k
    horner.run(dst, src, size=40)
    assert np.array_equal(dst, expected)
