"""How fast printf logs decode, beside a plain loop over the records; and how fast traces do."""

import struct
from functools import partial

from aieplug.formats.trace.dump import read_dump
from aieplug.log import LogDecoder
from aieplug.log.layout import HEADER_WORDS, Header, split_head
from aieplug.profile.collector import collect
from aieplug.profile.trace import Setup, decode_trace
from benchmarks import inputs
from benchmarks.measuring import fastest, print_table

RECORDS = 1_000_000
MIXES = {"two integers": ["iterations=%u, cycles=%u\n"], "four formats": inputs.LOG_FORMATS}
TRACE_MEGABYTES = 5, 50


def plain_loop(data, formats, render):
    """Checks nothing, and leaves conversions to Python's % operator."""
    layouts = {address: inputs.packing(text) for address, text in formats.items()}
    records = []
    for start in range(0, len(data), 4 * inputs.LOG_BUFFER_WORDS):
        at = start + 4 * HEADER_WORDS
        end = at + 4 * Header(*struct.unpack_from("<6I", data, start)).used
        while at < end:
            address, count = split_head(struct.unpack_from("<I", data, at)[0])
            arguments = layouts[address].unpack_from(data, at + 4)
            records.append(formats[address] % arguments if render else arguments)
            at += 4 + 4 * count
    return records


def log_row(name, texts):
    decoder, formats = LogDecoder(inputs.logging_program(texts)), inputs.format_addresses(texts)
    data = inputs.random_log(texts, RECORDS)
    assert decoder.decode(data).texts == plain_loop(data, formats, render=True)
    actions = (
        lambda: decoder.decode(data),
        lambda: plain_loop(data, formats, render=False),
        lambda: decoder.decode(data).texts,
        lambda: plain_loop(data, formats, render=True),
        lambda: list(decoder.decode(data)),
    )
    return name, *(f"{RECORDS / fastest(each, runs=3) / 1e6:.1f}" for each in actions)


def trace_profile(data, setup):
    return collect(decode_trace(read_dump(data, []), setup))


def trace_row(megabytes):
    setup = Setup.read(insts=inputs.traced_stream())
    files = (inputs.repeated_trace(megabytes * 10**6, as_text) for as_text in (False, True))
    rates = (len(data) / fastest(partial(trace_profile, data, setup), runs=5) for data in files)
    return f"{megabytes} MB", *(f"{rate / 1e6:.0f}" for rate in rates)


if __name__ == "__main__":
    print_table(
        ["Log, M records/s", "Decoded", "Plain loop", "As text", "Plain loop", "As `Record`s"],
        (log_row(*mix) for mix in MIXES.items()),
    )
    print_table(
        ["Trace file to `Profile`, MB/s", "Binary", "Text"], map(trace_row, TRACE_MEGABYTES)
    )
