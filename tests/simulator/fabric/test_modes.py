"""The rarer modes of DMAs and switches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aieplug
from aieplug.arch import registers
from aieplug.arch.devices import NPU1, NPU2
from aieplug.design.image import MM2S, S2MM, Image
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    OWN,
    SHIM,
    collect,
    control,
    feed,
    loopback,
    own,
    packet_rule,
    poll,
    run,
    through,
    words,
    zeros,
)


def compressed(data):
    """As AM020 describes it."""
    packed = b""
    for block in data.reshape(-1, 32):
        packed += np.packbits(block != 0, bitorder="little").tobytes() + block[block != 0].tobytes()
        packed += bytes(-len(packed) % 4)
    return np.frombuffer(packed, np.uint32)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0, 1), st.sampled_from([CORE, MEMORY]), st.booleans())
def test_zeros_are_dropped_and_put_back(seed, density, tile, compressing):
    rng = np.random.default_rng(seed)
    data = rng.integers(1, 256, 1024, np.uint8) * (rng.random(1024) < density)
    plain, packed = data.view(np.uint32), compressed(data)
    source, expected = (plain, packed) if compressing else (packed, plain)
    image, (address, lock) = through(tile), own(tile)
    control(image, tile, compressing, compress=1)
    block = {"address": address, "length": 256, "compress": 1}
    image.descriptor(tile, 0, **block, release_lock=lock, release_value=1)
    image.descriptor(tile, 1, **block, acquire_lock=lock, acquire_value=-1)
    image.start(tile, S2MM, 0, 0)
    image.start(tile, MM2S, 0, 1)
    feed(image, len(source))
    collect(image, len(expected))
    out = zeros(len(expected))
    run(image, source, out)
    assert np.array_equal(out, expected)


def test_npu2_pads_with_a_registers_value():
    image = Image(device=NPU2)
    image.route(MEMORY, "dma1", SHIM, "dma0")
    image.data(MEMORY, 0, words(2).tobytes())
    image.write(MEMORY, 0xA06E4, 77)
    image.descriptor(MEMORY, 24, address=OWN, length=5, wrap0=2, before0=1, after0=2)
    image.start(MEMORY, MM2S, 1, 24)
    collect(image, 5, buffer=0)
    out = zeros(5)
    run(image, out)
    assert list(out) == [77, 1, 2, 77, 77]


@pytest.mark.parametrize(
    ("device", "ours", "other"), [(NPU1, 0x31100, 0x30E00), (NPU2, 0x30E00, 0x31100)]
)
def test_each_device_has_its_own_place_for_the_program_counter(device, ours, other):
    image = Image(device=device)
    poll(image, CORE, ours, 0xFFFFF, 0)
    run(image)
    poll(image, CORE, other, 0xFFFFF, 0)
    with pytest.raises(aieplug.NotModelled, match=f"{other:#x}"):
        run(image)


def test_counts_wait_in_a_fifo_until_they_are_read():
    image = through(CORE)
    control(image, CORE, S2MM, finish_on_tlast=3)
    image.descriptor(CORE, 2, length=16)
    image.start(CORE, S2MM, 0, 2, repeats=6)
    for length in range(1, 7):
        feed(image, length)
    poll(image, CORE, 0x1DF00, 1 << 5, 1 << 5)
    for length in range(1, 7):
        poll(image, CORE, 0x1DF20, 0xFFFFFFFF, 1 << 31 | (length == 6) << 30 | 2 << 24 | length)
    poll(image, CORE, 0x1DF20, 1 << 31, 0)
    assert run(image, words(6)).warnings == []


def test_a_paused_channel_waits():
    image, out = loopback(), zeros(4)
    control(image.stream, SHIM, MM2S, pause=2)
    feed(image, 4)
    collect(image, 4)
    with pytest.raises(aieplug.Hang, match=r"MM2S 0 .* is paused"):
        run(image, words(4), out)
    wait = image.stream.commands.pop()
    control(image.stream, SHIM, MM2S, pause=0)
    image.stream.commands.append(wait)
    run(image, words(4), out)
    assert list(out) == [1, 2, 3, 4]


def test_a_deterministic_merge_takes_packets_in_its_order():
    image, kind = Image(), registers.COMPUTE
    image.data(CORE, 0, words(2).tobytes())
    for channel, repeats in (0, 2), (1, 4):
        packet_rule(image, CORE, f"dma{channel}", 0, {"south0": True})
        image.descriptor(CORE, channel, address=channel, length=1, packet=1)
        image.start(CORE, MM2S, channel, channel, repeats=repeats)
    first, second = kind.slaves.index("dma1"), kind.slaves.index("dma0")
    image.write(CORE, 0x3F800, 1 << 24 | second << 16 | 2 << 8 | first)
    image.write(CORE, 0x3F808, 1)
    image.route(MEMORY, "north0", SHIM, "dma0")
    collect(image, 6, buffer=0)
    out = zeros(6)
    run(image, out)
    assert list(out) == [2, 2, 1, 2, 2, 1]


@pytest.mark.parametrize(("control", "memory"), [(0x16010, 0x400), (0x36070, 0x20400)])
def test_a_memory_can_be_zeroed(control, memory):
    image = Image()
    image.write(CORE, memory, 7)
    poll(image, CORE, memory, 7, 7)
    image.stream.write(CORE, control, 1)
    poll(image, CORE, memory, 7, 0)
    poll(image, CORE, control, 1, 0)
    assert not run(image).warnings
