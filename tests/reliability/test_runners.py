"""Runners under threads and random register writes."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import aieplug
from aieplug.arch.devices import NPU1, NPU2
from aieplug.design.image import registers_of
from aieplug.formats.streams.commands import Write
from aieplug_sim.fabric.array.directory import offsets_by_kind
from tests.reliability.adders import DATA, added, adder, opened
from tests.reliability.faults import python
from tests.samples import CORE, WORDS

ROUNDS = int(os.environ.get("AIEPLUG_FUZZ_ROUNDS", "40"))


def test_threads_with_their_own_runners_and_a_shared_one():
    def work(number):
        with opened(adder(number)) as own:
            return [(added(own), added(shared, DATA * number)) for _ in range(20)]

    with opened(adder(9)) as shared, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[({n}, {9})] * 20 for n in range(4)]


def test_threads_that_start_on_an_empty_cache(tmp_path):
    code = """from concurrent.futures import ThreadPoolExecutor
from tests.reliability.adders import added, adder, opened
print(*ThreadPoolExecutor(6).map(lambda n: added(opened(adder(n % 3))), range(6)))"""
    output, _ = python(code, AIEPLUG_CACHE=str(tmp_path)).communicate()
    assert output == "{0} {1} {2} {0} {1} {2}\n"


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
