"""Encodes a trace unit's events as frames, words and packets."""

from aieplug.formats.trace.packets import FILLER_WORD, PACKET_WORDS, SYNC_CYCLES
from aieplug_sim.native.functions import out_of_line
from aieplug_sim.native.intrinsics import address_of, count_bits, lowest_bit, store_word

from .records import OUTPUT_WORDS, RING_CYCLES, START_SLOT, STOP_SLOT, FrameCode, Recorder

# An item of the ring holds the slots that pulse, those that flip, and an address plus one.
FLIP_SHIFT = 16
PC_SHIFT = 32
_SLOT_BITS = (1 << FLIP_SHIFT) - 1
_SPARE_WORDS = 4 * PACKET_WORDS


@out_of_line
def _push_word(recorder: Recorder, word: int) -> None:
    output = address_of(recorder.output)
    if recorder.written % PACKET_WORDS == 0:
        store_word(output + 4 * (recorder.written % OUTPUT_WORDS), recorder.header)
        recorder.written += 1
    store_word(output + 4 * (recorder.written % OUTPUT_WORDS), word)
    recorder.written += 1


def _close_word(recorder: Recorder) -> None:
    if recorder.word_bytes > 0:
        used = 8 * recorder.word_bytes
        _push_word(recorder, recorder.word << 32 - used | FILLER_WORD >> used)
        recorder.word = 0
        recorder.word_bytes = 0


@out_of_line
def _push_frame(recorder: Recorder, code: FrameCode, upper: int, number: int) -> None:
    if recorder.word_bytes + code.size > 4:
        _close_word(recorder)
    recorder.word = recorder.word << 8 * code.size | code.bits | upper << code.shift | number
    recorder.word_bytes += code.size
    if recorder.word_bytes == 4:
        _close_word(recorder)


def _has_room(recorder: Recorder) -> bool:
    if recorder.written - recorder.sent > OUTPUT_WORDS - _SPARE_WORDS:
        recorder.overrun = True
    return not recorder.overrun


def _push_repeats(recorder: Recorder, keep: int) -> None:
    short = recorder.codes.repeats[0]
    long = recorder.codes.repeats[1]
    while recorder.repeats > keep and _has_room(recorder):
        count = min(recorder.repeats, long.limit - 1)
        _push_frame(recorder, short if count < short.limit else long, 0, count)
        recorder.repeats -= count


def _take_quiet(recorder: Recorder) -> int:
    """The cycles since the last frame, less those that it takes sync frames to cover."""
    while recorder.quiet >= SYNC_CYCLES and _has_room(recorder):
        _push_repeats(recorder, 0)
        _push_frame(recorder, recorder.codes.sync, 0, 0)
        recorder.previous = 0
        recorder.quiet -= SYNC_CYCLES
    quiet = recorder.quiet % SYNC_CYCLES
    recorder.quiet = 0
    return 0 if recorder.by_pc else quiet


def _push_event(recorder: Recorder, slots: int, number: int) -> None:
    if slots == recorder.previous and number == recorder.previous_number:
        recorder.repeats += 1
        return
    _push_repeats(recorder, 0)
    recorder.previous = slots
    recorder.previous_number = number
    codes = recorder.codes
    if recorder.by_pc:
        _push_frame(recorder, codes.event_pc, slots, number)
        return
    size = 0
    while number >= codes.singles[size].limit:
        size += 1
    if count_bits(slots) > 1:
        _push_frame(recorder, codes.multiples[size], slots, number)
    else:
        _push_frame(recorder, codes.singles[size], lowest_bit(slots), number)


def _push_start(recorder: Recorder) -> None:
    code = recorder.codes.start
    timer = max(0, recorder.cursor - recorder.timer_zero)
    frame = code.bits | (recorder.overrun << 2 | recorder.by_pc) << code.shift | timer
    _close_word(recorder)
    _push_word(recorder, frame >> 32)
    _push_word(recorder, frame)
    recorder.running = True
    recorder.overrun = False
    recorder.quiet = 0
    recorder.previous = 0
    recorder.repeats = 0


def _push_stop(recorder: Recorder) -> None:
    recorder.running = False
    if _has_room(recorder):
        _push_repeats(recorder, 0)
        _push_frame(recorder, recorder.codes.stop, 0, _take_quiet(recorder))
        _close_word(recorder)
        while recorder.written % PACKET_WORDS:
            _push_word(recorder, FILLER_WORD)


def _record_cycles(recorder: Recorder, events: int, cycles: int) -> None:
    begins = recorder.overrun if recorder.running else events & START_SLOT
    if begins and recorder.written - recorder.sent < OUTPUT_WORDS // 2:
        _push_start(recorder)
    if not recorder.running:
        return
    slots = events & START_SLOT - 1
    if slots == 0:
        recorder.quiet += 0 if recorder.by_pc else cycles
    elif _has_room(recorder):
        held = recorder.pc if recorder.by_pc else 0
        _push_event(recorder, slots, held + _take_quiet(recorder))
        if cycles > 1:
            _push_event(recorder, slots, held)
            recorder.repeats += cycles - 2
        _push_repeats(recorder, recorder.codes.repeats[1].limit - 1)
    if events & STOP_SLOT:
        _push_stop(recorder)


@out_of_line
def encode(recorder: Recorder, until: int) -> None:
    """Events before `until` can no longer change."""
    while recorder.cursor < until:
        now = recorder.cursor
        item = recorder.ring[now % RING_CYCLES]
        recorder.ring[now % RING_CYCLES] = 0
        recorder.level ^= item >> FLIP_SHIFT & _SLOT_BITS
        if item >> PC_SHIFT:
            recorder.pc = (item >> PC_SHIFT) - 1
        end = now + 1
        while end < until and end <= recorder.latest and recorder.ring[end % RING_CYCLES] == item:
            if item >> FLIP_SHIFT:
                break
            recorder.ring[end % RING_CYCLES] = 0
            end += 1
        if end > recorder.latest and item == 0:
            end = until
        _record_cycles(recorder, recorder.level | item & _SLOT_BITS, end - now)
        recorder.cursor = end
