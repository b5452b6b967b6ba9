"""The timing model against a Phoenix NPU's trace, and its effect on results."""

import numpy as np
import pytest

from aieplug_sim.core.meter import Tracing
from aieplug_sim.fabric import machine
from tests.corpus.cases import Case
from tests.simulator.timing.matmul import recorded_and_simulated


def test_the_matmul_keeps_time_with_silicon(corpus):
    silicon, simulator = recorded_and_simulated(corpus)
    assert np.median(simulator[:, 0]) == pytest.approx(np.median(silicon[:, 0]), rel=0.02)
    multiplies = silicon[:, 0] > 1000
    np.testing.assert_allclose(simulator[multiplies, 0], silicon[multiplies, 0], rtol=0.025)
    assert np.array_equal(simulator @ [1, -1], silicon @ [1, -1])  # without their stalls
    assert simulator[:, 1].sum() == pytest.approx(silicon[:, 1].sum(), rel=0.2)
    assert np.corrcoef(simulator[:, 1], silicon[:, 1])[0, 1] > 0.9


@pytest.mark.parametrize(
    "name", ["npu1/matmul_i8_traced", "npu1/conv1x1_cascade_i8", "npu2/reconfigure_full_elf"]
)
def test_profiling_changes_no_byte(corpus, name):
    case = Case(name, corpus(name))
    plain, profiled = (case.buffers(np.random.default_rng(0)) for _ in range(2))
    for buffers in plain, profiled:
        with case.runner("sim") as runner:
            profile = runner.run(*buffers, profile=buffers is profiled).profile
    assert [each.tobytes() for each in plain] == [each.tobytes() for each in profiled]
    for tile in profile.tiles.values():
        assert sum(sum(each.executions.values()) for each in tile.programs) == (tile.bundles or 0)


def test_remembered_stalls_equal_those_worked_out_afresh(corpus, monkeypatch):
    name = "npu1/riallto_color_threshold_v1_720p"
    case = Case(name, corpus(name))

    def stalls():
        with case.runner("sim") as runner:
            profile = runner.run(*case.buffers(np.random.default_rng(0)), profile=True).profile
        (program,) = profile.tiles[0, 2].programs
        return profile.cycles, dict(program.stalls["memory"])

    remembered = stalls()
    monkeypatch.setattr(machine, "Metering", Tracing)  # whose logs are never remembered
    assert sum(remembered[1].values()) > 100_000
    assert remembered == stalls()
