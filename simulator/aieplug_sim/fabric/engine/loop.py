"""Always runs the actor whose clock is furthest behind."""

from typing import cast

from .cores import step_core
from .dma.channels import step_channel
from .firmware import step_firmware
from .needs import Need
from .queues import wake, withdraw
from .records import Actor, Channel, ControlPort, Fabric, Processor, Relay, Role, TracePort, Wait
from .registers.control import step_control
from .streams import step_relay
from .timed.records import TIMED
from .timed.tracing import step_trace
from .whole_array import reroute

STEP_WORK = 8


def step(fabric: Fabric, actor: Actor) -> None:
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
        fabric.host.acting = True
        actor.wait = Wait.IDLE
    if actor.wait == Wait.NOTHING:
        wake(fabric, actor, fabric.now)


def advance(fabric: Fabric) -> Need:
    """Run until Python is needed."""
    fabric.need = Need.NOTHING
    while fabric.need == Need.NOTHING:
        if fabric.work <= 0:
            return Need.BREATH
        fabric.work -= STEP_WORK
        if fabric.host.acting:
            step_firmware(fabric, fabric.host)
        elif fabric.unequipped:
            return Need.EQUIPMENT
        elif fabric.switches_changed:
            reroute(fabric)
        elif fabric.ready.first is None:
            return Need.STUCK
        else:
            step(fabric, fabric.ready.first)
    return fabric.need
