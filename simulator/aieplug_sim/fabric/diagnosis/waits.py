"""Who waits for whom: the graph in which a hang's root is found."""

import contextlib
import ctypes
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeGuard

from aieplug.arch import registers as regs
from aieplug.errors import Error
from aieplug_sim.core.state import Service
from aieplug_sim.fabric.array.core_unit import pending_request
from aieplug_sim.fabric.array.tile import Tiles
from aieplug_sim.fabric.engine.dma.records import Descriptor
from aieplug_sim.fabric.engine.records import (
    LOCKS_PER_SIDE,
    PACKET_IDS,
    Actor,
    Channel,
    Lock,
    Processor,
    Relay,
    Wait,
)
from aieplug_sim.fabric.routing.router import Router


def awaited_lock(actor: Actor) -> Lock:
    assert actor.queue is not None
    return Lock.from_address(ctypes.addressof(actor.queue) - Lock.__dict__["waiters"].offset)


def uses_cascade(actor: Actor) -> bool:
    cascade = Service.CASCADE_GET, Service.CASCADE_PUT
    return isinstance(actor, Processor) and pending_request(actor).service in cascade


def holds_tokens(actor: Actor) -> TypeGuard[Channel]:
    """For want of a route."""
    return isinstance(actor, Channel) and actor.unsent_tokens > 0 and not actor.has_token_route


def _descriptors(tiles: Tiles, channel: Channel) -> Iterator[Descriptor]:
    """Those of its last task, and of the tasks in its queue."""
    numbers = [task.descriptor for task in list(channel.tasks)[: channel.queued]]
    if channel.descriptor.valid or channel.halt:  # it has had a task
        numbers += [channel.task.descriptor, channel.current]
    seen = set()
    while numbers:
        number = numbers.pop()
        if number not in seen and channel.first_descriptor <= number < channel.end_descriptor:
            seen.add(number)
            yield (descriptor := tiles[channel.column, channel.row].descriptor(number))
            numbers += [descriptor.next] * descriptor.chain


def releasing_descriptors(tiles: Tiles, channel: Channel, lock_index: int) -> list[Descriptor]:
    return [
        each
        for each in _descriptors(tiles, channel)
        if each.release_value and channel.lock_base + each.release_lock == lock_index
    ]


class WaitGraph:
    """Making one traces every route, so the array cannot run on afterwards."""

    def __init__(self, tiles: Tiles, router: Router) -> None:
        self._tiles, self._partition, self._router = tiles, tiles.partition, router
        for tile in list(tiles.values()):  # a channel that never had a task may be the culprit
            for number in range(tile.registers.channels):
                tile.channel(tile.registers.channel(True, number))
        # The records' references give plain actors; these are the whole ones.
        self._actors: dict[Actor | None, Actor] = {}
        self._senders: defaultdict[Actor, list[Actor]] = defaultdict(list)
        self._holders = {a: a.route.arbiter for a in self._partition.actors}
        for actor in self._partition.actors:  # tracing adds the relays that it meets
            self._actors[actor] = actor
            for receiver in dict.fromkeys(self._receivers(actor)):
                self._senders[receiver].append(actor)

    def _receivers(self, sender: Actor) -> Iterator[Actor]:
        if isinstance(sender, Relay):
            for packet_id in range(PACKET_IDS):
                sender.packet_id, sender.route = packet_id, sender.routes[packet_id]
                yield from self._route(sender)
        elif not isinstance(sender, Channel) or sender.to_stream:
            yield from self._route(sender)

    def _route(self, sender: Actor) -> Iterator[Actor]:
        with contextlib.suppress(Error):  # a way that no data could take
            self._router.resolve(sender)
            link = sender.route.first
            while link is not None:
                if link.port.consumer is not None:
                    yield link.port.consumer
                link = link.next

    def blockers(self, actor: Actor) -> list[Actor]:
        """Those who could end its wait."""
        found: list[Actor | None] = []
        actors = self._partition.actors
        cores = [each for each in actors if isinstance(each, Processor)]
        if actor.wait == Wait.LOCK:
            found += self._releasers(actor, cores)
        elif actor.wait == Wait.DATA and isinstance(actor, Processor) and uses_cascade(actor):
            found += [each for each in cores if each.cascade_out == actor.cascade_in]
        elif actor.wait == Wait.DATA:
            # With no route here, a stream that leads nowhere was probably meant to.
            found += self._senders[actor] or [each for each in actors if each.wait == Wait.ROUTE]
        elif actor.wait == Wait.ROOM:
            ports = [*(each.input for each in actors), *(each.cascade_out for each in cores)]
            found += [port.consumer for port in ports if port.senders == actor.queue]
        elif actor.wait == Wait.ARBITER and (arbiter := self._holders[actor]):
            found.append(arbiter.owner)
        return [self._actors[each] for each in found if each in self._actors]

    def _releasers(self, waiter: Actor, cores: list[Processor]) -> list[Actor]:
        lock = awaited_lock(waiter)
        index = self._partition.lock_index(lock)
        found: list[Actor] = [
            channel
            for channel in self._partition.actors
            if isinstance(channel, Channel) and releasing_descriptors(self._tiles, channel, index)
        ]
        if lock.releaser is not None:
            found.append(lock.releaser)
        if others := [each for each in found if each != waiter]:
            return others
        # No core has released it yet, so it is likeliest to be the tile's own that should.
        column, row, _ = self._partition.lock_owner(lock)
        if self._partition.registers(row) is not regs.COMPUTE:
            return []
        base = index - index % LOCKS_PER_SIDE
        near: list[Actor] = [each for each in cores if each != waiter and base in each.lock_bases]
        return [each for each in near if (each.column, each.row) == (column, row)] or near
