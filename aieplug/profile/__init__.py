"""Where a run's time went, in cycles of the array's clock unless a name says otherwise.

A `Profile` is plain data. The simulator fills one in itself, and a board's comes from its trace:

    trace/        decodes a trace
    collector.py  turns that into a `Profile`
    microcode/    finds a program's functions and loops, and what slows them, without running it
    hotspots.py   joins a profile's counts with that
    roofline/     sets the counts against the device's peaks
    saved.py      gives it all as JSON
    views/        gives it as tables, text and timelines
    page/         gives it as one HTML page
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from aieplug.arch.devices import Tile
from aieplug.profile.spans import Span as Span

if TYPE_CHECKING:
    from aieplug.formats.design import Design
    from aieplug.profile.trace import Trace


@dataclass(frozen=True, slots=True)
class ProgramProfile:
    """What one program did on one core. The mappings are by bundle address, and omit zeros."""

    isa: str
    code: bytes  # the program memory
    executions: Mapping[int, int]
    stalls: Mapping[str, Mapping[int, int]]  # by cause, the cycles charged to each bundle

    def cycles(self, address: int) -> int:
        stalled = sum(each.get(address, 0) for each in self.stalls.values())
        return self.executions.get(address, 0) + stalled


@dataclass(frozen=True, slots=True)
class ChannelProfile:
    """What a DMA channel did."""

    bytes: int
    descriptors: int  # finished
    cycles: Mapping[str, int]  # "running", "lock", "stream", "starting" and "idle"
    spans: Sequence[Span] = field(default=(), repr=False)  # of each of those but "idle"


@dataclass(frozen=True, slots=True)
class TileProfile:
    """What was not measured is None, or absent from its mapping; it is never given as zero."""

    bundles: int | None = None  # executed in this run
    intervals: Sequence[int] = ()  # cycles from each event 0 to the next event 1
    cycles: int | None = None  # for which the tile was watched
    stalls: Mapping[str, int] = field(default_factory=dict)  # the core's, by cause, such as "lock"
    # By switch port, such as "to dma0", the cycles spent "running", "stalled" or "idle".
    ports: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # Several, if the core was given another in mid-run.
    programs: Sequence[ProgramProfile] = field(default=(), repr=False)
    # The core's: "compute", which takes in memory stalls, or another stall's cause.
    spans: Sequence[Span] = field(default=(), repr=False)
    channels: Mapping[str, ChannelProfile] = field(default_factory=dict)  # such as "s2mm0"
    loaded_bytes: int | None = None  # by the core
    stored_bytes: int | None = None
    # Every lane of every vector multiply, whatever it was for, by types such as "int8xint4".
    macs: Mapping[str, int] = field(default_factory=dict)


class Traffic(NamedTuple):
    """Bytes."""

    read: int
    written: int


@dataclass(frozen=True, slots=True)
class Profile:
    cycles: int | None
    tiles: Mapping[Tile, TileProfile]
    host_seconds: float | None = None  # on a board, from submission to completion
    notes: Sequence[str] = ()  # such as how to measure more
    trace: Trace | None = field(default=None, repr=False)  # every traced event
    # By level: what DMAs moved at "host", "memory tile" and "tile memory", and the "core" accesses.
    traffic: Mapping[str, Traffic] = field(default_factory=dict)
    timeline_end: int | None = None  # if spans were too many to keep, the cycle where they stop
    design: Design | None = field(default=None, repr=False, compare=False)  # for code and symbols

    @property
    def macs(self) -> Counter[str]:
        """Those of all its tiles."""
        return sum((Counter(tile.macs) for tile in self.tiles.values()), Counter[str]())

    def __str__(self) -> str:
        from aieplug.profile.views.text import profile_text

        return profile_text(self)
