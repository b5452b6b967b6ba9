"""Works out a core's memory stalls from its log, once the rest of the array has caught up with it.

A bank serves one access a cycle. A core waits until all of its bundle's are served. A channel
that meets a core gives way once, and then has its turn.
"""

from typing import cast

from ...core.meter import BUNDLE_SHIFT, ENTRY_BYTES, SLOT_SHIFT, SLOTS, Entry, Kind
from ...core.state import PAGES
from ...native.intrinsics import address_of, copy_bytes, load_word, size_of
from .. import timing
from .records import UNBOUNDED, Fabric, Processor
from .signals import note_pc, pulse
from .timed_records import (
    BANKS,
    CLAIM_CYCLES,
    TILE_CHANNELS,
    TRANSFERS,
    Banks,
    Meter,
    Rival,
    State,
    Transfers,
)
from .traffic import WORDS_PER_ACCESS_SHIFT

PAIR_SHIFT = 14  # two banks interleave in each 16 KB
STALL_STATES = State.MEMORY + 1
_PAGE_BANKS = (1 << BANKS) - 1
_BUNDLE_MASK = (1 << 32 - BUNDLE_SHIFT) - 1


def _line_shift(fabric: Fabric) -> int:
    """Log2 of a bank's width in bytes."""
    return 2 + WORDS_PER_ACCESS_SHIFT + fabric.width_shift


def _bank(address: int, line_shift: int) -> int:
    return (address >> PAIR_SHIFT - 1 & PAGES * BANKS - 2) + (address >> line_shift & 1)


def _page_of(banks: int) -> int:
    """That of the highest."""
    return (banks >= 1 << BANKS) + (banks >= 1 << 2 * BANKS) + (banks >= 1 << 3 * BANKS)


def _follow(rival: Rival, transfers: Transfers, time: int) -> int:
    """Find the transfer under way. Returns when to look again."""
    number = max(rival.number, transfers.count - TRANSFERS)
    while number + 1 < transfers.count and transfers.recent[number % TRANSFERS].end <= time:
        number += 1
    found = transfers.recent[number % TRANSFERS]
    if found.start != rival.transfer.start:
        rival.served = 0
        rival.seen = found.start
        rival.due = found.start
    rival.number = number
    copy_bytes(address_of(rival.transfer), address_of(found), size_of(found))
    rival.reach = 0
    if time < found.start:
        return found.start
    if time >= found.end:
        return UNBOUNDED << 16
    address = found.address + (time - found.start >> found.pace) * found.stride
    rival.reach = 3 << (address >> PAIR_SHIFT - 1 & BANKS - 2)
    left = (1 << PAIR_SHIFT) - address % (1 << PAIR_SHIFT)
    return min(found.end, time + max(1, left // max(1, found.stride) << found.pace))


def _review(meter: Meter, time: int) -> None:
    meter.review = UNBOUNDED << 16
    meter.contested = 0
    meter.shared = 0
    meter.rivals = None
    for index in range(PAGES):
        page = meter.pages[index]
        banks = page.banks
        if banks is not None and meter.touched >> BANKS * index & _PAGE_BANKS:
            meter.shared |= banks.shared << BANKS * index
            for number in range(TILE_CHANNELS):
                if banks.channels[number].count > 0:
                    rival = page.rivals[number]
                    meter.review = min(meter.review, _follow(rival, banks.channels[number], time))
                    rival.reach <<= BANKS * index
                    if rival.reach:
                        meter.contested |= rival.reach
                        rival.banks = banks
                        rival.shift = BANKS * index
                        rival.next = meter.rivals
                        meter.rivals = rival


def _touch(meter: Meter, wanted: int) -> None:
    fresh = wanted ^ wanted & meter.touched
    meter.touched |= fresh
    for index in range(PAGES):
        banks = meter.pages[index].banks
        if banks is not None:
            banks.shared |= banks.touched & fresh >> BANKS * index
            banks.touched |= fresh >> BANKS * index & _PAGE_BANKS


def _note_conflicts(fabric: Fabric, banks: Banks, conflicts: int, time: int) -> None:
    for bank in range(BANKS):
        if conflicts >> bank & 1:
            pulse(fabric, banks.conflicts[bank], time)


def _contend(fabric: Fabric, rival: Rival, wanted: int, time: int) -> int:
    """Which of a memory's `wanted` banks the channel takes in this cycle."""
    transfer = rival.transfer
    elapsed = time - transfer.start
    # In the cycles since the core last came near, nothing kept the channel from catching up.
    served = min(rival.served + time - rival.seen, (elapsed - 1 >> transfer.pace) + 1)
    rival.seen = time + 1
    rival.served = served
    waited = elapsed - (served << transfer.pace)
    rival.due = time - waited
    if waited < 0:
        return 0
    address = transfer.address + served * transfer.stride
    taken = wanted & 1 << _bank(address, _line_shift(fabric)) % BANKS
    if taken and fabric.traces_conflicts:
        _note_conflicts(fabric, rival.banks, taken, time)
    if taken and waited < timing.DMA_LOSSES:
        return 0
    rival.served += 1
    rival.due += 1 << transfer.pace
    return taken


def _lost_to_channels(fabric: Fabric, meter: Meter, wanted: int, time: int) -> int:
    lost = 0
    rival = meter.rivals
    while rival is not None:
        if time >= rival.due and rival.reach & wanted:
            lost |= _contend(fabric, rival, wanted >> rival.shift, time) << rival.shift
        rival = rival.next
    return lost


def _lost_to_cores(meter: Meter, wanted: int, time: int) -> int:
    """Of two cores that want a bank in one cycle, the one that is settled later waits."""
    lost = 0
    while wanted:
        index = _page_of(wanted)
        claims = cast(Banks, meter.pages[index].banks).claims
        own = wanted >> BANKS * index & _PAGE_BANKS
        wanted ^= own << BANKS * index
        claim = claims[time % CLAIM_CYCLES]
        claimed = claim & _PAGE_BANKS if claim >> BANKS == time else 0
        claims[time % CLAIM_CYCLES] = time << BANKS | claimed | own
        lost |= (claimed & own) << BANKS * index
    return lost


def _stall(fabric: Fabric, core: Processor, slot: int, crowded: int, time: int) -> None:
    core.meter.stalls[STALL_STATES * slot + State.MEMORY] += 1
    pulse(fabric, core.activity.levels[State.MEMORY], time + 1)
    if fabric.traces_conflicts:
        for index in range(PAGES):
            banks = core.meter.pages[index].banks
            if banks is not None:
                _note_conflicts(fabric, banks, crowded >> BANKS * index, time)


def _issue(fabric: Fabric, core: Processor, slot: int, kinds: int, time: int) -> None:
    recorder = core.meter.pc_recorder
    if recorder is not None:
        note_pc(fabric, recorder, 2 * slot, time)
    for kind in range(Kind.STORE + 1):
        if kinds >> kind & 1:
            pulse(fabric, core.activity.pulses[kind], time)


def _serve_bundle(
    fabric: Fabric, core: Processor, slot: int, once: int, twice: int, thrice: int, time: int
) -> int:
    """Its stalls. It wants some banks at least once, some at least twice, and some thrice."""
    meter = core.meter
    if once & meter.touched != once:
        _touch(meter, once)
        meter.review = 0
    stalls = 0
    while True:
        if time + stalls >= meter.review:
            _review(meter, time + stalls)
        rivalled = _lost_to_cores(meter, once & meter.shared, time + stalls)
        lost = rivalled | _lost_to_channels(fabric, meter, once, time + stalls)
        once = lost | twice
        if once == 0:
            return stalls
        _stall(fabric, core, slot, twice | rivalled, time + stalls)
        twice = twice & lost | thrice
        thrice &= lost
        stalls += 1


def settle(fabric: Fabric, core: Processor) -> int:
    """Add the stalls of the logged bundles to the core's clock, and return them."""
    meter = core.meter
    if not meter.unsettled:
        return 0
    meter.unsettled = False
    meter.review = 0
    entry = address_of(meter.log)
    end = core.state.meter.cursor
    first = meter.first_bundle
    origin = meter.origin
    line_shift = _line_shift(fabric)
    # Before `review`, a bundle cannot stall if it wants only `free` banks, each once.
    review = 0
    free = 0
    while entry < end:
        tag = load_word(entry)
        time = origin + ((tag >> BUNDLE_SHIFT) - first & _BUNDLE_MASK)
        once = 0
        twice = 0
        thrice = 0
        following = tag
        while following ^ tag < 1 << BUNDLE_SHIFT:
            kind = following & (1 << SLOT_SHIFT) - 1
            address = load_word(entry + 4)
            if kind == Entry.ISSUE:
                _issue(fabric, core, tag >> SLOT_SHIFT & SLOTS - 1, address, time)
            else:
                wanted = 1 + 2 * kind << (_bank(address, line_shift) & -1 - kind)
                thrice |= twice & wanted
                twice |= once & wanted
                once |= wanted
            entry += ENTRY_BYTES
            following = load_word(entry) if entry < end else UNBOUNDED
        if twice | once ^ once & free or time >= review:
            slot = tag >> SLOT_SHIFT & SLOTS - 1
            origin += _serve_bundle(fabric, core, slot, once, twice, thrice, time)
            review = meter.review
            free = meter.touched ^ meter.touched & (meter.shared | meter.contested)
    stalls = origin - meter.origin
    core.clock += stalls
    core.activity.totals[State.MEMORY] += stalls
    return stalls
