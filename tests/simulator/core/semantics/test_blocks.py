import numpy as np
import pytest

from tests.simulator.core.harness import Machine
from tests.simulator.core.semantics.floats import ROUNDINGS, scattered
from tests.simulator.core.semantics.multiplies import SUB_PRODUCT, ZERO_ACC, configuration


def quantised(numbers, block, rounding):
    """The mantissas, and an exponent for every eight, as mlir-aie's bfp.py describes them."""
    blocks = numbers.astype(float).reshape(-1, block)
    largest = abs(blocks).max(axis=1, keepdims=True)
    exponents = np.where(largest == 0, 0, np.frexp(largest)[1] + 126)
    exponents += (rounding(np.ldexp(blocks, 133 - exponents)) > 127).any(axis=1, keepdims=True)
    mantissas = rounding(np.ldexp(blocks, 133 - exponents))
    return mantissas.ravel().astype(np.int8), exponents.repeat(block // 8).astype(np.uint8)


def values(mantissas, exponents):
    return np.ldexp(mantissas.astype(float), exponents.astype(int).repeat(8) - 133)


def registers(machine):
    return machine.vector("x0", np.int8).tolist(), machine.vector("e0", np.uint8).tolist()


@pytest.mark.parametrize("block", [8, 16])
def test_floats_share_an_exponent_in_every_rounding_mode(block):
    rng = np.random.default_rng(block)
    machine = Machine(f"vconv.bfp16ebs{block}.fp32 ex0, dm0", "aie2p")
    ties_and_carries = rng.integers(-255, 256, 64) / 2
    ties_and_carries[[0, 16]] = 127.5, -127.5
    for mode, rounding in ROUNDINGS.items():
        for numbers in (scattered(rng, 64), scattered(rng, 64, 60), ties_and_carries, np.zeros(64)):
            numbers = numbers.astype(np.float32)
            machine.run(dm0=numbers, crRnd=mode)
            mantissas, exponents = quantised(numbers, block, rounding)
            assert registers(machine) == (mantissas.tolist(), exponents.tolist())


def test_denormals_become_zero():
    machine = Machine("vconv.bfp16ebs8.fp32 ex0, dm0", "aie2p")
    machine.run(dm0=np.full(64, -1e-39, np.float32))
    assert machine["ex0"] == 0


def test_blocks_of_eight_join_into_blocks_of_sixteen():
    mantissas, exponents = quantised(scattered(np.random.default_rng(0), 64), 8, np.trunc)
    machine = Machine("vconv.bfp16ebs16.ebs8 ex0, ex1", "aie2p")
    machine.run(x1=mantissas, e1=exponents, crRnd=12)
    expected = quantised(values(mantissas, exponents), 16, np.rint)
    assert registers(machine) == tuple(each.tolist() for each in expected)


@pytest.mark.parametrize(("b", "variant", "rows"), [("ex2", 0, 8), ("ey1", 6, 4)])
@pytest.mark.parametrize("options", [0, ZERO_ACC, SUB_PRODUCT])
def test_block_matrices_multiply_with_b_transposed(b, variant, rows, options):
    rng = np.random.default_rng(variant)
    mantissas = rng.integers(-128, 128, (3, 64), np.int8)
    exponents = rng.integers(133, 136, (3, 8), np.uint8)
    acc = rng.integers(-999, 999, 64).astype(np.float32)  # so that every sum is exact
    machine = Machine(f"vmac.f dm0, dm0, ex1, {b}, r0", "aie2p")
    for index in range(3):
        machine[f"x{index + 1}"], machine[f"e{index + 1}"] = mantissas[index], exponents[index]
    machine.run(dm0=acc, r0=configuration(2, 1, variant, 1, 1) | options)
    blocks = values(mantissas.ravel(), exponents.ravel()).reshape(-1, 8)
    product = (blocks[:rows] @ blocks[8 : 8 + 64 // rows].T).ravel()
    expected = {0: acc + product, ZERO_ACC: product, SUB_PRODUCT: acc - product}[options]
    assert (machine.vector("dm0", np.float32) == expected).all()


def test_a_zero_block_leaves_the_accumulator_whatever_its_exponent():
    acc = np.float32([1e-30, np.inf, -3.0000002, 0] * 16)
    machine = Machine("vmac.f dm0, dm0, ex1, ex1, r0", "aie2p")
    machine.run(dm0=acc, e1=np.full(8, 200, np.uint8), r0=configuration(2, 1, 0, 1, 1))
    assert (machine.vector("dm0", np.float32) == acc).all()
