import ml_dtypes
import numpy as np
import pytest

from tests.simulator.core.harness import Machine
from tests.simulator.core.semantics.floats import bfloats


def applied(mnemonic, numbers):
    machine, results = Machine(f"{mnemonic} wl0, bmll0", "aie2p"), []
    for lanes in np.resize(np.float32(numbers), (-(-len(numbers) // 16), 16)):
        results += machine.run(bmll0=lanes).vector("wl0", ml_dtypes.bfloat16).tolist()
    [(warning, _)] = machine.core.take_warnings()
    assert "unpublished" in warning
    return np.array(results[: len(numbers)], float)


def test_exp2_is_exact_at_whole_powers_and_linear_between():
    powers = np.arange(0, 16, 1 / 16)
    assert (applied("vexp2", powers) == np.exp2(powers // 1) * (1 + powers % 1)).all()


def test_exp2_of_a_negative_number_is_one_step_low():
    assert list(applied("vexp2", [-1, -0.5, -1e-9, -0.0])) == [255 / 512, 191 / 256, 255 / 256, 1]


def test_exp2_at_the_ends_of_its_range():
    numbers = [-126, -130, -135, -3e38, -np.inf, 127, 128, np.inf, np.nan]
    expected = [127 * 2.0**-133, 2.0**-130, 0, 0, 0, 2.0**127, np.inf, np.inf, np.nan]
    np.testing.assert_array_equal(applied("vexp2", numbers), expected)


def test_tanh_has_the_shape_measured_on_silicon():
    x = bfloats(np.linspace(-4, 4, 1024)).astype(float)
    y, size = applied("vtanh", x), abs(x)
    assert (y == x)[size <= 0.5].all()
    assert (y == bfloats(np.tanh(x)))[(size >= 0.8) & (size < 3)].all()
    assert (y == np.sign(x))[size >= 3].all()
    assert (np.diff(y) >= 0).all()


@pytest.mark.parametrize(
    ("mnemonic", "function"),
    [("inv", np.reciprocal), ("sqrt", np.sqrt), ("invsqrt", lambda x: x**-0.5)],
)
def test_scalar_functions_round_correctly_and_warn(mnemonic, function):
    machine = Machine(f"{mnemonic} r0, r1", "aie2p")
    numbers = [*np.exp(np.random.default_rng(0).uniform(-80, 80, 50)), 0, np.inf, np.nan, -4]
    for number in np.float32(numbers).reshape(-1, 1):
        with np.errstate(all="ignore"):
            expected = function(number.astype(float)).astype(np.float32)
        np.testing.assert_array_equal(machine.run(r1=number).vector("r0", np.float32), expected)
    [(warning, _)] = machine.core.take_warnings()
    assert mnemonic in warning


@pytest.mark.parametrize("shift", [-32, -3, 0, 7, 31])
def test_fixed_point_goes_to_float_and_back(shift):
    machine = Machine("mov r0, r1.fx2flt, s2\nmov r2, r3.flt2fx, s3", "aie2p")
    for number in (0, 1, -77, 2**24 + 1, -(2**31), 2**31 - 1):
        scaled = np.float32([number * 2.0**-shift])
        machine.run(r1=np.int32([number]), r3=scaled, s2=shift % 64, s3=shift % 64)
        assert machine.vector("r0", np.float32) == scaled
        assert machine.vector("r2", np.int32) == min(int(np.float32(number)), 2**31 - 1)


def test_a_function_converts_on_its_way_in_and_out():
    machine = Machine("sqrt r0.flt2fx, s3, r1.fx2flt, s2", "aie2p").run(r1=100, s2=4, s3=8)
    assert machine["r0"] == 2.5 * 256
