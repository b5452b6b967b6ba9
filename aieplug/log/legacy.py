"""The logs of Riallto's and mlir-aie's IPULogger: no header, and a bare address as each head."""

import re
from collections.abc import Mapping

import numpy as np

from aieplug.arch.devices import Tile
from aieplug.log.framing import Frames
from aieplug.log.records import Log, Origin, dropped_remark
from aieplug.log.strings import Strings
from aieplug.log.template import Template, Words

_END = b"~" * 13  # Riallto's last record
_FULL = b"Log buffer is full -- we have dropped %u messages"
_NOT_TEXT = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_RESERVED_WORDS = 4  # the logger drops records when no more than these are left


def decode_legacy(words: Words, writers: Mapping[Tile | None, Strings]) -> Log:
    """Such a log does not name its tile, so take the one whose strings explain the most."""
    logs = {tile: _decode(words, tile, strings) for tile, strings in writers.items()}
    scores = {tile: (len(log) > log.damaged, -log.damaged) for tile, log in logs.items()}
    best = [tile for tile, score in scores.items() if score == max(scores.values())]
    return logs[best[0]] if len(best) == 1 else _decode(words, None, writers[best[0]])


def _decode(words: Words, tile: Tile | None, strings: Strings) -> Log:
    inside = np.zeros(len(words), bool)
    for start, data in strings.pieces:
        inside |= (words >= start) & (words < start + len(data))
    heads = np.flatnonzero(inside)
    addresses, of = np.unique(words[heads], return_inverse=True)
    texts = [strings.at(address) for address in addresses.tolist()]
    origins = [Origin(tile, _template(text, strings) or "") for text in texts]
    frames = Frames(heads, of, origins, len(words))

    end, dropped = len(words), 0
    closing = np.array([text in (_END, _FULL) for text in texts], bool)[frames.of]
    if closing.any():  # whatever follows is left from earlier runs
        last = int(closing.argmax())
        end, text = int(frames.heads[last]), texts[frames.of[last]]
        frames.cut(last)
        if text == _FULL:
            dropped = int(words[end + 1]) + 1  # the logger writes the count before raising it
            frames.remark(end, dropped_remark(tile, dropped))
        elif len(words) - end <= _RESERVED_WORDS:  # the end mark overwrites the count's record
            frames.remark(end, Origin(tile, "the log is full: records may be lost", "dropped"))
    for start, stop in frames.gaps(np.array([0]), np.array([end])):
        if count := np.count_nonzero(words[start:stop]):
            frames.remark(
                start, Origin(tile, f"damaged: {4 * count} bytes are in no record", "damaged")
            )
    return frames.log(words, dropped, {})


def _template(text: bytes | None, strings: Strings) -> Template | None:
    """Nothing marks a head here, so a pointer to mere data must not pass for one."""
    if not text or _NOT_TEXT.search(text.decode("utf-8", "replace")):
        return None
    return Template(text, strings, cut=True)
