import pytest

from tests import samples
from tests.log.tile import logging_design

BACKENDS = """
import os, time
from aieplug import DeviceError
from aieplug.backend import Backend, Outcome, Session

class Bench(Backend, Session):
    name = "bench"
    def devices(self, options): return ("npu1",)
    def open(self, design, options):
        self.options = options
        return self
    def run(self, launch):
        os.mkdir("busy")  # fails if another worker is on the board
        time.sleep(0.1)
        os.rmdir("busy")
        return Outcome(warnings=["misaligned"] * self.options.checks)
    def reset(self): pass
    def close(self): print("closed")

class Absent(Bench):
    def devices(self, options): raise DeviceError("no board is attached")
"""

COPY = """
import numpy as np, pytest
from aieplug.design.image import Image
image = Image()
image.stream.write((0, 2), 0x400, 1)
FILES = image.xclbin(), image.instructions()
"""


@pytest.fixture
def project(pytester, monkeypatch):
    """Runs pytest on some tests, in a project that has two backends of its own."""
    pytester.makeconftest('pytest_plugins = ["aieplug.pytest_plugin"]')
    pytester.makepyfile(boards=BACKENDS)
    info = pytester.mkdir("boards-1.dist-info")
    (info / "METADATA").write_text("Name: boards\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[aieplug.backends]\nbench = boards:Bench\nabsent = boards:Absent\n"
    )
    monkeypatch.setenv("AIEPLUG_BACKEND", "sim")

    def run(tests, *arguments):
        pytester.makepyfile(test_it=COPY + tests)
        return pytester.runpytest_subprocess(*arguments)

    return run


def test_one_line_turns_the_plugin_on(project):
    result = project("def test_it(backend): assert backend == 'sim'")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["aieplug backend: sim"])
    result = project("", "--backend=abacus")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*there is no backend 'abacus'*"])


def test_another_project_keeps_its_own_option(pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--backend')")
    pytester.makepyfile("def test_it(pytestconfig): assert pytestconfig.option.backend == 'gpu'")
    pytester.runpytest_subprocess("--backend=gpu").assert_outcomes(passed=1)


def test_all_runs_on_every_backend_and_a_missing_board_fails(project):
    result = project("def test_it(backend): pass\ndef test_plain(): pass", "--backend=all", "-v")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert "skipped" not in result.parseoutcomes()
    result.stdout.fnmatch_lines_random(
        [
            "aieplug backend: absent, bench, sim, xrt",
            "*test_it?absent? ERROR*",
            "*test_it?bench? PASSED*",
            "*test_it?sim? PASSED*",
            "*test_plain PASSED*",
            "backend 'absent' cannot run tests: no board is attached",
        ]
    )


def test_a_runner_that_names_no_backend_follows_the_option(project):
    tests = """
import aieplug
def test_plain(): assert aieplug.Runner(*FILES).backend == "bench"
def test_each(backend): assert aieplug.Runner(*FILES).backend == backend
"""
    project(tests, "--backend=bench").assert_outcomes(passed=2)
    project(tests, "--backend=sim,bench", "-k", "each").assert_outcomes(passed=2)


def test_the_marker_says_what_is_missing(project):
    tests = """
@pytest.mark.aie(board=True)
def test_board(backend): assert backend == "bench"
@pytest.mark.aie(device="npu2")
def test_device(backend): assert backend == "sim"
@pytest.mark.aie(device="npu3")
def test_mistake(): pass
@pytest.mark.parametrize("backend", ["sim"])
def test_own_choice(backend): assert backend == "sim"
"""
    result = project(tests, "--backend=sim,bench", "-rs", "--strict-markers")
    result.assert_outcomes(passed=3, skipped=2, errors=1)
    result.stdout.fnmatch_lines_random(
        ["*needs a board, and*", "*needs npu2, and backend bench has npu1", "*no device 'npu3'*"]
    )


def test_open_runner_checks_warns_and_closes(project):
    tests = "def test_it(open_runner): assert not open_runner(*FILES).run().warnings"
    result = project(tests, "--backend=bench", "-s")
    result.stdout.fnmatch_lines(
        ["*closed", "*- Kernel warnings -*", "misaligned", "*test_it.py*KernelWarning: misaligned"]
    )
    project(tests, "--backend=bench", "--no-kernel-checks").assert_outcomes(passed=1)


def test_a_kernels_warning_points_at_the_test(project):
    tests = """
import aieplug, numpy as np
@aieplug.kernel
def chatter(x: aieplug.In[np.int32]):
    for each in x: aieplug.printf("%d", each)
def test_it(): chatter.run(np.ones(99, np.int32), log_size=64)
"""
    project(tests, "--backend=sim").stdout.fnmatch_lines(["*test_it.py*KernelWarning: *log*"])


def test_checks_are_on_for_a_runner_made_without_a_fixture(project):
    tests = """
import aieplug
def test_it(): assert aieplug.Runner(*FILES).run().warnings == ["misaligned"]
"""
    project(tests, "--backend=bench").assert_outcomes(passed=1)
    project(tests, "--backend=bench", "--no-kernel-checks").assert_outcomes(failed=1)


def test_workers_take_turns_on_a_board(project):
    tests = """
@pytest.mark.parametrize("n", range(6))
def test_it(open_runner, n): assert open_runner(*FILES).run().backend == "bench"
"""
    project(tests, "--backend=bench", "-n2").assert_outcomes(passed=6)


def test_a_cache_that_cannot_hold_the_boards_lock_is_named(project, pytester, monkeypatch):
    monkeypatch.setenv("AIEPLUG_CACHE", str(pytester.makefile(".txt", "a file") / "cache"))
    result = project("def test_it(backend): pass", "--backend=bench")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*set AIEPLUG_CACHE to a folder that you can write"])


def test_a_failure_shows_the_kernel_log(project, pytester):
    image = logging_design(stuck_in=3)
    samples.save(image, pytester.path)
    tests = """
import aieplug
def test_it(backend):
    log = np.zeros(128, np.int32)
    runner = aieplug.Runner("design.xclbin", "insts.bin", backend=backend)
    runner.run(log, log=log)
    runner.run(log, log=log)
def test_quiet(): assert False
"""
    result = project(tests)
    result.stdout.fnmatch_lines(["*- Kernel log -*", "(0, 2) low 0 *", "(0, 2) low 7 *"])
    assert result.stdout.str().count("Kernel log") == 1
