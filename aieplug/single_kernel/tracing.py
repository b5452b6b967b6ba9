"""Sends the cores' event traces to the host, for a profile on a board.

A column's traces merge as packets on the last of its four ways south. Where all four cores work,
the lowest one's records share that way as far as the memory tile.
"""

from collections.abc import Sequence

from aieplug.arch import registers
from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE
from aieplug.design.image import S2MM, Image, registers_of
from aieplug.formats.trace_events import Module, event_names
from aieplug.formats.trace_setup import TRACE_EVENTS_OFFSET, TRACE_PACKET, TRACE_PACKET_OFFSET

LANES = 4
RECORD_PACKET, _TRACE_PACKET = 1, 2
KEPT_BYTES, SPILL_BYTES = 1 << 20, 1 << 12  # of each column
_SOUTH, _NORTH = f"south{LANES - 1}", f"north{LANES - 1}"
_EVENTS = "INSTR_EVENT_0", "INSTR_EVENT_1", "MEMORY_STALL", "LOCK_STALL"
_START, _STOP = COMPUTE.first_user_event, COMPUTE.first_user_event + 1
_CORE_EVENTS = COMPUTE.event_blocks[0]
_KEEP, _SPILL = 14, 15  # the shim's descriptors


def route_traces(image: Image, tiles: Sequence[Tile], shared_channel: int | None) -> None:
    """With `shared_channel`, the lowest core's records go to that channel of the memory tile."""
    shim, relay = (tiles[0][0], 0), (tiles[0][0], 1)
    for tile in tiles:
        slaves = ["trace0", *([] if tile == tiles[-1] else [_NORTH])]
        _switch(image, tile, slaves, _TRACE_PACKET, _SOUTH)
    if shared_channel is not None:
        _switch(image, tiles[0], ["dma0"], RECORD_PACKET, _SOUTH)
        _switch(image, relay, [_NORTH], RECORD_PACKET, f"dma{shared_channel}")
    _switch(image, relay, [_NORTH], _TRACE_PACKET, _SOUTH)
    image.route(shim, _NORTH, shim, "dma1")


def _switch(image: Image, tile: Tile, slaves: Sequence[str], packet: int, master: str) -> None:
    """A packet's header ends at a DMA channel."""
    kind, ends = registers_of(tile), master.startswith("dma")
    arbiter = int(ends)
    merged = {"arbiter": arbiter, "selects": 1, "drop_header": ends, "packets": 1, "enable": 1}
    image.write(tile, kind.master(master), registers.PACKET_MASTER.word(**merged))
    for slave in slaves:
        image.write(tile, kind.slave(slave), registers.SLAVE.word(packets=1, enable=1))
        slot = registers.SLOT.word(arbiter=arbiter, enable=1, mask=31, id=packet)
        image.write(tile, kind.slot(slave, packet), slot)


def start_traces(image: Image, columns: Sequence[Sequence[Tile]], array: int) -> None:
    """The array has each column's kept part, and then a part that takes all the rest.

    So a trace is never held up, and never holds up the records that share its way.
    """
    stream, names = image.stream, event_names(Module.CORE, image.device.isa)
    numbers = {name: number for number, name in names.items()}
    control = registers.TRACE_CONTROL.word(start_event=_START, stop_event=_STOP)
    for x, tiles in enumerate(columns):
        spill = len(columns) * KEPT_BYTES
        stream.host_descriptor(x, _SPILL, array, spill, length=SPILL_BYTES // 4, next=_SPILL)
        kept = {"offset": x * KEPT_BYTES, "length": KEPT_BYTES // 4, "next": _SPILL}
        stream.transfer(x, S2MM, 1, descriptor=_KEEP, buffer=array, token=False, **kept)
        for tile in tiles:
            stream.write(tile, _CORE_EVENTS + registers.TRACE_CONTROL_OFFSET, control)
            stream.write(
                tile, _CORE_EVENTS + TRACE_PACKET_OFFSET, TRACE_PACKET.word(id=_TRACE_PACKET)
            )
            events = bytes(numbers[name] for name in _EVENTS)
            stream.write(tile, _CORE_EVENTS + TRACE_EVENTS_OFFSET, int.from_bytes(events, "little"))
    _signal(image, columns, _START)


def stop_traces(image: Image, columns: Sequence[Sequence[Tile]]) -> None:
    """Stopping sends each core's last, partly filled packet."""
    _signal(image, columns, _STOP)


def _signal(image: Image, columns: Sequence[Sequence[Tile]], event: int) -> None:
    for tiles in columns:
        for tile in tiles:
            image.stream.write(tile, _CORE_EVENTS + registers.GENERATE_OFFSET, event)
