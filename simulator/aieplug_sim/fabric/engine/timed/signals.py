"""States and events of a timed run, and their way to the trace units that watch them."""

from typing import cast

from aieplug_sim.fabric.engine.queues import wake
from aieplug_sim.fabric.engine.records import Actor, Fabric, Wait
from aieplug_sim.native.functions import out_of_line

from .frames import FLIP_SHIFT, PC_SHIFT, encode
from .records import (
    RING_CYCLES,
    STATE_BITS,
    TIMELINE_LENGTH,
    Activity,
    Recorder,
    Signal,
    State,
)


@out_of_line
def _place_in_ring(fabric: Fabric, recorder: Recorder, time: int) -> int:
    if time >= recorder.cursor + RING_CYCLES:
        encode(recorder, time - RING_CYCLES // 2)
    time = max(time, recorder.cursor)
    recorder.latest = max(recorder.latest, time)
    sender = cast(Actor, recorder.sender)
    if sender.wait == Wait.IDLE:
        wake(fabric, sender, fabric.now)
    return time % RING_CYCLES


def pulse_slots(fabric: Fabric, recorder: Recorder, slots: int, time: int) -> None:
    index = _place_in_ring(fabric, recorder, time)
    recorder.ring[index] |= slots


def flip_slots(fabric: Fabric, recorder: Recorder, slots: int, time: int) -> None:
    index = _place_in_ring(fabric, recorder, time)
    recorder.ring[index] ^= slots << FLIP_SHIFT
    recorder.final_level ^= slots


def note_pc(fabric: Fabric, recorder: Recorder, pc: int, time: int) -> None:
    index = _place_in_ring(fabric, recorder, time)
    recorder.ring[index] = recorder.ring[index] & (1 << PC_SHIFT) - 1 | pc + 1 << PC_SHIFT


def pulse(fabric: Fabric, signal: Signal, time: int) -> None:
    tap = signal.first
    while tap is not None:
        pulse_slots(fabric, tap.recorder, tap.slots, time)
        tap = tap.next


def flip(fabric: Fabric, signal: Signal, time: int) -> None:
    tap = signal.first
    while tap is not None:
        flip_slots(fabric, tap.recorder, tap.slots, time)
        tap = tap.next


def announce(fabric: Fabric, activity: Activity | None, event: int, time: int) -> None:
    if activity is not None:
        pulse(fabric, activity.pulses[event], time)


def enter(fabric: Fabric, activity: Activity, state: State, time: int) -> int:
    """Returns the cycles spent in the state that ends."""
    time = max(time, activity.since)
    spent = time - activity.since
    activity.totals[activity.state] += spent
    activity.since = time
    if state != activity.state:
        flip(fabric, activity.levels[activity.state], time)
        flip(fabric, activity.levels[state], time)
        activity.state = state
        _remember(activity)
    return spent


def _remember(activity: Activity) -> None:
    count = activity.changes
    if count == TIMELINE_LENGTH:
        return
    if count > 0 and activity.timeline[count - 1] >> STATE_BITS == activity.since:
        count -= 1  # that state took no time
    if count == 0 or activity.timeline[count - 1] & (1 << STATE_BITS) - 1 != activity.state:
        activity.timeline[count] = activity.since << STATE_BITS | activity.state
        count += 1
    activity.changes = count
