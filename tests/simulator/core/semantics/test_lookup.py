"""Table look-ups, and compressed and sparse streams, against data laid out as AMD's guide says."""

import numpy as np
import pytest

from tests.simulator.core.harness import BASE, DRAIN, Machine, run
from tests.simulator.core.semantics.vectors import Batch

TABLE = BASE + 0x4000
# Which two lanes of four a sparse load keeps, by their mask bits. Lane 4 stands for zero.
KEPT = {
    **{0b0000: (4, 4), 0b0001: (0, 4), 0b0010: (1, 4), 0b0011: (0, 1), 0b0100: (4, 2)},
    **{0b0101: (0, 2), 0b0110: (1, 2), 0b1000: (4, 3), 0b1001: (0, 3), 0b1010: (1, 3)},
    0b1100: (2, 3),
}


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_look_up(bits):
    rng = np.random.default_rng(bits)
    batch = Batch([f"vldb.4x{bits}.lo wl4, wl0", f"vldb.4x{bits}.hi wl4, wl0"])
    table = rng.integers(1, 256, (64, 2, 16), np.uint8)  # unequal copies show which one is read
    batch.machine.put(TABLE, table)
    for _ in range(30):
        offsets = rng.integers(0, table.size, 8, np.uint32)
        expected = b""
        for lane, offset in enumerate(offsets):
            entry = offset % 32 // (bits // 4) * bits // 8
            # As on silicon, the bytes beyond the line are zero.
            expected += bytes(table[offset // 32, lane % 2, entry:][:8]).ljust(8, b"\0")
        results = batch.run(wl0=TABLE + offsets)
        assert list(results.values()) == [[expected[:32]], [expected[32:]]]


def test_look_up_with_wild_addresses_stays_inside_memory():
    addresses = np.uint32([0xFFFF_FFFF, 0x8000_0000, 0x7FFFF, 0x1234_5678] * 2)
    assert run("vldb.4x16.lo wl0, wl0", wl0=addresses)["wl0"] == 0


def record(dense):
    data = bytes(np.packbits(dense != 0, bitorder="little")) + bytes(dense[dense != 0])
    return data + b"\xee" * (-len(data) % 4)


def streaming(family, suffix, body, records, start=TABLE):
    prologue = [f"vldb.{family}.{action}{suffix} [p0]" for action in ("reset", "fill", "fill")]
    machine = Machine("\n".join([*prologue, *body]))
    machine.put(start, np.frombuffer(b"".join(records), np.uint8))
    return machine.run(p0=start)


@pytest.mark.parametrize("start", [TABLE, TABLE + 28])
def test_compressed_stream(start):
    rng = np.random.default_rng(start)
    densities = np.array([1, 0, 0.1, 0.5, 1, 0.9, 0.3, 0.7])[:, None]
    vectors = rng.integers(1, 256, (8, 32), np.uint8) * (rng.random((8, 32)) < densities)
    records = [record(each) for each in vectors]
    body = ["vldb.compr.peek wh0, [p0]", *[f"vldb.compr.pop wl{n}, [p0]" for n in range(8)]]
    machine = streaming("compr", "", [*body, DRAIN, "mov r0, srCompr_uf"], records, start)
    assert [bytes(machine.vector(f"wl{n}", np.uint8)) for n in range(8)] == [*map(bytes, vectors)]
    assert machine["wh0"] == machine["wl0"]
    assert (machine["dp"], machine["r0"]) == (start + sum(map(len, records)), 0)


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_sparse_stream(bits):
    rng, size = np.random.default_rng(bits), max(bits // 8, 1)
    patterns = rng.choice(list(KEPT), (8, 16 // size))
    lanes = rng.integers(1, 256**size, (*patterns.shape, 5)) * (
        patterns[..., None] >> np.arange(5) & 1
    )
    lanes[:, ::3] = np.where(lanes[:, ::3] > 255, lanes[:, ::3] & 0xFF00, lanes[:, ::3])
    lanes = lanes.astype(f"<u{size}")
    records = [record(each[:, :4].ravel().view(np.uint8)) for each in lanes]
    registers = [f"qw{half}{number}" for number in range(4) for half in "lh"]
    body = [f"vldb.sparse.peek.{bits} qwl0, [p0]"]
    body += [f"vldb.sparse.pop.{bits} {register}, [p0]" for register in registers]
    machine = streaming("sparse", f".{bits}", [*body, DRAIN, "mov r0, srSparse_of"], records)
    for number, register in enumerate(registers):
        kept = np.take_along_axis(lanes[number], np.array([*map(KEPT.get, patterns[number])]), 1)
        assert bytes(machine.vector(register, np.uint8)) == kept.tobytes() + records[number][:8]
    assert machine["r0"] == 0


def test_data_that_is_too_dense_is_flagged():
    body = ["vldb.sparse.pop.8 qwl0, [p0]"] * 3 + [
        DRAIN,
        "mov r0, srSparse_of",
        "mov r1, srCompr_uf",
    ]
    machine = streaming("sparse", ".8", body, [record(np.ones(64, np.uint8))] * 3)
    assert (machine["r0"], machine["r1"]) == (1, 1)
