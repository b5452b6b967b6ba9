"""From a log array and a design's strings to records."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import Tile, TileKind
from aieplug.errors import UsageError
from aieplug.formats.code.elf import Elf
from aieplug.formats.design import Design
from aieplug.log.buffers import Buffer, has_header, host_buffers, memory_buffers, physical_tile
from aieplug.log.conversions import readable
from aieplug.log.framing import Frames
from aieplug.log.layout import HEADER_WORDS, MARK, MARK_MASK, split_head
from aieplug.log.legacy import decode_legacy
from aieplug.log.records import Log, Origin, dropped_remark
from aieplug.log.strings import Strings, design_strings, elf_strings
from aieplug.log.template import Template, Words

Data = bytes | bytearray | memoryview | NDArray[Any]


class LogDecoder:
    """Decodes logs with the strings of a design, or of one ELF file that serves every tile.

    A core knows only its physical column. `first_column` is where the partition began; left out,
    it is the first place allowed to the design at which the log makes sense, or 0 with no design.
    """

    def __init__(self, source: Design | Elf, *, first_column: int | None = None) -> None:
        if not isinstance(source, Design | Elf):
            raise UsageError(f"expected a Design or an Elf, not {type(source).__name__}")
        self._source, self._first_column = source, first_column

    def decode(self, data: Data) -> Log:
        """The records in an array. They stay as they are when the array is used again."""
        words = _words(data)
        if not words.any():
            return Log()
        if not has_header(words):
            return decode_legacy(words, self._strings or {None: Strings()})
        return self._decode(words, list(host_buffers(words)))

    def decode_stopped(
        self, data: Data | None, memories: Mapping[Tile, Data], previous: Log | None = None
    ) -> Log:
        """The records of a run that did not end: those in the array, and those still in tiles.

        `previous` is the log of the run before, whose buffers linger in the tiles' memories.
        """
        delivered = _words(b"" if data is None else data)
        if delivered.any() and not has_header(delivered):
            return self.decode(delivered)
        # A copy may be half made, so of those of one buffer, the nearest to its core comes last.
        relayed = [_words(memory) for tile, memory in memories.items() if not self._is_core(tile)]
        written = [_words(memory) for tile, memory in memories.items() if self._is_core(tile)]
        old = previous.newest if previous is not None else {}
        copies: dict[tuple[int, int], Words] = {}
        for words in (*relayed, delivered, *written):
            find = host_buffers if words is delivered else memory_buffers
            for header, start, end, _ in find(words):
                if header and (words is delivered or header.sequence > old.get(header.core_id, -1)):
                    copies[header.sequence, header.core_id] = words[start - HEADER_WORDS : end]
        words = np.concatenate([delivered[:0], *(copies[key] for key in sorted(copies))])
        return self._decode(words, list(host_buffers(words)))

    def _is_core(self, tile: Tile) -> bool:
        source = self._source
        return isinstance(source, Elf) or source.device.tile_kind(tile[1]) is TileKind.CORE

    @cached_property
    def _strings(self) -> Mapping[Tile | None, Strings]:
        if isinstance(self._source, Elf):
            return {None: elf_strings(self._source)}
        return dict(design_strings(self._source).items())

    def _strings_of(self, tile: Tile | None) -> Strings:
        return self._strings.get(tile) or self._strings.get(None) or Strings()

    def _place(self, words: Words, buffers: Sequence[Buffer]) -> int:
        """The partition's first column."""
        if self._first_column is not None or isinstance(self._source, Elf):
            return self._first_column or 0
        samples = {
            physical_tile(header): int(words[start]) if start < end else 0
            for header, start, end, _ in buffers
            if header
        }

        def sense(first: int) -> int:
            tiles = [((column - first, row), head) for (column, row), head in samples.items()]
            return sum(
                (tile in self._strings) + isinstance(self._origin(tile, head).text, Template)
                for tile, head in tiles
            )

        return max(self._source.start_columns, key=sense)

    def _origin(self, tile: Tile | None, head: int) -> Origin:
        """The call that wrote a head, or what is wrong with it."""
        address, count = split_head(head)
        if head & MARK_MASK != MARK:
            return Origin(tile, f"{head:#010x} does not begin a record", "damaged")
        strings = self._strings_of(tile)
        if (text := strings.at(address)) is None:
            return Origin(tile, f"no format string is at {address:#x}", "damaged")
        for doubles in (False, True):
            template = Template(text, strings, doubles=doubles)
            if template.words == count and template.is_valid:
                return Origin(tile, template)
        quoted = readable(text[:60]).replace("\n", "\\n")
        return Origin(tile, f'"{quoted}" does not take {4 * count} bytes of arguments', "damaged")

    def _decode(self, words: Words, buffers: Sequence[Buffer]) -> Log:
        if not buffers:
            return Log()
        first_column = self._place(words, buffers)
        tiles = [_tile(buffer, first_column) for buffer in buffers]
        numbers = {tile: number for number, tile in enumerate(dict.fromkeys(tiles))}
        writers = np.array([numbers[tile] for tile in tiles], np.int64)
        starts = np.array([buffer.start for buffer in buffers])
        ends = np.array([buffer.end if buffer.header else buffer.start for buffer in buffers])

        heads = np.flatnonzero(words & MARK_MASK == MARK)
        holders = np.searchsorted(starts, heads, "right") - 1
        inside = (holders >= 0) & (heads < ends[holders])
        heads, holders = heads[inside], holders[inside]
        calls, of = np.unique(writers[holders] << 32 | words[heads], return_inverse=True)
        named = list(numbers)
        origins = [self._origin(named[call >> 32], call & 0xFFFFFFFF) for call in calls.tolist()]
        frames = Frames(heads, of, origins, ends[holders])

        for start, end in frames.gaps(starts, ends):
            tile = tiles[np.searchsorted(starts, start, "right") - 1]
            cause = self._origin(tile, int(words[start])).text
            cause = cause if isinstance(cause, str) else "a record is cut short"
            text = f"damaged: {cause}; {4 * (end - start)} bytes skipped"
            frames.remark(start, Origin(tile, text, "damaged"))
        dropped, newest = 0, {}
        for tile, (header, _, end, fault) in zip(tiles, buffers, strict=True):
            if fault:
                frames.remark(end, Origin(tile, f"damaged: {fault}", "damaged"))
            if header:
                newest[header.core_id] = header.sequence
                dropped += header.dropped
                if header.dropped:
                    frames.remark(end, dropped_remark(tile, header.dropped))
        return frames.log(words, dropped, newest)


def _tile(buffer: Buffer, first_column: int) -> Tile | None:
    if buffer.header is None:
        return None
    column, row = physical_tile(buffer.header)
    return column - first_column, row


def _words(data: Data) -> Words:
    """A copy, without any last bytes that make no word."""
    if not isinstance(data, bytes | bytearray | memoryview | np.ndarray):
        raise UsageError(f"a log is bytes or a NumPy array, not {type(data).__name__}")
    content = data.tobytes() if isinstance(data, np.ndarray) else bytes(data)
    return np.frombuffer(content, "<u4", len(content) // 4)
