"""Copies, broadcasts, shifts and shuffles, against NumPy and against what a Phoenix NPU gave."""

import re

import numpy as np
import pytest

from aieplug_sim.jit import shifts
from tests.simulator.core.harness import DRAIN, run
from tests.simulator.core.semantics.vectors import Batch, lane_dtype, random_lanes

PAIR = np.arange(1, 129, dtype=np.uint8)
SOURCES = {"x0": PAIR[:64], "x1": PAIR[64:]}

# As llvm-aie's aiev2_enums.h names them, from mode 0.
MODES = """
    T8_64x2_lo T8_64x2_hi T16_32x2_lo T16_32x2_hi T32_16x2_lo T32_16x2_hi T64_8x2_lo T64_8x2_hi
    T128_4x2_lo T128_4x2_hi T256_2x2_lo T256_2x2_hi T128_2x4_lo T128_2x4_hi T64_2x8_lo T64_2x8_hi
    T32_2x16_lo T32_2x16_hi T16_2x32_lo T16_2x32_hi T8_2x64_lo T8_2x64_hi T512_1x2_lo T512_1x2_hi
    T16_16x4_lo T16_16x4_hi T16_4x16_lo T16_4x16_hi T16_8x4 T16_4x8 T32_8x4_lo T32_8x4_hi
    T32_4x8_lo T32_4x8_hi T32_4x4 T8_8x8 T8_16x4 T8_4x16 T16_1x2_flip T16_4x4 T16_4x2 T16_2x4
    T16_8x2 T16_2x8 T16_16x2 T16_2x16 T8_8x4 T8_4x8
"""


def shuffled(pair, name):
    bits, rows, columns = map(int, re.findall(r"\d+", name))
    elements = [bytes(each) for each in pair.reshape(-1, bits // 8)]
    order = [row * columns + column for column in range(columns) for row in range(rows)]
    if name.endswith("flip"):
        order.reverse()
    starts = range(0, len(elements), len(order))
    result = b"".join(elements[start + each] for start in starts for each in order)
    return result[64:] if name.endswith("hi") else result[:64]


@pytest.fixture(scope="module")
def shuffles():
    batch = Batch([f"mova r0, #{mode}\nvshuffle x4, x0, x1, r0" for mode in range(80)])
    return [result for (result,) in batch.run(**SOURCES).values()]


def test_every_shuffle_mode(shuffles):
    assert shuffles[:48] == [shuffled(PAIR, name) for name in MODES.split()]
    assert shuffles[64:] == shuffles[:16]


def test_shuffles_as_recorded_on_silicon(shuffles):
    def picks(mode, dtype):
        size = np.dtype(dtype).itemsize
        return [(first - 1) // size for first in shuffles[mode][::size]]

    assert picks(30, "u4") == [0, 4, 8, 12, 16, 20, 24, 28, 1, 5, 9, 13, 17, 21, 25, 29]
    assert picks(38, "u2")[:6] == [1, 0, 3, 2, 5, 4]
    assert picks(41, "u2")[:12] == [0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13]
    assert picks(47, "u1")[28:40] == [7, 15, 23, 31, 32, 40, 48, 56, 33, 41, 49, 57]
    assert [shuffles[mode] for mode in (48, 50, 52, 55, 58)] == [b"\1".ljust(64, b"\0")] * 5


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_single_lanes(bits):
    rng, dtype, batch = np.random.default_rng(bits), lane_dtype(bits, False), None
    scalar, result = ("r19:r18", "r21:r20") if bits == 64 else ("r18", "r20")
    for trial in range(40):
        a, word = random_lanes(rng, dtype), rng.integers(0, 256, 8, np.uint8)
        index, lane = int(rng.integers(1 << 32)), word.view(dtype)[:1]
        at, all_lanes = index % len(a), lane.repeat(len(a))
        zero_extended = a[at : at + 1].astype(lane_dtype(max(bits, 32), False))
        sign_extended = a[at : at + 1].view(lane_dtype(bits, True)).astype(zero_extended.dtype)
        expected = {
            f"vbcst.{bits} x4, {scalar}": all_lanes,
            f"vextbcst.{bits} x4, x0, r16": a[at].repeat(len(a)),
            f"vextbcst.{bits} x4, x0, #27": a[27 % len(a)].repeat(len(a)),
            f"vextract.s{bits} {result}, x0, r16": sign_extended,
            f"vextract.d{bits} {result}, x0, r16": sign_extended if trial % 2 else zero_extended,
            f"vinsert.{bits} x4, x0, r29, {scalar}": np.r_[a[:at], lane, a[at + 1 :]],
            f"vpush.lo.{bits} x4, {scalar}, x0": np.r_[lane, a[:-1]],
            f"vpush.hi.{bits} x4, x0, {scalar}": np.r_[a[1:], lane],
            f"mova r29, #14\nvbcstshfl.{bits} x4, {scalar}, r29": shuffled(
                np.r_[all_lanes, 0 * all_lanes].view(np.uint8), "T64_2x8_lo"
            ),
        }
        batch = batch or Batch(expected)
        results = batch.run(x0=a, r16=index, r29=index, crVaddSign=trial % 2, **{"r19:r18": word})
        assert results == {text: [bytes(value)] for text, value in expected.items()}


@pytest.mark.parametrize("through_memory", [False, True])
def test_shifts(through_memory, monkeypatch):
    if through_memory:
        monkeypatch.setattr(shifts, "host_permutes_bytes", lambda: False)
    amount = f"r{through_memory:d}"  # so that the two translations are cached apart
    batch = Batch([f"vshift x4, x0, x1, {amount}", f"vshift.align x4, x0, s0, x1, {amount}"])
    a, both = bytes(PAIR[:64]), bytes(PAIR)
    # Silicon gives zeros for a huge distance, whatever its low bits.
    for distance in [*range(131), 256, 0x4C70E817, 0xFFFF_FFFF]:
        for pre in (0, 1, 2, 3, 4, 5, 31, 63):
            plain = both[distance:][:64].ljust(64, b"\0")
            kept = max(64 - distance, 0)
            stepped = a[2 << pre :].ljust(64, b"\0")[:kept] + plain[kept:] if pre else plain
            results = batch.run(s0=pre, **{amount: distance}, **SOURCES)
            assert list(results.values()) == [[plain], [stepped]]


def test_shifts_and_shuffles_reverse_a_vector_as_the_aie_api_does():
    step = "vshift.align x1, x0, s0, x0, r0\nvshift x0, x0, x1, r1\nvshuffle x0, x0, x1, r2\n"
    lanes = np.arange(16, dtype=np.int32)
    machine = run(step * 2, x0=lanes, s0=3, r0=32, r1=48, r2=MODES.split().index("T32_4x8_lo"))
    assert machine.vector("x0", np.int32).tolist() == lanes[::-1].tolist()


def test_moves_between_register_files():
    moves = ["bml0, x0", "bmh0, x1", "cm1, cm0", "x2, bmh1", "amlh2, wh2", "wl3, amlh2"]
    moves += ["q1, wl3", "q2, q1", "wh0, q2"]
    machine = run("".join(f"vmov {move}\n{DRAIN}" for move in moves), **SOURCES)
    assert bytes(machine.vector("cm1", np.uint8)) == bytes(PAIR)
    assert bytes(machine.vector("wl3", np.uint8)) == bytes(PAIR[96:])
    assert bytes(machine.vector("wh0", np.uint8)) == bytes(PAIR[96:112]) + bytes(16)
