"""Finds log buffers among words: in a host array, or in a tile's memory."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from aieplug.arch.devices import Tile
from aieplug.errors import FormatError
from aieplug.log.layout import HEADER_WORDS, MAGIC, MARK, MARK_MASK, VERSION, VERSION_BITS, Header
from aieplug.log.template import Words

_CORE_ID_BITS, _ROW_BITS = 0x7F001F, 0x1F


class Buffer(NamedTuple):
    """Records lie in `words[start:end]`. With no header, those words belong to no buffer."""

    header: Header | None
    start: int
    end: int
    fault: str = ""


def physical_tile(header: Header) -> Tile:
    return header.core_id >> 16, header.core_id & _ROW_BITS


def has_header(words: Words) -> bool:
    """False for the logs of Riallto and mlir-aie."""
    if (words == MAGIC).any():
        return True
    header = _header_at(words, 0)
    if len(words) and words[0] >> VERSION_BITS == MAGIC >> VERSION_BITS:
        raise FormatError(
            f"the log is in format {int(words[0]) % (1 << VERSION_BITS)}, and this aieplug reads "
            f"format {VERSION}: build the kernel with this version's printf.h"
        )
    after = words[HEADER_WORDS : HEADER_WORDS + 1]
    return header is not None and bool((after & MARK_MASK == MARK).any())


def host_buffers(words: Words) -> Iterator[Buffer]:
    """Buffers follow one another, whole or cut to the part used, with or without zeros between."""
    magics = np.flatnonzero(words == MAGIC)
    whole = magics[magics + HEADER_WORDS <= len(words)]
    headers = whole[_names_core(words[whole + Header._fields.index("core_id")])]
    magic_places, header_places = ([*each.tolist(), len(words)] for each in (magics, headers))

    def following(places: list[int], start: int) -> int:
        return places[bisect_left(places, min(start, len(words)))]

    at = 0
    while at < len(words):
        header = _header_at(words, at)
        if header is None:
            end = following(header_places, at + 1)
            if words[at:end].any():
                yield Buffer(None, at, end, f"{4 * (end - at)} bytes are in no log buffer")
            at = end
            continue
        start = at + HEADER_WORDS
        end, at = start + header.used, min(start + header.capacity, len(words))
        fault = "" if header.magic == MAGIC else "a buffer's magic number is wrong"
        if header.used > header.capacity:
            end = min(at, following(magic_places, start))
            fault = "a buffer claims more than it can hold"
        elif end > len(words):
            end, fault = len(words), f"the last {4 * (end - len(words))} bytes are missing"
        yield Buffer(header, start, end, fault)
        # The unused part holds old records, whose arguments may look like a magic number.
        at = min(at, following(header_places, end))


def memory_buffers(words: Words) -> Iterator[Buffer]:
    """The sound buffers in a memory that holds other things too."""
    end = 0
    for at in np.flatnonzero(words == MAGIC).tolist():
        header = _header_at(words, at)
        start = at + HEADER_WORDS
        if at >= end and header and header.used <= header.capacity <= len(words) - start:
            end = start + header.used
            yield Buffer(header, start, end)


def _names_core(core_id: Any) -> Any:
    """Of one word, or of each in an array."""
    return (core_id & _ROW_BITS != 0) & (core_id & _CORE_ID_BITS == core_id)


def _header_at(words: Words, at: int) -> Header | None:
    """The header there, if it names a core."""
    if at + HEADER_WORDS > len(words):
        return None
    header = Header(*words[at : at + HEADER_WORDS].tolist())
    adds_up = header.used <= header.capacity < 1 << 18 and header.capacity > 0
    return header if _names_core(header.core_id) and (header.magic == MAGIC or adds_up) else None
