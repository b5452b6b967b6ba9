"""A design whose result shows whether its Runner is sound."""

import numpy as np

import aieplug
from aieplug.arch.devices import NPU1
from aieplug.design.image import MM2S, S2MM, Image
from tests.samples import CORE, SHIM, WORDS

DATA = np.arange(WORDS, dtype=np.int32)


def adder(amount, device=NPU1):
    """Adds to each word, having first counted down from it, so that large words take long."""
    image, gap = Image(1, device), "nop\n" * 8
    count = f"add r1, r0, #1\n.align 16\ncount: add r1, r1, #-1\njnz r1, #count\n{gap}"
    answer = f"add r0, r0, #{amount}\nmov ms, r0\nj #again\n{gap}"
    image.program(CORE, f"again: mov r0, ss\n{gap}{count}{answer}")
    image.route(SHIM, "dma0", CORE, "core0")
    image.route(CORE, "core0", SHIM, "dma0")
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=0, length=WORDS)
    image.stream.transfer(0, S2MM, 0, descriptor=1, buffer=1, length=WORDS, token=True)
    return image


def opened(image):
    image.stream.wait(0, S2MM, 0)
    return aieplug.Runner(image.xclbin(), image.instructions(), backend="sim")


def added(runner, data=DATA, **options):
    out = np.zeros_like(data)
    runner.run(data, out, timeout=60, **options)
    return set((out - data).tolist())
