"""Hardware loops, from LLVM IR to their IIs and their results on a bare core."""

import random

import numpy as np
import pytest

from aieplug.arch import shapes
from aieplug.compiler import ir
from aieplug.compiler.codegen.vector.matrices import multiply_accumulate
from tests.compiler.codegen.rig import Kernel, both_isas

RANDOM = np.random.default_rng(8)


def add_uniform(turns):
    k, lanes = Kernel(), ir.integer(32, 16)

    def body(i):
        total = k.binary("add", k.load(lanes, k.at(1, (i, 64)), 64), 6)
        k.store(total, k.at(0, (i, 64)), 64)

    k.loop(turns or k.n, body)
    return k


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
