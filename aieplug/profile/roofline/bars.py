"""Design points as bar charts."""

from __future__ import annotations

from typing import Any

from aieplug.arch.peaks import LEVELS
from aieplug.profile.roofline.advice import percent
from aieplug.profile.roofline.pictures import (
    INK,
    SOFT,
    Points,
    Target,
    add_title,
    checked_points,
    literal,
    mark_style,
    new_figure,
    plain_axes,
    rounded,
    saved,
    short_name,
)
from aieplug.profile.roofline.point import DesignPoint


def bar_chart(points: Points, path: Target = None, *, title: str | None = None) -> Any:
    """Draw each design point's cycles and host traffic, write them, and return the figure."""
    shown = checked_points(points)
    figure = new_figure(1.3 + 0.42 * len(shown))
    time, traffic = map(plain_axes, figure.subplots(1, 2, sharey=True, width_ratios=[3, 2]))
    lengths = [each.cycles or each.least_cycles for each in shown]
    for row, (point, length) in enumerate(zip(shown, lengths, strict=True)):
        colour = mark_style(row)["color"]
        gain = f"  ({rounded(lengths[0] / length)}\N{MULTIPLICATION SIGN})" if row else ""
        label = f"{'' if point.cycles else 'at least '}{length:,.0f}{gain}"
        fill = colour if point.cycles else "none"
        bar = time.barh(row, length, 0.62, facecolor=fill, edgecolor=colour)
        time.bar_label(bar, [label], padding=4, fontsize=9, color=INK)
        if point.cycles:
            time.vlines(point.least_cycles, row - 0.4, row + 0.4, color=INK)
        bar = traffic.barh(row, point.bytes(), 0.62, color=colour)
        traffic.bar_label(bar, [f"{point.bytes():,}"], padding=4, fontsize=9, color=INK)
    time.set_yticks(
        range(len(shown)), [literal(short_name(each.name)) for each in shown], color=INK
    )
    time.set_ylim(len(shown) - 0.4, -0.6)
    time.set_xlim(0, 1.7 * max(lengths))
    traffic.set_xlim(0, 1.55 * max(1, *(each.bytes() for each in shown)))
    time.set_xlabel("Cycles, and speed-up (the line is the roof)", color=SOFT, fontsize=9)
    traffic.set_xlabel("Bytes to and from the host", color=SOFT, fontsize=9)
    for axes in time, traffic:
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
    add_title(time, title or "Design points", "")
    return saved(figure, path)


def traffic_chart(point: DesignPoint, title: str) -> Any:
    """For a design that has no place on a roofline."""
    figure = new_figure(1.4 + 0.42 * len(point.limits))
    axes = plain_axes(figure.subplots())
    whole = point.cycles or point.least_cycles
    for level, cycles in point.limits.items():
        bar = axes.barh(level, cycles / whole, 0.62, color=mark_style(LEVELS.index(level))["color"])
        label = f"{percent(cycles / whole)}, for {point.bytes(level):,} bytes"
        axes.bar_label(bar, [label], padding=4, fontsize=9, color=INK)
    axes.invert_yaxis()
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
    axes.set_xlabel("Share of each level's bandwidth", color=SOFT, fontsize=9)
    add_title(axes, title, f"{point.roof}; no vector multiplies, so only the traffic is shown")
    return figure
