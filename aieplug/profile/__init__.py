"""Where a run's time went, in cycles of the array's clock unless a name says otherwise."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aieplug.arch.devices import Tile

if TYPE_CHECKING:
    from aieplug.profile.trace import Trace


@dataclass(frozen=True, slots=True)
class TileProfile:
    """What was not measured is None, or absent from its mapping; it is never given as zero."""

    bundles: int | None = None  # executed in this run
    intervals: Sequence[int] = ()  # cycles from each event 0 to the next event 1
    cycles: int | None = None  # for which the tile was watched
    stalls: Mapping[str, int] = field(default_factory=dict)  # the core's, by cause, such as "lock"
    # By switch port, such as "to dma0", the cycles spent "running", "stalled" or "idle".
    ports: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Profile:
    cycles: int | None
    tiles: Mapping[Tile, TileProfile]
    host_seconds: float | None = None  # on a board, from submission to completion
    notes: Sequence[str] = ()  # such as how to measure more
    trace: Trace | None = None  # every traced event
