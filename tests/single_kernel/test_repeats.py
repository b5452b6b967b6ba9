"""A design stays loaded on the simulator, and no call can tell that another came before it."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from aieplug import Runner
from aieplug.single_kernel import IN, Array, Footprint, Ids, Kernel, Scalar, loaded
from tests.single_kernel import kernels
from tests.single_kernel.kernels import SCALE_KERNEL, integers


@pytest.fixture(autouse=True)
def loads(monkeypatch):
    """The checks, which pytest turns on, would load the design for every run."""
    monkeypatch.setenv("AIEPLUG_CHECKS", "0")
    monkeypatch.setattr(loaded, "_idle", {})
    monkeypatch.setattr(loaded, "Runner", loads := Mock(wraps=Runner))
    return loads


def scale(factor, size=300, **options):
    source, out = integers(size, factor), np.zeros(size, np.int32)
    result = SCALE_KERNEL.run(out, source, factor, size, piece=50, length="n", **options)
    np.testing.assert_array_equal(out, source * factor)
    return result


@pytest.mark.parametrize("cores", [1, 2, 6])  # six rounds, three and one
def test_repeats_load_nothing(cores, loads, monkeypatch):
    monkeypatch.setattr(Runner, "reset", None)
    for factor in range(4):
        scale(factor, cores=cores)
    assert loads.call_count == 1


def test_a_resident_table_is_sent_again():
    byte, pair = Footprint(1, 0, 1), Footprint(1, 0, 2)
    parameters = [Array(footprint=byte), Array(False, pair), IN, Ids.FIRST, Ids.END]
    kernel = Kernel("kernel", kernels.MAPPED, [*parameters, *[Scalar()] * 4])
    out, source = np.zeros(192, np.uint8), np.zeros(193, np.uint8)
    for value in 1, 2, 3:
        kernel.run(out, source, np.full(256, value, np.uint8), 1, 0, 1, 0, size=192, piece=64)
        assert (out == value).all()


def test_every_run_has_fresh_variables_and_every_call_defined_modes():
    kernel = Kernel("kernel", kernels.STATEFUL, [Array(fills=True)])
    for _ in range(2):
        out = np.full((3, 2), -1, np.int32)
        kernel.run(out, piece=2)
        assert out.tolist() == [[1, 0], [2, 0], [3, 0]]


def test_a_log_has_its_own_runs_records():
    kernel = Kernel("kernel", kernels.PRINT)
    for number in range(3):
        assert kernel.run(number, 5).log.texts == [f"{number} and 5 more\n"]


def test_a_profile_does_not_depend_on_earlier_runs():
    first = scale(3, cores=2, profile=True).profile
    scale(3, cores=2)
    later = scale(3, cores=2, profile=True).profile
    assert (later.cycles, later.tiles[0, 2].bundles) == (first.cycles, first.tiles[0, 2].bundles)


def test_ctrl_c_changes_no_array_and_the_next_call_is_right(monkeypatch):
    scale(1, cores=2)
    run, out = Runner.run, np.zeros(300, np.int32)

    def interrupted(*arguments, **options):
        run(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Runner, "run", interrupted)
        SCALE_KERNEL.run(out, integers(300), 2, 300, piece=50, length="n", cores=2)
    assert not out.any()
    assert scale(3, cores=2).warnings == []


def test_threads_do_not_share_a_design():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda factor: scale(factor, cores=2), range(24)))


def test_only_the_latest_designs_stay_loaded():
    for rounds in range(1, 12):
        scale(2, 50 * rounds)
    assert len(loaded._idle) == 8
