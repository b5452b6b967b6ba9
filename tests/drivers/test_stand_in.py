"""The stand-in for pyxrt, used as host programs use the real one."""

import gc
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import aieplug_sim.pyxrt as xrt
from aieplug.arch.devices import NPU2
from aieplug.design.image import Image
from aieplug_sim.pyxrt import StandInWarning, scheduler
from tests import samples
from tests.samples import WORDS
from tests.simulator.debugging.programs import Example

pytestmark = pytest.mark.filterwarnings("error")

TO, FROM = list(xrt.xclBOSyncDirection)[:2]
State = xrt.ert_cmd_state
SIZE = 4 * WORDS
DATA = np.arange(1, WORDS + 1, dtype=np.int32)


@pytest.fixture
def host(tmp_path):
    """Opens a design as mlir-aie's host code does."""

    def open_design(image=None):
        path, insts = samples.save(image or samples.loopback(), tmp_path)
        device, file = xrt.device(0), xrt.xclbin(str(path))
        device.register_xclbin(file)
        context = xrt.hw_context(device, file.get_uuid())
        kernel, words = xrt.kernel(context, "MLIR_AIE"), insts.read_bytes()
        stream = xrt.bo(device, len(words), xrt.bo.cacheable, kernel.group_id(1))
        source, target = (
            xrt.bo(device, SIZE, xrt.bo.host_only, kernel.group_id(i)) for i in (3, 4)
        )
        for bo, content in (stream, words), (source, DATA):
            bo.write(content, 0)
            bo.sync(TO)
        arguments = [3, stream, len(words) // 4, source, target]
        return SimpleNamespace(**locals())

    yield open_design
    gc.collect()


def fetched(bo):
    bo.sync(FROM)
    return list(bo.read(SIZE, 0).view(np.int32))


def test_a_run_completes_and_can_start_again(host):
    h = host()
    run = h.kernel(*h.arguments)
    assert run.wait() == State.ERT_CMD_STATE_COMPLETED == 4
    assert fetched(h.target) == list(DATA)
    np.frombuffer(h.source.map(), np.int32)[:] = 5
    h.source.sync(TO, 8, 4)
    with pytest.warns(StandInWarning, match="not synced"):
        run.start()
    with pytest.raises(RuntimeError, match="bad command state"):
        run.start()
    run.wait2()
    assert fetched(h.target) == [1, 5, 5, *DATA[3:]]


def test_a_missing_sync_gives_stale_data_and_names_the_buffer(host):
    h = host()
    h.source.write(-DATA, 0)
    with pytest.warns(StandInWarning, match=r"argument 3 \(bo0\).*test_stand_in.py.*not synced to"):
        h.kernel(*h.arguments).wait()
    with pytest.warns(StandInWarning, match=r"argument 4 \(bo1\).*without a sync from"):
        assert not h.target.read(SIZE, 0).any()
    assert fetched(h.target) == list(DATA)


def test_a_mapped_output_that_is_never_synced_is_reported_at_its_end(host):
    h = host()
    view = h.target.map()
    h.kernel(*h.arguments).wait()
    assert not any(view)
    with pytest.warns(StandInWarning, match=r"bo1.*never synced from the device"):
        del h
        gc.collect()


def test_a_sync_in_the_wrong_direction_is_reported(host):
    h = host()
    h.kernel(*h.arguments).wait()
    h.target.sync(TO)  # as a loop does before each run, which is no mistake
    h.kernel(*h.arguments).wait()
    assert fetched(h.target) == list(DATA)
    h.source.write(-DATA, 0)
    h.source.sync(TO)
    h.kernel(*h.arguments).wait()
    h.target.sync(TO)
    with pytest.warns(StandInWarning, match=r"bo1.*to the device instead of from it"):
        assert list(h.target.read(SIZE, 0).view(np.int32)) == list(DATA)


def test_the_stream_is_read_from_its_buffer_at_each_run(host):
    h, shorter = host(), Image()
    h.kernel(*h.arguments).wait()
    h.target.write(0 * DATA, 0)
    h.target.sync(TO)
    h.stream.write(shorter.instructions(), 0)
    h.stream.sync(TO)
    assert h.kernel(*h.arguments).wait() == State.ERT_CMD_STATE_COMPLETED
    assert not any(fetched(h.target))


def test_a_buffer_in_the_wrong_bank_is_cloned(host):
    h = host()
    target = xrt.bo(h.device, SIZE, xrt.bo.host_only, h.kernel.group_id(1))
    with pytest.warns(StandInWarning, match="is in bank 1"):
        h.kernel(*h.arguments[:4], target).wait()
    assert not any(fetched(target))


@pytest.mark.parametrize(
    ("index", "value", "complaint"),
    [
        (0, 9, "the opcode is 9"),
        (0, 2, "must follow two words"),
        (0, 1, "does not run a stream in format txn"),
        (1, 0, "no instruction buffer"),
        (2, 0, "count of instructions is 0"),
        (4, 0, "buffer 1"),
    ],
)
def test_a_bad_command_ends_in_the_error_state(host, index, value, complaint):
    h = host()
    h.arguments[index] = value
    run = h.kernel(*h.arguments)
    with pytest.warns(StandInWarning, match=complaint):
        assert run.wait() == State.ERT_CMD_STATE_ERROR
    with pytest.raises(RuntimeError, match="ERT_CMD_STATE_ERROR"):
        run.wait2()


def test_a_run_does_not_keep_its_buffers_alive(host):
    h = host()
    run = xrt.run(h.kernel)
    for index, value in enumerate(h.arguments[:4]):
        run.set_arg(index, value)
    run.set_arg(4, xrt.ext.bo(h.device, SIZE))
    run.start()
    with pytest.warns(StandInWarning, match="was freed"):
        assert run.wait() == State.ERT_CMD_STATE_ERROR


def test_dropped_arguments_and_dropped_runs_are_reported(host):
    h = host()
    with pytest.warns(StandInWarning, match="drops argument 5"):
        h.kernel(*h.arguments, 1 << 31).wait()
    with pytest.warns(StandInWarning, match="abort the process"):
        h.kernel(*h.arguments)
    h.kernel(*h.arguments).wait()


def test_the_two_time_outs_differ_in_state(host, monkeypatch):
    monkeypatch.setattr(scheduler, "WATCHDOG_SECONDS", 1e6)
    h = host(samples.spinning())
    run, queued = h.kernel(*h.arguments), h.kernel(*h.arguments)
    assert run.wait(1) == State.ERT_CMD_STATE_TIMEOUT
    assert run.state() == State.ERT_CMD_STATE_SUBMITTED
    monkeypatch.setattr(scheduler, "WATCHDOG_SECONDS", 0)
    with pytest.warns(StandInWarning, match="watchdog"):
        assert run.wait() == run.state() == State.ERT_CMD_STATE_TIMEOUT
    assert queued.wait() == State.ERT_CMD_STATE_ABORT


def test_a_runlist_runs_in_order_and_stops_at_a_failure(host):
    h = host()
    last = xrt.ext.bo(h.context, SIZE)
    runs, batch = [xrt.run(h.kernel), xrt.run(h.kernel)], xrt.runlist(h.context)
    for run, buffers in zip(runs, [(h.source, h.target), (h.target, last)], strict=True):
        for index, value in enumerate([*h.arguments[:3], *buffers]):
            run.set_arg(index, value)
        batch.add(run)
    with pytest.raises(RuntimeError, match="belongs to a runlist"):
        runs[0].start()
    batch.execute()
    batch.wait()
    assert fetched(last) == list(DATA)
    runs[0].set_arg(0, 9)
    batch.execute()
    with pytest.warns(StandInWarning), pytest.raises(RuntimeError, match="runlist failed"):
        batch.wait()
    assert runs[1].state() == State.ERT_CMD_STATE_ABORT


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda h: xrt.xclbin(h.path)),
        (TypeError, lambda h: xrt.run(h.kernel).set_arg(0, None)),
        (TypeError, lambda h: xrt.run(h.kernel).set_arg(0, 1.0)),
        (TypeError, lambda h: xrt.run(h.kernel).set_arg(0, 1 << 31)),
        (TypeError, lambda h: xrt.run(h.kernel).wait(0.5)),
        (TypeError, lambda h: xrt.run(h.kernel).wait2(5)),
        (TypeError, lambda h: xrt.runlist(h.context).wait(5)),
        (TypeError, lambda h: h.source.sync(0)),
        (TypeError, lambda h: h.source.write(DATA)),
        (TypeError, lambda h: h.source.write([1], 0)),
        (TypeError, lambda h: h.source.read(size=4, skip=0)),
        (TypeError, lambda h: xrt.bo(h.device, 4, 1 << 29, 0)),
        (TypeError, lambda h: h.file.get_axlf()),
        (IndexError, lambda h: xrt.run(h.kernel).set_arg(8, h.source)),
        (RuntimeError, lambda h: xrt.xclbin(str(h.insts))),
        (RuntimeError, lambda h: xrt.elf(str(h.path))),
        (RuntimeError, lambda h: xrt.device(1)),
        (RuntimeError, lambda h: xrt.run().start()),
        (RuntimeError, lambda h: xrt.kernel(h.context, "other")),
        (RuntimeError, lambda h: xrt.ext.kernel(h.context, "MLIR_AIE")),
        (RuntimeError, lambda h: xrt.hw_context(h.device, xrt.uuid("1" * 32))),
        (RuntimeError, lambda h: xrt.bo(h.device, 4, xrt.bo.normal, 0)),
        (RuntimeError, lambda h: xrt.bo(h.device, 64 << 20, xrt.bo.cacheable, 1)),
        (RuntimeError, lambda h: xrt.bo(h.source, SIZE, 4)),
        (RuntimeError, lambda h: h.source.write(DATA, 1)),
        (RuntimeError, lambda h: h.source.read(SIZE, 1)),
        (RuntimeError, lambda h: h.source.sync(TO, SIZE, 1)),
    ],
)
def test_it_refuses_what_pyxrt_refuses(host, error, call):
    h = host()
    with pytest.raises(error):
        call(h)


def test_an_xclbin_reads_as_in_real_pyxrt(corpus):
    """The values are those that pyxrt 2.25 gave."""
    file = xrt.xclbin(str(next(corpus("npu1/riallto_edge_detect_720p").glob("*.xclbin"))))
    assert file.get_uuid().to_string() == "69028074-bd7b-94a0-4fce-bfeece646ff7"
    kernels = [(each.get_name(), each.get_num_args()) for each in file.get_kernels()]
    assert kernels == [("vadd", 4), ("edge_detect_720p", 5)]
    assert [each.get_tag() for each in file.get_mems()] == ["HOST", "SRAM"]


def aieplug_exec(folder, *arguments):
    command = [sys.executable, "-m", "aieplug", "exec", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_exec_serves_a_program_its_packages_and_its_children(tmp_path):
    (tmp_path / "design.elf").write_bytes(Image(device=NPU2).full_elf())
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor/__init__.py").write_text("from .pyxrt import device, xrt_info_device")
    (tmp_path / "host.py").write_text(
        "import json, subprocess, sys, vendor\n"
        "code = 'import pyxrt; print(pyxrt.enumerate_devices())'\n"
        "child = subprocess.check_output([sys.executable, '-c', code], text=True)\n"
        "name = vendor.device(0).get_info(vendor.xrt_info_device.name)\n"
        "print(json.dumps([__name__, sys.argv[1:], name, child]))\n"
        "sys.exit(3)\n"
    )
    done = aieplug_exec(tmp_path, "host.py", "-m", "--help", "design.elf")
    assert done.returncode == 3, done.stderr
    assert json.loads(done.stdout) == [
        "__main__",
        ["-m", "--help", "design.elf"],
        "RyzenAI-npu4",
        "1\n",
    ]


def test_exec_checks_kernels_unless_told_not_to(tmp_path):
    samples.save(Example("padda [p1], #16", "vst wl0, [p1, #0]").image, tmp_path)
    run = "-m", "aieplug", "run", "design.xclbin", "--insts=insts.bin", "zeros", "--backend=xrt"
    assert "misaligned vector store" in aieplug_exec(tmp_path, *run).stderr
    unchecked = aieplug_exec(tmp_path, "--no-checks", *run)
    assert (unchecked.returncode, unchecked.stderr) == (0, "")


def test_exec_shows_a_programs_failure_as_python_does(tmp_path):
    (tmp_path / "host.py").write_text("open('absent')")
    done = aieplug_exec(tmp_path, "-m", "host")
    assert done.returncode == 1
    assert "FileNotFoundError" in done.stderr and "exec_command" not in done.stderr
    assert "there is no file 'other.py'" in aieplug_exec(tmp_path, "other.py").stderr
