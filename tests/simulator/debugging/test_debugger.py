"""Breakpoints, stepping and inspection."""

import time

import numpy as np
import pytest

import aieplug
from aieplug_sim import Debugger
from tests.corpus.cases import Case
from tests.simulator.debugging.programs import DATA, Example
from tests.simulator.fabric.rig import CORE, zeros


@pytest.fixture(params=[False, True], ids=["plain", "checked"])
def debugger(request):
    """The run releases lock 1; then `kernel` adds the table's words to r4, three times."""
    kernel = ["lda r0, [p0], #4", "here: add r4, r4, r0", "st r4, [p1, #0]", "ret lr"]
    wait = "vlda wl0, [p0, #0]", "movxm r1, #-1", "acq #49, r1"
    example = Example(*wait, *["jl #kernel"] * 3, kernel=kernel)
    stream = example.image.stream
    collecting, stream.commands = stream.commands, []
    stream.lock(CORE, 1, 3)
    stream.commands += collecting
    with example.runner(checks=request.param) as runner, Debugger(runner) as debugger:
        debugger.labels = example.labels
        yield debugger


def test_a_breakpoint_is_met_each_time(debugger):
    core, out = debugger[CORE], zeros(16)
    assert core.break_at("kernel") == debugger.labels["kernel"]
    stopped, sums = debugger.run(out), []
    while stopped:
        assert stopped is core and core.function == "kernel" and core.locks[1] == 2
        sums.append((core.registers["r4"], core.read("result", np.int32)[0]))
        stopped = debugger.resume()
    assert sums == [(0, 0), (1, 1), (3, 3)]
    assert out[0] == 6 and debugger.result.warnings == []


def test_stepping_shows_a_load_landing_seven_bundles_later(debugger):
    core = debugger[CORE]
    core.break_at("kernel")
    debugger.run(zeros(16))
    assert core.bundle == "lda r0, [p0], #4"
    assert [core.step().registers["r0"] for _ in range(8)] == [0] * 6 + [1] * 2
    assert repr(core.step(2)) == f"core (0, 2) in kernel at {debugger.labels['here']:#x}"
    core.clear_breakpoints()
    assert debugger.resume() is None


def test_memory_and_vectors(debugger):
    core = debugger[CORE]
    assert np.array_equal(core.vector("wl0", np.int32), DATA[:8])
    for where in "table", 0x71000, 0x1000:
        assert np.array_equal(core.read(where, np.int32, DATA.size), DATA)


def test_a_reset_reaches_start_up_code(debugger):
    core = debugger[CORE]
    core.break_at("main")
    assert debugger.reset().pc == 0 and core.step().registers["sp"] == 0x70000
    assert debugger.resume() is None


def test_time_stands_still_at_a_breakpoint(debugger, monkeypatch):
    debugger[CORE].break_at("kernel")
    debugger.run(zeros(16), timeout=100)
    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 1000)
    debugger[CORE].clear_breakpoints()
    assert debugger.resume() is None


def test_the_runner_outlives_an_abandoned_run(debugger):
    debugger[CORE].break_at("kernel")
    debugger.run(out := zeros(16))
    debugger.close()
    assert "loaded again" in debugger.runner.run(out).warnings[0] and out[0] == 6


def test_a_hang_reaches_the_caller(debugger):
    debugger.run(zeros(16))
    with pytest.raises(aieplug.Hang):
        debugger.run(zeros(16))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda debugger: debugger[CORE].break_at("absent"), "no symbol 'absent'"),
        (lambda debugger: debugger[CORE].break_at(2), "no bundle .* begins at 0x2"),
        (lambda debugger: debugger[CORE].read(0x7FFFF, np.int32), "outside the memory"),
        (lambda debugger: debugger[CORE].step(), "is not stopped"),
        (lambda debugger: debugger[0, 1].pc, "has no core"),
        (lambda debugger: debugger[7, 2], "there is no tile"),
        (lambda debugger: debugger.resume(), "no core is stopped"),
    ],
)
def test_mistakes_are_named(debugger, action, message):
    with pytest.raises(aieplug.Error, match=message):
        action(debugger)


def test_stepping_through_a_real_kernel_changes_nothing(corpus):
    case = Case("npu1/matmul_i16_1core", corpus("npu1/matmul_i16_1core"))
    buffers = case.buffers(np.random.default_rng(0))
    expected = case.expected([buffer.copy() for buffer in buffers])
    with case.runner("sim") as runner, Debugger(runner) as debugger:
        core = debugger[CORE]
        core.break_at(core.pc)
        debugger.run(*buffers).step(150)
        core.clear_breakpoints()
        assert debugger.resume() is None
    case.check(buffers, expected)


def test_only_a_runner_can_be_debugged():
    with pytest.raises(aieplug.UsageError, match="takes a Runner"):
        Debugger(object())
