"""Always runs the actor whose clock is furthest behind."""

from typing import cast

from .control import step_control
from .cores import step_core
from .dma import step_channel
from .queues import wake, withdraw
from .records import Channel, ControlPort, Fabric, Need, Processor, Relay, Role, TracePort, Wait
from .streams import step_relay
from .timed_records import TIMED
from .tracing import step_trace

STEP_WORK = 8


def advance(fabric: Fabric) -> Need:
    """Run until Python is needed."""
    fabric.need = Need.NOTHING
    while fabric.need == Need.NOTHING:
        actor = fabric.ready.first
        if actor is None:
            return Need.STUCK
        if fabric.work <= 0:
            return Need.BREATH
        fabric.work -= STEP_WORK
        fabric.now = max(fabric.now, actor.clock)
        withdraw(actor)
        if actor.role == Role.CHANNEL:
            step_channel(fabric, cast(Channel, actor))
        elif actor.role == Role.CORE:
            step_core(fabric, cast(Processor, actor))
        elif actor.role == Role.RELAY:
            step_relay(fabric, cast(Relay, actor))
        elif actor.role == Role.CONTROL:
            step_control(fabric, cast(ControlPort, actor))
        elif TIMED and actor.role == Role.TRACE:
            step_trace(fabric, cast(TracePort, actor))
        else:
            return Need.HOST
        if actor.wait == Wait.NOTHING:
            wake(fabric, actor, fabric.now)
    return fabric.need
