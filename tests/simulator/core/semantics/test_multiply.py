import itertools

import numpy as np
import pytest

from aieplug.errors import NotModelled
from tests.simulator.core.harness import Machine, run
from tests.simulator.core.semantics.multiplies import (
    SHIFT16,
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


def matrix(rows, inner, columns, channels=1):
    def multiply(a, b):
        a = a[: rows * inner * channels].reshape(rows, inner, channels)
        b = b[: inner * columns * channels].reshape(inner, columns, channels)
        return np.einsum("ikc,kjc->ijc", a, b).ravel()

    return multiply


def elementwise(terms):
    return lambda a, b: (a * b).reshape(terms, -1).sum(axis=0)


def convolution(outputs, taps, channels=1):
    def multiply(a, b):
        each = [np.correlate(a[c::channels], b[c::channels][:taps]) for c in range(channels)]
        return np.stack(each, axis=1)[:outputs].ravel()

    return multiply


SHAPES = {
    (0, 0, 0): (8, 4, matrix(4, 16, 8)),
    (0, 1, 0): (8, 8, matrix(4, 8, 8)),
    (0, 1, 1): (8, 8, elementwise(2)),
    (0, 1, 2): (8, 8, convolution(4, 4, 8)),
    (0, 1, 3): (8, 8, convolution(8, 8, 4)),
    (0, 1, 4): (8, 8, convolution(32, 8)),
    (0, 2, 0): (16, 8, matrix(4, 4, 8)),
    (0, 2, 1): (16, 8, matrix(4, 4, 4, 2)),
    (0, 3, 0): (16, 16, matrix(4, 2, 8)),
    (0, 3, 1): (16, 16, elementwise(1)),
    (1, 0, 0): (32, 16, matrix(4, 2, 4)),
    (1, 2, 0): (16, 8, matrix(2, 8, 8)),
    (1, 2, 1): (16, 8, matrix(4, 8, 4)),
    (1, 3, 0): (16, 16, matrix(2, 4, 8)),
    (1, 3, 1): (16, 16, matrix(4, 4, 4)),
    (1, 3, 2): (16, 16, elementwise(2)),
    (1, 3, 3): (16, 16, convolution(16, 4)),
}

AIE2P_SHAPES = {
    (0, 1, 0): (8, 8, matrix(8, 8, 8)),
    (0, 1, 1): (8, 8, elementwise(2)),
    (0, 1, 2): (8, 8, convolution(8, 8, 8)),
    (0, 1, 4): (8, 8, convolution(64, 8)),
    (0, 1, 6): (8, 8, matrix(4, 8, 16)),
    (0, 2, 0): (16, 8, matrix(8, 4, 8)),
    (0, 2, 1): (16, 8, matrix(4, 4, 4, 4)),
    (0, 3, 0): (16, 16, matrix(8, 2, 8)),
    (0, 3, 1): (16, 16, elementwise(1)),
    (1, 0, 0): (32, 16, matrix(4, 2, 8)),
    (1, 2, 0): (16, 8, matrix(4, 8, 8)),
    (1, 3, 0): (16, 16, matrix(4, 4, 8)),
    (1, 3, 1): (16, 16, convolution(4, 4, 8)),
    (1, 3, 2): (16, 16, elementwise(2)),
    (1, 3, 3): (16, 16, convolution(32, 4)),
}

# The result, the operands and the bytes in each operand.
WIDEST = {"aie2": ("cm0", "x0", "x1", 64), "aie2p": ("dm0", "y0", "y1", 128)}


def random_bytes(rng, count):
    return rng.integers(0, 256, count, np.uint8)


def elements(register, bits, signed):
    if bits == 4:
        nibbles = np.stack([register & 15, register >> 4], axis=1).ravel().astype(np.int64)
        return (nibbles ^ 8) - 8 if signed else nibbles
    return register.view(f"{'i' if signed else 'u'}{bits // 8}").astype(np.int64)


def lane_type(mode):
    return np.int64 if mode[0] == 1 else np.int32


@pytest.mark.parametrize(
    ("isa", "mode"),
    [*(("aie2", mode) for mode in SHAPES), *(("aie2p", mode) for mode in AIE2P_SHAPES)],
    ids=str,
)
def test_every_dense_shape_and_signedness(isa, mode):
    rng = np.random.default_rng(mode)
    a_bits, b_bits, multiply = (SHAPES if isa == "aie2" else AIE2P_SHAPES)[mode]
    dst, x, y, size = WIDEST[isa]
    machine = Machine(f"vmul {dst}, {x}, {y}, r0", isa)
    extremes = [np.resize(np.uint8(each), size) for each in ([0, 128], [128], [255])]
    inputs = [random_bytes(rng, (2, size)), *zip(extremes, extremes, strict=True)]
    for (a_signed, b_signed), (a, b) in itertools.product(np.ndindex(2, 2), inputs):
        machine.run(**{x: a, y: b}, r0=configuration(*mode, a_signed, b_signed))
        expected = multiply(elements(a, a_bits, a_signed), elements(b, b_bits, b_signed))
        assert (machine.vector(dst, lane_type(mode)) == expected.astype(lane_type(mode))).all()


def test_a_narrow_operand_ends_in_zeros():
    """aie_api gets 32 plain products from the shape that adds two."""
    a, b = np.random.default_rng(0).integers(-999, 999, (2, 64), np.int16)
    machine = Machine("vmul dm0, x0, x2, r0", "aie2p")
    machine.run(y0=a, y1=b, r0=configuration(1, 3, 2, 1, 1))
    assert (machine.vector("dm0", np.int64) == a[:32].astype(int) * b[:32]).all()


@pytest.mark.parametrize("mnemonic", SIGNS)
def test_every_mnemonic_with_zeroing_shifting_and_negation(mnemonic):
    rng = np.random.default_rng(len(mnemonic))
    machine = Machine(statement(mnemonic, "cm0", "cm1"))
    for mode, options in [
        ((0, 3, 1), 0),
        ((0, 3, 1), SUB_PRODUCT | SUB_ACC2 | SHIFT16),
        ((1, 3, 2), SHIFT16 | SUB_ACC),
        ((1, 3, 2), SHIFT16 | SUB_ACC | ZERO_ACC),
    ]:
        a, b = random_bytes(rng, (2, 64))
        acc, acc2 = random_bytes(rng, (2, 128)).view(lane_type(mode))
        machine.run(x0=a, x1=b, cm0=acc, cm1=acc2, r0=configuration(*mode, 1, 1) | options)
        product = SHAPES[mode][2](elements(a, 16, True), elements(b, 16, True))
        terms = [product.astype(acc.dtype), acc << 16 if options & SHIFT16 else acc, acc2]
        expected = sum(s * term for s, term in zip(signs(mnemonic, options), terms, strict=True))
        assert (machine.vector("cm0", acc.dtype) == expected).all()


@pytest.mark.parametrize("isa", WIDEST)
@pytest.mark.parametrize(("mode", "a_type"), [((1, 3, 4), np.int16), ((1, 0, 1), np.int32)])
def test_complex_products_and_conjugates(isa, mode, a_type):
    rng = np.random.default_rng(mode)
    dst, left, right, size = WIDEST[isa]
    a, b = random_bytes(rng, size).view(a_type), random_bytes(rng, size).view(np.int16)
    x, y = (each.astype(float).view(complex).reshape(-1, size // 8) for each in (a, b))
    y = y[: len(x)]
    machine = Machine(f"vmul {dst}, {left}, {right}, r0", isa)
    for mask, products in {
        0x0A: x * y,
        0xA0: x.conj() * y,
        0x50: x * y.conj(),
        0xFA: (x * y).conj(),
    }.items():
        machine.run(**{left: a, right: b}, r0=configuration(*mode, 1, 1, mask))
        assert (machine.vector(dst, np.int64) == products.sum(axis=0).view(float)).all()
        assert bool(machine.core.take_warnings()) == (isa == "aie2p")


@pytest.mark.parametrize("isa", WIDEST)
@pytest.mark.parametrize("sign", "iu")
@pytest.mark.parametrize(
    ("mode", "a_bytes", "b_bytes"), [((0, 1, 5), 1, 1), ((1, 2, 2), 2, 1), ((1, 3, 5), 2, 2)]
)
def test_sparse_matrices(isa, sign, mode, a_bytes, b_bytes):
    """AIE2P has twice the rows, takes B by column, and warns."""
    rng, (dst, *_, size) = np.random.default_rng(mode), WIDEST[isa]
    left, inner, signed = "x4" if isa == "aie2" else "y2", 16 // b_bytes, sign == "i"
    machine = Machine(f"vmul {dst}, {left}, qx1, r0", isa)
    for _ in range(10):
        a = random_bytes(rng, size).view(f"{sign}{a_bytes}")
        b = thinned(rng, random_bytes(rng, 128).view(f"{sign}{b_bytes}").reshape(inner, 8))
        data, mask = compressed(b)
        data = data if isa == "aie2" else data.T
        machine.run(**{left: a}, x1=data, q1=mask, r0=configuration(*mode, signed, signed))
        result = machine.vector(dst, lane_type(mode)).reshape(-1, 8)
        assert (result == a.reshape(-1, inner)[: len(result)].astype(np.int64) @ b).all()
    warnings = [text for text, _ in machine.core.take_warnings() if "unpublished" in text]
    assert len(warnings) == (isa == "aie2p")


def test_a_float_shape_in_an_integer_multiply_keeps_14_bits_of_low_byte_products():
    """Four lanes that a Phoenix recorded, of which the low 16 bits were stored."""
    a = np.zeros((2, 16), np.uint16)
    a[:, :4] = [[0x9ED7, 0x2FAE, 0x73F9, 0xE855], [0x7905, 0x10A7, 0x91F4, 0x7D46]]
    machine = run("vmul cm0, x0, x0, r0", x0=a, r0=configuration(2, 2, 1, mask=0x96))
    assert list(machine.vector("cm0", np.int16)[:8:2]) == [-2952, -2387, 2465, -2325]
    assert machine["bmh0"] == 0
    assert machine.core.take_warnings()


def test_an_integer_shape_in_a_float_multiply_adds_no_product():
    ones = np.full(32, 0x3F81, np.uint16)
    machine = run("vmul.f bml0, x0, x0, r0", x0=ones, bml0=1, r0=configuration(0, 3, 0))
    assert machine["bml0"] == 0
    assert machine.core.take_warnings()


@pytest.mark.parametrize(
    ("program", "mode"),
    [
        ("vmul dm0, x0, x1, r0", (0, 0, 0)),
        ("vmul dm0, x0, x1, r0", (0, 1, 5)),
        ("vmul dm0, x0, qx1, r0", (0, 1, 0)),
        ("vmul.f dm0, x0, x1, r0", (2, 3, 0)),
        ("vmul.f dm0, ex0, qey1, r0", (2, 1, 0)),
    ],
)
def test_aie2p_refuses_what_no_intrinsic_builds(program, mode):
    with pytest.raises(NotModelled, match="amode"):
        Machine(program, "aie2p").run(r0=configuration(*mode))


def test_a_sparse_group_with_more_than_two_elements_counts_as_zero():
    ones, word = np.ones(64, np.int8), configuration(0, 1, 5)
    masks = np.uint8([0x33] * 2 + [0x73] * 2 + [0xF7] * 12)
    machine = run("vmul cm0, x4, qx1, r0", x4=ones, x1=ones, q1=masks, r0=word)
    assert list(machine.vector("cm0", np.int32)) == [8, 4, 0, 0, 0, 0, 0, 0] * 4


def test_the_negation_mask_acts_on_real_shapes_too():
    a, b = np.ones(32, np.int16), np.repeat(np.int16([1, 10, 100, 1000]), 8)
    machine = run("vmul cm0, x0, x1, r0", x0=a, x1=b, r0=configuration(1, 3, 0, 1, 1, 0x82))
    assert list(machine.vector("cm0", np.int64)) == [1091, -889] * 8


def test_an_unassigned_variant_adds_no_product():
    ones, acc = np.ones(64, np.int8), np.arange(32, dtype=np.int32)
    machine = run("vmac cm1, cm0, x0, x0, r0", x0=ones, cm0=acc, r0=configuration(0, 2, 6))
    assert (machine.vector("cm1", np.int32) == acc).all()


def test_vclr_clears_only_its_register():
    machine = run("vclr cm0\nvclr bmh1", cm0=2**1024 - 1, cm1=2**1024 - 1)
    assert (machine["cm0"], machine["cm1"]) == (0, 2**512 - 1)


@pytest.mark.parametrize(
    ("program", "word", "message"),
    [
        ("vmac.f bml0, bml0, x0, x1, r0", configuration(0, 1, 0), "amode 0, bmode 1 and variant 0"),
        ("vneg.f bml0, bml0, r0", configuration(1, 3, 7) | SHIFT16, "shifting floats"),
        ("vmul cm0, y2, qx1, r0", configuration(0, 0, 1), "amode 0, bmode 0 and variant 1"),
        ("vmul cm0, x0, x1, r0", configuration(0, 1, 4, mask=1), "negation mask 0x01"),
    ],
)
def test_a_configuration_with_no_known_meaning_is_an_error(program, word, message):
    with pytest.raises(NotModelled, match=message):
        run(program, r0=word)
