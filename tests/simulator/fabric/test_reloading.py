"""Designs in each container, on each device, and PDIs that a stream loads."""

import gc
import weakref

import numpy as np
import pytest

import aieplug
from aieplug.arch import registers
from aieplug.arch.devices import NPU1, NPU2
from aieplug.design.image import MM2S, S2MM, Image
from aieplug.formats.containers.control_elf import write_full_elf
from aieplug.formats.streams.commands import LoadPdi, WaitAnyTokens
from aieplug.formats.streams.instructions import write_instructions
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    OWN,
    SHIM,
    collect,
    feed,
    forever,
    loopback,
    packet_rule,
    poll,
    program,
    run,
    streaming,
    words,
    zeros,
)

CONTAINERS = {
    "xclbin": lambda image: (image.xclbin(), image.instructions()),
    "pdi": lambda image: (image.pdi(), image.instructions("txn-1.0")),
    "instruction elf": lambda image: (image.xclbin(), image.instruction_elf()),
    "full elf": lambda image: (image.full_elf(),),
}


def open_streams(*parts):
    """A runner for the commands of each part in turn."""
    commands = [command for part in parts for command in part]
    return aieplug.Runner(write_full_elf({"main:sequence": commands}), backend="sim")


def loaded(image, number):
    return [image.load(number), *image.stream.commands]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("device", [NPU1, NPU2])
def test_eight_buffers_cross_the_whole_array(device, container):
    last = device.columns - device.first_dma_column - 1
    image = Image(last + 1, device)
    image.route(SHIM, "dma0", (last, 0), "dma1")
    for pair in range(4):
        feed(image, 8, buffer=2 * pair, offset=4 * pair)
        image.stream.transfer(
            last, S2MM, 1, descriptor=3, buffer=2 * pair + 1, length=8, token=True
        )
        image.stream.wait(last, S2MM, 1)
    arrays = [array for pair in range(4) for array in (words(12, 100 * pair), zeros(8))]
    with aieplug.Runner(*CONTAINERS[container](image), backend="sim") as runner:
        assert runner.design.device is device
        runner.run(*arrays)
    for pair in range(4):
        assert list(arrays[2 * pair + 1]) == list(words(8, 101 * pair))


def storing(value):
    """A core that stores a word, hands it to the DMA, and ends."""
    image = Image(device=NPU2)
    pause = "nop\n" * 8
    store = f"movxm p0, #0x70400\nmova r0, #{value}\nmova r1, #1\n{pause}st r0, [p0, #0]\n"
    image.program(CORE, f"{store}{pause}rel #48, r1\n{pause}done\n{pause}")
    image.descriptor(CORE, 0, address=0x100, length=1, acquire_lock=0, acquire_value=-1)
    image.start(CORE, MM2S, 0, 0)
    image.route(CORE, "dma0", SHIM, "dma0")
    collect(image, 1, buffer=0, offset=4 * (value % 2))
    return image


def test_each_load_gives_the_core_its_program():
    with open_streams(loaded(storing(20), 1), loaded(storing(31), 2)) as runner:
        for _ in range(2):
            out = zeros(2)
            runner.run(out)
            assert list(out) == [20, 31]


def test_the_pdi_loaded_last_is_not_loaded_again():
    with open_streams(loaded(storing(20), 1)) as runner:
        runner.run(zeros(2))
        with pytest.raises(aieplug.Hang, match="skips the load of PDI 1"):
            runner.run(zeros(2))


def test_a_reset_by_an_empty_pdi_that_is_skipped_gets_a_warning():
    with open_streams([LoadPdi(1, ())]) as runner:
        assert not runner.run().warnings
        (warning,) = runner.run().warnings
    assert "skips the load of PDI 1" in warning


def test_a_stream_that_has_lost_its_wait_gets_a_warning():
    image = loopback()
    feed(image, 10**6)
    collect(image, 10**6)
    assert not run(image, words(10**6), zeros(10**6)).warnings
    image.stream.commands.pop()
    (warning,) = run(image, words(10**6), zeros(10**6)).warnings
    assert "outputs may be incomplete" in warning


def test_memory_outlasts_a_load_but_locks_routes_and_stale_words_do_not():
    first, second = Image(device=NPU2), Image(device=NPU2)
    first.route(SHIM, "dma0", MEMORY, "dma0")
    first.descriptor(MEMORY, 0, address=OWN, length=4, release_lock=64, release_value=1)
    first.start(MEMORY, S2MM, 0, 0)
    feed(first, 6)  # two words stay on the way
    poll(first, MEMORY, 0xC0000, 63, 1)

    poll(second, MEMORY, 0xC0000, 63, 0)
    poll(second, MEMORY, 0xB0000, 0xFFFFFFFF, 0)
    second.route(MEMORY, "dma0", SHIM, "dma0")
    second.descriptor(MEMORY, 0, address=OWN + 4, length=2)
    second.start(MEMORY, S2MM, 0, 0)
    second.descriptor(MEMORY, 1, address=OWN, length=6)
    second.stream.start(MEMORY, MM2S, 0, 1)
    collect(second, 6)
    out = zeros(6)
    open_streams(loaded(first, 1), loaded(second, 2)).run(words(6), out)
    assert list(out) == [1, 2, 3, 4, 0, 0]


def test_a_load_ends_a_packet_under_way():
    images = Image(device=NPU2), Image(device=NPU2)
    for packet_id, image in enumerate(images):
        image.route(SHIM, "dma0", MEMORY, "north0")
        packet_rule(image, CORE, "south0", packet_id, {"south0": True})
        image.route(MEMORY, "north0", SHIM, "dma0")
        feed(image, 4, packet=1, packet_id=packet_id, suppress_tlast=1)
        collect(image, 4, offset=16 * packet_id)
    out = zeros(8)
    open_streams(loaded(images[0], 1), loaded(images[1], 2)).run(words(4), out)
    assert list(out) == [1, 2, 3, 4] * 2


def test_a_loose_stream_loads_a_bare_pdi_but_not_an_xclbins():
    image, out = storing(20), zeros(2)
    stream = write_instructions([LoadPdi(7), *image.stream.commands], device=NPU2)
    aieplug.Runner(image.pdi(), stream, backend="sim").run(out)
    assert out[0] == 20
    with pytest.raises(aieplug.UsageError, match="loads PDI 7, which is not among"):
        aieplug.Runner(image.xclbin(), stream, backend="sim").run(out)


@pytest.mark.parametrize("count", [2, 3])
def test_a_merged_wait_counts_tokens_from_any_channel(count):
    image, out = loopback(), zeros(3000)
    feed(image, 3000, token=True)
    image.stream.transfer(0, S2MM, 0, descriptor=1, buffer=1, length=3000, token=True)
    image.stream.commands.append(WaitAnyTokens(count, 1))
    if count == 3:
        with pytest.raises(aieplug.Hang, match="3 tokens"):
            run(image, words(3000), out)
    else:
        assert run(image, words(3000), out, profile=True).profile.cycles > 3000
    assert np.array_equal(out, words(3000))


def test_a_load_clears_the_locks_of_a_tile_that_only_its_neighbour_has_used():
    first, second = Image(device=NPU2), Image(device=NPU2)
    first.program((0, 3), program("mova r1, #1", "rel #0, r1", "done"))
    first.stream.lock((0, 3), 0, 1)  # which gives the core its time
    poll(second, CORE, registers.COMPUTE.locks[0], 63, 0)
    with open_streams(loaded(first, 1), loaded(second, 2)) as runner:
        assert not runner.run().warnings


@pytest.mark.parametrize("options", [{}, {"checks": True}])
@pytest.mark.parametrize("profile", [False, True])
def test_a_reset_frees_the_old_array_at_once(options, profile):
    """Python's collector does not see how large it is, and would let dozens gather."""
    image = streaming(forever("mov r0, SS", "mov ms, r0"))
    feed(image, 4)
    collect(image, 4)
    with aieplug.Runner(image.xclbin(), image.instructions(), backend="sim", **options) as runner:
        runner.run(words(4), zeros(4), profile=profile)
        gc.disable()
        try:
            old = weakref.ref(runner.session.machine.partition)
            runner.reset()
            assert old() is None
        finally:
            gc.enable()
