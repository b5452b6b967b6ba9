"""What the roofline's plot and the bar charts share: their look, and how they are saved."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterable
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from aieplug.errors import UsageError
from aieplug.formats.files.output import replace_files
from aieplug.profile.roofline.point import DesignPoint
from aieplug.text import plain

NEEDS_EXTRA = 'plots need matplotlib: pip install "aieplug[plot]"'
# The report swaps these for its own variables of the same names, to follow its theme.
THEME = {"ink": "#1a2029", "soft": "#5a6474", "rule": "#dde1e8", "card": "#fefefe"}

INK, SOFT, RULE, CARD = THEME.values()
_COLOURS = ("#2f7be0", "#e07b1a", "#1fa173", "#a56fd9", "#dc4a63", "#1aa3b8", "#a58d1c", "#8792a3")
_MARKERS = "osD^v"
_LONGEST_NAME = 36
_MOST_POINTS = 40

Points = DesignPoint | Iterable[DesignPoint]
Target = str | PathLike[str] | None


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


def rendered(figure: Any, format: str) -> bytes:
    """The same figure always gives the same bytes."""
    from matplotlib import rc_context

    content = io.BytesIO()
    unset = ["Creator", "Date", "Format", "Type"] if format == "svg" else ["Software"]
    with rc_context({"svg.hashsalt": "aieplug", "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in any script may be drawn
        figure.savefig(content, format=format, dpi=150, metadata=dict.fromkeys(unset))
    return content.getvalue()


def checked_points(points: Points) -> list[DesignPoint]:
    shown = list(points) if isinstance(points, Iterable) else [points]
    if not all(isinstance(each, DesignPoint) for each in shown):
        raise UsageError("a plot takes design points: make one with DesignPoint.of_run(result)")
    if not 1 <= len(shown) <= _MOST_POINTS:
        raise UsageError(f"a plot shows 1 to {_MOST_POINTS} design points, not {len(shown):,}")
    return shown


def new_figure(height: float) -> Any:
    if not can_plot():
        raise UsageError(NEEDS_EXTRA)
    from matplotlib.figure import Figure  # not pyplot, which would need a display and keep it

    return Figure((7.6, height), layout="constrained", facecolor=CARD)


def plain_axes(axes: Any) -> Any:
    axes.set_facecolor(CARD)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(SOFT)
    axes.tick_params(which="both", length=0, labelsize=9, colors=SOFT)
    return axes


def add_title(axes: Any, title: str, aside: str) -> None:
    pad = 22 if aside else 8
    axes.set_title(literal(title), loc="left", fontsize=11, weight="bold", color=INK, pad=pad)
    if aside:
        place = {"xycoords": "axes fraction", "textcoords": "offset points"}
        axes.annotate(aside, (0, 1), (0, 8), fontsize=9, color=SOFT, **place)


def saved(figure: Any, path: Target) -> Any:
    if path is not None:
        replace_files({Path(path): rendered(figure, picture_format(path))})
    return figure


def mark_style(number: int) -> dict[str, str]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def short_name(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."


def literal(text: str) -> str:
    """To matplotlib, dollars start a formula and a leading underscore hides a legend's entry."""
    text = plain(text).replace("$", "\\$")
    return f" {text}" if text.startswith("_") else text


def rounded(value: float, fractions: bool = False) -> str:
    if fractions and value < 1:
        return f"1/{1 / value:,.0f}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
