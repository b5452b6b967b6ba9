"""The NPU driver, over the stand-in."""

import gc
import struct
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aieplug import DesignError, DeviceError, Hang, Runner, Timeout, UsageError
from aieplug.arch.devices import NPU1, NPU2
from aieplug.backend import Options, load_backend
from aieplug.design.image import S2MM
from aieplug.drivers.npu import binding, unfinished
from aieplug.drivers.stand_in import installed
from aieplug.formats.code.elf_tables import RawSection, SectionKind, write_sections
from aieplug.formats.containers.xclbin import write_xclbin
from aieplug.formats.design import load_design
from aieplug_sim.pyxrt import scheduler
from tests import samples
from tests.corpus.cases import Case
from tests.samples import WORDS, loopback

# The stand-in warns of every missing sync, wrong bank and dropped run.
pytestmark = pytest.mark.filterwarnings("error", "ignore::aieplug.pytest_plugin.KernelWarning")


@pytest.fixture(autouse=True)
def xrt():
    with installed() as module:
        yield module
    gc.collect()  # a failure's traceback holds one of the six contexts


@pytest.fixture
def arguments(xrt, monkeypatch):
    """What the driver has passed to the kernel, by index."""
    passed, set_arg = {}, xrt.run.set_arg

    def record(run, index, value):
        passed[index] = value
        set_arg(run, index, value)

    monkeypatch.setattr(xrt.run, "set_arg", record)
    return passed


def on_board(image):
    return Runner(image.xclbin(), image.instructions(), backend="xrt")


def check_copies(runner, count=2):
    for start in (1, 100):
        arrays = [np.zeros(WORDS, np.int32) for _ in range(count)]
        arrays[0][:] = range(start, start + WORDS)
        runner.run(*arrays)
        assert list(arrays[-1]) == list(range(start, start + WORDS))


FLOWS = {
    "transaction": lambda image: (image.xclbin(), image.instructions()),
    "transaction 1.0": lambda image: (image.xclbin(), image.instructions("txn-1.0")),
    "instruction ELF": lambda image: (image.xclbin(), image.instruction_elf()),
    "full ELF": lambda image: (image.full_elf(),),
    "PDI": lambda image: (image.pdi(), image.instructions()),
    "PDI and ELF": lambda image: (image.pdi(), image.instruction_elf()),
}


@pytest.mark.parametrize("device", [NPU1, NPU2], ids=["npu1", "npu2"])
@pytest.mark.parametrize("flow", FLOWS)
def test_each_flow_runs_and_resets(flow, device):
    with Runner(*FLOWS[flow](loopback(device=device)), backend="xrt") as runner:
        check_copies(runner)
        runner.reset()
        check_copies(runner)


def test_an_instruction_elf_is_left_to_xrt(arguments):
    with Runner(*FLOWS["instruction ELF"](loopback()), backend="xrt") as runner:
        check_copies(runner)
    assert [arguments[index] for index in range(3)] == [3, 0, 0]


def test_an_old_pyxrt_gets_an_instruction_buffer_and_refuses_a_full_elf(xrt, monkeypatch):
    monkeypatch.delattr(xrt, "ext")
    with Runner(*FLOWS["instruction ELF"](loopback()), backend="xrt") as runner:
        check_copies(runner)
    with pytest.raises(DeviceError, match=r"needs the pyxrt of XRT 2\.21\.75"):
        Runner(loopback(device=NPU2).full_elf(), backend="xrt")


def test_a_riallto_application_has_no_opcode_and_takes_parameters(tmp_path, arguments):
    out, path = np.zeros(3, np.int32), samples.save_application(tmp_path)
    with Runner(path, backend="xrt") as runner:
        runner.run(out, gain=9)
    assert list(out) == [9, 40, 7]
    assert 4 * arguments[1] == arguments[0].size() == path.with_suffix(".seq").stat().st_size


def test_a_sequence_for_mlir_aies_kernel_is_sent_as_a_transaction(arguments):
    with Runner(loopback().xclbin(), loopback().instructions("sequence"), backend="xrt") as runner:
        check_copies(runner)
    assert arguments[0] == 3


@pytest.mark.parametrize(("target", "argument"), [(2, 3), (4, 7)])
def test_an_overlay_gets_opcode_1_and_its_stream_after_four_buffers(arguments, target, argument):
    image = loopback(target=target)
    xclbin = samples.xclbin_with_kernel(image, samples.OVERLAY)
    stream = image.instructions("sequence")
    with Runner(xclbin, stream, backend="xrt") as runner:
        check_copies(runner, target + 1)
        runner.reset()
        check_copies(runner, target + 1)
    assert (arguments[0], arguments[6]) == (1, len(stream) // 4)
    assert arguments[5].read(len(stream), 0).tobytes() == stream
    assert arguments[argument].read(4, 0).view(np.int32) == 100


def test_an_overlay_takes_a_sequence_in_an_elf_with_opcode_1(arguments):
    image = loopback()
    text = RawSection(".ctrltext", SectionKind.DATA, image.instructions("sequence"))
    elf = write_sections([RawSection("", 0), text], bytes([0x45, 2]), machine=1)
    with Runner(samples.xclbin_with_kernel(image, samples.OVERLAY), elf, backend="xrt") as runner:
        check_copies(runner)
    assert [arguments[index] for index in (0, 5, 6)] == [1, 0, 0]


def test_an_overlay_with_a_transaction_is_packed_again(arguments):
    xclbin = samples.xclbin_with_kernel(loopback(), samples.OVERLAY)
    with Runner(xclbin, loopback().instructions(), backend="xrt") as runner:
        check_copies(runner)
    assert arguments[0] == 3


def test_amds_kernels_get_a_header_and_addresses(arguments):
    image = loopback()
    xclbin = image.xclbin().replace(
        b'name="bo0" addressQualifier="1"', b'name="argv0" Qualifier="0"     '
    )
    with Runner(xclbin, image.instructions(), backend="xrt") as runner:
        check_copies(runner)
        source, target = runner.buffer(WORDS, np.int32), runner.buffer(WORDS, np.int32)
        source[:] = 7
        runner.run(source, target)  # at other addresses
        assert (target == 7).all()
    size = len(image.instructions()) + 8
    assert (arguments[0], arguments[2], len(arguments)) == (2, size // 4, 3)
    assert arguments[1].read(8, 0).tobytes() == struct.pack("<II", 0, size)


@pytest.mark.parametrize(
    "name", ["npu1/avgpool_u8", "npu1/scale_i16", "npu2/add_two_full_elf", "npu2/dd_transpose_u16"]
)
@pytest.mark.filterwarnings("ignore:.*tracing")
def test_real_designs_agree_with_their_references(corpus, name):
    case = Case(name, corpus(name))
    buffers = case.buffers(np.random.default_rng(1))
    expected = case.expected([each.copy() for each in buffers])
    with case.runner("xrt") as runner:
        runner.run(*buffers)
    case.check(buffers, expected)


def test_a_seventh_buffer_gets_the_offset_that_firmware_leaves_out():
    image = loopback(target=6)
    with Runner(image.pdi(), image.instructions(), backend="xrt") as runner:
        check_copies(runner, 7)


def test_more_buffers_than_the_kernel_declares_never_reach_xrt():
    image = loopback(target=5)
    xclbin = write_xclbin(image.pdi(), columns=1, start_columns=(1,), buffers=5)
    with pytest.raises(UsageError, match="uses 6 buffers, but the kernel declares 5"):
        Runner(xclbin, image.instructions(), backend="xrt")


def test_device_memory_is_not_copied_and_outlives_the_runner(arguments):
    with on_board(loopback()) as runner, on_board(loopback()) as other:
        memory = other.buffer(3 * WORDS, np.int32)
        memory[:WORDS] = range(WORDS)
        runner.run(memory[:WORDS], memory[2 * WORDS :])
        assert np.shares_memory(np.asarray(arguments[4].map()), memory[2 * WORDS :])
    arguments.clear()
    gc.collect()
    assert list(memory) == [*range(WORDS), *[0] * WORDS, *range(WORDS)]


def test_views_of_any_memory_behave_as_in_numpy():
    size = 4 * WORDS
    with on_board(loopback()) as runner:
        pools = [runner.buffer(5 * size, np.uint8), np.zeros(5 * size, np.uint8)]

        @settings(max_examples=40)
        @given(
            *[st.sampled_from([0, 1])] * 2,
            st.integers(0, size - 1),
            st.integers(size // 2, size // 2 + 9),
            st.booleans(),
        )
        def check(first, second, start, words, whole):
            for pool in pools:
                pool[:] = np.random.default_rng(start).integers(0, 256, len(pool))
            end = start + 4 * words
            expected = [pool.copy() for pool in pools]
            expected[second][end : end + size] = pools[first][start : start + size]
            source = pools[first][start : None if whole else start + size]  # may overlap the target
            runner.run(source, pools[second][end : end + size])
            assert all(map(np.array_equal, pools, expected))

        check()


def test_a_profile_has_host_times_and_says_how_to_get_more():
    with on_board(loopback()) as runner:
        profile = runner.run(*np.zeros((2, WORDS), np.int32), profile=True).profile
        assert "RyzenAI-npu1" in runner.session.versions()["device"]
    assert profile.cycles is None and profile.host_seconds > 0
    assert "tracing" in profile.notes[0]


def test_the_watchdog_is_a_hang_and_the_design_is_loaded_again():
    with on_board(samples.starved()) as runner:
        for _ in range(2):
            with pytest.raises(Hang, match="watchdog"), pytest.warns(match="waits for a token"):
                runner.run(np.zeros(1, np.int32))


def test_a_run_past_its_deadline_stays_alive_until_it_ends(monkeypatch):
    monkeypatch.setattr(scheduler, "WATCHDOG_SECONDS", 1e6)
    with on_board(samples.spinning()) as runner:
        with pytest.raises(Timeout, match=r"time ran out after 0\.01 s"):
            runner.run(np.zeros(1, np.int32), timeout=0.01)
        with pytest.raises(Timeout, match="the last run, which is still going"):
            runner.run(np.zeros(1, np.int32), timeout=0.01)
    gc.collect()  # the stand-in would warn if the run died here
    monkeypatch.setattr(scheduler, "WATCHDOG_SECONDS", 0)
    with pytest.warns(match="watchdog"):
        for run in list(unfinished._kept):
            run.wait()
    unfinished.release_finished()
    assert not unfinished._kept


def test_an_interrupted_run_is_waited_for_and_then_reloaded(xrt, monkeypatch):
    def interrupt(run, milliseconds):
        raise KeyboardInterrupt

    with on_board(loopback()) as runner:
        arrays = np.ones((2, WORDS), np.int32)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(xrt.run, "wait", interrupt)
            runner.run(*arrays)
        assert "loaded again" in runner.run(*arrays).warnings[0]


def test_a_failed_command_is_a_design_error():
    image = loopback()
    image.stream.wait(0, S2MM, 7)
    fails = pytest.raises(DesignError, match="STATE_ERROR")
    with on_board(image) as runner, pytest.warns(match="no channel 7"), fails:
        runner.run(*np.zeros((2, WORDS), np.int32))


def test_closing_frees_a_context_and_running_out_says_so():
    image = loopback()
    image.program((0, 2), "nop\nnop\nnop\nnop\ndone")
    runners = []
    with pytest.raises(DeviceError, match="contexts are in use"):
        for _ in range(17):
            runners.append(on_board(image))
    runners.pop().close()
    runners.append(on_board(image))
    for runner in runners:
        runner.close()


def test_a_design_for_another_device_is_refused():
    with installed("npu2"), pytest.raises(UsageError, match=r"for npu1, but device 0 .* an npu2"):
        on_board(loopback())


def test_a_missing_device_or_binding_points_to_the_doctor(monkeypatch):
    image, backend = loopback(), load_backend("xrt")
    design = load_design(image.xclbin(), image.instructions())
    assert backend.board_attached() and backend.devices(Options()) == ("npu1", "npu2")
    with pytest.raises(DeviceError, match=r"cannot open device 1 .*doctor"):
        backend.open(design, replace(Options(), device_index=1))
    monkeypatch.setitem(sys.modules, "pyxrt", None)
    with pytest.raises(DeviceError, match=r"cannot be imported .*doctor"):
        backend.open(design, Options())


@pytest.mark.parametrize(
    ("name", "devices"),
    [
        ("RyzenAI-npu1", [NPU1]),
        ("NPU Phoenix", [NPU1]),
        ("RyzenAI-npu6", [NPU2]),
        ("NPU Strix Halo", [NPU2]),
        ("NPU Gorgon Point 1", [NPU2]),
        ("RyzenAI-npu10", []),
        ("edge", []),
    ],
)
def test_device_names_match_as_whole_words(name, devices):
    assert binding.devices_named(name) == devices
