"""Any machine code at all gives a result or an aieplug error, and leaves the host alone."""

import contextlib
import random

import numpy as np
import pytest

import aieplug
from aieplug.arch.devices import NPU1, NPU2
from aieplug.arch.isa import load_isa
from aieplug.design.image import MM2S, S2MM, Image


def random_code(rng, isa, size):
    code = b""
    while len(code) < size:
        word = rng.randbytes(16)
        with contextlib.suppress(aieplug.FormatError):
            code += word[: isa.decode(word, 0).size]
    return code + bytes(-len(code) % 16)


@pytest.mark.parametrize("device", [NPU1, NPU2], ids=lambda device: device.name)
@pytest.mark.parametrize("seed", range(8))
def test_random_instruction_words(device, seed):
    rng = random.Random(seed)
    image = Image(1, device)
    image.program((0, 2), random_code(rng, load_isa(device.isa), 200))
    image.route((0, 0), "dma0", (0, 0), "dma0")
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=0, length=64)
    image.stream.transfer(0, S2MM, 0, descriptor=1, buffer=1, length=64, token=True)
    image.stream.wait(0, S2MM, 0)
    source, padded = np.arange(64, dtype=np.int32), np.full(192, -1, np.int32)
    try:
        files = image.xclbin(), image.instructions()
        with aieplug.Runner(*files, backend="sim", checks=seed % 2 == 1) as runner:
            runner.run(source, padded[64:128], profile=seed % 4 > 1)
    except (aieplug.DesignError, aieplug.NotModelled) as error:
        assert "(0, 2)" in str(error)
    else:
        assert np.array_equal(padded[64:128], source)
    assert (padded[:64] == -1).all()
    assert (padded[128:] == -1).all()
