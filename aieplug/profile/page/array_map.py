"""The array as a grid of tiles, each with what it did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aieplug.arch.devices import NPU1, Device, Tile
from aieplug.profile import Profile, TileProfile
from aieplug.profile.hotspots import Hotspots
from aieplug.profile.page.summary import size
from aieplug.profile.views import tables
from aieplug.profile.views.table import Table, share
from aieplug.text import tile_name

_FUNCTIONS_SHOWN = 5


@dataclass(frozen=True)
class Cell:
    tile: Tile
    kind: str
    figure: str
    caption: str
    split: Mapping[str, int]  # cycles by state
    details: Sequence[Table]  # none if nothing is known of the tile


@dataclass(frozen=True)
class ArrayMap:
    device: Device
    rows: Sequence[Sequence[Cell]]  # the top one first

    @property
    def used(self) -> list[Cell]:
        return [cell for row in self.rows for cell in row if cell.details]

    @property
    def states(self) -> list[str]:
        return list(dict.fromkeys(x for cell in self.used for x, n in cell.split.items() if n))

    @property
    def busiest(self) -> Cell:
        cells = sorted(self.used, key=lambda cell: cell.tile)
        return max(cells, key=lambda x: (x.kind == "core", x.split.get("compute", 0)))


def array_map(profile: Profile, spots: Hotspots) -> ArrayMap | None:
    tiles = {*profile.tiles, *(tile for routine in spots.routines for tile in routine.tiles)}
    source = profile.design or profile.trace
    device = (source.device if source else None) or NPU1  # the NPUs' rows are alike
    shared = [tables.intervals(profile), tables.channels(profile), tables.ports(profile)]
    columns = [0, *(column for column, _ in tiles)]
    height = 1 + max((row for _, row in tiles), default=0)
    grid = ArrayMap(
        device,
        [
            [
                _cell(profile, spots, (column, row), device.tile_kind(row).value, shared)
                for column in range(min(columns), max(columns) + 1)
            ]
            for row in reversed(range(height))
        ],
    )
    return grid if grid.used else None


def _cell(profile: Profile, spots: Hotspots, tile: Tile, kind: str, shared: list[Table]) -> Cell:
    own = profile.tiles.get(tile, TileProfile())
    split = tables.time_split(own)
    states = [(state, cycles, share(cycles, own.cycles)) for state, cycles in split.items()]
    details = [
        Table("Time", ["state", "cycles", "share"], states),
        _functions(spots, tile),
        *(_rows_of(tile, table) for table in shared),
        *tables.traced_events(profile, tile),
    ]
    details = [table for table in details if table.rows]
    figure, caption = "", ("traced" if own.cycles else "programmed") if details else "no data"
    if own.bundles is not None:
        figure, caption = share(own.bundles, own.cycles), "computing"
    elif own.intervals:
        figure, caption = share(sum(own.intervals), own.cycles), "event 0 to 1"
    elif own.channels:
        figure, caption = size(sum(each.bytes for each in own.channels.values())), "in and out"
    return Cell(tile, kind, figure, caption, split, details)


def _rows_of(tile: Tile, table: Table) -> Table:
    """From a table whose first column is the tile."""
    rows = [row[1:] for row in table.rows if row[0] == tile_name(tile)]
    return Table(table.title, table.headings[1:], rows)


def _functions(spots: Hotspots, tile: Tile) -> Table:
    own = sorted((x for x in spots.routines if tile in x.tiles), key=lambda x: -x.tiles[tile])
    if whole := sum(each.tiles[tile] for each in own):
        rows = [(tables.place(x.name, x), x.tiles[tile], share(x.tiles[tile], whole)) for x in own]
        table = Table("Functions", ["function", "busy cycles", "share"], rows)
    else:
        sizes = [(tables.place(x.name, x), len(x.function.lines)) for x in own]
        table = Table("Functions", ["function", "bundles"], sizes)
    return table.first(_FUNCTIONS_SHOWN)
