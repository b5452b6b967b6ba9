"""Checks that a channel's completion tokens have a way to the firmware.

A token is a packet from the tile's control port, whose ID is the channel's `controller` field.
"""

from .engine.records import PACKET_IDS, Channel
from .fields import fields_of
from .names import actor_name
from .switch import beyond
from .tile import Tiles

_FIRMWARE_PORT = "south0"  # of a shim


def check_token_route(tiles: Tiles, channel: Channel) -> None:
    tile = tiles[channel.column, channel.row]
    control = tile.stored(tile.registers.channel_controls[channel.number])
    packet_id = fields_of(tile.registers.channel_control, control)["controller"] % PACKET_IDS
    # A master port has one arbiter but may have several slaves, so a route can go in circles.
    waiting, seen = [(tile, "control0")], set()
    while waiting:
        tile, slave = waiting.pop()
        for master in tile.switch.masters(slave, packet_id):
            if tile.row == 0 and master == _FIRMWARE_PORT:
                return
            onward = beyond(tile.column, tile.row, master)
            if onward and onward[0] in tiles and onward not in seen:
                seen.add(onward)
                waiting.append((tiles[onward[0]], onward[1]))
    tiles.partition.warn(
        f"silicon would wait for ever for the token of {actor_name(channel)}: no route takes"
        f" packets with id {packet_id} from that tile's control0 to a shim's {_FIRMWARE_PORT}"
    )
