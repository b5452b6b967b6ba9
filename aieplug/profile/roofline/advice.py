"""Which bound holds a design, and what would move it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aieplug.profile.roofline.point import DesignPoint

RESOURCES = {
    "compute": "the multipliers",
    "host": "host traffic",
    "memory tile": "the memory tiles' DMA",
    "tile memory": "the compute tiles' DMA",
    "core": "loads and stores",
}
_NEAR = 0.6  # of the roof; further down, raising the roof would gain little
_BUSY = 0.6  # of a run's cycles
_SHORT_RUN = 20_000  # cycles, of which the commands and the shims' start take a few thousand

# By level: what cuts the reads, and what cuts the writes.
_CUTS = {
    "host": (
        "larger tiles, or a schedule's reuse_at, would fetch each input fewer times",
        "a schedule's buffer_at would keep partial results in the tile, and write each output once",
    ),
    "memory tile": ("larger tiles, or a schedule's reuse_at, would pass fewer bytes through",) * 2,
    "tile memory": (
        "a schedule's buffer_at would keep partial results in the tile",
        "larger tiles, or a schedule's reuse_at, would bring each input in fewer times",
    ),
    "core": (
        "fewer live vectors, or a schedule's split and reorder, would keep operands in registers",
        "a schedule's buffer_at would keep sums in the accumulators",
    ),
}


def advice(point: DesignPoint) -> str:
    resource, reached = RESOURCES[point.bound], point.efficiency
    if reached is None:
        return f"Bound by {resource}, to {point.least_cycles:,.0f} cycles or more: {_lift(point)}."
    if reached > 1:
        return f"Above the roof set by {resource}: check the counts, the cores and the clock."
    if reached >= _NEAR:
        return f"Bound by {resource}, at {percent(reached)} of that roof: {_lift(point)}."
    return f"At {percent(reached)} of the roof set by {resource}: {_gap(point)}."


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _lift(point: DesignPoint) -> str:
    """What raises the roof."""
    roof, level = point.roof, point.bound
    if level in ("host", "memory tile"):
        more = "more columns" if roof.columns < roof.most_shims else ""
    else:
        more = "more cores" if roof.cores < roof.most_cores else ""
    if level == "compute":
        return f"only {more + ' or ' if more else ''}narrower types would raise it"
    return f"{_cut(point)}; failing that, use {more or 'narrower types'}"


def _cut(point: DesignPoint) -> str:
    (read, written), rates = point.traffic[point.bound], point.roof.bandwidth(point.bound)
    return _CUTS[point.bound][written / rates.written > read / rates.read]


def _gap(point: DesignPoint) -> str:
    """What brings a design up to its roof."""
    assert point.cycles
    if not point.total_macs:
        loops = "vectorise and pipeline its loops"
    elif point.bound == "core":
        loops = _cut(point)
    else:
        loops = "a schedule's reorder and buffer_at would interleave sums, to multiply more often"
    if point.busy_cycles is None:
        return f"{loops}; or, if the cores wait, split the work so that transfers overlap it"
    busy = point.busy_cycles / point.cycles
    if busy >= _BUSY:
        more = "; or use more cores" if point.roof.cores < point.roof.most_cores else ""
        return (
            f"a core is busy {percent(busy)} of the time, so the code is the limit; {loops}{more}"
        )
    waits = f"the busiest core works only {percent(busy)} of the time"
    if point.cycles < _SHORT_RUN:
        return f"{waits}, and a run this short is mostly start-up; give it more work"
    return f"{waits}; split the work so that transfers overlap it, and use every DMA channel"
