"""Designs, logs and traces of any size."""

import re
import struct

import numpy as np

import aieplug
from aieplug import In, Out
from aieplug.design import Graph, Kernel, Pattern, event, loop
from aieplug.formats.code.elf import Elf, Section
from aieplug.formats.trace.dump import read_dump
from aieplug.log.layout import HEADER_WORDS, MAGIC, Header, record_head
from tests.corpus.cases import gather

TRACED = "traces/aie2_matmul_i8_with_binary"
LOG_FORMATS = ["step %d\n", "x=%.3f y=%g\n", "at %08x: %5d %u\n", "done\n"]
LOG_BUFFER_WORDS = 1024
_STRINGS, _STRING_BYTES = 0x70400, 64
_PACKED_AS = {"d": "i", "u": "I", "x": "I", "f": "f", "g": "f"}


@aieplug.kernel
def shift(source: In[np.int32], target: Out[np.int32], amount: np.int32):
    for i in range(len(target)):
        target[i] = source[i] + amount


def shifting_graph(columns, rows, blocks, words, first_amount=0):
    """Each core adds a number of its own to its blocks, so no two have the same program."""
    block = np.zeros(words, np.int32)
    kernel = Kernel(shift.name, shift.build(block, block.copy(), 0, device="npu2").object)

    def body(source, target, amount):
        for _ in loop(blocks):
            items = source.acquire(), target.acquire()
            event(0)
            kernel(*items, amount)
            event(1)
            source.release()
            target.release()

    graph = Graph("npu2")
    shape = columns, blocks, rows, words
    source, result = (graph.argument(shape, np.int32) for _ in range(2))
    for column in range(columns):
        inward, outward = (graph.fifo((rows, words), np.int32) for _ in range(2))
        for row, (a, b) in enumerate(zip(inward.split(rows), outward.join(rows), strict=True)):
            graph.worker(body, a.consumer(), b.producer(), first_amount + rows * column + row)
        graph.fill(inward, source, Pattern(shape)[column])
        graph.drain(outward, result, Pattern(shape)[column])
    return graph


def format_addresses(texts):
    return {_STRINGS + _STRING_BYTES * index: text for index, text in enumerate(texts)}


def logging_program(texts):
    constants = b"".join(text.encode().ljust(_STRING_BYTES, b"\0") for text in texts)
    return Elf("aie2", (Section(".rodata", _STRINGS, constants, False),))


def packing(text):
    letters = re.findall(r"%[\d.]*(\w)", text)
    return struct.Struct("<" + "".join(_PACKED_AS[letter] for letter in letters))


def random_log(texts, records):
    """Four tiles' flushes, one after another."""
    random = np.random.default_rng(0)
    calls = [(address, packing(text)) for address, text in format_addresses(texts).items()]
    bodies, room = [bytearray()], LOG_BUFFER_WORDS - HEADER_WORDS
    values = random.integers(0, 100_000, (records, 3)).tolist()
    for choice, arguments in zip(random.integers(len(calls), size=records), values, strict=True):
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


def traced_stream():
    return next(gather(TRACED).glob("insts*"))


def repeated_trace(size, as_text):
    """A file of about so many bytes, which repeats a dense trace from silicon."""
    recorded = read_dump((gather(TRACED) / "trace.txt").read_bytes(), [])
    data = "".join(f"{word:08x}\n" for word in recorded).encode() if as_text else recorded.tobytes()
    return data * max(1, round(size / len(data)))
