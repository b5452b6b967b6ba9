"""Loads, stores and address generation, against NumPy."""

import numpy as np
import pytest

from tests.simulator.core.harness import BASE, Machine

DATA = np.random.default_rng(2).integers(0, 256, 4096, dtype=np.uint8)


def loaded(program, **registers):
    machine = Machine(program)
    machine.put(BASE, DATA)
    return machine.run(**{"p0": BASE, **registers})


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [("", "<u4"), (".s16", "<i2"), (".u16", "<u2"), (".s8", "i1"), (".u8", "u1")],
)
def test_scalar_loads_extend_as_named(suffix, dtype):
    items = DATA.view(dtype)
    program = "\n".join(f"lda{suffix} r{n}, [p0], m0" for n in range(16))
    machine = loaded(program, m0=items.itemsize)
    assert [machine[f"r{n}"] for n in range(16)] == [int(item) % 2**32 for item in items[:16]]


def test_addressing_modes():
    machine = loaded(
        """lda r0, [p0, #8]
        lda r1, [p0, dj0]
        lda r2, [p0], #-4
        lda r3, [p0]  , m0
        lda r4, [sp, #-8]""",
        p0=BASE + 64,
        dj0=-12,
        m0=40,
        sp=BASE + 128,
    )
    assert [machine[f"r{n}"] for n in range(5)] == list(DATA.view("<u4")[[18, 13, 16, 15, 30]])
    assert machine["p0"] == BASE + 100


def test_part_word_stores_leave_their_neighbours():
    machine = loaded("st.s8 r0, [p0, #1]\n" + "nop\n" * 6 + "st.s16 r0, [p0, #2]", r0=0x11223344)
    assert list(machine.get(BASE, "u1", 5)) == [DATA[0], 0x44, 0x44, 0x33, DATA[4]]


def test_vector_accesses_ignore_low_address_bits():
    machine = loaded("vldb wl0, [p0, #0]\nvlda.128 wl1, [p0]\nvlda amll0, [p0, #32]", p0=BASE + 52)
    assert np.array_equal(machine.vector("wl0", "u1"), DATA[32:64])
    assert np.array_equal(machine.vector("wl1", "u1")[:16], DATA[48:64])
    assert np.array_equal(machine.vector("amll0", "u1"), DATA[64:96])


def test_two_dimensions_transpose():
    rows, columns = 5, 3
    program = "lda.2d r0, [p0], d0\n" + "nop\n" * 6 + "st r0, [p1], #4\n"
    row = 4 * columns
    machine = loaded(program * 15, p1=BASE + 8192, dn0=rows - 1, dj0=row, m0=4 - row * (rows - 1))
    want = DATA.view("<u4")[:15].reshape(rows, columns).T
    assert np.array_equal(machine.get(BASE + 8192, "<u4", 15), want.ravel())


def test_three_dimensions_walk_any_strides():
    sizes, strides = (2, 3, 4), (4, 400, 40)  # outermost first, in bytes
    inner, middle = (sizes[2] - 1) * strides[2], (sizes[1] - 1) * strides[1]
    machine = loaded(
        ("lda.3d r0, [p0], d0\n" + "nop\n" * 6 + "st r0, [p1], #4\n") * 24,
        p1=BASE + 8192,
        dn0=sizes[2] - 1,
        dj0=strides[2],
        dn4=sizes[1] - 1,
        dj4=strides[1] - inner,
        m0=strides[0] - inner - middle,
    )
    want = np.lib.stride_tricks.as_strided(DATA.view("<u4"), sizes, strides)
    assert np.array_equal(machine.get(BASE + 8192, "<u4", 24), want.ravel())
    assert (machine["dc0"], machine["dc4"]) == (0, 0)


@pytest.mark.parametrize("address", [0, 0x40000, 0x6FFC0, 0x80000])
def test_an_access_outside_memory_harms_nothing(address):
    machine = loaded("st r1, [p0, #0]\nvst wl0, [p0, #32]\nlda r0, [p0, #0]", p0=address, r1=7)
    assert machine["r0"] == 0
    assert np.array_equal(machine.get(BASE, "u1", DATA.size), DATA)
    assert not machine.memory[DATA.size :].any()


def test_the_top_two_address_bits_are_ignored():
    """AM020 gives addresses 18 bits, and a Phoenix answers look-ups at any of the aliases."""
    assert loaded("lda r0, [p0, #0]", p0=0xB0004)["r0"] == DATA.view("<u4")[1]
