"""Small designs for the fabric's tests, run through the public API."""

import numpy as np

import aieplug
from aieplug.arch import registers
from aieplug.arch.devices import NPU1
from aieplug.design.image import MM2S, S2MM, Image, registers_of
from aieplug.formats.streams.commands import MaskPoll, WaitTokens

SHIM, MEMORY, CORE = (0, 0), (0, 1), (0, 2)
OWN, OWN_LOCK = 0x20000, 64  # where a memory tile's descriptors find its memory and its locks


def words(count, first=1):
    return np.arange(first, first + count, dtype=np.uint32)


def zeros(count):
    return np.zeros(count, np.uint32)


def open_runner(image):
    return aieplug.Runner(image.xclbin(), image.instructions(), backend="sim")


def run(image, *arrays, **options):
    with open_runner(image) as runner:
        return runner.run(*arrays, **{"timeout": 20} | options)


def feed(image, length, channel=0, buffer=0, **fields):
    image.stream.transfer(
        0, MM2S, channel, descriptor=channel, buffer=buffer, length=length, **fields
    )


def collect(image, length, channel=0, buffer=1, **fields):
    """Receive into a buffer, and wait for it."""
    image.stream.transfer(
        0, S2MM, channel, descriptor=8 + channel, buffer=buffer, length=length, token=True, **fields
    )
    image.stream.wait(0, S2MM, channel)


def wait(image, tile, to_stream, channel=0):
    image.stream.commands.append(WaitTokens(*tile, to_stream, channel))


def poll(image, tile, offset, mask, value):
    image.stream.commands.append(MaskPoll(image.address(tile, offset), mask, value))


def control(script, tile, to_stream, channel=0, **fields):
    kind = registers_of(tile)
    offset = kind.channel_controls[kind.channel(to_stream, channel)]
    script.update(tile, offset, kind.channel_control, **fields)


def loopback():
    image = Image()
    image.route(SHIM, "dma0", SHIM, "dma0")
    return image


def through(tile, columns=1, device=NPU1):
    """Routes from the host to a tile's first channel, and back."""
    image = Image(columns, device)
    image.route(SHIM, "dma0", tile, "dma0")
    image.route(tile, "dma0", SHIM, "dma0")
    return image


def own(tile):
    """The address of a tile's memory, and the number of its first lock, in its descriptors."""
    return (OWN, OWN_LOCK) if tile[1] == 1 else (0, 0)


def packet_rule(image, tile, slave, packet_id, masters, slot=0, arbiter=0, select=0, mask=31):
    """`masters` gives, for each port, whether it drops the header."""
    kind = registers_of(tile)
    rule = registers.SLOT.word(arbiter=arbiter, select=select, enable=1, mask=mask, id=packet_id)
    image.write(tile, kind.slave(slave), registers.SLAVE.word(enable=1, packets=1))
    image.write(tile, kind.slot(slave, slot), rule)
    for master, drop in masters.items():
        fields = {"arbiter": arbiter, "selects": 1 << select, "drop_header": drop}
        word = registers.PACKET_MASTER.word(packets=1, enable=1, **fields)
        image.write(tile, kind.master(master), word)


def route_tokens(image, tile=CORE):
    """From the first compute tile or the memory tile, to join the shim's own."""
    image.connect(tile, "control0", "south1")
    if tile == CORE:
        image.connect(MEMORY, "north1", "south1")
    packet_rule(image, SHIM, "north1", 15, {}, arbiter=5, select=3)


def program(*lines):
    """Each line has its results before the next begins."""
    return "".join(f"{line}\n" + "nop\n" * 8 for line in lines)


def forever(*lines):
    return ".p2align 4\nagain:\n" + program(*lines, "j #again")


def streaming(*lines, device=NPU1):
    """A core between the host's first two channels."""
    image = Image(device=device)
    image.route(SHIM, "dma0", CORE, "core0")
    image.route(CORE, "core0", SHIM, "dma0")
    image.program(CORE, "".join(lines))
    return image


def ring(image, tile, length, depth, address=None, lock=None):
    """Pass data through `depth` buffers, as an object FIFO does."""
    address = own(tile)[0] if address is None else address
    free = own(tile)[1] if lock is None else lock
    for to_stream, first, taken, given_back in (S2MM, 0, free, free + 1), (MM2S, 8, free + 1, free):
        locks = {"acquire_lock": taken, "release_lock": given_back}
        for index in range(depth):
            place = {"address": address + index * length, "next": first + (index + 1) % depth}
            image.descriptor(
                tile,
                first + index,
                length=length,
                acquire_value=-1,
                release_value=1,
                **locks | place,
            )
        image.start(tile, to_stream, 0, first)
