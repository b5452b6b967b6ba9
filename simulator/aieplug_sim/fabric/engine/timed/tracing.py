"""Sends a trace unit's packets."""

from aieplug.formats.trace.packets import PACKET_WORDS
from aieplug_sim.fabric.engine.queues import park
from aieplug_sim.fabric.engine.records import TLAST, Fabric, TracePort, Wait
from aieplug_sim.fabric.engine.streams import await_room, send
from aieplug_sim.native.functions import out_of_line
from aieplug_sim.native.intrinsics import address_of

from .frames import encode
from .records import OUTPUT_WORDS

_PERIOD = 256  # cycles between looks at the events that wait


def _horizon(fabric: Fabric) -> int:
    """No event can still come before this cycle."""
    horizon = fabric.now
    meter = fabric.meters
    while meter is not None:
        if meter.unsettled:
            horizon = min(horizon, meter.origin)
        meter = meter.next
    return horizon


@out_of_line
def step_trace(fabric: Fabric, port: TracePort) -> None:
    recorder = port.recorder
    if recorder.written // PACKET_WORDS == recorder.sent // PACKET_WORDS:
        encode(recorder, _horizon(fabric))
    if recorder.written // PACKET_WORDS > recorder.sent // PACKET_WORDS:
        left = PACKET_WORDS - recorder.sent % PACKET_WORDS
        count = min(left, await_room(fabric, port))
        if count > 0:
            data = address_of(recorder.output) + 4 * (recorder.sent % OUTPUT_WORDS)
            recorder.sent += count
            send(fabric, port, data, count, TLAST if count == left else 0)
    elif recorder.cursor <= recorder.latest:
        port.clock += _PERIOD
    else:
        park(port, Wait.IDLE, None)
