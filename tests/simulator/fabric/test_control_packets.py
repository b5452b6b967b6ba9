"""Control packets read and write a tile's registers from a stream."""

import numpy as np
import pytest

import aieplug
from aieplug.arch.assembler import assemble
from aieplug.arch.devices import NPU1, NPU2
from aieplug.arch.isa import load_isa
from aieplug.arch.registers import COMPUTE
from aieplug.arch.registers import SHIM as SHIM_REGISTERS
from aieplug.design.image import MM2S, S2MM, Image, Script
from aieplug.formats.streams.commands import Embedded, PatchAddress, PatchEmbedded
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    SHIM,
    collect,
    feed,
    packet_rule,
    poll,
    run,
    words,
    zeros,
)

# As mlir-aie encodes them: a packet header with ID 27, and a write of four words to 0x1400.
ROUTE, WRITE_FOUR = 0x8000001B, 0x80301400
READ_FOUR, READ_TWO = 0x02701400 | 1 << 31, 0x02501408 | 1 << 31  # answered with ID 2
RELEASE = "mova r1, #1\n" + "nop\n" * 8 + "rel #48, r1\n" + "nop\n" * 4 + "done\n" + "nop\n" * 4


def stream(*values):
    return np.array(values, np.uint32)


def packets(script, tile=CORE):
    return np.frombuffer(script.control_packets({tile: 27}), np.uint32)


def controlled(tile=CORE, device=NPU2):
    image = Image(device=device)
    image.route(SHIM, "dma0", tile, "control0")
    return image


@pytest.mark.parametrize("device", [NPU1, NPU2])
@pytest.mark.parametrize("tile", [CORE, MEMORY])
def test_reads_answer_with_what_was_written(tile, device):
    image = controlled(tile, device)
    image.route(tile, "control0", SHIM, "dma0")
    requests = stream(ROUTE, WRITE_FOUR, 5, 6, 7, 8, ROUTE, READ_FOUR, ROUTE, READ_TWO)
    feed(image, len(requests))
    collect(image, 8)
    out = zeros(8)
    run(image, requests, out)
    assert [*out[1:5], *out[6:]] == [5, 6, 7, 8, 7, 8]
    assert out[0] == out[5]
    assert (out[0] & 31, out[0] >> 16 & 31, int(out[0]).bit_count() % 2) == (2, tile[1], 1)


def test_our_packets_are_those_of_mlir_aie():
    script = Script(1)
    script.data(CORE, 0x1400, words(4).tobytes())
    assert list(packets(script)) == [ROUTE, WRITE_FOUR, 1, 2, 3, 4]


def test_an_answer_is_routed_by_the_id_asked_for():
    image = controlled()
    image.data(CORE, 0x1400, words(4).tobytes())
    packet_rule(image, CORE, "control0", 2, {"south0": True})
    image.route(MEMORY, "north0", SHIM, "dma0")
    feed(image, 2)
    collect(image, 4)
    out = zeros(4)
    run(image, stream(ROUTE, READ_FOUR), out)
    assert list(out) == [1, 2, 3, 4]


def test_packets_load_a_program_and_a_descriptor():
    text = "movxm p0, #0x70400\nmova r0, #99\nnop\nst r0, [p0, #0]\n" + RELEASE
    script = Script(1)
    script.data(CORE, 0x20000, assemble(text + ".align 16", load_isa("aie2")).code)
    script.descriptor(CORE, 0, address=0x100, length=1, acquire_lock=0, acquire_value=-1)
    script.start(CORE, MM2S, 0, 0)
    script.write(CORE, 0x32000, 1)
    image, requests, out = controlled(device=NPU1), packets(script), zeros(1)
    image.route(CORE, "dma0", SHIM, "dma0")
    feed(image, len(requests))
    collect(image, 1)
    run(image, requests, out)
    assert out[0] == 99


def test_a_core_sends_packets_to_another_tile():
    script = Script(1)
    script.lock(MEMORY, 3, 9)
    image = Image()
    puts = "".join(f"movxm r0, #{word}\nnop\nmov ms, r0\n" for word in packets(script, MEMORY))
    image.program(CORE, puts + RELEASE)
    image.route(CORE, "core0", MEMORY, "control0")
    poll(image, MEMORY, 0xC0030, 63, 9)
    assert run(image).warnings == []


def test_an_elf_brings_packets_that_hold_a_buffers_address():
    script = Script(1)
    script.descriptor(SHIM, 5, length=4)
    script.start(SHIM, S2MM, 0, 5, token=False)
    data = script.control_packets({SHIM: 27})
    embedded = Embedded(".ctrldata", data, (PatchAddress(12, buffer=0, offset=8),))
    image = controlled(SHIM)
    image.data(CORE, 0, words(4).tobytes())
    image.descriptor(CORE, 0, length=4, release_lock=0, release_value=1)
    image.start(CORE, MM2S, 0, 0)
    image.route(CORE, "dma0", SHIM, "dma0")
    image.stream.descriptor(SHIM, 0, length=len(data) // 4)
    image.stream.commands.append(PatchEmbedded(SHIM_REGISTERS.descriptors[0] + 4, embedded, 0))
    image.stream.start(SHIM, MM2S, 0, 0)
    poll(image, CORE, COMPUTE.locks[0], 63, 1)
    for files in (image.xclbin(), image.instruction_elf()), (image.full_elf(),):
        out = zeros(6)
        aieplug.Runner(*files, backend="sim").run(out)
        assert list(out) == [0, 0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("header", "error", "complaint"),
    [
        (0x00301400, aieplug.DesignError, "0x00301400, has wrong parity"),
        (0x00B01400, aieplug.NotModelled, "operation 2 of a control packet"),
    ],
)
def test_bad_packets_are_named(header, error, complaint):
    image = controlled()
    feed(image, 6)
    with pytest.raises(error, match=rf"compute tile \(0, 2\).*{complaint}"):
        run(image, stream(ROUTE, header, 0, 0, 0, 0))
