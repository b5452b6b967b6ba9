import itertools

import numpy as np
import pytest

from aieplug.errors import NotModelled
from tests.core.harness import Machine, run
from tests.core.multiplies import (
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


def random_bytes(rng, count):
    return rng.integers(0, 256, count, np.uint8)


def elements(register, bits, signed):
    if bits == 4:
        nibbles = np.stack([register & 15, register >> 4], axis=1).ravel().astype(np.int64)
        return (nibbles ^ 8) - 8 if signed else nibbles
    return register.view(f"{'i' if signed else 'u'}{bits // 8}").astype(np.int64)


def lane_type(mode):
    return np.int64 if mode[0] == 1 else np.int32


@pytest.mark.parametrize("mode", SHAPES, ids=str)
def test_every_dense_shape_and_signedness(mode):
    rng = np.random.default_rng(mode)
    a_bits, b_bits, multiply = SHAPES[mode]
    machine = Machine("vmul cm0, x0, x1, r0")
    extremes = [np.tile(np.uint8(each), 32) for each in ([0, 128], [128, 128], [255, 255])]
    inputs = [(random_bytes(rng, 64), random_bytes(rng, 64)), *zip(extremes, extremes, strict=True)]
    for (a_signed, b_signed), (a, b) in itertools.product(np.ndindex(2, 2), inputs):
        machine.run(x0=a, x1=b, r0=configuration(*mode, a_signed, b_signed))
        expected = multiply(elements(a, a_bits, a_signed), elements(b, b_bits, b_signed))
        assert (machine.vector("cm0", lane_type(mode)) == expected.astype(lane_type(mode))).all()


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


@pytest.mark.parametrize(("mode", "a_type"), [((1, 3, 4), np.int16), ((1, 0, 1), np.int32)])
def test_complex_products_and_conjugates(mode, a_type):
    rng = np.random.default_rng(mode)
    a, b = random_bytes(rng, 64).view(a_type), random_bytes(rng, 64).view(np.int16)
    x, y = (each.astype(float).view(complex).reshape(-1, 8) for each in (a, b))
    y = y[: len(x)]
    machine = Machine("vmul cm0, x0, x1, r0")
    for mask, products in {
        0x0A: x * y,
        0xA0: x.conj() * y,
        0x50: x * y.conj(),
        0xFA: (x * y).conj(),
    }.items():
        machine.run(x0=a, x1=b, r0=configuration(*mode, 1, 1, mask))
        assert (machine.vector("cm0", np.int64) == products.sum(axis=0).view(float)).all()


@pytest.mark.parametrize(
    ("mode", "a_type", "b_type", "rows", "inner"),
    [
        ((0, 1, 5), np.int8, np.int8, 4, 16),
        ((1, 2, 2), np.int16, np.int8, 2, 16),
        ((1, 3, 5), np.int16, np.int16, 2, 8),
    ],
)
def test_sparse_matrices(mode, a_type, b_type, rows, inner):
    rng = np.random.default_rng(mode)
    machine = Machine("vmul cm0, x4, qx1, r0")
    for _ in range(10):
        a = random_bytes(rng, 64).view(a_type)
        b = thinned(rng, random_bytes(rng, 128).view(b_type).reshape(inner, 8))
        data, mask = compressed(b)
        machine.run(x4=a, x1=data, q1=mask, r0=configuration(*mode, 1, 1))
        expected = a[: rows * inner].reshape(rows, inner).astype(np.int64) @ b
        assert (machine.vector("cm0", lane_type(mode)) == expected.ravel()).all()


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
        ("vmul cm0, x0, x1, r0", configuration(2, 3, 0), "amode 2, bmode 3 and variant 0"),
        ("vmul.f bml0, x0, x1, r0", configuration(0, 1, 0), "amode 0, bmode 1 and variant 0"),
        ("vmul cm0, y2, qx1, r0", configuration(0, 0, 1), "amode 0, bmode 0 and variant 1"),
        ("vmul cm0, x0, x1, r0", configuration(0, 1, 4, mask=1), "negation mask 0x01"),
    ],
)
def test_a_configuration_with_no_known_meaning_is_an_error(program, word, message):
    with pytest.raises(NotModelled, match=message):
        run(program, r0=word)
