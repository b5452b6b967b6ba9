"""Semaphore locks."""

from .queues import park, wake_all
from .records import Actor, Fabric, Lock, Wait
from .timed.records import TIMED, Pulse
from .timed.signals import announce

LOCK_LIMIT = 63


def set_lock(fabric: Fabric, lock: Lock, value: int) -> None:
    lock.value = value
    wake_all(fabric, lock.waiters)


def try_acquire(fabric: Fabric, lock: Lock, value: int) -> bool:
    """A negative value takes that many. Any other only tests for equality."""
    if lock.value != value if value >= 0 else lock.value + value < 0:
        return False
    if TIMED:
        announce(fabric, lock.activity, Pulse.ACQ_GE if value < 0 else Pulse.ACQ_EQ, fabric.now)
    if value < 0:
        set_lock(fabric, lock, lock.value + value)
    return True


def acquire(fabric: Fabric, actor: Actor, lock: Lock, value: int) -> bool:
    if try_acquire(fabric, lock, value):
        return True
    park(actor, Wait.LOCK, lock.waiters)
    return False


def release(fabric: Fabric, lock: Lock, change: int) -> None:
    if TIMED:
        announce(fabric, lock.activity, Pulse.REL, fabric.now)
    wanted = lock.value + change
    value = max(0, min(wanted, LOCK_LIMIT))
    if value != wanted:
        lock.overflowed |= wanted > value
        lock.underflowed |= wanted < value
        fabric.saturated = lock
    set_lock(fabric, lock, value)
