"""Sends the cores' event traces to the host, for a profile on a board.

A column's traces merge as packets on the last of its four ways south. Where all four cores work,
the lowest one's records share that way as far as the memory tile.
"""

from collections.abc import Sequence

from aieplug.arch.devices import Tile
from aieplug.design.image import S2MM, Image
from aieplug.design.routing import TRACE_PACKET_ID as PACKET_ID
from aieplug.design.tracing import EVENTS, Tracing

LANES = 4
RECORD_PACKET = PACKET_ID + 1
SIGNALLER = 0, 0  # the shim whose broadcasts start and stop all traces
KEPT_BYTES, SPILL_BYTES = 1 << 20, 1 << 12  # of each column
_SOUTH, _NORTH = f"south{LANES - 1}", f"north{LANES - 1}"
_KEEP, _SPILL = 14, 15  # the shim's descriptors


def route_traces(image: Image, tiles: Sequence[Tile], shared_channel: int | None) -> None:
    """With `shared_channel`, the lowest core's records go to that channel of the memory tile."""
    shim, relay = (tiles[0][0], 0), (tiles[0][0], 1)
    for tile in tiles:
        slaves = ["trace0", *([] if tile == tiles[-1] else [_NORTH])]
        _switch(image, tile, slaves, PACKET_ID, _SOUTH)
    if shared_channel is not None:
        _switch(image, tiles[0], ["dma0"], RECORD_PACKET, _SOUTH)
        _switch(image, relay, [_NORTH], RECORD_PACKET, f"dma{shared_channel}")
    _switch(image, relay, [_NORTH], PACKET_ID, _SOUTH)
    image.route(shim, _NORTH, shim, "dma1")


def _switch(image: Image, tile: Tile, slaves: Sequence[str], packet: int, master: str) -> None:
    """A packet's header ends at a DMA channel."""
    ends = [master] if master.startswith("dma") else []
    image.connect_packets(tile, slaves, [master], packet, len(ends), dropping=ends, slot=packet)


def start_traces(image: Image, columns: Sequence[Sequence[Tile]], array: int) -> Tracing:
    """The array has each column's kept part, and then a part that takes all the rest.

    So a trace is never held up, and never holds up the records that share its way.
    """
    stream, spill = image.stream, len(columns) * KEPT_BYTES
    for x in range(len(columns)):
        stream.host_descriptor(x, _SPILL, array, spill, length=SPILL_BYTES // 4, next=_SPILL)
        stream.host_descriptor(x, _KEEP, array, x * KEPT_BYTES, length=KEPT_BYTES // 4, next=_SPILL)
        stream.start((x, 0), S2MM, 1, _KEEP)
    units = Tracing(image.device, KEPT_BYTES, None, EVENTS)
    units.start(stream, [tile for tiles in columns for tile in tiles], SIGNALLER)
    return units
