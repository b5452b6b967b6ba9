"""The back end, from LLVM IR to results on a bare core."""

import random
import re

import numpy as np
import pytest

import aieplug
from aieplug.arch import shapes
from aieplug.arch.isa import load_isa
from aieplug.compiler import building, ir
from aieplug.compiler.backend import compile_module
from aieplug.compiler.backend.vector.matrices import multiply_accumulate
from aieplug.errors import CompileError
from aieplug.formats.elf import read_elf
from tests.compiler import random_ir
from tests.compiler.bare import Bare, read
from tests.compiler.verifier import Listing

both_isas = pytest.mark.parametrize("isa", ["aie2", "aie2p"])
RANDOM = np.random.default_rng(8)


def checked(module, isa):
    bare = Bare(module, isa)
    assert not list(Listing(bare.program.code, load_isa(isa)).violations())
    return bare


class Kernel(ir.Builder):
    """A function of three separate arrays and a number."""

    def __init__(self):
        self.module, self.n = ir.Module(), ir.Argument(ir.I32)
        self.arrays = [ir.Argument(ir.PTR, attributes={"noalias"}, align=64) for _ in range(3)]
        self.function = ir.Function("kernel", arguments=[*self.arrays, self.n])
        self.module.add(self.function)
        super().__init__(self.function.add_block())

    def loop(self, bound, body, *firsts):
        before, header = self.block, self.function.add_block()
        self.jump(header)
        self.block = header
        phis = [self.phi(each.type, (each, before)) for each in (ir.Constant(ir.I32, 0), *firsts)]
        results = body(*phis) if firsts else body(*phis) and ()
        following = self.binary("add", phis[0], 1, ["nsw"])
        for phi, value in zip(phis, [following, *(results or ())], strict=True):
            phi.add_incoming(value, self.block)
        self.branch(
            self.compare("slt", following, bound), header, after := self.function.add_block()
        )
        self.block = after
        return results

    def at(self, array, *terms, plus=0):
        pointer = self.arrays[array]
        for index, stride in terms:
            pointer = self.ptradd(pointer, self.binary("mul", index, stride))
        return self.ptradd(pointer, plus)

    def on(self, isa):
        self.ret()
        return checked(self.module, isa)


def add_uniform(turns):
    k, lanes = Kernel(), ir.integer(32, 16)

    def body(i):
        total = k.binary("add", k.load(lanes, k.at(1, (i, 64)), 64), 6)
        k.store(total, k.at(0, (i, 64)), 64)

    k.loop(turns or k.n, body)
    return k


@both_isas
def test_random_programs_agree_with_the_host(isa):
    seeds = {"aie2": [6, 8, 14], "aie2p": [1, 3, 7]}[isa]
    programs = [random_ir.check(seed, isa) for seed in seeds]
    assert any(each.assembly.count("[sp, ") > 40 for each in programs)
    assert any(loop.stages > 1 for each in programs for loop in each.loops)


@pytest.mark.parametrize(("isa", "ii"), [("aie2", 2), ("aie2p", 1)])
@pytest.mark.parametrize("known", [True, False])
def test_a_stream_comes_near_its_floor(isa, ii, known):
    source, result = RANDOM.integers(-99, 99, 4096, np.int32), np.zeros(4096, np.int32)
    bare, arguments = add_uniform(256 * known).on(isa), (result, source, source, 256)
    bundles = bare(*arguments) - Kernel().on(isa)(*arguments)
    np.testing.assert_array_equal(result, source + 6)
    assert [loop.ii for loop in bare.loops] == [ii]
    assert bundles <= 1.15 * 256 * ii


@both_isas
def test_every_trip_count_of_an_unrolled_pipeline(isa):
    def build(turns):
        k = Kernel()

        def body(i):
            index = k.load(ir.I32, k.at(1, (i, 4)))  # it must outlive the load that it indexes
            k.store(k.binary("xor", k.load(ir.I32, k.at(2, (index, 4))), index), k.at(0, (i, 4)))

        k.loop(turns or k.n, body)
        return k.on(isa)

    indices, table = RANDOM.integers(0, 64, (2, 64), np.int32)
    variable = build(None)
    assert variable.loops[0].unrolled > 1
    for count in range(1, 25):
        for bare in [variable, *([build(count)] if count in (1, 2, 9, 22, 23) else [])]:
            result = np.zeros(64, np.int32)
            bare(result, indices.copy(), table.copy(), count)
            expected = np.where(np.arange(64) < count, table[indices] ^ indices, 0)
            np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("distance", "ii"), [(1, 9), (3, 3), (9, 1), (-1, 1)])
def test_a_dependence_through_memory_sets_the_ii(distance, ii):
    k = Kernel()

    def body(i):
        value = k.binary("add", k.load(ir.I32, k.at(0, (i, 4), plus=4)), 1)
        k.store(value, k.at(0, (i, 4), plus=4 + 4 * distance))

    k.loop(40, body)
    bare, data = k.on("aie2"), RANDOM.integers(0, 999, 64, np.int32)
    expected = data.copy()
    for i in range(1, 41):
        expected[i + distance] = expected[i] + 1
    bare(data, data, data, 0)
    np.testing.assert_array_equal(data, expected)
    assert bare.loops[0].ii == ii


@pytest.mark.parametrize("seed", range(8))
def test_a_nest_becomes_one_loop_with_an_address_generator(seed):
    chance, k = random.Random(seed), Kernel()
    counts = [chance.randint(2, 5) for _ in range(2 + seed // 4)]
    strides = [[4 * chance.choice([1, 2, 7, 11, 30]) for _ in counts] for _ in range(2)]

    def nest(*indices):
        if len(indices) < len(counts):
            bound = counts[len(indices)] if indices or seed % 4 < 2 else k.n
            k.loop(bound, lambda i: nest(*indices, i))
        else:
            to, source = (k.at(x, *zip(indices, strides[x], strict=True)) for x in range(2))
            k.store(k.binary("add", k.load(ir.I32, to), k.load(ir.I32, source)), to)

    nest()
    bare, (result, source) = (
        k.on(("aie2", "aie2p")[seed % 2]),
        RANDOM.integers(0, 99, (2, 512), np.int32),
    )
    expected = result.copy()
    for indices in np.ndindex(*counts):
        expected[np.dot(indices, strides[0]) // 4] += source[np.dot(indices, strides[1]) // 4]
    bare(result, source, source, counts[0])
    np.testing.assert_array_equal(result, expected)
    assert len(bare.loops) == 1
    assert f".{len(counts)}d " in bare.assembly


@pytest.mark.parametrize(("isa", "rows", "across"), [("aie2", 4, 4), ("aie2p", 8, 2)])
def test_a_matrix_product_multiplies_in_every_cycle(isa, rows, across):
    k, tiles = Kernel(), [(y, x) for x in range(across) for y in range(2)]

    def step(i, *sums):
        a = [
            k.load(ir.integer(8, 8 * rows), k.at(1, (i, 16 * rows), plus=8 * rows * y), 32)
            for y in range(2)
        ]
        b = [
            k.load(ir.integer(8, 64), k.at(2, (i, 64 * across), plus=64 * x), 64)
            for x in range(across)
        ]
        layout, pairs = shapes.matrix(rows, 8, 8), zip(sums, tiles, strict=True)
        return [multiply_accumulate(k, isa, layout, sum, a[y], b[x]) for sum, (y, x) in pairs]

    zeros = [ir.Constant(ir.integer(32, 8 * rows), 0)] * len(tiles)
    for index, total in enumerate(k.loop(16, step, *zeros)):
        k.store(total, k.at(0, plus=32 * rows * index), 64)
    a = RANDOM.integers(-128, 128, (16, 2, rows, 8), np.int8)
    b = RANDOM.integers(-128, 128, (16, across, 8, 8), np.int8)
    bare, result = k.on(isa), np.zeros((across, 2, rows, 8), np.int32)
    bare(result, a, b, 0)
    np.testing.assert_array_equal(
        result, np.einsum("kyrs,kxst->xyrt", a.astype(int), b.astype(int))
    )
    assert bare.loops[0].ii == len(tiles)


@both_isas
def test_vectors_and_accumulators_are_spilled(isa):
    k, count = Kernel(), 20
    rows = 4 if isa == "aie2" else 8
    a = [k.load(ir.integer(8, 8 * rows), k.at(1, plus=8 * rows * x), 32) for x in range(count)]
    b = [k.load(ir.integer(8, 64), k.at(2, plus=64 * x), 64) for x in range(count)]

    def step(_, *sums):
        layout = shapes.matrix(rows, 8, 8)
        return [multiply_accumulate(k, isa, layout, *each) for each in zip(sums, a, b, strict=True)]

    zeros = [ir.Constant(ir.integer(32, 8 * rows), 0)] * count
    for index, total in enumerate(k.loop(k.n, step, *zeros)):
        k.store(total, k.at(0, plus=32 * rows * index), 64)
    left = RANDOM.integers(-128, 128, (count, rows, 8), np.int8)
    right = RANDOM.integers(-128, 128, (count, 8, 8), np.int8)
    bare, result = k.on(isa), np.zeros((count, rows, 8), np.int32)
    bare(result, left, right, 3)
    np.testing.assert_array_equal(result, 3 * (left.astype(int) @ right.astype(int)))
    assert "not pipelined: it carries more values" in str(bare.loops[0])


@both_isas
def test_calls_through_tables_recursion_and_unaligned_words(isa):
    text = """
    @table = constant [2 x ptr] [ptr @fibonacci, ptr @negate]
    define void @main(ptr %out, i32 %n) {
      %bit = and i32 %n, 1
      %entry = getelementptr ptr, ptr @table, i32 %bit
      %function = load ptr, ptr %entry
      %value = call i32 %function(i32 %n)
      %odd = getelementptr i8, ptr %out, i32 1
      store i32 %value, ptr %odd, align 1
      %again = load i32, ptr %odd, align 1
      %float = sitofp i32 %again to float
      %far = getelementptr i8, ptr %out, i32 8
      store float %float, ptr %far, align 4
      ret void
    }
    define i32 @negate(i32 %n) {
      %result = sub i32 0, %n
      ret i32 %result
    }
    define i32 @fibonacci(i32 %n) {
      switch i32 %n, label %recur [i32 0, label %base i32 1, label %base]
    base:
      ret i32 %n
    recur:
      %a = sub i32 %n, 1
      %b = sub i32 %n, 2
      %x = call i32 @fibonacci(i32 %a)
      %y = call i32 @fibonacci(i32 %b)
      %sum = add i32 %x, %y
      ret i32 %sum
    }"""
    bare, out = checked(text, isa), np.zeros(12, np.uint8)
    for n, expected in [(10, 55), (7, -7)]:
        bare(out, n)
        assert out[1:5].view(np.int32) == out[8:].view(np.float32) == expected


@both_isas
def test_a_printf_takes_few_bytes_and_lines_reach_the_elf(isa):
    def program(calls):
        k = Kernel()
        for number in range(calls):
            k.line = ir.SourceLine("käse.py", 10 + number)
            record, text = k.alloca(12, 4), k.module.add(ir.Global(f"text{number}", b"%d %d\0"))
            for offset, word in zip(
                (0, 4, 8), (text, k.n, ir.Constant(ir.I32, number)), strict=True
            ):
                k.store(word, k.ptradd(record, offset))
            k.call("aieplug_log_append", ir.VOID, record, ir.Constant(ir.I32, 2))
        return k.on(isa)

    def code_size(bare):
        return sum(len(each.data) for each in read_elf(bare.program.elf).sections if each.is_code)

    many = program(11)
    assert (code_size(many) - code_size(program(1))) / 10 <= 40
    lines = {(x.file, x.line) for section in many.compiled.object.sections for x in section.lines}
    assert lines == {("käse.py", 10 + number) for number in range(11)}
    assert "käse.py".encode() in many.program.elf


@both_isas
def test_narrow_arguments_reach_foreign_code_as_whole_words(isa):
    """The callee is compiled apart, and reads words, as a function from Peano may."""
    caller = """declare void @foreign(ptr, i8 signext, i16 zeroext)
define void @f(ptr %out, i32 %n) {
  %byte = trunc i32 %n to i8
  %half = trunc i32 %n to i16
  call void @foreign(ptr %out, i8 signext %byte, i16 zeroext %half)
  ret void
}"""
    callee = """define void @foreign(ptr %out, i32 %a, i32 %b) {
  %next = getelementptr i8, ptr %out, i32 4
  store i32 %a, ptr %out
  store i32 %b, ptr %next
  ret void
}"""
    module, out = read(caller), np.zeros(2, np.int32)
    module.add(read(callee).functions["foreign"])
    checked(module, isa)(out, 0x1234_8180)
    assert list(out) == [-128, 0x8180]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%a = alloca [70000 x i8]\ncall void @g(ptr %a)", "take 70016 bytes, more than a tile"),
        ("%a = udiv i128 %n, %n\nstore i128 %a, ptr @g", "no division of 128-bit integers"),
        ("call void @g(i128 %n)", "cannot take or return i128"),
    ],
)
def test_refusals_name_their_cause(body, message):
    text = (
        f"declare void @g(...)\ndefine void @f() {{\n%n = load i128, ptr @g\n{body}\nret void\n}}"
    )
    with pytest.raises(CompileError, match=re.escape(message)):
        compile_module(read(text), "aie2")


def test_code_that_could_never_fit_is_refused_before_it_is_scheduled():
    k = Kernel()
    value = k.n
    for _ in range(8200):
        value = k.binary("xor", k.n, value)
    k.store(value, k.arrays[0])
    k.ret()
    with pytest.raises(CompileError, match="would not fit in a core's 16,384 bytes"):
        compile_module(k.module, "aie2")


def test_a_callee_is_not_taken_for_a_helper_because_of_its_name():
    """The run-time library's arithmetic leaves vector registers alone. Other code need not."""
    text = """define void @f(ptr %out, ptr %in) {
      %kept = load <16 x i32>, ptr %in, align 64
      call void @__fill(ptr %in)
      store <16 x i32> %kept, ptr %out, align 64
      ret void
    }
    define void @__fill(ptr %to) {
      store <16 x i32> splat (i32 7), ptr %to, align 64
      ret void
    }"""
    out, source = np.zeros(16, np.int32), np.arange(16, dtype=np.int32)
    checked(text, "aie2")(out, source)
    assert list(out) == list(range(16)) and (source == 7).all()


def test_a_filter_too_large_to_unroll_keeps_its_vectors(monkeypatch, tmp_path):
    @aieplug.kernel
    def taps(dst: aieplug.Out[np.int32], src: aieplug.In[np.int32]):
        i, total = aieplug.global_id(), 0
        for k in range(20):
            total += src[i + k] ^ k
        dst[i] = total

    monkeypatch.setenv("AIEPLUG_CACHE", str(tmp_path))
    monkeypatch.setattr(building, "_ROOM", 800)
    src, dst = RANDOM.integers(0, 999, 83, np.int32), np.zeros(64, np.int32)
    taps.run(dst, src, size=64)
    assert taps.build().lanes > 1 and taps.explain().startswith("Unrolling is given up")
    np.testing.assert_array_equal(dst, sum(src[k : k + 64] ^ k for k in range(20)))
