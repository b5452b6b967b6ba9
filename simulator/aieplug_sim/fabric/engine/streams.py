"""Words on their way from one actor to others.

A sender hands over as much as every receiver can take. While a receiver is only waiting for data,
words bypass its FIFO, so that a whole descriptor crosses any number of switches in one step.

A port has one upstream master, and an arbiter serves one packet at a time. Hence the ports that a
sender reaches through open packets form a tree, and the recursion here ends.
"""

from typing import cast

from aieplug_sim.native.functions import out_of_line
from aieplug_sim.native.intrinsics import address_of, copy_bytes, load_word, zero_bytes

from .dma.patterns import locate, transfer
from .dma.records import Halt
from .needs import Need
from .queues import ask, park, wake, wake_all
from .records import (
    CHUNK_WORDS,
    PACKET_IDS,
    TLAST,
    Actor,
    Arbiter,
    Channel,
    Fabric,
    Port,
    Relay,
    Role,
    Wait,
)
from .timed.records import TIMED
from .timed.traffic import beats, note_blocked, note_moved, note_sent

# FIFOs


def append(port: Port, data: int, count: int, mark: int) -> None:
    """`mark` belongs to the last word."""
    copy_bytes(address_of(port.words) + 4 * port.count, data, 4 * count)
    zero_bytes(address_of(port.marks) + port.count, count)
    port.count += count
    port.marks[port.count - 1] = mark


def remove(fabric: Fabric, port: Port, count: int, time: int) -> None:
    """Drop the oldest words, which the consumer has used by `time`."""
    port.count -= count
    port.drained = time
    if port.count > 0:
        copy_bytes(address_of(port.words), address_of(port.words) + 4 * count, 4 * port.count)
        copy_bytes(address_of(port.marks), address_of(port.marks) + count, port.count)
    wake_all(fabric, port.senders)


def first_arrival(fabric: Fabric, port: Port) -> int:
    return port.arrival - beats(fabric, port.count) + 1


def up_to_mark(port: Port, limit: int) -> int:
    """How many words there are, `limit` at most, up to and with the first marked one."""
    for index in range(limit):
        if port.marks[index] != 0:
            return index + 1
    return limit


def await_data(fabric: Fabric, actor: Actor) -> bool:
    """Move the actor's clock to its first word, or park it if there is none."""
    if actor.input.count == 0:
        park(actor, Wait.DATA, None)
        return False
    actor.clock = max(actor.clock, first_arrival(fabric, actor.input))
    return True


def notify(fabric: Fabric, port: Port, time: int) -> None:
    consumer = port.consumer
    if consumer is not None and consumer.wait == Wait.DATA:
        wake(fabric, consumer, time)


# Room


def bypass(fabric: Fabric, port: Port) -> int:
    """How many words the consumer would take at once, without the FIFO."""
    consumer = port.consumer
    if consumer is None or consumer.wait != Wait.DATA or port.count > 0:
        return 0
    if consumer.role == Role.CHANNEL and not cast(Channel, consumer).descriptor.compress:
        return cast(Channel, consumer).remaining
    if consumer.role == Role.RELAY and cast(Relay, consumer).in_packet:
        return room(fabric, consumer)
    return 0


def port_room(fabric: Fabric, port: Port) -> int:
    direct = bypass(fabric, port)
    return direct if direct > 0 else max(0, port.capacity - port.count)


def room(fabric: Fabric, sender: Actor) -> int:
    link = sender.route.first
    if link is None or sender.route.version != fabric.route_version:
        return 0
    count = CHUNK_WORDS
    while link is not None:
        count = min(count, port_room(fabric, link.port))
        link = link.next
    return count


def route_known(fabric: Fabric, sender: Actor) -> bool:
    if sender.route.version == fabric.route_version:
        return True
    ask(fabric, sender, Need.ROUTE, 0)
    return False


def await_room(fabric: Fabric, sender: Actor) -> int:
    """As `room`, but where there is none the sender is set to try again when there may be."""
    count = room(fabric, sender)
    if count > 0 or not route_known(fabric, sender):
        return count
    link = sender.route.first
    while link is not None:
        if port_room(fabric, link.port) == 0:
            if TIMED:
                note_blocked(fabric, sender)
            park(sender, Wait.ROOM, link.port.senders)
            return 0
        link = link.next
    park(sender, Wait.ROUTE, fabric.unrouted)
    return 0


# Sending


def send(fabric: Fabric, sender: Actor, data: int, count: int, mark: int) -> None:
    """Send words for which there is room, at full rate, and move the sender's clock past them."""
    is_header = sender.role == Role.RELAY and not cast(Relay, sender).in_packet
    end = sender.clock + beats(fabric, count)
    link = sender.route.first
    while link is not None:
        if not (is_header and link.port.drops_header):
            end = max(end, deliver(fabric, link.port, data, count, mark, sender.clock))
        fabric.work -= count
        link = link.next
    if TIMED:
        note_sent(fabric, sender, beats(fabric, count), end, mark)
    sender.clock = end


def deliver(fabric: Fabric, port: Port, data: int, count: int, mark: int, start: int) -> int:
    """Returns when the sender is rid of the last word."""
    consumer = port.consumer
    if consumer is None or bypass(fabric, port) == 0:
        start = max(start, port.drained - beats(fabric, port.capacity - port.count))
        append(port, data, count, mark)
        port.arrival = start + port.latency + beats(fabric, count) - 1
        notify(fabric, port, start + port.latency)
        return start + beats(fabric, count)
    consumer.clock = max(consumer.clock, start + port.latency)
    if consumer.role == Role.RELAY:
        forward(fabric, cast(Relay, consumer), data, count, mark)
    else:
        accept(fabric, cast(Channel, consumer), data, count, mark)
        if cast(Channel, consumer).remaining == 0:
            wake(fabric, consumer, consumer.clock)
    port.drained = consumer.clock
    return consumer.clock - beats(fabric, port.capacity)


# Receiving


def accept(fabric: Fabric, channel: Channel, data: int, count: int, mark: int) -> None:
    """Write arriving words to an S2MM channel's memory."""
    channel.clock += beats(fabric, count)
    if TIMED:
        note_moved(fabric, channel, locate(channel), count)
    transfer(fabric, channel, data, count)
    if channel.finish_on_tlast:
        if mark & TLAST:
            channel.remaining = 0
        elif channel.remaining == 0:
            channel.halt = Halt.NO_TLAST


def receive(fabric: Fabric, channel: Channel) -> None:
    """Empty an S2MM channel's FIFO into its descriptor, then wait for the rest."""
    port = channel.input
    while channel.remaining > 0 and await_data(fabric, channel):
        count = min(port.count, channel.remaining)
        if channel.finish_on_tlast:
            count = up_to_mark(port, count)
        accept(fabric, channel, address_of(port.words), count, port.marks[count - 1])
        remove(fabric, port, count, channel.clock)


def forward(fabric: Fabric, relay: Relay, data: int, count: int, mark: int) -> None:
    """Pass on words of a packet, and at its end give up the arbiter."""
    send(fabric, relay, data, count, mark)
    relay.in_packet = not mark & TLAST
    arbiter = relay.route.arbiter
    if arbiter is not None and not relay.in_packet:
        arbiter.free = relay.clock
        hand_over(fabric, arbiter)


def has_turn(arbiter: Arbiter, relay: Actor) -> bool:
    return arbiter.turns == 0 or arbiter.slaves[arbiter.turn] == relay.number


def hand_over(fabric: Fabric, arbiter: Arbiter) -> None:
    """Give the arbiter to whoever has waited longest, of those whose turn it is."""
    if arbiter.turns > 0:
        arbiter.passed += 1
        if arbiter.passed == arbiter.packets[arbiter.turn]:
            arbiter.passed = 0
            arbiter.turn = (arbiter.turn + 1) % arbiter.turns
    waiter = arbiter.waiters.first
    while waiter is not None and not has_turn(arbiter, waiter):
        waiter = waiter.next
    arbiter.owner = waiter
    if waiter is not None:
        wake(fabric, waiter, arbiter.free)


def win_arbiter(fabric: Fabric, relay: Relay) -> bool:
    """Choose the route of the packet whose header is next, and hold its arbiter."""
    relay.packet_id = load_word(address_of(relay.input.words)) % PACKET_IDS
    relay.route = relay.routes[relay.packet_id]
    if not route_known(fabric, relay):
        return False
    arbiter = relay.route.arbiter
    if arbiter is None:
        park(relay, Wait.ROUTE, fabric.unrouted)
        return False
    if arbiter.owner != relay and (arbiter.owner is not None or not has_turn(arbiter, relay)):
        park(relay, Wait.ARBITER, arbiter.waiters)
        return False
    arbiter.owner = relay
    relay.clock = max(relay.clock, arbiter.free)
    return True


@out_of_line
def step_relay(fabric: Fabric, relay: Relay) -> None:
    """Forward what is in the FIFO, to the end of one packet at most."""
    port = relay.input
    while await_data(fabric, relay) and (relay.in_packet or win_arbiter(fabric, relay)):
        count = min(await_room(fabric, relay), port.count if relay.in_packet else 1)
        if count == 0:
            return
        count = up_to_mark(port, count)
        forward(fabric, relay, address_of(port.words), count, port.marks[count - 1])
        remove(fabric, port, count, relay.clock)
        if not relay.in_packet:
            return
