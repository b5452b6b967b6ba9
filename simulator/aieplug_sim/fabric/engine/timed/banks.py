"""Works out a core's memory stalls from its log, once the rest of the array has caught up with it.

A bank serves one access a cycle. A core waits until all of its bundle's are served. A channel
that meets a core gives way once, and then has its turn.
"""

from typing import cast

from aieplug_sim.core.meter import BUNDLE_SHIFT, SLOT_SHIFT, SLOTS, TAG_BITS, Entry, Kind
from aieplug_sim.core.state import PAGES
from aieplug_sim.fabric import timing
from aieplug_sim.fabric.engine.records import Fabric, Processor
from aieplug_sim.native.intrinsics import address_of, copy_bytes, lowest_bit, size_of

from .records import (
    BANKS,
    CLAIM_CYCLES,
    EPISODE_WORDS,
    STALL_STATES,
    TILE_CHANNELS,
    TRANSFERS,
    Banks,
    Meter,
    Rival,
    State,
    Transfers,
)
from .signals import note_pc, pulse
from .traffic import WORDS_PER_ACCESS_SHIFT

PAIR_SHIFT = 14  # two banks interleave in each 16 KB
_PAGE_BANKS = (1 << BANKS) - 1
_ALL_BANKS = (1 << PAGES * BANKS) - 1
_BUNDLE_BITS = (1 << TAG_BITS) - (1 << BUNDLE_SHIFT)
_TIME_SHIFT = TAG_BITS + BUNDLE_SHIFT
_LAST_BUNDLE = (1 << 63 - _TIME_SHIFT) - 1  # which no log reaches
_NEVER = 1 << 56  # a cycle
_LOOK_AHEAD = 3
_CROWDED = 4  # in a tag: a later access of the bundle may want the same bank
_FLAGS = (_CROWDED | Entry.ISSUE) << TAG_BITS


def _line_shift(fabric: Fabric) -> int:
    """Log2 of a bank's width in bytes."""
    return 2 + WORDS_PER_ACCESS_SHIFT + fabric.width_shift


def _bank(address: int, line_shift: int) -> int:
    return (address >> PAIR_SHIFT - 1 & PAGES * BANKS - 2) + (address >> line_shift & 1)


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
        return _NEVER
    address = found.address + (time - found.start >> found.pace) * found.stride
    rival.reach = 3 << (address >> PAIR_SHIFT - 1 & BANKS - 2)
    left = (1 << PAIR_SHIFT) - address % (1 << PAIR_SHIFT)
    return min(found.end, time + max(1, left // max(1, found.stride) << found.pace))


def review(meter: Meter, time: int) -> None:
    meter.review = _NEVER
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


def _claim(meter: Meter, wanted: int, time: int, only_if_free: bool) -> int:
    """Claim banks of one page for a cycle. Returns those that another core has claimed."""
    shift = lowest_bit(wanted) & -BANKS
    claims = cast(Banks, meter.pages[shift // BANKS].banks).claims
    own = wanted >> shift
    claim = claims[time % CLAIM_CYCLES]
    if claim >> BANKS != time:
        claims[time % CLAIM_CYCLES] = time << BANKS | own
        return 0
    if not (only_if_free and claim & own):
        claims[time % CLAIM_CYCLES] = claim | own
    return (claim & own) << shift


def _lost_to_cores(meter: Meter, wanted: int, time: int) -> int:
    """Of two cores that want a bank in one cycle, the one that is settled later waits."""
    lost = 0
    while wanted:
        in_page = wanted & _PAGE_BANKS << (lowest_bit(wanted) & -BANKS)
        wanted ^= in_page
        lost |= _claim(meter, in_page, time, False)
    return lost


def count_stall(meter: Meter, slot: int, state: State, cycles: int) -> None:
    index = STALL_STATES * slot + state
    if meter.stalls[index] == 0 and cycles > 0:
        meter.stalled[meter.stalled_count] = index
        meter.stalled_count += 1
    meter.stalls[index] += cycles


def _stall(fabric: Fabric, core: Processor, slot: int, crowded: int, time: int) -> None:
    count_stall(core.meter, slot, State.MEMORY, 1)
    episode = core.meter.recording
    if episode is not None:
        episode.contents[core.meter.described + episode.stalls % EPISODE_WORDS] = slot
        episode.stalls += 1
    pulse(fabric, core.activity.levels[State.MEMORY], time + 1)
    if fabric.traces_conflicts:
        for index in range(PAGES):
            banks = core.meter.pages[index].banks
            if banks is not None:
                _note_conflicts(fabric, banks, crowded >> BANKS * index, time)


def _issue(fabric: Fabric, core: Processor, slot: int, kinds: int, time: int) -> None:
    core.meter.logs_issues = True
    recorder = core.meter.pc_recorder
    if recorder is not None:
        note_pc(fabric, recorder, 2 * slot, time)
    for kind in range(Kind.STORE + 1):
        if kinds >> kind & 1:
            pulse(fabric, core.activity.pulses[kind], time)


def _serve_bundle(fabric: Fabric, core: Processor, index: int, origin: int) -> int:
    """The stalls of the bundle that makes this access. Its earlier ones have been passed."""
    meter = core.meter
    accesses = meter.digest.accesses
    access = accesses[index]
    slot = access >> TAG_BITS + SLOT_SHIFT & SLOTS - 1
    time = origin + (access >> _TIME_SHIFT)
    claimed = 0
    earlier = index - 1
    while earlier >= 0 and accesses[earlier] ^ access < 1 << _TIME_SHIFT:
        claimed |= accesses[earlier] & _ALL_BANKS
        earlier -= 1
    if access & Entry.ISSUE << TAG_BITS:  # it comes before the bundle's accesses
        _issue(fabric, core, slot, meter.log[index] >> TAG_BITS, time)
        index += 1
    # The banks that it wants at least once, twice and thrice.
    once = claimed
    twice = 0
    thrice = 0
    while accesses[index] ^ access < 1 << _TIME_SHIFT:
        wanted = accesses[index] & _ALL_BANKS
        thrice |= twice & wanted
        twice |= once & wanted
        once |= wanted
        index += 1
    meter.following = index
    if once & meter.touched != once:
        _touch(meter, once)
        meter.review = 0
    stalls = 0
    while True:
        if time + stalls >= meter.review:
            review(meter, time + stalls)
        rivalled = _lost_to_cores(meter, (once ^ claimed) & meter.shared, time + stalls)
        claimed = 0
        lost = rivalled | _lost_to_channels(fabric, meter, once, time + stalls)
        once = lost | twice
        if once == 0:
            return stalls
        _stall(fabric, core, slot, twice | rivalled, time + stalls)
        twice = twice & lost | thrice
        thrice &= lost
        stalls += 1


def _wanted(entry: int, line_shift: int) -> int:
    both = entry & Entry.BOTH_BANKS
    return 1 + 2 * both << (_bank(entry >> TAG_BITS, line_shift) & -1 - both)


def _together(entry: int, other: int) -> bool:
    return (entry ^ other) & _BUNDLE_BITS == 0


def _digest(meter: Meter, count: int, line_shift: int) -> None:
    """Make each entry a tag above its banks. The host does several at once: nothing branches."""
    log = meter.log
    accesses = meter.digest.accesses
    for index in range(_LOOK_AHEAD):
        log[count + index] = _LAST_BUNDLE << BUNDLE_SHIFT
    for index in range(count):
        entry = log[index]
        second = _wanted(log[index + 1], line_shift) & -_together(entry, log[index + 1])
        third = _wanted(log[index + 2], line_shift) & -_together(entry, log[index + 2])
        wanted = _wanted(entry, line_shift)
        crowded = (wanted & (second | third) != 0) | _together(entry, log[index + _LOOK_AHEAD])
        accesses[index] = (entry | _CROWDED * crowded) << TAG_BITS | wanted
    accesses[count] = _LAST_BUNDLE << _TIME_SHIFT


def _pass_unhindered(meter: Meter, index: int, origin: int) -> int:
    """The index of the next access that may stall, or that is otherwise of note."""
    calm = min(meter.review - origin, _LAST_BUNDLE) << _TIME_SHIFT
    notable = _ALL_BANKS ^ meter.touched | meter.contested | _FLAGS
    shared = meter.shared
    accesses = meter.digest.accesses
    while True:
        access = accesses[index]
        if access & notable or access >= calm:
            return index
        if access & shared and _claim(
            meter, access & shared, origin + (access >> _TIME_SHIFT), True
        ):
            return index
        index += 1


def serve_log(fabric: Fabric, core: Processor, count: int) -> int:
    """The stalls of its `count` entries."""
    meter = core.meter
    _digest(meter, count, _line_shift(fabric))
    origin = meter.origin
    meter.review = origin
    index = 0
    while True:
        index = _pass_unhindered(meter, index, origin)
        if index == count:
            return origin - meter.origin
        origin += _serve_bundle(fabric, core, index, origin)
        index = meter.following
