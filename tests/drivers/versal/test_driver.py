"""The driver, on a stand-in for XRT's library that is built from C."""

import ctypes
import gc
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from aieplug import DeviceError, Runner, Timeout, UsageError
from aieplug.formats.code.elf import write_elf
from tests.drivers.versal import design
from tests.log.buffers import Program, buffer, pack


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the stand-in for XRT's library needs Linux and a C compiler")
    path = tmp_path_factory.mktemp("xrt") / "libxrt_coreutil.so.2"
    source = Path(__file__).with_name("libxrt.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source], check=True)
    return path


@pytest.fixture
def variable(built, tmp_path, monkeypatch):
    """Installs a fresh copy of the library, and gives its variables by name."""
    (tmp_path / "lib").mkdir()
    library = ctypes.CDLL(str(shutil.copy(built, tmp_path / "lib")))
    monkeypatch.setenv("XILINX_XRT", str(tmp_path))
    return lambda name: ctypes.c_int.in_dll(library, name)


@pytest.fixture
def runner(variable):
    with Runner(design.xclbin(), backend="xrt") as runner:
        runner.timeout = 10
        yield runner


def words(count=8):
    return np.arange(1, count + 1, dtype=np.int32)


def test_a_graph_from_start_to_end_leaves_nothing_open(runner, variable):
    graph, out = runner.graph("g"), np.zeros(16, np.int32)
    assert runner.graph() is graph
    graph.set("gain", np.int32(-3))
    graph.send("in", words())
    graph.receive("gm1", out[::2])
    graph.run(2)
    result = graph.wait()
    assert (result.backend, result.log) == ("xrt", [])
    assert out.reshape(8, 2).tolist() == [[-3 * n, 0] for n in range(1, 9)]
    assert graph.get("g.k.inout[0]", np.int32).tolist() == [-108]
    assert graph.timestamp() == (1 << 40) + 8
    graph.end()
    with pytest.raises(DeviceError, match=r"could not run graph 'g' \(xrtGraphRun: Invalid arg"):
        graph.run(1)
    runner.close()
    gc.collect()
    assert variable("open_handles").value == 0
    with pytest.raises(UsageError, match="closed"):
        graph.timestamp()


def test_an_endless_graph_on_device_memory(runner, variable):
    graph, data = runner.graph(), runner.buffer((3, 4), np.int32)
    data[0] = words(4)
    graph.set("gain", np.array([2], ">i4"))
    graph.run()
    for row, cycles in enumerate([None, 1 << 32]):
        graph.suspend(cycles)
        graph.send("in", data[row])
        graph.receive("out", data[row + 1])
        graph.resume()
        graph.wait_transfers()
    with pytest.raises(Timeout, match=r"could not finish graph 'g' within 0\.01 s"):
        graph.end(timeout=0.01)
    graph.end(cycles=100)
    runner.close()
    assert data[2].tolist() == [4, 8, 12, 16]
    assert variable("buffers_made").value == variable("open_handles").value == 1


def test_a_wait_that_timed_out_can_be_taken_up_again(runner):
    graph, out = runner.graph(), words(4) * 0
    graph.receive("out", out)
    graph.run(1)
    with pytest.raises(Timeout):
        graph.wait(timeout=0.01)
    graph.send("in", words(4))
    graph.wait()
    assert out.tolist() == [1, 2, 3, 4]


def test_a_transfer_that_never_ends_keeps_its_handles(runner, variable):
    graph = runner.graph()
    graph.receive("out", words())
    with pytest.raises(Timeout, match=r"transfers on port 'g\.out'"):
        graph.wait_transfers(timeout=0.01)
    with pytest.raises(DeviceError, match="has not returned from an earlier call"):
        graph.run(1)
    runner.close()
    assert variable("open_handles").value == 3
    variable("unblock").value = 1


def test_a_pl_kernel_takes_arrays_and_each_kind_of_number(runner, variable):
    source, out = runner.buffer(8, np.int32), runner.buffer(8, np.int32)
    source[:] = words() * 2
    run = runner.pl_kernel("scale").start(source, out, 6, 1.5, 7 << 32)
    assert run.wait().backend == run.wait().backend == "xrt"
    assert out.tolist() == [10, 13, 16, 19, 22, 25, 0, 0]
    assert variable("buffers_made").value == 3  # only the output is in the wrong bank


def test_a_pl_kernel_that_fails_or_never_ends(runner):
    kernel = runner.pl_kernel("scale_0")
    with pytest.raises(DeviceError, match="'scale_0' failed, in XRT's state 'error'"):
        kernel.start(words(), words(), -2, 1, 0).wait()
    with pytest.raises(Timeout):
        kernel.start(words(), words(), -1, 1, 0).wait(timeout=0.01)
    with pytest.raises(UsageError, match="under way"):
        runner.reset()


def test_a_log_from_a_port_and_from_a_buffer(variable):
    program = Program()
    sent = np.frombuffer(pack(buffer(program.record("x=%d", -5), tile=(6, 3))), np.int32)
    elf, log = write_elf(program.elf()), np.zeros_like(sent)
    with Runner(design.xclbin(), elfs=[elf], backend="xrt") as runner:
        graph = runner.graph()
        graph.send("text", sent)
        graph.receive("log", log)
        assert str(graph.wait(log=log).log) == "(6, 3) x=-5"
        log[:] = 0
        run = runner.pl_kernel().start(sent, log, len(log), 1, 0)
        assert str(run.wait(log=log, elf=elf).log) == "(6, 3) x=-5"


def test_counters(runner, variable):
    with (
        runner.counter("start_to_bytes", "out", size=64) as cycles,
        runner.counter("start_difference", "in", "out") as latency,
    ):
        assert (cycles(), latency()) == ((1 << 32) + 64, 2 << 32)
    assert variable("open_handles").value == 1
    with pytest.raises(UsageError, match="has stopped"):
        cycles()


def test_reset_loads_again(runner):
    old = runner.graph()
    old.end()
    runner.reset()
    runner.graph().run(1)
    with pytest.raises(UsageError, match="has been reset"):
        old.run(1)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda r: r.run(words()), r"runner\.graph\(\)"),
        (lambda r: r.graph("h"), "no graph 'h'; the design has 'g'"),
        (lambda r: r.graph().run(1 << 32), "iterations takes 1 to"),
        (lambda r: r.graph().set("gain", 3), "4 bytes of a NumPy type"),
        (lambda r: r.graph().set("gain", np.int16(3)), "4 bytes, not 2"),
        (lambda r: r.graph().set("total", np.int32(3)), "can only be read"),
        (lambda r: r.graph().get("total", np.int64), "has 4 bytes"),
        (lambda r: r.graph().send("out", words()), "is an output"),
        (lambda r: r.graph().send("pl", words()), "is a PLIO"),
        (lambda r: r.graph().send("in", np.zeros(3, np.int16)), "whole 32-bit words"),
        (lambda r: r.graph().send("in", words(0)), "empty"),
        (lambda r: r.graph().receive("out", np.frombuffer(bytes(8))), "read-only"),
        (lambda r: r.graph().wait(log=words()), "core's ELF file"),
        (lambda r: r.graph().wait(timeout=0), "positive number"),
        (lambda r: r.pl_kernel().start(1), r"takes 5 arguments \(from, to, count"),
        (lambda r: r.pl_kernel().start(1, 2, 3, 4, 5), "'from'.* takes a NumPy array"),
        (lambda r: r.pl_kernel().start(words(), words(), 1 << 32, 1, 0), "'count'.* takes -2147"),
        (lambda r: r.counter("start_to_bytes", "in").__enter__(), "size of counter"),
        (lambda r: r.counter("speed", "in").__enter__(), "no counter 'speed'"),
    ],
)
def test_mistakes_never_reach_xrt(runner, mistake, complaint):
    with pytest.raises(UsageError, match=complaint):
        mistake(runner)


@pytest.mark.parametrize(("index", "complaint"), [(1, "No such device"), (9, "XRT crashes")])
def test_a_device_that_does_not_open(variable, tmp_path, monkeypatch, index, complaint):
    (tmp_path / "pyproject.toml").write_text(f"[tool.aieplug]\ndevice_index = {index}")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DeviceError, match=complaint):
        Runner(design.xclbin(), backend="xrt")
