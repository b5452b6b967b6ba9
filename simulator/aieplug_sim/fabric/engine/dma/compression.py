"""AM020's compression of zeros: 32 bytes travel as a mask, then those that are not zero.

Bit 0 of the mask stands for the first byte. A descriptor's length counts the words in memory.
"""

from aieplug_sim.fabric.engine.records import Channel, Fabric
from aieplug_sim.fabric.engine.streams import accept, await_data, await_room, remove, send
from aieplug_sim.native.intrinsics import address_of, copy_bytes, load_word, store_word, zero_bytes

from .patterns import transfer
from .records import BLOCK_WORDS


def compress_block(fabric: Fabric, channel: Channel) -> None:
    zero_bytes(address_of(channel.packed), 4 + 4 * BLOCK_WORDS)
    if not transfer(fabric, channel, address_of(fabric.scratch), BLOCK_WORDS):
        return
    mask = 0
    size = 4
    for index in range(4 * BLOCK_WORDS):
        if fabric.scratch[index] != 0:
            mask |= 1 << index
            channel.packed[size] = fabric.scratch[index]
            size += 1
    store_word(address_of(channel.packed), mask)
    channel.packed_words = (size + 3) // 4


def send_compressed(fabric: Fabric, channel: Channel) -> None:
    if channel.packed_words == 0:
        compress_block(fabric, channel)
    count = min(channel.packed_words, await_room(fabric, channel))
    if count > 0:
        channel.packed_words -= count
        is_last = channel.remaining == 0 and channel.packed_words == 0
        packed = address_of(channel.packed)
        send(fabric, channel, packed, count, channel.descriptor.last_mark if is_last else 0)
        copy_bytes(packed, packed + 4 * count, 4 * channel.packed_words)


def expand_block(channel: Channel) -> bool:
    """False while some of the block's bytes are still to come."""
    mask = load_word(address_of(channel.packed))
    size = 4
    for index in range(4 * BLOCK_WORDS):
        channel.expanded[index] = 0
        if mask >> index & 1:
            channel.expanded[index] = channel.packed[size]
            size += 1
    return size <= 4 * channel.packed_words


def receive_compressed(fabric: Fabric, channel: Channel) -> None:
    port = channel.input
    while channel.remaining > 0 and await_data(fabric, channel):
        word = load_word(address_of(port.words))
        store_word(address_of(channel.packed) + 4 * channel.packed_words, word)
        channel.packed_words += 1
        if expand_block(channel):
            channel.packed_words = 0
            accept(fabric, channel, address_of(channel.expanded), BLOCK_WORDS, port.marks[0])
        remove(fabric, port, 1, channel.clock)
