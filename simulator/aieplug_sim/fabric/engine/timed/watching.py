"""Follows a core through a timed run, and opens and closes the period that a profile covers."""

from typing import cast

from aieplug_sim.core.state import Request, Service
from aieplug_sim.fabric.engine.dma.records import Phase
from aieplug_sim.fabric.engine.queues import park
from aieplug_sim.fabric.engine.records import Actor, Channel, Fabric, Processor, Role, Wait
from aieplug_sim.native.intrinsics import address_of, size_of, zero_bytes

from .banks import count_stall
from .episodes import settle
from .records import STATE_BITS, TIMED, Pulse, State
from .signals import announce, enter


def enter_core(fabric: Fabric, core: Processor, state: State, time: int) -> None:
    ending = core.activity.state
    spent = enter(fabric, core.activity, state, time)
    if ending > State.RUNNING:
        count_stall(core.meter, core.state.request_pc // 2, ending, spent)


def stall_of(request: Request) -> State:
    """The core's state while it waits for this."""
    if request.service <= Service.RELEASE:
        return State.LOCK
    if request.service <= Service.STREAM_TRY_PUT:
        return State.STREAM
    if request.service <= Service.CASCADE_PUT:
        return State.CASCADE
    return State.IDLE if request.service == Service.DONE else State.RUNNING


def announce_requests(fabric: Fabric, core: Processor) -> None:
    """As events of the bundle that has just issued."""
    for index in range(core.requested):
        request = core.state.requests[index]
        service = request.service
        event = -1
        if service <= Service.RELEASE:
            event = Pulse.ACQUIRE + service
        elif service <= Service.STREAM_TRY_PUT:
            event = Pulse.STREAM_GET if service < Service.STREAM_PUT else Pulse.STREAM_PUT
        elif service <= Service.CASCADE_PUT:
            event = Pulse.CASCADE_GET + service - Service.CASCADE_GET
        elif service == Service.EVENT:
            event = Pulse.EVENT_0 + request.first
        if event >= 0:
            announce(fabric, core.activity, event, core.clock - 1)


def begin_log(fabric: Fabric, core: Processor) -> None:
    enter_core(fabric, core, State.RUNNING, core.clock)
    core.meter.unsettled = True
    core.meter.origin = core.clock
    core.state.meter.first_bundle = core.state.bundles
    core.state.meter.cursor = address_of(core.meter.log)
    core.state.meter.steps = address_of(core.meter.steps)


def settle_log(fabric: Fabric, core: Processor) -> bool:
    """Whether that has put the core ahead of the rest again."""
    if not core.meter.unsettled:
        return False
    stalls = settle(fabric, core)
    if core.served < core.requested:
        announce_requests(fabric, core)
    return stalls > 0


def _note_stopped(fabric: Fabric, actor: Actor) -> None:
    time = max(fabric.now, actor.clock)
    if actor.role == Role.CORE:
        time += settle(fabric, cast(Processor, actor))
        enter_core(fabric, cast(Processor, actor), State.IDLE, time)
    elif actor.role == Role.CHANNEL:
        enter(fabric, actor.activity, State.IDLE, time)


def stop(fabric: Fabric, actor: Actor) -> None:
    """Take away its work. A plain run does this too."""
    if TIMED:
        _note_stopped(fabric, actor)
    park(actor, Wait.IDLE, None)


def _state_of(actor: Actor) -> State:
    if actor.wait == Wait.LOCK:
        return State.LOCK
    if actor.role == Role.CHANNEL:
        return State.IDLE if cast(Channel, actor).phase == Phase.IDLE else State.STREAM
    core = cast(Processor, actor)
    if actor.wait == Wait.IDLE or actor.wait == Wait.DONE:
        return State.IDLE
    if actor.wait == Wait.NOTHING:
        return State.RUNNING
    return stall_of(core.state.requests[core.served])


def _open_period(actor: Actor, start: int, keep_totals: bool) -> None:
    """Whatever part of its present state lies before `start` is not counted."""
    activity = actor.activity
    activity.since = max(activity.since, start)
    activity.timeline[0] = activity.since << STATE_BITS | activity.state
    activity.changes = 1
    activity.words = 0
    activity.descriptors = 0
    if not keep_totals:
        zero_bytes(address_of(activity.totals), size_of(activity.totals))


def begin_watching(fabric: Fabric, actor: Actor, start: int) -> None:
    """A core or a channel that is new, or that has been running untimed."""
    enter(fabric, actor.activity, _state_of(actor), start)
    _open_period(actor, start, False)


def open_periods(fabric: Fabric, keep_start_ups: bool) -> None:
    actor = fabric.first_made
    while actor is not None:
        if actor.role == Role.CORE or actor.role == Role.CHANNEL:
            _open_period(actor, fabric.now, keep_start_ups and actor.role == Role.CORE)
        actor = actor.later


def close_periods(fabric: Fabric, end: int) -> None:
    """One that worked on after `end` has been counted up to when it came to rest."""
    actor = fabric.first_made
    while actor is not None:
        if actor.role == Role.CHANNEL:
            enter(fabric, actor.activity, actor.activity.state, end)
        elif actor.role == Role.CORE:
            state = actor.activity.state
            time = max(end, actor.clock) if state == State.RUNNING else end
            enter_core(fabric, cast(Processor, actor), state, time)
        actor = actor.later
