"""Events that a register write generates: their broadcast, and what they do to the array.

The network follows AM020. Each tile has two of its switches side by side, which in a compute tile
are those of the core's module and of the memory's. Elsewhere the one module is on the western one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from aieplug.arch import registers as regs
from aieplug.errors import NotModelled

from .partition import SIDES

if TYPE_CHECKING:
    from .tile import Tile, Tiles

# By the way in which a signal is going, the ways in which it goes on.
_ONWARD = {
    "": tuple(SIDES),
    "north": ("north", "west", "east"),
    "south": ("south", "west", "east"),
    "west": ("west",),
    "east": ("east",),
}


def generate(tiles: Tiles, tile: Tile, module: int, event: int) -> None:
    _act(tiles, tile, module, event)
    for signal in range(regs.BROADCASTS):
        if event and _source(tile, module, signal) == event:
            for reached, reached_module in _spread(tiles, tile, module, signal):
                _act(tiles, reached, reached_module, reached.registers.first_broadcast + signal)


def array_sources(
    tiles: Tiles, tile: Tile, module: int, signal: int
) -> list[tuple[Tile, int, int]]:
    """The events, other than user events, that a module receives as this broadcast."""
    return [
        (origin, number, event)
        for origin in list(tiles.values())
        for number in range(len(origin.registers.event_blocks))
        if (event := _source(origin, number, signal)) and not _is_user(origin, event)
        if (tile, module) in _spread(tiles, origin, number, signal)
    ]


def check_listeners(tiles: Tiles) -> None:
    """Refuse a core that is controlled by an event which the array itself would raise."""
    for tile in list(tiles.values()):
        for event in _core_events(tile).values():
            signal = event - tile.registers.first_broadcast
            is_broadcast = 0 <= signal < regs.BROADCASTS
            if not (_only_generated(tiles, signal) if is_broadcast else _is_user(tile, event)):
                raise NotModelled(
                    f"{tile.name}: core control by event {event} is modelled only for user"
                    " events, and for their broadcasts"
                )


def _is_user(tile: Tile, event: int) -> bool:
    return event >= tile.registers.first_user_event


def _only_generated(tiles: Tiles, signal: int) -> bool:
    return all(
        not (event := _source(tile, module, signal)) or _is_user(tile, event)
        for tile in tiles.values()
        for module in range(len(tile.registers.event_blocks))
    )


def _source(tile: Tile, module: int, signal: int) -> int:
    return tile.stored(tile.registers.event_blocks[module] + regs.BROADCAST_OFFSET + 4 * signal)


def _core_events(tile: Tile) -> dict[str, int]:
    """For each action that an event has on the tile's core, the event."""
    if tile.registers is not regs.COMPUTE:
        return {}
    first, second = (tile.stored(offset) for offset in regs.CORE_EVENT_OFFSETS)
    return {name: event for name, event in regs.CORE_EVENTS.unpack(first, second).items() if event}


def _act(tiles: Tiles, tile: Tile, module: int, event: int) -> None:
    offset = tile.registers.event_blocks[module] + regs.TIMER_CONTROL_OFFSET
    if event and regs.TIMER_CONTROL.unpack(tile.stored(offset))["reset_event"] == event:
        tile.reset_timer(module)
    tiles.tracer.raise_event(tile, module, event)
    for action, trigger in _core_events(tile).items():
        if module == 0 and trigger == event:
            name = "reset" if action == "reset" else "enable"
            mask = regs.CORE_CONTROL.fields[name].mask
            tile.write_masked(regs.CORE_CONTROL_OFFSET, mask, 0 if action == "disable" else mask)


def _spread(tiles: Tiles, origin: Tile, module: int, signal: int) -> Iterator[tuple[Tile, int]]:
    """The modules that a broadcast reaches, with the one that sends it."""
    pending = [(2 * origin.column + module, origin.row, "")]
    while pending:
        x, row, heading = pending.pop()
        column, switch = divmod(x, 2)
        if not tiles.partition.contains(column, row):
            continue
        tile = tiles[column, row]
        if switch < len(tile.registers.event_blocks):
            yield tile, switch
        for side in _ONWARD[heading]:
            blocks = tile.registers.broadcast_blocks[len(SIDES) * switch + list(SIDES).index(side)]
            if not tile.stored(blocks + regs.BLOCKED_OFFSET) >> signal & 1:
                pending.append((x + SIDES[side][0], row + SIDES[side][1], side))
