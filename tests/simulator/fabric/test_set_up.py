"""Set-up that silicon needs for a run to end, though words could move without it."""

import pytest

import aieplug
from aieplug.arch import registers
from aieplug.design.image import MM2S, S2MM, Image
from aieplug.formats.streams.commands import WaitAnyTokens, WaitTokens
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    SHIM,
    collect,
    control,
    feed,
    loopback,
    route_tokens,
    run,
    wait,
    words,
    zeros,
)


def copy(image):
    feed(image, 4)
    collect(image, 4)
    out = zeros(4)
    assert not run(image, words(4), out).warnings
    assert out.tolist() == [1, 2, 3, 4]


def finishing_a_task(image):
    image.descriptor(CORE, 0)
    image.stream.start(CORE, MM2S, 0, 0, token=True)
    return image


@pytest.mark.parametrize(
    ("offset", "value"),
    [
        (registers.SHIM.master("south0"), 0),
        (registers.SHIM.slave("control0"), 0),
        (registers.SHIM.slot("control0", 0), 0),
        (registers.SHIM.slot("control0", 0), 0x0E1F0135),  # mlir-aie's rule, for another ID
    ],
)
def test_a_token_needs_every_part_of_its_route(offset, value):
    image = loopback()
    image.stream.write(SHIM, offset, value)
    with pytest.raises(aieplug.Hang, match=r"^S2MM 0 of shim tile \(0, 0\) .*packets with id 15"):
        copy(image)


def test_a_token_may_take_a_circuit_as_riallto_has_it():
    image = loopback()
    image.stream.write(SHIM, registers.SHIM.master("south0"), 0x80000000)
    image.stream.write(SHIM, registers.SHIM.slave("control0"), 0x80000000)
    copy(image)


@pytest.mark.parametrize("command", [WaitTokens(*CORE, MM2S, 0), WaitAnyTokens(1, 1)])
def test_a_compute_tile_sends_its_tokens_through_the_shim(command):
    image = finishing_a_task(Image())
    image.stream.commands.append(command)
    with pytest.raises(
        aieplug.Hang, match=r"^MM2S 0 of compute .* token cannot reach the firmware"
    ):
        run(image)
    route_tokens(image)
    assert not run(image).warnings


def test_a_token_that_nothing_awaits_needs_no_route():
    assert not run(finishing_a_task(Image())).warnings


def test_a_token_waits_for_a_route_made_later():
    image, late = finishing_a_task(Image()), Image()
    route_tokens(late)
    image.stream.commands += late.commands
    wait(image, CORE, MM2S)
    assert not run(image).warnings


def test_a_token_that_has_arrived_outlasts_its_route():
    image = finishing_a_task(Image())
    route_tokens(image)
    image.stream.write(SHIM, registers.SHIM.master("south0"), 0)
    wait(image, CORE, MM2S)
    assert not run(image).warnings


def turning_back(lane):
    image = Image()
    image.connect(SHIM, image.select_dma(SHIM, "dma0", MM2S), "north0")
    image.write(MEMORY, registers.MEMORY.slave("south0"), registers.SLAVE.word(enable=1))
    circuit = registers.CIRCUIT_MASTER.word(slave=registers.MEMORY.slaves.index("south0"), enable=1)
    image.write(MEMORY, registers.MEMORY.master(f"south{lane}"), circuit)
    image.connect(SHIM, f"north{lane}", image.select_dma(SHIM, "dma0", S2MM))
    return image


def test_a_memory_tile_keeps_a_stream_in_its_lane():
    copy(turning_back(lane=0))
    assert not run(turning_back(lane=1)).warnings  # while no word takes it
    with pytest.raises(aieplug.DesignError, match=r"memory tile \(0, 1\) .* south0 to south1, but"):
        copy(turning_back(lane=1))


def test_a_channel_held_in_reset_does_no_work():
    image = finishing_a_task(Image())
    route_tokens(image)
    control(image, CORE, MM2S, reset=1)
    wait(image, CORE, MM2S)
    with pytest.raises(aieplug.Hang, match=r"MM2S 0 .* is held in reset"):
        run(image)
    control(image, CORE, MM2S, reset=0)
    run(image)
