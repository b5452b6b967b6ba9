"""What AIE2P adds to the operations that it shares with AIE2, against NumPy."""

import numpy as np
import pytest

from aieplug.errors import NotModelled
from aieplug_sim.core.state import Service
from tests.simulator.core.harness import BASE, Machine, run
from tests.simulator.core.semantics.vectors import lane_dtype, random_lanes

ISA = "aie2p"


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def test_scalar_additions():
    machine = run(
        """mac r0, r0, r1, r2; movs p3, r1
        msc r0, r0, r2, r2; mov el1, r2
        popcount r3, r4; mov eh2, el1
        paddxm [sp], #-128""",
        ISA,
        **{"r0": 5, "r1": 70, "r2": 3, "r4": 0xF00F_0001, "sp": 1024},
    )
    assert [machine[name] for name in ("r0", "p3", "eh2", "r3", "sp")] == [206, 70, 3, 9, 896]


def test_the_processor_bus_has_addressing_modes():
    machine = run("st.tm r0, [p0, dj0]\nlda.tm r1, [p0], #8", ISA, r0=9, p0=0x80010, dj0=-4)
    assert machine.requests == [
        (Service.WRITE_REGISTER, 0x8000C, 9),
        (Service.READ_REGISTER, 0x80010, 0),
    ]
    assert machine["p0"] == 0x80018


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_sign_registers_choose_signedness(bits, rng):
    mask = "r17:r16" if bits == 8 else "r16"
    machine = Machine(
        f"""vmax_lt.{bits} x2, {mask}, x0, x1, vaddSign0
        vmin_ge.{bits} x3, {mask}, x0, x1, vaddSign1
        vextract.{bits} r0, x0, #3, vaddSign1""",
        ISA,
    )
    a, b = rng.integers(0, 256, (2, 64), dtype=np.uint8)
    for signs in ({}, {"vaddSign0": 1, "vaddSign1": 0}):  # first as a reset leaves them
        machine.run(x0=a, x1=b, **signs)
        first, second = lane_dtype(bits, bool(signs)), lane_dtype(bits, not signs)
        assert np.array_equal(
            machine.vector("x2", first), np.maximum(*(v.view(first) for v in (a, b)))
        )
        assert np.array_equal(
            machine.vector("x3", second), np.minimum(*(v.view(second) for v in (a, b)))
        )
        assert machine["r0"] == int(a.view(second)[3]) % 2**32


@pytest.mark.parametrize("sign", [0, 1])
@pytest.mark.parametrize("mode", [0, 1])
@pytest.mark.parametrize(("ratio", "wide"), [(2, "cml"), (4, "dm")])
def test_modes_choose_the_lanes_of_srs_and_ups(ratio, wide, mode, sign, rng):
    accumulator, lane = lane_dtype(32 << mode, True), lane_dtype((32 << mode) // ratio, sign)
    values, narrow = random_lanes(rng, accumulator, 64 * ratio), random_lanes(rng, lane)
    machine = Machine(
        f"""vsrs.{ratio}x x0, {wide}0, s0, srsSign{sign}
        vst.srs.{ratio}x {wide}0, s0, srsSign{sign}, [p0, #64]
        vups.{ratio}x {wide}1, x1, s0, upsSign{sign}
        vlda.ups.{ratio}x {wide}2, s0, upsSign{sign}, [p0, #0]""",
        ISA,
    )
    machine.put(BASE, narrow)
    machine.run(
        **{f"{wide}0": values}, x1=narrow, s0=5, p0=BASE, crSat=1, crSRSMode=mode, crUPSMode=mode
    )
    shifted = np.clip(values >> 5, np.iinfo(lane).min, np.iinfo(lane).max)
    assert np.array_equal(machine.vector("x0", lane), shifted)
    assert np.array_equal(machine.get(BASE + 64, lane, len(narrow)), shifted)
    for number in (1, 2):
        raised = machine.vector(f"{wide}{number}", accumulator)
        assert np.array_equal(raised, narrow.astype(accumulator) << 5)


@pytest.mark.parametrize("sign", [0, 1])
@pytest.mark.parametrize("size", [0, 1])
def test_sizes_choose_the_lanes_of_pack_and_unpack(size, sign, rng):
    bits = 4 << size
    lane = lane_dtype(2 * bits, sign)
    values = random_lanes(rng, lane, 128)
    machine = Machine(
        f"vpack x2, y0, packSign{sign}\nvst.pack y0, packSign{sign}, [p0, #0]\nnop\n"
        f"vunpack y2, x2, unpackSign{sign}\nvldb.unpack y3, unpackSign{sign}, [p0, #0]",
        ISA,
    ).run(y0=values, p0=BASE, crSat=1, crPackSize=size, crUnpackSize=size)
    clipped = np.clip(values, -sign << bits - 1, (1 << bits - sign) - 1)
    packed = clipped if size else clipped[::2] & 15 | clipped[1::2] << 4
    assert np.array_equal(machine.vector("x2", np.uint8), packed.astype(np.uint8))
    assert np.array_equal(machine.vector("y2", lane), clipped)
    assert np.array_equal(machine.vector("y3", lane), clipped)


def test_new_shuffle_modes(rng):
    a = rng.integers(0, 256, 128, dtype=np.uint8)
    machine = Machine("vshuffle x2, x0, x1, r0", ISA)
    square = a.view("<u2").reshape(8, 8).T
    expected = [
        *(a[:64].view("<u4").reshape(shape).T for shape in [(8, 2), (2, 8)]),
        *(a[:64].view("<u8").reshape(shape).T for shape in [(4, 2), (2, 4)]),
        *(square[:4], square[4:], a[:64].view("<u4")[::-1], a[:64].reshape(16, 4)[:, ::-1]),
    ]
    for mode, lanes in enumerate(expected, 48):
        assert machine.run(y0=a, r0=mode).vector("x2", np.uint8).tobytes() == lanes.tobytes(), mode
    with pytest.raises(NotModelled, match="shuffle mode 56"):
        machine.run(r0=56)


def test_exponents_are_shuffled_by_their_own_mode(rng):
    a, e = rng.integers(0, 256, 128, dtype=np.uint8), np.arange(16, dtype=np.uint8)
    machine = Machine("vshuffle ex2, ex0, ex1, r0", ISA)
    shapes = [(8, 1, 2), (4, 2, 2), (2, 4, 2), (1, 8, 2), (2, 2, 4), (1, 2, 8)]
    halves = b"".join(e.view(f"<u{size}").reshape(shape).T.tobytes() for size, *shape in shapes)
    for mode in range(12):
        machine.run(y0=a, e0=e[:8], e1=e[8:], r0=mode << 8 | 1)
        assert (
            machine.vector("ex2", np.uint8).tobytes() == a[1::2].tobytes() + halves[8 * mode :][:8]
        )


def test_wide_lanes_are_broadcast_and_shuffled(rng):
    a = rng.integers(0, 1 << 16, 32, dtype=np.uint16)
    program = "vextbcst.128 x1, x0, r0\nvextbcstshfl.64 x2, x0, r0, r29"
    machine = run(program, ISA, x0=a, r0=6, r29=28)
    assert np.array_equal(machine.vector("x1", np.uint16), np.tile(a[16:24], 4))
    assert np.array_equal(machine.vector("x2", np.uint16), np.repeat(a[24:28], 8))


def test_a_look_up_table_repeats_every_32_bytes(rng):
    table, indices = rng.integers(0, 1 << 32, 64, dtype=np.uint32), rng.integers(0, 64, 8)
    machine = Machine("vldb.4x32.hi wl1, wl0", ISA)
    machine.put(BASE, np.repeat(table.reshape(-1, 8), 2, axis=0))
    machine.run(wl0=(BASE + 8 * indices).astype(np.uint32))
    assert np.array_equal(machine.vector("wl1", np.uint32)[::2], table[indices[4:]])


def cascade_of(words):
    words = iter(words)

    def serve(request):
        request.data[:] = next(words).tobytes()

    return serve


def test_a_cascade_word_fills_one_quarter(rng):
    words = rng.integers(1, 99, (3, 16), dtype=np.int32)
    program = "vmov.2 dm0, scd\nvmov dm1, scd, r31++\nvmov dm2, scd, r31"
    machine = run(program, ISA, serve=cascade_of(words), r31=0, dm0=-1)
    for number, quarter in enumerate([2, 0, 1]):
        expected = np.outer(np.arange(4) == quarter, words[number]).ravel()
        assert np.array_equal(machine.vector(f"dm{number}", np.int32), expected)


def test_back_to_back_sums_gather_an_accumulator_from_the_cascade(rng):
    words, start = rng.integers(-99, 99, (2, 4, 16), dtype=np.int32)
    program = "vadd dm0, dm0, scd[r31++], r0\nnop\n" * 4
    machine = run(program, ISA, serve=cascade_of(words), dm0=start, r31=0, r0=0)
    assert np.array_equal(machine.vector("dm0", np.int32), (start + words).ravel())
    assert machine["r31"] == 4


def test_a_sparse_multiply_reads_its_accumulator_late(rng):
    start = rng.integers(-99, 99, 64, dtype=np.int32)
    sparse_int8 = 5 << 5 | 1 << 3
    program = "vmov.d dm0, dm1\nnop\nvmac dm2, dm0, y0, qx2, r0"
    machine = run(program, ISA, dm1=start, r0=sparse_int8)
    assert np.array_equal(machine.vector("dm2", np.int32), start)
