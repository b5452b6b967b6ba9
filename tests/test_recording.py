import numpy as np
from ml_dtypes import bfloat16

from aieplug import Runner
from aieplug.formats.containers.built import BuiltDesign, Metadata
from aieplug.formats.files.binary import to_words
from aieplug.formats.streams.commands import Write
from aieplug.formats.streams.parameters import Parameter
from aieplug.formats.streams.transaction import write_fields
from aieplug.recording import read_recording, record, repeat, write_recording
from tests import samples
from tests.samples import Recorder, open_runner, words


def test_parameters_reach_the_core_as_given_when_recorded_and_repeated(tmp_path):
    image, recorder = samples.loopback(), Recorder()
    for offset in 0x400, 0x404:
        image.stream.write(samples.CORE, offset, 0)
    *_, (_, first), (_, second) = write_fields(to_words(image.instructions())).values()
    parameters = (
        Parameter("", "gain", "float32", 0, (first,)),
        Parameter("", "bias", "int32", 0, (second,)),
    )
    built = BuiltDesign(image.xclbin(), image.instructions(), {}, Metadata(2, parameters))
    design = built.save(tmp_path)
    runner = Runner(design, backend=recorder)
    recording = record(design, runner, [words(), words()], {"gain": 2, "bias": np.int32(-3)})
    (tmp_path / "run").write_bytes(write_recording(recording))
    repeat(read_recording(tmp_path / "run"), design, runner)
    expected = Write(0x200400, 0x40000000), Write(0x200404, 0xFFFFFFFD)
    assert [launch.instructions.commands[-2:] for launch in recorder.calls] == [expected] * 2


def test_noise_and_zeros_come_back_and_only_the_noise_takes_space(tmp_path):
    image = samples.loopback()
    noise = np.random.default_rng(0).integers(0, 256, 100_000, np.uint8)
    arrays = [noise, np.zeros((500, 500), np.int32), np.zeros(0, np.int8), np.ones(2, bfloat16)]
    recording = record(image.xclbin(), open_runner(image, Recorder()), arrays)
    size = (tmp_path / "run").write_bytes(write_recording(recording))
    assert 100_000 < size < 110_000
    assert all(map(np.array_equal, read_recording(tmp_path / "run").runs[0].after, arrays))
