"""Records a second through the log decoder, beside a plain record-by-record loop."""

import re
import struct
import timeit

import numpy as np

from aieplug.formats.elf import Elf, Section
from aieplug.log import LogDecoder
from aieplug.log.layout import HEADER_WORDS, MAGIC, Header, record_head, split_head

RECORDS, BUFFER_WORDS, ADDRESS = 1_000_000, 1024, 0x70400
MIXES = {
    "two integers": ["iterations=%u, cycles=%u\n"],
    "mixed": ["step %d\n", "x=%.3f y=%g\n", "at %08x: %5d %u\n", "done\n"],
}
CODES = {"d": "i", "u": "I", "x": "I", "f": "f", "g": "f"}


def packing(text: str) -> struct.Struct:
    return struct.Struct("<" + "".join(CODES[each] for each in re.findall(r"%[\d.]*(\w)", text)))


def make_log(formats: dict[int, str]) -> bytes:
    """Four tiles' flushes, one after another."""
    random = np.random.default_rng(0)
    calls = [(address, packing(text)) for address, text in formats.items()]
    bodies, room = [bytearray()], BUFFER_WORDS - HEADER_WORDS
    values = random.integers(0, 100_000, (RECORDS, 3)).tolist()
    for choice, arguments in zip(random.integers(len(calls), size=RECORDS), values, strict=True):
        address, layout = calls[choice]
        count = layout.size // 4
        if len(bodies[-1]) // 4 + 1 + count > room:
            bodies.append(bytearray())
        bodies[-1] += struct.pack("<I", record_head(address, count))
        bodies[-1] += layout.pack(*arguments[:count])
    return b"".join(
        struct.pack("<6I", *Header(MAGIC, 2 + n % 4, n // 4, room, len(body) // 4, 0))
        + body.ljust(4 * room, b"\0")
        for n, body in enumerate(bodies)
    )


def plain_loop(data: bytes, formats: dict[int, str], render: bool) -> list[object]:
    """Checks nothing, and leaves conversions to Python's % operator."""
    layouts = {address: packing(text) for address, text in formats.items()}
    records: list[object] = []
    for start in range(0, len(data), 4 * BUFFER_WORDS):
        at = start + 4 * HEADER_WORDS
        end = at + 4 * Header(*struct.unpack_from("<6I", data, start)).used
        while at < end:
            address, count = split_head(struct.unpack_from("<I", data, at)[0])
            arguments = layouts[address].unpack_from(data, at + 4)
            records.append(formats[address] % arguments if render else arguments)
            at += 4 + 4 * count
    return records


def measure(name: str, texts: list[str]) -> None:
    formats = {ADDRESS + 64 * index: text for index, text in enumerate(texts)}
    constants = b"".join(text.encode().ljust(64, b"\0") for text in texts)
    decoder = LogDecoder(Elf("aie2", (Section(".rodata", ADDRESS, constants, False),)))
    data = make_log(formats)
    assert decoder.decode(data).texts == plain_loop(data, formats, render=True)
    for what, work in {
        "decoded": lambda: decoder.decode(data),
        "decoded, plain loop": lambda: plain_loop(data, formats, render=False),
        "decoded and rendered": lambda: decoder.decode(data).texts,
        "decoded and rendered, as Records": lambda: list(decoder.decode(data)),
        "decoded and rendered, plain loop": lambda: plain_loop(data, formats, render=True),
    }.items():
        seconds = min(timeit.repeat(work, number=1, repeat=3))
        print(f"{name:14}{what:34}{RECORDS / seconds / 1e6:6.2f} M records/s")


if __name__ == "__main__":
    for mix in MIXES.items():
        measure(*mix)
