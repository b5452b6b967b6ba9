"""Settles a core's log, from memory if the same accesses have met the same transfers before.

A streaming kernel falls into step with its DMAs, so most of its logs are such repeats.
"""

from aieplug_sim.core.meter import BUNDLE_SHIFT, ENTRY_BYTES, TAG_BITS
from aieplug_sim.core.state import PAGES
from aieplug_sim.fabric.engine.records import Fabric, Processor
from aieplug_sim.native.intrinsics import address_of, copy_bytes

from .banks import count_stall, review, serve_log
from .records import (
    BANKS,
    EPISODE_WORDS,
    EPISODES,
    TILE_CHANNELS,
    TRANSFERS,
    Episode,
    Meter,
    Rival,
    State,
)

_WORTH_REMEMBERING = 64  # accesses
_RIVALS = PAGES * TILE_CHANNELS
_MIX = 0x1E37_79B9_7F4A_7C15


def _rival(meter: Meter, number: int) -> Rival:
    return meter.pages[number // TILE_CHANNELS].rivals[number % TILE_CHANNELS]


def _note(meter: Meter, value: int) -> None:
    meter.log[meter.described] = value
    meter.described += 1


def _describe(meter: Meter, count: int, time: int) -> int:
    """Add to the log all else that decides its stalls. Returns a bit for each rival in play."""
    meter.described = count
    _note(meter, meter.touched)
    playing = 0
    for number in range(_RIVALS):
        rival = _rival(meter, number)
        banks = meter.pages[number // TILE_CHANNELS].banks
        touched = meter.touched >> number // TILE_CHANNELS * BANKS & (1 << BANKS) - 1
        if banks is not None and touched and rival.transfer.end > time:
            playing |= 1 << number
            transfers = banks.channels[number % TILE_CHANNELS]
            _note(meter, (transfers.count - rival.number) * _RIVALS + number)
            _note(meter, rival.served)
            _note(meter, rival.seen - time)
            _note(meter, rival.due - time)
            for later in range(transfers.count - rival.number):
                transfer = transfers.recent[(rival.number + later) % TRANSFERS]
                _note(meter, transfer.start - time)
                _note(meter, transfer.end - time)
                _note(meter, transfer.address)
                _note(meter, transfer.stride)
                _note(meter, transfer.pace)
    _note(meter, count)
    return playing


def _fingerprint(meter: Meter) -> int:
    total = 0
    for index in range(meter.described):
        word = meter.log[index]
        total += word ^ word >> TAG_BITS ^ index
    return total * _MIX


def _matches(meter: Meter, episode: Episode) -> bool:
    differences = episode.words ^ meter.described
    for index in range(episode.words):
        differences |= episode.contents[index] ^ meter.log[index]
    return differences == 0


def _record(fabric: Fabric, core: Processor, episode: Episode, count: int, playing: int) -> int:
    meter = core.meter
    copy_bytes(address_of(episode.contents), address_of(meter.log), 8 * meter.described)
    episode.stalls = 0
    meter.recording = episode
    stalls = serve_log(fabric, core, count)
    meter.recording = None
    episode.words = meter.described if stalls <= EPISODE_WORDS else 0
    for number in range(_RIVALS):
        if playing >> number & 1:
            _copy_progress(episode.rivals[number], _rival(meter, number), -meter.origin)
    return stalls


def _replay(meter: Meter, episode: Episode, playing: int) -> int:
    for index in range(episode.stalls):
        count_stall(meter, episode.contents[episode.words + index], State.MEMORY, 1)
    for number in range(_RIVALS):
        if playing >> number & 1:
            _copy_progress(_rival(meter, number), episode.rivals[number], meter.origin)
    return episode.stalls


def _copy_progress(target: Rival, source: Rival, delay: int) -> None:
    """The next review finds the rest of the transfer again."""
    target.transfer.start = source.transfer.start + delay
    target.served = source.served
    target.seen = source.seen + delay
    target.due = source.due + delay


def _stalls_of_log(fabric: Fabric, core: Processor, count: int) -> int:
    meter = core.meter
    traced = meter.logs_issues or core.activity.levels[State.MEMORY].first is not None
    if count < _WORTH_REMEMBERING or count > EPISODE_WORDS or traced or fabric.traces_conflicts:
        return serve_log(fabric, core, count)
    time = meter.origin + (meter.log[0] % (1 << TAG_BITS) >> BUNDLE_SHIFT)
    review(meter, time)
    if meter.shared & meter.touched:  # then it depends on other cores too
        return serve_log(fabric, core, count)
    playing = _describe(meter, count, time)
    fingerprint = _fingerprint(meter)
    index = fingerprint >> TAG_BITS & EPISODES - 1
    if fingerprint != meter.fingerprints[index] or meter.described > EPISODE_WORDS:
        meter.fingerprints[index] = fingerprint  # only what comes twice is worth a copy
        return serve_log(fabric, core, count)
    episode = meter.episodes[index]
    if _matches(meter, episode):
        return _replay(meter, episode, playing)
    return _record(fabric, core, episode, count, playing)


def settle(fabric: Fabric, core: Processor) -> int:
    """Add the stalls of the logged bundles to the core's clock, and return them."""
    meter = core.meter
    if not meter.unsettled:
        return 0
    meter.unsettled = False
    count = (core.state.meter.cursor - address_of(meter.log)) // ENTRY_BYTES
    stalls = _stalls_of_log(fabric, core, count) if count > 0 else 0
    core.clock += stalls
    core.activity.totals[State.MEMORY] += stalls
    return stalls
