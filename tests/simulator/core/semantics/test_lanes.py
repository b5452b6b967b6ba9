"""The vector adder, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

from tests.simulator.core.semantics.vectors import Batch, lane_dtype, random_lanes


def mask(lanes):
    return np.packbits(lanes, bitorder="little").tobytes().ljust(4, b"\0")


def expectations(bits, a, b, selection, dynamic_sign):
    flags, sel = ("r21:r20", "r17:r16") if bits == 8 else ("r20", "r16")
    chosen = np.unpackbits(selection, bitorder="little")[: len(a)] == 1
    expected = {
        f"vadd.{bits} x4, x0, x1": [a + b],
        f"vsub.{bits} x4, x0, x1": [a - b],
        f"vaddsub.{bits} x4, x0, x1, {sel}": [np.where(chosen, a - b, a + b)],
        f"vsel.{bits} x4, x0, x1, {sel}": [np.where(chosen, b, a)],
        "vband x4, x0, x1": [a & b],
        "vbor x4, x0, x1": [a | b],
        f"veqz.{bits} {flags}, x0": [mask(a == 0)],
        f"vneg_gtz{bits} x4, {flags}, x0": [-a, mask(a > 0)],
        f"vbneg_ltz.s{bits} x4, {flags}, x0": [~a, mask(a < 0)],
    }
    for sign, signed in (("s", True), ("d", dynamic_sign)):
        x, y = a.view(lane_dtype(bits, signed)), b.view(lane_dtype(bits, signed))
        operands = f"{sign}{bits} x4, {flags}, x0, x1"
        expected |= {
            f"vlt.{sign}{bits} {flags}, x0, x1": [mask(x < y)],
            f"vge.{sign}{bits} {flags}, x0, x1": [mask(x >= y)],
            f"vsub_lt.{operands}": [x - y, mask(x < y)],
            f"vsub_ge.{operands}": [x - y, mask(x >= y)],
            f"vmax_lt.{operands}": [np.maximum(x, y), mask(x < y)],
            f"vmin_ge.{operands}": [np.minimum(x, y), mask(x >= y)],
            f"vmaxdiff_lt.{operands}": [np.maximum(x, y) - y, mask(x < y)],
            f"vabs_gtz.{sign}{bits} x4, {flags}, x0": [np.abs(x), mask(x > 0)],
        }
    return {text: [bytes(each) for each in results] for text, results in expected.items()}


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_integer_lanes(bits):
    rng, batch = np.random.default_rng(bits), None
    for trial in range(40):
        a, b = (random_lanes(rng, lane_dtype(bits, True)) for _ in range(2))
        selection = rng.integers(0, 256, 8, np.uint8)
        expected = expectations(bits, a, b, selection, trial % 2)
        batch = batch or Batch(expected)
        assert batch.run(x0=a, x1=b, crVaddSign=trial % 2, **{"r17:r16": selection}) == expected


BF16 = [
    "vlt.bf16 r20, x0, x1",
    "vge.bf16 r20, x0, x1",
    "vmax_lt.bf16 x4, r20, x0, x1",
    "vmin_ge.bf16 x4, r20, x0, x1",
]


def test_bf16_compares_as_numbers_do():
    rng, batch = np.random.default_rng(1), Batch(BF16)
    edges = [0, 0x000C, 0x803E, 0x3F80, 0xBF80, 0x7F80, 0xFF80, 0x7F81, 0xFFB6]
    for _ in range(50):
        lanes = np.where(
            rng.random(64) < 0.5, rng.choice(edges, 64), rng.integers(0, 1 << 16, 64) | 1
        )
        a, b = lanes.astype(np.uint16).reshape(2, 32)
        with np.errstate(invalid="ignore"):
            x, y = (each.view(ml_dtypes.bfloat16).astype(np.float32) for each in (a, b))
        assert list(batch.run(x0=a, x1=b).values()) == [
            [mask(x < y)],
            [mask(x >= y)],
            [np.where(x < y, b, a).tobytes(), mask(x < y)],
            [np.where(x >= y, b, a).tobytes(), mask(x >= y)],
        ]


def test_bf16_negative_zero_is_less_than_zero():
    # llvm-aie's `ltz` compares with -0.0 and its `gtz` with +0.0 for this reason.
    zeros = np.tile(np.uint16([0x8000, 0]), 16)
    results = Batch(BF16).run(x0=zeros, x1=zeros[::-1])
    assert results[BF16[0]] == [mask(zeros != 0)]
    assert results[BF16[1]] == [mask(zeros == 0)]
