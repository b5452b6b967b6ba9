"""Gives each worker, link and host port a tile."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low

from aieplug.arch.devices import Device, Tile, TileKind
from aieplug.design.fifos import End, Link, Node, Port, Worker
from aieplug.design.image import registers_of
from aieplug.design.patterns import integers
from aieplug.errors import DesignError

_ADVICE = {
    TileKind.CORE: "A core runs one worker",
    TileKind.MEMORY: "A memory tile has 512 KB, and 6 DMA channels each way; use fewer parts or "
    "smaller items",
    TileKind.SHIM: "Each column has 2 DMA channels from the host and 2 to it, of which the log and "
    "the trace take one each; share them with split(), join() or a broadcast",
}
_KINDS = {Worker: TileKind.CORE, Link: TileKind.MEMORY, Port: TileKind.SHIM}  # in placing order


def place(
    nodes: Sequence[Node], device: Device, columns: int, placed: Mapping[Node, Tile] = {}
) -> dict[Node, Tile]:
    """Workers fill columns from the south-west. The rest go as near to their peers as they fit."""
    placer = _Placer(device, columns)
    for node, tile in placed.items():
        placer.put(node, tile)
    for node in nodes:
        if node.tile is not None:
            placer.pin(node)
    for node in sorted(nodes, key=_turn):
        if node.tile is None:
            placer.choose(node)
    return placer.tiles


def _turn(node: Node) -> tuple[int, int]:
    """Wide links are the hardest to fit."""
    return list(_KINDS).index(type(node)), -len(node.ends) if isinstance(node, Link) else 0


def _kind(node: Node) -> TileKind:
    return _KINDS[type(node)]


def _peers(node: Node) -> Iterator[End]:
    for end in node.ends:
        yield from end.fifo.sinks if end.produces else filter(None, [end.fifo.source])


def _needs(node: Node) -> Counter[str]:
    if isinstance(node, Worker):
        return Counter(core=1)
    needs = Counter("out" if end.produces else "in" for end in node.ends)
    if isinstance(node, Link):
        needs["bytes"] = node.depth * sum(part.nbytes for part in node.parts)
    return needs if node.ends else Counter(["in"])  # the log's and the trace's ports have no FIFO


class _Placer:
    def __init__(self, device: Device, columns: int) -> None:
        self.tiles: dict[Node, Tile] = {}
        self._device = device
        self._used: dict[Tile, Counter[str]] = {
            (column, row): Counter() for column in range(columns) for row in range(device.rows)
        }

    def pin(self, node: Node) -> None:
        tile = integers(() if node.tile is None else node.tile, f"the tile of {node.name}", 0)
        kinds = {_kind(node), TileKind.CORE} if isinstance(node, Link) else {_kind(node)}
        allowed = [each for each in self._used if self._device.tile_kind(each[1]) in kinds]
        if tile not in allowed:
            raise DesignError(
                f"{node.name} cannot be on tile {tile}: choose from {allowed[0]} to {allowed[-1]}"
            )
        chosen = tile[0], tile[1]
        if not isinstance(node, Link) and not self._fits(_needs(node), chosen):
            raise DesignError(f"tile {tile} has no room for {node.name}. {_ADVICE[_kind(node)]}")
        self.put(node, chosen)

    def choose(self, node: Node) -> None:
        peers = [self.tiles[x.owner] for x in _peers(node) if x.owner and x.owner in self.tiles]
        kind, needs = _kind(node), _needs(node)
        # A memory tile cannot send to itself, but for the channel of the same number.
        free = [
            tile
            for tile in self._used
            if self._device.tile_kind(tile[1]) is kind and self._fits(needs, tile)
            if not (isinstance(node, Link) and tile in peers)
        ]
        if not free:
            columns = len(self._used) // self._device.rows
            raise DesignError(
                f"no {kind.value} tile in {columns} columns of {self._device.name} has room "
                f"for {node.name}. {_ADVICE[kind]}"
            )
        if isinstance(node, Worker):  # a tile that holds a link has fewer channels left
            self.put(node, min(free, key=lambda tile: bool(self._used[tile])))
        else:
            near = median_low([column for column, _ in peers] or [0])
            self.put(node, min(free, key=lambda tile: abs(tile[0] - near)))

    def _fits(self, needs: Counter[str], tile: Tile) -> bool:
        kind = registers_of(tile)
        limits = {"core": 1, "in": kind.channels, "out": kind.channels, "bytes": kind.memory_bytes}
        return all(self._used[tile][x] + need <= limits[x] for x, need in needs.items())

    def put(self, node: Node, tile: Tile) -> None:
        self.tiles[node] = tile
        self._used[tile].update(_needs(node))
