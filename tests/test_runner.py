import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import aieplug
from aieplug import Runner, UsageError
from aieplug.backend import Options
from tests import samples
from tests.samples import WORDS, Recorder, open_runner, words


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.fixture
def copier(backend):
    with open_runner(samples.loopback(), backend) as runner:
        yield runner


def test_a_backend_gets_flat_views_and_the_options():
    recorder = Recorder()
    source, target = words().reshape(4, 4), np.zeros(2 * WORDS, ml_dtypes.bfloat16)
    with open_runner(samples.loopback(), recorder) as runner:
        result = runner.run(source, target, profile=True, timeout=2.5, progress=print)
        runner.reset()
    runner.close()
    launch, *rest = recorder.calls
    assert rest == ["reset", "close"]
    assert (result.backend, result.warnings) == ("recorder", ["careful"])
    assert (launch.profile, launch.timeout, launch.progress) == (True, 2.5, print)
    for buffer, array in zip(launch.buffers, (source, target), strict=True):
        assert (buffer.shape, buffer.dtype) == ((4 * WORDS,), np.uint8)
        assert np.shares_memory(buffer, array)


@pytest.mark.parametrize(
    ("arrays", "options", "complaint"),
    [
        ([words()], {}, "too few buffers: the design uses 2, and 1 were given"),
        ([words()] * 6, {}, "too many buffers"),
        ([words(15), words()], {}, "buffer 0 is too small: it has 60 bytes.* reads 64"),
        ([words(), words(0)], {}, "buffer 1 is too small: it has 0 bytes.* writes 64"),
        ([words(), read_only(words())], {}, "buffer 1 is read-only"),
        ([words(), np.broadcast_to(1, WORDS)], {}, "buffer 1 is read-only"),
        ([[1, 2], words()], {}, "buffer 0 must be a NumPy array, not list"),
        ([words(), words().astype(object)], {}, "buffer 1 holds Python objects"),
        ([words(), words()], {"gain": 1}, "no parameter 'gain'; the design has none"),
        ([words(), words()], {"timeout": 0}, "positive number"),
        ([words(), words()], {"timeout": float("nan")}, "positive number"),
        ([words(), words()], {"timeout": "1"}, "positive number"),
    ],
)
def test_bad_arguments_never_reach_the_backend(arrays, options, complaint):
    recorder = Recorder()
    with pytest.raises(UsageError, match=complaint):
        open_runner(samples.loopback(), recorder).run(*arrays, **options)
    assert not recorder.calls


def test_a_closed_runner_refuses():
    runner = open_runner(samples.loopback(), Recorder())
    runner.close()
    for call in runner.run, runner.reset:
        with pytest.raises(UsageError, match="closed"):
            call()


def test_the_stream_is_required():
    with pytest.raises(UsageError, match="needs its instruction stream"):
        Runner(samples.loopback().xclbin(), backend=Recorder())


def test_the_environment_names_the_backend(monkeypatch):
    monkeypatch.setenv("AIEPLUG_BACKEND", "abacus")
    with pytest.raises(UsageError, match=r"no backend 'abacus'; installed: .*sim"):
        open_runner(samples.loopback(), None)


@pytest.fixture
def third_party(tmp_path, monkeypatch):
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info/entry_points.txt").write_text(
        "[aieplug.backends]\nrecorder = tests.samples:Recorder\nbroken = absent_module:Backend\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AIEPLUG_BACKEND", raising=False)
    monkeypatch.setattr("aieplug.drivers.xrt.Xrt.board_attached", lambda self: False)


def test_the_order_in_which_a_backend_is_chosen(third_party, tmp_path, monkeypatch):
    def chosen(given=None):
        return open_runner(samples.loopback(), given).backend

    with pytest.warns(UserWarning, match="'broken'.*its boards were not looked for"):
        assert chosen() == "sim"
        monkeypatch.setattr(Recorder, "board_attached", lambda self: True)
        assert chosen() == "recorder"
    (tmp_path / "pyproject.toml").write_text("[tool.aieplug]\nbackend = 'sim'")
    assert chosen() == "sim"
    monkeypatch.setenv("AIEPLUG_BACKEND", "recorder")
    assert (chosen(), chosen("sim")) == ("recorder", "sim")


@pytest.mark.filterwarnings("ignore:backend 'broken'")
def test_an_unusable_board_is_not_passed_over(third_party, monkeypatch):
    def refuse(*arguments):
        raise aieplug.DeviceError("no permission")

    monkeypatch.setattr(Recorder, "board_attached", lambda self: True)
    monkeypatch.setattr(Recorder, "open", refuse)
    with pytest.raises(aieplug.DeviceError, match="no permission"):
        open_runner(samples.loopback(), None)


def test_the_device_is_the_one_named_or_the_backends(monkeypatch):
    monkeypatch.setattr(Recorder, "devices", lambda self, options: ("npu2",))
    assert aieplug.chosen_device("NPU1", Recorder()).name == "npu1"
    assert aieplug.chosen_device(backend=Recorder()).name == "npu2"
    with pytest.raises(UsageError, match="'npu1' or 'npu2', not 'versal'"):
        aieplug.chosen_device("versal")


def test_settings_and_checks_reach_the_backend(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.aieplug]\ndevice_index = 2\ntimeout = 7")
    monkeypatch.chdir(tmp_path)
    image, recorder = samples.loopback(), Recorder()
    runner = Runner(image.xclbin(), image.instructions(), backend=recorder, checks=True)
    runner.run(words(), words())
    runner.run(words(), words(), timeout=None)
    assert runner.session is recorder
    assert recorder.options == Options(device_index=2, checks=True)
    assert [launch.timeout for launch in recorder.calls] == [7, None]


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        (0, "i4"),
        ((2, -1), "i4"),
        (1.5, "i4"),
        (4, object),
        (4, ">i4"),
        (4, "word"),
        (1 << 60, "i1"),
    ],
)
def test_a_buffer_that_cannot_be_is_refused(shape, dtype):
    with pytest.raises(UsageError):
        open_runner(samples.loopback(), Recorder()).buffer(shape, dtype)


def test_a_buffer_beyond_the_hosts_memory_is_refused():
    with pytest.raises(UsageError, match="not enough memory"):
        open_runner(samples.loopback(), Recorder()).buffer(1 << 48, "i1")


def test_only_an_output_is_cleared_as_a_log():
    runner, source, target = open_runner(samples.loopback(), Recorder()), words(), words()
    for log, complaint in (source, "an input"), (words(), "one of the run's"), (1, "one of the"):
        with pytest.raises(UsageError, match=complaint):
            runner.run(source, target, log=log)
    assert runner.run(source, target, log=target[2:]).log == []
    assert (source.tolist(), target.tolist()) == (words().tolist(), [1, 2] + [0] * (WORDS - 2))


def test_a_trace_implies_a_profile_and_an_empty_one_is_remarked_on():
    recorder, target = Recorder(), words()
    result = open_runner(samples.loopback(), recorder).run(words(), target, trace=target)
    assert recorder.calls[0].profile
    assert "trace" in result.warnings[-1]


def test_a_third_party_backend_is_found(third_party):
    assert open_runner(samples.loopback(), "recorder").run(words(), words()).backend == "recorder"
    with pytest.raises(UsageError, match=r"'broken' is installed but cannot start.*absent_module"):
        open_runner(samples.loopback(), "broken")


def test_the_stream_is_rebuilt_only_when_a_parameter_changes(tmp_path):
    recorder = Recorder()
    with Runner(samples.save_application(tmp_path), backend=recorder) as runner:
        for parameters in {}, {"gain": -3}, {"gain": 5}, {"low.gain": np.int8(5)}:
            runner.run(words(), **parameters)
    first, second, third, fourth = (launch.instructions for launch in recorder.calls[:4])
    assert first is second is not third is fourth


def test_parameters_hold_for_one_run(tmp_path, backend):
    out = np.zeros(3, np.int32)
    with Runner(samples.save_application(tmp_path), backend=backend) as runner:
        runner.run(out, gain=-20_000, **{"high.level": 200})
        assert out.tolist() == [-20_000, 40, 200]
        runner.run(out)
        assert out.tolist() == [-3, 40, 7]


def test_an_application_that_has_lost_its_json_is_refused(tmp_path):
    path = samples.save_application(tmp_path)
    path.with_suffix(".json").unlink()
    for files in [path], [path.read_bytes(), path.with_suffix(".seq").read_bytes()]:
        with pytest.raises(UsageError, match=r"needs its \.json: its stream has port numbers"):
            Runner(*files, backend=Recorder())


@pytest.mark.parametrize(
    ("instance", "values"),
    [
        ("Riallto", [10, 0, 255]),
        ("Riallto", [0, 0]),
        ("Riallto", [1280]),
        ("Riallto", []),
        ("MLIRAIE", [1, 2]),
    ],
)
def test_a_sequence_with_values_in_it_needs_no_json(instance, values):
    image, recorder = samples.loopback(), Recorder()
    for index, value in enumerate(values):
        image.stream.write(samples.CORE, 0x400 + 4 * index, value)
    xclbin = samples.xclbin_with_kernel(image, samples.PLAIN, instance)
    Runner(xclbin, image.instructions("sequence"), backend=recorder).run(words(), words())
    assert recorder.calls[0].instructions.data == image.instructions("sequence")


@pytest.mark.parametrize("name", ["color_threshold_v1", "color_threshold_v2", "edge_detect"])
def test_rialltos_own_streams_are_refused_without_their_json(corpus, name):
    folder = corpus(f"npu1/riallto_{name}_720p")
    files = ((folder / each).read_bytes() for each in ("design.xclbin", "design.seq"))
    with pytest.raises(UsageError, match=r"needs its \.json"):
        Runner(*files, backend=Recorder())


LAYOUTS = {
    "strided": lambda: np.zeros(2 * WORDS, np.int32)[::2],
    "reversed": lambda: np.zeros(WORDS, np.int32)[::-1],
    "transposed": lambda: np.zeros((2, 8), np.int32).T,
    "big-endian": lambda: np.zeros(WORDS, ">i4"),
    "unaligned": lambda: np.zeros(4 * WORDS + 1, np.uint8)[1:].view(np.int32),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_works_as_input_and_output(copier, layout):
    middle, end = layout(), np.zeros(WORDS, np.int32)
    copier.run(read_only(words()), middle)
    assert middle.ravel().tolist() == words().tolist()
    copier.run(middle, end)
    assert end.tolist() == words().tolist()


def test_a_copied_input_does_not_undo_an_output_that_it_overlaps(copier):
    data = words()
    copier.run(data[::-1], data)
    assert data.tolist() == words()[::-1].tolist()


def test_the_simulators_profile_counts_cycles():
    copier = open_runner(samples.loopback(), "sim")
    assert copier.run(words(), words(), profile=True).profile.cycles >= WORDS


def test_a_starved_design_hangs_and_a_spinning_one_times_out():
    with pytest.raises(aieplug.Hang):
        open_runner(samples.starved(), "sim").run(words())
    with pytest.raises(aieplug.Timeout):
        open_runner(samples.spinning(), "sim").run(words(), timeout=0.05)


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import aieplug.cli", {"numpy", "rich", "llvmlite"}),
        ("from aieplug import Runner", {"llvmlite", "aieplug_sim", "elftools", "click"}),
        ("import aieplug.recording", {"ml_dtypes"}),
    ],
)
def test_imports_stay_light(statement, absent):
    command = [sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"]
    assert not absent & set(subprocess.check_output(command, text=True).split())


def test_numpys_default_type_gets_a_warning_where_it_cannot_be_meant():
    with open_runner(samples.loopback(), "sim") as runner:
        out = np.zeros(2 * WORDS, np.int32)
        assert not runner.run(np.arange(WORDS // 2, dtype=np.int64), out).warnings
        (warning,) = runner.run(np.arange(WORDS, dtype=np.int64), out).warnings
    assert "buffer 0 is int64" in warning
