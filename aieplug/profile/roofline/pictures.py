"""The roofline and the bar chart, drawn by matplotlib."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from aieplug.arch.peaks import LEVELS
from aieplug.errors import UsageError
from aieplug.formats.output import replace_files
from aieplug.profile.roofline.advice import percent
from aieplug.profile.roofline.point import DesignPoint
from aieplug.profile.roofline.roof import Roof
from aieplug.text import plain

NEEDS_EXTRA = 'plots need matplotlib: pip install "aieplug[plot]"'
# The report swaps these for its own variables of the same names, to follow its theme.
THEME = {"ink": "#1a2029", "soft": "#5a6474", "rule": "#dde1e8", "card": "#fefefe"}

_INK, _SOFT, _RULE, _CARD = THEME.values()
_COLOURS = ("#2f7be0", "#e07b1a", "#1fa173", "#a56fd9", "#dc4a63", "#1aa3b8", "#a58d1c", "#8792a3")
_MARKERS = "osD^v"
_DASHES = ("-", "--", "-.", ":")
_LONGEST_NAME = 36
_MOST_POINTS = 40
_CROWDED = 1.35  # slopes closer than this factor have no room for a label between them
_MARGIN = 3  # the factor by which axes reach beyond what they show

Points = DesignPoint | Iterable[DesignPoint]
Target = str | PathLike[str] | None


class _Ceiling(NamedTuple):
    roof: Roof
    operands: str
    peak: float

    def __str__(self) -> str:
        return f"{self.operands}: {_figures(self.peak)} MACs a cycle"


def can_plot() -> bool:
    return find_spec("matplotlib") is not None


def picture_format(path: str | PathLike[str]) -> str:
    """Also refuses if nothing could be drawn, so that a command can ask before it runs."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise UsageError(f"a plot is written as .svg or .png, and {path} is neither")
    if not can_plot():
        raise UsageError(NEEDS_EXTRA)
    return suffix[1:]


def plot(
    points: Points, path: Target = None, *, level: str | None = None, title: str | None = None
) -> Any:
    """Draw design points under their roofs, write an SVG or a PNG, and return the figure.

    Without `level`, one point is shown at every level, and several at the host's.
    """
    shown = _checked(points)
    first, is_alone = shown[0], len(shown) == 1
    title = title or (f"{_short(first.name)}: {_standing(first)}" if is_alone else "Roofline")
    rates: dict[str, float] = {level or "host": sum(first.roof.bandwidth(level or "host"))}
    if is_alone and not first.total_macs:
        return _saved(_traffic_alone(first, title), path)
    if is_alone:  # its own mix of reads and writes decides how much of a level it can use
        used = [each for each in LEVELS if first.bytes(each) and level in (None, each)]
        rates = {each: first.bytes(each) / first.limits[each] for each in used} or rates
    levels, ceilings = list(rates), list(dict.fromkeys(map(_ceiling, shown)))
    rows = (len(levels) + 1) // 2 if is_alone else len(shown)
    figure = _figure(4.3 + 0.2 * (rows + len(ceilings) - 1))
    axes = _axes(figure.subplots())
    _scale(axes, shown, ceilings, levels)
    if len(ceilings) == 1:
        _draw_roof(axes, ceilings[0], rates)
    else:
        _draw_roofs(axes, shown, *levels)
    for number, point in enumerate(shown):
        for each in levels:
            if is_alone:
                ratio = f"{_figures(point.intensity(each) or 0)} MACs a byte"
                _draw_point(axes, point, each, LEVELS.index(each), each, ratio)
            else:
                _draw_point(axes, point, each, number, _short(point.name), _standing(point))
    _title(axes, title, str(first.roof) if len(ceilings) == 1 else "")
    moved = f"at the {levels[0]} level" if len(levels) == 1 else "at each level"
    key = "filled: measured; hollow: the most that all limits allow"
    axes.set_xlabel(f"MACs a byte moved {moved}  ({key})", color=_SOFT, fontsize=9)
    axes.set_ylabel("MACs a cycle", color=_SOFT, fontsize=9)
    legend = {"ncols": 1 + is_alone, "frameon": False, "fontsize": 9, "labelcolor": _INK}
    figure.legend(loc="outside lower center", **legend)
    return _saved(figure, path)


def bar_chart(points: Points, path: Target = None, *, title: str | None = None) -> Any:
    """Draw each design point's cycles and host traffic, write them, and return the figure."""
    shown = _checked(points)
    figure = _figure(1.3 + 0.42 * len(shown))
    time, traffic = map(_axes, figure.subplots(1, 2, sharey=True, width_ratios=[3, 2]))
    lengths = [each.cycles or each.least_cycles for each in shown]
    for row, (point, length) in enumerate(zip(shown, lengths, strict=True)):
        colour = _style(row)["color"]
        gain = f"  ({_figures(lengths[0] / length)}\N{MULTIPLICATION SIGN})" if row else ""
        label = f"{'' if point.cycles else 'at least '}{length:,.0f}{gain}"
        fill = colour if point.cycles else "none"
        bar = time.barh(row, length, 0.62, facecolor=fill, edgecolor=colour)
        time.bar_label(bar, [label], padding=4, fontsize=9, color=_INK)
        if point.cycles:
            time.vlines(point.least_cycles, row - 0.4, row + 0.4, color=_INK)
        bar = traffic.barh(row, point.bytes(), 0.62, color=colour)
        traffic.bar_label(bar, [f"{point.bytes():,}"], padding=4, fontsize=9, color=_INK)
    time.set_yticks(range(len(shown)), [_text(_short(each.name)) for each in shown], color=_INK)
    time.set_ylim(len(shown) - 0.4, -0.6)
    time.set_xlim(0, 1.7 * max(lengths))
    traffic.set_xlim(0, 1.55 * max(1, *(each.bytes() for each in shown)))
    time.set_xlabel("Cycles, and speed-up (the line is the roof)", color=_SOFT, fontsize=9)
    traffic.set_xlabel("Bytes to and from the host", color=_SOFT, fontsize=9)
    for axes in time, traffic:
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
    _title(time, title or "Design points", "")
    return _saved(figure, path)


def rendered(figure: Any, format: str) -> bytes:
    """The same figure always gives the same bytes."""
    from matplotlib import rc_context

    content = io.BytesIO()
    unset = ["Creator", "Date", "Format", "Type"] if format == "svg" else ["Software"]
    with rc_context({"svg.hashsalt": "aieplug", "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in any script may be drawn
        figure.savefig(content, format=format, dpi=150, metadata=dict.fromkeys(unset))
    return content.getvalue()


def _checked(points: Points) -> list[DesignPoint]:
    shown = list(points) if isinstance(points, Iterable) else [points]
    if not all(isinstance(each, DesignPoint) for each in shown):
        raise UsageError("a plot takes design points: make one with DesignPoint.of_run(result)")
    if not 1 <= len(shown) <= _MOST_POINTS:
        raise UsageError(f"a plot shows 1 to {_MOST_POINTS} design points, not {len(shown):,}")
    return shown


def _figure(height: float) -> Any:
    if not can_plot():
        raise UsageError(NEEDS_EXTRA)
    from matplotlib.figure import Figure  # not pyplot, which would need a display and keep it

    return Figure((7.6, height), layout="constrained", facecolor=_CARD)


def _axes(axes: Any) -> Any:
    axes.set_facecolor(_CARD)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_SOFT)
    axes.tick_params(which="both", length=0, labelsize=9, colors=_SOFT)
    return axes


def _title(axes: Any, title: str, aside: str) -> None:
    pad = 22 if aside else 8
    axes.set_title(_text(title), loc="left", fontsize=11, weight="bold", color=_INK, pad=pad)
    if aside:
        place = {"xycoords": "axes fraction", "textcoords": "offset points"}
        axes.annotate(aside, (0, 1), (0, 8), fontsize=9, color=_SOFT, **place)


def _saved(figure: Any, path: Target) -> Any:
    if path is not None:
        replace_files({Path(path): rendered(figure, picture_format(path))})
    return figure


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
        axis.set_major_formatter(lambda value, _: _figures(value, fractions=True))
    axes.minorticks_off()
    axes.grid(color=_RULE, linewidth=0.6)
    axes.set_axisbelow(True)


def _draw_roof(axes: Any, ceiling: _Ceiling, rates: Mapping[str, float]) -> None:
    """One roof, labelled in place, with a slope for each level."""
    (left, right), (bottom, _) = axes.get_xlim(), axes.get_ylim()
    peak = ceiling.peak
    axes.plot([peak / max(rates.values()), right], [peak, peak], color=_INK, linewidth=2)
    above = {"textcoords": "offset points", "fontsize": 9}
    axes.annotate(str(ceiling), (right, peak), (0, 8), ha="right", color=_INK, **above)
    previous = None
    for level, rate in sorted(rates.items(), key=lambda each: -each[1]):
        colour = _style(LEVELS.index(level))["color"] if len(rates) > 1 else _INK
        is_crowded = previous is not None and previous / rate < _CROWDED
        dashes = "--" if is_crowded else "-"  # lets a line beneath show
        axes.plot([left, peak / rate], [left * rate, peak], dashes, color=colour, linewidth=2)
        start = 1.3 * max(left, bottom / rate)
        slope = rate * (0.9 if is_crowded else 1.08)
        whole = sum(ceiling.roof.bandwidth(level))
        part = "" if math.isclose(rate, whole, rel_tol=0.005) else f"{_figures(rate)} of "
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
            color=_style(owners.index(ceiling))["color"],
            linestyle=_DASHES[number % len(_DASHES)],
            label=f"{ceiling.roof}; {ceiling}; {rate:,} B a cycle",
        )


def _traffic_alone(point: DesignPoint, title: str) -> Any:
    """For a design that has no place on a roofline."""
    figure = _figure(1.4 + 0.42 * len(point.limits))
    axes = _axes(figure.subplots())
    whole = point.cycles or point.least_cycles
    for level, cycles in point.limits.items():
        bar = axes.barh(level, cycles / whole, 0.62, color=_style(LEVELS.index(level))["color"])
        label = f"{percent(cycles / whole)}, for {point.bytes(level):,} bytes"
        axes.bar_label(bar, [label], padding=4, fontsize=9, color=_INK)
    axes.invert_yaxis()
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
    axes.set_xlabel("Share of each level's bandwidth", color=_SOFT, fontsize=9)
    _title(axes, title, f"{point.roof}; no vector multiplies, so only the traffic is shown")
    return figure


def _draw_point(
    axes: Any, point: DesignPoint, level: str, number: int, name: str, facts: str
) -> None:
    style, across, macs = _style(number), point.intensity(level), point.total_macs
    if not across:
        reason = f"no bytes at the {level} level" if macs else "no vector multiplies"
        axes.plot([], [], " ", label=_text(f"{name}: {reason}, so no point"))
        return
    best, label = macs / point.least_cycles, _text(f"{name}: {facts}")
    mark = {**style, "linestyle": "", "markersize": 7 if number else 11}  # the first shows behind
    axes.plot(across, best, label=None if point.cycles else label, markerfacecolor=_CARD, **mark)
    if point.cycles:
        reached = macs / point.cycles
        axes.vlines(
            across, reached, best, color=style["color"], linestyle=":", linewidth=1.2, zorder=1
        )
        axes.plot(across, reached, label=label, zorder=4, **mark)


def _style(number: int) -> dict[str, str]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def _standing(point: DesignPoint) -> str:
    if point.efficiency is None:
        return f"predicted, {point.bound} bound"
    return f"{percent(point.efficiency)} of its {point.bound} bound"


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."


def _text(text: str) -> str:
    """To matplotlib, dollars start a formula and a leading underscore hides a legend's entry."""
    text = plain(text).replace("$", "\\$")
    return f" {text}" if text.startswith("_") else text


def _figures(value: float, fractions: bool = False) -> str:
    if fractions and value < 1:
        return f"1/{1 / value:,.0f}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
