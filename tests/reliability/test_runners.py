"""Runners under threads, Ctrl-C and random register writes."""

import gc
import itertools
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import aieplug
from aieplug.arch.devices import NPU1, NPU2
from aieplug.design.image import MM2S, S2MM, Image, registers_of
from aieplug.formats.commands import Write
from aieplug_sim.fabric.array.directory import offsets_by_kind
from tests.samples import CORE, SHIM, WORDS

ROUNDS = int(os.environ.get("AIEPLUG_FUZZ_ROUNDS", "40"))
DATA = np.arange(WORDS, dtype=np.int32)


def adder(amount, device=NPU1):
    image, gap = Image(1, device), "nop\n" * 8
    loop = f"again: mov r0, ss\n{gap}add r0, r0, #{amount}\nmov ms, r0\nj #again\n{gap}"
    image.program(CORE, loop)
    image.route(SHIM, "dma0", CORE, "core0")
    image.route(CORE, "core0", SHIM, "dma0")
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=0, length=WORDS)
    image.stream.transfer(0, S2MM, 0, descriptor=1, buffer=1, length=WORDS, token=True)
    return image


def opened(image):
    image.stream.wait(0, S2MM, 0)
    return aieplug.Runner(image.xclbin(), image.instructions(), backend="sim")


def added(runner, data=DATA):
    out = np.zeros_like(data)
    runner.run(data, out, timeout=60)
    return set(out - data)


def test_threads_with_their_own_runners_and_a_shared_one():
    def work(number):
        with opened(adder(number)) as own:
            return [(added(own), added(shared, DATA * number)) for _ in range(20)]

    with opened(adder(9)) as shared, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[({n}, {9})] * 20 for n in range(4)]


def interrupted(action, call):
    """Ctrl-C, as the action begins its Python call of that number. False if it ends first."""
    calls = itertools.count()

    def watch(frame, event, argument):
        # Python drops what a finaliser, or a generator that is being closed, raises.
        is_plain = frame.f_code.co_name != "__del__" and not frame.f_code.co_flags & 0x20
        if event == "call" and is_plain and next(calls) == call:
            raise KeyboardInterrupt

    try:
        gc.disable()  # and what a callback of the collector raises
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    return False


@pytest.mark.parametrize("resetting", [False, True])
def test_ctrl_c_anywhere_leaves_the_runner_usable(resetting):
    with opened(adder(5)) as runner:
        assert added(runner) == {5}
        action, call = runner.reset if resetting else lambda: added(runner), 0
        while interrupted(action, call):
            assert added(runner) == {5}, call
            call += 1 + call // 10
    assert call > 20


def any_register(rng, tile, device):
    """Each kind is as likely as another, however many registers it has."""
    kinds = offsets_by_kind(registers_of(tile), device.isa).values()
    return rng.choice(rng.choice([offsets for offsets in kinds if offsets]))


@pytest.mark.parametrize("device", [NPU1, NPU2], ids=lambda device: device.name)
def test_random_register_writes_leave_the_host_alone(device):
    for seed in range(ROUNDS):
        rng, image = random.Random(seed), adder(1, device)
        used = [each.address for each in image.configuration() + image.stream.commands]
        for _ in range(rng.randint(1, 4)):
            tile = 0, rng.randrange(3)
            address = rng.choice(used) + 4 * rng.randrange(8)
            if rng.random() < 0.5:
                address = image.address(tile, any_register(rng, tile, device))
            value = rng.choice([rng.getrandbits(32), 1 << rng.randrange(32), rng.randrange(16)])
            place = rng.randint(0, len(image.stream.commands))
            image.stream.commands.insert(place, Write(address, value))
        padded = np.full(3 * WORDS, -1, np.int32)
        with suppress(aieplug.Error), opened(image) as runner:
            runner.run(DATA.copy(), padded[WORDS:-WORDS], timeout=0.1)
        assert (padded[:WORDS] == -1).all() and (padded[-WORDS:] == -1).all(), seed


def test_changing_the_program_of_a_core_in_mid_instruction_is_refused():
    image = adder(1)
    image.stream.write(CORE, 0x20100, 1)
    with opened(image) as runner, pytest.raises(aieplug.NotModelled, match="program changed"):
        added(runner)
