"""Says who waits for what, when a run cannot finish."""

import ctypes

from ..core.state import Service
from .core_unit import pending_request
from .engine.records import Actor, Channel, Halt, Lock, Phase, Processor, Role, Wait
from .names import actor_name, lock_name
from .partition import Partition

_MAX_LINES = 10
_HALTS = {
    Halt.LOCK_UNAVAILABLE: "names a lock that the channel cannot reach",
    Halt.DESCRIPTOR_UNAVAILABLE: "is not one that the channel can use",
    Halt.DESCRIPTOR_INVALID: "is not marked valid",
    Halt.NO_TLAST: "was filled before TLAST came",
}
_WAITS = {
    Wait.IDLE: "has no task",
    Wait.NOTHING: "is running",
    Wait.DATA: "waits for data",
    Wait.ROOM: "waits for room on its stream",
    Wait.ROUTE: "sends on a stream that leads nowhere",
    Wait.ARBITER: "waits for another packet to end",
    Wait.DONE: "has finished, and will not restart",
}
_CASCADE_WAITS = {
    Service.CASCADE_GET: "waits for data on the cascade",
    Service.CASCADE_PUT: "waits for room on the cascade",
}
_LIKELY_CAUSES = (Wait.HALTED, Wait.ROUTE, Wait.DONE, Wait.IDLE, Wait.NOTHING)


def explain(partition: Partition, awaited: Actor | None) -> list[str]:
    """A line for each actor that matters, the likeliest causes first."""

    def rank(actor: Actor) -> tuple[bool, bool, bool, int, int]:
        likely = actor.wait in _LIKELY_CAUSES
        return actor != awaited, not likely, actor.role != Role.CORE, actor.column, actor.row

    actors = sorted((a for a in partition.actors if a == awaited or _matters(a)), key=rank)
    lines = [describe(partition, actor) for actor in actors[:_MAX_LINES]]
    if len(actors) > _MAX_LINES:
        lines.append(f"and {len(actors) - _MAX_LINES} more")
    return lines


def _matters(actor: Actor) -> bool:
    resting = actor.wait == Wait.IDLE or (actor.role == Role.RELAY and actor.wait == Wait.DATA)
    return not resting or actor.input.count > 0


def describe(partition: Partition, actor: Actor) -> str:
    state = _WAITS.get(actor.wait, "")
    if isinstance(actor, Processor):
        state = _core_state(partition, actor, state)
    elif isinstance(actor, Channel):
        state = _channel_state(partition, actor, state)
    if actor.wait == Wait.IDLE and actor.input.count:
        state += ", while data waits for it"
    return f"{actor_name(actor)} {state}"


def _core_state(partition: Partition, core: Processor, state: str) -> str:
    if core.wait == Wait.IDLE:
        return "is not enabled"
    if core.wait == Wait.NOTHING:
        return f"{state}, at {core.state.pc:#x}"
    if core.wait == Wait.LOCK:
        state = _lock_wait(partition, core, pending_request(core).second)
    elif core.wait != Wait.DONE:
        state = _CASCADE_WAITS.get(pending_request(core).service, state)
    return f"{state}, at {core.state.request_pc:#x}"


def _channel_state(partition: Partition, channel: Channel, state: str) -> str:
    if channel.wait == Wait.HALTED:
        return f"has halted: descriptor {channel.current} {_HALTS[channel.halt]}"
    if channel.wait == Wait.LOCK:
        state = _lock_wait(partition, channel, channel.descriptor.acquire_value)
        return f"{state}, in descriptor {channel.current}"
    if channel.phase > Phase.ACQUIRING:
        progress = f"{4 * channel.moved} of {4 * channel.descriptor.length} bytes"
        return f"{state}, after {progress} of descriptor {channel.current}"
    return state


def _lock_wait(partition: Partition, actor: Actor, value: int) -> str:
    assert actor.queue is not None
    lock = Lock.from_address(ctypes.addressof(actor.queue) - Lock.__dict__["waiters"].offset)
    wanted = f"at least {-value}" if value < 0 else str(value)
    return f"waits for {lock_name(partition, lock)} to be {wanted}; it is {lock.value}"
