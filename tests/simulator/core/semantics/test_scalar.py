"""The scalar unit, against Python's integers."""

import random

import pytest

from tests.simulator.core.harness import Machine, run

WORD = 0xFFFF_FFFF
EDGES = [0, 1, 2, 31, 0x7F, 0x80, 0xFFFF, 0x8000, 0x7FFF_FFFF, 0x8000_0000, WORD - 1, WORD]


def signed(word, bits=32):
    word &= (1 << bits) - 1
    return word - (word >> bits - 1 << bits)


def pairs():
    rng = random.Random(1)
    return [(a, b) for a in EDGES for b in EDGES] + [
        (rng.getrandbits(32), rng.getrandbits(32)) for _ in range(100)
    ]


OPERATIONS = {
    "add {}, r0, r1": lambda a, b: a + b,
    "add {}, r0, #-64": lambda a, b: a - 64,
    "add.nc {}, r0, #-5": lambda a, b: a - 5,
    "sub {}, r0, r1": lambda a, b: a - b,
    "mul {}, r0, r1": lambda a, b: a * b,
    "and {}, r0, r1": lambda a, b: a & b,
    "or {}, r0, r1": lambda a, b: a | b,
    "xor {}, r0, r1": lambda a, b: a ^ b,
    "abs {}, r0": lambda a, b: abs(signed(a)),
    "eq {}, r0, r1": lambda a, b: a == b,
    "ne {}, r0, r1": lambda a, b: a != b,
    "lt {}, r0, r1": lambda a, b: signed(a) < signed(b),
    "ge {}, r0, r1": lambda a, b: signed(a) >= signed(b),
    "ltu {}, r0, r1": lambda a, b: a < b,
    "geu {}, r0, r1": lambda a, b: a >= b,
    "eqz {}, r0": lambda a, b: a == 0,
    "nez {}, r0": lambda a, b: a != 0,
    "clz {}, r0": lambda a, b: 32 - a.bit_length(),
    "clb {}, r0": lambda a, b: 32 - max(signed(a), ~signed(a)).bit_length(),
    "extend.s8 {}, r0": lambda a, b: signed(a, 8),
    "extend.u8 {}, r0": lambda a, b: a & 0xFF,
    "extend.s16 {}, r0": lambda a, b: signed(a, 16),
    "extend.u16 {}, r0": lambda a, b: a & 0xFFFF,
    "sel.eqz {}, r0, r1, r27": lambda a, b: a if b == 0 else b,
    "sel.nez {}, r0, r1, r27": lambda a, b: a if b != 0 else b,
}


def test_arithmetic_and_logic():
    machine = Machine("\n".join(text.format(f"r{n}") for n, text in enumerate(OPERATIONS, 2)))
    for a, b in pairs():
        machine.run(r0=a, r1=b, r27=b)
        for n, (text, right) in enumerate(OPERATIONS.items(), 2):
            assert machine[f"r{n}"] == right(a, b) & WORD, (text, a, b)


def test_shifts_go_right_for_negative_amounts():
    machine = Machine("lshl r2, r0, r1\nashl r3, r0, r1")
    for a in EDGES:
        for amount in range(-31, 32):
            machine.run(r0=a, r1=amount)
            assert machine["r2"] == (a << amount & WORD if amount >= 0 else a >> -amount)
            assert machine["r3"] == (a << amount if amount >= 0 else signed(a) >> -amount) & WORD


def test_carry_chains_make_64_bit_sums_and_differences():
    machine = Machine("add r4, r0, r2\nadc r5, r1, r3\nsub r6, r0, r2\nsbc r7, r1, r3")
    for a, b in pairs():
        x, y = b << 32 | a, a << 32 | b
        machine.run(r0=a, r1=b, r2=b, r3=a)
        assert machine["r5"] << 32 | machine["r4"] == (x + y) % 2**64
        assert machine["r7"] << 32 | machine["r6"] == (x - y) % 2**64


def test_thirty_two_steps_divide():
    machine = Machine("divs r2, r31, r2, r1\n" * 32)
    for a, b in pairs():
        if 0 < b < 2**31:
            machine.run(r31=a, r1=b, r2=0)
            assert (machine["r31"], machine["r2"]) == divmod(a, b)


@pytest.mark.parametrize(("register", "bits"), [("p3", 20), ("m1", 20), ("s2", 6), ("crRnd", 4)])
def test_narrow_registers_keep_their_low_bits(register, bits):
    machine = run(f"mov {register}, r0\nmov r1, {register}", r0=WORD)
    assert machine["r1"] == (1 << bits) - 1


def test_a_core_knows_its_place():
    assert run("mov r0, CORE_ID")["r0"] == 1 << 16 | 2
