"""The list of all actors, and what reaches each: new settings of the switches, and a reset."""

from typing import cast

from aieplug.arch import registers as regs
from aieplug_sim.native.intrinsics import address_of, size_of, zero_bytes

from .queues import wake
from .records import (
    FIRST_CORE_ROW,
    PACKET_IDS,
    TILE_LOCKS,
    Actor,
    Channel,
    ControlPort,
    Fabric,
    Processor,
    Relay,
    Role,
    TileState,
    Wait,
)
from .registers.access import stored
from .registers.channels import reset_channel, write_control
from .registers.maps import fields, get_field, put_field, slot_at
from .timed.watching import stop

_CASCADE = fields(regs.CASCADE)
_CORE_CONTROL = fields(regs.CORE_CONTROL)


def enrol(fabric: Fabric, actor: Actor, role: Role, tile: TileState, number: int) -> None:
    """Give a new actor its place."""
    actor.role = role
    actor.tile = tile
    actor.column = tile.column
    actor.row = tile.row
    actor.number = number
    actor.input.consumer = actor
    actor.route = actor.own_route
    if fabric.last_made is None:
        fabric.first_made = actor
    else:
        fabric.last_made.later = actor
    fabric.last_made = actor


def _link_cascade(fabric: Fabric, core: Processor) -> None:
    """A value waits on the side to which it was sent, even if its sender then turns."""
    setting = stored(core.tile, regs.CASCADE_OFFSET)
    from_west = get_field(_CASCADE.from_west, setting)
    core.cascade_out = core.cascades[get_field(_CASCADE.to_east, setting)]
    core.cascade_in = None
    column = core.column - from_west
    row = core.row + 1 - from_west
    source = fabric.tiles[row * fabric.columns + column] if column >= 0 and row < fabric.rows else 0
    if source != 0:
        port = cast(TileState, source).core.cascades[from_west]
        port.consumer = core
        core.cascade_in = port
        if core.wait == Wait.DATA:
            wake(fabric, core, fabric.now)


def reroute(fabric: Fabric) -> None:
    """Forget the routes. Each sender asks for its own when it next has data or a token."""
    fabric.switches_changed = False
    fabric.route_version += 1
    actor = fabric.first_made
    while actor is not None:
        if actor.role == Role.CORE:
            _link_cascade(fabric, cast(Processor, actor))
        holds_tokens = actor.role == Role.CHANNEL and cast(Channel, actor).unsent_tokens > 0
        if holds_tokens or actor.wait == Wait.ROOM or actor.wait == Wait.ROUTE:
            wake(fabric, actor, fabric.now)
        fabric.work -= 1
        actor = actor.later


def _empty_channel(fabric: Fabric, channel: Channel) -> None:
    write_control(fabric, channel, 0)
    reset_channel(fabric, channel)
    channel.pad_value = 0
    channel.next_task = 0
    channel.unsent_tokens = 0
    channel.tokens = 0


def _empty(fabric: Fabric, actor: Actor) -> None:
    stop(fabric, actor)
    actor.input.count = 0
    if actor.role == Role.CHANNEL:
        _empty_channel(fabric, cast(Channel, actor))
    elif actor.role == Role.CORE:
        cast(Processor, actor).cascades[0].count = 0
        cast(Processor, actor).cascades[1].count = 0
    elif actor.role == Role.CONTROL:
        port = cast(ControlPort, actor)
        port.wait = Wait.DATA
        port.received = 0
        port.done = 0
        port.unsent = 0
    elif actor.role == Role.RELAY:
        relay = cast(Relay, actor)
        relay.wait = Wait.DATA
        relay.in_packet = False
        for packet_id in range(PACKET_IDS):
            relay.routes[packet_id].arbiter = None


def clear_registers(tile: TileState) -> None:
    """As they are after a reset. Data and program memory keep their contents."""
    zero_bytes(address_of(tile.values), size_of(tile.values))
    if tile.row >= FIRST_CORE_ROW:
        tile.values[slot_at(tile.map, regs.CORE_CONTROL_OFFSET)] = put_field(_CORE_CONTROL.reset, 1)
    tile.switch_changed = True
    for number in range(tile.map.descriptors):
        tile.descriptors[number].decoded = False


def _clear_locks(fabric: Fabric) -> None:
    """Those of tiles that are not yet made too, for their neighbours reach them."""
    for index in range(fabric.columns * fabric.rows * TILE_LOCKS):
        lock = fabric.locks[index]
        lock.value = 0
        lock.overflowed = False
        lock.underflowed = False


def reset_array(fabric: Fabric) -> None:
    """Stop everything, and empty the streams, as the firmware does before it loads a PDI."""
    actor = fabric.first_made
    while actor is not None:
        _empty(fabric, actor)
        actor = actor.later
    _clear_locks(fabric)
    for index in range(fabric.columns * fabric.rows):
        if fabric.tiles[index] != 0:
            tile = cast(TileState, fabric.tiles[index])
            clear_registers(tile)
            tile.timer_zeros[0] = fabric.now
            tile.timer_zeros[1] = fabric.now
    fabric.switches_changed = True
