"""Vector IR on a bare core, against NumPy.

`python -m tests.compiler.codegen.vector_rig` runs every case.
"""

import numpy as np
import pytest

from aieplug.arch import shapes
from aieplug.compiler import ir
from aieplug.compiler.codegen.vector import code_size, loop_cycles, selectable
from aieplug.compiler.codegen.vector.matrices import multiply_accumulate
from aieplug.errors import CompileError
from tests.compiler.bare import Bare
from tests.compiler.codegen.rig import both_isas
from tests.compiler.codegen.vector_cases import TYPES, Case, families, random_tree
from tests.compiler.codegen.vector_rig import faults, faults_in_batches, kernel, read, spelled

WIDTHS = (16, 32, 64)


@both_isas
@pytest.mark.parametrize("family", families(16))
def test_operations(isa, family):
    """Each case has its turn on one ISA at one width."""
    for turn, lanes in enumerate(WIDTHS):
        cases = families(lanes)[family][2 * turn + (isa == "aie2") :: 6]
        assert not faults_in_batches(cases, lanes, isa)


@both_isas
def test_random_trees(isa):
    rng = np.random.default_rng(len(isa))
    assert not faults_in_batches([random_tree(rng) for _ in range(30)], 32, isa)


def normals(rng, dtype, count):
    """Near the top of the range, or near 1: no result is a denormal, but some overflow."""
    exponents = rng.choice([70, 126, 127, 128, 253, 254], count) << 23
    fractions = rng.choice([0, 1, 0x400000, 0x7FFFFE, 0x7FFFFF], count)
    return (rng.integers(0, 2, count) << 31 | exponents | fractions).astype(np.uint32).view(dtype)


@both_isas
def test_float32_rounds_as_ieee_754_although_the_adder_does_not(isa):
    operations = {"fadd": np.add, "fsub": np.subtract, "fmul": np.multiply}
    exact = [
        Case("float float", "float", f"%r = {op} <float> %a, %b", f) for op, f in operations.items()
    ]
    assert not faults(exact, 32, isa, rounds=300)
    assert not faults([each._replace(values=normals) for each in exact], 32, isa, rounds=100)
    assert faults([exact[0]._replace(text="%r = fadd contract <float> %a, %b")], 32, isa)


@both_isas
@pytest.mark.parametrize("size", [16, 32, 48, 128])
def test_unaligned_accesses_touch_only_their_own_bytes(isa, size):
    body = """%from = getelementptr i8, ptr %in, i32 %s
        %v = load <i8>, ptr %from, align 1
        %t = mul i32 %s, 7
        %to = getelementptr i8, ptr %out, i32 %t
        store <i8> %v, ptr %to, align 1
        %far = getelementptr i8, ptr %out, i32 784
        store <i8> %v, ptr %far, align 16"""
    run, source = kernel(spelled(body, size), isa), np.arange(256).astype(np.uint8)
    for skew in range(66):
        got, want = np.full((2, 1024), 255, np.uint8)
        want[7 * skew :][:size] = want[784:][:size] = source[skew:][:size]
        run(source, got, skew)
        assert np.array_equal(got, want), skew


def loop(steps, type, lanes, size):
    """`steps` make %next from %sum and from two vectors of `size` bytes, at %p and %q."""
    text = f"""br label %loop
        loop:
        %i = phi i32 [0, %entry], [%j, %loop]
        %sum = phi <{type}> [zeroinitializer, %entry], [%next, %loop]
        %p = getelementptr i8, ptr %in, i32 %i
        %q = getelementptr i8, ptr %p, i32 2048
        {steps}
        %j = add nsw i32 %i, {size}
        %more = icmp ne i32 %j, 2048
        br i1 %more, label %loop, label %done
        done:
        store <{type}> %next, ptr %out, align 64"""
    return spelled(text, lanes)


@both_isas
@pytest.mark.parametrize(("type", "total"), [("i8", "i32"), ("i16", "i64"), ("bfloat", "float")])
def test_a_dot_product_stays_in_its_accumulator(isa, type, total):
    extend, multiply, add = (
        ("fpext", "fmul", "fadd reassoc") if total == "float" else ("sext", "mul", "add")
    )
    steps = [f"%{x} = load <{type}>, ptr %{p}, align 32" for x, p in ("ap", "bq")]
    steps += [f"%{x}w = {extend} <{type}> %{x} to <{total}>" for x in "ab"]
    steps += [f"%m = {multiply} <{total}> %aw, %bw", f"%next = {add} <{total}> %sum, %m"]
    dtype = TYPES[type]
    run = kernel(loop("; ".join(steps), total, 32, 32 * dtype.itemsize), isa)
    source = np.random.default_rng(0).integers(-100, 100, 4096 // dtype.itemsize).astype(dtype)
    got = np.zeros(32, TYPES[total])
    run(source, got, 0)
    assert np.array_equal(got, source.astype(float).reshape(2, -1, 32).prod(0).sum(0))
    assert run.loops[0].ii <= 4
    assert "vsrs" not in run.assembly


@both_isas
def test_a_stream_of_products_converts_in_its_store(isa):
    steps = """%a = load <i16>, ptr %p, align 64; %m = mul <i16> %a, {3}
        %r = getelementptr i8, ptr %out, i32 %i; store <i16> %m, ptr %r, align 64
        %next = freeze <i16> %sum"""
    body = loop(steps, "i16", 32, 64)
    function = read(body).functions["kernel"]
    stores = 2 if isa == "aie2" else 1
    assert loop_cycles(function.blocks[1].instructions, isa) == stores
    assert code_size(function.blocks[1].instructions, isa) == 2 * stores + 1
    assert kernel(body, isa).loops[0].ii == stores


def matrix_product(rows, inner, columns):
    def product(a, b):
        return (a.reshape(rows, inner) @ b.reshape(inner, columns)).ravel()

    return shapes.matrix(rows, inner, columns), (rows * inner, inner * columns), product


def convolution(outputs, taps, lanes):
    def product(a, b):
        return np.correlate(a, b[:taps])[:outputs]

    return shapes.convolution(outputs, taps), lanes, product


@pytest.mark.parametrize(
    ("isa", "type", "total", "shape"),
    [
        ("aie2", ir.I8, ir.I32, matrix_product(4, 8, 8)),
        ("aie2", ir.I16, ir.I64, matrix_product(4, 4, 4)),
        ("aie2", ir.BF16, ir.F32, matrix_product(4, 8, 4)),
        ("aie2", ir.I8, ir.I32, convolution(32, 8, (64, 64))),
        ("aie2p", ir.I8, ir.I32, matrix_product(8, 8, 8)),
        ("aie2p", ir.I16, ir.I64, convolution(32, 4, (64, 32))),
    ],
)
def test_matrix_and_convolution_shapes(isa, type, total, shape):
    layout, lanes, product = shape
    pointers = [ir.Argument(ir.PTR, name, align=64) for name in "abc"]
    module, function = ir.Module(), ir.Function("kernel", arguments=pointers)
    module.add(function)
    builder = ir.Builder(function.add_block())
    types = type.vector(lanes[0]), type.vector(lanes[1]), total.vector(layout.lanes)
    a, b, c = (builder.load(*each, 64) for each in zip(types, pointers, strict=True))
    builder.store(multiply_accumulate(builder, isa, layout, c, a, b), pointers[2], 64)
    builder.ret()
    with pytest.raises(CompileError, match="in that shape"):
        multiply_accumulate(builder, isa, shapes.matrix(1, 3, layout.lanes), c, a, b)

    numbers = [np.random.default_rng(0).integers(-99, 99, each.lanes) for each in types]
    arrays = [x.astype(TYPES[str(t.element)]) for x, t in zip(numbers, types, strict=True)]
    Bare(module, isa)(*arrays)
    assert np.array_equal(arrays[2], product(*numbers[:2]) + numbers[2])


def test_what_has_no_vector_form_is_refused():
    body = spelled("%a = load <i32>, ptr %in\n%r = sdiv <i32> %a, %a\nstore <i32> %r, ptr %out", 16)
    function = read(body).functions["kernel"]
    assert [*map(selectable, function.blocks[0].instructions[:3])] == [True, False, True]
    with pytest.raises(CompileError, match="no vector instruction for sdiv"):
        kernel(body, "aie2")
