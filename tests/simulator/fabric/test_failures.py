"""Wrong designs and wrong buffers end in an error that says why."""

import contextlib
import random
from dataclasses import replace

import numpy as np
import pytest

import aieplug
from aieplug.backend import Launch, Options
from aieplug.design.image import MM2S, S2MM, Image, registers_of
from aieplug.formats.design import load_design
from aieplug.formats.streams.commands import BlockWrite, PatchAddress, WaitTokens, Write
from aieplug_sim import Simulator
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    SHIM,
    collect,
    control,
    feed,
    loopback,
    open_runner,
    poll,
    run,
    through,
    wait,
    words,
    zeros,
)


def launch(image, *arrays, **options):
    """Straight to the backend, past the checks that `Runner` makes first."""
    design = load_design(image.xclbin(), image.instructions())
    buffers = [array.view(np.uint8) for array in arrays]
    return Simulator().open(design, Options()).run(Launch(buffers, design.instructions, **options))


def copier(length):
    image = loopback()
    feed(image, length)
    collect(image, length)
    return image


def test_a_short_buffer_is_named_and_not_overrun():
    memory = zeros(64)
    with pytest.raises(aieplug.UsageError, match="needs 256 bytes of buffer 1, which has 252"):
        launch(copier(64), words(64), memory[:63])
    assert memory[63] == 0


def test_a_missing_buffer_is_named():
    with pytest.raises(aieplug.UsageError, match="needs buffer 1, but 1 were given"):
        launch(copier(64), words(64))


def test_a_read_only_buffer_is_named_and_not_written():
    out = zeros(64)
    out.flags.writeable = False
    with pytest.raises(aieplug.UsageError, match="writes to buffer 1, which is read-only"):
        launch(copier(64), words(64), out)
    assert not out.any()


def test_a_shim_descriptor_needs_a_buffer():
    image = loopback()
    image.stream.descriptor(SHIM, 0, address=0x1000, length=4)
    image.stream.start(SHIM, MM2S, 0, 0)
    with pytest.raises(aieplug.DesignError, match="never pointed at a buffer"):
        run(image)


def test_a_task_left_pending_uses_the_next_runs_buffer():
    image = through(CORE)
    image.data(CORE, 0, words(4).tobytes())
    image.descriptor(CORE, 0, length=4)
    image.stream.transfer(0, S2MM, 0, descriptor=0, buffer=0, length=8)
    image.stream.start(CORE, MM2S, 0, 0)
    first, second = zeros(8), zeros(8)
    with open_runner(image) as runner:
        runner.run(first)
        runner.run(second)
    assert first.tolist() == [1, 2, 3, 4, 0, 0, 0, 0]
    assert second.tolist() == [0, 0, 0, 0, 1, 2, 3, 4]


@pytest.mark.parametrize(("tile", "address"), [(CORE, 0x3FFF), (MEMORY, 0), (MEMORY, 0x3FFFF)])
def test_a_tiles_dma_stays_in_its_memory(tile, address):
    image = through(tile)
    image.descriptor(tile, 0, address=address, length=2)
    image.stream.start(tile, MM2S, 0, 0)
    with pytest.raises(aieplug.DesignError, match="in descriptor 0, reaches address 0x"):
        run(image)


@pytest.mark.parametrize(
    ("number", "fields", "message"),
    [
        (0, {"valid": 0}, "descriptor 0 is not marked valid"),
        (24, {}, "descriptor 24 is not one that the channel can use"),
        (0, {"acquire_lock": 3}, "descriptor 0 names a lock that the channel cannot reach"),
    ],
)
def test_a_halted_channel_is_explained(number, fields, message):
    image = Image()
    image.descriptor(MEMORY, number, **fields)
    image.stream.start(MEMORY, MM2S, 0, number, token=True)
    assert message in run(image).warnings[0]
    wait(image, MEMORY, MM2S)
    with pytest.raises(aieplug.Hang, match=message):
        run(image)


def test_a_hang_says_who_waits_for_what():
    image = loopback()
    feed(image, 6)
    collect(image, 8)
    with pytest.raises(aieplug.Hang) as raised:
        run(image, words(8), zeros(8))
    assert str(raised.value).splitlines() == [
        "MM2S 0 of shim tile (0, 0) has no task left: its last moved 24 bytes by descriptor 0",
        "  the instruction stream waits for a token from S2MM 0 of shim tile (0, 0),"
        " and nothing can advance",
        "  S2MM 0 of shim tile (0, 0) waits for data, after 24 of 32 bytes of descriptor 8",
    ]


def spinner():
    image = Image()
    image.descriptor(CORE, 0, length=0, next=0)
    image.start(CORE, MM2S, 0, 0, token=True)
    return image


def test_a_ring_of_empty_descriptors_times_out():
    image = spinner()
    assert not run(image).warnings  # it does no harm while nothing waits for it
    wait(image, CORE, MM2S)
    with pytest.raises(aieplug.Timeout, match=r"MM2S 0 of compute tile \(0, 2\) is running"):
        run(image, timeout=0.05)


def test_an_interrupted_run_leaves_the_runner_usable():
    def interrupt(cycles):
        raise KeyboardInterrupt

    image, out = copier(3_000_000), zeros(3_000_000)
    with open_runner(image) as runner:
        with pytest.raises(KeyboardInterrupt):
            runner.run(words(out.size), out, progress=interrupt)
        assert "loaded again" in runner.run(words(out.size), out).warnings[0]
    assert np.array_equal(out, words(out.size))


def test_what_is_not_modelled_is_named():
    unknown, counter, compressed, controlled = Image(), Image(), through(CORE), Image()
    unknown.stream.write(CORE, 0x12340, 1)
    poll(counter, CORE, 0x31520, 1, 1)
    control(compressed, CORE, MM2S, compress=1)
    compressed.descriptor(CORE, 0, length=4, compress=1)
    compressed.start(CORE, MM2S, 0, 0)
    controlled.write(CORE, 0x32008, 33)
    for image, what in (
        (unknown, "writing register 0x12340"),
        (counter, "reading register 0x31520"),
        (compressed, "compression"),
        (controlled, "core control by event 33"),
    ):
        with pytest.raises(aieplug.NotModelled, match=rf"compute tile \(0, 2\).*{what}"):
            launch(image, words(4))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (Write(0x21D002, 0), "offset 0x1d002 is not a multiple of 4"),
        (BlockWrite(0x20FFFC, bytes(8)), "writing register 0x10000 is not modelled"),
        (BlockWrite(0x200000, bytes(6)), "6 bytes at 0x0 are not whole words"),
        (Write(0x600000, 0), r"there is no tile \(0, 6\)"),
        (WaitTokens(0, 0, S2MM, 2), "has no channel 2 to wait for"),
        (WaitTokens(1, 0, S2MM, 0), r"there is no tile \(1, 0\)"),
        (PatchAddress(0x21D004, 0, 0), "only shim descriptors take one"),
        (PatchAddress(0x1D000, 0, 0), "only shim descriptors take one"),
        (PatchAddress(0x1D004, 255, 0), "no descriptor reaches byte 0 of buffer 255"),
    ],
)
def test_a_command_that_cannot_be_carried_out_is_named(command, message):
    image = Image()
    design = load_design(image.xclbin(), image.instructions())
    instructions = replace(design.instructions, commands=(command,))
    with pytest.raises((aieplug.DesignError, aieplug.NotModelled), match=message):
        Simulator().open(design, Options()).run(Launch([], instructions))


def scribble(rng, script):
    """One random write, biased so that data often does move."""
    tile = rng.randrange(2), rng.randrange(3)
    kind = registers_of(tile)
    number = rng.randrange(3)
    match rng.randrange(7):
        case 0:
            fields = rng.sample(sorted(kind.descriptor.fields), rng.randrange(5))
            chosen = {name: rng.choice(kind.descriptor.fields[name].values) for name in fields}
            usual = {"length": rng.randrange(200), "packet": rng.random() < 0.5}
            if tile[1] == 0:
                script.host_descriptor(tile[0], number, rng.randrange(2), **usual | chosen)
            else:
                script.descriptor(tile, number, **usual | {"address": kind.own_address} | chosen)
        case 1 | 2:
            script.start(tile, rng.random() < 0.5, 0, number, repeats=rng.randint(1, 3))
        case 3:
            script.write(tile, kind.master(rng.choice(kind.masters)), rng.getrandbits(32))
        case 4:
            slave = rng.choice(kind.slaves)
            script.write(tile, kind.slave(slave), rng.getrandbits(32))
            script.write(tile, kind.slot(slave, 0), rng.getrandbits(9))
        case 5:
            script.write(tile, rng.choice(kind.channel_controls), rng.getrandbits(17) & ~4)
        case 6:
            offset = rng.choice(
                [*kind.locks[:4], *range(kind.descriptors[0], kind.descriptors[0] + 24, 4)]
            )
            script.write(
                tile, offset if rng.random() < 0.98 else rng.getrandbits(20), rng.getrandbits(32)
            )


@pytest.mark.parametrize("seed", range(4))
def test_random_writes_stay_within_the_buffers(seed):
    rng, written = random.Random(seed), 0
    for _ in range(40):
        image = through(rng.choice([MEMORY, CORE, (1, 1), (1, 2)]), columns=2)
        image.route((1, 0), "dma0", (1, 0), "dma0")
        for tile in [(column, row) for column in range(2) for row in range(3)]:
            for number in range(3):
                if tile[1]:
                    image.descriptor(
                        tile, number, length=70, address=registers_of(tile).own_address
                    )
                else:
                    image.stream.host_descriptor(tile[0], number, number % 2, length=90)
        for _ in range(50):
            scribble(rng, image.stream)
        memory = words(5 * 256).reshape(5, 256)
        with contextlib.suppress(aieplug.Error):
            launch(image, memory[1], memory[3], timeout=0.05)
        changed = (memory != words(5 * 256).reshape(5, 256)).any(axis=1)
        assert not changed[::2].any()
        written += changed.any()
    assert written > 3
