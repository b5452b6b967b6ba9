import numpy as np
import pytest

from aieplug import DesignError, Runner
from aieplug.design import example
from aieplug.design.image import MM2S, S2MM, Image
from aieplug.formats.streams.instructions import FORMATS


@pytest.mark.parametrize("stream_format", FORMATS)
def test_the_example_runs_again_and_again(backend, stream_format):
    image = example.build()
    generator = np.random.default_rng(2)
    with Runner(image.xclbin(), image.instructions(stream_format), backend=backend) as runner:
        for _ in range(2):
            a, b, out = generator.integers(-(2**15), 2**15, (3, example.ELEMENTS), np.int16)
            runner.run(a, b, out)
            np.testing.assert_array_equal(out, np.maximum(a + b, 0))


def test_routes_cross_columns_and_broadcast(backend):
    image = Image(columns=3)
    image.route((0, 0), "dma1", (2, 1), "dma0")
    image.route((2, 1), "dma0", (1, 0), "dma0")
    image.route((2, 1), "dma0", (0, 0), "dma1")
    image.descriptor((2, 1), 0, address=0x20000, length=8, release_lock=64, release_value=1)
    image.descriptor((2, 1), 1, address=0x20000, length=8, acquire_lock=64, acquire_value=-1)
    image.start((2, 1), S2MM, 0, 0)
    image.start((2, 1), MM2S, 0, 1)
    image.stream.transfer(0, MM2S, 1, descriptor=0, buffer=0, length=8)
    image.stream.transfer(1, S2MM, 0, descriptor=1, buffer=1, length=8, token=True)
    image.stream.transfer(0, S2MM, 1, descriptor=1, buffer=1, offset=32, length=8, token=True)
    image.stream.wait(1, S2MM, 0)
    image.stream.wait(0, S2MM, 1)
    source, copies = np.arange(8, dtype=np.int32), np.zeros((2, 8), np.int32)
    with Runner(image.xclbin(), image.instructions(), backend=backend) as runner:
        runner.run(source, copies)
    np.testing.assert_array_equal(copies, [source, source])


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda image: image.lock((1, 2), 0, 0), "outside"),
        (lambda image: image.lock((0, 2), 16, 0), "no lock 16"),
        (lambda image: image.start((0, 2), MM2S, 2, 0), "no channel 2"),
        (lambda image: image.program((0, 1), "nop"), "no core"),
        (lambda image: image.program((0, 2), bytes(20_000)), "does not fit"),
        (lambda image: image.connect((0, 1), "dma0", "east0"), "no way"),
        (lambda image: [image.route((0, r), "dma0", (0, 4), "dma0") for r in (2, 3)], "no free"),
    ],
)
def test_mistakes_are_named(mistake, complaint):
    with pytest.raises(DesignError, match=complaint):
        mistake(Image())
