"""Where a run's time went."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aieplug.arch.devices import Tile


@dataclass(frozen=True, slots=True)
class TileProfile:
    bundles: int  # executed in this run
    intervals: Sequence[int] = ()  # cycles from each event 0 to the next event 1


@dataclass(frozen=True, slots=True)
class Profile:
    cycles: int
    tiles: Mapping[Tile, TileProfile]
