import json

import ml_dtypes
import numpy as np
import pytest

from aieplug.errors import NotModelled
from tests.simulator.core.harness import BASE, DRAIN, Machine, run
from tests.simulator.core.semantics.floats import ROUNDINGS, aligned_sum, bfloats, scattered
from tests.simulator.core.semantics.multiplies import (
    SIGNS,
    SUB_ACC,
    SUB_ACC2,
    SUB_PRODUCT,
    ZERO_ACC,
    compressed,
    configuration,
    signs,
    statement,
    thinned,
)

MATRIX, ELEMENTWISE, SPARSE = (configuration(2, 3, variant) for variant in range(3))
MNEMONICS = [name for name in SIGNS if name not in ("vnegmac", "vnegmsc", "vsubmac", "vsubmsc")]


def one_lane(products, acc=0.0):
    """The bits of lane 0 after a 4x8x4 multiply-accumulate."""
    a, b = np.zeros((4, 8)), np.zeros((8, 4))
    a[0, : len(products)], b[: len(products), 0] = zip(*products, strict=True)
    accumulator = np.full(16, acc, np.float32)
    program = "vmac.f bml0, bml0, x0, x1, r0"
    machine = run(program, x0=bfloats(a), x1=bfloats(b), bml0=accumulator, r0=MATRIX)
    return machine.vector("bml0", np.uint32)[0]


def bits_of(number):
    return np.float32(number).view(np.uint32)


@pytest.mark.parametrize("mnemonic", MNEMONICS)
def test_every_mnemonic_against_the_manuals_adder(mnemonic):
    rng = np.random.default_rng(MNEMONICS.index(mnemonic))
    machine = Machine(statement(f"{mnemonic}.f", "bml0", "bmh0"))
    words = [MATRIX, MATRIX | ZERO_ACC, ELEMENTWISE | SUB_PRODUCT | SUB_ACC, ELEMENTWISE | SUB_ACC2]
    for word in words * 4:
        a, b = bfloats(scattered(rng, (2, 32)))
        acc, acc2 = scattered(rng, (2, 16)).astype(np.float32)
        machine.run(x0=a, x1=b, bml0=acc, bmh0=acc2, r0=word)
        product_sign, acc_sign, acc2_sign = signs(mnemonic, word)
        for lane, result in enumerate(machine.vector("bml0", np.float32)):
            if word & ELEMENTWISE == ELEMENTWISE:
                pairs = zip(a[lane::16], b[lane::16], strict=True)
            else:
                pairs = zip(a.reshape(4, 8)[lane // 4], b[lane % 4 :: 4], strict=True)
            terms = [(acc_sign, acc[lane]), (acc2_sign, acc2[lane])]
            assert result == aligned_sum(terms + [(product_sign, *pair) for pair in pairs])


def test_sparse_matrices():
    rng = np.random.default_rng(0)
    machine = Machine("vmul.f bml0, y2, qx1, r0")
    for _ in range(10):
        a = bfloats(scattered(rng, (4, 16)))
        b = thinned(rng, bfloats(rng.normal(size=(16, 4))).view(np.uint16))
        data, mask = compressed(b)
        machine.run(y2=a, x1=data, q1=mask, r0=SPARSE)
        columns = b.view(a.dtype).T
        expected = [aligned_sum(zip(row, column, strict=True)) for row in a for column in columns]
        assert list(machine.vector("bml0", np.float32)) == expected


@pytest.mark.parametrize(
    ("products", "acc", "expected"),
    [
        pytest.param([(2**-12, 2**-12)] * 8, 1, bits_of(1), id="small terms are lost one by one"),
        pytest.param([(3, 2**-24)], 1, bits_of(1 + 2**-22), id="ties go to even"),
        pytest.param([(1, 2**30), (-1, 2**30)], 1, 0, id="cancelled terms still align"),
        pytest.param([(0, 2.0**120)], 2**-100, bits_of(2**-100), id="zeros do not align"),
        pytest.param([(2**-130, 2.0**100)], 0, 0, id="a denormal factor is zero"),
        pytest.param([(2**-100, 2**-30)], 0, 0, id="a denormal result is zero"),
        pytest.param([(2**-126, 1)], 2**-130, 0x880000, id="a denormal accumulator counts"),
        pytest.param([(-(2.0**100), 2.0**100)], 0, 0xFF800000, id="overflow"),
        pytest.param([(np.inf, -(2**-100))], 1, 0xFF800000, id="infinity"),
        pytest.param([(np.nan, -2)], 0, 0xFF800001, id="a NaN has the sum's sign"),
        pytest.param([(np.nan, 2**-50)], 0, 0x7FC00001, id="a NaN has the sum's fraction"),
    ],
)
def test_where_the_adder_is_not_ieee(products, acc, expected):
    assert one_lane(products, acc) == expected


@pytest.mark.parametrize("products", [[(np.inf, 0)], [(np.inf, 1), (np.inf, -1)]])
def test_invalid_operations_give_nan(products):
    assert np.isnan(one_lane(products).view(np.float32))


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_narrowing_in_every_rounding_mode(mode):
    rng = np.random.default_rng(mode)
    machine = Machine("vconv.bf16.fp32 wl0, bml0\nvst.conv.bf16.fp32 bml0, [p0, #0]")
    for low in (0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF):
        high = bfloats(scattered(rng, 16, spread=100)).view(np.uint16)
        numbers = (high.astype(np.uint32) << 16 | low).view(np.float32)
        machine.run(bml0=numbers, crRnd=mode, p0=BASE)
        exponent = np.frexp(np.maximum(abs(numbers), 2**-126))[1]
        unit = 2.0 ** (exponent - 8)
        result = machine.vector("wl0", ml_dtypes.bfloat16)
        assert (result.astype(float) == ROUNDINGS[mode](numbers / unit) * unit).all()
        assert machine.get(BASE, np.uint16, 16).tobytes() == result.tobytes()


def test_narrowing_keeps_a_nan():
    nans = np.uint32([0x7F800001, 0xFF80FFFF, 0x7FFFFFFF, 0x7FBF8000] * 4)
    machine = run("vconv.bf16.fp32 wl0, bml0", bml0=nans, crRnd=3)
    assert list(machine.vector("wl0", np.uint16)) == [0x7F81, 0xFF81, 0x7FFF, 0x7FBF] * 4


def test_widening_is_exact():
    numbers = bfloats(scattered(np.random.default_rng(0), 16, spread=126))
    machine = Machine("vconv.fp32.bf16 bml0, wl0\nvlda.conv.fp32.bf16 bml1, [p0, #0]")
    machine.put(BASE, numbers)
    machine.run(wl0=numbers, p0=BASE)
    for register in ("bml0", "bml1"):
        assert (machine.vector(register, np.float32) == numbers.astype(np.float32)).all()


@pytest.mark.parametrize("source", ["wl2", "amlh1"])
def test_floor_scales_and_saturates(source):
    rng = np.random.default_rng(0)
    machine = Machine(f"vfloor.s32.bf16 x0, {source}, s0")
    for shift in range(-32, 32):
        numbers = bfloats([*scattered(rng, 13, spread=34), np.inf, -np.inf, -(2**-133)])
        machine.run(s0=shift % 64, **{source: numbers})
        expected = np.floor(numbers.astype(float) * 2.0**shift).clip(-(2**31), 2**31 - 1)
        assert (machine.vector("x0", np.int32) == expected).all()


def test_an_undefined_rounding_mode_is_an_error():
    with pytest.raises(NotModelled, match="rounding mode 5"):
        run("vconv.bf16.fp32 wl0, bml0", crRnd=5)


def test_reading_the_flags_of_a_float_operation_is_an_error():
    with pytest.raises(NotModelled, match="srFPFlags"):
        run(f"vadd.f bml0, bml0, bml0, r0\n{DRAIN}mov r1, srFPFlags", r0=MATRIX)


RECORDINGS = {
    **{
        f"conv_bf16_edge_r{mode}": (
            f"mov crRnd, #{mode}\n{DRAIN}vconv.bf16.fp32 wl0, bml0",
            {"input": ("bml0", np.uint32, 16)},
            ("wl0", np.uint16),
        )
        for mode in ROUNDINGS
    },
    "convexp_bf16_denorm": (
        "vconv.fp32.bf16 bml0, wl0",
        {"input": ("wl0", np.uint16, 16)},
        ("bml0", np.uint32),
    ),
    "vfloor_bf16_denorm": (
        "vfloor.s32.bf16 x1, wl0, s0",
        {"input": ("wl0", np.uint16, 16)},
        ("x1", np.int32),
    ),
    "mac_bf16_ovf": (
        f"movxm r0, #{MATRIX}\nvmul.f bml0, x0, x1, r0",
        {"input_a": ("x0", np.uint16, 32), "input_b": ("x1", np.uint16, 32)},
        ("bml0", np.uint32),
    ),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_every_value_recorded_on_silicon(corpus, name):
    recording = json.loads((corpus("silicon/aie2_bf16_edges") / f"vec_{name}.json").read_bytes())
    program, inputs, output = RECORDINGS[name]
    machine, results = Machine(program), []
    for step in range(recording["n"] // 16):
        for key, (register, dtype, count) in inputs.items():
            machine[register] = np.array(recording[key][step * count :][:count], dtype)
        results += machine.run().vector(*output).tolist()
    assert results == recording["silicon"]


@pytest.mark.parametrize(("x", "y", "lanes"), [("x0", "x2", 32), ("y0", "y1", 64)])
def test_aie2p_multiplies_element_by_element(x, y, lanes):
    rng = np.random.default_rng(lanes)
    machine = Machine(f"vaddmsc.f dm0, dm0, dm1, {x}, {y}, r0", "aie2p")
    for _ in range(5):
        a, b = bfloats(scattered(rng, (2, 64)))
        acc, acc2 = scattered(rng, (2, 64)).astype(np.float32)
        machine.run(y0=a, y1=b, dm0=acc, dm1=acc2, r0=ELEMENTWISE)
        a[lanes:] = 0
        terms = zip(-a, b, acc, acc2, strict=True)
        expected = [aligned_sum([(p, q), (r,), (s,)]) for p, q, r, s in terms]
        assert (machine.vector("dm0", np.float32) == expected).all()


@pytest.mark.parametrize("half", [0, 1])
def test_aie2p_floors_either_half_of_an_accumulator(half):
    numbers = bfloats(np.arange(32) - 9.5)
    machine = Machine(f"vfloor.s32.bf16 x0, bmll0[{half}], s0", "aie2p").run(bmll0=numbers)
    assert list(machine.vector("x0", np.int32)) == [n - 10 + 16 * half for n in range(16)]


@pytest.mark.parametrize(
    ("operands", "word"), [("y0, y1", ELEMENTWISE), ("ex0, ex2", configuration(2, 1, 0, 1, 1))]
)
def test_one_extreme_lane_does_not_change_the_others(operands, word):
    """It sends the whole vector the long way round."""
    rng = np.random.default_rng(0)
    machine = Machine(f"vaddmac.f dm0, dm0, dm1, {operands}, r0", "aie2p")
    for spread in (3, 12, 28):
        a, b = bfloats(scattered(rng, (2, 64), spread))
        acc, acc2 = scattered(rng, (2, 64), 2 * spread).astype(np.float32)
        e0, e2 = rng.integers(127 - spread, 127 + spread, (2, 8), np.uint8)
        results = []
        for acc[0] in (1, np.inf):
            machine.run(y0=a, y1=b, e0=e0, e2=e2, dm0=acc, dm1=acc2, r0=word)
            results.append(machine.vector("dm0", np.uint32)[1:].tolist())
        assert results[0] == results[1]
