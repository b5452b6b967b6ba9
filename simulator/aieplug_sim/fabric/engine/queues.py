"""Putting actors to sleep and waking them. An actor is in one queue at most."""

from aieplug_sim.native.functions import out_of_line

from .needs import Need
from .records import Actor, Fabric, Queue, Wait


def withdraw(actor: Actor) -> None:
    queue = actor.queue
    if queue is None:
        return
    actor.queue = None
    before = queue.first
    if before == actor:
        queue.first = actor.next
        return
    while before is not None:
        if before.next == actor:
            before.next = actor.next
            return
        before = before.next


@out_of_line
def park(actor: Actor, wait: Wait, queue: Queue | None) -> None:
    """With no queue, the actor is woken by whoever finds it waiting."""
    withdraw(actor)
    actor.wait = wait
    actor.queue = queue
    if queue is None:
        return
    before = queue.first
    if before is None or before.clock > actor.clock:
        actor.next = before
        queue.first = actor
        return
    after = before.next
    while after is not None and after.clock <= actor.clock:
        before = after
        after = before.next
    actor.next = after
    before.next = actor


def wake(fabric: Fabric, actor: Actor, time: int) -> None:
    actor.clock = max(actor.clock, time)
    park(actor, Wait.NOTHING, fabric.ready)


def wake_all(fabric: Fabric, queue: Queue) -> None:
    while queue.first is not None:
        wake(fabric, queue.first, fabric.now)


def refer(fabric: Fabric, need: Need, column: int, row: int, detail: int) -> None:
    """Have the loop return to Python after this step, about a tile."""
    if need > fabric.need:
        fabric.need = need
        fabric.column = column
        fabric.row = row
        fabric.detail = detail


def ask(fabric: Fabric, actor: Actor, need: Need, detail: int) -> None:
    """As `refer`, about an actor."""
    if need > fabric.need:
        fabric.asker = actor
        refer(fabric, need, actor.column, actor.row, detail)
