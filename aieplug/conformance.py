"""What every backend must do, as tests. To run them on yours:

    python -m pytest --noconftest -p aieplug.pytest_plugin --pyargs aieplug.conformance --backend=X

The designs are built here, and need no compiler and no files.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.typing import NDArray

from aieplug.arch.devices import NPU1, NPU2
from aieplug.design import example
from aieplug.design.image import MM2S, S2MM, Image
from aieplug.errors import Unfinished, UsageError
from aieplug.runner import Runner

Load = Callable[..., Runner]

_WORDS = 256
_SHIM, _CORE = (0, 0), (0, 2)
_FIRST_VALUE = 0x600D


@pytest.fixture(
    params=[
        pytest.param(device, id=device.name, marks=pytest.mark.aie(device=device.name))
        for device in (NPU1, NPU2)
    ]
)
def load(request: pytest.FixtureRequest, open_runner: Load) -> Load:
    """Opens the design that a function builds, for each device that the backend has."""

    def build_and_open(build: Callable[..., None], **options: int) -> Runner:
        image = Image(device=request.param)
        build(image, **options)
        return open_runner(image.xclbin(), image.instructions())

    return build_and_open


def _words(seed: int = 0, count: int = _WORDS) -> NDArray[np.int32]:
    return np.random.default_rng(seed).integers(-(1 << 31), 1 << 31, count, np.int32)


def _receive(image: Image, buffer: int, words: int, offset: int = 0) -> None:
    where = {"descriptor": 1, "buffer": buffer, "length": words, "offset": offset}
    image.stream.transfer(0, S2MM, 0, token=True, **where)
    image.stream.wait(0, S2MM, 0)


def _copier(image: Image, source: int = 0, target: int = 1, offset: int = 0) -> None:
    image.route(_SHIM, "dma0", _SHIM, "dma0")
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=source, length=_WORDS)
    _receive(image, target, _WORDS, offset)


def _remembering(image: Image) -> None:
    """Sends back the word that a tile holds, and then keeps the input in its place."""
    image.write(_CORE, 0x400, _FIRST_VALUE)
    image.route(_CORE, "dma0", _SHIM, "dma0")
    image.route(_SHIM, "dma0", _CORE, "dma0")
    word = {"address": 0x100, "length": 1, "release_value": 1}
    image.lock(_CORE, 0, 1)
    image.descriptor(_CORE, 0, acquire_lock=0, acquire_value=-1, release_lock=1, **word)
    image.descriptor(_CORE, 1, acquire_lock=1, acquire_value=-1, release_lock=0, **word)
    image.stream.start(_CORE, MM2S, 0, 0)
    image.stream.start(_CORE, S2MM, 0, 1)
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=0, length=1, token=True)
    _receive(image, 1, 1)
    image.stream.wait(0, MM2S, 0)


def _starved(image: Image) -> None:
    image.route(_CORE, "dma0", _SHIM, "dma0")
    _receive(image, 0, 1)


def _exchange(runner: Runner, value: int) -> int:
    held = np.zeros(1, np.int32)
    runner.run(np.array([value], np.int32), held)
    return int(held[0])


@pytest.mark.aie(device="npu1")
def test_a_core_computes(open_runner: Load, backend: str) -> None:
    a, b = np.random.default_rng(0).integers(-10_000, 10_000, (2, example.ELEMENTS), np.int16)
    out = np.full_like(a, -1)
    image = example.build()
    result = open_runner(image.xclbin(), image.instructions()).run(a, b, out)
    np.testing.assert_array_equal(out, np.maximum(a + b, 0))
    assert (result.backend, result.warnings, list(result.log)) == (backend, [], [])


def test_each_run_sees_new_data_and_new_arrays(load: Load) -> None:
    runner, source = load(_copier), _words()
    targets = []
    for seed in range(3):
        source[:] = _words(seed)
        targets.append(np.zeros(_WORDS * (seed + 1), np.int32))
        runner.run(source, targets[-1])
    for seed, target in enumerate(targets):
        np.testing.assert_array_equal(target[:_WORDS], _words(seed))


def test_what_the_design_does_not_write_is_kept(load: Load) -> None:
    source, unused, target = _words(1), _words(2), _words(3, 3 * _WORDS)
    expected = target.copy()
    expected[_WORDS : 2 * _WORDS] = source
    load(_copier, target=2, offset=4 * _WORDS).run(source, unused, target)
    np.testing.assert_array_equal(target, expected)
    np.testing.assert_array_equal([source, unused], [_words(1), _words(2)])


def test_buffers_may_be_read_only_unaligned_or_empty(load: Load) -> None:
    source = np.frombuffer(b"\0" + _words().tobytes(), np.int32, offset=1)
    target = np.zeros(4 * _WORDS + 3, np.uint8)[3:].view(np.int32)
    load(_copier, target=2).run(source, np.zeros(0), target)
    np.testing.assert_array_equal(target, _words())


def test_one_array_may_be_input_and_output(load: Load) -> None:
    both = _words(count=2 * _WORDS)
    expected = np.tile(both[:_WORDS], 2)
    load(_copier, offset=4 * _WORDS).run(both, both)
    np.testing.assert_array_equal(both, expected)


@pytest.mark.parametrize("source", [0, 4])
def test_buffers_keep_their_order(load: Load, source: int) -> None:
    arrays = [_words(seed) for seed in range(5)]
    load(_copier, source=source, target=3).run(*arrays)
    np.testing.assert_array_equal(arrays, [_words(seed) for seed in (0, 1, 2, source, 4)])


def test_device_buffers_start_zeroed_and_follow_every_run(load: Load) -> None:
    runner = load(_copier)
    source, target = runner.buffer(_WORDS, np.int32), runner.buffer((2, _WORDS), np.int32)
    assert not source.any()
    assert not target.any()
    for row in (0, 1):
        source[:] = _words(row)
        runner.run(source, target[row])
    np.testing.assert_array_equal(target, [_words(0), _words(1)])


def test_device_buffers_outlive_reset_and_close(load: Load) -> None:
    runner = load(_copier)
    target = runner.buffer(_WORDS, np.int32)
    runner.reset()
    runner.run(_words(), target)
    runner.close()
    np.testing.assert_array_equal(target, _words())


def test_state_lasts_until_reset(load: Load) -> None:
    runner = load(_remembering)
    assert [_exchange(runner, value) for value in (1, 2, 3)] == [_FIRST_VALUE, 1, 2]
    runner.reset()
    assert _exchange(runner, 4) == _FIRST_VALUE


def test_two_designs_may_be_open_at_once(load: Load) -> None:
    near, far = load(_copier), load(_copier, offset=4 * _WORDS)
    target = np.zeros((2, _WORDS), np.int32)
    far.run(_words(1), target)
    near.run(_words(0), target)
    np.testing.assert_array_equal(target, [_words(0), _words(1)])


def test_any_thread_may_run(load: Load) -> None:
    runner, targets = load(_copier), np.zeros((8, _WORDS), np.int32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: runner.run(_words(seed), targets[seed]), range(8)))
    np.testing.assert_array_equal(targets, [_words(seed) for seed in range(8)])


def test_a_profile_comes_when_asked_for(load: Load) -> None:
    runner = load(_copier)
    assert runner.run(_words(), _words()).profile is None
    assert runner.run(_words(), _words(), profile=True).profile is not None


def test_a_refused_launch_leaves_the_runner_usable(load: Load) -> None:
    runner, target = load(_copier), np.zeros(_WORDS, np.int32)
    with pytest.raises(UsageError):
        runner.run(_words(), target[1:])
    runner.run(_words(), target)
    np.testing.assert_array_equal(target, _words())


def test_a_run_that_cannot_end_raises_and_harms_no_later_one(load: Load) -> None:
    stuck = load(_starved)
    for _ in range(2):
        with pytest.raises(Unfinished):
            stuck.run(_words(), timeout=5)
    stuck.close()
    assert _exchange(load(_remembering), 1) == _FIRST_VALUE


def test_versions_are_text(load: Load) -> None:
    versions = load(_copier).session.versions()
    assert all(isinstance(each, str) for pair in versions.items() for each in pair)
