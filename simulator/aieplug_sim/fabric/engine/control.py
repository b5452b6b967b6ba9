"""Moves a control port's words. `control_packets` gives them their meaning."""

from ...native.intrinsics import address_of
from .queues import ask
from .records import TLAST, ControlPort, Fabric, Need
from .streams import await_data, await_room, send


def step_control(fabric: Fabric, port: ControlPort) -> None:
    if port.unsent > 0:
        count = min(port.unsent, await_room(fabric, port))
        if count > 0:
            data = address_of(port.answer) + 4 * (port.answer_words - port.unsent)
            port.unsent -= count
            send(fabric, port, data, count, TLAST if port.unsent == 0 else 0)
    elif await_data(fabric, port):
        ask(fabric, port, Need.CONTROL_PACKET, 0)
