"""Design points under their roofs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aieplug.arch.peaks import LEVELS
from aieplug.profile.roofline.advice import percent
from aieplug.profile.roofline.bars import traffic_chart
from aieplug.profile.roofline.pictures import (
    CARD,
    INK,
    RULE,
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
from aieplug.profile.roofline.roof import Roof

_DASHES = ("-", "--", "-.", ":")
_CROWDED = 1.35  # slopes closer than this factor have no room for a label between them
_MARGIN = 3  # the factor by which axes reach beyond what they show


class _Ceiling(NamedTuple):
    roof: Roof
    operands: str
    peak: float

    def __str__(self) -> str:
        return f"{self.operands}: {rounded(self.peak)} MACs a cycle"


def plot(
    points: Points, path: Target = None, *, level: str | None = None, title: str | None = None
) -> Any:
    """Draw design points under their roofs, write an SVG or a PNG, and return the figure.

    Without `level`, one point is shown at every level, and several at the host's.
    """
    shown = checked_points(points)
    first, is_alone = shown[0], len(shown) == 1
    title = title or (f"{short_name(first.name)}: {_standing(first)}" if is_alone else "Roofline")
    rates = _slopes(shown, level)
    if is_alone and not first.total_macs:
        return saved(traffic_chart(first, title), path)
    levels, ceilings = list(rates), list(dict.fromkeys(map(_ceiling, shown)))
    legend_rows = (len(levels) + 1) // 2 if is_alone else len(shown)
    figure = new_figure(4.3 + 0.2 * (legend_rows + len(ceilings) - 1))
    axes = plain_axes(figure.subplots())
    _scale(axes, shown, ceilings, levels)
    if len(ceilings) == 1:
        _draw_roof(axes, ceilings[0], rates)
    else:
        _draw_roofs(axes, shown, *levels)
    if is_alone:
        for each in levels:
            ratio = f"{rounded(first.intensity(each) or 0)} MACs a byte"
            _draw_point(axes, first, each, LEVELS.index(each), each, ratio)
    else:
        for number, point in enumerate(shown):
            _draw_point(axes, point, levels[0], number, short_name(point.name), _standing(point))
    add_title(axes, title, str(first.roof) if len(ceilings) == 1 else "")
    _label(axes, levels, legend_columns=2 if is_alone else 1)
    return saved(figure, path)


def _slopes(points: Sequence[DesignPoint], level: str | None) -> dict[str, float]:
    """Bytes a cycle, for each level to show."""
    first, *others = points
    peak: dict[str, float] = {level or "host": sum(first.roof.bandwidth(level or "host"))}
    if others:
        return peak
    # A point's own mix of reads and writes decides how much of a level it can use.
    used = [each for each in LEVELS if first.bytes(each) and level in (None, each)]
    return {each: first.bytes(each) / first.limits[each] for each in used} or peak


def _label(axes: Any, levels: Sequence[str], legend_columns: int) -> None:
    moved = f"at the {levels[0]} level" if len(levels) == 1 else "at each level"
    key = "filled: measured; hollow: the most that all limits allow"
    axes.set_xlabel(f"MACs a byte moved {moved}  ({key})", color=SOFT, fontsize=9)
    axes.set_ylabel("MACs a cycle", color=SOFT, fontsize=9)
    legend = {"ncols": legend_columns, "frameon": False, "fontsize": 9, "labelcolor": INK}
    axes.figure.legend(loc="outside lower center", **legend)


def _ceiling(point: DesignPoint) -> _Ceiling:
    """With several types, the peak is that of their mix."""
    kinds = [kind for kind, count in point.macs.items() if count] or ["int8"]
    if len(kinds) > 1:
        return _Ceiling(point.roof, "mixed types", point.total_macs / point.limits["compute"])
    operands = dict.fromkeys(each.removeprefix("u") for each in kinds[0].split("x"))
    return _Ceiling(point.roof, " \N{MULTIPLICATION SIGN} ".join(operands), point.roof.peak(*kinds))


def _scale(
    axes: Any, points: Sequence[DesignPoint], ceilings: Sequence[_Ceiling], levels: Sequence[str]
) -> None:
    across = [each.peak / sum(each.roof.bandwidth(x)) for each in ceilings for x in levels]
    up = [each.peak / share for each in ceilings for share in (1, 12)]
    for point in points:
        if point.total_macs:
            across += filter(None, map(point.intensity, levels))
            up += [point.total_macs / each for each in (point.cycles, point.least_cycles) if each]
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    axes.set_xlim(min(across) / _MARGIN**2.5, max(across) * _MARGIN)
    axes.set_ylim(min(up) / 2, max(up) * 2)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(lambda value, _: rounded(value, fractions=True))
    axes.minorticks_off()
    axes.grid(color=RULE, linewidth=0.6)
    axes.set_axisbelow(True)


def _draw_roof(axes: Any, ceiling: _Ceiling, rates: Mapping[str, float]) -> None:
    """One roof, labelled in place, with a slope for each level."""
    (left, right), (bottom, _) = axes.get_xlim(), axes.get_ylim()
    peak = ceiling.peak
    axes.plot([peak / max(rates.values()), right], [peak, peak], color=INK, linewidth=2)
    above = {"textcoords": "offset points", "fontsize": 9}
    axes.annotate(str(ceiling), (right, peak), (0, 8), ha="right", color=INK, **above)
    previous = None
    for level, rate in sorted(rates.items(), key=lambda each: -each[1]):
        colour = mark_style(LEVELS.index(level))["color"] if len(rates) > 1 else INK
        is_crowded = previous is not None and previous / rate < _CROWDED
        dashes = "--" if is_crowded else "-"  # lets a line beneath show
        axes.plot([left, peak / rate], [left * rate, peak], dashes, color=colour, linewidth=2)
        start = 1.3 * max(left, bottom / rate)
        slope = rate * (0.9 if is_crowded else 1.08)
        whole = sum(ceiling.roof.bandwidth(level))
        part = "" if math.isclose(rate, whole, rel_tol=0.005) else f"{rounded(rate)} of "
        axes.text(
            start,
            start * slope,
            f"{level}: {part}{whole:,} B a cycle",
            rotation=math.degrees(math.atan(slope)),
            transform_rotates_text=True,
            rotation_mode="anchor",
            va="top" if is_crowded else "bottom",
            fontsize=8.5,
            color=colour,
        )
        previous = rate


def _draw_roofs(axes: Any, points: Sequence[DesignPoint], level: str) -> None:
    """Several roofs, each in the colour of the first point under it."""
    left, right = axes.get_xlim()
    owners = list(map(_ceiling, points))
    for number, ceiling in enumerate(dict.fromkeys(owners)):
        rate, peak = sum(ceiling.roof.bandwidth(level)), ceiling.peak
        axes.plot(
            [left, peak / rate, right],
            [left * rate, peak, peak],
            color=mark_style(owners.index(ceiling))["color"],
            linestyle=_DASHES[number % len(_DASHES)],
            label=f"{ceiling.roof}; {ceiling}; {rate:,} B a cycle",
        )


def _draw_point(
    axes: Any, point: DesignPoint, level: str, number: int, name: str, facts: str
) -> None:
    style, across, macs = mark_style(number), point.intensity(level), point.total_macs
    if not across:
        reason = f"no bytes at the {level} level" if macs else "no vector multiplies"
        axes.plot([], [], " ", label=literal(f"{name}: {reason}, so no point"))
        return
    best, label = macs / point.least_cycles, literal(f"{name}: {facts}")
    mark = {**style, "linestyle": "", "markersize": 7 if number else 11}  # the first shows behind
    axes.plot(across, best, label=None if point.cycles else label, markerfacecolor=CARD, **mark)
    if point.cycles:
        reached = macs / point.cycles
        axes.vlines(
            across, reached, best, color=style["color"], linestyle=":", linewidth=1.2, zorder=1
        )
        axes.plot(across, reached, label=label, zorder=4, **mark)


def _standing(point: DesignPoint) -> str:
    if point.efficiency is None:
        return f"predicted, {point.bound} bound"
    return f"{percent(point.efficiency)} of its {point.bound} bound"
