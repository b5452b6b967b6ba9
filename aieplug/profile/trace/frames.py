"""Decodes one trace unit's words, all frames at once.

Repeats are never written out, so memory stays in proportion to the trace.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.formats.trace import packets as packets
from aieplug.formats.trace.dump import LOST_WORD, Words
from aieplug.formats.trace.packets import SLOTS, Frame, Mode
from aieplug.profile.spans import Numbers, Spells

_PIECE = 1 << 16  # words or frames at a time, so that NumPy's 64-bit indices stay in the cache

_EVENT, _REPEAT, _SYNC, _START, _STOP, _DAMAGED, _FILLER = range(7)
_KINDS = {
    **dict.fromkeys(packets.REPEATS, _REPEAT),
    packets.SYNC: _SYNC,
    packets.START: _START,
    packets.STOP: _STOP,
    packets.FILLER: _FILLER,
}


@dataclass(frozen=True, eq=False)
class Frames:
    """Frame `i` fires `slots[i]`, `count[i]` times, every `period[i]` cycles, last at `end[i]`.

    Cycles count from the unit's first frame. In event-PC mode only cycles with an event count.
    """

    mode: Mode
    slots: NDArray[np.uint8]
    count: NDArray[np.int32]
    period: NDArray[np.int32]
    end: Numbers
    pc: NDArray[np.int32] | None  # in event-PC mode
    breaks: Numbers  # frames before which an unknown stretch is missing

    @property
    def cycles(self) -> int:
        return int(self.end[-1]) if len(self.end) else 0

    def totals(self) -> list[int]:
        """For each slot, the cycles in which it fired."""
        by_mask = np.zeros(1 << SLOTS)
        for piece in _pieces(len(self.slots)):
            by_mask += np.bincount(self.slots[piece], self.count[piece], 1 << SLOTS)
        masks = np.arange(1 << SLOTS)
        return [int(by_mask[masks >> slot & 1 == 1].sum()) for slot in range(SLOTS)]

    def addresses(self, slot: int) -> dict[int, int]:
        """In event-PC mode, the cycles in which a slot fired at each address."""
        if self.pc is None:
            return {}
        own = self._firing(1 << slot)
        totals = np.bincount(self.pc[own], self.count[own])
        return {int(address): int(totals[address]) for address in np.flatnonzero(totals)}

    def between(self, opening: int, closing: int) -> tuple[Numbers, Numbers]:
        """The cycles at which one slot fired and the other next did, with nothing lost between."""
        own = self._firing(1 << opening | 1 << closing)
        closes = self.slots[own] >> closing & 1 == 1
        stretch = np.searchsorted(self.breaks, own, "right")
        pairs = np.flatnonzero(~closes[:-1] & closes[1:] & (stretch[:-1] == stretch[1:]))
        return self.end[own[pairs]], self._first(own[pairs + 1])

    def spans(self, slot: int, limit: int) -> Spells:
        """The first cycle and the length of a slot's unbroken spells, up to `limit` of them."""
        parts, finished = [], 0
        for piece in _pieces(len(self.slots)):
            parts.append(self._spells(self._firing(1 << slot, piece), limit + 1))
            finished += max(len(parts[-1][0]) - 1, 0)  # the last may go on in the next piece
            if finished >= limit:
                break
        starts, ends = _joined(*map(np.concatenate, zip(*parts, strict=True)))
        return starts[:limit], (ends - starts)[:limit]

    def _spells(self, frames: Numbers, enough: int) -> tuple[Numbers, Numbers]:
        """Where those frames' spells start and end. A repeat with gaps makes one for each turn."""
        first, period, count = self._first(frames), self.period[frames], self.count[frames]
        has_gaps = (period > 1) & (count > 1)
        if not has_gaps.any():
            return _joined(first, self.end[frames] + 1)
        turns = np.where(has_gaps, count, 1)
        turns[np.searchsorted(np.cumsum(turns - 1), enough) + 1 :] = 0  # which bounds the memory
        frame = np.repeat(np.arange(len(frames)), turns)
        turn = np.arange(len(frame)) - (np.cumsum(turns) - turns)[frame]
        starts = first[frame] + turn * period[frame]
        return _joined(starts, starts + np.where(has_gaps, 1, count)[frame])

    def _firing(self, mask: int, among: slice = slice(0, None)) -> Numbers:
        frames: Numbers = np.flatnonzero(self.slots[among] & np.uint8(mask) != 0)
        frames += among.start
        return frames

    def _first(self, frames: Numbers) -> Numbers:
        first: Numbers = self.end[frames] - (self.count[frames] - 1) * self.period[frames]
        return first


def _joined(starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
    """Spells that touch become one."""
    apart = np.flatnonzero(starts[1:] != ends[:-1])
    return np.append(starts[:1], starts[apart + 1]), np.append(ends[apart], ends[-1:])


class _Tables:
    """What a frame's first byte, or first two, say about it."""

    def __init__(self, mode: Mode) -> None:
        self.kind = np.full(256, _DAMAGED, np.uint8)
        self.size = np.full(256, 4, np.uint8)  # damage spoils the rest of its word
        self.shift, self.mask = np.zeros((2, 256), np.uint32)  # of its number, in 32 bits
        self.slots = np.zeros(1 << 16, np.uint8)
        halves = np.arange(1 << 16, dtype=np.uint64)
        for frame in packets.FRAMES[mode]:
            codes = _begins(frame, np.arange(256))
            self.kind[codes] = _KINDS.get(frame, _EVENT)
            self.size[codes] = min(frame.size, 4)
            for letter in {"q", "n", "p"}.intersection(frame.pattern.letters):
                self.shift[codes] = 32 - 8 * frame.size
                self.mask[codes] = (1 << frame.pattern.field(letter).width) - 1
            for letter in {"s", "e"}.intersection(frame.pattern.letters):
                own = np.repeat(codes, 256)
                value = frame.pattern.field(letter).extract(
                    halves[own].astype(np.int64) << 8 * frame.size >> 16  # type: ignore[arg-type]
                )
                self.slots[own] = 1 << value if letter == "s" else value


_tables = cache(_Tables)


def _pieces(count: int) -> list[slice]:
    return [slice(start, start + _PIECE) for start in range(0, max(count, 1), _PIECE)]


def _begins(frame: Frame, first_bytes: NDArray[np.integer]) -> NDArray[np.bool_]:
    rest = 8 * (frame.size - 1)
    matches: NDArray[np.bool_] = (
        first_bytes & frame.pattern.mask >> rest == frame.pattern.value >> rest
    )
    return matches


def _start_words(words: Words) -> Numbers:
    """Where start frames begin. The timer in one's second word may look like another."""
    places = np.flatnonzero(_begins(packets.START, words[:-1] >> 24))
    apart = np.diff(places, prepend=-2) > 1
    starts: Numbers = places[(places - np.maximum.accumulate(places * apart)) % 2 == 0]
    return starts


def _start_field(words: Words, place: int, letter: str) -> int:
    frame = int(words[place]) << 32 | int(words[place + 1])
    return packets.START.pattern.field(letter).extract(frame)


def stated_mode(words: Words) -> int | None:
    """The mode in the start frame, if the words begin with one."""
    return _start_field(words, 0, "m") if len(_start_words(words[:2])) else None


def decode_frames(words: Words, mode: Mode, warnings: list[str]) -> Frames:
    words = _oldest_first(words, warnings)
    starts = _start_words(words)
    kind, number, slots = _fields(words, starts, _tables(mode))

    timed = mode == Mode.EVENT_TIME
    period = number + 1 if timed else np.ones_like(number)
    marks = np.flatnonzero(kind >= _SYNC)  # frames that are neither events nor repeats
    mark_kinds = kind[marks]
    slots[marks] = 0
    period[marks] = np.select(
        [mark_kinds == _SYNC, mark_kinds == _STOP], [packets.SYNC_CYCLES, number[marks]]
    )
    period[marks] *= timed
    count = _resolve_repeats(kind, number, slots, period, timed)

    elapsed = np.multiply(period, count, dtype=np.int64)
    end = np.cumsum(elapsed, out=elapsed)
    if timed:
        timers = [_start_field(words, place, "t") for place in starts.tolist()]
        _follow_timer(end, marks[mark_kinds == _START], timers)
    warnings += _losses(words, starts, mark_kinds)
    return Frames(
        mode, slots, count, period, end, None if timed else number, marks[mark_kinds != _SYNC]
    )


def _resolve_repeats(
    kind: NDArray[np.uint8],
    number: NDArray[np.int32],
    slots: NDArray[np.uint8],
    period: NDArray[np.int32],
    timed: bool,
) -> NDArray[np.int32]:
    """Make each repeat a copy of the frame that it repeats, and return every frame's count."""
    repeats = np.flatnonzero(kind == _REPEAT)
    count = np.ones_like(number)
    count[repeats] = number[repeats]
    slots[repeats] = period[repeats] = 0  # what a repeat at the very beginning repeats is lost
    repeated = np.maximum.accumulate((repeats - 1) * (np.diff(repeats, prepend=0) > 1))
    for column in (slots, period) if timed else (slots, period, number):
        column[repeats] = column[repeated]
    slots[repeats[count[repeats] == 0]] = 0
    return count


def _losses(words: Words, starts: Numbers, kinds: NDArray[np.uint8]) -> Iterator[str]:
    if overruns := sum(_start_field(words, place, "o") for place in starts.tolist()):
        yield (
            f"events came faster than the stream took them, and some were lost "
            f"(overruns: {overruns:,}); trace fewer events or fewer tiles"
        )
    if damaged := np.count_nonzero(kinds == _DAMAGED):
        yield f"words are damaged or missing (places: {damaged:,}); later times are low"


def _oldest_first(words: Words, warnings: list[str]) -> Words:
    """A wrapped buffer has lost its start frame, and has its oldest words after its stop frame."""
    if stated_mode(words) is not None:
        return words
    stops = np.flatnonzero(_begins(packets.STOP, words >> 24))
    if len(stops) == 1 and not len(_start_words(words)):
        seam = int(stops[0]) + 1
        if (words[seam:] != packets.FILLER_WORD).any():
            warnings.append("the buffer wrapped: its oldest events are lost, the rest put in order")
            return np.roll(words, -seam)
    warnings.append(
        "it does not begin with a start frame, so earlier events are lost: the buffer wrapped, "
        "or the unit was still running from an earlier run"
    )
    return words


def _fields(words: Words, starts: Numbers, tables: _Tables) -> list[NDArray[Any]]:
    """The kind, the number and the slots of each frame but the fillers."""
    words = words.copy()
    words[starts + 1] = packets.FILLER_WORD
    last = words[-1:]
    last[_begins(packets.START, last >> 24)] = LOST_WORD  # it lacks its second word
    parts = []
    for piece in _pieces(len(words)):
        aligned, kind = _split(words[piece], tables)
        code = aligned >> 24
        number = (aligned >> tables.shift.take(code) & tables.mask.take(code)).view(np.int32)
        parts.append((kind, number, tables.slots.take(aligned >> 16)))
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _split(words: Words, tables: _Tables) -> tuple[Words, NDArray[np.uint8]]:
    """Each frame but the fillers, moved to the top of a word, and its kind."""
    codes = words.astype(">u4").view(np.uint8)
    kind = tables.kind.take(codes).reshape(-1, 4)
    size = tables.size.take(codes).reshape(-1, 4)
    begins = np.empty(kind.shape, bool)
    following = np.zeros(len(words), np.uint8)
    for byte in range(4):
        here = following == byte
        begins[:, byte] = here
        following += size[:, byte] * here
        spoilt = here & (following > 4)
        if byte:  # a start frame has its word to itself
            spoilt |= here & (kind[:, byte] == _START)
        kind[spoilt, byte] = _DAMAGED
    places = np.flatnonzero(begins & (kind != _FILLER))
    aligned = words.take(places >> 2)
    aligned <<= (places.astype(np.uint8) & 3) << 3
    return aligned, kind.take(places)


def _follow_timer(end: Numbers, starts: Numbers, timers: list[int]) -> None:
    """Put back the time that passed before each later start frame."""
    if len(starts) < 2:
        return
    lost = np.zeros(len(end), np.int64)
    total = 0
    origin = int(end[starts[0]])
    for frame, timer in zip(starts[1:].tolist(), timers[1:], strict=True):
        counted = int(end[frame]) + total - origin
        # Designs often reset the timer on the start event, just after the first frame has read it.
        since_first = timer - timers[0] if timer - timers[0] >= counted else timer
        lost[frame] = gap = max(0, since_first - counted)
        total += gap
    end += np.cumsum(lost)
