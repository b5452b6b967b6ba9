"""Shift-round-saturate, upshift, pack and unpack, against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest

from aieplug.errors import NotModelled
from tests.simulator.core.harness import BASE, DRAIN, Machine, run
from tests.simulator.core.semantics.vectors import Batch, lane_dtype, random_lanes

HALF = Fraction(1, 2)
ROUNDINGS = {
    0: math.floor,
    1: math.ceil,
    2: math.trunc,
    3: lambda x: math.ceil(x) if x > 0 else math.floor(x),
    8: lambda x: math.ceil(x - HALF),
    9: lambda x: math.floor(x + HALF),
    10: lambda x: math.ceil(x - HALF) if x > 0 else math.floor(x + HALF),
    11: lambda x: math.floor(x + HALF) if x > 0 else math.ceil(x - HALF),
    12: round,
    13: lambda x: round(x - 1) + 1,
}
# The lanes and register of the vector, then of the accumulator.
SHAPES = [
    (8, "wl", 32, "cm"),
    (16, "wl", 32, "bml"),
    (16, "x", 32, "cm"),
    (16, "wl", 64, "cm"),
    (32, "wl", 64, "bml"),
    (32, "x", 64, "cm"),
]
BITS = {"wl": 256, "x": 512, "bml": 512, "cm": 1024}


def limits(bits, signed, saturation):
    if not saturation:
        return -math.inf, math.inf
    return (
        (-(2 ** (bits - 1)) + (saturation == 3), 2 ** (bits - 1) - 1)
        if signed
        else (0, 2**bits - 1)
    )


def clamped(numbers, low, high):
    return [min(max(number, low), high) for number in numbers]


def packed(numbers, bits):
    whole = sum(number % 2**bits << bits * lane for lane, number in enumerate(numbers))
    return whole.to_bytes(len(numbers) * bits // 8, "little")


def with_flag(statement, status):
    return f"mov {status}, r0\nnop\n{statement}\nnop\nnop\nnop\nmov r20, {status}"


def flag(raised):
    return bytes([raised, 0, 0, 0])


@pytest.mark.parametrize(
    ("rounding", "saturation"), [*[(mode, 1) for mode in ROUNDINGS], (0, 0), (12, 0), (9, 3)]
)
def test_shift_round_saturate(rounding, saturation):
    cases = {}
    for bits, vector, wide, accumulator in SHAPES:
        source = f"{accumulator}{wide // 64}"
        for name, sign in (("vsrs", "s"), ("vsrsm" if accumulator == "bml" else "vsrs", "d")):
            text = with_flag(f"{name}.{sign}{bits}.s{wide} {vector}4, {source}, s0", "srSRS_of")
            cases[text] = bits, sign == "s", wide, BITS[vector] // bits
    rng, batch = np.random.default_rng(rounding), Batch(cases)
    for shift in (-4, -1, 0, 1, 2, 7, 16, 30, 31, 32, 33, 59):
        inputs = {wide: random_lanes(rng, lane_dtype(wide, True), 128) for wide in (32, 64)}
        exact = {}
        for wide, lanes in inputs.items():
            lanes[::3] &= -1 << min(max(shift - 1, 0), wide - 1)  # half of these are ties
            exact[wide] = [ROUNDINGS[rounding](x / Fraction(2) ** shift) for x in lanes.tolist()]
        modes = {"s0": shift % 64, "crRnd": rounding, "crSat": saturation}
        results = batch.run(cm0=inputs[32], cm1=inputs[64], **modes)
        for text, (bits, signed, wide, count) in cases.items():
            fitted = clamped(exact[wide][:count], *limits(bits, signed, saturation))
            expected = [packed(fitted, bits), flag(fitted != exact[wide][:count])]
            assert results[text] == expected, (text, shift)


@pytest.mark.parametrize("saturation", [0, 1])
def test_upshift(saturation):
    cases = {
        with_flag(f"vups.s{wide}.{sign}{bits} {accumulator}4, {vector}0, s0", "srUPS_of"): (
            lane_dtype(bits, sign == "s"),
            wide,
            BITS[vector] // bits,
        )
        for bits, vector, wide, accumulator in SHAPES
        for sign in "sd"
    }
    rng, batch = np.random.default_rng(3), Batch(cases)
    for shift in (0, 1, 15, 16, 17, 24, 25, 31, 32, 33, 49, 63):
        a = random_lanes(rng, np.int16)
        results = batch.run(x0=a, s0=shift, crSat=saturation)
        for text, (dtype, wide, count) in cases.items():
            lanes = a.view(dtype)[:count].tolist()
            bounds = [-(2 ** (wide - 1)) >> shift, 2 ** (wide - 1) - 1 >> shift]
            fitted = clamped(lanes, *bounds) if saturation else lanes
            expected = [packed([lane << shift for lane in fitted], wide), flag(fitted != lanes)]
            assert results[text] == expected, (text, shift)


@pytest.mark.parametrize("saturation", [0, 1, 3])
def test_pack_and_unpack(saturation):
    rng, batch = np.random.default_rng(4), None
    for trial in range(10):
        a, expected = random_lanes(rng, np.int16), {}
        for sign, signed in (("s", True), ("d", trial % 2)):
            for bits in (4, 8):
                wide = a.view(lane_dtype(2 * bits, signed)).tolist()
                fitted = clamped(wide, *limits(bits, signed, saturation))
                expected[f"vpack.{sign}{bits}.{sign}{2 * bits} wl4, x0"] = [packed(fitted, bits)]
                whole = int.from_bytes(a.tobytes(), "little")
                narrow = [whole >> start & 2**bits - 1 for start in range(0, 256, bits)]
                narrow = [lane - 2**bits * (signed and lane >> bits - 1) for lane in narrow]
                text = f"vunpack.{sign}{2 * bits}.{sign}{bits} x4, wl0"
                expected[text] = [packed(narrow, 2 * bits)]
        batch = batch or Batch(expected)
        signs = {"crPackSign": trial % 2, "crUnpackSign": trial % 2}
        assert batch.run(x0=a, crSat=saturation, **signs) == expected


def test_fused_loads_and_stores_follow_the_sign_registers():
    steps = ["vlda.ups.s32.d8 cm0, s0, [p0, #0]", "vst.srs.d8.s32 cm0, s1, [p0, #32]"]
    steps += ["vldb.unpack.d16.d8 x0, [p0, dj0]", "vst.pack.d8.d16 x0, [p0, #64]"]
    machine = Machine(f"\n{DRAIN}".join(steps))
    a = random_lanes(np.random.default_rng(5), np.int8, 32)
    machine.put(BASE, a)
    for signs in np.ndindex(2, 2, 2, 2):
        names = ("crUPSSign", "crSRSSign", "crUnpackSign", "crPackSign")
        machine.run(p0=BASE, s0=3, s1=2, crSat=1, **dict(zip(names, signs, strict=True)))
        doubled = [2 * lane for lane in a.view(lane_dtype(8, signs[0])).tolist()]
        unpacked = a.view(lane_dtype(8, signs[2])).astype(lane_dtype(16, signs[3])).tolist()
        stored = bytes(machine.get(BASE + 32, np.uint8, 64))
        assert stored[:32] == packed(clamped(doubled, *limits(8, signs[1], 1)), 8)
        assert stored[32:] == packed(clamped(unpacked, *limits(8, signs[3], 1)), 8)


def test_overflow_stays_flagged():
    program = f"vsrs.s8.s32 wl0, cm0, s0\nvsrs.s8.s32 wl0, cm1, s0\n{DRAIN}mov r0, srSRS_of"
    assert run(program, cm0=128, crSat=1)["r0"] == 1
    assert run(program, cm0=127, crSat=1)["r0"] == 0


@pytest.mark.parametrize(
    ("modes", "message"), [({"crRnd": 5}, "rounding mode 5"), ({"crSat": 2}, "saturation mode 2")]
)
def test_undefined_modes_are_errors(modes, message):
    with pytest.raises(NotModelled, match=message):
        run("vsrs.s8.s32 wl0, cm0, s0", **modes)
