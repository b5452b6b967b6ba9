"""Events, and their broadcast across the array.

The network follows AM020. Each tile has two of its switches side by side, which in a compute tile
are those of the core's module and of the memory's. Elsewhere the one module is on the western one.
"""

from collections import defaultdict
from collections.abc import Iterator

from aieplug.arch import registers as regs
from aieplug.errors import NotModelled
from aieplug_sim.fabric.engine.registers.maps import Register

from .fields import fields_of
from .partition import SIDES
from .tile import Tile, Tiles

Raised = tuple[Tile, int, int]  # a module of a tile, and the event's number there

# By the way in which a signal is going, the ways in which it goes on.
_ONWARD = {
    "": tuple(SIDES),
    "north": ("north", "west", "east"),
    "south": ("south", "west", "east"),
    "west": ("west",),
    "east": ("east",),
}


def raised(tiles: Tiles, tile: Tile, module: int, event: int) -> Iterator[Raised]:
    """An event that a register write generates, and then its broadcasts."""
    if not event:
        return
    yield tile, module, event
    for signal in range(regs.BROADCASTS):
        if _source(tile, module, signal) == event:
            for reached, its_module in _spread(tiles, tile, module, signal):
                yield reached, its_module, reached.registers.first_broadcast + signal


def array_sources(tiles: Tiles, tile: Tile, module: int, signal: int) -> list[Raised]:
    """The events, other than user events, that a module receives as this broadcast."""
    return [
        (origin, number, event)
        for origin in list(tiles.values())
        for number in range(len(origin.registers.event_blocks))
        if _array_raises(origin, event := _source(origin, number, signal))
        if (tile, module) in _spread(tiles, origin, number, signal)
    ]


def core_events(tile: Tile) -> dict[str, int]:
    """For each action that an event has on the tile's core, the event."""
    if tile.registers is not regs.COMPUTE:
        return {}
    fields = fields_of(regs.CORE_EVENTS, *map(tile.stored, regs.CORE_EVENT_OFFSETS))
    return {name: event for name, event in fields.items() if event}


class Listeners:
    """Refuses a core that is controlled by an event which the array itself would raise."""

    def __init__(self) -> None:
        self._tiles: dict[Tile, None] = {}  # whose cores have been given events
        self._array_sources = defaultdict[int, set[tuple[Tile, int]]](set)  # modules, by signal

    def check(self, tile: Tile, kind: Register, index: int, value: int) -> None:
        """After a write that chooses a broadcast's event, or a core's."""
        module, signal = divmod(index, regs.BROADCASTS)
        if kind is Register.CORE_EVENTS:
            self._tiles[tile] = None
            self._check_core(tile)
        elif _array_raises(tile, value):
            self._array_sources[signal].add((tile, module))
            for listener in self._tiles:
                self._check_core(listener)
        else:
            self._array_sources[signal].discard((tile, module))

    def _check_core(self, tile: Tile) -> None:
        for event in core_events(tile).values():
            signal = event - tile.registers.first_broadcast
            is_broadcast = 0 <= signal < regs.BROADCASTS
            if self._array_sources[signal] if is_broadcast else _array_raises(tile, event):
                raise NotModelled(
                    f"{tile.name}: core control by event {event} is modelled only for user"
                    " events, and for their broadcasts"
                )


def _array_raises(tile: Tile, event: int) -> bool:
    return 0 < event < tile.registers.first_user_event


def _source(tile: Tile, module: int, signal: int) -> int:
    return tile.stored(tile.registers.event_blocks[module] + regs.BROADCAST_OFFSET + 4 * signal)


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
