"""A trace buffer as people save it, and the packets in it."""

import re
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import NPU2
from aieplug.arch.registers import PACKET_HEADER
from aieplug.formats.files.hex_text import read_hex
from aieplug.formats.trace.events import Module
from aieplug.formats.trace.packets import FILLER_WORD, PACKET_WORDS

Words = NDArray[np.uint32]

LOST_WORD = 0xF8FEFEFE  # begins with no frame's code; stands where words are missing
_UNWRITTEN = (0, 0xA5A5A5A5)  # what host programs fill a buffer with
_CONTROL_BYTE = re.compile(rb"[\0-\x08]")
_MODULES_BY_ROW = [[Module.SHIM], [Module.MEMORY_TILE]] + [[Module.CORE, Module.MEMORY]] * 4


def read_dump(data: bytes, warnings: list[str]) -> Words:
    """The words of hex text, a .npy file or raw little-endian bytes."""
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        data = data[data.find(b"\n", 10) + 1 :]  # the header is one line
    elif not _CONTROL_BYTE.search(data, 0, 4096):
        return _text_words(data.decode("utf-8-sig", "replace"), warnings)
    return binary_words(data, warnings)


def binary_words(data: bytes, warnings: list[str]) -> Words:
    if any(data[len(data) // 4 * 4 :]):
        warnings.append("the trace ends inside a word, which was left out")
    return np.frombuffer(data, "<u4", len(data) // 4)


def _text_words(text: str, warnings: list[str]) -> Words:
    words, fragment = read_hex(text, "not a trace")
    if fragment:
        warnings.append(f"the trace ends inside a word ({fragment!r}), which was left out")
    return words


def payloads(
    words: Words, senders: Collection[tuple[int, int]], warnings: list[str]
) -> dict[int, Words]:
    """Each sender's words in order, by its header.

    `senders` adds pairs of row and packet type to the customary ones.
    """
    written = (words != _UNWRITTEN[0]) & (words != _UNWRITTEN[1])
    headers = _headers(words, senders)
    runs, gaps = [], []
    skipped = position = 0
    cut = False
    for first, end in _runs(headers):
        strays = int(np.count_nonzero(written[position:first]))
        skipped += strays
        gaps.append(cut or strays > 0)
        # The DMA may have stopped inside the last packet.
        last = first + (end - first - 1) // PACKET_WORDS * PACKET_WORDS
        stop = last + int(np.flatnonzero(written[last:end])[-1]) + 1
        missing = last + PACKET_WORDS - stop
        runs.append(np.append(words[first:stop], np.full(missing, FILLER_WORD, np.uint32)))
        position, cut = end, missing > 0
    if not runs:
        return {}
    if cut:
        warnings.append("the trace is truncated inside a packet; what followed is lost")
    if skipped := skipped + int(np.count_nonzero(written[position:])):
        warnings.append(f"{skipped:,} words belong to no trace packet, and were skipped")
    packets = np.concatenate(runs).reshape(-1, PACKET_WORDS)
    gaps_before = np.repeat(np.cumsum(gaps), [len(run) // PACKET_WORDS for run in runs])
    order = np.argsort(packets[:, 0], kind="stable")
    streams = {}
    for own in np.split(order, np.flatnonzero(np.diff(packets[order, 0])) + 1):
        breaks = (np.flatnonzero(np.diff(gaps_before[own])) + 1) * (PACKET_WORDS - 1)
        streams[int(packets[own[0], 0])] = np.insert(packets[own, 1:].ravel(), breaks, LOST_WORD)
    return streams


def _headers(words: Words, senders: Collection[tuple[int, int]]) -> NDArray[np.bool_]:
    """Which words could begin a packet."""
    fields = PACKET_HEADER.fields
    unused = ~sum(field.mask for field in fields.values()) & 0xFFFFFFFF
    places = np.flatnonzero(words & np.uint32(unused) == 0)
    found = words[places]
    row, kind, column = (
        (found & np.uint32(fields[name].mask)) >> fields[name].shift
        for name in ("row", "type", "column")
    )
    known = np.zeros((len(fields["row"].values), len(fields["type"].values)), bool)
    for number, modules in enumerate(_MODULES_BY_ROW):
        known[number, [module.value for module in modules]] = True
    for sender in senders:
        known[sender] = True
    has_odd_parity = np.bitwise_count(found) & 1 == 1
    headers = np.zeros(len(words), bool)
    headers[places] = has_odd_parity & known[row, kind] & (column < NPU2.columns)
    return headers


def _runs(headers: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """The bounds of each stretch of packets that follow one another."""
    followed = np.append(headers[PACKET_WORDS:], np.zeros(PACKET_WORDS, bool))[: len(headers)]
    firsts, lasts = np.flatnonzero(headers), np.flatnonzero(headers & ~followed)
    lasts_by_phase = [lasts[lasts % PACKET_WORDS == phase] for phase in range(PACKET_WORDS)]
    end = 0
    while (index := np.searchsorted(firsts, end)) < len(firsts):
        first = int(firsts[index])
        in_step = lasts_by_phase[first % PACKET_WORDS]
        last = int(in_step[np.searchsorted(in_step, first)])
        inside = slice(last + 1, last + PACKET_WORDS)
        early = np.flatnonzero(headers[inside] & followed[inside])  # this packet lost words
        end = last + 1 + int(early[0]) if len(early) else min(inside.stop, len(headers))
        yield first, end
