"""Set-up that silicon needs, though words could move without it."""

import pytest

import aieplug
from aieplug.arch import registers
from aieplug.design.image import MM2S, S2MM, Image
from tests.fabric.rig import (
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


def warnings_of_copy(image):
    feed(image, 4)
    collect(image, 4)
    return run(image, words(4), zeros(4)).warnings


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
    (warning,) = warnings_of_copy(image)
    assert "token of S2MM 0 of shim tile (0, 0): no route takes packets with id 15" in warning


def test_a_token_may_take_a_circuit_as_riallto_has_it():
    image = loopback()
    image.stream.write(SHIM, registers.SHIM.master("south0"), 0x80000000)
    image.stream.write(SHIM, registers.SHIM.slave("control0"), 0x80000000)
    assert not warnings_of_copy(image)


@pytest.mark.parametrize("routed", [False, True])
def test_a_compute_tile_sends_its_tokens_through_the_shim(routed):
    image = Image()
    if routed:
        route_tokens(image)
    image.descriptor(CORE, 0)
    image.stream.start(CORE, MM2S, 0, 0, token=True)
    wait(image, CORE, MM2S)
    assert len(run(image).warnings) == (not routed)


@pytest.mark.parametrize("lane", [0, 1])
def test_a_memory_tile_keeps_a_stream_in_its_lane(lane):
    image = Image()
    image.connect(SHIM, image.select_dma(SHIM, "dma0", MM2S), "north0")
    image.connect(MEMORY, "south0", f"south{lane}")
    image.connect(SHIM, f"north{lane}", image.select_dma(SHIM, "dma0", S2MM))
    warning = "the switch of memory tile (0, 1) leads south0 to south1, which silicon cannot"
    assert warnings_of_copy(image) == [warning] * lane


def test_a_channel_held_in_reset_does_no_work():
    image = Image()
    image.descriptor(CORE, 0)
    control(image, CORE, MM2S, reset=1)
    image.stream.start(CORE, MM2S, 0, 0, token=True)
    wait(image, CORE, MM2S)
    with pytest.raises(aieplug.Hang, match=r"MM2S 0 .* is held in reset"):
        run(image)
    control(image, CORE, MM2S, reset=0)
    run(image)
