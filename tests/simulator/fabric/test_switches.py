"""Circuits, packets, and how much a stream can hold."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aieplug
from aieplug.arch import registers
from aieplug.design.image import MM2S, S2MM, Image
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    OWN,
    SHIM,
    collect,
    feed,
    loopback,
    packet_rule,
    route_tokens,
    run,
    wait,
    words,
    zeros,
)

ABOVE = (0, 3)


def test_a_broadcast_reaches_every_receiver():
    image, first, second = loopback(), zeros(5000), zeros(5000)
    image.route(SHIM, "dma0", SHIM, "dma1")
    feed(image, 5000)
    image.stream.transfer(0, S2MM, 1, descriptor=5, buffer=2, length=5000)
    collect(image, 5000)
    run(image, words(5000), first, second)
    assert np.array_equal(first, words(5000)) and np.array_equal(second, first)


def test_one_idle_receiver_stalls_a_broadcast():
    image = loopback()
    image.route(SHIM, "dma0", CORE, "dma1")
    feed(image, 5000)
    collect(image, 5000)
    with pytest.raises(aieplug.Hang, match=r"S2MM 1 of compute tile \(0, 2\) has no task, while"):
        run(image, words(5000), zeros(5000))


# AM020: 8 words through a switch to a neighbour, 6 to a local port, 16 in the switch's FIFO. Each
# DMA holds 16 more.
@pytest.mark.parametrize(("fifo", "capacity"), [(False, 46), (True, 46 + 6 + 16)])
def test_a_route_holds_what_its_fifos_hold(fifo, capacity):
    def send(length):
        image = Image()
        if fifo:
            image.connect(CORE, "dma0", "fifo0")
        image.route(CORE, "fifo0" if fifo else "dma0", ABOVE, "dma0")
        route_tokens(image)
        image.descriptor(CORE, 0, length=length)
        image.stream.start(CORE, MM2S, 0, 0, token=True)
        wait(image, CORE, MM2S)
        run(image)

    send(capacity)
    with pytest.raises(aieplug.Hang, match=f"after {4 * capacity} of {4 * capacity + 4} bytes"):
        send(capacity + 1)


def test_a_sender_waits_for_a_route_made_later():
    image, out = Image(), zeros(100)
    feed(image, 100)
    late = loopback()
    image.stream.commands += late.configuration()
    collect(image, 100)
    run(image, words(100), out)
    assert np.array_equal(out, words(100))


def test_the_shim_multiplexer_must_select_the_dma():
    image = loopback()
    image.stream.write(SHIM, registers.SHIM_MUX_OFFSET, 0)
    feed(image, 4)
    collect(image, 4)
    with pytest.raises(aieplug.Hang, match="sends on a stream that leads nowhere"):
        run(image, words(4), zeros(4))


def host_ports():
    """An image whose shim channels are all joined to its switch, and no further."""
    image = Image()
    image.write(SHIM, registers.SHIM_MUX_OFFSET, registers.SHIM_MUX.word(south3=1, south7=1))
    image.write(SHIM, registers.SHIM_DEMUX_OFFSET, registers.SHIM_DEMUX.word(south2=1, south3=1))
    return image


def test_a_header_names_its_source_and_has_odd_parity():
    image, out = loopback(), zeros(3)
    feed(image, 2, packet=1, packet_id=9, packet_type=5)
    collect(image, 3)
    run(image, words(2), out)
    assert out.tolist() == [1 << 21 | 5 << 12 | 9, 1, 2]  # five ones; the chip's column 1


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 400)), min_size=1, max_size=6))
def test_packets_are_sorted_by_id_over_several_switches(packets):
    image = host_ports()
    packet_rule(image, SHIM, "south3", 0, {"north0": False}, mask=0)
    packet_rule(image, MEMORY, "south0", 0, {"south0": False}, mask=0)
    packet_rule(image, SHIM, "north0", 0, {"south2": True}, slot=0, arbiter=1, select=0, mask=1)
    packet_rule(image, SHIM, "north0", 1, {"south3": True}, slot=1, arbiter=1, select=1, mask=1)
    source, expected = words(6 * 400).reshape(6, 400), [[], []]
    for index, (packet_id, length) in enumerate(packets):
        fields = {"packet": 1, "packet_id": packet_id, "length": length}
        fields |= {"next": index + 1} if index + 1 < len(packets) else {}
        image.stream.host_descriptor(0, index, 0, 1600 * index, **fields)
        expected[packet_id % 2] += source[index, :length].tolist()
    outs = zeros(source.size), zeros(source.size)
    image.stream.start(SHIM, MM2S, 0, 0)
    image.stream.transfer(0, S2MM, 1, descriptor=9, buffer=2, length=len(expected[1]), token=True)
    collect(image, len(expected[0]))
    image.stream.wait(0, S2MM, 1)
    run(image, source, *outs)
    assert [out[out > 0].tolist() for out in outs] == expected


@pytest.mark.parametrize("length", [3, 500])
def test_merged_packets_stay_whole_and_take_turns(length):
    image, out = Image(), zeros(8 * length)
    image.route(MEMORY, "north0", SHIM, "dma0")  # all but the memory tile's part is kept
    for channel, first in (0, 0), (1, 24):
        packet_rule(image, MEMORY, f"dma{channel}", channel, {"south0": True})
        image.data(MEMORY, 4 * length * channel, np.full(length, channel + 1, np.uint32).tobytes())
        address = OWN + length * channel
        image.descriptor(MEMORY, first, address=address, length=length, packet=1, packet_id=channel)
        image.start(MEMORY, MM2S, channel, first, repeats=4)
    collect(image, out.size, buffer=0)
    run(image, out)
    assert np.array_equal(out, np.repeat([1, 2] * 4, length))


def test_a_packet_is_copied_with_and_without_its_header():
    image, bare, whole = host_ports(), zeros(200), zeros(201)
    packet_rule(image, SHIM, "south3", 4, {"south2": True, "south3": False})
    feed(image, 200, packet=1, packet_id=4)
    image.stream.transfer(0, S2MM, 1, descriptor=9, buffer=2, length=201)
    collect(image, 200)
    run(image, words(200), bare, whole)
    assert np.array_equal(bare, words(200)) and np.array_equal(whole[1:], bare)
    assert whole[0] & 31 == 4


def test_an_arbiter_is_held_until_tlast():
    image = host_ports()
    packet_rule(image, SHIM, "south3", 0, {"south2": True})
    packet_rule(image, SHIM, "south7", 0, {"south2": True})
    feed(image, 4, packet=1, suppress_tlast=1)
    feed(image, 4, channel=1, packet=1)
    collect(image, 8)
    with pytest.raises(
        aieplug.Hang, match=r"south7 of shim tile \(0, 0\) waits for another packet"
    ):
        run(image, words(4), zeros(8))


def test_a_packet_with_no_rule_is_an_error():
    image = host_ports()
    packet_rule(image, SHIM, "south3", 4, {"south2": True})
    feed(image, 4, packet=1, packet_id=5)
    collect(image, 4)
    with pytest.raises(aieplug.DesignError, match="no rule for a packet with id 5"):
        run(image, words(4), zeros(4))
