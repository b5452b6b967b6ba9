"""AIE2P's load and store FIFOs, against slices of memory."""

import numpy as np
import pytest

from aieplug.errors import NotModelled
from tests.simulator.core.harness import BASE, Machine

SIZES = {512: "x", 544: "ex", 576: "ex"}


def in_register(stored):
    """A block is an exponent and its mantissas. A register has an exponent for every eight."""
    if len(stored) == 64:
        return stored.tobytes()
    blocks = stored.reshape(len(stored) - 64, -1)
    return blocks[:, 1:].tobytes() + np.repeat(blocks[:, 0], 8 // len(blocks)).tobytes()


def filled(program):
    machine = Machine(program, "aie2p")
    machine.memory[:] = np.random.default_rng(1).integers(0, 256, machine.memory.size)
    return machine


def held(machine, register):
    return machine.vector(register, np.uint8).tobytes()


@pytest.mark.parametrize("bits", SIZES)
def test_pops_run_on_from_any_address_and_a_step_seeks(bits):
    x, size, fifo = SIZES[bits], bits // 8, "p1, lf1, r25"
    machine = filled(
        f"""vldb.fill.512 [{fifo}]
        vlda.fill.512 [{fifo}]
        vlda.pop.{bits} {x}0, [{fifo}]
        vldb.pop.{bits} {x}1, [{fifo}]
        vldb.pop.{bits} {x}2, [{fifo}, m0]
        vldb.fill.512 [{fifo}]
        vldb.pop.{bits}.2d {x}3, [{fifo}, d1]"""
    )
    for start in range(64):
        machine.run(p1=BASE + start, r25=0, m0=100, dn1=1, dc1=0, dj1=-8)
        for number, offset in enumerate([0, size, 2 * size, 3 * size + 100]):
            stored = machine.memory[start + offset :][:size]
            assert held(machine, f"{x}{number}") == in_register(stored)
        assert (machine["p1"], machine["r25"]) == (BASE + start + 4 * size + 92, 0)


def test_the_fill_level_counts_bytes_up_to_two_lines():
    fills = filled("vldb.fill.512 [p0, lf0, r24]\n" * 3).run(p0=BASE, r24=0)
    assert (fills["p0"], fills["r24"]) == (BASE + 128, 128)
    pops = filled("vldb.pop.576 ex0, [p0, lf0, r24]\n" * 8).run(p0=BASE + 64, r24=64)
    assert (pops["p0"], pops["r24"]) == (BASE + 576, 0)


def test_a_sliding_window_as_aie_api_makes_it():
    machine = filled(
        "\n".join(f"vldb.popx.512 x{n}, [p1, lf1, r25]\npaddb [p1], m0" for n in range(10))
    )
    machine.run(p1=BASE, r25=0, r30=63, m0=8 - 64)
    for n in range(10):
        assert held(machine, f"x{n}") == machine.memory[8 * n :][:64].tobytes()
    with pytest.raises(NotModelled, match="window mask"):
        machine.run(r30=31)


@pytest.mark.parametrize("bits", SIZES)
def test_pushes_change_their_own_bytes_and_no_others(bits):
    x, size, fifo = SIZES[bits], bits // 8, "p2, sf, r26"
    machine = filled(
        f"""vst.push.{bits} {x}0, [{fifo}]
        vst.push.{bits} {x}1, [{fifo}]
        vst.flush.512 [{fifo}]
        vst.flush.512 [{fifo}, m0]
        vst.push.{bits} {x}2, [{fifo}]
        vst.flush.512 [{fifo}]"""
    )
    rng = np.random.default_rng(bits)
    for start in range(64):
        expected = machine.memory.copy()
        for number, offset in enumerate([0, size, 2 * size + 12]):
            stored = rng.integers(0, 256, size, dtype=np.uint8)
            expected[start + offset :][:size] = stored
            machine[f"{x}{number}"] = np.frombuffer(in_register(stored), np.uint8)
        machine.run(p2=BASE + start, r26=0, m0=12)
        assert np.array_equal(machine.memory, expected)
        assert (machine["p2"], machine["r26"]) == (BASE + start + 3 * size + 12, 0)


def test_a_push_converts_floats_to_blocks():
    mantissas = np.random.default_rng(2).integers(64, 128, (8, 8)) * np.array([1, -1] * 4)
    exponents = np.arange(125, 133)
    floats = (mantissas * 2.0 ** (exponents[:, None] - 133)).astype(np.float32)
    machine = filled(
        "vst.push.576.conv.bfp16ebs8.fp32 dm0, [p2, sf, r26]\nvst.flush.512.conv [p2, sf, r26]"
    ).run(dm0=floats, p2=BASE + 56, r26=0)
    blocks = np.column_stack([exponents, mantissas]).astype(np.uint8)
    assert np.array_equal(machine.get(BASE + 56, np.uint8, 72), blocks.ravel())
