"""Notes the words that channels and traced ports move in a timed run."""

from aieplug_sim.fabric.engine.records import TLAST, Actor, Channel, Fabric

from .records import TRANSFERS, Pulse, State
from .signals import announce, enter

WORDS_PER_ACCESS_SHIFT = 2  # a bank is four times as wide as a stream


def beats(fabric: Fabric, words: int) -> int:
    """The cycles that they take on a stream."""
    return words + (1 << fabric.width_shift) - 1 >> fabric.width_shift


def note_moved(fabric: Fabric, channel: Channel, address: int, words: int) -> None:
    """The channel's clock has just passed `words` words, the first at `address`."""
    activity = channel.activity
    start = channel.clock - beats(fabric, words)
    activity.words += words
    enter(fabric, activity, State.RUNNING, start)
    enter(fabric, activity, State.STREAM, channel.clock)
    transfers = activity.transfers
    if transfers is None:
        return
    inner = channel.descriptor.dimensions[0]
    pace = WORDS_PER_ACCESS_SHIFT if inner.step == 1 else 0
    while pace > 0 and inner.count < 1 << pace + fabric.width_shift:
        pace -= 1
    stride = 4 * inner.step << pace + fabric.width_shift
    if transfers.count > 0:
        last = transfers.recent[(transfers.count - 1) % TRANSFERS]
        reached = last.address + ((last.end - last.start) * last.stride >> last.pace)
        if last.end == start and reached == 4 * address and last.stride == stride:
            last.end = channel.clock
            return
    transfer = transfers.recent[transfers.count % TRANSFERS]
    transfer.start = start
    transfer.end = channel.clock
    transfer.address = 4 * address
    transfer.stride = stride
    transfer.pace = pace
    transfers.count += 1


def note_blocked(fabric: Fabric, sender: Actor) -> None:
    watch = sender.route.watches
    while watch is not None:
        enter(fabric, watch.activity, State.STREAM, sender.clock + watch.latency)
        watch = watch.next


def note_sent(fabric: Fabric, sender: Actor, cycles: int, end: int, mark: int) -> None:
    """The sender had its words ready at its clock, and was rid of them by `end`."""
    note_blocked(fabric, sender)
    watch = sender.route.watches
    while watch is not None:
        enter(fabric, watch.activity, State.RUNNING, end - cycles + watch.latency)
        enter(fabric, watch.activity, State.IDLE, end + watch.latency)
        if mark & TLAST:
            announce(fabric, watch.activity, Pulse.TLAST, end - 1 + watch.latency)
        watch = watch.next
